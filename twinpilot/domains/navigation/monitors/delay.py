"""Measures the loop's delay, from a command to the first reading that shows it.

For each of many delays, the motion model says how the last tick should have changed the velocity.
The delay in use gives way to another that has explained those changes clearly better. Late readings
and late commands look alike, and do the same harm, so it is one figure.
"""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import ACKERMANN, MULTIROTOR, Body, Drive, drive_of
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.model.motion import (
    STEERING_SHOWS_MPS,
    Motion,
    advance,
    standing,
    yaw_rate,
)
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.runtime.domain import Sent
from twinpilot.runtime.types import FloatArray

DELAY_STEP_S, DELAYS = 0.025, 61  # so up to 1.5 s
COMMANDS_KEPT = 512
SUBSTEPS = 2
FORGETTING_S = 0.5
LEAST_GAIN, MOST_GAIN = 0.2, 1.5  # of the real change in velocity over the modelled one
# Misfits are squared, and 1 is a whole tick of full acceleration that was not foreseen.
CLEARLY, CLEARLY_SHARE = 0.5, 0.5
UNEXPLAINED_SHARE = 0.5  # of the changes; a delay that leaves more is only the luckiest of many
XY, XX, YY = range(3)  # the sums of products, where x is the modelled change and y the real one

TRACK_KEPT_S = 1.5
UNDER_WAY_MPS = 0.5  # below this, the pose's noise would pass for lateness
LEAST_LAG_S, LEAST_LAG_M = 0.075, 0.06


class Delay:
    """It begins from `delay_s`, and keeps to it for as long as nothing shows otherwise."""

    def __init__(self, body: Body, delay_s: float) -> None:
        self._body, self.delay_s = body, delay_s
        self._commands = np.zeros((COMMANDS_KEPT, 5))  # a time, and a drive
        self._commands[:, 0] = -math.inf
        self._sums = np.zeros((DELAYS, 3, 3))
        self._track: deque[Sample] = deque()
        self._yaw = 0.0
        self.weigh([0.0] * 4, np.zeros(4), 0.0, 1.0)  # so that nothing compiles in mid-drive

    def note_commands(self, sent: Sent) -> None:
        known = len(sent)
        while known and sent[known - 1][0] > self._commands[-1, 0]:
            known -= 1
        for index in range(known, len(sent)):
            time_s, setpoint = sent[index]
            self._commands[:-1] = self._commands[1:]
            self._commands[-1] = time_s, *drive_of(setpoint)

    def face(self, yaw: float) -> None:
        """Keep the commands in the frame of the last reading, for a body that holds its course."""
        if self._body.holds_course:
            level = self._commands[:, 1:3]
            cos, sin = math.cos(yaw - self._yaw), math.sin(yaw - self._yaw)
            level[:] = level @ np.array([(cos, -sin), (sin, cos)])
        self._yaw = yaw

    def commands_since(self, time_s: float) -> FloatArray:
        """Give the drives that have been the last sent at any time since then."""
        return self._commands[max(self._commands[:, 0].searchsorted(time_s) - 1, 0) :, 1:]

    def weigh(
        self, velocity: list[float], change: FloatArray, from_s: float, until_s: float
    ) -> FloatArray:
        """Take in a change in velocity, and give the one that each delay would have led to."""
        body = self._body
        modelled = _modelled_changes(body, self._commands, np.array(velocity), from_s, until_s)
        in_use = min(round(self.delay_s / DELAY_STEP_S), DELAYS - 1)
        best = _weigh_delays(body, self._sums, modelled, change, until_s - from_s, in_use)
        if best != in_use:
            self.delay_s = best * DELAY_STEP_S
        return modelled

    def follow_track(self, now: Sample) -> None:
        """Readings that begin to come late put the body back on the way that it has come.

        That shows the added delay at once, where the commands would take a second to.
        """
        while self._track and now.stamp_s - self._track[0].stamp_s > TRACK_KEPT_S:
            self._track.popleft()
        if self._track and _lag_s(self._track[-1], now) != 0:
            nearest = min(self._track, key=lambda then: math.dist(then.pose[:2], now.pose[:2]))
            if (lag_s := _lag_s(nearest, now)) > 0:
                self.delay_s = min(self.delay_s + lag_s, DELAYS * DELAY_STEP_S)
                self._sums[:] = 0.0
            self._track.clear()
        self._track.append(now)


def _lag_s(then: Sample, now: Sample) -> float:
    """Give how long after it was due the body is at its pose, or NaN if that is off its way."""
    speed_mps = math.hypot(*then.velocity[:2])
    if speed_mps < UNDER_WAY_MPS:
        return 0.0
    course = then.pose[3] + math.atan2(then.velocity[1], then.velocity[0])
    east_m, north_m = now.pose[0] - then.pose[0], now.pose[1] - then.pose[1]
    along_m = east_m * math.cos(course) + north_m * math.sin(course)
    lag_s = now.stamp_s - then.stamp_s - along_m / speed_mps
    if abs(lag_s) < max(LEAST_LAG_S, LEAST_LAG_M / speed_mps):
        return 0.0
    on_the_way = math.hypot(east_m, north_m) < speed_mps * LEAST_LAG_S
    return lag_s if on_the_way else math.nan


@inlined
def _drive_at(commands: FloatArray, time_s: float) -> Drive:
    row = len(commands) - 1
    while row > 0 and commands[row, 0] > time_s:
        row -= 1
    return commands[row, 1], commands[row, 2], commands[row, 3], commands[row, 4]


@compiled
def _modelled_changes(
    body: Body, commands: FloatArray, velocity: FloatArray, from_s: float, until_s: float
) -> FloatArray:
    changes, dt_s = np.empty((DELAYS, 4)), (until_s - from_s) / SUBSTEPS
    for row in range(DELAYS):
        start_s = from_s - row * DELAY_STEP_S
        turn = velocity[3]
        if body.kind == ACKERMANN and abs(velocity[0]) > STEERING_SHOWS_MPS:
            turn = math.atan(turn * body.wheelbase_m / velocity[0])
        elif body.kind == ACKERMANN:
            turn = _drive_at(commands, start_s - dt_s / 2)[3]
        before = after = Motion(0.0, 0.0, 0.0, 0.0, velocity[0], velocity[1], velocity[2], turn)
        for step in range(SUBSTEPS):
            drive = _drive_at(commands, start_s + (step + 0.5) * dt_s)
            after = advance(body, after, standing(body, drive, after.yaw), dt_s)
        turned = after.yaw if body.kind == MULTIROTOR else 0.0
        forward, left = rotated(after.forward, after.left, math.cos(turned), math.sin(turned))
        changes[row, 0], changes[row, 1] = forward - before.forward, left - before.left
        changes[row, 2] = after.up - before.up
        changes[row, 3] = yaw_rate(body, after) - yaw_rate(body, before)
    return changes


@compiled
def _weigh_delays(
    body: Body,
    sums: FloatArray,
    modelled: FloatArray,
    change: FloatArray,
    elapsed_s: float,
    in_use: int,
) -> int:
    """Add a tick to the sums, and give the row of the delay to go by.

    Each axis has a gain of its own, so that a body which is only weak does not pass for late.
    """
    kept, misfits = math.exp(-elapsed_s / FORGETTING_S), np.zeros(DELAYS)
    linear = body.acceleration_mps2 * body.period_s
    turning = body.turn_change_per_s * body.period_s
    if body.kind == ACKERMANN:
        turning *= body.max_speed_mps / 2 / body.wheelbase_m
    elif body.kind == MULTIROTOR:  # it yaws with the thrust that is left over, so that says little
        turning = math.inf
    for row in range(DELAYS):
        for axis, (column, unit) in enumerate(((0, linear), (1, linear), (3, turning))):
            x, y, total = modelled[row, column] / unit, change[column] / unit, sums[row, axis]
            total[XY] = kept * total[XY] + x * y
            total[XX] = kept * total[XX] + x * x
            total[YY] = kept * total[YY] + y * y
            gain = min(max(total[XY] / (total[XX] + 1e-9), LEAST_GAIN), MOST_GAIN)
            misfits[row] += total[YY] - 2 * gain * total[XY] + gain * gain * total[XX]
    best = int(misfits.argmin())
    clearly = misfits[in_use] - misfits[best] > CLEARLY + CLEARLY_SHARE * misfits[best]
    explains = misfits[best] < UNEXPLAINED_SHARE * sums[best, :, YY].sum()
    return best if clearly and explains else in_use
