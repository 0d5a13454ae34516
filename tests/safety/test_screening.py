"""What the gate asks of an envelope and makes of the answers, and each of its limits in time."""

import math
from dataclasses import replace

import pytest
from support import at

from safety import track
from safety.track import LANE, new_gate, proposal, seen, tick
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import (
    POSE_JUMPED,
    UNKNOWN_RISK,
    Command,
    Goal,
    Halt,
    Mission,
    Orders,
    Reason,
    Reset,
    Shutdown,
    Source,
    State,
    Timer,
)


@pytest.fixture
def domain():
    return track.build()


@pytest.mark.parametrize(
    ("risks", "asked", "gear", "source", "reason"),
    [
        ((1, 1, 1, 0, 1), [3], 3, "policy", "passed"),
        ((0, 0, 0, 1e-300, 0), [3, 2], 2, "gate", "unsafe"),
        ((0, 0, 0.1, 1, 1), [3, 2, 4, 1], 1, "gate", "unsafe"),
        ((0.5, 0.2, 1, 1, 0.2), [3, 2, 4, 1, 0], 4, "gate", "nothing_safe"),
        ((1, 1, 1, 1, 1), [3, 2, 4, 1, 0], 3, "policy", "nothing_safe"),
    ],
)
def test_the_nearest_of_the_least_risky_is_sent(domain, risks, asked, gear, source, reason):
    command = tick(new_gate(domain), seen(*risks), (3.0,), seconds=1)
    chosen = (gear, LANE), (gear,), Source(source), Reason(reason), risks[gear]
    assert (command, domain.envelope.asked) == (Command(0, at(1), *chosen), asked)


@pytest.mark.parametrize("risk", [-1e-9, 1 + 1e-9, math.nan, math.inf])
@pytest.mark.parametrize("where", [2, 3])
def test_a_risk_outside_zero_to_one_gives_the_backup(domain, risk, where):
    readings = seen(0, 0, 0, 1, 0)
    readings["risks"][where] = risk
    command = tick(new_gate(domain), readings, (3.0,))
    assert (command.setpoint, command.reason) == ((0, LANE), "envelope_error")
    assert f"the risk {risk}" in command.detail


def test_a_gate_that_was_never_reset_answers_nothing(domain):
    gate = Gate(domain, GateSettings())
    for event in (State(0, 0, {}), proposal((1.0,)), Halt(0), Timer(), Shutdown()):
        assert gate.handle(event, at(9)) is None


def test_a_state_of_another_episode_is_ignored(domain):
    gate = new_gate(domain)
    assert gate.handle(State(1, 0, {}), 0) is None
    assert gate.due_ns == math.inf


@pytest.mark.parametrize(("late_ns", "reason"), [(0, "passed"), (1, "proposal_timeout")])
def test_a_proposal_is_in_time_to_the_nanosecond(domain, late_ns, reason):
    gate = new_gate(domain, proposal_timeout=0.3)
    gate.handle(State(0, 0, seen()), at(5))
    assert gate.due_ns == at(5.3)
    assert gate.handle(Timer(), at(5.3) - 1) is None
    assert gate.handle(proposal((3.0,)), at(5.3) + late_ns).reason == reason


def test_with_no_states_there_is_a_command_each_period_to_the_nanosecond(domain):
    gate = new_gate(domain, state_timeout=0.3)
    tick(gate, seen(), (3.0,), seconds=5)
    for due_ns in (at(5.4), at(5.5), at(5.6)):
        assert gate.handle(Timer(), due_ns - 1) is None
        stop = (0, LANE), (0,), Source.BACKUP, Reason.STATE_TIMEOUT, UNKNOWN_RISK
        assert gate.handle(Timer(), due_ns) == Command(0, at(5), *stop)


@pytest.mark.parametrize(("stamp", "blamed"), [(at(5), False), (at(5) - 1, True)])
def test_only_older_stamps_are_said_to_be_older(domain, stamp, blamed):
    gate = new_gate(domain)
    tick(gate, seen(), (3.0,), seconds=5)
    assert gate.handle(State(0, stamp, seen()), at(5.1)) is None
    assert bool(gate.handle(Timer(), at(6)).detail) is blamed


def test_a_negative_stamp_names_no_state(domain):
    gate = new_gate(domain)
    assert gate.handle(State(0, -1, {}), 0) is None
    gate.handle(State(0, 0, seen()), 0)
    assert gate.handle(proposal((3.0,), stamp=-1), 0) is None


def test_a_proposal_for_a_state_that_was_lost_is_judged_on_the_first_to_come(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 5, seen()), 0)
    assert gate.handle(proposal((3.0,), stamp=0), 0).stamp_ns == 5


def test_an_early_proposal_is_used_once(domain):
    gate = new_gate(domain)
    gate.handle(proposal((3.0,), stamp=2), 0)
    assert gate.handle(State(0, 1, seen()), 0) is None
    assert gate.handle(State(0, 2, seen()), 0).action == (3,)
    assert gate.handle(State(0, 3, seen()), 0) is None


def test_an_invalid_state_leaves_no_earlier_one_to_be_answered(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 0, seen()), 0)
    assert gate.handle(State(0, 1, {}), 0).detail == "blind"
    assert gate.handle(Halt(0), 0) is None
    assert gate.handle(Timer(), at(0.25)).reason == "state_timeout"


def test_the_backup_names_the_fault(domain):
    gate = new_gate(domain)
    assert gate.handle(State(0, 0, seen(), "unplugged"), 0).detail == "unplugged"
    assert tick(gate, seen(), (9.0,), seconds=1).detail == "(9.0,) is not an action"
    gate.handle(State(0, at(2), seen()), at(2))
    failed = replace(proposal((), at(2)), fault="the policy gave NaN")
    assert gate.handle(failed, at(2)).detail == "the policy gave NaN"


@pytest.mark.parametrize(("fault", "remembered"), [("unplugged", [1, 3]), (POSE_JUMPED, [3])])
def test_only_a_jump_of_the_pose_wipes_the_memory(domain, fault, remembered):
    gate = new_gate(domain)
    tick(gate, seen(), (3.0,), seconds=1)
    assert gate.handle(State(0, at(2), seen(), fault), at(2)).reason == "invalid_state"
    tick(gate, seen(), (3.0,), seconds=3)
    assert domain.envelope.situation.readings["stamps"] == pytest.approx(remembered)


def test_the_setpoint_in_force_is_the_measured_one_only_until_one_is_sent(domain):
    gate = new_gate(domain)
    tick(gate, seen(gear=1), (3.0,))
    assert domain.envelope.situation.setpoint == (1, LANE)
    tick(gate, seen(gear=1), (3.0,), seconds=1)
    assert domain.envelope.situation.setpoint == (3, LANE)


def test_the_envelope_sees_the_last_goal_and_the_missions_limits(domain):
    gate, slowly = new_gate(domain), Mission(max_speed_mps=2.0)
    events = [Goal(0, (1, 1)), Orders(0, slowly), Orders(0, slowly, ((2, 2), (3, 3), (4, 4)))]
    for second, (event, goal) in enumerate(zip(events, [(1, 1), (1, 1), (4, 4)], strict=True)):
        assert gate.handle(event, at(second)) is None
        command = tick(gate, seen(), (3.0,), second)
        assert domain.envelope.situation.goal == goal
    assert (command.action, command.reason) == ((2,), "mission_limit")
    assert domain.envelope.situation.readings["limit"] == 2


def test_a_goal_neither_ends_a_halt_nor_answers_a_waiting_state(domain):
    gate = new_gate(domain)
    assert gate.handle(Halt(0), 0) is None
    assert gate.handle(State(0, 0, seen()), 0).reason == "stopped"
    gate.handle(Goal(0, (1, 1)), 0)
    assert gate.handle(State(0, 1, seen()), 0).reason == "stopped"
    gate.handle(Orders(0, Mission()), 0)
    gate.handle(State(0, 2, seen()), 0)
    assert gate.handle(Goal(0, (2, 2)), 0) is None
    assert gate.handle(proposal((3.0,), stamp=2), 0).reason == "passed"


def test_a_reset_forgets_everything():
    domain = track.build(counts_in_flight=True)
    gate = new_gate(domain)
    tick(gate, seen(), (4.0,), seconds=5)
    orders = Orders(0, Mission(max_speed_mps=1.0), ((1, 1),))
    for event in (orders, State(0, at(6), seen()), proposal((1.0,), at(7)), Reset(0)):
        gate.handle(event, at(5))
    assert gate.due_ns == math.inf
    gate.handle(Halt(0), at(5))
    gate.handle(Reset(0), at(5))
    assert tick(gate, seen(), (3.0,), seconds=0).reason == "passed"
    situation, timing = domain.envelope.situation, domain.envelope.timing
    assert (situation[1:], timing.in_flight) == (((2, LANE), (), None), ())
    assert situation.readings["stamps"].tolist() == [0]


def test_commands_are_in_flight_until_a_later_one_has_taken_effect():
    domain = track.build(counts_in_flight=True)
    gate, told = new_gate(domain, actuation_delay=2), []
    for second in range(5):
        tick(gate, seen(), (float(second),), second + 10)
        told.append([(round(at_s, 6), sent[0]) for at_s, sent in domain.envelope.timing.in_flight])
    assert told == [
        [],
        [(1, 0)],
        [(0, 0), (1, 1)],
        [(-1, 0), (0, 1), (1, 2)],
        [(-1, 1), (0, 2), (1, 3)],
    ]


@pytest.mark.parametrize(("counts", "in_flight"), [(True, [(2, LANE)]), (False, [])])
def test_with_no_delay_only_the_last_command_counts(counts, in_flight):
    domain = track.build(counts_in_flight=counts)
    gate = new_gate(domain)
    for second in (1, 2, 3):
        tick(gate, seen(), (float(second),), second)
    assert [sent for _, sent in domain.envelope.timing.in_flight] == in_flight


def test_a_command_with_no_setpoint_is_not_in_flight():
    domain = track.build(counts_in_flight=True)
    gate = new_gate(domain)
    domain.envelope.backup = None
    command = gate.handle(State(0, 0, {}), 0)
    del domain.envelope.backup
    assert (command.setpoint, command.action, command.reason) == ((), (0,), "envelope_error")
    tick(gate, seen(), (3.0,), seconds=1)
    assert domain.envelope.timing.in_flight == ()


@pytest.mark.parametrize(
    ("promise", "enabled", "gear", "risk"),
    [
        ("envelope", True, 1, 0),
        ("risk", True, 1, 0),
        ("limits", True, 0, UNKNOWN_RISK),
        ("envelope", False, 0, UNKNOWN_RISK),
    ],
)
def test_the_backup_is_screened_if_there_is_anything_to_avoid(domain, promise, enabled, gear, risk):
    domain.envelope.promise = promise
    gate = new_gate(domain, enabled=enabled)
    gate.handle(State(0, 0, seen(1, 0, 0, 0, 0)), 0)
    command = gate.handle(Timer(), at(1))
    assert (command.action, command.source, command.risk) == ((gear,), "backup", risk)


def test_a_rest_that_is_unsafe_is_overruled_like_any_other_action(domain):
    gate = new_gate(domain)
    gate.handle(State(0, 0, seen(1, 0, 1, 1, 1)), 0)
    command = gate.handle(replace(proposal((0.0,)), source=Source.MANOEUVRE), 0)
    assert (command.action, command.source, command.reason) == ((1.0,), "gate", "unsafe")
