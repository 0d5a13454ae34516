"""The period and the timeouts that the robot's rates allow."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from twinpilot.doctor.draft.lines import Line, guess, named
from twinpilot.doctor.draft.pose import Robot
from twinpilot.doctor.draft.sample import Topic
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.readiness import RATE_TOLERANCE
from twinpilot.runtime.settings import GateSettings

POLICY_PERIOD_S, LONGEST_PERIOD_S = 0.05, 0.5
OLDEST_S = 2.0
PLAY, USUAL_PERCENT, ROUNDED_TO_S = 1.25, 95, 0.05
WATCHDOG_S, WATCHDOG_PERIODS = 0.5, 3


def timing_lines(robot: Robot, sensors: list[Topic]) -> Iterator[Line]:
    period_s, rate = POLICY_PERIOD_S, f"poses came at {1 / robot.gap_s:.3g} Hz"
    if robot.gap_s > LONGEST_PERIOD_S:
        needed = (
            f"have them sent at {1 / POLICY_PERIOD_S:g} Hz, or at least {1 / LONGEST_PERIOD_S:g}"
        )
        raise InputError(f"{rate} on {named([robot.topic.name])}; {needed}")
    if robot.gap_s > period_s * (1 + RATE_TOLERANCE / 2):
        period_s = round(robot.gap_s, 3)
        yield Line("policy.period", period_s, "it was trained at 20 Hz, so faster poses are better")
    yield Line("domain.period", period_s, rate)

    pause_s = np.percentile(np.diff([at_ns for at_ns, _ in robot.poses]), USUAL_PERCENT) * 1e-9
    age_s = max(_age_s(robot, each) for each in sensors)
    timeout_s = math.ceil((PLAY * max(age_s, pause_s) - period_s) / ROUNDED_TO_S) * ROUNDED_TO_S
    note = f"ranges were up to {age_s:.2f} s old"
    yield Line("gate.state_timeout", max(timeout_s, GateSettings().state_timeout), note)

    yield Line("vehicle.watchdog", True, "it stops a base that would keep its last command")
    how = "s; time how long the base keeps a command once they cease"
    yield guess("vehicle.command_timeout", max(WATCHDOG_S, WATCHDOG_PERIODS * period_s), how)


def _age_s(robot: Robot, sensor: Topic) -> float:
    """Return how old a sensor's message gets, on the poses' clock, before the next has come."""
    arrivals_ns, stamps_ns = zip(
        *((at_ns, fix.stamp_ns) for at_ns, fix in robot.poses), strict=True
    )
    late_ns = np.interp(sensor.arrivals_ns, arrivals_ns, stamps_ns) - sensor.stamps_ns
    late_s = float(np.median(late_ns)) * 1e-9
    gap_s = float(np.percentile(np.diff(sensor.stamps_ns), USUAL_PERCENT)) * 1e-9
    if abs(late_s) > OLDEST_S:
        side = "before" if late_s > 0 else "after"
        raise InputError(
            f"{named([sensor.name])} is stamped {abs(late_s):,.1f} s {side} the poses; "
            "have both stamped from one clock, with the same use_sim_time"
        )
    if gap_s > OLDEST_S:
        raise InputError(f"{named([sensor.name])} came only every {gap_s:.1f} s, which is too slow")
    return max(late_s, 0.0) + gap_s
