"""The gate round a real envelope, the highway's."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import FASTER, KEEP, LEFT, RIGHT, SLOWER, at, readings

from safety.track import new_gate, proposal, tick
from twinpilot.runtime.types import (
    NO_EPISODE,
    Halt,
    Mission,
    Orders,
    Shutdown,
    State,
    Timer,
)


def with_envelope(domain, **methods):
    envelope = type("Altered", (type(domain.envelope),), methods)(domain.envelope._road)
    return replace(domain, envelope=envelope)


def test_safe_proposals_become_absolute_setpoints(domain):
    gate = new_gate(domain)
    first = tick(gate, readings(), FASTER)
    second = tick(gate, readings(speed=29), LEFT, seconds=1)
    assert (first.setpoint, first.source, first.reason) == ((1, 30), "policy", "passed")
    assert second.setpoint == (0, 30)


def test_an_unsafe_proposal_gives_way_to_the_nearest_safe_action(domain):
    command = tick(new_gate(domain), readings((0, 0, 25)), LEFT)
    assert (command.action, command.source, command.reason) == (KEEP, "gate", "unsafe")


def test_with_nothing_safe_it_takes_the_least_harmful_and_says_so(domain):
    wall = [(30, lane, 8) for lane in range(3)]
    command = tick(new_gate(domain), readings(*wall, speed=30), KEEP)
    assert (command.action, command.reason) == (SLOWER, "nothing_safe")
    assert 0 < command.risk <= 1


def test_disabled_it_lets_a_collision_through_but_not_nonsense(domain):
    gate = new_gate(domain, enabled=False)
    assert tick(gate, readings((0, 0, 25)), LEFT).reason == "unchecked"
    assert tick(gate, readings(), (math.nan,), seconds=1).reason == "invalid_proposal"


def test_it_is_silent_until_the_first_state(domain):
    gate = new_gate(domain)
    assert gate.due_ns == math.inf
    assert gate.handle(Timer(), at(100)) is None
    assert gate.handle(Shutdown(), at(100)) is None


@pytest.mark.parametrize("period", [0.2, 1.0, 2.0])
def test_a_silent_pilot_gives_the_backup_after_the_same_time_at_any_period(domain, period):
    gate = new_gate(replace(domain, period_s=period))
    gate.handle(State(0, 0, readings()), 0)
    assert gate.handle(Timer(), at(0.149)) is None
    command = gate.handle(Timer(), at(0.15))
    assert (command.setpoint, command.source) == ((1, 20), "backup")
    assert command.reason == "proposal_timeout"
    assert gate.handle(proposal(FASTER), at(0.16)) is None


def test_fast_states_do_not_put_off_the_wait_for_a_proposal(domain):
    gate = new_gate(replace(domain, period_s=0.05))
    for index in range(3):
        gate.handle(State(0, index, readings()), at(0.05 * index))
    assert gate.handle(Timer(), at(0.15)).reason == "proposal_timeout"


def test_a_pilot_slower_than_the_period_is_judged_on_the_newest_state(domain):
    gate = new_gate(replace(domain, period_s=0.05))
    gate.handle(State(0, 0, readings()), 0)
    gate.handle(State(0, 1, readings(*[(20, lane, 5) for lane in range(3)])), at(0.05))
    assert gate.handle(proposal(LEFT, stamp=0), at(0.06)).reason == "nothing_safe"
    gate.handle(State(0, 2, readings()), at(0.1))
    assert gate.handle(proposal(LEFT, stamp=1), at(0.11)) is None
    assert gate.handle(proposal(LEFT, stamp=2), at(0.16)).reason == "passed"


def test_stamps_that_go_back_give_the_backup_and_are_named(domain):
    gate = new_gate(domain)
    tick(gate, readings(), KEEP, seconds=5)
    gate.handle(State(0, 1, readings()), at(6))
    assert "older stamps" in gate.handle(Timer(), at(6.15)).detail


def test_if_even_the_backup_fails_nothing_is_sent(domain):
    gate = new_gate(with_envelope(domain, backup=lambda _, last: (SLOWER, last and (math.nan, 0))))
    tick(gate, readings(), KEEP)
    command = gate.handle(Timer(), at(2))
    assert (command.setpoint, command.reason) == ((), "envelope_error")


def test_a_late_proposal_is_refused_even_if_the_timer_was_late_too(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 0, readings()), 0)
    assert gate.handle(proposal(FASTER), at(0.2)).reason == "proposal_timeout"


def test_the_backup_steers_round_what_braking_cannot_avoid(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 0, readings((24, 1, 8), (0, 0, 20), speed=20)), 0)
    assert gate.handle(Timer(), at(0.15)).action == RIGHT


def test_when_states_stop_the_backup_slows_down_period_by_period(domain):
    gate = new_gate(domain)
    tick(gate, readings(speed=30), KEEP)
    assert gate.handle(Timer(), at(1.149)) is None
    commands = [gate.handle(Timer(), at(seconds)) for seconds in (1.15, 2.15, 3.15)]
    assert [command.setpoint for command in commands] == [(1, 25), (1, 20), (1, 20)]
    assert {command.reason for command in commands} == {"state_timeout"}
    assert tick(gate, readings(speed=20), FASTER, seconds=4).reason == "passed"


def test_a_repeated_state_is_no_sign_of_life(domain):
    gate = new_gate(domain)
    tick(gate, readings(), KEEP)
    gate.handle(State(0, 0, readings()), at(1))
    assert gate.handle(proposal(KEEP), at(1)) is None
    assert gate.handle(Timer(), at(1.15)).reason == "state_timeout"


def test_a_proposal_may_overtake_its_state(domain):
    gate = new_gate(domain)
    assert gate.handle(proposal(FASTER, stamp=5), 0) is None
    assert gate.handle(State(0, 5, readings()), 1).action == FASTER


def test_proposals_for_unseen_states_and_episodes_are_ignored(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 5, readings()), 0)
    assert gate.handle(proposal(FASTER, stamp=6), 0) is None
    assert gate.handle(proposal(FASTER, stamp=5, episode=1), 0) is None


@pytest.mark.parametrize("action", [(), (5.0,), (-1.0,), (1.5,), (math.inf,), (1.0, 1.0)])
def test_what_is_no_action_gives_the_backup(domain, action):
    command = tick(new_gate(domain), readings(), action)
    assert (command.action, command.reason) == (SLOWER, "invalid_proposal")


@pytest.mark.parametrize(
    "seen",
    [
        readings((math.nan, 0, 20)),
        readings(speed=math.inf),
        readings((30, 1, 1e30)),
        readings(lane=9),
        {"cars": np.zeros((0, 4))},
        {"cars": np.zeros(4)},
        {"cars": "text"},
        {},
    ],
)
def test_an_unusable_state_gives_the_backup_at_once(domain, seen):
    gate = new_gate(domain)
    tick(gate, readings(), KEEP)
    command = gate.handle(State(0, 1, seen), at(1))
    assert (command.setpoint, command.reason) == ((1, 20), "invalid_state")
    assert command.detail


@pytest.mark.parametrize(
    "methods",
    [
        {"risk": lambda *_: 1 / 0},
        {"risk": lambda *_: math.nan},
        {"risk": lambda *_: -1.0},
        {"setpoint": lambda *_: (1.0, math.nan)},
    ],
)
def test_a_broken_envelope_gives_the_backup(domain, methods):
    command = tick(new_gate(with_envelope(domain, **methods)), readings(), FASTER)
    assert (command.setpoint, command.reason) == ((1, 20), "envelope_error")


def test_the_envelope_is_told_of_age_delay_and_command_timeout(domain):
    timings = []
    spying = with_envelope(domain, risk=lambda *given: timings.append(given[-1][:2]) or 0.0)
    gate = new_gate(spying, actuation_delay=0.2, command_timeout=3)
    gate.handle(State(0, 0, readings()), 0)
    gate.handle(proposal(KEEP), at(0.1))
    assert timings == [pytest.approx((0.3, 3.0))]


def test_leaving_sends_the_backup_and_then_nothing(domain):
    gate = new_gate(domain)
    tick(gate, readings(), KEEP)
    assert gate.handle(Shutdown(), at(0.5)).reason == "shutdown"
    assert gate.handle(State(0, 1, readings()), at(1)) is None
    assert gate.handle(State(NO_EPISODE, 2, readings()), at(2)) is None
    assert gate.handle(Timer(), at(9)) is None


def gate_under(domain, **mission):
    gate = new_gate(domain)
    gate.handle(Orders(0, Mission(**mission)), 0)
    return gate


def test_the_gate_holds_a_highway_missions_speed_and_lane(domain):
    capped = tick(gate_under(domain, max_speed_mps=27), readings(), FASTER)
    assert (capped.setpoint, capped.source, capped.reason) == ((1, 25), "gate", "mission_limit")
    assert tick(gate_under(domain, max_speed_mps=25), readings(speed=30), KEEP).action == SLOWER
    assert tick(gate_under(domain, lane="right"), readings(), LEFT).action == RIGHT
    assert tick(gate_under(domain, lane="right"), readings(lane=2), LEFT).setpoint[0] == 2
    beside = tick(gate_under(domain, lane="right"), readings((0, 2, 25)), KEEP)
    assert (beside.action, beside.reason) == (KEEP, "passed")


def test_safety_outranks_a_mission(domain):
    command = tick(gate_under(domain, lane="right"), readings((20, 2, 8), lane=2, speed=20), KEEP)
    assert (command.action, command.reason) == (LEFT, "unsafe")


def test_a_stop_is_answered_at_once_and_holds_until_new_orders(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 0, readings()), 0)
    assert gate.handle(Halt(1), 0) is None
    stopping = gate.handle(Halt(0), 0)
    assert (stopping.action, stopping.source, stopping.reason) == (SLOWER, "backup", "stopped")
    assert gate.handle(State(0, at(1), readings()), at(1)).reason == "stopped"
    assert gate.handle(proposal(FASTER, at(1)), at(1)) is None
    gate.handle(Orders(0, Mission()), at(1))
    assert tick(gate, readings(), FASTER, seconds=2).reason == "passed"
