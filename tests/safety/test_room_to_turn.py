"""Where a body sees the room to turn on the spot, and when going on would bring it there."""

import cmath
import math

import pytest
from support.rooms import Room

from twinpilot.domains.navigation.model.body import Motion, body_from, rules_from
from twinpilot.domains.navigation.perception.memory import blank_views
from twinpilot.domains.navigation.safety.risk import _sees_room_to_turn, _turns_by_going_on

MOTION = Motion(3.0, 4.0, 0.0, 0.7, 0.0, 0.0, 0.0, 0.0)
WEDGE, REACH_M = [[0.4, 0], [-0.1, 0.1], [-0.1, -0.1]], 0.4


def surveyed(ahead_m, spare_m=(0.002,) * 4):
    """Return a wedge that has seen nothing, and a surveyed square for its turn so far ahead.

    `spare_m` is to the west, south, east and north.
    """
    middle = complex(MOTION.x, MOTION.y) + cmath.rect(ahead_m, MOTION.yaw)
    west, south, east, north = (REACH_M + each for each in spare_m)
    box = [[middle.real - west, middle.imag - south], [middle.real + east, middle.imag + north]]
    room = Room(footprint=WEDGE, surveyed={"box": box}, scan={"beams": 60}).at()
    body = body_from(room.domain.settings)
    scene = room.domain.envelope.scene(room.situation)._replace(views=blank_views())
    return body, rules_from(room.domain.settings, body), scene, MOTION


@pytest.mark.parametrize("short_side", [None, 0, 1, 2, 3])
def test_a_turn_needs_room_all_the_way_round(short_side):
    spare_m = [-0.002 if side == short_side else 0.002 for side in range(4)]
    assert _sees_room_to_turn(*surveyed(0.3, spare_m), 0.3) == (short_side is None)


@pytest.mark.parametrize(
    ("ahead_m", "goes_on"),
    [(0.05, True), (0.1, True), (0.2, True), (0.4, True), (0.3, False), (0.8, False)],
)
def test_room_is_looked_for_at_four_places_within_the_bodys_reach(ahead_m, goes_on):
    assert _turns_by_going_on(*surveyed(ahead_m)) == goes_on


@pytest.mark.parametrize(("behind_m", "goes_on"), [(0.045, True), (0.055, False)])
def test_it_goes_on_until_it_has_a_sliver_to_spare_behind(behind_m, goes_on):
    spare_m = behind_m * math.cos(MOTION.yaw), 9, 9, 9
    assert _turns_by_going_on(*surveyed(0.0, spare_m)) == goes_on
