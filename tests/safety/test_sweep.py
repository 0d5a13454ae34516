"""The path that a command commits a body to, and its harm, against sums done by hand."""

import math

import numpy as np
import pytest
from support.rooms import Room

from twinpilot.domains.navigation.model.body import Motion, body_from, gap_m, rim_of, rules_from
from twinpilot.domains.navigation.model.geometry import outline, site_from
from twinpilot.domains.navigation.perception.memory import blank_views
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.safety.sweep import TIME, TRAVEL, YAW, X, Y, Z
from twinpilot.domains.navigation.settings import Area, NavigationSettings

# 0.8 m by 0.6 m, so that a corner is 0.5 m from the middle.
SHAPE = {"length": 0.8, "width": 0.6, "margin": 0.3, "braking": 2.5, "obstacle_speed": 2}
SETTINGS = NavigationSettings(body="rover", **SHAPE)
BOX, DISC = body_from(SETTINGS), body_from(NavigationSettings(body="uav"))
RULES = rules_from(SETTINGS, BOX)
START = (3.0, 4.0, 1.0, 0.0)


def sweep(body, velocity, *legs, pose=START):
    schedule = np.array(legs, float).reshape(-1, 5)
    return paths.sweep(body, Motion(*pose, *map(float, velocity)), schedule)


def line(*travels_m, yaw=0.0, bearing=None, speed=1.0):
    """A path from (3, 4), with a row at each distance."""
    along, bearing = np.array([0.0, *travels_m]), yaw if bearing is None else bearing
    path = np.zeros((len(along), 6))
    path[:, X], path[:, Y] = 3 + along * math.cos(bearing), 4 + along * math.sin(bearing)
    path[:, YAW], path[:, TIME], path[:, TRAVEL] = yaw, along / speed, along
    return path


def harm(path, *points, moving=0.0, body=BOX):
    """Each point is so far ahead and to the left of where the path begins."""
    turned = [complex(*point) * np.exp(1j * path[0, YAW]) + (3 + 4j) for point in points]
    rows = np.array([(each.real, each.imag, 0.0, moving) for each in turned])
    return paths.harm_from_obstacles(body, RULES, path, rows)


def test_a_path_runs_through_each_leg_and_then_a_full_stop():
    path = sweep(BOX, (1, 0, 0, 0), (1, 0, 0, 0, 0.1), (1, 0, 0, 0, 0.2), pose=(3.0, 4.0, 1.0, 0.5))
    assert path[:8, TIME] == pytest.approx([0, 0.04, 0.08, 0.1, 0.14, 0.18, 0.2, 0.24])
    far_m = 0.2 + 1 / (2 * 2.5)
    end = (3 + far_m * math.cos(0.5), 4 + far_m * math.sin(0.5), 1, 0.5, 0.2 + 1 / 2.5, far_m)
    assert path[[0, -1]] == pytest.approx(np.array([(3, 4, 1, 0.5, 0, 0), end]))


def test_a_drone_follows_each_part_of_a_drive_and_stops_in_all_of_them():
    path = sweep(DISC, (1, 2, 0.5, 0), (1, 2, 0.5, 0, 0.2))
    assert path[5, [X, Y, Z, YAW]] == pytest.approx((3.2, 4.4, 1.1, 0))
    assert path[-1, TIME] < 1.2


@pytest.mark.parametrize(("body", "travel_m"), [(BOX, 0.5 * 0.4), (DISC, 0)])
def test_turning_on_the_spot_moves_a_corner_but_no_part_of_a_disc(body, travel_m):
    path = sweep(body, (0, 0, 0, -2), (0, 0, 0, -2, 0.2))
    assert path[5, [YAW, TRAVEL]] == pytest.approx((-0.4, travel_m))


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize(("speed", "moving"), [(0.02, False), (0.021, True), (-0.021, True)])
def test_rest_is_two_centimetres_a_second_on_every_axis(axis, speed, moving):
    assert (len(sweep(DISC, np.eye(4)[axis] * speed)) > 1) is moving


@pytest.mark.parametrize(("until_s", "rows"), [(1e-6, 1), (1.5e-6, 2), (60, 600)])
def test_a_leg_takes_no_step_for_a_rounding_error_and_a_path_has_an_end(until_s, rows):
    assert len(sweep(BOX, (0, 0, 0, 0), (2, 0, 0, 0, until_s))) == rows


@pytest.mark.parametrize("yaw", [0, 1, math.pi / 2, math.pi, -math.pi / 2])
@pytest.mark.parametrize("spare_m", [0.001, -0.001, -0.02])
def test_the_margin_grows_by_a_twentieth_of_the_way(yaw, spare_m):
    point = (2 + 0.4 + 0.3 + 2 / 20 + spare_m, 0.1)
    expected = max(-spare_m, 0) * 0.5
    assert harm(line(1.5, 2, yaw=yaw), (9, 9), point) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("bearing", [0, math.pi / 2, math.pi, -math.pi / 2])
@pytest.mark.parametrize("moving", [0.0, 1.0])
def test_nothing_in_reach_is_overlooked_whether_it_moves_or_not(bearing, moving):
    path, reach_m = line(1, 2, yaw=bearing, speed=0.5), 2 + 0.25 + 0.3 + 0.1
    harms = [harm(path, (reach_m + by, 0), moving=moving, body=DISC) for by in (0.001, -0.001)]
    assert harms == pytest.approx([0, 0.001], abs=1e-8)


def test_harm_is_the_deepest_intrusion_times_the_way_gone_for_each_step():
    assert harm(line(1, 1.2), (1.6, 0), (1.65, 0)) == pytest.approx(0.15 * 1 + 0.36 * 0.2)


@pytest.mark.parametrize("yaw", [0, 1, 2])
def test_a_point_inside_the_margin_may_come_no_nearer(yaw):
    beside = (0.3, 0.3 + 0.2)
    assert harm(line(0.1, 0.2, yaw=yaw), beside) == 0
    sideways = line(0.1, yaw=yaw, bearing=yaw + math.pi / 2)
    assert harm(sideways, beside) == pytest.approx(0.1 * 0.1)


def test_a_corner_may_not_swing_toward_a_point_inside_the_margin():
    path = line(0.1)
    path[1, [X, YAW]] = 3, math.pi / 2
    assert harm(path, (0.1, 0.5)) == pytest.approx((0.2 - 0.1) * 0.1)
    assert harm(path, (0.6, 0.1)) == 0


@pytest.mark.parametrize(
    ("side_m", "ahead_m", "travel_m", "depth_m"),
    [
        pytest.param(0.2, 0.26, 0.059, 0, id="as near as the wall already is"),
        pytest.param(0.2, 0.24, 0.05, 0.01, id="no nearer"),
        pytest.param(0.2, 0.27, 0.06, 0.06, id="only by inches"),
        pytest.param(0.02, 0.14, 0.05, 0.01, id="never within a third of the margin"),
        pytest.param(0.301, 0.351, 0.05, 0.0015, id="not with the margin kept"),
    ],
)
def test_inching_along_a_wall(side_m, ahead_m, travel_m, depth_m):
    found = harm(line(travel_m / 4, travel_m), (0, 0.3 + side_m), (0.4 + ahead_m, 0))
    first_step = (travel_m == 0.06) * (travel_m / 4) ** 2
    assert found == pytest.approx(depth_m * travel_m * 3 / 4 + first_step, abs=1e-9)


def test_a_wall_just_on_the_margin_is_no_reason_to_inch():
    points = np.array([(3, 4.5, 0, 0), (3.551, 4, 0, 0)])
    assert paths.harm_from_obstacles(DISC, RULES._replace(margin_m=0.25), line(0.05), points) > 0


@pytest.mark.parametrize(
    ("body", "count"), [(BOX._replace(centre_m=0.2), 28), (DISC._replace(radius_m=0.5), 30)]
)
def test_the_outline_goes_all_the_way_round_in_short_steps(body, count):
    points = np.array(rim_of(body, paths.OUTLINE_STEP_M))
    assert [gap_m(body, p.real, p.imag) for p in points] == pytest.approx([0] * count)
    points = points[np.angle(points - body.centre_m).argsort()]
    assert np.abs(points - np.roll(points, 1)) == pytest.approx([0.1] * count, abs=0.005)


def unseen(body, path, box):
    return paths.harm_from_the_unseen(body, RULES, path, blank_views(), outline(Area(box=box)))


def test_each_step_with_any_part_in_unseen_space_counts_once():
    path = line(1, 1, 1.5, 1.75)
    assert unseen(BOX, path, ((0, 0), (5.151, 9))) == 0
    assert unseen(BOX, path, ((0, 0), (5.149, 9))) == pytest.approx(0.02 * 0.25)
    assert unseen(BOX, path, ((0, 0), (9, 4.299))) == pytest.approx(0.02 * 1.75)


def test_the_outline_turns_with_a_box_but_not_with_a_disc():
    path = line(1)
    path[1, YAW] = math.pi / 2
    assert unseen(BOX, path, ((3.69, 3.59), (4.31, 4.41))) == 0
    assert unseen(BOX, path, ((3.59, 3.69), (4.41, 4.31))) > 0
    assert unseen(DISC, path, ((0, 0), (4.25, 9))) > 0


def test_what_a_scan_saw_through_needs_no_survey():
    views = Room(**SHAPE, scan={"beams": 90}).at(3, 4).situation.readings["views"]
    ahead, back = line(1), line(1, bearing=math.pi)
    harms = [paths.harm_from_the_unseen(BOX, RULES, p, views, outline(None)) for p in (ahead, back)]
    assert harms == [0, 0.02]


@pytest.mark.parametrize(
    ("body", "fence_m", "bearing", "depth_m"),
    [
        pytest.param(BOX, 5.3, 0, 0, id="up to half its width from the fence"),
        pytest.param(BOX, 5.2, 0, 0.1, id="nearer"),
        pytest.param(DISC, 5.2, 0, 0.05, id="nearer than its radius"),
        pytest.param(BOX, 2, 0, 2, id="farther out"),
        pytest.param(BOX, -5, math.pi, 0, id="back"),
    ],
)
def test_trespass(body, fence_m, bearing, depth_m):
    for corner, turn in (((fence_m, 50), 0), ((50, fence_m + 1), math.pi / 2)):
        site = site_from(NavigationSettings(body="rover", fence={"box": [(-50, -50), corner]}))
        found = paths.harm_from_trespass(site, body, line(0.5, 1, 2, bearing=bearing + turn))
        assert found == pytest.approx(depth_m * 2)


def curve(way_m, turned):
    """One step along the heading, which turns about the axle as well."""
    path = line(abs(way_m), bearing=0 if way_m > 0 else math.pi)
    path[1, YAW] = turned
    return path


def swing_m(ahead_m, gap, turned, way_m=0.1):
    """How much nearer a point to the right of BOX comes on such a step."""
    seen = complex(ahead_m - way_m, -0.3 - gap) * np.exp(-1j * turned)
    return gap - gap_m(BOX, seen.real, seen.imag)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("gap", [0.04, 0.025])
def test_the_trailing_end_may_swing_to_the_least_gap_on_a_curve_away(way, side, gap):
    found = harm(curve(0.1 * way, 0.05 * way * side), (-0.2 * way, -side * (0.3 + gap)))
    assert found == pytest.approx(max(0.015 - gap + swing_m(-0.2, gap, 0.05), 0) * 0.1, abs=1e-9)


@pytest.mark.parametrize(
    ("way_m", "turned", "eases"),
    [(0.149, 0.05, True), (0.15, 0.05, False), (0.1, 0.199, True), (0.1, 0.2001, False)],
)
def test_only_a_short_and_gentle_curve_eases_off(way_m, turned, eases):
    assert (harm(curve(way_m, turned), (-0.1, -0.4)) == 0) == eases


def test_no_other_swing_is_easing_off():
    path, behind = curve(0.1, 0.05), (-0.2, -0.4)
    assert harm(path, behind) == 0
    assert harm(path, behind, (0.2, 0.39)) > 0  # it turns toward the nearest
    assert harm(path, behind, (0.3, 0.405)) > 0  # and the leading end may come no nearer than that
    assert harm(path, (-0.2, -0.3 - 0.301)) > 0
    assert harm(path, (0.1, -0.3), body=DISC) > 0
    assert paths.least_gap_m(0.03) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("gaps", "noise_m"),
    [
        pytest.param((0.03, 0.04, 0.02, 0.026, 0.035), 0.01, id="up to the median"),
        pytest.param((0.03, 0.03, 0.02, 0.03, 0.03), 0, id="a wire before a smooth wall is real"),
        pytest.param((0.03, 0.031, 0.02, 0.03, 0.03), 0.003, id="as far as the scatter explains"),
        pytest.param((0.06, 0.09, 0.02, 0.06, 0.07), 0.025, id="within a bound"),
        pytest.param((0.01, 0.01, 0.02, 0.01, 0.03), 0, id="never nearer than measured"),
    ],
)
def test_a_points_noise_is_judged_by_two_neighbours_on_each_side(gaps, noise_m):
    path = curve(0.1, 0.1)
    for before, after in (((), ()), ((0.2,), (0.2,))):
        points = [(0.3, -0.3 - gap) for gap in (*before, *gaps, *after)]
        points[len(before) + 2] = (-0.25, -0.32)
        depth_m = 0.015 - noise_m - 0.02 + swing_m(-0.25, 0.02, 0.1)
        assert harm(path, *points) == pytest.approx(depth_m * 0.1, abs=1e-9)


def bend(way_m, turned, yaw=1.0):
    """Its middle row is no guide to its end."""
    path = line(0.001, abs(way_m), yaw=yaw, bearing=yaw + (0 if way_m > 0 else math.pi))
    path[1, [X, Y]], path[2, YAW] = (3 - way_m, 4 - way_m), yaw + turned
    return path


def placed(ahead_m, left_m, yaw=1.0):
    place = complex(ahead_m, left_m) * np.exp(1j * yaw) + (3 + 4j)
    return place.real, place.imag


def test_a_place_is_measured_from_where_the_path_begins():
    path = bend(0.1, 0.1)
    path[1, YAW] = 2
    assert paths._from_start(path, *placed(0.2, -0.3)) == pytest.approx((0.2, -0.3))


@pytest.mark.parametrize(
    ("body", "way_m", "turned", "eases"),
    [
        (BOX, 0.1, 0.199, True),
        (BOX, 0.1, 0.201, False),
        (BOX, -0.1, -0.199, True),
        (BOX, -0.1, -0.201, False),
        (BOX, 0.16, 0.1, False),
        (DISC, 0.1, 0.1, False),
    ],
)
def test_easing_off_is_judged_by_the_end_of_the_path(body, way_m, turned, eases):
    assert paths._eases_off(body, bend(way_m, turned), *placed(0, -0.4)) == eases


def test_a_point_trails_if_the_axle_has_passed_it_by_the_end():
    near = [(*placed(ahead_m, -0.4), 0.1) for ahead_m in (0.099, 0.101)]
    assert paths._swings_m(RULES, bend(0.1, 0.1), near) == pytest.approx([0.015, math.inf])


def test_easing_off_it_may_pass_more_of_the_wall_but_only_inside_the_margin():
    assert harm(curve(0.1, 0.05), (0, -0.4), (0.6, -0.4)) == 0
    points = np.array([(3, 3.25, 0, 0)], float)
    box, rules = BOX._replace(half_width_m=0.5), RULES._replace(margin_m=0.25)
    assert paths.harm_from_obstacles(box, rules, curve(0.1, 0.05), points) > 0


def test_an_unseen_notch_a_little_wider_than_a_step_of_the_outline_is_found():
    notch = [(4.045, 9), (4.045, 4.2), (4.155, 4.2), (4.155, 9)]
    area = outline(Area(polygon=[(0, 0), (0, 9), *notch, (9, 9), (9, 0)]))
    found = paths.harm_from_the_unseen(BOX, RULES, line(1), blank_views(), area)
    assert found == pytest.approx(0.02)
