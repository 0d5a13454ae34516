"""Measures how a body really answers its commands: how late, and how hard it brakes.

For each of many delays, the motion model says how the last tick should have changed the velocity.
The delay in use gives way to another that has explained those changes clearly better. It is the
whole loop's delay, since late readings and late commands look alike, and do the same harm.
"""

from __future__ import annotations

import cmath
import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.body import ACKERMANN, DIFFERENTIAL, MULTIROTOR, Body, drive_of
from twinpilot.domains.navigation.geometry import rotated
from twinpilot.domains.navigation.motion import STEERING_SHOWS_MPS, STILL, Motion, advance, yaw_rate
from twinpilot.domains.navigation.scan_watch import Sample
from twinpilot.runtime.domain import Sent
from twinpilot.runtime.types import FloatArray

DELAY, BRAKING = range(2)  # the figures in the reading `measured`

DELAY_STEP_S, DELAYS = 0.025, 61  # so up to 1.5 s
COMMANDS_KEPT, SUBSTEPS = 512, 2
LONGEST_GAP_S = 0.3  # between two readings that are compared
FORGETTING_S = 0.5
LEAST_GAIN, MOST_GAIN = 0.2, 1.5  # of the real change in velocity over the modelled one
# Misfits are squared, and 1 is a whole tick of full acceleration that was not foreseen.
CLEARLY, CLEARLY_SHARE = 0.5, 0.5
UNEXPLAINED_SHARE = 0.5  # of the changes; a delay that leaves more is only the luckiest of many

TRACK_KEPT_S, UNDER_WAY_MPS, LEAST_LAG_S, LEAST_LAG_M = 1.5, 0.5, 0.075, 0.06

DELAY_SLACK_S = 0.05  # past the delay in use, for which a command to brake has to have stood
FLAT_OUT = 0.8  # of the declared limit
RUN_S = 0.14  # the shortest time over which a change in speed is measured
SHORTFALL, SHORTFALL_MPS = 0.1, 0.08  # less than their sum may be the odometry's noise
SLOWEST_SHARE = 0.25  # of the top speed; below it, a controller eases off
FAR_BELOW = 0.75  # of its speed, for a command to slow down
WEAKEST_SHARE = 0.15
SLUGGISH_SHARE, FEWEST_PICKUPS, PICKUPS_KEPT = 0.65, 3, 20

# A change in velocity is hard from this share of the declared braking. A drone's tilting adds some.
HARD_SHARE, HARD_SHARE_ALOFT, HARD_MPS = 0.5, 0.75, 0.25
UNASKED_GAIN, OVERSHOOT, UNDERSHOOT, SWERVE_RAD2_PER_S2 = 4.0, 1.4, 0.9, 0.3
LEAP_SHARE, LEAP_MPS = 2.0, 0.15  # of the limits; more than their sum is an estimator's correction

XY, XX, YY = range(3)  # the sums of products, where x is the modelled change and y the real one


class _Tick(NamedTuple):
    """How the velocity changed between two readings, and how each delay would have changed it."""

    velocity: list[float]
    change: FloatArray
    modelled: FloatArray
    elapsed_s: float


class Response:
    """`delay_s` runs from a command to the first reading that shows it."""

    def __init__(self, body: Body, declared_s: float, delay_s: float, braking_mps2: float) -> None:
        self._body, self._declared_s, self.delay_s = body, declared_s, delay_s
        self.braking = Braking(body, braking_mps2 / body.braking_mps2)
        self._commands = np.zeros((COMMANDS_KEPT, 5))  # a time, and a drive
        self._commands[:, 0] = -math.inf
        self._sums = np.zeros((DELAYS, 3, 3))
        self._track: deque[Sample] = deque()
        self._ticks: deque[_Tick] = deque(maxlen=math.ceil(RUN_S / body.period_s))
        self._velocity, self._read_s = [0.0] * 4, -1e9
        # Nothing may be left to compile in mid-drive.
        modelled = _modelled_changes(body, self._commands, np.zeros(4), 0.0, 1.0)
        _weigh_delays(body, self._sums, modelled, np.zeros(4), 1.0, 0)

    @property
    def is_unasked(self) -> bool:
        """Whether the body has just braked or sped up hard, in a way that no command explains.

        A vehicle's own timeout does that when commands are lost, or begin to come late. Steady
        commands would never show how late, but the stop that follows does.
        """
        body, ticks = self._body, self._ticks
        if len(ticks) != ticks.maxlen or math.hypot(*ticks[0].velocity[:2]) < UNDER_WAY_MPS:
            return False
        change = np.sum([tick.change for tick in ticks], axis=0)
        share = HARD_SHARE_ALOFT if body.kind == MULTIROTOR else HARD_SHARE
        hard_mps = max(share * body.braking_mps2 * sum(each.elapsed_s for each in ticks), HARD_MPS)
        # Wheels that are at their top speed have to slow the body to turn it.
        swerves = body.kind == DIFFERENTIAL and change[3] * self._velocity[3] > SWERVE_RAD2_PER_S2
        if math.hypot(*change[:2]) < hard_mps or swerves or self._follows_roughly():
            return False
        asked = np.sum([tick.modelled[: self._possible, :2] for tick in ticks], axis=0)
        gains = (asked @ change[:2] / ((asked**2).sum(axis=1) + 1e-9)).clip(0, UNASKED_GAIN)
        return bool(np.hypot(*(change[:2] - gains[:, None] * asked).T).min() > hard_mps)

    def note_commands(self, sent: Sent) -> None:
        known = len(sent)
        while known and sent[known - 1][0] > self._commands[-1, 0]:
            known -= 1
        for index in range(known, len(sent)):
            time_s, setpoint = sent[index]
            self._commands[:-1] = self._commands[1:]
            self._commands[-1] = time_s, *drive_of(setpoint)

    def commands_since(self, time_s: float) -> FloatArray:
        """Give the drives that have been the last sent at any time since then."""
        return self._commands[max(self._commands[:, 0].searchsorted(time_s) - 1, 0) :, 1:]

    def weigh(self, now: Sample, now_s: float, *, trusted: bool) -> None:
        """Take in a reading. One that is not `trusted` only breaks off what was being measured."""
        self._follow_track(now)
        velocity, then_s, elapsed_s = self._velocity, self._read_s, now_s - self._read_s
        if elapsed_s < self._body.period_s / 2:
            return
        self._velocity, self._read_s = now.velocity, now_s
        change, body = self._change(velocity, now.velocity, elapsed_s), self._body
        most_mps = (
            LEAP_SHARE * max(body.braking_mps2, body.acceleration_mps2) * elapsed_s + LEAP_MPS
        )
        gap = elapsed_s > max(LONGEST_GAP_S, 1.5 * body.period_s)
        if gap or not trusted or math.hypot(*change[:2]) > most_mps:
            self._ticks.clear()
            self.braking.interrupt()
            return
        modelled = _modelled_changes(self._body, self._commands, np.array(velocity), then_s, now_s)
        tick = _Tick(velocity, change, modelled, elapsed_s)
        self._ticks.append(tick)
        in_use = min(round(self.delay_s / DELAY_STEP_S), DELAYS - 1)
        best = _weigh_delays(self._body, self._sums, modelled, tick.change, elapsed_s, in_use)
        if best != in_use:
            self.delay_s = best * DELAY_STEP_S
        drives = self.commands_since(then_s - self._possible * DELAY_STEP_S)
        self.braking.weigh(tick._replace(modelled=modelled[: self._possible]), drives)

    def _follows_roughly(self) -> bool:
        """Whether its speed goes with its commands, though the odometry may be out of scale."""
        before, velocity = self._ticks[0].velocity[:2], np.array(self._velocity[:2])
        was_mps, is_mps = math.hypot(*before), max(math.hypot(*velocity), STILL)
        drives = self.commands_since(self._read_s - RUN_S - self._possible * DELAY_STEP_S)
        asked_mps = drives[:, :2] @ velocity / is_mps
        if is_mps > was_mps:
            return bool(is_mps < OVERSHOOT * asked_mps.max())
        highest_mps = np.maximum.accumulate(asked_mps)  # so only a fall counts, and no rise
        return bool((is_mps * highest_mps > UNDERSHOOT * was_mps * asked_mps).any())

    def _change(self, before: list[float], after: list[float], elapsed_s: float) -> FloatArray:
        """A drone turns about its velocity, which changes that in name only."""
        turned = (before[3] + after[3]) / 2 * elapsed_s if self._body.kind == MULTIROTOR else 0.0
        level = complex(*after[:2]) * cmath.rect(1, turned)
        return np.subtract((level.real, level.imag, *after[2:]), before)

    @property
    def _possible(self) -> int:
        """Give the number of delays, from the shortest, that cannot be ruled out."""
        longest_s = max(self.delay_s, self._declared_s) + DELAY_SLACK_S + self._body.response_s
        return round(longest_s / DELAY_STEP_S) + 1

    def _follow_track(self, now: Sample) -> None:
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


class Braking:
    """`share` is of the declared braking.

    Brakes are first felt when it may be too late. So until they have been, a body that speeds up
    far more slowly than declared is `presumed` to be heavy, or on slippery ground, and to brake so.
    """

    def __init__(self, body: Body, share: float) -> None:
        self._body, self.share = body, share
        self.presumed, self._known = False, share < 1
        self._before = share  # as measured before the present stop
        self._slowing, self._speeding = _Run(), _Run()
        self._pickups: deque[float] = deque(maxlen=PICKUPS_KEPT)  # shares of the acceleration

    def weigh(self, tick: _Tick, drives: FloatArray) -> None:
        """Any of `drives` may have been in force, and any of the tick's delays may be the one."""
        velocity, change, modelled, elapsed_s = tick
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
        if fast and hard and max(wanted_mps) < FAR_BELOW * speed_mps:
            self._weigh_braking(self._slowing.add(-gain_mps, -most_mps, elapsed_s))
        else:
            self._end_slowing()
        hard = least_mps > FLAT_OUT * body.acceleration_mps2 * elapsed_s
        if hard and min(wanted_mps) > 2 * speed_mps and not self._known:
            self._weigh_speeding_up(self._speeding.add(gain_mps, least_mps, elapsed_s))
        else:
            self._speeding = _Run()

    def interrupt(self) -> None:
        self._end_slowing()
        self._speeding = _Run()

    def _end_slowing(self) -> None:
        self._slowing, self._before = _Run(), 1.0 if self.presumed else self.share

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
