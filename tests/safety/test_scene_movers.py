"""What the scene monitor makes of things that move, on both sides of each limit."""

import numpy as np
import pytest
from support.rings import (
    AHEAD,
    BEAMS,
    LEFT,
    NOISE_M,
    NOTHING,
    RIGHT,
    STEP_RAD,
    Monitored,
    matcher,
    only,
    ring,
    sample,
)

from twinpilot.domains.navigation.monitors.scene_monitor import EMPTY, FROZEN, RECEDED, Scene

ALL = range(BEAMS)


def wall(beam, range_m):
    """Square to a beam, and reaching ten beams to each side."""
    ranges_m = NOTHING.copy()
    ranges_m[beam - 10 : beam + 11] = range_m / np.cos(np.arange(-10, 11) * STEP_RAD)
    return ranges_m


def marked(ranges_m, place):
    """With a small thing that is elsewhere for each `place`."""
    return np.minimum(ranges_m, only(range(3 + 4 * place, 6 + 4 * place), 0.5))


def scene_of(ranges_m, earlier):
    """`earlier` has the scans before it by their age in seconds, the oldest first."""
    return Scene(matcher(), sample(ranges_m), [sample(m, -age) for age, m in earlier.items()])


def after(scans, **place):
    """A monitor that has believed these scans, by their times, all from one place."""
    (_, first_m), *others = scans.items()
    monitor = Monitored(first_m, **place)
    assert not any(monitor.doubt(m, seconds, steady=False, **place) for seconds, m in others)
    return monitor


def beams_of(kept):
    return np.flatnonzero(np.isfinite(kept.ranges_m)).tolist()


@pytest.mark.parametrize(
    ("beams", "seems", "sure"),
    [
        ([9], False, False),
        ([9, 10], True, False),
        ([9, 10, 11], True, True),
        ([9, 19, 29], True, False),
    ],
)
def test_movers_show_as_returns_where_a_scan_saw_through(beams, seems, sure):
    scene = scene_of(only(beams), {0.5: only(beams), 0.25: NOTHING})
    assert (scene.may_have_movers, scene.has_movers) == (seems, sure)


@pytest.mark.parametrize(
    ("age_s", "range_m", "moved"), [(0.59, 1.92, True), (0.61, 1.92, False), (0.59, 1.922, False)]
)
def test_they_have_to_have_moved_lately_and_by_more_than_noise(age_s, range_m, moved):
    scene = scene_of(ring(range_m), {age_s: ring(2)})
    assert (scene.may_have_movers, scene.has_movers) == (moved, moved)


@pytest.mark.parametrize(
    ("seen_s", "stood"),
    [
        ((0.21, 0.41), True),
        ((0.39, 0.59), True),
        ((0.19, 0.41), False),
        ((0.21, 0.39), False),
        ((0.41, 0.59), False),
    ],
)
def test_a_thing_has_stood_if_it_was_there_in_both_spans_of_time(seen_s, stood):
    pole_m, ages_s = only([9, 10, 11]), (0.59, 0.41, 0.39, 0.21, 0.19)
    scene = scene_of(pole_m, {age: pole_m if age in seen_s else NOTHING for age in ages_s})
    assert bool(beams_of(scene.standing)) == stood


@pytest.mark.parametrize(("moves", "first"), [(True, AHEAD - 10), (False, 3)])
def test_with_too_short_a_past_only_walls_have_stood_among_movers(moves, first):
    scene = scene_of(marked(wall(AHEAD, 2), 0), {0.3: marked(wall(AHEAD, 2), int(moves))})
    assert beams_of(scene.standing)[0] == first


@pytest.mark.parametrize(("moves", "firsts"), [(True, [AHEAD - 10, LEFT - 10]), (False, [7, 11])])
def test_among_movers_only_walls_are_compared(moves, firsts):
    scene = scene_of(marked(wall(AHEAD, 2), 0), {0.3: marked(wall(AHEAD, 2), int(moves))})
    then, now = sample(marked(NOTHING, 1)), sample(marked(wall(LEFT, 2), 2))
    assert [beams_of(each)[0] for each in scene.walls_if_crowded(then, now)] == firsts


@pytest.mark.parametrize(
    ("ranges_m", "doubt"),
    [
        (only(range(109), 1), RECEDED),
        (only(range(108), 1), ""),
        (np.minimum(wall(LEFT, 2), wall(RIGHT, 2)), RECEDED),
    ],
)
def test_with_no_past_only_walls_or_a_whole_ring_may_not_recede(ranges_m, doubt):
    assert Monitored(ranges_m).doubt(ranges_m + 0.2, 0.05) == doubt


@pytest.mark.parametrize(
    ("beams", "by_m", "doubt"), [(ALL, 0.72, ""), (ALL, 0.73, RECEDED), (ALL[::3], 0.73, "")]
)
def test_movers_may_recede_unless_they_are_many_and_outrun_a_runner(beams, by_m, doubt):
    monitor = after({0: only(beams, 0.7), 0.125: only(beams, 1)})
    assert monitor.doubt(only(beams, 1 + by_m), 0.25) == doubt


@pytest.mark.parametrize(("poles_m", "doubt"), [(2.2, RECEDED), (2, "")])
def test_what_stood_among_them_may_not(poles_m, doubt):
    def scan(people_m, poles_m=2):
        return np.minimum(only(ALL[::4], people_m), only(ALL[2::16], poles_m))

    monitor = after({0: scan(1), 0.25: scan(1.4), 0.5: scan(1.8)})
    assert monitor.doubt(scan(2, poles_m), 0.625) == doubt


def test_ranges_that_have_grown_stay_in_doubt_until_they_are_back_within_the_limit():
    monitor = Monitored(ring(2))
    assert [monitor.doubt(ring(m), 1) for m in (2.5, 2.11, 2.09)] == [RECEDED, RECEDED, ""]


def in_step(before_m, *, beams=range(20, BEAMS), braked_mps=0.0, noise_m=0.002, lasts=True):
    """Give the doubt when movers, which were `before_m` further, stay as they are to the body."""
    ahead, scan_m = {"velocity": (1, 0, 0, 0)}, marked(only(beams, 1), 3)
    monitor = Monitored(marked(only(beams, 1), 0), **ahead)
    faster = (1 + braked_mps, 0, 0, 0)
    found = [
        monitor.doubt(marked(only(beams, 1 + before_m), 1), 0.125, steady=False, velocity=faster),
        monitor.doubt(marked(only(beams, 1), 2), 0.25, **ahead),
        monitor.doubt(scan_m, 0.375, **ahead),
        lasts and monitor.doubt(scan_m + NOISE_M, 0.5, **ahead),
    ]
    assert not any(found)
    return monitor.driven(scan_m + noise_m, 1.5, 0.5)


@pytest.mark.parametrize(("braked_mps", "most_m"), [(0, 0.026), (0.1, 0.076)])
@pytest.mark.parametrize(("over_m", "doubt"), [(-0.0005, ""), (0.0005, FROZEN)])
def test_movers_may_keep_pace_unless_they_fell_into_step_at_once(braked_mps, most_m, over_m, doubt):
    assert in_step(most_m + over_m, braked_mps=braked_mps) == doubt


@pytest.mark.parametrize(
    ("how", "doubt"),
    [
        ({"lasts": False}, ""),
        ({"beams": range(40, 61)}, ""),
        ({"beams": range(40, 62)}, FROZEN),
        ({"noise_m": 0.039}, FROZEN),
        ({"noise_m": 0.041}, ""),
    ],
)
def test_that_has_to_last_and_to_be_several_things_that_change_only_by_noise(how, doubt):
    assert in_step(0.2, **how) == doubt


@pytest.mark.parametrize(
    ("stood", "came", "doubt"),
    [
        ([30, 40, 115], [], ""),
        ([30, 40, 50], [], FROZEN),
        ([30, 40, 50], [70, 80, 90], ""),
        ([30, 40, 50, 60], [70, 80, 115], FROZEN),
    ],
)
def test_or_most_misfits_have_to_be_on_what_stood_and_more_than_five(stood, came, doubt):
    """Each pole is a misfit in both scans, but one at the seam only in one."""
    poles_m, scan_m = only(stood), only([*stood, *came])
    monitor = after({0: marked(poles_m, 0), 0.25: marked(poles_m, 1), 0.5: scan_m})
    turned = {"yaw": 5 * STEP_RAD, "velocity": (0, 0, 0, 1)}
    assert monitor.doubt(scan_m + NOISE_M, 1.5, **turned) == doubt


@pytest.mark.parametrize(("yaw", "doubt"), [(0.024, ""), (0.026, FROZEN)])
def test_a_heading_that_only_wavers_is_no_turn(yaw, doubt):
    scan_m, turned = only([30, 60, 90], 20), {"yaw": yaw, "velocity": (0, 0, 0, 1)}
    assert Monitored(scan_m, step=0.002).doubt(scan_m + NOISE_M, 1, step=0.002, **turned) == doubt


@pytest.mark.parametrize(("yaw", "doubt"), [(1.99, FROZEN), (2.01, "")])
def test_where_the_scan_has_cause_to_stay_the_same_drift_does_not_add_up(yaw, doubt):
    monitor, turning = Monitored(ring(2)), {"yaw": yaw, "velocity": (0, 0, 0, 2)}
    assert monitor.doubt(ring(2.001), 1, x=0.04, **turning) == ""
    assert monitor.doubt(ring(2.002), 2, x=0.08, **turning) == doubt


@pytest.mark.parametrize(
    ("ranges_m", "doubt"),
    [
        pytest.param(only(range(50, 70), 1), "", id="a person"),
        pytest.param(ring(1.76), "", id="a group"),
        pytest.param(ring(1.78), EMPTY, id="a crowd"),
        pytest.param(only([*range(28, 33), *range(88, 93)], 3), "", id="two far apart"),
        pytest.param(wall(AHEAD, 2), EMPTY, id="a wall"),
    ],
)
def test_among_movers_only_a_wall_or_a_whole_crowd_is_missed(ranges_m, doubt):
    monitor = after({0: marked(ranges_m, 0), 0.125: marked(ranges_m, 1)})
    assert monitor.doubt(NOTHING, 0.25) == doubt


@pytest.mark.parametrize(("pace_m", "doubt"), [(0, EMPTY), (0.3, "")])
def test_a_crowd_that_was_moving_is_not_waited_for(pace_m, doubt):
    monitor = after({n / 4: marked(ring(1.8 + (2 - n) * pace_m), n) for n in range(3)})
    assert [monitor.doubt(NOTHING, seconds) for seconds in (1, 6)] == [EMPTY, doubt]
