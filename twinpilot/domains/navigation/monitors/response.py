"""Measures how late a body obeys, how hard it brakes, and what it does unasked."""

from __future__ import annotations

import cmath
import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    DIFFERENTIAL,
    MULTIROTOR,
    STEERING_SHOWS_MPS,
    STILL,
    Body,
    Drive,
    Motion,
    advance,
    drive_of,
    standing,
    yaw_rate,
)
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.runtime.domain import Sent
from twinpilot.runtime.types import FloatArray

# The loop's delay, from a command to the first reading that shows it.
#
# For each of many delays, the motion model says how the last tick should have changed the velocity.
# The delay in use gives way to another that has explained those changes clearly better. Late
# readings and late commands look alike, and do the same harm, so it is one figure.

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


class DelayEstimator:
    """Estimates the loop's delay. It keeps to the given `delay_s` until shown otherwise."""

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
        """Detect readings that begin to come late, which put the body back on its own track.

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


# How hard the body brakes when it is told to, as a share of what is declared.

RUN_S = 0.14  # the shortest time over which a change in speed is measured
FLAT_OUT = 0.8  # of the declared limit
# A controller eases off near its setpoint and near rest, so a limit shows only far from both.
SLOWEST_SHARE, FAR_BELOW, FAR_ABOVE = 0.25, 0.75, 2.0
SHORTFALL, SHORTFALL_MPS = 0.1, 0.08  # less than their sum may be the odometry's noise
WEAKEST_SHARE = 0.15
SLUGGISH_SHARE = 0.65
FEWEST_PICKUPS, PICKUPS_KEPT = 3, 20


class Tick(NamedTuple):
    """Holds how a velocity changed, and how each possible delay would have changed it.

    Any of `drives` may have been in force.
    """

    velocity: list[float]
    change: FloatArray
    modelled: FloatArray
    drives: FloatArray
    elapsed_s: float


class BrakingEstimator:
    """Estimates the body's braking, as a `share` of what is declared.

    Brakes are first felt when it may be too late. So until they have been, a body that speeds up
    far more slowly than declared is `presumed` to be heavy, or on slippery ground, and to brake so.
    """

    def __init__(self, body: Body, share: float) -> None:
        self._body, self.share = body, share
        self.presumed, self._known = False, share < 1
        self._before = share  # as measured before the present stop
        self._slowing, self._speeding = _Run(), _Run()
        self._pickups: deque[float] = deque(maxlen=PICKUPS_KEPT)  # shares of the acceleration

    def weigh(self, tick: Tick) -> None:
        body, speed_mps = self._body, math.hypot(*tick.velocity[:2])
        if speed_mps < STILL:
            self.interrupt()
            return
        course = np.divide(tick.velocity[:2], speed_mps)
        wanted_mps = (tick.drives[:, :2] @ course).tolist()
        fast = speed_mps > SLOWEST_SHARE * body.max_speed_mps
        told_to_slow = fast and max(wanted_mps) < FAR_BELOW * speed_mps
        told_to_go = not self._known and min(wanted_mps) > FAR_ABOVE * speed_mps
        if told_to_slow and self._slowing.extend(tick, -course, body.braking_mps2):
            self._weigh_braking(self._slowing)
        elif told_to_go and self._speeding.extend(tick, course, body.acceleration_mps2):
            self._weigh_speeding_up(self._speeding)
        else:
            self.interrupt()

    def interrupt(self) -> None:
        self._slowing, self._speeding = _Run(), _Run()
        self._before = 1.0 if self.presumed else self.share

    def _weigh_braking(self, run: _Run) -> None:
        if run.elapsed_s < RUN_S:
            return
        if run.share < WEAKEST_SHARE:  # it has not begun to brake, which is a matter of delay
            self._slowing = _Run()
            return
        short = run.real_mps < (1 - SHORTFALL) * run.modelled_mps - SHORTFALL_MPS
        share = run.share if short else 1.0
        # One good stop, perhaps uphill or into the wind, only half undoes a bad one.
        share = min(share, (share + self._before) / 2)
        self.share = share if share < 1 - SHORTFALL else 1.0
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
    """Sums the change in speed over ticks in a row, in all of which the body was told the same."""

    def __init__(self) -> None:
        self.real_mps = self.modelled_mps = self.elapsed_s = 0.0

    @property
    def share(self) -> float:
        return self.real_mps / self.modelled_mps

    def extend(self, tick: Tick, way: FloatArray, limit_mps2: float) -> bool:
        """Add the tick if, whatever the delay, the model has the body go flat out that way."""
        modelled_mps = float((tick.modelled[:, :2] @ way).min())
        if modelled_mps < FLAT_OUT * limit_mps2 * tick.elapsed_s:
            return False
        self.real_mps += float(tick.change[:2] @ way)
        self.modelled_mps += modelled_mps
        self.elapsed_s += tick.elapsed_s
        return True


# Delay and braking together, and changes of speed that no command explains.

DELAY, BRAKING = range(2)  # the figures in the reading `measured`

LONGEST_GAP_S = 0.3  # between two readings that are compared
DELAY_SLACK_S = 0.05  # by which the delay may be longer than it is taken to be
LEAP_SHARE, LEAP_MPS = 2.0, 0.15  # of the limits; more than their sum is an estimator's correction

# A change in velocity is hard from this share of the declared braking. A drone's tilting adds some.
HARD_SHARE, HARD_SHARE_ALOFT, HARD_MPS = 0.5, 0.75, 0.25
LIVELIEST = 4.0  # times the modelled change, which still counts as following the command
OVERSHOOT, UNDERSHOOT = 1.4, 0.9
SWERVE_RAD2_PER_S2 = 0.3  # a yaw rate times its growth


class ResponseEstimator:
    """Feeds readings to both estimators, which begin from declared or earlier measured figures."""

    def __init__(self, body: Body, declared_s: float, delay_s: float, braking_mps2: float) -> None:
        self._body, self._declared_s = body, declared_s
        self.delay = DelayEstimator(body, delay_s)
        self.braking = BrakingEstimator(body, braking_mps2 / body.braking_mps2)
        self._ticks: deque[Tick] = deque(maxlen=math.ceil(RUN_S / body.period_s))
        self._velocity = [0.0] * 4
        self._read_s: float | None = None

    def weigh(self, now: Sample, now_s: float, *, trusted: bool) -> None:
        """Take in a reading. One that is not `trusted` only breaks off what was being measured."""
        self.delay.follow_track(now)
        velocity, then_s = self._velocity, self._read_s
        if then_s is not None and now_s - then_s < self._body.period_s / 2:
            return
        self._velocity, self._read_s = now.velocity, now_s
        if trusted and then_s is not None and (tick := self._tick(velocity, then_s, now_s)):
            self._ticks.append(tick)
            self.braking.weigh(tick)
        else:
            self._ticks.clear()
            self.braking.interrupt()

    @property
    def is_unasked(self) -> bool:
        """Whether the body has just braked or sped up hard, in a way that no command explains.

        A vehicle's own timeout does that when commands are lost, or begin to come late. Steady
        commands would never show how late, but the stop that follows does.
        """
        body, ticks = self._body, self._ticks
        if len(ticks) != ticks.maxlen or math.hypot(*ticks[0].velocity[:2]) < UNDER_WAY_MPS:
            return False
        change = sum((tick.change for tick in ticks), np.zeros(4))
        share = HARD_SHARE_ALOFT if body.kind == MULTIROTOR else HARD_SHARE
        hard_mps = max(share * body.braking_mps2 * sum(each.elapsed_s for each in ticks), HARD_MPS)
        # Wheels that are at their top speed have to slow the body to turn it.
        swerves = body.kind == DIFFERENTIAL and change[3] * self._velocity[3] > SWERVE_RAD2_PER_S2
        if math.hypot(*change[:2]) < hard_mps or swerves or self._follows_roughly():
            return False
        delays = min(len(tick.modelled) for tick in ticks)
        asked = np.sum([tick.modelled[:delays, :2] for tick in ticks], axis=0)
        gains = (asked @ change[:2] / ((asked**2).sum(axis=1) + 1e-9)).clip(0, LIVELIEST)
        return bool(np.hypot(*(change[:2] - gains[:, None] * asked).T).min() > hard_mps)

    def _tick(self, before: list[float], then_s: float, now_s: float) -> Tick | None:
        """Measure one tick, or give None across a gap or for a jump that no motor could make."""
        body, after, elapsed_s = self._body, self._velocity, now_s - then_s
        # A drone turns about its velocity, which changes that in name only.
        turned = (before[3] + after[3]) / 2 * elapsed_s if body.kind == MULTIROTOR else 0.0
        level = complex(*after[:2]) * cmath.rect(1, turned)
        change: FloatArray = np.subtract((level.real, level.imag, *after[2:]), before)
        most_mps = LEAP_SHARE * max(body.braking_mps2, body.acceleration_mps2) * elapsed_s
        gap = elapsed_s > max(LONGEST_GAP_S, 1.5 * body.period_s)
        if gap or math.hypot(*change[:2]) > most_mps + LEAP_MPS:
            return None
        modelled = self.delay.weigh(before, change, then_s, now_s)
        longest_s = max(self.delay.delay_s, self._declared_s) + DELAY_SLACK_S + body.response_s
        possible = round(longest_s / DELAY_STEP_S) + 1
        drives = self.delay.commands_since(then_s - possible * DELAY_STEP_S).copy()
        return Tick(before, change, modelled[:possible], drives, elapsed_s)

    def _follows_roughly(self) -> bool:
        """Say whether its speed goes with its commands, though odometry may be out of scale."""
        first, velocity = self._ticks[0], np.array(self._velocity[:2])
        was_mps, is_mps = math.hypot(*first.velocity[:2]), max(math.hypot(*velocity), STILL)
        later = [tick.drives[-1] for tick in self._ticks]
        asked_mps = np.vstack([first.drives, *later])[:, :2] @ velocity / is_mps
        if is_mps > was_mps:
            return bool(is_mps < OVERSHOOT * asked_mps.max())
        highest_mps = np.maximum.accumulate(asked_mps)  # so only a fall counts, and no rise
        return bool((is_mps * highest_mps > UNDERSHOOT * was_mps * asked_mps).any())
