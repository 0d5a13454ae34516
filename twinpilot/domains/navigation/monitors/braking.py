"""Measures how hard a body brakes when it is told to, as a share of what is declared."""

from __future__ import annotations

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.model.body import Body
from twinpilot.domains.navigation.model.motion import STILL
from twinpilot.runtime.types import FloatArray

RUN_S = 0.14  # the shortest time over which a change in speed is measured
FLAT_OUT = 0.8  # of the declared limit
# A controller eases off near its setpoint and near rest, so a limit shows only far from both.
SLOWEST_SHARE, FAR_BELOW, FAR_ABOVE = 0.25, 0.75, 2.0
SHORTFALL, SHORTFALL_MPS = 0.1, 0.08  # less than their sum may be the odometry's noise
WEAKEST_SHARE = 0.15
SLUGGISH_SHARE = 0.65
FEWEST_PICKUPS, PICKUPS_KEPT = 3, 20


class Tick(NamedTuple):
    """How a velocity changed, and how each possible delay would have changed it.

    Any of `drives` may have been in force.
    """

    velocity: list[float]
    change: FloatArray
    modelled: FloatArray
    drives: FloatArray
    elapsed_s: float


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
    """The change in speed over ticks in a row, in all of which the body was told the same."""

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
