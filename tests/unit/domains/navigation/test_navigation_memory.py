"""What the gate remembers of earlier scans, and what that lets a body do."""

import math

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot.runtime.domain import Timing

NOSE_M = 0.229
EVERYWHERE = {"box": [[-9, -9], [9, 9]]}


@pytest.mark.parametrize("body", ["rover", "racecar"])
def test_it_reverses_only_over_ground_that_it_remembers(body):
    room = Room(body, memory=5)
    assert not room.at().allows(-0.5, 0)
    for x in np.arange(0.05, 1.5, 0.05):
        room.at(x)
    assert room.allows(-0.5, 0)
    assert not room.at(1.45, after_s=6).allows(-0.5, 0)


def test_an_obstacle_is_remembered_in_the_blind_spot():
    room = Room(things=[pole(-0.5, 0)], surveyed=EVERYWHERE)
    for yaw in np.linspace(math.pi, 0, 20):
        room.at(0, 0, yaw)
    assert not room.allows(-0.5, 0)
    assert Room(things=room.things, surveyed=EVERYWHERE).at().allows(-0.5, 0)


@pytest.mark.parametrize(("its_speed", "allowed"), [(0.0, True), (0.8, False)])
def test_what_moves_is_given_more_room(its_speed, allowed):
    room = Room()
    for to_go_s in np.arange(12, -1, -1) * 0.05:
        room.things = [pole(1.1 + its_speed * to_go_s, 0)]
        room.at(speed=1.0)
    assert room.allows(1.0, 0) == allowed


def test_noise_does_not_make_thin_poles_move():
    room, rng = (
        Room(things=[pole(x, 0.45, 0.075) for x in np.arange(0, 4, 0.4)]),
        np.random.default_rng(0),
    )
    for x in np.arange(0, 3, 0.05):
        scan = room.readings(x)["scan"] + rng.normal(0, 0.01, 720)
        room.at(*rng.normal((x, 0, 0), (0.005, 0.005, 0.003)), scan=scan)
        assert not room.situation.readings["points"][:, 3].any()


def test_the_policy_is_shown_where_a_moving_thing_is_going():
    def nearness_ahead(its_speed):
        room = Room()
        for to_go_s in np.arange(12, -1, -1) * 0.05:
            room.things = [pole(2, 1.5 + its_speed * to_go_s, 0.3)]
            room.at()
        return room.feature("surroundings")[0]

    assert nearness_ahead(0.8) > 0.3 > nearness_ahead(-0.8)


def test_a_tail_cannot_creep_into_the_blind_spot():
    room, yaw = Room(scan={"fov": math.pi}), 0.0
    while room.at(0.2 * yaw, 0, yaw).allows(0.02, 0.1) and yaw < 0.5:
        yaw += 0.005
    assert yaw * NOSE_M < 0.022


def test_a_car_backs_out_of_a_long_dead_end_after_a_long_wait():
    room = Room("racecar", [wall(0, side * 0.55, 30, 0) for side in (-1, 1)] + [wall(8.6)])
    for x in np.arange(0, 8, 0.1):
        room.at(x)
    for jitter in np.random.default_rng(0).normal(0, 0.004, 1000):
        room.at(8, 0, jitter, after_s=1)
    assert not room.at(8, 0.25, -0.3).allows(-1.0, 0, timing=Timing(0.08, 1.0))
    assert all(room.at(x, speed=-0.5).allows(-0.5, 0) for x in np.arange(8, 2.5, -0.1))


def test_a_drone_that_looks_only_ahead_has_to_turn_first():
    room = Room("uav", scan={"fov": 1.5}).at()
    assert room.sends(0, 1, 0, 2) == (0, 0, 0, 2)
    for yaw in np.linspace(0, 2.5, 20):
        room.at(0, 0, yaw)
    assert room.allows(0, -1, 0, 0)
    assert not room.allows(0, 1, 0, 0)
