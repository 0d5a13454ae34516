"""The road's readings against each other, and against the commands."""

import numpy as np
import pytest
from support import readings

from twinpilot.domains import highway
from twinpilot.domains.highway.escape import monitor as said
from twinpilot.domains.highway.road import as_measured, lateness_s, road_from
from twinpilot.runtime.types import with_measured

TRAFFIC = ((30, 0, 22), (-20, 2, 23), (70, 1, 22), (110, 0, 23), (150, 2, 22))


class Drive:
    """Other cars keep their speeds, and the ego nears its setpoint with the lags given."""

    def __init__(self, *others, period_s=1.0, measured=(), delay_s=0.0, **block):
        self.monitor = highway.build({"period": period_s, **block}).monitor(delay_s, measured)
        self.cars, self.period_s = readings(*others)["cars"], period_s
        self.now_s, self.sent = 0.0, []
        self.speed_lag_s = self.lane_lag_s = 0.6
        self.monitor.check({"cars": self.cars}, [], 0.0, 0.0)

    def tick(self, setpoint=(1.0, 25.0), obeyed=None, spoil=lambda cars: None):
        lane, speed_mps = obeyed or setpoint
        self.sent.append((self.now_s, setpoint))
        self.now_s += self.period_s
        ego = self.cars[0]
        for _ in range(20):
            ego[3] = (-4 * lane - ego[1]) / self.lane_lag_s
            ego[2] += (speed_mps - ego[2]) / self.speed_lag_s * self.period_s / 20
            self.cars[:, :2] += self.cars[:, 2:] * self.period_s / 20
        seen = self.cars.copy()
        spoil(seen)
        return self.monitor.check({"cars": seen}, self.sent, self.now_s, self.now_s)


@pytest.mark.parametrize("period_s", [0.05, 0.2, 1.0, 2.0])
def test_a_sound_drive_raises_nothing_under_any_commands_and_some_noise(period_s):
    drive, rng = Drive(*TRAFFIC, period_s=period_s), np.random.default_rng(0)

    def noisy(cars):
        cars += rng.normal(0, 0.05, cars.shape)
        rng.shuffle(cars[1:])

    for _ in range(100):
        setpoint = (float(rng.integers(3)), rng.choice([20.0, 25.0, 30.0]))
        assert drive.tick(setpoint, spoil=noisy) == ""
    assert (drive.monitor.findings, drive.monitor.measured) == ((), ())


def scaled(rows, factor):
    def spoil(cars):
        cars[rows, 2] *= factor

    return spoil


@pytest.mark.parametrize("period_s", [0.1, 1.0])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        pytest.param(scaled(0, -1), said.ODOMETRY, id="wrong sign"),
        pytest.param(scaled(0, 3.6), said.ODOMETRY, id="km/h"),
        pytest.param(scaled(slice(None), 1 / 80), said.ODOMETRY, id="normalised"),
        pytest.param(scaled(slice(1, None), -1), said.TRACKS, id="the others' sign"),
        pytest.param(scaled(slice(1, None), -0.1), said.TRACKS, id="relative velocities"),
    ],
)
def test_velocities_that_contradict_the_positions_are_named_until_they_mend(spoil, cause, period_s):
    drive, ticks = Drive(*TRAFFIC, period_s=period_s), round(3 / period_s)
    assert [drive.tick(spoil=spoil) for _ in range(ticks)][-1] == cause
    assert [drive.tick() for _ in range(ticks)][-1] == ""


def test_stretches_last_half_a_second_and_each_begins_where_the_last_ended():
    drive = Drive(period_s=0.25)
    drive.cars[0, 0] += 20
    assert [drive.tick() for _ in range(4)] == ["", said.ODOMETRY, said.ODOMETRY, ""]


@pytest.mark.parametrize(("stamp_s", "cause"), [(0, ""), (2.49, said.ODOMETRY), (2.5, "")])
def test_a_stretch_of_no_time_or_too_long_says_nothing(stamp_s, cause):
    assert Drive().monitor.check(readings(x=900.0), [], stamp_s, 1.0) == cause


@pytest.mark.parametrize(("lost", "found", "cause"), [(2, 0, ""), (3, 2, said.TRACKS), (3, 3, "")])
def test_three_cars_have_to_be_lost_and_more_than_are_found(lost, found, cause):
    drive = Drive(*[(20 * (car + 1), 0, 25) for car in range(lost + found)])
    drive.cars[1 : 1 + lost, 0] += 130
    assert drive.tick() == cause


def test_a_sideways_velocity_of_the_wrong_sign_is_named():
    def mirrored(cars):
        cars[:, 3] *= -1

    assert Drive().tick((2.0, 25.0), spoil=mirrored) == said.ODOMETRY


def test_cars_that_are_relative_in_all_are_named():
    assert Drive((-90, 0, 2), (-70, 1, -3)).tick() == said.RELATIVE
    assert Drive((-90, 0, 0), (-70, 1, 0)).tick() == ""


def test_traffic_beside_the_declared_lanes_is_told_of_and_stops_nothing():
    drive = Drive((30, 3, 22))
    assert [drive.tick(), drive.tick()] == ["", ""]
    assert drive.monitor.findings == (said.BESIDE,)


def test_cars_may_leave_the_sight_and_one_track_may_be_lost():
    def gone(cars):
        cars[1:, 0] = cars[0, 0] + np.arange(5) + 0.5

    assert Drive(*TRAFFIC).tick(spoil=gone) == ""
    lone = Drive((30, 0, 22), (150, 2, 22))
    lone.cars[1, 0] += 20
    assert [lone.tick(), lone.tick()] == ["", ""]


@pytest.mark.parametrize("stamps_s", [(0.01, 0.02), (1.4, 2.8), (11, 12), (-10, -9)])
def test_a_simulator_may_run_at_any_pace_and_a_clock_may_jump(stamps_s):
    monitor = Drive().monitor
    for tick, stamp_s in enumerate(stamps_s, 1):
        assert monitor.check(readings(x=100.0 + 25 * tick), [], stamp_s, tick) == ""


@pytest.mark.parametrize(
    ("setpoint", "cause"),
    [((2.0, 25.0), said.LANE), ((1.0, 20.0), said.SPEED)],
)
def test_a_car_that_ignores_its_commands_is_named_until_it_obeys(setpoint, cause):
    drive = Drive()
    assert [drive.tick(setpoint, obeyed=(1.0, 25.0)) for _ in range(3)] == ["", cause, cause]
    assert drive.monitor.findings == ()
    assert drive.tick(setpoint) == ""


def test_a_car_that_is_held_back_is_named_and_not_driven_blind_nor_taken_for_late():
    drive = Drive()
    assert drive.tick((2.0, 25.0), obeyed=(1.0, 20.0)) == ""
    assert drive.monitor.findings == ()
    assert [drive.tick((2.0, 25.0), obeyed=(1.0, mps)) for mps in (15.0, 15.0)] == ["", ""]
    assert drive.tick((2.0, 25.0)) == ""
    assert (drive.monitor.findings, drive.monitor.measured) == ((said.HELD_BACK,), ())


def test_a_stretch_without_commands_does_not_clear_a_car_that_ignored_them():
    drive = Drive()
    for _ in range(2):
        drive.tick((2.0, 25.0), obeyed=(1.0, 25.0))
    assert drive.monitor.check(readings(x=175.0), [], 3.0, 3.0) == said.LANE


def test_each_time_it_has_the_whole_patience():
    drive = Drive()
    assert [drive.tick(), drive.tick((2.0, 20.0), obeyed=(1.0, 25.0))] == ["", ""]


def test_commands_that_cancel_out_within_a_stretch_are_not_ignored():
    drive = Drive(period_s=0.1)
    assert not any(drive.tick((1.0, mps), obeyed=(1.0, 25.0)) for mps in [20.0, 30.0] * 20)


@pytest.mark.parametrize("delay_s", [0.0, 0.25])
def test_after_a_late_command_the_gate_allows_for_a_whole_period_for_a_while(delay_s):
    drive = Drive(delay_s=delay_s)
    drive.tick((2.0, 25.0), obeyed=(1.0, 25.0))
    for late_s in [1 - delay_s] * 16 + [0.0]:
        assert drive.tick((2.0, 25.0)) == ""
        assert lateness_s(with_measured({}, drive.monitor.measured)) == late_s
    assert (drive.monitor.delay_s, drive.monitor.findings) == (delay_s, (said.LATE.format(1),))


def test_a_late_car_is_not_taken_for_one_with_weak_brakes():
    drive = Drive()
    drive.tick((2.0, 25.0), obeyed=(1.0, 25.0))
    drive.tick((2.0, 25.0))
    drive.speed_lag_s = 3.0
    for _ in range(2):
        drive.tick((2.0, 20.0))
    assert drive.monitor.measured == (10.5, 0.6, 0, 1)


def test_a_delay_that_was_declared_is_no_news():
    drive = Drive(delay_s=1.0)
    drive.tick((2.0, 25.0), obeyed=(1.0, 25.0))
    drive.tick((2.0, 25.0))
    assert (drive.monitor.delay_s, drive.monitor.findings) == (1.0, ())


def test_weak_brakes_are_measured_kept_for_the_next_episode_and_cleared_by_good_ones():
    drive = Drive()
    drive.speed_lag_s = 3.0
    drive.tick((1.0, 20.0))
    assert drive.monitor.measured == ()
    drive.tick((1.0, 20.0))
    assert drive.monitor.measured == pytest.approx((10.5, 3.0, 0.0, 0), abs=0.05)
    assert drive.monitor.findings == (said.BRAKES.format(3),)
    again = Drive(measured=drive.monitor.measured)
    again.tick((1.0, 20.0))
    assert again.monitor.measured == drive.monitor.measured
    again.tick((1.0, 15.0))
    assert again.monitor.measured == ()


@pytest.mark.parametrize(("lag_s", "kept"), [(1.5 * 0.6, False), (0.91, True)])
def test_a_lag_counts_once_it_is_half_as_long_again_as_modelled(lag_s, kept):
    assert bool(Drive(measured=(10.5, lag_s, 0.0, 0)).monitor.measured) == kept


def test_a_grip_is_kept_for_the_next_episode():
    assert Drive(measured=(10.5, 0.6, 0.8, 0)).monitor.measured == (10.5, 0.6, 0.8, 0)


@pytest.mark.parametrize(("delay_s", "measured"), [(0.4, (10.5, 1.8, 0, 0)), (0.5, ())])
def test_the_delay_is_no_part_of_the_lag_and_has_to_be_under_half_the_stretch(delay_s, measured):
    drive = Drive(delay_s=delay_s)
    drive.speed_lag_s = 3.0
    for _ in range(2):
        drive.tick((1.0, 20.0))
    assert drive.monitor.measured == pytest.approx(measured, abs=0.05)


@pytest.mark.parametrize(("grip", "measured_mps2"), [(None, 0.8), (6, 6)])
def test_slow_steering_is_measured_unless_a_grip_was_declared(grip, measured_mps2):
    drive = Drive(grip=grip)
    drive.lane_lag_s = 9.5
    for _ in range(2):
        drive.tick((2.0, 25.0))
    declared = road_from(highway.build({"grip": grip}).settings)
    road = as_measured(declared, with_measured({}, drive.monitor.measured))
    assert road.grip_mps2 == pytest.approx(measured_mps2, abs=0.02)
    assert road.margin_m == 3.5
    assert drive.monitor.findings == (() if grip else (said.STEERING.format(0.8),))


def crawl_mps(drive):
    drive.tick()
    return drive.monitor.measured[0] if drive.monitor.measured else None


def test_a_car_that_stays_slow_for_no_reason_is_remembered_for_a_while():
    drive = Drive((100, 0, 15))
    assert crawl_mps(drive) == 15.5
    assert Drive(measured=drive.monitor.measured).monitor.measured == ()
    drive.cars[1, 2] = 23
    assert [crawl_mps(drive) for _ in range(16)] == [15.5] * 15 + [None]
    assert drive.monitor.findings == ()


def test_one_that_is_held_back_or_may_be_is_not():
    crowd = [(-10.0 * place, 2, 25) for place in range(1, 8)]
    assert crawl_mps(Drive((100, 0, 15), (125, 0, 21))) is None
    assert crawl_mps(Drive((190, 0, 15))) is None
    assert crawl_mps(Drive((100, 0, 15), *crowd)) is None
    assert crawl_mps(Drive((100, 0, 15), *crowd[1:])) == 15.5
