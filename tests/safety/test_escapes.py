"""The escapes from what moves, and their harm, against sums done by hand."""

import cmath
import math

import numpy as np
import pytest
from support.rooms import mover, rows

from twinpilot.domains.navigation.model.body import Motion, body_from, rules_from
from twinpilot.domains.navigation.perception import views as view
from twinpilot.domains.navigation.perception.memory import blank_views
from twinpilot.domains.navigation.safety import escapes
from twinpilot.domains.navigation.safety.escapes import Berth, Crowd
from twinpilot.domains.navigation.settings import NavigationSettings

# 0.8 m by 0.6 m, so that a corner is 0.5 m from the middle.
SHAPE = {"length": 0.8, "width": 0.6, "margin": 0.1, "braking": 2.5}
SETTINGS = NavigationSettings(body="rover", **SHAPE)
BOX = body_from(SETTINGS)
CAR = body_from(NavigationSettings(body="racecar", **SHAPE, centre=0.2))
DISC = body_from(NavigationSettings(body="uav", braking=2.5))
RULES = rules_from(SETTINGS, BOX)
HERE, BERTH, NO_POINTS = 3 + 4j, Berth(0.2, 0.0, 0.0), np.empty((0, 4))
OFFSETS_M = (np.arange(128) - 63.5) / 10
CELLS = HERE + OFFSETS_M + 1j * OFFSETS_M[:, None]  # the middle of each
QUARTERS = [0.0, math.pi / 2, math.pi, -math.pi / 2]


def motion(place=HERE, yaw=0.0, forward=0.0, left=0.0):
    return Motion(place.real, place.imag, 0.0, float(yaw), float(forward), float(left), 0.0, 0.0)


def someone(place, velocity=0j, **more):
    return mover(place.real, place.imag, velocity.real, velocity.imag, **more)


def seen_within(range_m, sensor=HERE):
    views = blank_views()
    views[0, : view.WARY_UNTIL] = 99, 99, 0, 0, 1, 0, sensor.real, sensor.imag, 0
    views[0, view.CLEAR :] = range_m
    return views


def crowd(*movers, wall=(0, 0), yaw=0.0):
    """The cells are blocked between the `wall`'s two distances from `HERE`, toward `yaw`."""
    seen = (CELLS - HERE) * cmath.rect(1, -yaw)
    blocked = (wall[0] < seen.real) & (seen.real < wall[1]) & (abs(seen.imag) < 4)
    return Crowd(rows(*movers), blocked, HERE.real, HERE.imag, seen_within(99))


def gathered(*movers, body=BOX, rules=RULES, points=NO_POINTS, **moving):
    return escapes.crowd_round(body, rules, motion(**moving), blank_views(), points, rows(*movers))


@pytest.mark.parametrize(("berth", "room_m"), [("PROMISED", 0.2), ("WIDE", 0.35)])
@pytest.mark.parametrize(("moves", "wander_m"), [(1, 0.15), (0, 0)])
def test_a_disc_grows_with_time_and_with_half_the_spread(berth, room_m, moves, wander_m):
    row = rows(mover(0, 0, spread_m=0.04, spread_mps=0.6, moves=moves))[0]
    expected_m = 0.3 + room_m + wander_m + (0.04 + 0.6 * 1.5) / 2
    assert escapes.reach_m(row, getattr(escapes, berth), 1.5) == pytest.approx(expected_m)


@pytest.mark.parametrize("way", [0.6 + 0.8j, -0.6 - 0.8j])
@pytest.mark.parametrize(
    ("body", "moving", "outward_mps", "reach_m"),
    [
        pytest.param(BOX, {}, 0, 2 * 2 + 0.2, id="at top speed until the horizon"),
        pytest.param(BOX._replace(max_reverse_mps=3.0), {}, 0, 2 * 3 + 0.2, id="in reverse"),
        pytest.param(BOX, {"forward": 3, "left": 4}, 0, 2 * 5 + 0.2, id="already faster"),
        pytest.param(BOX, {}, -5, 2 * (2 + 5) + 0.2 + 7 / 4, id="coming, with a stride to spare"),
        pytest.param(BOX, {}, 5, (2 - 5) / 4 + 0.025 + 7 / 4, id="going, so only at first"),
    ],
)
def test_a_mover_counts_if_the_body_could_meet_its_wide_disc(
    way, body, moving, outward_mps, reach_m
):
    reach_m += 0.5 + 0.3 + 0.35
    pair = [someone(HERE + way * (reach_m + by), way * outward_mps) for by in (0.001, -0.001)]
    found = gathered(*pair, pair[1], body=body, **moving)
    assert found.movers.tolist() == rows(pair[1], pair[1]).tolist()


@pytest.mark.parametrize(("margin_m", "radius_m"), [(0.1, 0.3), (0.2, 0.3), (0.5, 0.6)])
def test_a_margin_that_is_wider_than_the_berth_is_kept_from_movers_too(margin_m, radius_m):
    given, rules = rows(someone(HERE)), RULES._replace(margin_m=margin_m)
    found = escapes.crowd_round(BOX, rules, motion(), blank_views(), NO_POINTS, given)
    assert (found.movers[0, 4], given[0, 4]) == pytest.approx((radius_m, 0.3))


def test_with_nobody_in_reach_no_cells_are_made():
    assert gathered(someone(99j)).blocked.shape == (0, 0)


def blocked_by(*cells, moving=0.0, **more):
    points = np.array([(CELLS[cell].real, CELLS[cell].imag, 0.0, moving) for cell in cells])
    return gathered(someone(HERE), points=points, **more).blocked


@pytest.mark.parametrize(("body", "margin_m"), [(BOX, 0.1), (DISC, 0.05)])
def test_each_point_that_stands_still_blocks_a_disc_of_half_a_width_and_the_margin(body, margin_m):
    cells = [(70, 50), (70, 50), (70, 53), (90, 53), (4, 123), (123, 4)]
    wide_m = body.half_width_m + body.radius_m + margin_m + 0.05
    expected = np.any([abs(CELLS - CELLS[cell]) < wide_m for cell in cells], axis=0)
    rules = RULES._replace(margin_m=margin_m)
    assert (blocked_by(*cells, body=body, rules=rules) == expected).all()
    assert not blocked_by(*cells, moving=1.0).any()


def test_a_disc_that_does_not_fit_among_the_cells_is_left_out():
    assert not blocked_by((3, 60), (60, 3), (124, 60), (60, 124)).any()


def test_what_is_beyond_the_cells_blocks_none_of_them_however_small_the_body():
    tiny = {"body": BOX._replace(half_width_m=0.03), "rules": RULES._replace(margin_m=0.0)}
    points = np.array([(3.05, 99, 0, 0), (-99, 4.05, 0, 0), (3.05, 4.05, 0, 0)])
    blocked = gathered(someone(HERE), points=points, **tiny).blocked
    assert blocked.sum() == blocked[63:66, 63:66].sum() == 9


def test_a_place_beyond_the_cells_counts_as_the_nearest_of_them():
    assert [escapes._cell(place_m, 3.0) for place_m in (-99.0, 2.99, 3.0, 99.0)] == [0, 63, 64, 127]


@pytest.mark.parametrize(
    ("body", "forward", "speed", "off", "drive"),
    [
        (BOX, 0, 2, 0.5, (2, 0, 0, 1.5)),
        (BOX, 0, -0.5, math.tau - 1.5, (-0.5, 0, 0, -3)),
        (DISC, 0, 2, math.atan2(3, 4), (1.6, 1.2, 0, 0)),
        (CAR, 0, 1, 0.3, (1, 0, 0, 0.3)),
        (CAR, 0, -1, 0.3, (-1, 0, 0, -0.3)),
        (CAR, 0, 0, 0.3, (0, 0, 0, -0.3)),
        (CAR, 0, 1, 1, (1, 0, 0, 0.4)),
        (CAR, -3, 1, 1, (1, 0, 0, math.atan(6 * 0.33 / 9))),
        (CAR, 1, -3, 1, (-3, 0, 0, -math.atan(6 * 0.33 / 9))),
        (CAR._replace(grip_mps2=0.01), 0, 0.05, 1, (0.05, 0, 0, math.atan(0.33))),
    ],
)
def test_a_body_steers_the_short_way_to_a_heading_within_its_limits(
    body, forward, speed, off, drive
):
    found = escapes._steered(body, motion(yaw=1, forward=forward), float(speed), 1.0 + off)
    assert found == pytest.approx(drive)


def brakes(body, among, place, yaw, now, wanted):
    start, drive = motion(place, yaw, now.real, now.imag), (wanted.real, wanted.imag, 0.0, 0.0)
    return escapes._must_brake(body, RULES, among, start, drive, math.cos(yaw), math.sin(yaw))


def way_m(speed_mps):
    """A step and a half at that speed, and a stop."""
    return 1.5 * 0.15 * speed_mps + speed_mps**2 / (2 * 2.5)


@pytest.mark.parametrize("toward", QUARTERS)
@pytest.mark.parametrize(
    ("body", "off", "now", "wanted", "needed_m"),
    [
        pytest.param(BOX, 0, 1.0, 2.0, way_m(1.5) + 0.1, id="with its nose"),
        pytest.param(BOX._replace(half_length_m=0.2), 0, 1.0, 2.0, way_m(1.5), id="a short body"),
        pytest.param(CAR, 0, 2.0, 4.0, way_m(3) + 0.1 + 0.2, id="ahead of its axle"),
        pytest.param(CAR, math.pi, -0.5, -1.0, way_m(0.75) + 0.1 - 0.2, id="in reverse"),
        pytest.param(DISC, -math.atan2(4, 3), 0.6 + 0.8j, 1.8 + 2.4j, way_m(2), id="sideways"),
    ],
)
def test_an_escape_brakes_once_it_could_only_just_stop(toward, body, off, now, wanted, needed_m):
    among = crowd(wall=(2, 9), yaw=toward)
    places = [HERE + cmath.rect(2 - needed_m + by, toward) for by in (-0.001, 0.001)]
    found = [brakes(body, among, place, toward + off, now, wanted) for place in places]
    assert found == [False, True]


@pytest.mark.parametrize("toward", QUARTERS)
@pytest.mark.parametrize(
    ("body", "off", "velocity", "looks_m"),
    [
        (BOX, 0, 3.0, [0.7, 1.3, 1.9, 2.5]),
        (DISC, -math.atan2(4, 3), 1.8 + 2.4j, [0.4, 0.9, 1.4, 1.9, 2.4]),
    ],
)
def test_it_looks_for_a_wall_once_in_each_width_of_its_way(toward, body, off, velocity, looks_m):
    walls = {n / 10: crowd(wall=(n / 10, n / 10 + 0.1), yaw=toward) for n in range(-5, 30)}
    moving = HERE, toward + off, velocity, velocity
    assert [at_m for at_m, among in walls.items() if brakes(body, among, *moving)] == looks_m


@pytest.mark.parametrize("yaw", [0.0, 0.9, -2.2])
def test_only_wheels_that_back_off_brake_for_what_is_unseen(yaw):
    def blind(body, wanted, seen_m):
        among = crowd()._replace(views=seen_within(seen_m))
        return brakes(body, among, HERE, yaw, -0.5, wanted)

    tail_m = way_m(0.5) + 0.1 + 0.3
    assert [blind(BOX, -0.5, tail_m + by) for by in (-0.001, 0.001)] == [True, False]
    assert [blind(BOX, 0.0, 0.0), blind(DISC, -0.5, 0.0)] == [False, False]


def intrusion(*places, velocity=0j, step=0j, yaw=0.0, body=BOX, berth=BERTH, **more):
    """From 1.5 s to 2 s. Each place is as seen from the body at 1.5 s, and so are the motions."""
    turn = cmath.rect(1, yaw)
    movers = [
        someone(HERE + (place - 1.5 * velocity) * turn, velocity * turn, **more) for place in places
    ]
    end = HERE + step * turn
    ends = (HERE.real, HERE.imag, 1.5), (end.real, end.imag, 2.0)
    return escapes.intrusion_m2(body, rows(*movers), berth, *ends, turn.real, turn.imag)


@pytest.mark.parametrize("yaw", [0.0, 0.9, -2.2])
@pytest.mark.parametrize(
    ("place", "motions", "depth_m"),
    [
        pytest.param(0.901, {}, 0, id="clear"),
        pytest.param(0.8, {}, 0.1, id="ahead"),
        pytest.param(0.7j, {}, 0.1, id="beside"),
        pytest.param((0.8 + 0.6j) * 0.99, {}, 0.01, id="off a corner"),
        pytest.param((0.8 + 0.6j) * 2.99, {"berth": Berth(2.2, 0.0, 0.0)}, 0.01, id="a wide berth"),
        pytest.param(0.74, {"body": DISC}, 0.01, id="a small body"),
        pytest.param(1.8, {"velocity": -2}, 0.1, id="coming"),
        pytest.param(0.8, {"velocity": 2}, 0.1, id="going"),
        pytest.param(1.8, {"step": 1}, 0.1, id="driven at"),
        pytest.param(2 + 0.7j, {"velocity": -4, "step": 1}, 0.1, id="passing within the step"),
        pytest.param(0.8, {"berth": Berth(0.2, 0.1, 0.0)}, 0.3, id="as grown by the step's end"),
    ],
)
def test_intrusion_is_the_square_of_the_depth_where_they_pass_nearest(yaw, place, motions, depth_m):
    assert intrusion(place, yaw=yaw, **motions) == pytest.approx(depth_m**2)


@pytest.mark.parametrize(("gap_m", "more_m2"), [(0.05, 0), (0.02, 0.06), (-0.05, 0.2), (-0.2, 0.2)])
def test_a_contact_weighs_far_more_than_a_near_miss(gap_m, more_m2):
    assert intrusion(0.4 + 0.3 + gap_m) == pytest.approx((0.2 - gap_m) ** 2 + more_m2)


@pytest.mark.parametrize("yaw", [0.0, 0.9])
@pytest.mark.parametrize(("erratic", "more_m"), [(0.0, 0.0), (0.4, 0.4), (1.0, 1.0)])
def test_what_swerves_is_given_half_a_second_of_the_bodys_own_speed(yaw, erratic, more_m):
    assert intrusion(1.8, step=1, yaw=yaw, erratic=erratic) == pytest.approx((0.1 + more_m) ** 2)
    assert intrusion(0.8, yaw=yaw, erratic=erratic) == pytest.approx(0.1**2)


def test_what_swerves_counts_from_that_much_farther_off():
    reach_m = 2 * (2 + 0.5 * 0.4) + 0.2 + 0.5 + 0.3 + 0.35
    pair = [someone(HERE + reach_m + by, erratic=0.4) for by in (0.001, -0.001)]
    assert gathered(*pair).movers.tolist() == rows(pair[1]).tolist()


def test_intrusions_add_up():
    assert intrusion(0.8, 9, -0.6j - 0.05j) == pytest.approx(0.1**2 + 0.15**2)


def escape(among, speed=0.0, heading=0.0, body=BOX, time_s=0.0, enough=math.inf, **moving):
    start, held = motion(**moving), (float(speed), float(heading))
    return escapes.harm_of_escape(body, RULES, among, BERTH, start, time_s, held, enough)


def faded_s(time_s, steps):
    return sum(0.15 * math.exp(-time_s - 0.15 * step) for step in range(steps))


@pytest.mark.parametrize(("time_s", "steps"), [(0.0, 14), (1.6, 3), (1.999, 1), (2.0, 0)])
def test_harm_is_added_up_until_the_horizon_and_fades_with_time(time_s, steps):
    harm, _ = escape(crowd(someone(HERE + cmath.rect(0.8, 1))), heading=1, yaw=1, time_s=time_s)
    assert harm == pytest.approx(0.1**2 * faded_s(time_s, steps))


@pytest.mark.parametrize(("enough", "steps"), [(0.0, 0), (0.0014, 1), (0.0016, 2)])
def test_an_escape_is_given_up_once_its_harm_is_enough(enough, steps):
    harm, _ = escape(crowd(someone(HERE + 0.8)), enough=enough)
    assert harm == pytest.approx(0.1**2 * faded_s(0, steps))


def test_an_escape_turns_to_its_heading_and_holds_its_speed():
    _, end = escape(crowd(), 1.5, 1.2)
    assert (end.yaw, end.forward) == pytest.approx((1.2, 1.5), abs=0.01)


@pytest.mark.parametrize(("body", "speed"), [(BOX, 2), (CAR, 2), (DISC, 2)])
def test_an_escape_ends_at_rest_before_a_wall(body, speed):
    _, end = escape(crowd(wall=(1.5, 9)), speed, body=body, forward=speed, place=HERE - 0.3j)
    assert 0.7 < end.x - HERE.real < 1.5
    assert end[1:] == pytest.approx((3.7, 0, 0, 0, 0, 0, 0), abs=0.01)


def test_a_rover_that_brakes_for_a_wall_turns_away_and_goes_on():
    _, end = escape(crowd(wall=(0.3, 9)), 2, 1.9)
    assert end.y > HERE.imag + 2


@pytest.mark.parametrize("toward", QUARTERS)
@pytest.mark.parametrize(
    ("wall", "leaps"),
    [
        pytest.param((0.2, 0.5), False, id="too near to stop for"),
        pytest.param((0.1, 0.5), True, id="where it already is"),
    ],
)
def test_an_escape_that_runs_into_a_wall_stays_braked(toward, wall, leaps):
    among, place = crowd(wall=wall, yaw=toward), HERE - cmath.rect(0.05, toward)
    _, end = escape(among, 2, toward, CAR, forward=2, yaw=toward, place=place)
    assert end.forward == pytest.approx(2 if leaps else 0)


def ways_out(body):
    """List each escape's speed, and its turn from the course."""
    top = body.max_speed_mps
    ways = [(top, 0), (0, 0), (top / 2, 0)]
    for turn in (0.5, 1.1, 1.9):
        ways += [(top, turn), (top, -turn), (top / 2, turn), (top / 2, -turn)]
    if body is DISC:
        return [*ways, (top / 2, math.pi), (top / 2, 2.5), (top / 2, -2.5)]
    return [*ways, (-0.5, 0), (-0.5, 0.9), (-0.5, -0.9)]


@pytest.mark.parametrize(("body", "table"), [(BOX, "WHEELED_ESCAPES"), (DISC, "FLYING_ESCAPES")])
def test_the_escapes_go_on_stop_swerve_either_way_and_back_off(body, table):
    found = [escapes.escape_of(body, 1.0, row) for row in getattr(escapes, table)]
    assert np.array(found) == pytest.approx(np.array(ways_out(body)) + np.array([0, 1]))


@pytest.mark.parametrize(
    ("body", "left", "course"), [(BOX, 0.0, 1), (DISC, 0.1, 1 + math.pi / 4)], ids=["rover", "uav"]
)
def test_the_least_harm_is_that_of_the_best_escape_from_the_present_course(body, left, course):
    among = crowd(someone(HERE + cmath.rect(0.5, course + 0.2)))
    moving = {"yaw": 1, "forward": 0.1, "left": left}
    harms = [escape(among, v, course + turn, body, 1.5, **moving)[0] for v, turn in ways_out(body)]
    assert 0 < min(harms) < 0.9 * min(harms[:15])
    for enough in (math.inf, min(harms) / 2):
        least = escapes.least_harm(body, RULES, among, BERTH, motion(**moving), 1.5, enough)
        assert least == pytest.approx(min(*harms, enough))
