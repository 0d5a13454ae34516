"""What the monitors make of a quadrotor that is not as declared, or whose readings fail."""

import math

import numpy as np
import pytest

from safety.track import Gauge
from twinpilot.domains.navigation.rates.attitude_monitor import JUMPS, AttitudeMonitor
from twinpilot.domains.navigation.rates.control import STILL, track
from twinpilot.domains.navigation.rates.model import (
    GAIN,
    PUSH_X,
    THRUST,
    Flight,
    Quad,
    advance,
    angles_of,
    velocity_of,
)
from twinpilot.domains.navigation.rates.monitor import DISOBEYS, RateResponse, RatesMonitor
from twinpilot.runtime.domain import Monitor, NoSensorMonitor
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD, HOVER

PERIOD_S = 0.02
QUAD = Quad(20.0, 2.5, 2.0, 1.0, 60.0, 8.0, 0.05, 0.05, 0.2, 6.0, 7.0, PERIOD_S)
ALOFT = Flight(0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 1.0, *[0.0] * 6, GRAVITY_MPS2)


def readings_of(flight):
    *tilt, yaw = angles_of(flight)
    return {
        "pose": np.array([*flight[:3], yaw]),
        "tilt": np.array(tilt),
        "velocity": np.array(velocity_of(flight)),
        "body_rates": np.array(flight[10:13]),
    }


def fly(monitor, seconds, true=QUAD, late_ticks=1, sign=1, told=lambda command: command):
    """Rock a drone to and fro, and give the monitor's alarms."""
    flight, sent, alarms, commands = ALOFT, [], [], [track(true, ALOFT, STILL)] * late_ticks
    for i in range(round(seconds / PERIOD_S)):
        now_s = i * PERIOD_S
        alarms.append(monitor.check(readings_of(flight), sent, now_s, now_s))
        commands.append((track(true, flight, STILL)[0], 2 * math.cos(8 * now_s), 0.0, 0.0))
        sent.append((now_s, told(commands[-1])))
        thrust, *rates = commands.pop(0)
        flight = advance(true, flight, (thrust, *(sign * each for each in rates)), PERIOD_S)
    return alarms


def new_monitor(measured=()):
    return RatesMonitor(QUAD, Monitor(PERIOD_S, ()), PERIOD_S, measured)


def test_a_drone_that_is_as_declared_gives_nothing_to_say():
    monitor = new_monitor()
    assert not any(fly(monitor, 3))
    assert monitor.measured[:5] == pytest.approx((0.02, 7, 1, 0, 0), abs=0.01)
    assert monitor.findings == ()


@pytest.mark.parametrize("gain", [0.87, 1.18])
def test_it_measures_the_thrust_and_the_wind_and_says_the_first(gain):
    monitor = new_monitor()
    fly(monitor, 3.5, QUAD._replace(gain=gain, push_x_mps2=0.8))
    assert monitor.measured[GAIN] == pytest.approx(gain, abs=0.005)
    assert monitor.measured[PUSH_X] == pytest.approx(0.8, abs=0.02)
    (finding,) = monitor.findings
    assert finding.startswith(f"the thrust measures {gain} of what is asked for")


def test_it_measures_a_longer_delay_and_the_next_episode_begins_with_it():
    monitor = new_monitor()
    fly(monitor, 3, QUAD._replace(gain=0.95), late_ticks=4)
    (finding,) = monitor.findings
    assert finding.startswith("the body rates follow 0.08 s late")
    following = new_monitor(monitor.measured)
    fly(following, PERIOD_S)
    assert following.delay_s == pytest.approx(0.08)
    assert following.measured[GAIN] == pytest.approx(0.95, abs=0.01)


def test_rates_of_the_wrong_sign_raise_an_alarm():
    monitor, flight, sent = new_monitor(), ALOFT._replace(roll_rate=-2.0), []
    for i in range(25):
        alarm = monitor.check(readings_of(flight), sent, i * PERIOD_S, i * PERIOD_S)
        sent.append((i * PERIOD_S, (GRAVITY_MPS2, 2.0, 0.0, 0.0)))
    assert alarm == DISOBEYS


def test_it_learns_nothing_while_the_autopilot_holds():
    monitor = new_monitor()
    assert not any(fly(monitor, 1, QUAD._replace(gain=0.8), sign=-1, told=lambda _: HOLD))
    assert monitor.measured[:5] == (0.02, 7, 1, 0, 0)


def shown(monitor, *flights, dt_s=PERIOD_S, sent=((-1.0, HOVER),), **more):
    """Give the monitor's last alarm."""
    for i, flight in enumerate(flights):
        alarm = monitor.check(readings_of(flight) | more, sent, i * dt_s, i * dt_s)
    return alarm


@pytest.mark.parametrize(
    ("velocity", "measured"),
    [
        ((0.03, -0.06, 0.02 * GRAVITY_MPS2), (1.05, 0.1, -0.2)),
        ((9.0, -9.0, 9.0), (2, 5, -5)),
        ((-9.0, 9.0, -9.0), (0.5, -5, 5)),
    ],
)
def test_each_surprise_moves_the_gain_and_the_push_within_bounds(velocity, measured):
    monitor = new_monitor()
    shown(monitor, ALOFT, Flight(*ALOFT[:3], *velocity, *ALOFT[6:]))
    assert monitor.measured[GAIN:THRUST] == pytest.approx(measured)


@pytest.mark.parametrize(
    ("heights", "options", "learns"),
    [
        ((2.0, 2.0), {"dt_s": 0.2}, True),
        ((2.0, 2.0), {"dt_s": 0.21}, False),
        ((2.0, 2.0), {"dt_s": 0.0}, False),
        ((0.051, 0.051), {}, True),
        ((0.05, 2.0), {}, False),
        ((2.0, 0.05), {}, False),
        ((2.0, 2.0), {"sent": ((-0.02, HOVER), (0.0, HOLD))}, True),
        ((2.0, 2.0), {"sent": ((-0.02, HOVER), (-0.01, HOLD))}, False),
        ((2.0, 2.0), {"sent": ((-0.01, HOVER),)}, False),
        ((2.0, 2.0), {"contradiction": "it slides"}, False),
    ],
)
def test_it_learns_only_from_a_short_step_aloft_under_its_own_commands(heights, options, learns):
    monitor = RatesMonitor(QUAD, Gauge(PERIOD_S, ()), PERIOD_S, ())
    flights = ALOFT._replace(z=heights[0]), ALOFT._replace(z=heights[1], vx=0.03)
    assert shown(monitor, *flights, **options) == options.get("contradiction", "")
    assert monitor.measured[PUSH_X] == pytest.approx(0.1 * learns)


def test_the_rotors_follow_the_commands_in_force_and_are_taken_to_hover_with_none():
    monitor, share = new_monitor(), 1 - math.exp(-0.01 / QUAD.thrust_lag_s)
    shown(monitor, ALOFT, ALOFT, sent=((-0.02, (0.0,) * 4), (-0.01, HOVER)))
    assert monitor.measured[THRUST] == pytest.approx(GRAVITY_MPS2 * (1 - share * (1 - share)))
    heavy = new_monitor((0.02, 7.0, 0.8))
    shown(heavy, ALOFT._replace(vz=1.0), ALOFT, sent=())
    assert heavy.measured[THRUST] == GRAVITY_MPS2 / 0.8


@pytest.mark.parametrize(("before_s", "delay_s"), [(0.0, 0.02), (0.02, 0.02), (0.08, 0.08)])
def test_a_hover_shows_nothing_of_the_delay(before_s, delay_s):
    monitor = new_monitor((before_s, 7.0, 1.0))
    shown(monitor, ALOFT, ALOFT)
    assert monitor.delay_s == pytest.approx(delay_s)


def test_a_roll_that_it_finds_under_way_and_that_ends_late_shows_the_delay():
    monitor = new_monitor()
    shown(monitor, *[ALOFT._replace(roll_rate=2.0)] * 2)
    assert monitor.delay_s == pytest.approx(0.04)


@pytest.mark.parametrize(("steps", "findings"), [(16, 0), (17, 2)])
def test_what_is_not_as_declared_is_said_after_two_seconds(steps, findings):
    monitor, sent = new_monitor((0.08, 7.0, 0.8)), ((-1.0, (GRAVITY_MPS2 / 0.8, 0.0, 0.0, 0.0)),)
    shown(monitor, *[ALOFT] * (steps + 1), dt_s=0.125, sent=sent)
    assert len(monitor.findings) == findings


@pytest.mark.parametrize(("steps", "findings"), [(16, 0), (20, 2)])
def test_those_seconds_count_from_when_it_began(steps, findings):
    monitor, heavy = new_monitor(), GRAVITY_MPS2 / 0.6
    sent = (-1.0, HOVER), (0.105, (heavy, 1.0, 0.0, 0.0)), (0.23, (heavy, 0.0, 0.0, 0.0))
    flights = [ALOFT._replace(roll_rate=0.9 * (i == 3)) for i in range(steps + 1)]
    shown(monitor, *flights, dt_s=0.125, sent=sent)
    assert len(monitor.findings) == findings


def test_an_alarm_lasts_two_seconds():
    monitor = new_monitor()
    assert shown(monitor, ALOFT, ALOFT._replace(pitch_rate=6.0), dt_s=0.125) == DISOBEYS
    later = [monitor.check(readings_of(ALOFT), (), each, each) for each in (2.124, 2.125)]
    assert later == [DISOBEYS, ""]


def weighed(*steps, late_periods=0):
    response = RateResponse(PERIOD_S, late_periods)
    for modelled, rates, dt_s in steps:
        response.weigh(modelled, rates, dt_s)
    return response


@pytest.mark.parametrize(("known", "true", "found"), [(0, 8, 8), (0, 9, 8), (12, 13, 12)])
def test_it_looks_eight_periods_back_or_as_far_as_it_had_measured(known, true, found):
    ramp = [(i, max(i - true, 0), PERIOD_S) for i in range(20)]
    assert weighed(*ramp, late_periods=known).late_periods == found


@pytest.mark.parametrize(
    ("steps", "late_periods"),
    [
        ([(0.46, 0, 0.02)], 0),
        ([(0.47, 0, 0.02)], 1),
        ([(0.4, 0, 0.02), (0.067, 0, 0.5)], 0),
        ([(0.4, 0, 0.02), (0.07, 0, 0.5)], 2),
    ],
)
def test_another_delay_must_fit_clearly_better_and_old_misfits_fade(steps, late_periods):
    assert weighed(*steps).late_periods == late_periods


@pytest.mark.parametrize(
    ("steps", "is_astray"),
    [
        ([(0, 0.6, 1)], False),
        ([(0, 0.61j, 1)], True),
        ([(0, 0.5, 1), (0, 1.38, 0.3)], False),
        ([(0, 0.5, 1), (0, 1.4, 0.3)], True),
    ],
)
def test_a_turn_that_no_command_explains_adds_up_and_fades(steps, is_astray):
    assert weighed(*steps).is_astray == is_astray


def doubts(*flights, **frozen):
    monitor = AttitudeMonitor(NoSensorMonitor())
    return [
        monitor.doubt(readings_of(each) | frozen, HOLD, i * PERIOD_S)
        for i, each in enumerate(flights)
    ]


def rolling(start=ALOFT):
    flights = [start]
    for _ in range(8):
        flights.append(advance(QUAD, flights[-1], (12.0, 2.5, 0.0, 0.0), PERIOD_S))
    return flights


def test_a_roll_and_a_perfect_hover_are_believed():
    assert not any(doubts(*rolling()) + doubts(*[ALOFT] * 9))


def test_readings_that_come_at_half_the_rate_are_believed():
    assert not any(doubts(*(each for each in rolling()[::2] for _ in range(2))))


@pytest.mark.parametrize("name", ["tilt", "body_rates", "velocity"])
def test_a_frozen_reading_is_named_but_not_on_the_ground(name):
    frozen = {name: readings_of(ALOFT)[name]}
    assert doubts(*rolling(), **frozen)[-1] == f"the reading '{name}' is stuck"
    assert not any(doubts(*rolling(ALOFT._replace(z=0.021)), **frozen))


def last_doubt(*states):
    """Each state is a stamp, and the readings in which it differs from a hover."""
    monitor = AttitudeMonitor(NoSensorMonitor())
    for stamp_s, changes in states:
        changed = {name: np.array(each, float) for name, each in changes.items()}
        doubt = monitor.doubt(readings_of(ALOFT) | changed, HOLD, stamp_s)
    return doubt


def stuck(name):
    return f"the reading '{name}' is stuck"


TURNING = {"body_rates": (0.301, 0, 0)}


@pytest.mark.parametrize(
    ("changes", "doubt"),
    [
        ({"body_rates": (0.3, 0, 0)}, ""),
        (TURNING, stuck("tilt")),
        (TURNING | {"pose": (0, 0, 0.05, 0)}, stuck("tilt")),
        (TURNING | {"pose": (0, 0, 0.049, 0)}, ""),
        ({"tilt": (0.03, 0)}, ""),
        ({"tilt": (0.031, 0)}, stuck("body_rates")),
        ({"tilt": (0.031, 0)} | TURNING, stuck("velocity")),
    ],
)
def test_a_reading_is_stuck_once_its_witness_has_changed_enough(changes, doubt):
    assert last_doubt((0, {}), (0.031, changes)) == doubt


def test_a_reading_may_repeat_for_a_moment_and_is_believed_once_it_changes():
    assert last_doubt((0, {}), (0.03, TURNING)) == last_doubt((8, {}), (8.02, TURNING)) == ""
    assert last_doubt((0, {}), (0.04, TURNING), (0.06, TURNING | {"tilt": (0.01, 0)})) == ""


@pytest.mark.parametrize(
    ("rate", "tilt", "doubt"), [(0, 0.15, ""), (0, 0.151, JUMPS), (2, 0.209, ""), (2, 0.211, JUMPS)]
)
def test_the_faster_it_turns_the_further_the_tilt_may_go(rate, tilt, doubt):
    turned = {"tilt": (tilt, 0), "body_rates": (rate, 0, 0)}
    assert last_doubt((8, {}), (8.02, turned)) == doubt


@pytest.mark.parametrize(("seconds", "doubt"), [(0.299, JUMPS), (0.3, "")])
def test_a_jump_is_forgiven_after_three_tenths_of_a_second(seconds, doubt):
    jumped = {"tilt": (0.5, 0), "body_rates": (0.1, 0, 0), "velocity": (0.1, 0, 0, 0)}
    assert last_doubt((-0.02, {}), (0, jumped), (seconds, jumped)) == doubt


def test_the_other_checks_are_told_of_the_climb_alone_and_not_of_a_thrust():
    class Echo(NoSensorMonitor):
        def doubt(self, readings, setpoint, stamp_s):
            return str(setpoint)

    readings = readings_of(ALOFT._replace(vx=1.0, vz=0.5))
    assert AttitudeMonitor(Echo()).doubt(readings, HOVER, 0) == "(0.0, 0.0, 0.5, 0.0)"
