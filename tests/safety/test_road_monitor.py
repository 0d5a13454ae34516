"""The readings on any road against each other, and against the commands."""

import numpy as np
import pytest
from pytest import approx

from safety.roads import STRAIGHT, table
from twinpilot.domains.highway import monitor as shared
from twinpilot.domains.highway.monitor import LANE, ODOMETRY, RELATIVE, SPEED, TRACKS
from twinpilot.domains.highway.rss.monitor import BRAKES, RssMonitor


class Watch:
    """Shows a monitor one state each period. With the usual one, each ends a stretch."""

    def __init__(self, *rows, period=0.5, delay=0.0, measured=(), **changes):
        self.monitor = RssMonitor(STRAIGHT.envelope(period=period, **changes), delay, measured)
        self.period, self.now, self.cars = period, 10.0, table(*rows)[:, :4]
        assert self.monitor.check({"cars": self.cars}, [], self.now, self.now) == ""

    def see(self, *rows, sent=(), after=None):
        self.now += self.period if after is None else after
        self.cars = table(*rows)[:, :4]
        return self.monitor.check({"cars": self.cars}, sent, self.now, self.now)

    def drive(self, *speeds, told=(1, 20), sent=None, sideways=0.0):
        """Take the car alone to each speed in turn, and return what the monitor says each time."""
        said = []
        for speed in speeds:
            x, y, before, _ = self.cars[0]
            row = x + (before + speed) / 2 * self.period, y + sideways * self.period, speed
            said.append(self.see(row, sent=[(0.0, told)] if sent is None else sent))
        return said


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [(14.375, 0, ""), (14.4, 0, ODOMETRY), (5.6, 0, ODOMETRY), (10, 4.4, ODOMETRY)],
)
def test_the_car_may_miss_its_place_by_three_tenths_of_the_way_and_some_noise(x, y, cause):
    """Its mean velocity leads 10 m on, and noise may add 1.375 m in half a second."""
    assert Watch((100, -8, 16)).see((100 + x, y - 8, 24)) == cause


def test_stretches_last_half_a_second_and_each_begins_where_the_last_ended():
    watch = Watch((0, 0, 20), period=0.25)
    assert [watch.see((x, 0, 20)) for x in (55, 60, 65, 70)] == ["", ODOMETRY, ODOMETRY, ""]


def test_readings_that_are_changed_in_place_do_not_change_what_is_remembered():
    watch = Watch((0, 0, 20))
    watch.cars[0, 0] = 90
    assert watch.see((10, 0, 20)) == ""


@pytest.mark.parametrize(("after", "cause"), [(0, ""), (0.1, ODOMETRY), (2.4, ODOMETRY), (2.5, "")])
def test_a_stretch_of_no_time_or_too_long_says_nothing(after, cause):
    assert Watch((0, 0, 20)).see((500, 0, 20), after=after) == cause


@pytest.mark.parametrize(("after", "x"), [(2, 40), (2, 10), (0.01, 10), (0.01, 0.2), (0.8, 9)])
def test_time_goes_by_the_stamps_or_by_the_count_whichever_fits(after, x):
    assert Watch((0, 0, 20), (50, 0)).see((x, 0, 20), (50, 0), after=after) == ""


def test_where_both_fit_it_goes_by_the_stamps():
    watch = Watch((0, -4, 20), measured=(1.0,))
    watch.see((9.5, -4, 19), sent=[(0, (1, 0))], after=0.4)
    assert watch.monitor.measured == approx((2.5,))


def traffic(stretch, lost, found, speed=20):
    """The car does 20 m/s, with a parked one at the edge of its sight. The lost change sides."""
    moving = [
        (1000 + 20 * n + speed * stretch / 2, 500 + 10 * (n < lost) * (-1) ** stretch, speed)
        for n in range(lost + found)
    ]
    return (950 + 10 * stretch, 500, 20), *moving, (1300, 500)


@pytest.mark.parametrize(
    ("lost", "found", "speed", "cause"),
    [(2, 0, 20, ""), (3, 2, 20, TRACKS), (3, 3, 20, ""), (3, 0, 2, ""), (3, 0, 2.1, TRACKS)],
)
def test_three_moving_cars_have_to_be_lost_and_more_than_are_found(lost, found, speed, cause):
    assert Watch(*traffic(0, lost, found, speed)).see(*traffic(1, lost, found, speed)) == cause


def test_losses_add_up_until_a_stretch_has_none():
    watch = Watch(*traffic(0, 1, 0))
    assert [watch.see(*traffic(n, 1, 0)) for n in (1, 2, 3)] == ["", "", TRACKS]
    assert watch.see((990, 500, 20), (1040, 490, 20), (1300, 500)) == ""
    assert [watch.see(*traffic(n, 1, 0)) for n in (6, 8)] == [ODOMETRY, ODOMETRY]
    watch = Watch(*traffic(0, 0, 1))
    assert [watch.see(*traffic(n, int(n > 1), int(n < 2))) for n in (1, 2, 3)] == [""] * 3


@pytest.mark.parametrize(("missed", "cause"), [(4.375, ""), (4.4, TRACKS)])
def test_another_car_may_miss_its_place_by_as_much(missed, cause):
    before, after = ([(x + on, 0, 20) for x in (30, 60, 90)] for on in (0, 10 + missed))
    assert Watch((0, 0, 20), *before).see((10, 0, 20), *after, (200, 0)) == cause


@pytest.mark.parametrize(("farthest", "cause"), [(50, ""), (50.1, TRACKS)])
def test_cars_may_leave_the_sight(farthest, cause):
    watch = Watch((100, -8, 20), (130, 32, 20), (140, 22, 20), (150, -8, 20))
    assert watch.see((110, -8, 20), (110 - farthest, -8)) == cause


@pytest.mark.parametrize(("road", "cause"), [("straight", RELATIVE), ("merge", "")])
def test_only_on_the_straight_road_can_cars_be_seen_to_be_relative(road, cause):
    watch = Watch((100, 0, 20), (10, 0, -3), road=road)
    assert watch.see((110, 0, 20), (8.5, 0, -3)) == cause


@pytest.mark.parametrize(
    ("speeds", "cause"),
    [
        ((22, 22, 22, 22), ""),
        ((22.1, 22.1, 22.1, 22.1), SPEED),
        ((23, 22.91, 22.82, 22.73), SPEED),
        ((23, 22.89, 22.78, 22.67), ""),
        ((9, 9, 9, 9), ""),
    ],
)
def test_a_car_that_stays_too_fast_for_a_period_and_a_second_is_named(speeds, cause):
    assert Watch((0, -4, speeds[0])).drive(*speeds[1:]) == ["", "", cause]


def test_slowing_by_a_fifth_of_a_metre_a_second_each_second_is_an_answer():
    assert Watch((0, -4, 23), period=1.25).drive(22.75, 22.5) == ["", ""]


def test_once_it_obeys_it_is_cleared_and_has_the_whole_patience_again():
    said = Watch((0, -4, 23)).drive(23, 23, 23, 22.5, 22.5, 22.5, 22.5)
    assert said == ["", "", SPEED, "", "", "", SPEED]


@pytest.mark.parametrize(
    ("y", "speed", "sideways", "cause"),
    [
        (-2, 20, 0, ""),
        (-1.9, 20, 0, LANE),
        (0, 10, 0, ""),
        (0, 10.1, 0, LANE),
        (0, 20, -0.09, LANE),
        (0, 20, -0.11, ""),
    ],
)
def test_a_car_that_could_steer_and_does_not_near_its_lane_is_named(y, speed, sideways, cause):
    assert Watch((0, y, speed)).drive(speed, speed, speed, sideways=sideways) == ["", "", cause]


@pytest.mark.parametrize(
    ("sent", "delay", "cause"),
    [
        pytest.param([], 0, "", id="none"),
        pytest.param([(10, (1, 20))], 0, SPEED, id="as the stretch began"),
        pytest.param([(10.1, (1, 20))], 0, "", id="during it"),
        pytest.param([(9.75, (1, 20))], 0.25, SPEED, id="in time for it"),
        pytest.param([(9.8, (1, 20))], 0.25, "", id="too late for it"),
        pytest.param([(8, (1, 30)), (9, (1, 30)), (10, (1, 20))], 0, SPEED, id="the last before"),
        pytest.param([(9, (1, 20)), (10, (1, 30)), (10, (1, 20))], 0, SPEED, id="of two at once"),
        pytest.param([(9, (1, 20)), (9.8, (1, 30))], 0.25, "", id="with a faster one"),
        pytest.param([(9, (2, 30)), (10.1, (2, 30))], 0, LANE, id="to one lane"),
        pytest.param([(9, (2, 30)), (10.1, (0, 30))], 0, "", id="to two"),
    ],
)
def test_only_what_was_commanded_throughout_a_stretch_can_be_ignored(sent, delay, cause):
    watch = Watch((0, -4, 23), delay=delay)
    assert watch.see((46, -4, 23), sent=sent, after=2) == cause


def test_weak_brakes_are_measured_by_the_better_of_two_stretches_and_told_once():
    watch = Watch((0, -4, 30))
    watch.drive(28.5, told=(1, 0))
    assert (watch.monitor.measured, watch.monitor.findings) == ((), ())
    for speed, measured in [(27.5, (3,)), (26.5, (2,)), (23.5, ())]:
        assert watch.drive(speed, told=(1, 0)) == [""]
        assert (watch.monitor.measured, watch.monitor.findings) == (measured, (BRAKES.format(3),))


@pytest.mark.parametrize(
    ("braking", "measured"), [(4.5, ()), (4.25, (4.25,)), (0.5, (1,)), (-1, (1,))]
)
def test_brakes_are_weak_below_nine_tenths_and_never_taken_for_nothing(braking, measured):
    watch = Watch((0, -4, 20), braking=5.0)
    watch.drive(20 - braking / 2, 20 - braking, told=(1, 0))
    assert watch.monitor.measured == approx(measured)


@pytest.mark.parametrize(("told", "measured"), [(15, ()), (14.9, (2,))])
def test_they_are_judged_only_while_the_lag_would_ask_for_all_of_them(told, measured):
    watch = Watch((0, -4, 20), braking=5.0)
    watch.drive(19, 18, told=(1, told))
    assert watch.monitor.measured == measured


def test_what_was_measured_is_kept_for_the_next_episode():
    watch = Watch((0, -4, 20), measured=(3.0,))
    assert watch.monitor.measured == (3,)
    watch.drive(19, told=(1, 0))
    assert watch.monitor.measured == (3,)


def test_a_sound_drive_round_a_bend_raises_nothing():
    def on_ring(angle):
        return 20 * np.cos(angle), 20 * np.sin(angle), -10 * np.sin(angle), 10 * np.cos(angle)

    watch = Watch(*map(on_ring, range(5)), period=2.0, road="roundabout")
    assert not any(watch.see(*map(on_ring, range(n, n + 5))) for n in range(1, 5))


def test_it_goes_by_the_figures_that_it_shares_with_the_other_envelopes_monitor():
    def ignores(y, speed, slowing=0.0, nearing=0.0):
        speeds = (speed - slowing * n / 2 for n in (1, 2, 3))
        return bool(Watch((0, y, speed)).drive(*speeds, sideways=-nearing)[-1])

    def loses(count):
        return bool(Watch(*traffic(0, count, 0)).see(*traffic(1, count, 0)))

    def judges(period, after):
        return bool(Watch((0, 0, 20), period=period).see((500, 0, 20), after=after))

    def tires(after):
        return bool(Watch((0, -4, 23)).see((23 * after, -4, 23), sent=[(0, (1, 20))], after=after))

    for figure, is_over in [
        (shared.OFF_LANE_M, lambda m: ignores(m - 4, 20)),
        (shared.OFF_SPEED_MPS, lambda mps: ignores(-4, 20 + mps)),
        (shared.STEERABLE_MPS, lambda mps: ignores(0, mps)),
        (shared.ANSWER_MPS, lambda mps: not ignores(0, 20, nearing=mps)),
        (shared.ANSWER_MPS2, lambda mps2: not ignores(-4, 23, slowing=mps2)),
        (shared.LOST_CARS, lambda count: loses(int(count))),
        (shared.SHORTEST_S, lambda s: judges(s, 1)),
        (shared.LONGEST_S, lambda s: not judges(1, s)),
        (shared.PATIENCE_S, lambda s: tires(0.5 + s)),
    ]:
        assert [is_over(figure - 0.01), is_over(figure + 0.01)] == [False, True], figure


@pytest.mark.parametrize(
    ("other", "looks"),
    [
        ((99, 200, 9.9, 30), True),
        ((100, 0, 0), False),
        ((90, 0, 10), False),
        ((90, 0, -10), False),
    ],
)
def test_relative_cars_are_all_behind_and_under_half_as_fast(other, looks):
    assert shared.looks_relative(table((100, 0, 20), (50, 0, -3), other)[:, :4]) == looks


@pytest.mark.parametrize(("vx", "looks"), [(-2, False), (-2.1, True)])
def test_and_one_of_them_goes_backward(vx, looks):
    assert shared.looks_relative(table((100, 0, 20), (50, 0, vx))[:, :4]) == looks
