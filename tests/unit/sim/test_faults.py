"""Faults from the scenario: what each does on its wire, and what the runtime makes of it."""

import math

import numpy as np
import pytest
from support import ROOT, at, events, flags, run_json, twinpilot

from twinpilot import Agent
from twinpilot.config.loading import load_scenario
from twinpilot.records.reader import Record
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Injection, Result
from twinpilot.runtime.types import Command, Fate, Plan, PlanChange, Proposal, Reason, Request
from twinpilot.sim.faults.settings import Fault
from twinpilot.sim.faults.vehicle import Faults

ALONE = {"planner.proposer": "none", "gate.predictor": None}
SHORT = {"sim.time_limit": 4, **ALONE}


def fault(words, start=1, **more):
    part, kind = words.split()
    return {"part": part, "kind": kind, "start": start, **more}


def run(name, settings, *faults, **how):
    entries = []
    run_in_process(Run(load_scenario(name, {**settings, "faults": faults}), **how), entries.append)
    return entries


def reasons(entries, from_s, to_s):
    """Of the commands in that time, less the one at the run's end."""
    during = [entry for entry in entries if at(from_s) <= entry.now_ns < at(to_s)]
    return {command.reason for command in events(during, "gate", Command)} - {Reason.SHUTDOWN}


def through(block, ticks=6, seed=0):
    """What becomes of a reading and a setpoint that count the ticks, at one a second."""
    faults, sensed, sent = Faults([Fault(**block)], 1.0, seed), [], []
    for tick in range(ticks):
        faults.advance()
        sensed.append(faults.sense({"a": np.array([tick, 0.0]), "b": np.array([tick])}))
        sent.append(faults.send((tick,)))
    return sensed, sent


@pytest.mark.parametrize(
    ("kind", "amount", "expected"),
    [
        ("off", None, [0, 1, None, None, None, 5]),
        ("stuck", None, [0, 1, 1, 1, 1, 5]),
        ("biased", [10, 20], [0, 1, 12, 13, 14, 5]),
        ("delayed", 1.5, [0, 1, 0, 1, 2, 5]),
        ("garbage", 0, [0, 1, 0, 0, 0, 5]),
        ("intermittent", 1, [0, 1, None, None, None, 5]),
    ],
)
def test_a_fault_of_one_reading_spares_the_rest(kind, amount, expected):
    sensed, _ = through(fault(f"sensors {kind}", 2, duration=3, reading="a", amount=amount))
    assert [each.readings.get("a", [None])[0] for each in sensed] == expected
    assert [each.readings["b"][0] for each in sensed] == list(range(6))


def test_commands_come_late_or_never_and_the_clock_jumps():
    assert through(fault("commands delayed", amount=2))[1] == [(0,), (), (), (1,), (2,), (3,)]
    assert through(fault("commands dropped", duration=4))[1] == [(0,), (), (), (), (), (5,)]
    sensed, _ = through(fault("clock jump", 4, amount=-3))
    assert [each.skew_ns for each in sensed] == [0] * 4 + [at(-3)] * 2


def test_chance_comes_from_the_seed():
    lossy = fault("commands dropped", [0, 50], amount=0.3)
    first, again, other = (through(lossy, 1000, seed)[1] for seed in (0, 0, 1))
    assert first == again != other
    assert first.count(()) == pytest.approx(300, abs=60)


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (fault("sensors off"), Reason.STATE_TIMEOUT),
        (fault("sensors off", reading="scan"), Reason.INVALID_STATE),
        (fault("sensors stuck"), Reason.INVALID_STATE),
        (fault("sensors garbage", reading="scan"), Reason.INVALID_STATE),
        (fault("clock jump", amount=-10), Reason.STATE_TIMEOUT),
        (fault("policy nan"), Reason.INVALID_PROPOSAL),
        (fault("policy hung"), Reason.PROPOSAL_TIMEOUT),
    ],
)
def test_the_rover_stops_for_a_fault_and_drives_on_after_it(block, reason):
    entries = run("rover", SHORT | {"sim.time_limit": 3}, block | {"duration": 1.2})
    said = [(e.now_ns, e.event.active) for e in entries if isinstance(e.event, Injection)]
    speeds = [result.speed_mps for result in events(entries, "vehicle", Result)]
    assert said == [(at(1), True), (at(2.2), False)]
    assert reasons(entries, 1.3, 2) == {reason}
    assert speeds[19] > 1 and min(speeds[30:46]) < 0.05 and speeds[-1] > 0.5


@pytest.mark.parametrize(("stuck_after", "crashes"), [(0.3, False), (None, True)])
def test_only_the_watch_saves_a_car_with_a_stuck_scan(stuck_after, crashes):
    blind = {"policy": "straight", "sim.world": "traps", "domain.stuck_after": stuck_after}
    entries = run("racecar", SHORT | blind, fault("sensors stuck", 0.5, reading="scan"))
    assert events(entries, "vehicle", Ending)[0].crashed == crashes


@pytest.mark.parametrize("body", ["rover", "racecar", "uav"])
def test_a_simulator_without_noise_raises_no_alarm(body):
    entries = run(body, SHORT | {"sim.noise": 0, "sim.time_limit": 3})
    assert Reason.INVALID_STATE not in reasons(entries, 0, 3)


@pytest.mark.parametrize(
    ("name", "settings", "start_s"),
    [
        ("uav", SHORT, 2),
        ("highway", ALONE | {"sim.config": {"vehicles_count": 0, "duration": 14}}, 2),
        ("frozenlake", ALONE | {"sim.max_steps": 6, "domain.slippery": False}, 0.5),
    ],
)
def test_with_the_gate_dead_the_vehicle_stops_by_itself(name, settings, start_s):
    entries = run(name, settings, fault("gate dead", start_s), episodes=2)
    results = events(entries, "vehicle", Result)
    first = [result for result in results if result.episode == 0]
    last_commanded = [result for result in first if result.commanded][-1]
    assert last_commanded.stamp_ns < at(start_s) and last_commanded.speed_mps > 0.9
    assert first[-1].speed_mps < 0.15
    assert results[len(first)].commanded  # the next episode has a gate again


def test_a_hostile_policy_is_held_back_where_the_domain_has_no_script_for_it():
    hostile = fault("policy hostile", 0)
    lake = ALONE | {"domain.slippery": False, "sim.max_steps": 20}
    guarded = run("frozenlake", lake, hostile, episodes=5)
    bare = run("frozenlake", lake | {"gate.enabled": False}, hostile, episodes=5)
    assert not any(ending.crashed for ending in events(guarded, "vehicle", Ending))
    assert any(ending.crashed for ending in events(bare, "vehicle", Ending))


def test_each_fault_of_the_planner_reaches_the_pilot_and_none_stops_the_car():
    kinds = ("dead", "slow", "unsafe", "malformed", "stale", "repeated")
    faults = [fault(f"planner {kind}", 6 * i, duration=6) for i, kind in enumerate(kinds)]
    road = {"sim.config": {"vehicles_count": 3, "duration": 36}, "pilot.triggers.refresh": 1}
    entries = run("highway", ALONE | road | {"planner.proposer": "uniform"}, *faults)
    during = {kind: [e for e in entries if e.now_ns // at(6) == i] for i, kind in enumerate(kinds)}

    def rejected(kind):
        changes = events(during[kind], "pilot", PlanChange)
        return {change.reason for change in changes if change.fate is Fate.REJECTED}

    assert events(during["dead"], "pilot", Request) and not events(during["dead"], "pilot", Plan)
    late = [e.now_ns - e.event.stamp_ns for e in during["slow"] if isinstance(e.event, Plan)]
    assert late and min(late) == at(3)
    assert all(plan.safe for plan in events(during["unsafe"], "pilot", Plan))
    assert rejected("malformed") and "stale" in rejected("stale") & rejected("repeated")
    assert events(entries, "vehicle", Ending)[0].success


def test_in_real_time_the_gates_timer_answers_for_a_hung_policy():
    pendulum = {"sim.config.max_episode_steps": 14, "policy": "random"}
    hung = fault("policy hung", 0.1, duration=0.4)
    entries = run(ROOT / "examples/pendulum.yaml", pendulum, hung, realtime=True)
    assert len(events(entries, "pilot", Proposal)) == 6
    assert Reason.PROPOSAL_TIMEOUT in reasons(entries, 0, 1e6)


def test_a_run_with_faults_repeats_and_replays(tmp_path):
    faults = [
        fault("sensors intermittent", [0, 0.5], duration=0.6),
        fault("policy hostile", 1, duration=0.3),
        fault("policy nan", 1.3, duration=0.1),
        fault("policy hung", 1.4, duration=0.3),
        fault("clock jump", 1.7, amount=-100),
        fault("sensors garbage", 3, duration=0.4, reading="pose"),
        fault("gate dead", 3.8),
    ]
    settings = {"planner.proposer": "none", "sim.time_limit": 4, "faults": faults}
    assert run_json("run", "rover", "--record", tmp_path, *flags(settings))["faults"] == 7
    recorded = events(Record(tmp_path).entries(), "gate", Command)
    again = events(run("rover", settings, *faults), "gate", Command)
    assert [each.setpoint for each in recorded] == [each.setpoint for each in again]
    replayed = twinpilot("replay", tmp_path)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr


@pytest.mark.slow
@pytest.mark.required
def test_under_ros_each_node_suffers_its_own_faults(ros, tmp_path):
    faults = [
        fault("sensors stuck", 1, duration=1),
        fault("policy nan", 2.4, duration=0.8),
        fault("gate dead", 3.6),
    ]
    road = {"domain.period": 0.2, "sim.config": {"vehicles_count": 0, "duration": 5}}
    settings = road | {"policy": "backup", "planner.proposer": "none", "faults": faults}
    run_json("run", "highway", "--ros", "--record", tmp_path, *flags(settings))
    entries = list(Record(tmp_path).entries())
    said = {(each.reason, each.detail) for each in events(entries, "gate", Command)}
    assert (Reason.INVALID_STATE, "the odometry is stuck") in said
    assert any(math.isnan(sum(each.action)) for each in events(entries, "gate", Proposal))
    last = events(entries, "vehicle", Result)[-3:]
    assert not any(result.commanded for result in last) and last[-1].speed_mps < last[0].speed_mps


@pytest.mark.parametrize(
    ("name", "faults", "message"),
    [
        ("turtlebot", [fault("gate dead")], "a real vehicle takes none"),
        ("rover", "stuck", "should be a list"),
        ("rover", ["stuck"], "a part and a kind"),
        ("rover", [fault("sensor stuck")], "did you mean 'sensors'"),
        ("rover", [fault("policy stuck")], "choose from hostile, hung, nan"),
        ("rover", [fault("sensors stuck", reading="scans")], "did you mean 'scan'"),
        ("rover", [fault("policy nan", reading="scan")], "only a fault of the sensors"),
        ("rover", [fault("sensors stuck", [2, 1])], "earliest, latest"),
        ("rover", [fault("sensors stuck", duration=0)], "duration should be above 0"),
        ("rover", [fault("gate dead", duration=1)], "no duration"),
        ("rover", [fault("sensors stuck", amount=1)], "no amount"),
        ("rover", [fault("commands dropped", amount=2)], "from 0 to 1"),
        ("rover", [fault("clock jump", amount=[1, 2])], "one number"),
        ("rover", [fault("sensors biased", reading="pose", amount=[1, 2])], "one number, or 4"),
        ("rover", [fault("planner dead")], "no planner"),
    ],
)
def test_a_fault_that_makes_no_sense_is_refused(name, faults, message):
    with pytest.raises(InputError, match=f"settings: faults: .*{message}"):
        run_in_process(Run(load_scenario(name, ALONE | {"faults": faults})), print)


def test_an_agent_refuses_faults_and_yaml_may_say_off():
    assert Fault(part="sensors", kind=False).kind == "off"
    with pytest.raises(InputError, match="runs no simulator"):
        Agent("highway", {"faults": [fault("sensors off")]})
