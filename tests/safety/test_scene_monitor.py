"""Scans that are alive, but frozen, emptied or receded, on both sides of each limit."""

import math

import numpy as np
import pytest
from support.rings import (
    AHEAD,
    BEAMS,
    BEHIND,
    LEFT,
    NOISE_M,
    NOTHING,
    RIGHT,
    STEP_RAD,
    Monitored,
    only,
    ring,
)

from twinpilot.domains.navigation.model.body import STILL
from twinpilot.domains.navigation.monitors.scene_monitor import EMPTY, FROZEN, RECEDED


def frozen(range_m=2.0):
    scene = Monitored(ring(range_m))
    assert scene.driven(ring(range_m + NOISE_M), 1, 0.5) == FROZEN
    return scene


def test_a_scan_that_repeats_exactly_is_left_to_the_scan_monitor():
    assert Monitored(ring(2)).driven(ring(2), 1, 0.5) == ""


@pytest.mark.parametrize(("noise_m", "doubt"), [(0.059, FROZEN), (0.061, "")])
def test_a_scan_is_frozen_if_it_changes_by_no_more_than_noise_can(noise_m, doubt):
    assert Monitored(ring(2)).driven(ring(2 + noise_m), 1, 1) == doubt


@pytest.mark.parametrize(("x", "doubt"), [(0.14, ""), (0.17, FROZEN)])
def test_the_body_has_to_have_gone_further_than_the_noise_could_hide(x, doubt):
    assert Monitored(ring(2)).driven(ring(2.02), 1, x) == doubt


@pytest.mark.parametrize(("yaw", "doubt"), [(0.19, ""), (0.21, FROZEN), (-0.21, FROZEN)])
def test_or_to_have_turned_further(yaw, doubt):
    assert Monitored(only([0, 30])).turned(only([0, 30], 2.04), yaw) == doubt


@pytest.mark.parametrize(
    ("poles", "strays", "doubt"),
    [(1, 0, ""), (2, 0, FROZEN), (3, 1, FROZEN), (4, 2, ""), (5, 2, FROZEN), (8, 3, "")],
)
def test_the_odometry_has_to_fit_it_far_worse_than_standing_still_does(poles, strays, doubt):
    """Each pole is a misfit in both scans, and each stray in one."""
    beams = range(10, 10 * (poles + strays + 1), 10)
    scene = Monitored(only(beams[:poles]))
    assert scene.turned(only(beams, 2 + NOISE_M), 5 * STEP_RAD) == doubt


@pytest.mark.parametrize(
    ("velocity", "doubt"),
    [((STILL, 0, 9, 0), ""), ((1.01 * STILL, 0, 0, 0), FROZEN), ((0, 1.01 * STILL, 0, 0), FROZEN)],
)
def test_a_body_that_creeps_has_no_frozen_scan(velocity, doubt):
    assert Monitored(ring(2)).doubt(ring(2.001), 1 / STILL, y=1, velocity=velocity) == doubt


@pytest.mark.parametrize(("x", "doubt"), [(2.61, FROZEN), (2.63, "")])
def test_a_pose_that_goes_further_than_its_velocity_was_corrected(x, doubt):
    scene = Monitored(ring(5))
    assert scene.driven(ring(5.001), 0.5, 0) == ""
    assert scene.driven(ring(5.002), 2, x) == doubt


@pytest.mark.parametrize(("further_m", "doubt"), [(0, ""), (1.31, FROZEN), (1.33, "")])
def test_the_way_then_counts_from_the_correction(further_m, doubt):
    scene = Monitored(ring(5))
    assert scene.driven(ring(5.001), 1, 1.5) == ""
    assert scene.driven(ring(5.002), 2, 1.5 + further_m) == doubt


def test_a_change_of_height_is_no_way():
    assert Monitored(ring(2)).doubt(ring(2.001), 1, x=0.5, z=9, velocity=(1, 0, 0, 0)) == FROZEN


@pytest.mark.parametrize(
    ("beams", "nearer_m", "doubt"), [(3, 0.045, ""), (3, 0.035, FROZEN), (2, 0.5, FROZEN)]
)
def test_it_stays_frozen_at_rest_until_three_returns_have_changed(beams, nearer_m, doubt):
    assert frozen().doubt(only(range(9, 9 + beams), 2 - nearer_m, 2), 2, x=0.5) == doubt


def test_changes_count_from_the_scan_that_was_found_frozen():
    scene = Monitored(ring(2))
    assert scene.driven(ring(2.05), 1, 1) == FROZEN
    assert scene.doubt(ring(2.1), 2, x=1) == FROZEN


def test_a_scan_that_has_changed_may_freeze_as_it_then_is():
    scene = Monitored(ring(3))
    assert scene.driven(ring(2), 1, 0.5) == ""
    assert scene.driven(ring(2.001), 2, 1) == FROZEN


@pytest.mark.parametrize(("seconds", "doubt"), [(6, FROZEN), (6.01, "")])
def test_wheels_may_have_slipped_so_after_five_seconds_it_gets_a_try(seconds, doubt):
    assert frozen(5).doubt(ring(5.002), seconds, x=0.5) == doubt


@pytest.mark.parametrize(("spare_m", "doubt"), [(-0.01, FROZEN), (0.01, "")])
@pytest.mark.parametrize(
    ("body", "patience_s", "beam", "range_m"),
    [
        ("rover", 0.3, AHEAD, 2.08 - 0.5),
        ("rover", 0.3, BEHIND, 0.52 + 0.5),
        ("rover", 0.3, LEFT, 0.358),
        ("rover", 0.3, RIGHT, 0.358),
        ("uav", 0.5, AHEAD, 5.36 - 0.5),
        ("uav", 0.5, LEFT, 5.36),
    ],
)
def test_but_only_with_room_to_stop_in(body, patience_s, beam, range_m, spare_m, doubt):
    ranges_m = only([beam - 1, beam, beam + 1], range_m + spare_m, 9)
    scene = Monitored(ranges_m, body, patience_s)
    assert scene.driven(ranges_m + NOISE_M, 1, -0.5) == FROZEN
    assert scene.doubt(ranges_m + 2 * NOISE_M, 7, x=-0.5) == doubt


@pytest.mark.parametrize(("range_m", "doubt"), [(5, FROZEN), (4, "")])
def test_and_only_once_until_the_scan_has_changed(range_m, doubt):
    scene = frozen(5)
    assert scene.doubt(ring(5.002), 7, x=0.5) == ""
    assert scene.doubt(ring(range_m + 0.003), 8, x=0.5) == ""
    assert scene.driven(ring(range_m + 0.004), 9, 1) == FROZEN
    assert scene.doubt(ring(range_m + 0.005), 15, x=1) == doubt


POLES, SURFACE = range(0, 72, 2), range(100, 104)  # 36 returns, and 4


@pytest.mark.parametrize(("left", "doubt"), [(1, EMPTY), (2, "")])
def test_a_scan_is_emptied_if_under_a_twentieth_of_its_returns_are_left(left, doubt):
    assert Monitored(only([*POLES, *SURFACE])).doubt(only(POLES[:left]), 1) == doubt


@pytest.mark.parametrize(
    ("left", "seconds", "nearer_m", "doubt"),
    [
        pytest.param(35, 0.59, [], EMPTY, id="fading"),
        pytest.param(36, 0.59, [], "", id="too little"),
        pytest.param(35, 0.61, [], "", id="too slowly"),
        pytest.param(35, 0.59, [0.13] * 3, "", id="another scene"),
        pytest.param(35, 0.59, [0.13] * 2, EMPTY, id="strays"),
        pytest.param(35, 0.59, [0.11] * 3, EMPTY, id="noise"),
    ],
)
def test_a_lidar_may_take_several_scans_to_die(left, seconds, nearer_m, doubt):
    scene, fading = Monitored(only([*POLES, *SURFACE])), only(POLES[:left])
    fading[POLES[5 : 5 + len(nearer_m)]] -= nearer_m
    assert [scene.doubt(fading, seconds), scene.doubt(NOTHING, 1)] == ["", doubt]


@pytest.mark.parametrize(("lost", "gained", "doubt"), [(8, 0, ""), (9, 1, EMPTY), (9, 2, "")])
@pytest.mark.parametrize("step", [STEP_RAD, -STEP_RAD])
def test_it_may_also_lose_a_wide_part(step, lost, gained, doubt):
    before_m, after_m = (only(gap, math.inf, 2) for gap in (range(gained), range(9, 9 + lost)))
    assert Monitored(before_m, step=step).doubt(after_m, 1, yaw=step / 2, step=step) == doubt


@pytest.mark.parametrize(("beams", "doubt"), [(3, ""), (4, EMPTY)])
def test_what_it_lost_has_to_have_been_a_surface(beams, doubt):
    assert Monitored(only(range(9, 9 + beams))).doubt(NOTHING, 1) == doubt


def thing(beam, across_m):
    """Its surface reaches nine beams to each side."""
    return only(range(beam - 10, beam + 11), across_m / 2 / math.sin(9 * STEP_RAD))


def after_losing(lost_m, left_m=NOTHING):
    scene = Monitored(np.minimum(lost_m, left_m))
    assert [scene.doubt(left_m, seconds) for seconds in (1, 5.99)] == [EMPTY, EMPTY]
    return scene


@pytest.mark.parametrize(("across_m", "doubt"), [(1.19, ""), (1.21, EMPTY)])
def test_a_small_thing_in_the_way_is_forgotten_after_five_seconds(across_m, doubt):
    scene = after_losing(thing(AHEAD, across_m))
    assert [scene.doubt(NOTHING, seconds) for seconds in (6, 7)] == [doubt, doubt]


def test_once_it_is_forgotten_the_next_loss_is_noticed():
    other = only(range(9, 20))
    scene = after_losing(thing(AHEAD, 1), other)
    assert [scene.doubt(other, 6), scene.doubt(NOTHING, 7)] == ["", EMPTY]


@pytest.mark.parametrize(
    ("across_m", "left_m", "doubt"),
    [(2.99, NOTHING, ""), (3.01, NOTHING, EMPTY), (3.01, only(range(9, 12)), "")],
)
def test_a_scan_that_has_lost_more_than_one_thing_has_to_show_something(across_m, left_m, doubt):
    assert after_losing(thing(LEFT, across_m), left_m).doubt(left_m, 6) == doubt


def test_the_body_drives_on_but_keeps_the_room_to_stop_before_what_was_lost():
    scene = after_losing(only(range(AHEAD - 6, AHEAD + 7), 3))
    doubts = [scene.doubt(NOTHING, seconds, x=x) for seconds, x in [(6, 0.63), (7, 0.68)]]
    assert doubts == ["", EMPTY]


@pytest.mark.parametrize(("back", "doubt"), [(17, EMPTY), (18, "")])
def test_the_doubt_ends_once_all_but_one_return_is_back(back, doubt):
    scene = Monitored(only(range(50, 71)))
    assert scene.doubt(NOTHING, 1) == EMPTY
    assert scene.doubt(only(range(50, 50 + back)), 2, yaw=STEP_RAD / 2) == doubt


@pytest.mark.parametrize(("shown_s", "doubt"), [(0.29, ""), (0.31, EMPTY)])
def test_what_has_shown_for_only_a_moment_is_not_missed(shown_s, doubt):
    scene = Monitored(NOTHING)
    assert [scene.doubt(ring(2), 1), scene.doubt(ring(2.001), 1 + shown_s)] == ["", ""]
    assert scene.doubt(ring(2.001), 2) == ""  # a repeat shows nothing new
    assert scene.doubt(NOTHING, 3) == doubt


@pytest.mark.parametrize(
    ("body", "z", "doubt"),
    [("uav", 0.07, EMPTY), ("uav", 0.09, ""), ("uav", -0.09, ""), ("rover", 0.09, EMPTY)],
)
def test_a_drone_that_has_just_changed_height_may_have_passed_the_top(body, z, doubt):
    scene = Monitored(ring(2), body)
    assert [scene.doubt(ring(2.001), 1, z=z), scene.doubt(NOTHING, 1.1, z=z)] == ["", doubt]


def test_one_that_has_settled_at_its_new_height_has_not():
    scene = Monitored(ring(2), "uav")
    assert [scene.doubt(ring(2 + s * NOISE_M), s, z=1) for s in (1, 2)] == ["", ""]
    assert scene.doubt(NOTHING, 3, z=1) == EMPTY


@pytest.mark.parametrize(
    ("ranges_m", "steady", "doubt"),
    [
        pytest.param(ring(2.11), True, RECEDED, id="all round"),
        pytest.param(ring(2.09), True, "", id="too little"),
        pytest.param(ring(2.11), False, "", id="the pose may be at fault"),
        pytest.param(np.linspace(2, 4, BEAMS), True, "", id="not alike"),
    ],
)
def test_ranges_may_not_all_grow_alike(ranges_m, steady, doubt):
    assert Monitored(ring(2)).doubt(ranges_m, 1, steady=steady) == doubt


def test_once_they_have_they_are_in_doubt_until_they_come_back():
    scene = Monitored(ring(2))
    doubts = [scene.doubt(ring(m), s, steady=s == 1) for s, m in enumerate([2.5, 2.6, 2.01], 1)]
    assert doubts == [RECEDED, RECEDED, ""]
