"""Holds positions against velocities, and the car against its commands, on any road.

It measures the braking of `rules.as_measured`.
"""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from twinpilot.domains.highway.lanes.geometry import pose_toward
from twinpilot.domains.highway.lanes.network import locate
from twinpilot.domains.highway.monitor import (
    ANSWER_MPS,
    ANSWER_MPS2,
    LANE,
    LONGEST_S,
    LOST_CARS,
    ODOMETRY,
    OFF_LANE_M,
    OFF_SPEED_MPS,
    PATIENCE_S,
    RELATIVE,
    SHORTEST_S,
    SPEED,
    STEERABLE_MPS,
    TRACKS,
    Snapshot,
    looks_relative,
    slack_m,
)
from twinpilot.domains.highway.road import SPEED_LAG_S
from twinpilot.domains.highway.rss.envelope import RssEnvelope
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.domain import Monitor, Sent
from twinpilot.runtime.types import FloatArray, Readings, Setpoint

TURNING_SHARE = 0.3  # of the way, by which a vehicle in a bend may miss where its velocity leads
MOVING_MPS = 2.0
WEAK_SHARE = 0.9  # of the declared braking
WEAKEST_MPS2 = 1.0
BRAKES = "the car brakes at {:.1f} m/s², and the gate goes by that; check it, or set domain.braking"


def _misses_m(before: FloatArray, after: FloatArray, elapsed_s: float) -> FloatArray:
    """Return how far each row `after` is from where each row `before` could have led."""
    way = (before[:, None, 2:] + after[:, 2:]) / 2 * elapsed_s
    missed_m = np.linalg.norm(after[:, :2] - before[:, None, :2] - way, axis=2)
    misses_m: FloatArray = (
        missed_m - TURNING_SHARE * np.linalg.norm(way, axis=2) - slack_m(elapsed_s)
    )
    return misses_m


class RssMonitor(Monitor):
    """Judges each short stretch of the drive."""

    def __init__(self, envelope: RssEnvelope, delay_s: float, measured: tuple[float, ...]) -> None:
        super().__init__(delay_s, measured)
        self._rules, self._network = envelope.rules, envelope.network
        self._brakings_mps2 = deque(2 * (measured or (self._rules.braking_mps2,)), 2)
        self._is_straight = envelope.is_straight
        self._ignored_s = {LANE: 0.0, SPEED: 0.0}
        self._snapshots: list[Snapshot] = []
        self._lost, self._contradiction = 0, ""

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        self._snapshots.append(Snapshot(readings[CARS].copy(), stamp_s, now_s))
        first, last = self._snapshots[0], self._snapshots[-1]
        counted_s = (len(self._snapshots) - 1) * self._rules.period_s
        if counted_s >= SHORTEST_S:
            self._snapshots = [last]
            if 0 < stamp_s - first.stamp_s < LONGEST_S:
                # A simulator may run at any pace, so time goes by the stamps or by the count.
                elapsed_s = min(
                    (stamp_s - first.stamp_s, counted_s),
                    key=lambda each_s: max(
                        _misses_m(first.cars[:1], last.cars[:1], each_s).item(), 0
                    ),
                )
                self._contradiction = self._contradicted(
                    first.cars, last.cars, elapsed_s
                ) or self._disobeyed(first, last, elapsed_s, sent)
        return self._contradiction

    def _contradicted(self, before: FloatArray, after: FloatArray, elapsed_s: float) -> str:
        misses_m = _misses_m(before, after, elapsed_s)
        if misses_m[0, 0] > 0:
            return ODOMETRY
        apart_m = np.linalg.norm(before[:, :2] - before[0, :2], axis=1)
        in_sight = apart_m < np.linalg.norm(after[:, :2] - after[0, :2], axis=1).max()
        followed = (in_sight & (np.linalg.norm(before[:, 2:], axis=1) > MOVING_MPS))[1:]
        found = int((misses_m[1:, 1:][followed] <= 0).any(axis=1).sum())
        lost = int(followed.sum()) - found
        self._lost = self._lost + lost if lost > found else 0
        if self._lost >= LOST_CARS:
            return TRACKS
        return RELATIVE if self._is_straight and looks_relative(after) else ""

    def _disobeyed(self, first: Snapshot, last: Snapshot, elapsed_s: float, sent: Sent) -> str:
        """Say which command the car has not followed for too long, and measure its braking."""
        earlier = [each for sent_s, each in sent if sent_s <= first.now_s - self.delay_s][-1:]
        setpoints = earlier + [each for sent_s, each in sent if sent_s > first.now_s - self.delay_s]
        if not earlier:
            return ""
        before_mps, after_mps = (math.hypot(*each.cars[0, 2:]) for each in (first, last))
        slowing_mps2 = (before_mps - after_mps) / elapsed_s
        too_fast_mps = after_mps - max(speed for _, speed in setpoints)
        if too_fast_mps > self._rules.braking_mps2 * SPEED_LAG_S:
            self._note_braking(slowing_mps2)
        ignored = {
            SPEED: too_fast_mps > OFF_SPEED_MPS and slowing_mps2 < ANSWER_MPS2,
            LANE: after_mps > STEERABLE_MPS
            and self._ignores_lane(first, last, elapsed_s, setpoints),
        }
        self._ignored_s = {
            cause: (s + elapsed_s) * ignored[cause] for cause, s in self._ignored_s.items()
        }
        patience_s = self._rules.period_s + PATIENCE_S
        return next((cause for cause, s in self._ignored_s.items() if s >= patience_s), "")

    def _ignores_lane(
        self, first: Snapshot, last: Snapshot, elapsed_s: float, setpoints: list[Setpoint]
    ) -> bool:
        lane, *others = {int(lane) for lane, _ in setpoints}
        before_m, after_m = (
            locate(self._network, pose_toward(*each.cars[0].tolist()), lane).distance
            for each in (first, last)
        )
        return not others and after_m > max(OFF_LANE_M, before_m - ANSWER_MPS * elapsed_s)

    def _note_braking(self, braking_mps2: float) -> None:
        """Go by the better of the last two, so that one late command does not set the figure."""
        self._brakings_mps2.append(max(braking_mps2, WEAKEST_MPS2))
        best_mps2 = max(self._brakings_mps2)
        self.measured = (best_mps2,) if best_mps2 < WEAK_SHARE * self._rules.braking_mps2 else ()
        if self.measured and not self.findings:
            self.findings = (BRAKES.format(best_mps2),)
