"""Navigation's drawing, and the report that is made with it."""

import json
import math

import numpy as np
import pytest
from support import events, twinpilot
from unit.records.test_report import episodes_in, found_by, parts_of

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.domains import navigation
from twinpilot.records.playback import Playback
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.journal import Entry, Scenery
from twinpilot.runtime.types import Command, Fate, Goal, Mission, Orders, Plan, PlanChange, State

SETTINGS = {"policy": "straight", "sim.world": "forest", "sim.time_limit": 3}
SETTINGS |= {"domain.no_go.pond": {"centre": [12, 0], "radius": 1}}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder, entries = tmp_path_factory.mktemp("runs"), []
    run = Run(load_scenario("rover", SETTINGS), episodes=2)
    run_in_process(run, entries.append)
    outputs = Outputs(run, folder)
    for entry in entries:
        outputs(entry)
    outputs.close()
    assert twinpilot("report", folder, "--out", folder / "r.html").returncode == 0
    return entries, (folder / "r.html").read_text()


def with_role(shapes, role):
    return [numbers for _, its_role, *numbers in shapes if its_role == role]


def test_the_report_has_the_world_the_goal_the_plans_and_the_ending(reported):
    entries, page = reported
    episodes = episodes_in(page)
    worlds, goals = events(entries, "vehicle", Scenery), events(entries, "pilot", Goal)
    for episode, world, goal in zip(episodes, worlds, goals, strict=True):
        frames, backdrop = episode["frames"], episode["backdrop"]
        assert len(with_role(backdrop, "obstacle")) == sum(map(len, world.parts.values()))
        assert len(with_role(backdrop, "forbidden")) == 1
        assert with_role(frames[0]["goal"], "goal")[0][:2] == pytest.approx(goal.position, abs=1e-3)
        sent = [c.source for c in events(entries, "gate", Command) if c.episode == world.episode]
        assert [frame["source"] for frame in frames[:-1]] == sent[: len(frames) - 1]
        assert all(frame["route"] for frame in frames if frame["source"] == "subgoal")
        assert with_role(episode["plans"][0]["shapes"], "plan")
        assert frames[-1]["why"] == "The episode is over: timeout."
    assert not any("None" in frame["why"] for frame in episodes[0]["frames"])


def test_a_tick_takes_about_a_kilobyte(reported):
    frames = parts_of(reported[1])[1]["frames"]
    assert len(json.dumps(frames, separators=(",", ":"))) / len(frames) < 1300


def test_the_page_paints_the_path_in_the_colour_of_who_was_in_control(reported, chromium, tmp_path):
    script = """
      goTo(0, Infinity);
      const { width, height } = byId("world");
      const pixels = new Uint32Array(byId("world").getContext("2d").getImageData(0, 0, width, height).data.buffer);
      const seen = new Set(pixels);
      const painted = (hex) => seen.has(parseInt("ff" + hex.slice(1).match(/../g).reverse().join(""), 16));
      found.painted = [COLOURS.subgoal, ROLE_COLOURS.obstacle, ROLE_COLOURS.sensed, COLOURS.backup].map(painted);
      found.episode = byId("episode").selectedOptions[0].text;
    """  # noqa: E501
    found = found_by(script, reported[1], chromium, tmp_path)
    assert found["painted"] == [True, True, True, False]
    assert found["episode"].startswith("Episode 0, seed 0: timeout")


def test_a_missions_places_are_labelled():
    places = {"mast": [4, 1], "crane": [8, -2], "unused": [0, 0]}
    domain = navigation.build({"body": "rover", "places": places})
    happenings = [State(0, 0, domain.sensors.example()), Orders(0, Mission(("mast",), ("crane",)))]
    (episode,) = Playback(domain, [Entry("gate", 1, 0, each) for each in happenings]).episodes()
    assert episode["labels"] == [["mast", "goal", 4, 1], ["crane", "forbidden", 8, -2]]


def test_rejected_plans_and_candidates_are_drawn_and_explained():
    domain = build_domain(load_scenario("rover", {"policy": "straight"}))
    steps, candidate = ((3.0, 1.0, 0.0, 0.5),), (0.0, 0.0, 2.0, -2.0)
    happenings = [
        State(0, 0, domain.sensors.example()),
        Plan(0, 0, steps, False, True, True, hopeless="goal_blocked", discarded=(candidate,)),
        PlanChange(0, 0, Fate.REJECTED, "infeasible"),
    ]
    story = Playback(domain, [Entry("pilot", 1, 0, each) for each in happenings])
    (episode,) = story.episodes()
    assert with_role(episode["plans"][0]["shapes"], "rejected") == [[*candidate], [0, 0, 3, 1]]
    assert episode["frames"][0]["route"] == []
    assert episode["frames"][0]["notes"] == ["Plan rejected (goal blocked)."]


@pytest.mark.parametrize(("upside_down", "last"), [(False, 2.5), (True, 1.5)])
def test_the_scan_is_drawn_from_where_the_lidar_is(upside_down, last):
    scan = {"mount": [0.2, 0, 2 - math.pi / 2], "upside_down": upside_down}
    domain = navigation.build({"body": "rover", "scan": scan})
    readings = domain.sensors.example() | {
        "pose": np.array([1, 1, 0, math.pi / 2]),
        "scan": np.array([2.0, math.inf, math.nan, 0.0, 65.0, -math.inf]),
        "scan_geometry": np.array([0, 0.1, 0.15, 10]),
    }
    fan = domain.drawing.scene(readings)[0]
    assert fan.numbers == pytest.approx((1, 1.2, 2, last, 2, 0, 0, 0, 0, 0.15))


def test_what_a_drone_can_pass_over_or_under_is_drawn_apart():
    wall, sill, lintel = ([0, 0, 0, 1, 1, *heights] for heights in [(0, 4), (0, 1), (2, 4)])
    scenery = {"cylinders": np.empty((0, 5)), "boxes": np.array([wall, sill, lintel], float)}
    roles = {
        body: [shape.role for shape in navigation.build({"body": body}).drawing.backdrop(scenery)]
        for body in ("uav", "rover")
    }
    assert roles["uav"] == ["obstacle", "passable", "passable"]
    assert roles["rover"] == ["obstacle", "obstacle", "passable"]
