"""A drone with one forward camera: how it looks before it sets off, and what its policy sees."""

import math

import numpy as np
import pytest
from support.rooms import TIMING, Room, wall

from twinpilot import Policy
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.model import rendering

CAMERA = {"width": 80, "height": 48, "fov": 1.52}
AHEAD, BACK = (2.0, 0.0, 0.0, 0.0), (-2.0, 0.1, 0.0, 0.0)


def image_of(room, yaw=0.0):
    depth_m, hits = np.empty((48, 80), np.float32), np.empty((48, 80), np.int32)
    lens = np.zeros(6), np.array(room.domain.settings.camera.intrinsics), 10.0
    camera = rendering.mounted((0.0, 0.0, 1.26), (0.0, 0.0, yaw), *lens)
    rendering.render(np.empty((0, 5)), np.reshape(room.things, (-1, 7)), camera, depth_m, hits)
    return depth_m


def room_with(*things, **settings):
    return Room("uav", things, camera=CAMERA, scan={"source": "depth"}, **settings)


def trimmed(room, action, yaw=0.0, speed=0.0):
    room.at(0.0, 0.0, yaw, speed=speed, depth=image_of(room, yaw), goal=(9.0, 0.0, 1.2))
    return room.domain.goals.trimmed(room.situation, (9.0, 0.0, 1.2), action, TIMING)


def looked_round(room):
    """Turn as it asks until it would set off along x, and give the headings."""
    yaws = [0.0]
    while len(yaws) < 200:
        onward = 2 * math.cos(yaws[-1]), -2 * math.sin(yaws[-1]), 0.0, 0.0
        if any((action := trimmed(room, onward, yaws[-1]))[:2]):
            return yaws
        yaws.append(yaws[-1] + 0.05 * action[3])
    pytest.fail("it never stops looking")


def test_it_looks_to_both_sides_before_it_first_sets_off():
    yaws = looked_round(room_with())
    assert 0.7 < max(yaws) < 1.4
    assert 0.7 < -min(yaws) < 1.4


def test_it_stops_looking_for_what_a_wall_hides():
    assert len(looked_round(room_with(wall(0.5)))) < 100


def test_from_a_surveyed_pad_it_sets_off_at_once_but_looks_before_going_back():
    room = room_with(surveyed={"centre": [0, 0], "radius": 0.5})
    assert trimmed(room, AHEAD) == AHEAD
    assert trimmed(room, BACK) == (0.0, 0.0, 0.0, 2.0)


def test_under_way_it_is_left_to_the_gate():
    assert trimmed(room_with(), AHEAD, speed=1.0) == AHEAD


@pytest.mark.parametrize("side", [1, -1])
def test_the_shipped_policy_steers_round_what_its_image_shows(side):
    policy = Policy(load_scenario("uav-depth").settings.policy.file)
    state = {"body_goal": [5, 0, 0], "body_velocity": [3, 0, 0], "yaw_rate": [0]}
    blocked, clear = (
        policy.act({**state, "gravity": [0, 0, -1], "depth": image_of(room)}).copy()
        for room in (room_with(wall(2.5, -0.5 * side, length=1.0)), room_with())
    )
    assert clear[0] > 3
    assert abs(clear[1]) < 0.1
    assert side * blocked[1] > 0.2
    assert side * blocked[3] > 0.2
