import math

import numpy as np
import pytest
from rooms import TIMING, Room, pole, wall

from twinpilot.runtime.domain import Timing

NOSE_M = 0.229
EVERYWHERE = {"box": [[-9, -9], [9, 9]]}


@pytest.mark.parametrize("speed", [0.5, 1.0, 2.0])
def test_the_room_needed_is_the_reaction_and_the_braking_distance(speed):
    stopping_m = speed * (TIMING.delay_s + TIMING.hold_s) + speed**2 / (2 * 3.0)

    def allowed(spare_m):
        return Room(things=[wall(NOSE_M + stopping_m + spare_m)]).at(speed=speed).allows(speed, 0)

    assert not allowed(0.02)
    assert allowed(0.04 + 0.05 * stopping_m)


def test_commands_in_flight_count():
    room = Room(things=[wall(NOSE_M + 0.4)]).at()
    assert room.allows(0.1, 0, timing=Timing(0.5, 0.15, ((0.0, (0.0, 0.0)),)))
    assert not room.allows(0.1, 0, timing=Timing(0.5, 0.15, ((0.0, (2.0, 0.0)), (0.45, (0, 0)))))


def test_it_slows_before_it_stops():
    sent = [Room(things=[wall(x)]).at(speed=1.0).sends(2.0, 0)[0] for x in (2.0, 0.72, 0.62, 0.5)]
    assert sent[0] == 2.0
    assert 2.0 > sent[1] > sent[2] > 0
    assert sent[3] == 0


def test_the_outline_is_a_rectangle_that_fits_where_its_circle_would_not():
    room = Room(things=[pole(0.7, side * 0.39, 0.1) for side in (-1, 1)], surveyed=EVERYWHERE)
    assert room.at(0.3, speed=0.6).allows(0.6, 0)
    assert not room.at(0.55).allows(0, 3.0, timing=Timing(0.08, 0.5))


def test_a_body_that_is_too_near_may_leave():
    room = Room(things=[wall(NOSE_M + 0.01)], surveyed=EVERYWHERE).at()
    assert not room.allows(0.1, 0)
    assert room.allows(-0.3, 0)


@pytest.mark.parametrize(
    ("value", "clear"),
    [(math.inf, True), (99.0, True), (math.nan, False), (0.0, False), (-math.inf, False)],
)
def test_special_ranges(value, clear):
    scan = np.full(720, math.inf)
    scan[340:380] = value
    room = Room().at(scan=scan)
    assert room.allows(2.0, 0) == clear


def test_one_beam_that_is_too_close_stops_it_even_in_a_surveyed_room():
    scan = np.full(720, math.inf)
    scan[360] = -math.inf
    assert Room(surveyed=EVERYWHERE).at(scan=scan).sends(1.0, 0) == (0, 0)


def test_no_return_is_clear_only_to_the_sensors_range():
    assert not Room("racecar", scan={"range": 1.5}).at(speed=4.0).allows(4.0, 0)
    assert Room("racecar", scan={"range": 4}).at(speed=4.0).allows(4.0, 0)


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


@pytest.mark.parametrize(
    "limit",
    [
        {"fence": {"box": [[-5, -5], [0.6, 5]]}},
        {"no_go": {"pond": {"centre": [1.6, 0], "radius": 1}}},
        {"no_go": {"spike": {"polygon": [[0.6, 0], [3, 0.1], [3, -0.1]]}}},
    ],
)
def test_fences_and_zones_are_walls(limit):
    assert Room(**limit).at(-1.0, speed=1.0).allows(1.0, 0)
    assert not Room(**limit).at(speed=1.0).allows(1.0, 0)


def test_a_body_beyond_the_fence_may_only_come_back():
    room = Room(fence={"box": [[-5, -5], [0, 5]]})
    assert not room.at(1.0).allows(1.0, 0)
    assert all(room.at(x, 0, math.pi).allows(0.5, 0) for x in (1.0, 0.1, -0.1))


def test_a_cars_steering_is_held_to_its_grip_and_a_stop_leaves_it_alone():
    room = Room("racecar").at(speed=4.0)
    _, steering = room.domain.envelope.setpoint(room.situation, (9.0, 0.4))
    assert 4.0**2 * math.tan(steering) / 0.33 == pytest.approx(6.0)
    assert room.domain.envelope.backup((4.0, steering))[1] == (0, steering)


def test_a_cars_steering_setpoint_moves_no_faster_than_its_wheels():
    room = Room("racecar", steering_rate=1.0).at()
    assert room.domain.envelope.setpoint(room.situation, (0.5, 0.4)) == (0.5, 0.05)
    assert room.domain.envelope.setpoint(room.situation, (0.0, 0.4)) == (0.0, 0.0)


def test_a_tail_cannot_creep_into_the_blind_spot():
    room, yaw = Room(scan={"fov": math.pi}), 0.0
    while room.at(0.2 * yaw, 0, yaw).allows(0.02, 0.1) and yaw < 0.5:
        yaw += 0.005
    assert yaw * NOSE_M < 0.022


def test_a_body_too_near_a_wall_inches_along_it():
    room = Room(things=[wall(-0.05, 0.208 + 0.02 + 0.05, yaw=0)]).at()
    assert 0 < room.sends(1.0, 0)[0] < 0.3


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


def test_a_drone_with_a_planar_scan_keeps_its_height():
    room = Room("uav", scan={"height": 0}, vertical_range=None).at()
    assert room.sends(1, 0, 1, 0) == room.sends(1, 0, -1, 0) == (1, 0, 0, 0)


def test_a_drone_with_no_range_sensor_moves_only_in_a_surveyed_room():
    blind = {"scan": {"source": "none"}, "vertical_range": None}
    assert Room("uav", **blind).at().sends(1, 1, 1, 0) == (0, 0, 0, 0)
    room = Room("uav", **blind, surveyed={"box": [[-2, -2], [2, 2]]})
    assert room.at().allows(1, 1, 1, 0)
    assert not room.at(1.5, speed=1.0).allows(1, 0, 0, 0)


def test_a_drone_minds_ceiling_and_height_band():
    assert Room("uav").at().allows(0, 0, 1.2, 0)
    assert not Room("uav").at(vertical=(1.26, 0.2)).allows(0, 0, 1.2, 0)
    assert not Room("uav").at(z=2.88).allows(0, 0, 1.2, 0)
    assert not Room("uav").at(z=0.42).allows(0, 0, -1.2, 0)
    assert not Room("uav").at(z=0.3).allows(0.05, 0, 0, 0)


def test_a_drone_lands_only_on_its_goal_and_only_on_the_ground():
    def may_sink(goal, down_m):
        return Room("uav").at(z=0.4, goal=goal, vertical=(down_m, math.inf)).allows(0, 0, -0.4, 0)

    assert may_sink((0, 0, 0), 0.46)
    assert not may_sink((3, 0, 0), 0.46)
    assert not may_sink((0, 0, 0), 0.16)
