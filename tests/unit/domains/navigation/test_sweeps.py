"""A lidar that spins while the body turns, with its driver's habits, through the topics."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from support import at
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.robot.ranges import RangeTopics
from twinpilot.vehicles.topics.transforms import Transform

THINGS = [wall(2), wall(-1.5), wall(0, 1.2, yaw=0), pole(1, -1), pole(-0.6, -0.8), pole(0.8, 0.6)]
LIDAR = {"beams": 180, "fov": 6.283, "range": 3.5, "min_range": 0.12, "mount": [0, 0, 0]}
SWEEP_S, TURN_RATE = 0.2, 1.8


def yaw_at(time_s):
    return TURN_RATE * max(time_s - 0.5, 0)


def odometry(yaw, rate):
    pose = np.array([0, 0, 0, math.remainder(yaw, math.tau)])
    return {"pose": pose, "tilt": np.zeros(2), "velocity": np.array([0, 0, 0, rate], float)}


def swept(room, end_s, order):
    """As a TurtleBot's lidar has it, with 0 for no return, and a post of its own."""
    ranges, parts = np.empty(180), np.array_split(np.arange(180)[::order], 45)
    for index, beams in enumerate(parts):
        yaw = yaw_at(end_s - SWEEP_S * (1 - (index + 0.5) / len(parts)))
        ranges[beams] = room.readings(yaw=yaw)["scan"][beams]
    ranges[np.isinf(ranges)], ranges[40:42] = 0.0, 0.15
    angles = {"angle_min": -math.pi, "angle_increment": math.tau / 180}
    times = {"time_increment": SWEEP_S / 180, "scan_time": SWEEP_S}
    return SimpleNamespace(ranges=ranges, range_min=0.12, range_max=3.5, **angles, **times)


@pytest.mark.parametrize("order", [1, -1], ids=["listed as taken", "listed backward"])
@pytest.mark.parametrize("stamp_s", [0, -SWEEP_S], ids=["stamped last", "stamped first"])
def test_each_beam_is_put_where_it_pointed(order, stamp_s):
    room = Room(things=THINGS, scan=LIDAR)
    topics = RangeTopics(room.domain.settings, 0.2, 0.3)
    for tick in range(100):
        now_s = tick * 0.025
        if tick % 8 == 2:
            end_s = now_s - 0.04
            topics.receive("scan", swept(room, end_s, order), at(9 + end_s + stamp_s))
        rate = TURN_RATE * (now_s > 0.5)
        state = topics.fusion.note_odometry(at(9 + now_s), odometry(yaw_at(now_s), rate))
        if state and now_s > 0.4:
            assert not state.fault
        if state and now_s > 1.5:
            ours, true = state.readings["scan"], room.readings(yaw=yaw_at(now_s))["scan"]
            met = np.isfinite(true) & (ours > 0.2)
            assert np.mean(np.abs(ours[met] - true[met]) < 0.06) > 0.9
            assert np.mean(ours[np.isinf(true)] == 0) > 0.5
            assert np.flatnonzero(ours == 0.15).tolist() == [40, 41]


@pytest.mark.parametrize(("reported", "taken"), [(1 - math.tau / 0.05, 1), (60, 60), (1.2, 1.2)])
def test_a_heading_that_wraps_round_is_no_whole_turn(reported, taken):
    fusion = RangeTopics(Room().domain.settings, 0.2, 0.3).fusion
    fusion.note_odometry(at(9), odometry(3.12, 1))
    state = fusion.note_odometry(at(9.05), odometry(3.17, reported))
    assert state.readings["velocity"][3] == pytest.approx(taken)


@pytest.mark.parametrize("odometry_wheelbase", [0.25, 0.33], ids=["stock", "corrected"])
def test_a_cars_heading_is_true_whichever_wheelbase_its_odometry_has(odometry_wheelbase):
    room, rng = Room("racecar", THINGS), np.random.default_rng(0)
    fusion = RangeTopics(room.domain.settings, 0.2, 0.3, odometry_wheelbase_m=0.25).fusion

    def on_an_arc(way_m, curvature):
        yaw = way_m * curvature
        return math.sin(yaw) / curvature - 0.5, (1 - math.cos(yaw)) / curvature, yaw

    for tick in range(30):
        way_m, curvature = tick * 0.05, -0.5 * 0.33 / odometry_wheelbase
        true, (x, y, yaw) = on_an_arc(way_m, -0.5), on_an_arc(way_m, curvature)
        scan = {"scan": room.readings(*true)["scan"] + rng.normal(0, 0.01, 1080)}
        fusion.note_scan(at(9 + way_m), scan.copy)
        given = {"pose": np.array([x, y, 0, yaw]), "velocity": np.array([1, 0, 0, curvature])}
        state = fusion.note_odometry(at(9 + way_m), odometry(0, 0) | given)
    assert state.readings["pose"][[0, 1, 3]] == pytest.approx(true, abs=0.04)
    assert state.readings["velocity"][3] == pytest.approx(-0.5)
    ahead = fusion.odometry.correction @ Transform((x + math.cos(yaw), y + math.sin(yaw), 0))
    assert ahead.place[:2] == pytest.approx(
        np.add(true[:2], (math.cos(true[2]), math.sin(true[2]))), abs=0.08
    )
