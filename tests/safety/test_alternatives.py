"""What navigation's gate tries in place of an unsafe command, and in which order."""

import numpy as np
import pytest

from twinpilot.domains.navigation.model.body import Motion, body_from
from twinpilot.domains.navigation.safety.alternatives import alternatives, slower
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
