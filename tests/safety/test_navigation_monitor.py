"""The navigation monitor's alarms and figures, from odometry that is written out by hand."""

import numpy as np
import pytest
from support.rooms import Room

from twinpilot.domains.navigation.monitors.contradictions import DRIVES_AGAINST, SPEED_OFF, STRAYS
from twinpilot.domains.navigation.monitors.monitor import UNASKED
from twinpilot.domains.navigation.monitors.sensor_monitor import Retries

PERIOD_S = 0.0625  # which floats hold exactly
SECOND = 16  # ticks


class Odometry:
    """A body that goes straight ahead, where there is nothing to see."""

    def __init__(self, body="rover", declared_s=0.0, measured=()):
        room = Room(body, period=PERIOD_S, scan={"beams": 36})
        self.monitor, self.readings = room.domain.monitor(declared_s, measured), room.readings()
        self.x, self.now_s, self.sent = 0.0, 8.0, []

    def run(self, speeds, told=None, said=None):
        """Give each tick's alarm. With `said`, the velocity is that whatever the speed."""
        return [self._tick(speed, told, speed if said is None else said) for speed in speeds]

    def _tick(self, speed, told, said):
        if told is not None:
            self.sent.append((self.now_s, (told, 0.0)))
        self.x, self.now_s = self.x + speed * PERIOD_S, self.now_s + PERIOD_S
        moved = {"pose": np.array([self.x, 0, 0, 0.0]), "velocity": np.array([said, 0, 1, 0.0])}
        return self.monitor.check(self.readings | moved, self.sent, self.now_s, self.now_s)

    def contradict(self):
        assert any(self.run([0.8], said=0.0) == [SPEED_OFF] for _ in range(SECOND))
        return self

    def wait(self):
        """Give the ticks at rest until the alarm clears."""
        return next(tick for tick in range(5 * SECOND) if self.run([0]) == [""])

    def stop_unasked(self):
        self.run([2.0] * 4, told=2.0)
        assert self.run(slowing(2.0, 3.0, 2), told=2.0) == ["", UNASKED]


def slowing(speed, mps2, ticks):
    return [speed - mps2 * PERIOD_S * (tick + 1) for tick in range(ticks)]


def test_each_wait_is_four_times_the_last_up_to_half_a_minute_until_it_is_forgiven():
    retries = Retries(2.0)
    assert [s for s in range(10, 60) if retries.is_due(s)] == [12, 21, 52]
    retries.forgive()
    assert [s for s in range(60, 64) if retries.is_due(s)] == [62]


@pytest.mark.parametrize(("ticks", "wait_s"), [(24, 4), (25, 1)])
def test_a_first_alarm_lasts_a_second_as_does_one_after_three_sound_metres(ticks, wait_s):
    body = Odometry()
    body.run([2.0] * 8)
    assert body.contradict().wait() == SECOND
    assert not any(body.run([2.0] * ticks + [0.0] * SECOND))
    assert body.contradict().wait() == wait_s * SECOND


def test_the_way_during_an_alarm_proves_nothing():
    body = Odometry()
    body.contradict().run([4.0] * SECOND + [0.0] * SECOND)
    assert body.contradict().wait() == 4 * SECOND


def test_the_scan_is_held_against_the_odometry():
    body = Odometry()
    for tick in range(12):
        body.readings["scan"] = np.full(36, 2 + tick / 1e4)
        (alarm,) = body.run([0.8])
    assert alarm.startswith("the scan is frozen while the odometry moves")


@pytest.mark.parametrize("declared_s", [0, 0.25])
def test_a_body_has_its_delay_and_a_second_to_turn_round(declared_s):
    body = Odometry(declared_s=declared_s)
    body.run([-0.4] * 2, told=-0.4)
    alarms = body.run([-0.4] * (SECOND + 6), told=0.4)
    assert alarms.index(DRIVES_AGAINST) == (1 + declared_s) * SECOND


def test_a_stop_that_was_not_asked_for_costs_only_a_short_wait_each_time():
    body = Odometry()
    for _ in range(2):
        body.stop_unasked()
        assert body.wait() == SECOND


def test_any_other_cause_takes_its_place_and_keeps_it():
    body = Odometry()
    body.stop_unasked()
    alarms = body.run([0.0] * 5, said=1.4) + body.run([-1.4] * 8, said=1.4)
    assert list(dict.fromkeys(alarms)) == [UNASKED, SPEED_OFF]


@pytest.mark.parametrize(("said", "measures"), [(None, True), (2.0, False)])
def test_braking_is_not_measured_from_readings_in_doubt(said, measures):
    body = Odometry()
    body.run([2.0 if said is None else 0.0] * 4, said=said)
    body.run(slowing(2.0, 1.0, 9), told=0.0)
    assert bool(body.monitor.measured) == measures


@pytest.mark.parametrize(("speed", "alarm"), [(0.9, ""), (0.8, SPEED_OFF)])
def test_nor_from_the_reading_that_raises_the_doubt(speed, alarm):
    body = Odometry()
    alarms = [body.run([speed], told=0.0, said=said)[0] for said in slowing(2.0, 1.0, 4)]
    assert (alarms, bool(body.monitor.measured)) == (["", "", "", alarm], not alarm)


def test_the_stop_that_was_not_asked_for_is_measured():
    body = Odometry()
    body.stop_unasked()
    body.run(slowing(2.0 - 6 * PERIOD_S, 1.0, 6), told=0.0)
    assert body.monitor.measured


def test_a_body_that_speeds_up_slowly_is_only_presumed_to_brake_so():
    body = Odometry()
    body.run(slowing(0.0, -1.0, 25), told=2.0)
    assert body.monitor.findings[0].startswith("it speeds up so slowly that braking is put at 1.00")


@pytest.mark.parametrize(
    ("body", "braking", "delay_s", "late"),
    [
        ("rover", 3, 0.28, False),
        ("rover", 3, 0.281, True),
        ("uav", 4.5, 0.379, False),
        ("uav", 4.5, 0.381, True),
    ],
)
def test_a_delay_counts_once_it_is_clearly_longer_than_declared(body, braking, delay_s, late):
    body = Odometry(body, 0.25, (delay_s, braking))
    body.run([0])
    assert body.monitor.delay_s == (delay_s if late else 0.25)
    assert body.monitor.measured == ((delay_s, braking) if late else ())


def test_figures_from_before_are_said_at_once():
    body = Odometry(declared_s=0.1, measured=(0.5, 3.0))
    assert body.monitor.delay_s == 0.5
    body.run([0])
    (finding,) = filter(None, body.monitor.findings)
    assert finding.startswith("the loop's delay measures 0.50 s, where gate.actuation_delay")


@pytest.mark.parametrize(("from_s", "after_s", "said"), [(0, 0.5, 1), (8, 0.499, 0)])
def test_a_figure_that_has_changed_is_left_to_settle(from_s, after_s, said):
    body = Odometry(declared_s=0.1, measured=(0.01, 1.5))
    for now_s in (from_s, from_s + after_s):
        body.monitor.check(body.readings, [], now_s, now_s)
    findings = [each[:26] for each in body.monitor.findings if each]
    assert findings == ["braking measures 1.50 m/s²"] * said


@pytest.mark.parametrize(("braking", "said"), [(1.54, 1), (1.3, 0)])
def test_a_figure_that_only_wavers_has_settled(braking, said):
    body = Odometry(measured=(0.0, 1.5))
    body.run(slowing(2.0, braking, 6), told=0.0)
    assert len([each for each in body.monitor.findings if each]) == said


def test_no_figure_is_said_while_the_readings_contradict_each_other():
    body = Odometry(measured=(0.5, 3.0))
    assert (body.monitor.measured, body.monitor.findings) == ((0.5, 3.0), ())
    assert not any(body.contradict().monitor.findings)


@pytest.mark.parametrize(("declared_s", "ticks"), [(0, 25), (0.25, 29)])
def test_a_body_that_goes_on_under_a_stop_keeps_its_alarm_until_it_stands(declared_s, ticks):
    body = Odometry(declared_s=declared_s)
    body.run([0.6] * 8, told=0.6)
    for _ in range(2):
        alarms = body.run([0.6] * 6 * SECOND, told=0.0)
        assert set(alarms[ticks:]) == {STRAYS}
        assert body.run([0.0] * 2 * SECOND, told=0.0)[-1] == ""
        body.run([0.6] * 8, told=0.6)
    assert alarms.index(STRAYS) == ticks


def test_the_monitor_knows_which_way_a_drone_faced_when_it_was_told_to_go():
    room = Room("uav", period=PERIOD_S, holds_course=True, scan={"beams": 36})
    monitor, alarms = room.domain.monitor(0.0, ()), set()
    for tick in range(1, 2 * SECOND):
        now_s = tick * PERIOD_S
        velocity = np.cos(2 * now_s), -np.sin(2 * now_s), 0, 2
        readings = room.readings(now_s, 0, 2 * now_s, velocity=velocity)
        alarms.add(monitor.check(readings, [(0.0, (1.0, 0.0, 0.0, 2.0))], now_s, now_s))
    assert alarms == {""}


def test_what_was_wrong_with_given_tracks_is_among_the_findings():
    room = Room(scan={"beams": 36})
    monitor = room.domain.monitor(0.0, ())
    for age_s, notices in ((0.0, 0), (9.0, 1)):
        monitor.check(room.readings(tracks=[(2.0, 0.0, 0.0, 0.0, 0.3, age_s)]), [], age_s, age_s)
        assert sum("track" in each for each in monitor.findings) == notices
