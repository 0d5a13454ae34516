"""Navigation's envelope, on scans of small rooms."""

import math

import numpy as np
import pytest
from support.rooms import TIMING, Room, pole, wall

from twinpilot.domains.navigation.model.body import body_from, rules_from
from twinpilot.domains.navigation.model.geometry import outline
from twinpilot.domains.navigation.perception.memory import blank_views
from twinpilot.domains.navigation.safety.risk import harm_of
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Mission, with_measured

NOSE_M = 0.229
SPARSE = {"beams": 90}
EVERYWHERE = {"box": [[-9, -9], [9, 9]]}


@pytest.mark.parametrize("speed", [0.5, 1.0, 2.0])
def test_the_room_needed_is_the_reaction_and_the_braking_distance(speed):
    stopping_m = speed * (TIMING.delay_s + TIMING.hold_s) + speed**2 / (2 * 3.0)

    def allowed(spare_m):
        return Room(things=[wall(NOSE_M + stopping_m + spare_m)]).at(speed=speed).allows(speed, 0)

    assert not allowed(0.02)
    assert allowed(0.04 + 0.05 * stopping_m)


@pytest.mark.parametrize(("braking_mps2", "allowed"), [(3.0, True), (1.0, False)])
def test_the_braking_that_was_measured_counts(braking_mps2, allowed):
    room = Room(things=[wall(NOSE_M + 0.6)], scan=SPARSE).at(speed=1.0)
    readings = with_measured(room.situation.readings, (9.0, braking_mps2))
    room.situation = room.situation._replace(readings=readings)
    assert room.allows(1.0, 0) == allowed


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


def test_a_cars_action_is_rated_with_the_steering_that_would_be_sent():
    room = Room("racecar", [wall(0, 0.25, yaw=0)], scan=SPARSE, surveyed=EVERYWHERE).at(speed=4.0)
    sent = room.domain.envelope.setpoint(room.situation, (1.0, 0.4))
    assert room.risk(1.0, 0.4) == room.risk(*sent) > room.risk(1.0, -0.4)


def test_a_body_too_near_a_wall_inches_along_it():
    room = Room(things=[wall(-0.05, 0.208 + 0.02 + 0.05, yaw=0)]).at()
    assert 0 < room.sends(1.0, 0)[0] < 0.3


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


def harm(room, *action, timing=TIMING):
    risk = room.risk(*action, timing=timing)
    return (risk - 0.5) / (1 - risk)


@pytest.mark.parametrize(
    ("body", "wanted", "sent"),
    [
        ("rover", (2.0, -3.0), (2, -3)),
        ("rover", (2.001, 3.001), (2, 3)),
        ("rover", (-0.501, -3.001), (-0.5, -3)),
        ("racecar", (4.001, 0.0), (4, 0)),
        ("racecar", (-1.001, 0.0), (-1, 0)),
        ("uav", (3.0, 4.0, 1.201, 2.001), (2.1, 2.8, 1.2, 2)),
        ("uav", (0.0, -3.501, -1.201, -2.001), (0, -3.5, -1.2, -2)),
    ],
)
def test_a_setpoint_is_held_to_the_bodys_limits(body, wanted, sent):
    room = Room(body, scan=SPARSE).at()
    assert room.domain.envelope.setpoint(room.situation, wanted) == pytest.approx(sent)


@pytest.mark.parametrize(
    ("body", "velocity", "held"),
    [
        ("rover", (1, 0, 0, 3.5), (1, 3.5)),
        ("uav", (1, 2, 0.3, 0.5), (1, 2, 0.3, 0.5)),
        ("racecar", (0.5, 0, 0, 0.5), (0.5, 0)),
        ("racecar", (2, 0, 0, 1), (2, math.atan(0.33 / 2))),
        ("racecar", (2, 0, 0, -9), (2, -0.4)),
    ],
)
def test_the_first_setpoint_is_the_measured_motion_with_no_more_steering_than_there_is(
    body, velocity, held
):
    assert Room(body, scan=SPARSE).at(velocity=velocity).situation.setpoint == pytest.approx(held)


def test_the_backup_is_a_stop():
    assert Room("rover").domain.envelope.backup((1.0, 2.0)) == ((0, 0), (0, 0))
    assert Room("uav").domain.envelope.backup((1.0,) * 4) == ((0,) * 4, (0,) * 4)
    assert Room("racecar").domain.envelope.backup(()) == ((0, 0), (0, 0))


def test_a_slow_car_takes_its_wheels_to_be_where_they_were_last_sent():
    room = Room("racecar", scan=SPARSE).at(speed=0.5)
    room.situation = room.situation._replace(setpoint=(0.5, 0.3))
    envelope = room.domain.envelope
    assert (0, 0.3) in envelope.alternatives(room.situation, (1.0, 0.0))
    turned = envelope.swept((0.5, 0.3), room.situation.readings)[1, 2]
    assert turned == pytest.approx(0.5 * 0.04 * math.tan(0.3) / 0.33)


def test_the_path_for_drawing_ends_where_the_body_would_stop():
    room = Room(scan=SPARSE)
    path = room.domain.envelope.swept((1.2, 0.0), room.readings(1, 2, speed=1.2))
    assert path[-1] == pytest.approx((1 + 1.2 * 0.2 + 1.2**2 / 6, 2, 0))


@pytest.mark.parametrize(
    ("in_flight", "seconds_at_speed"),
    [
        pytest.param((), 0.4, id="the setpoint in force"),
        pytest.param(((-1, (1.2, 0)), (0.2, (0, 0))), 0.2, id="a stop on its way"),
        pytest.param(((-1, (0, 0)), (0, (1.2, 0)), (9, (0, 0))), 0.4, id="a stop that is later"),
    ],
)
def test_each_command_in_flight_stands_until_the_next(in_flight, seconds_at_speed):
    """All is unseen, so the harm tells the length of the path."""
    room = Room(scan={"source": "none", **SPARSE}).at(speed=1.2)
    way_m = harm(room, 0, 0, timing=Timing(0.4, 0.1, in_flight)) / 0.02
    assert way_m == pytest.approx(1.2 * seconds_at_speed + 1.2**2 / 6, abs=0.001)


def test_a_cars_path_starts_with_the_steering_of_the_oldest_command_in_flight():
    def allowed(steering):
        room = Room("racecar", scan=SPARSE, steering_rate=0.1, surveyed=EVERYWHERE)
        room.things = [wall(0, 0.3 + 0.05, yaw=0)]
        in_flight = ((0.0, (0.9, steering)), (0.4, (0.9, 0.0)))
        return room.at(speed=0.9).allows(0.9, 0, timing=Timing(0.5, 0.1, in_flight))

    assert (allowed(0.0), allowed(0.4)) == (True, False)


def test_a_body_that_would_never_come_to_rest_is_judged_by_how_far_it_goes():
    room = Room(braking=0.1, max_speed=10, scan=SPARSE).at(speed=5.0)
    seconds = 599 * 0.04
    way_m = 5 * seconds - 0.1 * seconds**2 / 2
    assert harm(room, 0, 0, timing=Timing(0.0, 0.04)) == pytest.approx(way_m)


@pytest.mark.parametrize(("speed", "forgiven"), [(0.37, True), (0.4, False)])
def test_only_a_stop_is_forgiven_a_graze(speed, forgiven):
    room = Room(scan={"source": "none", **SPARSE}).at(speed=speed)
    at_once = Timing(0.0, 0.04)
    assert room.allows(0, 0, timing=at_once) is forgiven
    assert not room.allows(0, 0.001, timing=at_once)


def test_a_body_in_a_missions_keep_out_zone_may_only_leave():
    room = Room(places={"crane": [1, 0]}, no_go={"pond": {"centre": [9, 9], "radius": 1}})
    for avoid, yaw, allowed in [("crane", 0, False), ("crane", math.pi, True), ("pond", 0, True)]:
        room.situation = room.at(yaw=yaw).situation._replace(mission=Mission(avoid=(avoid,)))
        assert room.allows(0.5, 0) is allowed


def test_a_low_drone_goes_sideways_only_to_land():
    room = Room("uav", surveyed=EVERYWHERE, holds_course=True)
    timing = TIMING._replace(in_flight=((0.0, (0, 0, 0, 0)), (0.04, (0, 0, 0, 0))))
    found = harm(room.at(z=0.3), 0.3, 0.4, 0, 0, timing=timing)
    assert found == pytest.approx(0.5 * TIMING.hold_s * 0.25)
    assert room.at(z=0.3, goal=(0, 0, 0)).allows(0.3, 0.4, 0, 0)


@pytest.mark.parametrize(
    ("goal", "lands"),
    [((0, 0.55, 0), True), ((0, 0.56, 0), False), ((0, 0, 0.01), False), ((0, 0), False)],
)
def test_landing_is_near_a_goal_that_is_on_the_ground(goal, lands):
    assert Room("uav").at(z=0.4, goal=goal).allows(0, 0, -0.4, 0) is lands


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("first_m", "last_m", "vouches"), [(1.74, 1.74, True), (1.75, 0, False), (0, 1.75, False)]
)
def test_a_survey_vouches_for_the_height_if_the_body_starts_and_ends_in_it(
    axis, first_m, last_m, vouches
):
    settings = NavigationSettings(body="uav", surveyed={"box": [[-2, -2], [2, 2]]})
    body, path = body_from(settings), np.zeros((4, 6))
    path[:, axis], path[:, 2] = (first_m, 0, 0, last_m), (1, 1, 1, 2)
    unsensed = blank_views(), np.empty((0, 4)), np.full(2, math.nan), np.full(2, math.nan)
    rules, surveyed = rules_from(settings, body), outline(settings.surveyed)
    assert harm_of(body, rules, path, *unsensed, surveyed, False) == (0 if vouches else 0.25)


@pytest.mark.parametrize(
    ("holds_course", "thing", "allowed"),
    [
        (True, "ahead", False),
        (True, "aside", True),
        (False, "ahead", False),
        (False, "aside", False),
    ],
)
def test_a_stale_velocity_goes_straight_on_and_may_also_turn_unless_it_is_known_not_to(
    holds_course, thing, allowed
):
    place = {"ahead": (2.6, -0.1), "aside": (1.4, 1.0)}[thing]
    room = Room("uav", [pole(*place)], holds_course=holds_course).at(speed=1.5)
    assert room.allows(1.5, 0, 0, 1.0, timing=Timing(0.0, 1.4)) is allowed


@pytest.mark.parametrize("yaw", [0.0, 0.7, -2.0])
def test_a_course_is_held_from_whichever_heading_the_drone_has(yaw):
    ahead = pole(2.0 * math.cos(yaw), 2.0 * math.sin(yaw))
    rooms = [Room("uav", things, holds_course=True).at(yaw=yaw) for things in ([ahead], [])]
    assert [room.allows(1.5, 0, 0, 0, timing=Timing(0.0, 1.4)) for room in rooms] == [False, True]


def test_a_rover_with_a_stale_command_only_circles():
    room = Room(things=[wall(0.85)], surveyed=EVERYWHERE).at()
    assert room.allows(0.5, 2.0, timing=Timing(0.0, 3.0))


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize(("side", "allowed"), [(-1, False), (0, True), (1, True)])
def test_a_command_in_flight_counts_from_the_heading_that_it_was_checked_on(history, side, allowed):
    """Half a second ago the drone faced a quarter turn to the right, and was told to go ahead."""
    thing = pole(0.9 * (side == 0), 0.9 * side)
    room = Room("uav", [thing], holds_course=True, max_turn_rate=4, obstacle_speed=0)
    for step in range(-5, 0) if history else ():
        room.at(yaw=step * math.pi / 10, after_s=0.1)
    room.at(velocity=(0, 0, 0, 0 if history else math.pi), after_s=0.1)
    timing = Timing(0.7, 0.05, ((0.2, (1.0, 0.0, 0.0, 0.0)),))
    assert room.allows(0, 0, 0, 0, timing=timing) is allowed


def test_with_no_command_in_flight_the_setpoint_counts_as_sent_one_delay_ago():
    room = Room("uav", [pole(0.6, -0.5)], holds_course=True).at(velocity=(1, 0, 0, 2))
    sent = ((0.0, room.situation.setpoint),)
    risks = [room.risk(0, 0, 0, 0, timing=Timing(0.5, 0.05, each)) for each in ((), sent)]
    assert risks[0] == risks[1] > 0


def test_a_drone_that_changes_its_climb_slowly_needs_more_room_for_it():
    def allowed(**settings):
        room = Room("uav", **settings).at(velocity=(0, 0, 1, 0), vertical=(1.26, 0.7))
        return room.allows(0, 0, 1, 0)

    assert (allowed(), allowed(climb_acceleration=1)) == (True, False)


@pytest.mark.parametrize(("earlier_mps", "new_mps"), [(1.2, 0), (0, 1.2)])
def test_a_climb_counts_whether_it_is_in_flight_or_new(earlier_mps, new_mps):
    room, hover = Room("uav").at(vertical=(1.26, 0.3)), (0.0, (0, 0, 0, 0))
    timing = Timing(0.4, 0.3, (hover, (0.1, (0, 0, earlier_mps, 0))))
    assert not room.allows(0, 0, new_mps, 0, timing=timing)
