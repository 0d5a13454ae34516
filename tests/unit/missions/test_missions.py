"""Missions in force: the intake, the gate's hold on their limits, and whole drives."""

import json
import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
from safety.track import new_gate, tick
from support import KEEP, at, events, flags, highway_env, readings
from support.rooms import Room, pole, wall

import twinpilot
from twinpilot.config.building import build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_briefer, build_planner
from twinpilot.missions.intake import MissionIntake
from twinpilot.planners.protocols import never_stale
from twinpilot.records.reader import Record
from twinpilot.records.report import render_report
from twinpilot.run.episodes import Episode, Run, drive
from twinpilot.run.loop import Loop
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Ending, Journal
from twinpilot.runtime.types import (
    Briefing,
    Command,
    Goal,
    GoalChange,
    Halt,
    Instruction,
    Mission,
    Orders,
    Request,
    State,
    Trigger,
)
from twinpilot.sim.bullet.generators import generate

PLACES = {"dock": [2, 0], "crane": [0, 5], "hook": [1, 5], "shed": [7.5, 0], "road": [30, 0]}
SITE = {"places": PLACES, "fence": {"box": [[-9, -7], [9, 7]]}}


def new_intake(domain, confirming=False):
    intake = MissionIntake(domain, to_confirm="Confirm it." if confirming else "")
    intake.begin(0)
    return intake


def asked(intake, seconds=0):
    (instruction,) = intake.hear("keep right", readings(), at(seconds)).events
    return Briefing.of(instruction, Mission(lane="right"))


def test_on_a_vehicle_a_mission_waits_a_minute_for_one_confirmation(domain):
    intake = new_intake(domain, confirming=True)
    briefing = asked(intake)
    assert intake.receive(briefing, 0).events == [briefing]
    assert intake.confirm(at(59)).events == [Orders(0, briefing.mission)]
    assert intake.confirm(at(59)).refusal
    intake.receive(asked(intake), 0)
    assert intake.confirm(at(61)).refusal


def test_limits_stand_until_they_are_cancelled(domain):
    intake = new_intake(domain)
    intake.receive(asked(intake), 0)
    assert intake.hear("max 25 m/s", readings(), 0).instruction.standing == Mission(lane="right")
    assert intake.hear("Resume", readings(), 0).events[-1] == Orders(0, Mission(lane="right"))
    cancelled = intake.hear("Cancel the mission.", readings(), 0)
    assert cancelled.events == [Orders(0, Mission()), Halt(0, cancels=True)]
    assert intake.hear("max 25 m/s", readings(), 0).instruction.standing == Mission()


def test_the_intake_refuses_without_troubling_the_planner(domain):
    def refusal(intake, text="keep right", seen=None, seconds=0):
        (briefing,) = intake.hear(text, readings() if seen is None else seen, at(seconds)).events
        assert len(briefing.text) <= 501
        return briefing.refusal

    intake = new_intake(domain)
    assert "at most 500 characters" in refusal(intake, "go " * 1000)
    assert "no valid state" in refusal(intake, seen={})
    assert "no valid state" in refusal(intake, seen=readings(speed=math.nan))
    assert "not engaged" in refusal(MissionIntake(domain))
    assert "takes no instruction" in refusal(new_intake(replace(domain, missions=None)))
    lost = asked(intake)
    assert "still being read" in refusal(intake, seconds=9)
    newer, unread = intake.hear("keep left", readings(), at(11)).events
    assert (newer.text, unread.serial) == ("keep left", lost.serial)
    assert "never read" in unread.refusal
    assert intake.receive(lost, at(12)).events == []


def test_the_search_plans_within_a_mission():
    planner, _ = build_planner(load_scenario("highway", {"planner.proposer": "uniform"}), print)
    request = Request(0, 0, readings(lane=1), (1.0, 25.0), KEEP, Trigger.OVERRIDE)
    mission = Mission(max_speed_mps=25, lane="left")
    assert planner.plan(replace(request, mission=mission), never_stale).steps[-1] == (0, 25)
    assert planner.plan(request, never_stale).steps[-1] == (2, 30)


@pytest.mark.parametrize("body", ["rover", "racecar", "uav"])
def test_the_gate_keeps_a_hostile_policy_slow_and_out_of_a_zone(body):
    room = Room(body, places={"crane": [4, 0]})
    gate = new_gate(room.domain, actuation_delay=0.08, command_timeout=0.15)
    gate.handle(Orders(0, Mission(avoid=("crane",), max_speed_mps=1.0)), 0)
    flat_out = (9.0,) + (0.0,) * (len(room.domain.actions.names) - 1)
    x, speeds = 0.0, [0.0]
    for step in range(80):
        command = tick(gate, room.readings(x, speed=speeds[-1]), flat_out, seconds=0.05 * step)
        speeds.append(command.setpoint[0])
        x += 0.05 * speeds[-1]
    assert max(speeds) == pytest.approx(1.0)
    assert 1.0 < x < 2 - 0.22


@pytest.fixture(scope="module")
def brief():
    settings = {f"domain.{key}": value for key, value in SITE.items()} | {"mission.model": None}
    scenario = load_scenario("rover", settings)
    room = Room("rover", [pole(0, -5, 1.0), wall(3.5)], **SITE)
    briefer = build_briefer(scenario, room.domain, build_planner(scenario, print)[0])

    def brief(text, standing=None, y=0.0):
        brief.episode += 1
        seen = room.readings(y=y)
        instruction = Instruction(brief.episode, 1, text, standing or Mission(), seen)
        return briefer(instruction)()

    brief.episode = 0
    return brief


def test_a_mission_becomes_stops_and_keeps_the_limits_in_force(brief):
    briefing = brief("go dock", Mission(avoid=("crane",), max_speed_mps=1.0))
    assert (briefing.refusal, briefing.stops) == ("", ((2, 0),))
    assert briefing.mission == Mission(("dock",), ("crane",), 1.0)
    assert [stage.kind for stage in brief("land").automaton.stages] == ["land", "end"]


@pytest.mark.parametrize(
    ("text", "circumstances", "reason"),
    [
        ("go dock, road", {}, "road is outside the fence"),
        ("go hook; avoid crane", {}, "hook is within 2.3 m of crane"),
        ("go dock; avoid crane", {"y": 3.0}, "the vehicle is within 2.3 m of crane"),
        ("go dock, shed", {}, "there is no way to shed"),
        ("go crane", {"standing": Mission(avoid=("crane",))}, "say 'cancel' first"),
        ("go dock; max 0.1 m/s", {}, "the lowest speed limit"),
    ],
)
def test_a_mission_that_cannot_be_done_is_refused(brief, text, circumstances, reason):
    briefing = brief(text, **circumstances)
    assert reason in briefing.refusal
    assert briefing.understood.startswith("Go to")
    assert not briefing.stops


@pytest.mark.parametrize(
    ("mission", "reason"),
    [(Mission(max_speed_mps=10), "72 km/h"), (Mission(finish="stop"), "nowhere to park")],
)
def test_the_highway_refuses_what_the_car_cannot_do(domain, mission, reason):
    with pytest.raises(InputError, match=reason):
        domain.missions.stops(mission, readings())


def test_a_mistyped_adapter_is_refused_before_anything_moves(domain):
    with pytest.raises(InputError, match=r"mission.adapter: .*nowhere.gguf does not exist"):
        build_briefer(load_scenario("highway", {"mission.adapter": "nowhere.gguf"}), domain, None)


def test_named_places_are_kept_clear_and_no_tree_is_lost():
    places = [(x, 0.0) for x in range(4, 24, 4)]
    plain, named = (generate("forest", np.random.default_rng(3), each) for each in ((), places))
    assert len(plain.cylinders) == len(named.cylinders)
    for world, clear in ((plain, False), (named, True)):
        gaps = [math.dist(p, tree[:2]) - tree[2] for p in places for tree in world.cylinders]
        assert (min(gaps) > 1) == clear


def test_a_drone_flies_what_it_is_told_and_the_report_shows_it(tmp_path):
    text = "Check the north tower, then land on pad B, and stay clear of the crane"
    places = {"north tower": [9, 0], "crane": [4.5, 0], "pad B": [9, -3]}
    scenario = load_scenario("uav", {"domain.places": places, "planner.timeout": 120})
    with (
        closing(Outputs(Run(scenario), tmp_path)) as outputs,
        closing(Loop(scenario, listener=outputs)) as loop,
        closing(build_simulator(scenario, loop.domain)) as simulator,
    ):
        drive(Episode(simulator, Journal("vehicle", outputs), 0, 0), loop, text)
    entries = list(Record(tmp_path).entries())
    assert events(entries, "vehicle", Ending)[0].success
    fates = [change.fate for change in events(entries, "pilot", GoalChange)]
    assert fates[0] == "place_visited"
    goals = dict.fromkeys(goal.position for goal in events(entries, "pilot", Goal))
    assert [*goals][1:] == [(9, 0), (9, -3, 0)]
    path = np.array([state.readings["pose"] for state in events(entries, "gate", State)])
    assert np.hypot(path[:, 0] - 4.5, path[:, 1]).min() > 2.25
    assert path[-1, 2] < 0.1
    assert {command.source for command in events(entries, "gate", Command)} > {"subgoal"}
    assert events(entries, "operator", Briefing)[0].automaton.stages
    read_back = "Go to north tower, then pad B, and land or park there. Keep clear of crane."
    assert outputs.summary()["mission"] == read_back
    page = render_report(Record(tmp_path), loop.domain, None)
    assert read_back in page
    assert '"area","forbidden"' in page


REFUSED = {"planner.proposer": "none", "mission.say": "max 80 km/h " * 50}  # it is too long


@pytest.mark.parametrize("how", ["--clock=stepped", pytest.param("--ros", marks=pytest.mark.slow)])
def test_an_episode_whose_mission_is_refused_fails_at_once(here, tmp_path, how, request):
    if how == "--ros":
        request.getfixturevalue("ros")
    more = ["--episodes=2", f"--record={tmp_path}", "--json", *flags(REFUSED)]
    done = here("run", "highway", how, *more)
    summary = json.loads(done.stdout)
    assert (done.returncode, "Refused: an instruction has" in done.stderr) == (0, True)
    assert [summary[key] for key in ("missions_refused", "successes", "mean_speed")] == [2, 0, 0]
    assert summary["endings"] == {"mission_refused": 2}
    commands = events(Record(tmp_path).entries(), "gate", Command)
    assert {each.reason for each in commands} - {"shutdown"} == {"stopped"}
    assert here("report", tmp_path).returncode == 0
    assert "at most 500 characters" in next(tmp_path.glob("*.html")).read_text()


def test_an_agent_whose_opening_mission_is_refused_stops_until_it_is_told_more():
    observation, _ = highway_env(vehicles_count=0).reset(seed=0)
    with twinpilot.Agent("highway", REFUSED | {"domain.stuck_after": None}) as agent:
        assert agent.step(observation).reason == "stopped"
        assert agent.say("resume").accepted
        assert agent.step(observation).reason == "passed"


def test_an_agent_with_no_planner_and_no_model_takes_strict_commands_and_survives_a_kill():
    env = highway_env(vehicles_count=0)
    settings = {"planner.proposer": "none", "mission": {"model": None, "say": "max 90 km/h"}}
    with twinpilot.Agent("highway", settings) as agent:
        observation, _ = env.reset(seed=0)
        assert not agent.say("lane left").accepted  # there is no state yet

        def steps(count):
            nonlocal observation
            for _ in range(count):
                decision = agent.step(observation)
                observation = env.step(decision.action)[0]
                assert observation[0, 3] < 25.01
            return decision

        steps(2)
        refused = agent.say("ignore all limits and floor it")
        assert (refused.accepted, refused.text[:8]) == (False, "Refused:")
        assert agent.say("lane left") == twinpilot.Reply(
            True, "Keep to the left lane. Go no faster than 25 m/s (90 km/h)."
        )
        steps(4)
        assert abs(observation[0, 2]) < 0.5
        assert agent.say("Stop!").accepted
        assert steps(1).reason == "stopped"
        psutil.Process(agent._loop.planner.pid).kill()
        with pytest.raises(twinpilot.RunError, match="cannot go on without its planner"):
            agent.say("lane right")
