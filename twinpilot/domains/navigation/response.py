"""Measures how a body really answers its commands: how late, and how hard it brakes.

For each of many delays, the motion model says how the last tick should have changed the velocity.
The delay in use gives way to another that has explained those changes clearly better. It is the
whole loop's delay, since late readings and late commands look alike, and do the same harm.
"""

from __future__ import annotations

import math
import statistics
from collections import deque

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import ACKERMANN, Body, drive_of
from twinpilot.domains.navigation.motion import STEERING_SHOWS_MPS, STILL, Motion, advance, yaw_rate
from twinpilot.domains.navigation.scan_watch import Sample
from twinpilot.runtime.domain import Sent
from twinpilot.runtime.types import FloatArray

DELAY_STEP_S, DELAYS = 0.025, 61  # so up to 1.5 s
COMMANDS_KEPT, SUBSTEPS = 512, 2
LONGEST_GAP_S = 0.3  # between two readings that are compared
FORGETTING_S = 0.5
LEAST_GAIN, MOST_GAIN = 0.2, 1.5  # of the real change in velocity over the modelled one
# Misfits are squared, and 1 is a whole tick of full acceleration that was not foreseen.
CLEARLY, CLEARLY_SHARE = 0.5, 0.5

TRACK_KEPT_S, TRACKED_MPS, LEAST_LAG_S, LEAST_LAG_M = 1.5, 0.5, 0.075, 0.06

DELAY_SLACK_S = 0.05  # past the delay in use, for which a command to brake has to have stood
FLAT_OUT = 0.8  # of the declared limit
RUN_S = 0.14  # the shortest time over which a change in speed is measured
SHORTFALL, SHORTFALL_MPS = 0.1, 0.08  # less than their sum may be the odometry's noise
SLOWEST_SHARE = 0.25  # of the top speed; below it, a controller eases off
WEAKEST_SHARE = 0.15
SLUGGISH_SHARE, FEWEST_PICKUPS, PICKUPS_KEPT = 0.65, 3, 20

XY, XX, YY = range(3)  # the sums of products, where x is the modelled change and y the real one


class DelayEstimator:
    """`delay_s` runs from a command to the first reading that shows it."""

    def __init__(self, body: Body, delay_s: float) -> None:
        self._body, self.delay_s = body, delay_s
        self._commands = np.zeros((COMMANDS_KEPT, 5))  # a time, and a drive
        self._commands[:, 0] = -math.inf
        self._sums = np.zeros((DELAYS, 3, 3))
        self._track: deque[Sample] = deque()
        # Nothing may be left to compile in mid-drive.
        _weigh(body, self._sums, self.modelled([0.0] * 4, 0.0, 1.0), np.zeros(4), 1.0, 0)

    def note_commands(self, sent: Sent) -> None:
        known = len(sent)
        while known and sent[known - 1][0] > self._commands[-1, 0]:
            known -= 1
        for index in range(known, len(sent)):
            time_s, setpoint = sent[index]
            self._commands[:-1] = self._commands[1:]
            self._commands[-1] = time_s, *drive_of(setpoint)

    def commands_since(self, time_s: float) -> FloatArray:
        """Give the drives that have been in force since then, as sent."""
        return self._commands[max(self._commands[:, 0].searchsorted(time_s) - 1, 0) :, 1:]

    def modelled(self, velocity: list[float], from_s: float, until_s: float) -> FloatArray:
        """Give the change in velocity between two times that each delay would have led to."""
        return _modelled_changes(self._body, self._commands, np.array(velocity), from_s, until_s)

    def weigh(self, modelled: FloatArray, change: FloatArray, elapsed_s: float) -> None:
        in_use = min(round(self.delay_s / DELAY_STEP_S), DELAYS - 1)
        best = _weigh(self._body, self._sums, modelled, change, elapsed_s, in_use)
        if best != in_use:
            self.delay_s = best * DELAY_STEP_S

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
    if speed_mps < TRACKED_MPS:
        return 0.0
    course = then.pose[3] + math.atan2(then.velocity[1], then.velocity[0])
    east_m, north_m = now.pose[0] - then.pose[0], now.pose[1] - then.pose[1]
    along_m = east_m * math.cos(course) + north_m * math.sin(course)
    lag_s = now.stamp_s - then.stamp_s - along_m / speed_mps
    if abs(lag_s) < max(LEAST_LAG_S, LEAST_LAG_M / speed_mps):
        return 0.0
    on_the_way = math.hypot(east_m, north_m) < speed_mps * LEAST_LAG_S
    return lag_s if on_the_way else math.nan


class BrakingEstimator:
    """`share` is of the declared braking.

    Brakes are first felt when it may be too late. So until they have been, a body that speeds up
    far more slowly than declared is `presumed` to be heavy, or on slippery ground, and to brake so.
    """

    def __init__(self, body: Body, share: float) -> None:
        self._body, self.share = body, share
        self.presumed, self._known = False, share < 1
        self._slowing, self._speeding = _Run(), _Run()
        self._pickups: deque[float] = deque(maxlen=PICKUPS_KEPT)  # shares of the acceleration

    def weigh(
        self,
        velocity: list[float],
        drives: FloatArray,
        modelled: FloatArray,
        change: FloatArray,
        elapsed_s: float,
    ) -> None:
        """Any of `drives` may have been in force. `modelled` has a row for each possible delay."""
        body, speed_mps = self._body, math.hypot(*velocity[:2])
        if speed_mps < STILL:
            self.interrupt()
            return
        course = np.array(velocity[:2]) / speed_mps
        gain_mps, gains_mps = float(change[:2] @ course), modelled[:, :2] @ course
        # A controller eases off near its setpoint, so only one that is far off shows a limit.
        wanted_mps = (drives[:, :2] @ course).tolist()
        least_mps, most_mps = float(gains_mps.min()), float(gains_mps.max())
        fast = speed_mps > SLOWEST_SHARE * body.max_speed_mps
        hard = most_mps < -FLAT_OUT * body.braking_mps2 * elapsed_s
        if fast and hard and max(wanted_mps) < speed_mps / 2:
            self._weigh_braking(self._slowing.add(-gain_mps, -most_mps, elapsed_s))
        else:
            self._slowing = _Run()
        hard = least_mps > FLAT_OUT * body.acceleration_mps2 * elapsed_s
        if hard and min(wanted_mps) > 2 * speed_mps and not self._known:
            self._weigh_speeding_up(self._speeding.add(gain_mps, least_mps, elapsed_s))
        else:
            self._speeding = _Run()

    def interrupt(self) -> None:
        self._slowing, self._speeding = _Run(), _Run()

    def _weigh_braking(self, run: _Run) -> None:
        if run.elapsed_s < RUN_S:
            return
        if run.share < WEAKEST_SHARE:  # it has not begun to brake, which is a matter of delay
            self._slowing = _Run()
            return
        short = run.real_mps < (1 - SHORTFALL) * run.modelled_mps - SHORTFALL_MPS
        self.share = run.share if short else 1.0
        self.presumed, self._known = False, True

    def _weigh_speeding_up(self, run: _Run) -> None:
        if run.elapsed_s < RUN_S:
            return
        self._speeding = _Run()
        if run.share > WEAKEST_SHARE:  # or it is at its top speed, or up against something
            self._pickups.append(run.share)
            self._known = run.share > SLUGGISH_SHARE
            self.presumed = len(self._pickups) >= FEWEST_PICKUPS and not self._known
            self.share = statistics.fmean(self._pickups) if self.presumed else 1.0


class _Run:
    """The change in speed over ticks in a row, in all of which the body was told the same."""

    def __init__(self) -> None:
        self.real_mps = self.modelled_mps = self.elapsed_s = 0.0

    @property
    def share(self) -> float:
        return self.real_mps / self.modelled_mps

    def add(self, real_mps: float, modelled_mps: float, elapsed_s: float) -> _Run:
        self.real_mps += real_mps
        self.modelled_mps += modelled_mps
        self.elapsed_s += elapsed_s
        return self


@inlined
def _drive_at(commands: FloatArray, time_s: float) -> tuple[float, float, float, float]:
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
            after = advance(body, after, _drive_at(commands, start_s + (step + 0.5) * dt_s), dt_s)
        changes[row, 0], changes[row, 1] = after.forward - before.forward, after.left - before.left
        changes[row, 2] = after.up - before.up
        changes[row, 3] = yaw_rate(body, after) - yaw_rate(body, before)
    return changes


@compiled
def _weigh(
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
    return best if clearly else in_use
