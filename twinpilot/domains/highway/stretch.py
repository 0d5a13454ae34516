"""A short stretch of a drive, and what it shows of the car's readings and of its obedience."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.domains.highway.road import LANE_WIDTH_M, lane_centre
from twinpilot.domains.highway.tracks import slack_m, unexplained_m
from twinpilot.runtime.domain import Sent
from twinpilot.runtime.types import FloatArray, Setpoint

SIDEWAYS_M, SIDEWAYS_MPS = 0.75, 0.5
BACKWARD_MPS = 2.0
STEERABLE_MPS = 10.0  # below this a car may take any time to change lane
OFF_LANE_M, OFF_SPEED_MPS = LANE_WIDTH_M / 2, 2.0
SHORT_MPS = 1.0  # of its speed, by more than a drive's own error
ANSWER_MPS, ANSWER_MPS2 = 0.1, 0.2  # the least that counts as heading for a setpoint
SLOW_CHANGE_LAG_S = 2.0  # highway-env's cars change lane with a lag of 0.8 s


class Look(NamedTuple):
    cars: FloatArray
    stamp_s: float
    now_s: float


class Stretch(NamedTuple):
    """Two states, with the ego's sideways speeds and the commands from the one to the other."""

    earlier: FloatArray
    later: FloatArray
    elapsed_s: float
    sideways_mps: list[float]
    setpoints: list[Setpoint]

    @classmethod
    def of(cls, looks: Sequence[Look], period_s: float, sent: Sent) -> Stretch:
        """A simulator may run at any pace, so time goes by the stamps or by the count of states."""
        first, last = looks[0], looks[-1]
        elapsed_s = min(
            (last.stamp_s - first.stamp_s, (len(looks) - 1) * period_s),
            key=lambda each_s: unexplained_m(first.cars[0], last.cars[0], each_s),
        )
        setpoints = [setpoint for sent_s, setpoint in sent if sent_s >= first.now_s]
        sideways_mps = [look.cars[0, 3] for look in looks]
        return cls(first.cars, last.cars, elapsed_s, sideways_mps, setpoints)

    def strays(self) -> bool:
        """Whether the car went where its velocity did not lead, along the road or across it."""
        before, after = self.earlier[0], self.later[0]
        if unexplained_m(before, after, self.elapsed_s) > slack_m(self.elapsed_s):
            return True
        moved_m = after[1] - before[1]
        that_way_mps = [math.copysign(1.0, moved_m) * each for each in self.sideways_mps]
        against = that_way_mps[-1] < -SIDEWAYS_MPS and max(that_way_mps) < SIDEWAYS_MPS
        return bool(abs(moved_m) > SIDEWAYS_M and against)

    def looks_relative(self) -> bool:
        """Taken for absolute, relative cars lie behind and hardly move, and some go backward."""
        (ego_m, _, ego_mps, _), others = self.later[0], self.later[1:]
        left_behind = (others[:, 0] < ego_m) & (np.abs(others[:, 2]) < ego_mps / 2)
        return bool(left_behind.all() and (others[:, 2] < -BACKWARD_MPS).any())

    def ignores_lane(self, setpoint: Setpoint) -> bool:
        """A car that still drifts the other way is answering if it has begun to turn."""
        before, after = self.earlier[0], self.later[0]
        off_m = lane_centre(setpoint[0]) - before[1]
        _, nearer_mps, _, turning_mps2 = np.sign(off_m) * (after - before) / self.elapsed_s
        answers = nearer_mps > ANSWER_MPS or turning_mps2 > ANSWER_MPS2
        return bool(abs(off_m) > OFF_LANE_M and after[2] > STEERABLE_MPS and not answers)

    def ignores_speed(self, setpoint: Setpoint) -> bool:
        off_mps, left_mps = map(abs, self._too_fast_mps(setpoint))
        return off_mps > OFF_SPEED_MPS and off_mps - left_mps < ANSWER_MPS2 * self.elapsed_s

    def holds_back(self, setpoint: Setpoint) -> bool:
        """Whether it ends too slow and has not sped up, as under a failsafe or a driver's foot."""
        off_mps, left_mps = self._too_fast_mps(setpoint)
        return left_mps < -SHORT_MPS and left_mps - off_mps < ANSWER_MPS2 * self.elapsed_s

    def speed_lag_s(self, setpoint: Setpoint, obeyed_s: float) -> float | None:
        """The time constant with which the car slowed down, if it had to and did."""
        off_mps, left_mps = self._too_fast_mps(setpoint)
        if off_mps <= OFF_SPEED_MPS or self.ignores_speed(setpoint):
            return None
        return _lag_s(off_mps, left_mps, obeyed_s)

    def grip_mps2(self, setpoint: Setpoint, obeyed_s: float) -> float | None:
        """The sideways acceleration with which it began a lane change; infinite for a brisk one."""
        before = self.earlier[0]
        off_m, left_m = (
            abs(y_m - lane_centre(setpoint[0])) for y_m in (before[1], self.later[0, 1])
        )
        sets_off = (
            off_m > OFF_LANE_M and abs(before[3]) < SIDEWAYS_MPS and before[2] > STEERABLE_MPS
        )
        if not sets_off or off_m - left_m < ANSWER_MPS * self.elapsed_s:
            return None
        brisk = _lag_s(off_m, left_m, obeyed_s) < SLOW_CHANGE_LAG_S
        return math.inf if brisk else float(2 * (off_m - left_m) / obeyed_s**2)

    def _too_fast_mps(self, setpoint: Setpoint) -> list[float]:
        return [math.hypot(*cars[0, 2:]) - setpoint[1] for cars in (self.earlier, self.later)]


def _lag_s(error: float, left: float, elapsed_s: float) -> float:
    """The time constant with which an error shrinks to what is left of it."""
    return elapsed_s / math.log(error / left) if left > 0 else 0.0
