"""A footprint or a radius gives the outline that is sensed round, drawn and simulated."""

import json
import math
from contextlib import closing

import numpy as np
import pytest
from support.rooms import Room, pole

from twinpilot import Agent
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.domains import navigation
from twinpilot.domains.navigation.model.body import body_from, corners_of
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.errors import InputError
from twinpilot.sim.bullet import BulletSimulator

WEDGE = [[0.4, 0], [-0.2, 0.25], [-0.2, -0.15]]


def corners(footprint):
    return corners_of(body_from(NavigationSettings(body="rover", footprint=footprint)))


@pytest.mark.parametrize(
    "written",
    [WEDGE, WEDGE[::-1], [*WEDGE, WEDGE[0]], " [ [.4, 0], [-.2, 0.25],\r\n[-0.2, -0.15] ]"],
)
def test_a_footprint_is_a_list_or_nav2s_string_either_way_round(written):
    assert corners(written) == [-0.2 - 0.15j, 0.4, -0.2 + 0.25j]
    assert not NavigationSettings(body="rover", footprint=written).cautions


@pytest.mark.parametrize("empty", ["", "[]", [], None])
def test_an_empty_footprint_leaves_the_radius_as_in_nav2(empty):
    assert body_from(NavigationSettings(body="rover", footprint=empty, robot_radius=0.2)).is_round


def test_a_hollow_is_filled_in_and_that_is_said():
    fork = [*WEDGE[:2], [0, 0], WEDGE[2]]
    assert corners(fork) == corners(WEDGE)
    (caution,) = NavigationSettings(body="rover", footprint=fork).cautions
    assert "convex hull" in caution


@pytest.mark.parametrize(
    ("footprint", "cause"),
    [
        (WEDGE[:2], "3 to 64 corners"),
        (WEDGE * 22, "3 to 64 corners"),
        ([0.1, 0.2, 0.3], "corners of .x, y."),
        ([[0, 0, 0], *WEDGE], "corners of .x, y."),
        ([[math.nan, 0], *WEDGE], "corners of .x, y."),
        ([[True, 0], *WEDGE], "corners of .x, y."),
        ("[[0.4, 0], [-0.2, 0.25", "corners of .x, y."),
        ("[" * 4000, "corners of .x, y."),
        (0.3, "corners of .x, y."),
        ([[400, 0], [-200, 250], [-200, -150]], "in metres and within 3 of base_link, but has 400"),
        ([[0, 0], [1, 1], [2, 2.01]], "in a line"),
        ([[1, 1]] * 3, "in a line"),
    ],
    ids=lambda each: f"{each!s:.20}",
)
def test_a_bad_footprint_gets_one_message(footprint, cause):
    with pytest.raises(InputError, match=f"domain.footprint: .*{cause}") as raised:
        build_domain(load_scenario("rover", {"domain.footprint": footprint}))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("scenario", "keys", "named"),
    [
        ("rover", {"domain.footprint": WEDGE, "domain.length": 1}, "length"),
        ("rover", {"domain.footprint": WEDGE, "domain.robot_radius": 1}, "robot_radius"),
        ("rover", {"domain.robot_radius": 0.3, "domain.centre": 0.1}, "centre"),
        ("racecar", {"domain.robot_radius": 0.3}, "robot_radius"),
        ("uav", {"domain.footprint": WEDGE}, "footprint"),
    ],
)
def test_a_second_outline_is_refused(scenario, keys, named):
    with pytest.raises(InputError, match=f"domain.{named}: it has no effect"):
        Agent(scenario, keys)


def test_it_replaces_an_inherited_size_and_survives_being_stored():
    settings = build_domain(load_scenario("turtlebot", {"domain.footprint": str(WEDGE)})).settings
    assert body_from(settings)[1:5] == pytest.approx((0.3, 0.25, 0, 0.1))
    assert NavigationSettings.model_validate(json.loads(settings.model_dump_json())) == settings


def test_a_return_in_the_box_but_outside_the_footprint_is_an_obstacle_where_it_is():
    room = Room(things=[pole(0.3, 0.2, 0.03)], footprint=WEDGE).at()
    x, y = room.situation.readings["points"][:, :2].T
    assert len(x) > 10 and np.hypot(x - 0.3, y - 0.2) == pytest.approx(0.03, abs=1e-6)
    held = room.domain.hindrance(room.situation, (0.5, 0.0), Timing(1.0, 2.0))
    assert "an obstacle ahead would come inside its margin" in held


def test_the_drawing_has_the_outline():
    room = Room(footprint=WEDGE)
    _, mark, area = room.domain.drawing.scene(room.readings(1, 2, math.pi / 2))
    assert mark.numbers[:2] == (1, 2)
    assert area.numbers == pytest.approx((1.15, 1.8, 1, 2.4, 0.75, 1.8, 1.15, 1.8))
    room = Room(robot_radius=0.3)
    assert room.domain.drawing.scene(room.readings(1, 2))[1][::2] == ("disc", (1, 2, 0, 0.6, 0.6))


@pytest.mark.parametrize(
    ("shape", "post_y", "touches_at_m"),
    [
        ({"footprint": WEDGE}, 0.0, 0.55),
        ({"footprint": WEDGE}, 0.2, 0.95),
        ({"footprint": WEDGE}, -0.22, None),  # where the box, and a wheel in it, would hit
        ({"footprint": WEDGE, "body": "racecar"}, 0.0, 0.55),
        ({"robot_radius": 0.3}, 0.0, 0.65),
        ({"robot_radius": 0.3}, 0.28, 0.79),
    ],
)
def test_the_simulated_body_collides_by_its_outline(tmp_path, shape, post_y, touches_at_m):
    # BARN's start is at (-2.25, 3), heading along y. The post is 1 m ahead.
    world = {"radius": 0.05, "path_length": 10, "centres": [[-2.25 - post_y, 4]]}
    (tmp_path / "post.jsonl").write_text(json.dumps(world))
    sim = {"world": str(tmp_path / "post.jsonl"), "time_limit": 3.2}
    domain = navigation.build({"body": "rover", "scan": {"beams": 10}} | shape)
    with closing(BulletSimulator(domain, sim, render=False)) as simulator:
        simulator.reset(0)
        while not (after := simulator.step((0.5, 0.0))).done:
            pass
    assert after.crashed == bool(touches_at_m)
    assert after.figures["distance_m"][0] == pytest.approx(touches_at_m or 1.53, abs=0.015)
