import math

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot import InputError

THINGS = [wall(3.0), pole(1.5, 1.0, 0.4), pole(0.5, -1.5, 0.4), pole(-2.0, 0.0, 0.4)]
RING = {"fov": 2 * math.pi, "mount": [0, 0, 0]}


@pytest.mark.parametrize(
    "lidar",
    [
        {"beams": 360},
        {"beams": 3200},
        {"upside_down": True},
        {"mount": [-0.1, 0.1, math.pi]},
    ],
)
def test_another_lidar_gives_the_policy_the_same_input(lidar):
    usual, other = (
        Room(things=THINGS, scan=RING | scan).at(goal=(5, 1)).feature("surroundings")
        for scan in ({}, lidar)
    )
    assert np.abs(usual - other).mean() < 0.01


def test_a_clockwise_scan_is_read_by_its_own_angles():
    room = Room(things=THINGS)
    readings = room.readings()
    first, step, *limits = readings["scan_geometry"]
    backwards = {"scan": readings["scan"][::-1], "scan_geometry": (-first, -step, *limits)}
    for name in ("surroundings", "ranges"):
        assert room.at(**backwards).feature(name) == pytest.approx(
            room.at().feature(name), abs=1e-3
        )


def test_terms_are_in_the_bodys_frame():
    room = Room("uav", THINGS).at(0, 0, math.pi / 2, goal=(1, 3, 2), speed=2.0, tilt=(0, 0.3))
    assert room.feature("body_goal") == pytest.approx([3, -1, 0.8])
    assert room.feature("body_velocity") == pytest.approx([2, 0, 0])
    assert room.feature("gravity") == pytest.approx([math.sin(0.3), 0, -math.cos(0.3)])
    assert room.feature("ranges")[[18, 36]] == pytest.approx([3, 10])


@pytest.mark.parametrize("rows", [24, 240])
def test_a_depth_image_stands_in_for_the_scan(rows):
    room = Room(scan={"source": "depth", "fov": 1.4, "beams": 64})
    scan = room.readings(depth=np.full((rows, rows * 4 // 3), 2.5))["scan"]
    assert scan == pytest.approx(2.5 / np.cos(np.linspace(-0.7, 0.7, 64)), rel=0.03)
    assert np.isnan(room.readings(depth=np.zeros((rows, rows)))["scan"]).all()


def test_a_cloud_stands_in_for_the_scan():
    room = Room(scan={"source": "cloud", **RING, "beams": 4})
    scan = room.readings(cloud=[(2, 0, 0), (1, 0, 0), (0, 1, 3), (0, 4, -1), (math.nan, 0, 0)])[
        "scan"
    ]
    assert np.array_equal(scan, [math.nan, math.nan, 1, 4], equal_nan=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pose": (0, 0)}, "pose should have 4 values"),
        ({"scan": np.ones(9000)}, "2 to 8192 beams"),
        ({"velocty": (0, 0, 0, 0)}, "velocity"),
        ({"scan": "far"}, "arrays of numbers"),
    ],
)
def test_a_misshapen_observation_is_refused(change, words):
    with pytest.raises(InputError, match=words):
        Room().readings(**change)


@pytest.mark.parametrize(
    "change",
    [{"pose": (math.nan, 0, 0, 0)}, {"velocity": (99, 0, 0, 0)}, {"scan_geometry": (0, 0, 0, 9)}],
)
def test_an_implausible_reading_is_a_fault(change):
    room = Room()
    assert room.domain.sensors.fault(room.readings(**change))
