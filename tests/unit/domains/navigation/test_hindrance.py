"""What is said of a vehicle that is held, and how one gets off a wall by itself."""

import math
import re

import numpy as np
import pytest
from support.rooms import TIMING, Room, pole, wall

from twinpilot.domains.navigation.model.body import Motion, advance, body_from, drive_of
from twinpilot.domains.navigation.perception.cleaning import own_parts_notice
from twinpilot.runtime.types import Mission

EVERYWHERE = {"box": [[-9, -9], [9, 9]]}


def with_beams(room, value, beams=slice(300, 420)):
    scan = room.readings()["scan"]
    scan[beams] = value
    return room.at(scan=scan, goal=(5, 0))


def on_a_mission(room):
    room.situation = room.situation._replace(mission=Mission(avoid=("crane",)))
    room.situation = room.domain.confined(room.situation)
    return room


def remembering():
    room = Room(things=[pole(-0.47, 0)], surveyed=EVERYWHERE)
    for yaw in np.linspace(math.pi, 0, 20):
        room.at(0, 0, yaw)
    return room


@pytest.mark.parametrize(
    ("room", "wanted", "words"),
    [
        (lambda: with_beams(Room(), 0.0), (1, 0), "beams ahead are unknown .* domain.scan.blank"),
        (lambda: with_beams(Room(), math.nan), (0, 0), "beams ahead are unknown"),
        (lambda: with_beams(Room(), -math.inf), (1, 0), "inside the outline.*, ahead"),
        (lambda: Room(things=[wall(0.26)]).at(), (1, 0), "obstacle ahead .* the space behind"),
        (lambda: Room().at(), (-0.5, 0), "the space behind.* domain.surveyed"),
        (remembering, (-0.5, 0), "remembers an obstacle behind"),
        (lambda: Room(fence={"box": [[-5, -5], [0.26, 5]]}).at(), (1, 0), "the fence or a zone"),
        (lambda: Room(fence={"box": [[-5, -5], [-1, 5]]}).at(), (1, 0), "outside domain.fence"),
        (lambda: on_a_mission(Room(places={"crane": [2.26, 0]}).at()), (1, 0), "mission avoids"),
        (lambda: Room("uav").at(z=0, vertical=(0.06, math.nan)), (0, 0, 1, 0), "above it is unk"),
        (lambda: Room("uav").at(vertical=(1, 0.15)), (0, 0, 1, 0), "no room above"),
        (lambda: Room("uav").at(z=2.9), (0, 0, 1, 0), "domain.height_band"),
        (lambda: Room("uav", [wall(0, 0.44, yaw=0)]).at(), (0, 1, 0, 0), "obstacle to the left"),
        (lambda: Room().at(goal=(5, 0)), (0, 0), "^$"),
    ],
)
def test_the_cause_and_the_cure_are_named(room, wanted, words):
    room = room()
    assert re.search(words, room.domain.hindrance(room.situation, wanted, TIMING))


def test_the_bodys_own_parts_are_reported():
    assert "own body" in own_parts_notice(with_beams(Room(), 0.15, 600).situation.readings)
    assert not own_parts_notice(Room().at().situation.readings)


TURTLEBOT = {"length": 0.29, "width": 0.31, "centre": -0.06, "margin": 0.05}
RING = {"beams": 360, "fov": 6.283, "mount": [-0.06, 0, 0]}


@pytest.mark.parametrize(
    ("name", "settings", "ahead"),
    [
        ("rover", {}, []),
        ("rover", {"margin": 0.1}, []),
        ("racecar", {}, []),
        ("rover", TURTLEBOT | {"scan": RING}, []),
        ("rover", TURTLEBOT | {"scan": RING}, [wall(0.085 + 0.03)]),
    ],
)
@pytest.mark.parametrize("side", [1, -1])
def test_a_body_three_centimetres_beside_a_wall_eases_off_it(name, settings, ahead, side):
    room, rng = Room(name, **settings), np.random.default_rng(0)
    body, margin_m = body_from(room.domain.settings), room.domain.settings.margin
    room.things = [wall(-0.05, side * (body.half_width_m + 0.03 + 0.05), yaw=0), *ahead]
    motion, sent, gaps_m = Motion(*[0.0] * 8), (0.0, 0.0), []
    for _ in range(400):
        x, y, _, yaw = motion[:4]
        scan = room.readings(x, y, yaw)["scan"]
        room.at(x, y, yaw, speed=motion.forward, scan=scan + rng.normal(0, 0.005, len(scan)))
        room.situation = room.situation._replace(setpoint=sent, goal=(3.0, -3.0 * side))
        reach_m = abs(math.sin(yaw)) * body.half_length_m + math.cos(yaw) * body.half_width_m
        middle_m = side * (y + body.centre_m * math.sin(yaw))
        gaps_m.append(body.half_width_m + 0.03 - middle_m - reach_m)
        if (
            curve := room.domain.goals.manoeuvre(room.situation, room.situation.goal, TIMING)
        ) is None:
            break
        sent = room.domain.envelope.setpoint(room.situation, room.sends(*curve))
        motion = advance(body, motion, drive_of(sent), 0.05)
    assert min(gaps_m) > 0.015
    assert gaps_m[-1] > margin_m


@pytest.mark.parametrize("noise_m", [0, 0.01])
def test_easing_to_and_fro_never_works_a_body_into_the_wall(noise_m):
    room, rng = Room(**TURTLEBOT, scan=RING), np.random.default_rng(0)
    body, motion, gaps_m = body_from(room.domain.settings), Motion(*[0.0] * 8), []
    room.things = [wall(-0.05, -(0.155 + 0.03 + 0.05), yaw=0)]
    for tick in range(1500):
        x, y, _, yaw = motion[:4]
        scan = room.readings(x, y, yaw)["scan"] + rng.normal(0, noise_m, 360)
        room.at(x, y, yaw, speed=motion.forward, scan=scan)
        wanted = (0.1, 0.05) if tick // 10 % 2 else (-0.1, -0.02 * rng.integers(3))
        motion = advance(body, motion, drive_of(room.sends(*wanted)), 0.05)
        corners_m = [y + end * math.sin(yaw) - 0.155 * math.cos(yaw) for end in (-0.205, 0.085)]
        gaps_m.append(min(corners_m) + 0.155 + 0.03)
    assert 0.01 < min(gaps_m) < 0.025
