"""When a scan is stuck, or disagrees with the one before."""

import math

import numpy as np
import pytest
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.monitors.scan_monitor import (
    Sample,
    ScanMonitor,
    filled,
    has_returns,
    is_jagged,
    sensor_at,
    shows_rest,
)
from twinpilot.domains.navigation.settings import ScanSettings

RING = ScanSettings(beams=12, fov=math.tau, range=10)
INF, NAN = math.inf, math.nan


def sample(ranges, pose=(0, 0, 0, 0), geometry=(-0.6, 0.1, 0.5, 10)):
    return Sample(list(pose), [], np.array(ranges, float).tobytes(), list(geometry), b"", 0.0)


def monitoring(first, scan=RING):
    monitor = ScanMonitor(scan)
    monitor.believe(first)
    return monitor


def test_a_sensor_is_carried_round_with_the_body():
    readings = Room().readings(1, 2, math.pi / 2)
    scan, heading = RING.model_copy(update={"mount": (3, 4, 1)}), np.exp(1j * (math.pi / 2 + 1))
    assert sensor_at(Sample.of(readings, 0), scan) == pytest.approx((-3 + 5j, heading))
    by_tf = Sample.of(readings | {"scan_origin": np.array([5.0, 7.0])}, 0)
    assert sensor_at(by_tf, scan) == pytest.approx((-6 + 7j, heading))


@pytest.mark.parametrize(
    ("pose", "stuck"),
    [
        ((0.02, 0, 9, 0.02), False),
        ((0.021, 0, 0, 0), True),
        ((0, 0, 0, math.tau + 0.019), False),
        ((0, 0, 0, -0.021), True),
    ],
)
def test_a_repeat_is_stuck_once_the_body_has_moved_more_than_its_noise(pose, stuck):
    ranges, fine = [2, 2, 2, 2, 5, 5, 5, 5], (-0.02, 0.005, 0.5, 10)
    monitor = monitoring(sample(ranges, geometry=fine))
    assert monitor.is_stuck(sample(ranges, pose, fine), moving=True) is stuck


def test_a_stuck_scan_stays_so_until_it_changes():
    monitor, moved = monitoring(sample([3] * 12, (0, 0, 0, 1))), sample([3] * 12, (0.1, 0, 0, 1))
    monitor.believe(moved)
    assert [monitor.is_stuck(moved, moving=moving) for moving in (False, True, False)] == [0, 1, 1]
    assert monitor.is_stuck(sample([3] * 12, (0, 0, 0, 1.1)), moving=True)
    assert not monitor.is_stuck(sample([3] * 12, (0, 0, 0, 1)), moving=True)
    changed = sample([4] * 12, (0.1, 0, 0, 1))
    assert not monitor.is_stuck(changed, moving=True)
    monitor.believe(changed)
    assert monitor.is_stuck(sample([4] * 12, (0.2, 0, 0, 1)), moving=True)


def test_nothing_is_stuck_before_a_scan_is_believed_or_with_no_returns():
    assert not ScanMonitor(RING).is_stuck(sample([3] * 12), moving=True)
    assert not monitoring(sample([INF] * 12)).is_stuck(
        sample([INF] * 12, (1, 0, 0, 0)), moving=True
    )


@pytest.mark.parametrize("upside_down", [False, True])
def test_two_true_scans_from_different_poses_agree(upside_down):
    scan = {"beams": 200, "fov": 3, "mount": (0.2, 0.1, 0.3), "upside_down": upside_down}
    room = Room(things=[wall(3, yaw=1.2), wall(0, 4, yaw=0), pole(9, 9)], scan=scan)
    then, now = (Sample.of(room.readings(*pose), 0) for pose in [(0.5, 1, 0.2), (1, 0.5, 0.5)])
    monitor = ScanMonitor(room.domain.settings.scan)
    assert monitor._astray(now, then, 0.001) == 0
    assert monitor._astray(now._replace(pose=then.pose), then, 0.1) > 0.5


@pytest.mark.parametrize(
    ("before", "after", "range_m", "astray"),
    [
        (2, 4, 1.75, 0),
        (2, 4, 1.74, 1),
        (4, 2, 4.25, 0),
        (4, 2, 4.26, 1),
        (INF, INF, 9.8, 0),
        (INF, INF, 9.7, 1),
        (0, 4, 7, 0),
        (4, NAN, 7, 0),
        (4, 4, 0.5, 0),
        (4, 4, 0.51, 1),
        (4, 4, 10, 0),
    ],
)
def test_a_return_has_to_lie_between_what_the_beams_beside_it_saw(before, after, range_m, astray):
    then = sample([9, before, after, 9], geometry=(-0.15, 0.1, 0.5, 10))
    now = sample([range_m, NAN], geometry=(0, 0.1, 0.5, 10))
    assert ScanMonitor(RING)._astray(now, then, 0.25) == astray


@pytest.mark.parametrize(("bearing", "astray"), [(0.25, 1), (0.35, 0), (-0.05, 0)])
def test_what_was_outside_the_last_scan_is_not_astray(bearing, astray):
    then = sample([9] * 4, geometry=(0, 0.1, 0.5, 10))
    now = sample([2, NAN], geometry=(bearing, 0.1, 0.5, 10))
    assert ScanMonitor(RING)._astray(now, then, 0.25) == astray


def test_what_was_out_of_range_is_not_astray():
    then, now = sample([INF] * 12), sample([9] * 12, (5, 0, 0, 0))
    assert ScanMonitor(RING)._astray(now, then, 0.25) == 0


@pytest.mark.parametrize(("by_m", "count", "disagree"), [(0.31, 4, 0), (0.31, 5, 1), (0.29, 12, 0)])
def test_scans_disagree_if_over_a_third_of_the_returns_are_astray(by_m, count, disagree):
    then = sample([3] * 14, geometry=(-0.65, 0.1, 0.5, 10))
    now = sample([3 + by_m] * count + [3] * (12 - count))
    assert ScanMonitor(RING).disagree(now, then) == disagree


@pytest.mark.parametrize(
    ("steps_m", "jagged"),
    [
        ([0] + [0.31, -0.31] * 3 + [0.31], True),
        ([0, 0.3] + [0.31, -0.31] * 3, False),
        ([1, -1] * 3 + [1, NAN], True),
        ([1, -1] * 3 + [NAN, NAN], False),
        ([1, 0] * 48, True),
        ([1, 0] * 47, False),
    ],
)
def test_a_scan_is_jagged_if_under_a_quarter_of_the_sampled_neighbours_are_near(steps_m, jagged):
    assert is_jagged(sample(np.cumsum([0, *steps_m]))) is jagged


def rests(shifts_m, before_m=2**-30):
    """From so near that no rounding blurs a limit."""
    shifts_m = np.array(shifts_m, float)
    return shows_rest(sample([before_m] * len(shifts_m)), sample(before_m + shifts_m))


@pytest.mark.parametrize(
    ("shifts_m", "rest"),
    [
        ([0.05] * 20 + [INF] * 10, True),
        ([0.051] + [0] * 10 + [INF] * 20, True),
        ([-0.051] * 2 + [0] * 18 + [INF] * 20, False),
        ([0] * 30, False),
        ([INF] * 30, False),
        ([0.01, INF], True),
        ([0.051, INF], False),
        ([0.06, 0.07], True),
    ],
)
def test_a_live_scan_shows_rest_if_under_a_tenth_of_its_returns_have_shifted(shifts_m, rest):
    assert rests(shifts_m) is rest


@pytest.mark.parametrize("at", [0, 20, 60])
@pytest.mark.parametrize(
    ("ways", "rest"),
    [((1, 1, 1), False), ((-1, -1, -1), False), ((1, -1, 1), True), ((1, 1, 0, 1), True)],
)
def test_three_returns_side_by_side_that_shift_the_same_way_show_motion(at, ways, rest):
    assert rests(np.insert(np.zeros(60), at, ways) * 0.051) is rest


@pytest.mark.parametrize(("noise_m", "most_m"), [(0.01, 0.09), (0.04, 0.15)])
@pytest.mark.parametrize("over_m", [-0.001, 0.001])
def test_a_noisy_scan_has_to_shift_further(noise_m, most_m, over_m):
    assert rests([noise_m, -noise_m] * 30 + [most_m + over_m] * 3) is (over_m < 0)


def test_a_scan_of_another_size_shows_no_rest_and_fills_no_gaps():
    then, now = sample([3] * 4), sample([3] * 5)
    assert not shows_rest(then, now)
    assert filled(then, now) == now


def test_only_beams_with_no_return_are_filled():
    gaps = [0, INF, -INF, NAN]
    assert not has_returns(sample(gaps))
    assert has_returns(sample([*gaps, 1]))
    assert filled(sample([*gaps, 1]), sample([2] * 5)) == sample([2, 2, 2, 2, 1])
