"""Follows how a body answers its commands: how late, how hard, and what it does unasked."""

from __future__ import annotations

import cmath
import math
from collections import deque

import numpy as np

from twinpilot.domains.navigation.model.body import DIFFERENTIAL, MULTIROTOR, Body
from twinpilot.domains.navigation.model.motion import STILL
from twinpilot.domains.navigation.monitors.braking import RUN_S, Braking, Tick
from twinpilot.domains.navigation.monitors.delay import DELAY_STEP_S, UNDER_WAY_MPS, Delay
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.runtime.types import FloatArray

DELAY, BRAKING = range(2)  # the figures in the reading `measured`

LONGEST_GAP_S = 0.3  # between two readings that are compared
DELAY_SLACK_S = 0.05  # by which the delay may be longer than it is taken to be
LEAP_SHARE, LEAP_MPS = 2.0, 0.15  # of the limits; more than their sum is an estimator's correction

# A change in velocity is hard from this share of the declared braking. A drone's tilting adds some.
HARD_SHARE, HARD_SHARE_ALOFT, HARD_MPS = 0.5, 0.75, 0.25
LIVELIEST = 4.0  # times the modelled change, which still counts as following the command
OVERSHOOT, UNDERSHOOT = 1.4, 0.9
SWERVE_RAD2_PER_S2 = 0.3  # a yaw rate times its growth


class Response:
    """It begins from figures that are declared, or were measured before."""

    def __init__(self, body: Body, declared_s: float, delay_s: float, braking_mps2: float) -> None:
        self._body, self._declared_s = body, declared_s
        self.delay = Delay(body, delay_s)
        self.braking = Braking(body, braking_mps2 / body.braking_mps2)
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
        """Give none across a gap, or for a leap that no motor could make."""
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
        """Whether its speed goes with its commands, though the odometry may be out of scale."""
        first, velocity = self._ticks[0], np.array(self._velocity[:2])
        was_mps, is_mps = math.hypot(*first.velocity[:2]), max(math.hypot(*velocity), STILL)
        later = [tick.drives[-1] for tick in self._ticks]
        asked_mps = np.vstack([first.drives, *later])[:, :2] @ velocity / is_mps
        if is_mps > was_mps:
            return bool(is_mps < OVERSHOOT * asked_mps.max())
        highest_mps = np.maximum.accumulate(asked_mps)  # so only a fall counts, and no rise
        return bool((is_mps * highest_mps > UNDERSHOOT * was_mps * asked_mps).any())
