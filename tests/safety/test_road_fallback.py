"""The figures that the duties go by, and how the car is taken to go on after a command."""

import math

import numpy as np
import pytest
from pytest import approx

from safety.roads import CAR, rules, view
from twinpilot.domains.highway.road import BRAKE, FASTER, KEEP, LEFT, SLOWER
from twinpilot.domains.highway.rss import duties
from twinpilot.domains.highway.rss.rules import (
    acceleration_toward,
    as_measured,
    following_gap_m,
    rules_from,
    target_after,
)
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.runtime.types import with_measured


def test_the_rules_are_the_settings_and_a_drive_has_no_limit_unless_one_is_declared():
    traffic = (9, 3, 1, 4.5, 21, 24)
    declared, bare = (rules_from(HighwaySettings(**block)) for block in (CAR, {}))
    assert declared == (0, 30, 2, 0.2, BRAKE, 2.5, 6, 4, 2, 200, 8, *traffic)
    assert bare == (20, 30, 5, 1, SLOWER, 100, 100, 0, 0.5, 200, 12, *traffic)


def test_a_measured_braking_takes_the_place_of_the_declared_one():
    assert as_measured(rules(), {}) == rules()
    assert as_measured(rules(), with_measured({}, (3.5,))) == rules(braking_mps2=3.5)


def test_a_move_steps_from_the_present_speed_or_leaves_the_target_alone():
    moves = (FASTER, SLOWER, BRAKE, KEEP, LEFT)
    assert [target_after(rules(), 20.0, 10.4, move) for move in moves] == [12, 8, 0, 20, 20]


def test_the_car_follows_its_target_with_a_lag_and_within_its_limits():
    pushes = [acceleration_toward(rules(), 10.0, target) for target in (10.6, 9.4, 30.0, 0.0)]
    assert pushes == approx([1, -1, 2.5, -6])


@pytest.mark.parametrize(
    ("follower", "speed", "gap_m"),
    [(12.0, 3.0, 2 + 18 + 15), (3.0, 12.0, 2), (0.0, 0.0, 2), (-30.0, 0.0, 2)],
)
def test_a_follower_needs_the_margin_and_room_to_respond_and_to_slow(follower, speed, gap_m):
    assert following_gap_m(rules(their_response_s=1.5), follower, speed) == approx(gap_m)


def fallback(speed, *commands, ticks_on=0, limits=(), **changes):
    seen = view(speed=speed, limits=limits)
    return duties.fallback(rules(**changes), seen, np.array(commands, float), ticks_on)


def test_after_its_commands_the_car_brakes_until_it_has_all_but_stopped():
    """It loses 0.5 m/s a step down to 3 m/s, and from there a sixth, over 3 m/s times its lag."""
    times, travels, speeds = fallback(10, (10, 0.1 + 0.2), braking_mps2=5)
    assert times == approx(np.arange(38) / 10)
    assert speeds[:19] == approx([10, 10, 10, *np.arange(10, 2.9, -0.5), 2.5])
    assert travels[:6] == approx([0, 1, 2, 3, 4, 4.95])
    assert travels[-1] == approx(3 + 9.45 + 1.8)


def test_each_command_lasts_its_time_and_a_step_counts_at_its_higher_speed():
    times, travels, speeds = fallback(10, (0, 0), (30, 0.16), (0, 0.05))[:, :4]
    assert times == approx([0, 0.08, 0.16, 0.21])
    assert speeds == approx([10, 10.2, 10.4, 10.1])
    assert travels == approx([0, 0.816, 1.648, 2.168])


def test_a_car_that_rolls_back_counts_as_standing():
    assert fallback(-1, (0, 0.1)).tolist() == [[0, 0.1], [0, 0], [0, 0]]


@pytest.mark.parametrize(("speed", "steps"), [(0.1, 0), (0.11, 2)])
def test_a_tenth_of_a_metre_a_second_is_as_good_as_rest(speed, steps):
    drive = fallback(speed, (0, 0))
    assert (drive.shape[1] - 1, drive[duties.TRAVEL, -1]) == (steps, approx(0.6 * speed))


@pytest.mark.parametrize("speed", [20, 19])
def test_a_car_that_cannot_stop_drives_on_to_the_horizon(speed):
    drive = fallback(speed, (speed, 0.0625), min_speed_mps=20, period_s=0.0625, horizon_s=2)
    assert drive[duties.TIME, -1] == 2
    assert drive[duties.TRAVEL, -1] == approx(40 if speed == 20 else 39.42, abs=0.01)


def test_a_fallback_that_would_never_end_is_cut_short():
    drive = fallback(10, (10, 500), (10, 1))
    assert drive.shape == (3, 1000)
    assert drive[:, -1] == approx([99.9, 999 + 6, 10])


@pytest.mark.parametrize(
    ("limits", "speed"),
    [
        ((), 10.5),
        ([(0, 11.5)], 10.5),
        ([(0, 11.4)], 10),
        ([(26.1, 5)], 10.5),
        ([(25.9, 5)], 10),
        ([(0, 5), (1.9, 30)], 10.5),
        ([(0, 5), (2.1, 30)], 10),
    ],
)
def test_to_clear_a_junction_it_speeds_up_unless_a_limit_within_two_seconds_forbids(limits, speed):
    """The tick begins 2 m on, and would ask for 12 m/s."""
    drive = fallback(10, (0, 0), (10, 0.1), (10, 0.1), ticks_on=1, limits=limits)
    assert drive[duties.SPEED, 4:6] == approx([speed, speed - 0.6])


def test_where_it_may_not_speed_up_it_keeps_to_its_last_command():
    drive = fallback(10, (30, 0), (30, 0), (0, 0.1), ticks_on=1, limits=[(0, 5)])
    assert drive[duties.SPEED, 3] == approx(8.2)


def test_the_top_speed_of_a_stretch_is_the_lowest_on_it():
    seen = view(limits=[(10, 20), (20, 5), (30, 25)])
    stretches = [(0.0, 9.0), (0.0, 11.0), (11.0, 35.0), (31.0, 35.0)]
    assert [duties.top_speed_mps(seen, *each) for each in stretches] == [math.inf, 20, 5, 25]
