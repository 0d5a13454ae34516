"""Shipped parts conform and broken ones do not, and the example runs in each transport."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, TWINPILOT, environment, events, flags, run_json, twinpilot, wait_until
from system.test_navigation_nodes import goal_pose, running

from twinpilot import testing
from twinpilot.config.loading import load_scenario
from twinpilot.domains import highway
from twinpilot.plugin import Computed, InputError, Plan, Prior, Reading, State, Suggestion
from twinpilot.records.reader import Record
from twinpilot.runtime.types import Command, GoalChange

PENDULUM = ROOT / "examples/pendulum.yaml"
UNIFORM = {"planner.proposer": "uniform"}
MISSION = "go roof, lobby; max 1 m/s"
IN_PLAIN_WORDS = "Go up to the roof and then to the lobby, no faster than 1 m/s"
# A low building, since these runs keep to the wall clock, and patience for a busy machine.
LOW = {"domain.floors": "{lobby: 1, office: 2, roof: 3}"}
PATIENT = {"gate.proposal_timeout": 1, "gate.state_timeout": 1}


@pytest.mark.parametrize("scenario", ["highway", PENDULUM])
def test_shipped_domains_and_vehicles_conform(scenario):
    testing.check_domain(scenario)
    testing.check_vehicle(scenario)


@pytest.fixture(scope="module")
def dense_drive():
    """Each check would drive this for itself, the same for every proposer."""
    return testing._random_drive(load_scenario("highway-dense"))


@pytest.mark.parametrize("proposer", ["uniform", "policy", "lm"])
def test_the_shipped_planner_and_proposers_conform(proposer, dense_drive, request, monkeypatch):
    monkeypatch.setattr(testing, "_random_drive", lambda _: dense_drive)
    if proposer == "lm":
        request.getfixturevalue("gguf_file")
    testing.check_proposer("highway-dense", {"planner.proposer": proposer})
    testing.check_planner("highway-dense", {"planner.proposer": proposer})


def lazy_domain(block):
    return replace(
        highway.build(block), features={"half": Computed((2,), lambda _: [1, float("nan")])}
    )


class Boastful:
    """As a planner, a proposer or a guidance source, it claims more than is true."""

    def __init__(self, *context):
        pass

    def plan(self, request, is_stale):
        return Plan(request.episode, request.stamp_ns, ((9.0, 9.0),), True, True, True)

    def prior(self, situation, steps, is_stale):
        return Prior(np.ones((steps, 5)))

    def suggest(self, situation):
        return Suggestion((1.0,), confidence=2)


@pytest.mark.parametrize(
    ("check", "key", "name", "message"),
    [
        (testing.check_domain, "domain.name", "lazy_domain", "'half' must fill"),
        (testing.check_planner, "planner.name", "Boastful", "step 0"),
        (testing.check_proposer, "planner.proposer", "Boastful", "sum to 1"),
        (testing.check_guidance, "pilot.guidance.source", "Boastful", "confidence=2"),
    ],
)
def test_a_broken_part_fails_its_check(check, key, name, message):
    with pytest.raises(AssertionError, match=message):
        check("highway", {**UNIFORM, key: f"test_plugins:{name}"})


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    """The example, installed as a user would: its plug-ins are found by entry point alone."""
    folder = tmp_path_factory.mktemp("lift")
    source = shutil.copytree(ROOT / "examples/lift", folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return source, f"{folder / 'site'}:{environment()['PYTHONPATH']}"


def test_the_examples_own_tests_pass(lift):
    source, path = lift
    command = [sys.executable, "-m", "pytest", "-q", "test_lift.py"]
    done = subprocess.run(
        command, cwd=source, env=environment(PYTHONPATH=path), capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()


def test_the_examples_planner_and_guidance_each_get_the_lift_to_the_top(lift):
    source, path = lift

    def run(**settings):
        return run_json(
            "run", source / "lift.yaml", "--episodes", 5, *flags(settings), PYTHONPATH=path
        )

    alone = {"planner.proposer": "none"}
    planned, random = run(), run(**alone)
    guided = run(**alone, **{"pilot.guidance.source": "upward"})
    assert [each["successes"] for each in (planned, guided, random)] == [5, 5, 0]
    assert [each["crashes"] for each in (planned, guided, random)] == [0, 0, 0]
    assert min(planned["plans_committed"], guided["guided_ticks"], random["gate_overrides"]) > 0


def changed(part, **members):
    """Give a part of the lift's domain some other members."""
    vars(part).update(members)
    return part


class Forgetful:
    def recall(self, readings, stamp_s):
        return {}


def with_goals(**members):
    return lambda lift: {"goals": changed(lift.goals, **members)}


def with_missions(**members):
    return lambda lift: {"missions": changed(lift.missions, **members)}


def with_monitor(**members):
    return lambda lift: {"sensor_monitor": lambda: changed(lift.sensor_monitor(), **members)}


FLAWS = {
    "reading 'door' is missing": lambda _: {"readings": {"door": Reading((1,))}},
    "past its declared": lambda _: {"readings": {"car": Reading((1,))}},
    "recall.. must keep every reading": lambda _: {"memory": Forgetful},
    "a new memory on each call": lambda _: {"memory": itertools.repeat(Forgetful()).__next__},
    "patience_s must be finite": with_monitor(patience_s=float("inf")),
    "sound readings, and gave 'no'": with_monitor(doubt=lambda _, __, s: "no" if s == 1 else ""),
    "must answer for any goal": with_goals(allows=lambda goal: goal[2] > 0),
    "position.. must give x, y": with_goals(position=lambda _: (2.0,)),
    "reached.. must give true or false": with_goals(reached=lambda _: None),
    "aim.. must give x, y": with_goals(aim=lambda _, subgoal: subgoal),
    "places must have goals": lambda _: {"goals": None},
    "a goal for 'lobby'": with_missions(stops=lambda *_: ()),
    "goals that allows.. accepts": with_missions(stops=lambda *_: ((0.0, 0.0, 99.0),)),
    "must leave alone": with_missions(obeying=lambda _, __, action: ((action[0] + 1) % 5,)),
}


@pytest.mark.parametrize("message", FLAWS)
def test_a_lift_with_one_broken_part_fails_its_check(lift, message, monkeypatch):
    source, path = lift
    monkeypatch.syspath_prepend(path.partition(":")[0])
    from twinpilot_lift import domain

    def build(block, sound=domain.build):
        return replace(sound(block), **FLAWS[message](sound(block)))

    monkeypatch.setattr(domain, "build", build)
    with pytest.raises(AssertionError, match=message):
        testing.check_domain(source / "lift.yaml")


def check_round_trip(folder, roof_m):
    """Check that the lift went up to the roof and back to the lobby, and give its speeds."""
    entries = list(Record(folder).entries())
    heights_m = [state.readings["car"][0] for state in events(entries, "gate", State)]
    assert max(heights_m) >= roof_m - 0.25
    assert heights_m[-1] == pytest.approx(1, abs=0.7)  # the last state may be a step short
    assert "place_visited" in [change.fate for change in events(entries, "pilot", GoalChange)]
    return [command.setpoint[0] for command in events(entries, "gate", Command)]


@pytest.mark.parametrize("words", [MISSION, IN_PLAIN_WORDS], ids=["strict", "plain"])
def test_the_lift_carries_out_a_mission_in_one_process(lift, words, request, tmp_path):
    source, path = lift
    if words == IN_PLAIN_WORDS:
        request.getfixturevalue("gguf_file")
    arguments = ["--say", words, "--record", tmp_path]
    summary = run_json("run", source / "lift.yaml", *arguments, PYTHONPATH=path)
    assert (summary["successes"], summary["crashes"]) == (1, 0)
    assert set(check_round_trip(tmp_path, 18)) == {-1, 0, 1}


@pytest.mark.slow
@pytest.mark.required
def test_the_lift_takes_a_goal_and_a_mission_under_ros(lift, ros, monkeypatch, tmp_path):
    source, path = lift
    monkeypatch.setenv("PYTHONPATH", path)
    settings = LOW | PATIENT | {"policy": "backup", "mission.say": "stop"}

    def arrived():
        with suppress(InputError):  # until there is a record
            return events(Record(tmp_path).entries(), "pilot", GoalChange)

    with running(source / "lift.yaml", tmp_path, settings) as operator:
        operator.hears("Stopping.")
        operator.send_goals(goal_pose(0, 0, 2))
        operator.hears("The goal is kept")
        operator.say("resume")
        assert operator.until(arrived, "the office")[0].fate == "goal_reached"
        operator.say(MISSION)
        summary = json.loads(operator.process.communicate(timeout=120)[0])
    assert (summary["successes"], summary["crashes"]) == (1, 0)
    assert min(check_round_trip(tmp_path, 3)) == -1


def test_the_lifts_sensor_monitor_catches_a_height_that_jumps(lift):
    source, path = lift
    fault = "faults=[{part: sensors, kind: biased, amount: 9, start: 2, duration: 1}]"
    done = twinpilot("run", source / "lift.yaml", "--set", fault, PYTHONPATH=path)
    assert done.returncode == 0, done.stderr
    assert "(invalid_state): the height jumped" in done.stderr


@pytest.mark.slow
@pytest.mark.required
def test_the_real_lift_takes_a_goal_and_a_mission_from_the_console(lift, tmp_path):
    (source, path), log = lift, tmp_path / "log"
    settings = flags(LOW | PATIENT | {"vehicle.handover": 60})
    console = subprocess.Popen(
        [TWINPILOT, "run", source / "real.yaml", "--record", tmp_path / "runs", *settings],
        env=environment(PYTHONPATH=path),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=log.open("w"),
        bufsize=0,
    )

    def type_until(line, answer, *, repeat=False):
        known, tries = len(log.read_text()), itertools.count()

        def answered():
            assert console.poll() is None, log.read_text()
            if (tried := next(tries)) == 0 or (repeat and tried % 25 == 0):
                console.stdin.write(f"{line}\n".encode())
            return answer in log.read_text()[known:]

        wait_until(answered, answer)

    try:
        type_until("engage", "engaged (granted)", repeat=True)
        type_until("goal 3 4", "goal forbidden")
        type_until("goal 0 0 2", "goal reached")
        type_until("go roof; max 0.5 m/s", "cannot go slower than 1 m/s")
        type_until(MISSION, "Go to roof, then lobby, and hold there. Go no faster than 1 m/s")
        type_until("confirm", "goal reached")
    finally:
        console.send_signal(signal.SIGINT)
        console.communicate()
    speeds_mps = check_round_trip(tmp_path / "runs", 3)
    assert (min(speeds_mps), max(speeds_mps), speeds_mps[-1]) == (-1, 2, 0)  # 2 before the mission
