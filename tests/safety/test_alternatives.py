"""What navigation's gate tries in place of an unsafe command, and in which order."""

import math

import numpy as np
import pytest

from twinpilot.domains.navigation.model.body import Motion, body_from
from twinpilot.domains.navigation.safety.alternatives import (
    alternatives,
    alternatives_among_movers,
    slower,
)
from twinpilot.domains.navigation.settings import NavigationSettings

# With this braking, speeds are tried 0.3 m/s apart.
ROVER, CAR, DRONE = (
    body_from(NavigationSettings(body=name, braking=5)) for name in ("rover", "racecar", "uav")
)


def tried(body, wanted, forward=0.0, left=0.0, turn=0.0):
    motion = Motion(0.0, 0.0, 0.0, 0.0, float(forward), float(left), 0.0, turn)
    drives = np.array(alternatives(body, motion, tuple(map(float, wanted)))).round(9)
    if body is not DRONE:
        assert not drives[:, 1:3].any()
    return list(map(tuple, drives if body is DRONE else drives[:, [0, 3]]))


def test_slower_keeps_the_curve():
    assert slower(ROVER, (2.0, 0.0, 0.0, 1.0), 0.5) == (0.5, 0, 0, 0.25)
    assert slower(CAR, (-2.0, 0.0, 0.0, 0.3), 0.5) == (-0.5, 0, 0, 0.3)
    assert slower(DRONE, (3.0, 4.0, 1.0, 2.0), 2.5) == (1.5, 2, 1, 2)


@pytest.mark.parametrize("way", [1, -1])
def test_a_rover_slows_straightens_turns_on_the_spot_stops_and_last_of_all_swerves(way):
    slowing = [(1.3, 0.65), (1.0, 0.5), (0.7, 0.35), (0.5, 0.25), (0.1, 0.05)]
    expected = [*slowing, (0.7, 1), (0.7, 0), (0, 1), (0, 0.25), (0, 0), (0.1, 1.5), (0.1, -1.5)]
    drives = tried(ROVER, (2 * way, 0, 0, 1), forward=way, turn=0.2)
    assert drives == [(speed * way, turn) for speed, turn in expected]


def test_a_car_tries_its_wheels_as_they_are_and_stops_with_them_so():
    slowing = [(speed, 0.3) for speed in (2.0, 1.7, 1.0, 0.1)]
    expected = [*slowing, (1.7, 0.15), (1.7, 0), (0, 0.15), (0.1, 0.2), (0.1, -0.2)]
    assert tried(CAR, (2.3, 0, 0, 0.3), forward=2, turn=0.15) == expected


def test_a_drone_levels_off_slows_climbs_on_the_spot_and_hovers():
    slowing = [(0.6 * speed, 0.8 * speed, 0, 2) for speed in (2.5, 0.8, 0.5, 0.2, 0.1)]
    expected = [*slowing, (0, 0, 0.9, 2), (0, 0, 0.3, 2), (0, 0, 0, 2), (0, 0, 0, 0)]
    drives = tried(DRONE, (1.5, 2, 0.9, 2), forward=0.3, left=0.4, turn=1.0)
    assert np.array(drives) == pytest.approx(np.array(expected))


def test_nothing_is_faster_than_what_was_wanted():
    assert max(speed for speed, _ in tried(ROVER, (0.4, 0, 0, 1), forward=2)) == 0.4
    assert max(speed for speed, _ in tried(ROVER, (0, 0, 0, 1))) == 0


@pytest.mark.parametrize(
    ("wanted", "now", "offered"),
    [(2, 0.79, True), (2, 0.8, False), (-0.11, 0, True), (0.1, 0, False)],
)
def test_setting_off_it_may_go_straight_at_the_speed_wanted(wanted, now, offered):
    drives = tried(ROVER, (wanted, 0, 0, 1), forward=now)
    assert ((wanted, 0) in drives[: drives.index((0, 1)) - 2]) is offered


@pytest.mark.parametrize(("now", "last"), [(0.1, (0, 0)), (0.11, (0.1, -1.5))])
def test_only_a_body_that_is_moving_swerves(now, last):
    assert tried(ROVER, (2, 0, 0, 1), forward=now)[-1] == last


def dodges(body, wanted, forward):
    """Give all that is tried among movers, and the part of it that is not tried otherwise."""
    motion = Motion(0.0, 0.0, 0.0, 0.0, forward, 0.0, 0.0, 0.0)
    drives = alternatives_among_movers(body, motion, wanted)
    added = list(drives)
    for drive in alternatives(body, motion, wanted):
        added.remove(drive)
    return drives, np.array(sorted(map(tuple, np.round(added, 9))))


@pytest.mark.parametrize(("forward", "onward"), [(1.0, 1.0), (0.0, 0.25)])
def test_among_movers_wheels_also_spurt_keep_on_or_back_off_at_any_turn(forward, onward):
    expected = [(speed, 0, 0, turn) for speed in (-0.5, onward, 2) for turn in (-3, 0, 0.7, 3)]
    assert dodges(ROVER, (1.5, 0.0, 0.0, 0.7), forward)[1] == pytest.approx(np.array(expected))


def test_among_movers_a_drone_also_goes_eight_ways_at_two_speeds_and_keeps_its_height():
    ways = np.outer((3.5, 3.5 / 3), (0.6 + 0.8j) * np.exp(0.25j * math.pi * np.arange(8))).ravel()
    expected = sorted((way.real, way.imag, 0, 0.7) for way in ways)
    assert dodges(DRONE, (1.2, 1.6, 0.9, 0.7), 1.0)[1] == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("body", "wanted", "top_mps", "turn_span"),
    [
        (ROVER, (1.5, 0.0, 0.0, 0.7), 2, 6),
        (DRONE, (1.2, 1.6, 0.9, 0.7), 3.5, 4),
        (DRONE, (0.0, 0.0, 0.9, 0.7), 3.5, 4),
    ],
)
def test_among_movers_the_least_change_comes_first(body, wanted, top_mps, turn_span):
    forward, left, up, turn = np.abs(np.array(dodges(body, wanted, 1.0)[0]) - wanted).T
    changes = (np.hypot(forward, left) + up) / top_mps + turn / turn_span
    assert (np.diff(changes) > -1e-9).all()


def test_of_two_swerves_that_differ_as_much_the_left_one_comes_first():
    drives, _ = dodges(ROVER, (2.0, 0.0, 0.0, 0.0), 1.0)
    assert drives.index((2, 0, 0, 3)) < drives.index((2, 0, 0, -3))
