"""What the monitors make of a quadrotor that is not as declared, or whose readings fail."""

import math

import numpy as np
import pytest

from twinpilot.domains.navigation.rates.attitude_monitor import JUMPS, AttitudeMonitor
from twinpilot.domains.navigation.rates.control import STILL, track
from twinpilot.domains.navigation.rates.model import (
    GAIN,
    PUSH_X,
    Flight,
    Quad,
    advance,
    angles_of,
    velocity_of,
)
from twinpilot.domains.navigation.rates.monitor import DISOBEYS, RatesMonitor
from twinpilot.runtime.domain import Monitor, NoSensorMonitor
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD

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
    assert monitor.check(readings_of(ALOFT), (), 2.0, 2.0) == DISOBEYS
    assert monitor.check(readings_of(ALOFT), (), 3.0, 3.0) == ""


def test_it_learns_nothing_while_the_autopilot_holds():
    monitor = new_monitor()
    assert not any(fly(monitor, 1, QUAD._replace(gain=0.8), sign=-1, told=lambda _: HOLD))
    assert monitor.measured[:5] == (0.02, 7, 1, 0, 0)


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


def test_after_the_tilt_jumps_it_is_doubted_for_a_while():
    leaning = ALOFT._replace(qw=math.cos(0.15), qx=math.sin(0.15))
    found = doubts(ALOFT, *(leaning._replace(vx=i / 1e3, yaw_rate=i / 1e3) for i in range(18)))
    assert (found[0], found[1], found[14], found[-1]) == ("", JUMPS, JUMPS, "")
