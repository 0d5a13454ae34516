"""What navigation's envelope does otherwise behind a controller than behind the pilot."""

import math

import numpy as np
import pytest
from support.rooms import TIMING, Room, mover, pole, wall

from twinpilot.domains.navigation.model.body import body_from, drive_of
from twinpilot.domains.navigation.safety.alternatives import ways_out
from twinpilot.domains.navigation.safety.risk import GRAVE_RISK, RISK_PER_GRADE, WALL_RISK
from twinpilot.domains.navigation.settings import NavigationSettings

ROVER, CAR, DRONE = (body_from(NavigationSettings(body=b)) for b in ("rover", "racecar", "uav"))
CREEPS = [(0.05, 0), (0.05, 0.01), (0.05, -0.01)]


def curves(speeds, bends):
    return [(speed, speed * bend) for speed in speeds for bend in bends]


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ((1, 0), (0, 0), [(0.1, 0), (0.05, 0), *CREEPS]),
        ((1, -0.4), (0, 0), curves((0.1, 0.05), (-0.4, -0.2, -0.1)) + CREEPS),
        ((1, 2), (0.1, 0), curves((0.1, 0.05), (2, 1.6, 0.8, 0.4, 0.2, 0.1))),
        ((-1, 0.2), (-1, 0.049), curves((-1, -0.1, -0.05), (-0.2, -0.1))),
        ((0.5, 0.075), (0, 0), curves((0.1, 0.05), (0.15, 0.1)) + CREEPS),
        ((1, 0.11), (1, 0), curves((1, 0.1, 0.05), (0.11, 0.1))),
        ((1, 0.2), (1, 0.05), []),
        ((1, 0.2), (1, -0.05), []),
        ((1, 0.1), (1, 0), []),
        ((1, 0.5), (0, 0.5), []),
        ((0, 0.5), (0, 0), []),
    ],
)
def test_ways_out_are_the_same_curve_gentler_and_slower(wanted, found, expected):
    drives = ways_out(ROVER, drive_of(wanted), drive_of(found))
    assert [(each[0], each[3]) for each in drives] == [pytest.approx(each) for each in expected]
    assert not any(each[1] or each[2] for each in drives)


def test_a_cars_ways_out_are_steering_angles_and_a_drone_has_none():
    drives = ways_out(CAR, (1.0, 0.0, 0.0, math.atan(0.33 * 0.15)), (0.0, 0.0, 0.0, 0.3))
    bends = [math.tan(each[3]) / 0.33 for each in drives]
    assert bends == pytest.approx([0.15, 0.1, 0.15, 0.1, 0, 0.2, -0.2])
    assert ways_out(DRONE, (1.0, 0.0, 0.0, 0.0), (0.0,) * 4) == []


SPARSE, DIAMOND = {"scan": {"beams": 60}}, [[0.2, 0], [0, 0.2], [-0.2, 0], [0, -0.2]]
OPEN = {**SPARSE, "surveyed": {"box": [[-9, -9], [9, 9]]}}


def answers(room, *wanted, dodges=True):
    """Return the action and its risk, behind the pilot and behind a controller."""
    envelopes = room.domain.envelope, room.domain.envelope.for_controller()
    return [each.safest(room.situation, wanted, TIMING, dodges=dodges) for each in envelopes]


def test_a_robot_that_is_told_to_go_on_or_to_turn_is_never_backed():
    room = Room(**OPEN).at().among(mover(1.6, 0, -1))
    for wanted in (0.5, 0.0), (0.0, 0.1):
        (pilots, _), (ours, risk) = answers(room, *wanted)
        assert (pilots, ours) == ((-0.5, 3), (0, 3)) and 0 < risk < GRAVE_RISK
    assert answers(room, -0.1, 0.0)[1][0] == (-0.5, 3)
    pilots, ours = answers(room, 0.0, 0.0, dodges=False)
    assert pilots == ours == ((0, 0), 0)


def test_no_escape_counts_on_backing_either():
    rooms = [Room(**OPEN, **own).at().among(mover(1.6, 0, -1)) for own in ({}, {"max_reverse": 0})]
    (backing, ours), (unable, _) = (answers(room, 0.5, 0.0) for room in rooms)
    assert ours == unable and backing[1] < ours[1]


def test_a_car_that_is_stopped_keeps_its_wheels_as_they_were_told_to_be():
    room = Room("racecar", [pole(0.6, 0, 0.1)], **OPEN).at()
    room.situation = room.situation._replace(setpoint=(0.0, 0.2))
    assert answers(room, 1.0, 0.0) == [((0, 0.2), 0)] * 2


def test_a_drone_still_dodges_backward():
    pilots, ours = answers(Room("uav").at().among(mover(2, 0, -2, radius=1.0)), 0.1, 0.0, 0.0, 0.0)
    assert pilots == ours and ours[0][0] < 0


@pytest.mark.parametrize("body", ["rover", "racecar"])
def test_where_no_dodge_avoids_a_contact_it_does_not_drive_into_it(body):
    room = Room(body, **OPEN).at().among(mover(1.2, 0, -2))
    room.situation = room.situation._replace(setpoint=(0.0, 0.1))
    (pilots, _), (ours, risk) = answers(room, 0.5, 0.0)
    assert pilots[0] > 0 and ours == (0, 0.1 * (body == "racecar"))
    assert risk == room.risk(*ours) and 22 * RISK_PER_GRADE == GRAVE_RISK < risk < WALL_RISK


@pytest.mark.parametrize(("ahead_m", "grade", "action"), [(1.46, 21, (0, 3)), (1.44, 22, (0, 0))])
def test_a_dodge_gives_way_to_a_stop_from_the_grade_of_a_graze(ahead_m, grade, action):
    room = Room(max_reverse=0, **OPEN).at().among(mover(ahead_m, 0, -1))
    pilots, (ours, _) = answers(room, 0.5, 0.0)
    assert pilots == ((0, 3), grade * RISK_PER_GRADE) and ours == action


def test_a_drone_that_cannot_dodge_hovers():
    room = Room("uav", **SPARSE).at().among(mover(1.5, 0, -3, radius=1.0))
    (pilots, _), (ours, _) = answers(room, 0.1, 0.0, 0.0, 0.0)
    assert pilots[1] > 0 and ours == (0, 0, 0, 0)


@pytest.mark.parametrize(("things", "too_late"), [([pole(1.1, 0.3, 0.1)], 0), ([wall(0.85)], 1)])
def test_but_no_stop_is_chosen_that_would_end_in_what_stands_still(things, too_late):
    room = Room(things=things, surveyed=OPEN["surveyed"]).at(speed=2).among(mover(1.2, 0, -1))
    pilots, ours = answers(room, 2.0, 0.0)
    assert pilots == ours and (ours[1] > WALL_RISK) == too_late and room.risk(0, 0) > WALL_RISK


def test_a_way_out_is_looked_for_only_with_nobody_about():
    room = Room(things=[wall(0.229 + 0.037)], **OPEN).at()
    assert [each[0] for each in answers(room, 1.0, 0.0)] == [(0, 0), (0.05, 0)]
    assert answers(room.among(mover(-2.5, 0)), 1.0, 0.0)[1][0][0] == 0


@pytest.mark.parametrize(
    ("settings", "speed_mps"),
    [
        pytest.param({}, 0.1, id="room ahead"),
        pytest.param({"memory": 30}, 0.1, id="a long memory"),
        pytest.param({"memory": 29.9}, 0, id="a short memory"),
        pytest.param({"things": [wall(0.38)]}, 0, id="no room ahead"),
        pytest.param({"things": [pole(0, 0.29, 0.05)], **OPEN}, 0, id="room that is surveyed"),
    ],
)
def test_a_turn_on_the_spot_that_lacks_room_may_begin_with_a_creep(settings, speed_mps):
    room = Room(**SPARSE | settings).at()
    assert answers(room, 0.0, 3.0) == [((0, 0), 0), ((speed_mps, 0), 0)]


@pytest.mark.parametrize(
    ("body", "scan", "wanted"),
    [
        pytest.param("rover", {}, (0.0, 0.0), id="a stop"),
        pytest.param("rover", {}, (-0.5, 0.0), id="backing into the unseen"),
        pytest.param("uav", {"fov": 3}, (0.0, 1.0, 0.0, 0.0), id="sliding into the unseen"),
    ],
)
def test_nothing_but_a_turn_on_the_spot_begins_with_a_creep(body, scan, wanted):
    room = Room(body, scan=SPARSE["scan"] | scan).at()
    assert answers(room, *wanted) == [((0,) * len(wanted), 0)] * 2


@pytest.mark.parametrize("shape", [{"robot_radius": 0.2}, {"footprint": DIAMOND}])
@pytest.mark.parametrize(("nearer_m", "passes"), [(4e-4, True), (6e-4, False)])
def test_with_no_straight_side_it_may_inch_half_a_millimetre_nearer(shape, nearer_m, passes):
    room = Room(margin=0.05, **shape, **OPEN).at()
    wall_points = [(0.0, 0.23, 0, 0), *((x / 1e3, 0.23 - nearer_m, 0, 0) for x in range(20, 40))]
    assert room.reading(points=np.array(wall_points)).allows(0.15, 0.0) == passes
