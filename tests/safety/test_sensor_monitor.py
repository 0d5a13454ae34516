"""Each of the limits by which navigation doubts its odometry, from both sides."""

import math

import numpy as np
import pytest

from twinpilot.domains import navigation
from twinpilot.domains.navigation.monitors.frozen_images import FROZEN
from twinpilot.domains.navigation.monitors.scene_monitor import EMPTY, RECEDED
from twinpilot.runtime.types import POSE_JUMPED

POSE, VELOCITY = "the pose is stuck", "the velocity is stuck"
SCAN, VERTICAL = "the scan is stuck", "the vertical range is stuck"
ZERO, OPEN, UNSENSED = np.zeros(4), np.full(12, math.inf), (math.nan, math.nan)
AHEAD, LEFT, UP, TURN = AXES = np.eye(4)
ROUND = np.full(12, 3.0)
JAGGED, OTHERWISE = np.tile([1.0, 2.0], 6), np.tile([5.0, 4.0], 6)


def state(seconds, pose=ZERO, velocity=ZERO, sent=(), scan=OPEN, vertical=UNSENSED):
    values = {"pose": pose, "velocity": velocity, "scan": scan, "vertical": vertical}
    values["scan_geometry"] = (-math.pi, math.tau / 12, 0.1, 10)
    return {name: np.array(each, float) for name, each in values.items()}, tuple(sent), seconds


def doubts(*states, body="uav", patience_s=0.5, overlooked=(EMPTY, RECEDED)):
    """Of all but the first, which is always believed."""
    monitor = navigation.build({"body": body, "stuck_after": patience_s}).sensor_monitor()
    first, *others = [monitor.doubt(readings, sent, 8 + s) for readings, sent, s in states]
    assert first == ""
    # These scans are made up to try one limit, and need not show one scene.
    return ["" if each in overlooked else each for each in others]


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize(("rate", "doubt"), [(0.06, ""), (0.061, POSE), (-0.061, POSE)])
def test_a_pose_that_repeats_at_speed_is_stuck(axis, rate, doubt):
    assert doubts(state(0), state(0.1, velocity=axis * rate)) == [doubt]


@pytest.mark.parametrize("changing", [UP, TURN])
def test_a_position_can_stick_while_height_and_heading_go_on(changing):
    found = [doubts(state(0), state(0.1, changing / 10, axis)) for axis in AXES]
    assert found == [[POSE], [POSE], [""], [""]]


@pytest.mark.parametrize(("change", "doubt"), [(0.9e-9, POSE), (1e-9, "")])
def test_rounding_is_no_change(change, doubt):
    assert doubts(state(0), state(0.1, TURN * change, TURN)) == [doubt]


@pytest.mark.parametrize(("rate", "doubt"), [(0.08, ""), (0.081, POSE)])
def test_a_pose_that_missed_two_centimetres_stays_stuck_at_rest_until_it_changes(rate, doubt):
    moving = [state(seconds, velocity=AHEAD * rate) for seconds in (0.125, 0.25)]
    resting = state(1, velocity=AHEAD * 0.06), state(2, LEFT / 100), state(3, LEFT / 100)
    assert doubts(state(0, scan=ROUND), *moving, *resting) == [POSE, POSE, doubt, "", ""]


@pytest.mark.parametrize(
    ("before", "after", "heading", "rate", "doubt"),
    [
        (ROUND, ROUND + 0.01, 0, 1, ""),
        (ROUND, ROUND + 0.06, 0, 0.2, POSE),
        (ROUND, ROUND, 0, 0.2, POSE),
        (OPEN, OPEN, 0, 0.79, ""),
        (OPEN, OPEN, 0, 0.8, POSE),
        (ROUND, ROUND + 1, 0.1, 0.79, ""),
        (ROUND, ROUND + 0.01, 0.1, 0.8, POSE),
    ],
)
def test_a_velocity_may_outlast_a_stop_by_what_the_scan_allows(before, after, heading, rate, doubt):
    lagging = state(0.125, velocity=AHEAD * rate, scan=before)
    resting = state(0.25, TURN * heading, scan=after)
    assert doubts(state(0, scan=before), lagging, resting) == [POSE, doubt]


@pytest.mark.parametrize(
    ("poses", "doubt"),
    [
        ([ZERO] * 5, POSE),
        ([(TURN + UP) * i / 100 for i in range(5)], POSE),
        ([ZERO] * 3 + [TURN / 100] * 2, ""),
        ([TURN * i / 100 + LEFT * (i > 2) / 100 for i in range(5)], ""),
    ],
)
def test_it_may_do_so_once_at_each_pose(poses, doubt):
    times_s, rates = (0.125, 0.25, 0.375, 0.5, 0.625), (0.4, 0, 0, 0.4, 0)
    poses = [*poses[:2], poses[3], *poses[3:]]
    states = [state(s, p, AHEAD * v) for s, p, v in zip(times_s, poses, rates, strict=True)]
    assert doubts(state(0), *states) == [POSE, "", "", POSE, doubt]


def test_two_centimetres_need_no_excuse():
    rates = 0.16, 0, 0.4, 0
    states = [state((i + 1) / 8, velocity=AHEAD * rate) for i, rate in enumerate(rates)]
    assert doubts(state(0), *states) == [POSE, "", POSE, ""]


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("rate", [0.1, 0.11, -0.11])
def test_odometry_that_ignores_the_commands_is_stuck_unless_it_is_told_to_sink(axis, rate):
    doubt = POSE * (abs(rate) > 0.1 and (axis, rate) != (2, -0.11))
    states = state(0.1, sent=AXES[axis] * rate, scan=ROUND), state(0.2, scan=ROUND)
    assert doubts(state(0, scan=ROUND), *states) == [doubt, doubt]


@pytest.mark.parametrize(("until_s", "doubt"), [(2.5, ""), (2.51, POSE)])
def test_with_no_returns_a_body_has_three_times_the_patience_to_set_off(until_s, doubt):
    told = state(1, sent=AHEAD), state(2), state(until_s, sent=AHEAD), state(3, scan=ROUND)
    moved = [state(s, AHEAD / 100, sent=AHEAD * (s > 4)) for s in (3.5, 4, 5.5)]
    assert doubts(state(0), *told, moved[0]) == ["", "", doubt, doubt, ""]
    assert doubts(state(0), *told[:3], *moved)[3:] == [""] * 3


@pytest.mark.parametrize(
    ("velocity", "scan", "doubt"),
    [(AHEAD * 0.06, ROUND - 1, ""), (AHEAD * -0.061, ROUND - 1, POSE), (ZERO, ROUND, POSE)],
)
def test_a_body_that_stands_gets_a_try_after_two_seconds_if_its_scan_lives(velocity, scan, doubt):
    urged = [state(s, ZERO, velocity, AHEAD, scan) for s in (1, 2.99, 3)]
    assert doubts(state(0, ZERO, velocity, scan=ROUND), *urged) == [POSE, POSE, doubt]


@pytest.mark.parametrize(("pose", "doubt"), [(ZERO, POSE), (AHEAD / 100, "")])
def test_the_next_wait_is_longer_unless_the_pose_has_changed(pose, doubt):
    first = [state(s, sent=AHEAD, scan=ROUND - 1) for s in (1, 3)]
    tried = state(3.5, pose, sent=AHEAD, scan=ROUND - 1.01)
    second = [state(s, pose, sent=AHEAD, scan=ROUND - 2) for s in (4, 6)]
    assert doubts(state(0, scan=ROUND), *first, tried, *second) == [POSE, "", "", POSE, doubt]


def test_on_a_try_with_no_returns_it_has_as_long_to_set_off_as_before():
    urged = [state(s, sent=AHEAD, scan=[*OPEN[1:], 0]) for s in (2, 4, 5.5, 5.6)]
    assert doubts(state(0), *urged) == [POSE, "", "", POSE]


@pytest.mark.parametrize(("miss_m", "doubt"), [(0.079, RECEDED), (0.08, "")])
def test_a_scan_that_recedes_is_at_fault_only_while_the_pose_is_steady(miss_m, doubt):
    states = state(0, scan=ROUND), state(0.1, UP * miss_m, scan=ROUND + 0.5)
    assert doubts(*states, overlooked=()) == [doubt]


def test_it_is_held_against_the_last_one_that_was_believed():
    states = [state(i / 10, scan=ROUND + i * 0.06) for i in range(3)]
    assert doubts(*states, overlooked=()) == ["", ""]


@pytest.mark.parametrize(("before", "doubt"), [(ROUND + 0.01, POSE), (ROUND + 1, "")])
def test_what_moved_before_the_body_was_told_to_go_is_no_witness(before, doubt):
    urged = state(0.2, sent=AHEAD, scan=ROUND - 1)
    assert doubts(state(0, scan=before), state(0.1, scan=ROUND), urged) == ["", doubt]


def test_what_moves_only_after_that_is_one():
    scans = OPEN, ROUND, ROUND - 0.01, ROUND - 1
    states = [state(i / 10, sent=AHEAD, scan=scan) for i, scan in enumerate(scans)]
    assert doubts(*states) == ["", "", POSE]


@pytest.mark.parametrize(("rate", "doubt"), [(0.79, ""), (0.8, POSE)])
def test_among_movers_a_velocity_may_outlast_a_stop_as_if_with_no_returns(rate, doubt):
    moved = state(0, scan=ROUND + 1), state(0.125, scan=ROUND)
    stopping = state(0.25, velocity=AHEAD * rate, scan=ROUND - 1), state(0.375, scan=ROUND - 2)
    assert doubts(*moved, *stopping) == ["", POSE, doubt]


def test_what_comes_into_range_is_a_witness():
    scans = OPEN, ROUND, ROUND - 0.04, ROUND - 0.08
    states = [state(i / 10, sent=AHEAD, scan=scan) for i, scan in enumerate(scans)]
    assert doubts(*states) == ["", "", POSE]


def test_a_scan_that_freezes_while_the_body_is_told_to_go_is_no_witness_of_rest():
    states = [state(s, sent=AHEAD, scan=ROUND + 0.01) for s in (0.1, 0.2)]
    assert doubts(state(0, scan=ROUND), *states) == ["", POSE]


def test_once_the_odometry_changes_the_scan_is_held_against_that_moment():
    held = state(0.1, sent=AHEAD, scan=ROUND)
    moved = [state(s, AHEAD / 10, AHEAD / 100, AHEAD, ROUND - s / 2) for s in (0.2, 0.21)]
    assert doubts(state(0, scan=ROUND), held, *moved) == [POSE, "", ""]


@pytest.mark.parametrize(
    "alive", [{"pose": TURN / 100}, {"velocity": AHEAD / 100}, {"scan": ROUND + 0.01}]
)
def test_a_body_that_is_told_to_go_and_cannot_shows_some_life(alive):
    urged = state(0.1, **{"sent": AHEAD / 2, "scan": ROUND} | alive)
    assert doubts(state(0, scan=ROUND), urged) != [POSE]


@pytest.mark.parametrize(("sent", "doubt"), [(AHEAD, POSE), (ZERO, "")])
def test_the_scan_is_held_against_the_last_one_before_it_was_told_to_go(sent, doubt):
    drifting = state(0.1, sent=sent, scan=ROUND + 0.04), state(0.2, sent=AHEAD, scan=ROUND + 0.08)
    assert doubts(state(0, scan=ROUND), *drifting) == ["", doubt]


@pytest.mark.parametrize(("sent", "doubt"), [(0.1, ""), (0.11, VELOCITY)])
def test_a_velocity_that_ignores_its_setpoint_needs_the_pose_to_bear_it_out(sent, doubt):
    times = 0.1, 0.29, 0.31, 0.4
    states = [state(s, AHEAD * s, AHEAD, AHEAD + LEFT * sent * (s == 0.1)) for s in times]
    assert doubts(state(0, ZERO, AHEAD), *states) == [doubt, doubt, "", ""]


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize(("miss", "doubt"), [(0.049, ""), (0.051, VELOCITY)])
def test_one_that_the_pose_belies_is_stuck_until_it_changes(axis, miss, doubt):
    """Two centimetres, and three for each metre."""
    states = state(0.5, AHEAD + axis * miss, AHEAD * 2), state(1, AHEAD * 2, AHEAD * 2)
    changed = [state(s, AHEAD * 2 * s, AHEAD * 2.01, AHEAD * 2) for s in (1.1, 1.2)]
    assert doubts(state(0, ZERO, AHEAD * 2), *states, *changed) == [doubt, doubt, "", ""]


def test_a_velocity_that_follows_its_setpoint_is_not_held_against_the_pose():
    assert doubts(state(0, ZERO, AHEAD), state(0.1, AHEAD / 4, AHEAD, AHEAD)) == [""]


@pytest.mark.parametrize(("body", "turn"), [("rover", 1.0), ("racecar", math.atan(0.33 / 2))])
def test_a_cars_setpoint_is_its_steering(body, turn):
    turning = 2 * AHEAD + TURN
    states = state(0, ZERO, turning), state(0.01, turning / 100, turning, (2, turn))
    assert doubts(*states, body=body) == [""]


@pytest.mark.parametrize(
    ("sent", "risen", "ranges", "doubt"),
    [
        (0.061, 0.051, (1, math.inf), VERTICAL),
        (-0.061, -0.051, (math.nan, 1), VERTICAL),
        (0.06, 0.051, (1, 1), ""),
        (0.061, 0.05, (1, 1), ""),
        (0.061, 0.051, (math.nan, math.inf), ""),
    ],
)
def test_a_ranger_that_misses_a_climb_is_stuck_until_it_changes(sent, risen, ranges, doubt):
    states = [state(0, vertical=(5, 5)), state(0.1, vertical=ranges)]
    states += [state(0.2, UP * risen / 2, sent=UP * sent, vertical=ranges)]
    states += [state(0.3, UP * risen, sent=UP * sent, vertical=ranges)]
    states += [state(0.4, UP * risen, vertical=ranges), state(0.5, UP * risen, vertical=(2, 2))]
    states += [state(0.6, UP * risen, vertical=(2, 2))]
    assert doubts(*states) == ["", "", doubt, doubt, "", ""]


def test_a_climb_is_measured_from_where_the_ranges_were_new():
    states = state(0, UP, vertical=(1, 1)), state(0.1, UP * 1.01, sent=UP / 12, vertical=(1, 1))
    assert doubts(*states) == [""]


@pytest.mark.parametrize(
    ("motion", "doubt"),
    [
        ({"sent": AHEAD / 100}, SCAN),
        ({"velocity": -AHEAD * 0.061}, SCAN),
        ({"velocity": AHEAD * 0.06}, ""),
        ({}, ""),
    ],
)
def test_a_scan_is_stuck_only_if_the_body_is_meant_to_move_or_does(motion, doubt):
    assert doubts(state(0, scan=ROUND), state(0.1, AHEAD / 10, scan=ROUND, **motion)) == [doubt]


@pytest.mark.parametrize(
    ("axis", "most"), [(AHEAD, 0.675), (LEFT, 0.675), (UP, 0.675), (TURN, 0.975), (-TURN, 0.975)]
)
@pytest.mark.parametrize(("over", "doubt"), [(0, ""), (0.001, POSE_JUMPED)])
def test_a_pose_that_leaps_is_doubted_for_a_moment(axis, most, over, doubt):
    later = [state(s, axis * (most + over)) for s in (0.125, 0.32, 0.33)]
    assert doubts(state(0), *later) == [doubt, doubt, ""]


def test_a_slow_pose_has_all_the_time_since_it_last_changed():
    assert doubts(state(0), state(0.9), state(1, AHEAD * 3), state(1.1, AHEAD * 3.5)) == [""] * 3


@pytest.mark.parametrize(("miss", "doubt"), [(0.019, ""), (0.081, VELOCITY)])
@pytest.mark.parametrize("yaw", [0.5, 3.0])
def test_the_pose_is_expected_along_the_arc_of_the_velocity(yaw, miss, doubt):
    velocity, start = np.array([2, 1, 0.5, 1.5]), np.array([1, 2, 3, yaw])
    way = complex(2, 1) / 2 * np.exp(1j * (yaw + 0.375))
    end = np.add(start, (way.real + miss, way.imag, 0.25, 0.75 - math.tau))
    assert doubts(state(0, start, velocity), state(0.5, end, velocity)) == [doubt]


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("change", [3.5, 3.501])
def test_a_velocity_that_leaps_is_garbage_but_a_yaw_rate_may(axis, change):
    doubt = "the velocity is garbage" * (change > 3.5 and axis < 3)
    assert doubts(state(0), state(0.125, AHEAD / 100, AXES[axis] * change)) == [doubt]


def test_a_slow_velocity_has_all_the_time_since_it_last_changed():
    states = [
        state(s, AHEAD * s, AHEAD * v, AHEAD * v) for s, v in [(0.4, 0), (0.5, 9), (0.51, 10)]
    ]
    assert doubts(state(0), *states) == [""] * 3


def test_a_jagged_scan_that_disagrees_with_the_last_is_garbage_for_a_while():
    scans = [(0.125, JAGGED), (0.52, JAGGED), (0.53, JAGGED), (0.6, OTHERWISE), (0.7, ROUND)]
    garbage = "the scan is garbage"
    found = doubts(state(0, scan=ROUND), *[state(s, scan=scan) for s, scan in scans])
    assert found == [garbage, garbage, "", garbage, ""]


def test_a_jagged_scan_that_agrees_with_the_last_is_sound():
    rough = 2 * ROUND + (JAGGED - 1.5) / 2
    states = [state(s, scan=scan) for s, scan in [(0, ROUND), (0.1, 2 * ROUND), (0.2, rough)]]
    assert doubts(*states) == ["", ""]


@pytest.mark.parametrize(
    ("odd", "began_s", "share"),
    [
        ({"pose": AHEAD}, 0.125, 0.4),
        ({"pose": AHEAD * 0.02, "sent": AHEAD}, 0, 0.6),
        ({"scan": JAGGED}, 0.125, 0.8),
    ],
)
def test_a_doubt_that_passes_lasts_for_its_share_of_the_patience(odd, began_s, share):
    ends_s = began_s + share * 0.625
    states = [state(s, **odd) for s in (0.125, ends_s - 1e-6, ends_s)]
    found = doubts(state(0, scan=ROUND), *states, patience_s=0.625)
    assert list(map(bool, found)) == [True, True, False]


def test_a_picture_that_repeats_on_the_move_is_frozen():
    picture = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    states = [state(i / 8, AHEAD * i / 4, (2 + i / 100) * AHEAD) for i in range(5)]
    for readings, _, _ in states:
        readings["image"] = picture
    assert doubts(*states) == ["", "", "", FROZEN["image"]]
