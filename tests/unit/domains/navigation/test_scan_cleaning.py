"""Scans as real drivers write them, and what the gate makes of them."""

import math

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.perception.beams import is_ring
from twinpilot.domains.navigation.perception.cleaning import OWN_PARTS
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.state_validator import StateValidator
from twinpilot.runtime.types import POSE_JUMPED, State

# A TurtleBot 3. Beam 180 points ahead.
SMALL = {"length": 0.29, "width": 0.31, "margin": 0.05, "max_speed": 0.26}
LIDAR = {"beams": 360, "fov": 6.283, "range": 3.5, "min_range": 0.12, "mount": [0, 0, 0]}
CORRIDOR = [wall(-0.05, side * 1.05, 40, 0) for side in (-1, 1)]
EVERYWHERE = {"box": [[-9, -9], [9, 9]]}
LONG = Timing(0.08, 4.0)


def small(things, **scan):
    return Room(things=things, scan=LIDAR | scan, **SMALL)


def look(room, x=0.0, blank=0.0, beams=slice(0), value=0.0, **changes):
    """With `blank` for what is too far and too near alike, and `value` on some `beams`."""
    scan, settings = room.readings(x)["scan"], room.domain.settings.scan
    scan[(scan < settings.min_range) | (scan > settings.range)] = blank
    scan[beams] = value
    return room.at(x, scan=scan, **changes)


def cleaned(room):
    return room.situation.readings["scan"]


@pytest.mark.parametrize("blank", [0.0, math.nan, 0.001, -1.0, math.inf])
def test_a_corridor_shows_the_drivers_word_for_no_return(blank):
    room = look(small(CORRIDOR), blank=blank)
    assert cleaned(room)[180] == math.inf
    assert room.allows(0.26, 0)


@pytest.mark.parametrize("blank", [0.0, math.nan])
@pytest.mark.parametrize(("declared", "drives"), [("no_return", True), ("unknown", False)])
def test_blanks_in_a_doorway_are_open_only_if_declared(blank, declared, drives):
    doorway = [wall(0.3, side * 1.0, 1.2) for side in (-1, 1)]
    assert look(small(doorway, blank=declared), blank=blank).allows(0.26, 0) is drives


def test_a_lidar_that_has_never_met_anything_clears_nothing():
    assert not look(small([], blank="no_return")).allows(0.26, 0)


@pytest.mark.parametrize("blank", [0.0, math.nan, math.inf])
@pytest.mark.parametrize("wall_m", [0.05, 0.2, 0.29])
def test_a_wall_in_the_blind_zone_is_not_open_space(blank, wall_m):
    room = look(small([wall(wall_m)], blank="no_return", min_range=0.3), blank=blank)
    assert cleaned(room)[180] == -math.inf
    assert room.sends(0.26, 0)[0] == 0
    assert room.allows(-0.15, 0)


@pytest.mark.parametrize("blank", [0.0, math.inf])
def test_what_stepped_into_the_blind_zone_stays_there(blank):
    room = small([], blank="no_return", min_range=0.3)
    for x in [*np.arange(1.5, 0.25, -0.04), *[0.25] * 120]:
        room.things = [*CORRIDOR, pole(x, 0, 0.06)]
        look(room, blank=blank)
    assert room.sends(0.26, 0)[0] == 0


def test_a_hand_over_the_lidar_is_not_open_space():
    room = look(small(CORRIDOR, blank="no_return"))
    for _ in range(60):
        look(room, beams=slice(130, 230))
    assert room.sends(0.26, 0)[0] == 0


def test_what_vanishes_is_remembered_for_two_seconds():
    room = look(small([*CORRIDOR, pole(1, 0)], blank="no_return"))
    room.things = CORRIDOR
    assert not look(room, 0.1, after_s=1.9).allows(0.26, 0, timing=LONG)
    assert look(room, 0.1, after_s=0.2).allows(0.26, 0, timing=LONG)


def test_what_walks_by_leaves_nothing_behind():
    room = small([], blank="no_return")
    for y in np.arange(-0.6, 0.7, 0.15):
        room.things = [pole(1, y)]
        assert not np.isnan(cleaned(look(room, after_s=0.2))).any()


def test_failed_beams_do_not_see_through_a_surface():
    room = look(small([wall(1)]), blank=math.inf, beams=slice(176, 184), value=math.inf)
    assert cleaned(room)[176:184] == pytest.approx(1, abs=0.01)
    assert np.isinf(room.situation.readings["echoes"][176:184]).all()


@pytest.mark.parametrize("code", [0.004, 0.019, 0.06, 0.0, math.nan])
def test_an_error_code_dead_ahead_is_no_obstacle(code):
    room = Room("racecar", [wall(9)])
    assert look(room, blank=math.inf, beams=540, value=code, speed=2.0).allows(2.0, 0)


@pytest.mark.parametrize("beam", [358, 598])
@pytest.mark.parametrize("range_m", [0.08, 0.15])
def test_a_post_on_the_body_is_masked(beam, range_m):
    room = Room(things=[wall(9)], surveyed=EVERYWHERE)
    look(room, blank=math.inf, beams=slice(beam, beam + 4), value=range_m)
    assert room.situation.readings[OWN_PARTS].any()
    assert room.allows(1.0, 0)
    assert room.allows(0, 1.0)


def test_what_reaches_over_the_body_later_counts_until_it_has_ridden_along():
    room, post = Room(surveyed=EVERYWHERE).at(), {"beams": slice(598, 602), "value": 0.15}
    assert not look(room, blank=math.inf, after_s=2, **post).allows(0, 1.0)
    assert look(room, 0.2, blank=math.inf, **post).allows(0, 1.0)


@pytest.mark.parametrize("thing", [wall(0.19), pole(0.229 + 0.03, 0, 0.03)])
def test_a_thing_that_touches_the_body_from_the_start_is_no_part_of_it(thing):
    room = Room(things=[thing], surveyed=EVERYWHERE).at()
    assert not room.situation.readings[OWN_PARTS].any()
    assert room.sends(1.0, 0) == (0, 0)


def test_a_jump_of_the_pose_wipes_the_points_and_keeps_what_the_scans_taught():
    room = small(CORRIDOR)
    scan = room.readings()["scan"]
    scan[scan > 3.5], scan[40:43] = 0.0, 0.125
    perception = StateValidator(room.domain)
    perception.take(State(0, 0, room.readings(scan=scan)), (), 0)
    parts = perception.readings[OWN_PARTS] > 0
    perception.take(State(0, 10**8, {}, POSE_JUMPED), (), 10**8)
    scan[:], scan[220:223] = 0.0, 0.125
    perception.take(State(0, 2 * 10**9, room.readings(2.0, scan=scan)), (), 2 * 10**9)
    assert parts.any()
    assert ((perception.readings[OWN_PARTS] > 0) == parts).all()
    assert perception.readings["scan"][120] == math.inf
    assert perception.readings["points"][:, 0] == pytest.approx([2.1] * 3, abs=0.1)


@pytest.mark.parametrize(("x", "after_s"), [(1.0, 0.05), (0.0, -2.0)])
def test_a_leap_of_pose_or_clock_does_not_make_a_thing_a_part(x, after_s):
    room, post = Room(surveyed=EVERYWHERE).at(), {"beams": slice(598, 602), "value": 0.15}
    look(room, blank=math.inf, after_s=2, **post).memory.forget()
    assert not look(room, x, blank=math.inf, after_s=after_s, **post).allows(0, 1.0)


@pytest.mark.parametrize(
    ("degrees", "count", "ring"), [(1, 359, True), (1, 358, False), (45, 8, True), (45, 7, False)]
)
def test_only_a_dense_ring_may_lack_a_beam(degrees, count, ring):
    assert is_ring(math.radians(degrees), count) is ring


def picture(room, rows=slice(0), columns=slice(0), value=0.0, **changes):
    depth_m = np.full((60, 80), 3.0)
    depth_m[rows, columns] = value
    return room.at(depth=depth_m, **changes)


def camera():
    scan = {"source": "depth", "fov": 1.2, "beams": 80, "mount": [0.2, 0, 0]}
    return Room(scan=scan, surveyed={"centre": [0, 0], "radius": 0.6})


@pytest.mark.parametrize("value", [0.0, math.nan, -math.inf])
@pytest.mark.parametrize("top", [0, 34])
def test_what_comes_too_near_for_a_camera_is_not_forgotten(value, top):
    room, box = camera(), (slice(top, 60), slice(25, 55))
    for depth_m in [3.0] * 10 + list(np.arange(1.0, 0.29, -0.05)):
        picture(room, *box, depth_m)
    for _ in range(120):
        picture(room, *box, value)
    assert room.sends(1.0, 0)[0] <= 0  # it may back off from what has come on


@pytest.mark.parametrize("around_m", [0.0, 1.0])
def test_what_a_camera_measures_above_a_blank_floor_is_an_obstacle(around_m):
    scan = {"source": "depth", "fov": 1.2, "beams": 64, "height": 0.7, "mount": [0.2, 0, 0]}
    room, depth_m = Room(scan=scan, surveyed=EVERYWHERE), np.full((48, 64), around_m)
    depth_m[:36, 12:52], depth_m[36:, 12:52] = 1.0, 0.0
    assert room.readings(depth=depth_m)["scan"][32] == pytest.approx(1, abs=0.01)
    for _ in range(3):
        assert not room.at(depth=depth_m).allows(1.0, 0, timing=LONG)
        assert room.allows(0.2, 0)
        assert np.isnan(cleaned(room)[32])


@pytest.mark.parametrize(
    ("rows", "columns", "value"),
    [(slice(50, 60), slice(80), -math.inf), (30, 40, -math.inf), (30, 40, 0.11), (30, 40, 0.0)],
)
def test_the_floor_or_a_speck_does_not_freeze_a_camera(rows, columns, value):
    assert picture(camera(), rows, columns, value).allows(2.0, 0)
