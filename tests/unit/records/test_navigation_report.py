"""Navigation's drawing, and the report that is made with it."""

import json
import math

import numpy as np
import pytest
from support import at, events, twinpilot
from support.rooms import Room, pole, wall
from unit.records.test_animation import has, pictures
from unit.records.test_report import episodes_in, found_by, parts_of

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.domains import navigation
from twinpilot.domains.navigation.drawing import MOST_MOVERS
from twinpilot.records import animation
from twinpilot.records.playback import Playback
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.journal import Ending, Entry, Scenery
from twinpilot.runtime.types import (
    POSE_JUMPED,
    Command,
    Fate,
    Goal,
    Mission,
    Orders,
    Plan,
    PlanChange,
    State,
)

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


def passing(episode=0, every=1):
    """The gate's states while someone walks past a post at 1 m/s, in front of a wall."""
    room = Room()
    for tick in range(0, 41, every):
        room.things = [wall(6.0), pole(2.0, 2.0, 0.25), pole(3.0, 0.05 * tick - 2, 0.25)]
        now_ns = at(0.05 * tick)
        yield Entry("gate", tick, now_ns, State(episode, now_ns, room.readings()))


def playback(entries):
    return Playback(Room().domain, entries)


@pytest.mark.parametrize("every", [1, 4])
def test_a_walker_is_drawn_with_their_velocity_and_what_stands_is_not(every):
    frames = playback(passing(every=every)).episodes()[0]["frames"]
    assert with_role(frames[0]["shapes"], "mover") == []
    assert with_role(frames[-1]["shapes"], "mover") == [pytest.approx([3, 0, 0, 1, 0.25], abs=0.1)]
    assert with_role(frames[-1]["shapes"], "bystander")[0][:2] == pytest.approx([2, 2], abs=0.1)


@pytest.mark.parametrize(("episode", "fault"), [(1, ""), (0, POSE_JUMPED)])
def test_no_mover_outlasts_its_episode_or_a_jump_of_the_pose(episode, fault):
    entries = list(passing())
    for tick, its_fault in ((41, fault), (42, "")):
        state = State(episode, at(0.05 * tick), entries[-1].event.readings, its_fault)
        entries.append(Entry("gate", tick, state.stamp_ns, state))
    assert with_role(playback(entries).episodes()[-1]["frames"][-1]["shapes"], "mover") == []


def test_the_picture_of_a_crash_has_the_movers():
    entries = list(passing())
    ending = Ending(0, seed=0, crashed=True, success=False, readings=entries[-1].event.readings)
    story = playback([*entries, Entry("vehicle", 0, at(2.05), ending)])
    frames = story.episodes()[0]["frames"]
    (before,), (last,) = (with_role(frame["shapes"], "mover") for frame in frames[-2:])
    assert last[1] - before[1] == pytest.approx(0.05, abs=0.01)


def test_of_a_throng_the_nearest_are_drawn():
    readings = Room().readings(tracks=[[x, 0, 0, 1] for x in range(500, 0, -1)])
    (episode,) = playback([Entry("gate", 1, 0, State(0, 0, readings))]).episodes()
    drawn = with_role(episode["frames"][0]["shapes"], "mover")
    assert sorted(x for x, *_ in drawn) == list(range(1, MOST_MOVERS + 1))


def test_the_animation_paints_a_mover_and_its_arrow(tmp_path):
    state = State(0, 0, Room().readings(tracks=[[2, 1, 2, 0, 0.25]]))
    animation.write_animation(playback([Entry("gate", 1, 0, state)]), tmp_path / "a.gif")
    world = pictures(tmp_path / "a.gif")[0][animation.HEAD : -animation.FOOT]
    painted = has(world, animation.ROLE_COLOURS["mover"])
    across_m = np.nonzero(painted[: len(world) // 2])[1] * 16 / animation.WIDTH - 8
    assert (across_m.min(), across_m.max()) == pytest.approx((1.75, 4), abs=0.1)
    assert painted[len(world) // 2 :].any()  # the key


def test_the_page_paints_a_mover_and_its_arrow_and_names_it(reported, chromium, tmp_path):
    script = """
      goTo(0, 0);
      frames[0].shapes = [["track", "mover", frames[0].view[0], frames[0].view[1], 2, 0, 0.25]];
      byId("follow").checked = true;
      prepareWorld();
      drawWorld(0);
      const { width, height } = byId("world");
      const rgba = byId("world").getContext("2d").getImageData(0, 0, width, height).data;
      const columns = [...Array(width * height).keys()]
        .filter((i) => rgba[4 * i] < 100 && rgba[4 * i + 1] > 200 && rgba[4 * i + 2] > 230).map((i) => i % width);
      found.span = [Math.min(...columns), Math.max(...columns)].map((x) => (x - width / 2) * pixelM);
      found.key = byId("key").textContent;
    """  # noqa: E501
    found = found_by(script, reported[1], chromium, tmp_path)
    assert found["span"] == pytest.approx([-0.25, 2], abs=0.1)
    assert "moving, and its next second" in found["key"]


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
