"""What the highway's monitor measures between two states, of the other cars and of the ego.

The other cars' rows come in no fixed order, so each is matched to where its speed could lead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.escape.envelope import CROWD
from twinpilot.domains.highway.escape.hypotheses import place
from twinpilot.domains.highway.escape.traffic import (
    COMFORT_MPS2,
    NOBODY,
    World,
    following_acceleration,
    free_acceleration,
    wanted_gap,
)
from twinpilot.domains.highway.kinematics import SENSOR_RANGE_M
from twinpilot.domains.highway.monitor import (
    ANSWER_MPS,
    ANSWER_MPS2,
    OFF_LANE_M,
    OFF_SPEED_MPS,
    STEERABLE_MPS,
    Snapshot,
    slack_m,
)
from twinpilot.domains.highway.road import LANE_WIDTH_M, Road, lane_centre
from twinpilot.runtime.domain import Sent
from twinpilot.runtime.types import FloatArray, Setpoint

STEADY_MPS2 = 0.05
FREE_MPS2 = 0.5  # at which a driver who wanted the traffic's speed would be speeding up


@inlined
def unexplained_m(before: FloatArray, after: FloatArray, elapsed_s: float) -> float:
    """Return how far a car is from anywhere along the road that its speeds could have led."""
    moved_m: float = after[0] - before[0]
    least_m, most_m = min(before[2], after[2]) * elapsed_s, max(before[2], after[2]) * elapsed_s
    return max(least_m - moved_m, moved_m - most_m, 0.0)


@inlined
def _successor(car: FloatArray, later: FloatArray, elapsed_s: float) -> int:
    """Return the row of `later` that this car can have become."""
    for row in range(1, len(later)):
        sideways_m = LANE_WIDTH_M / 2 + 2 * (abs(car[3]) + abs(later[row, 3])) * elapsed_s
        beside = abs(later[row, 1] - car[1]) < sideways_m
        if beside and unexplained_m(car, later[row], elapsed_s) < slack_m(elapsed_s):
            return row
    return NOBODY


@compiled
def lost_and_found(earlier: FloatArray, later: FloatArray, elapsed_s: float) -> tuple[int, int]:
    """Count the cars that should still be in sight and are not where expected, and are."""
    rear_m, front_m = later[:, 0].min(), later[:, 0].max()
    lost = found = 0
    for car in earlier[1:]:
        if _successor(car, later, elapsed_s) != NOBODY:
            found += 1
        elif rear_m < car[0] + car[2] * elapsed_s < front_m:
            lost += 1
    return lost, found


@compiled
def _free_rows(road: Road, cars: FloatArray) -> FloatArray:
    """Return how fast each car would speed up if its driver wanted the traffic's lowest speed."""
    world: World = place(road, cars, (0.0, 0.0))
    # Whoever holds a car back may be just out of sight, which in a crowd is not far.
    farthest_m = np.abs(cars[:, 0] - cars[0, 0]).max()
    sight_m = farthest_m if len(cars) > CROWD else max(farthest_m, SENSOR_RANGE_M)
    accelerations = np.empty(len(cars))
    for index in range(len(world)):
        car = world[index]
        car.target_speed = road.traffic_low_mps
        crowding = wanted_gap(car, car) / (cars[0, 0] + sight_m - car.x)
        behind_unseen = free_acceleration(car) - COMFORT_MPS2 * crowding * crowding
        accelerations[car.row] = min(following_acceleration(world, index), behind_unseen)
    return accelerations


@compiled
def dawdling_mps(road: Road, earlier: FloatArray, later: FloatArray, elapsed_s: float) -> float:
    """Return the highest speed that a car has kept to while free to speed up, or 0."""
    was_free, is_free = _free_rows(road, earlier), _free_rows(road, later)
    fastest_mps = 0.0
    for row in range(1, len(earlier)):
        same = _successor(earlier[row], later, elapsed_s)
        if (
            same != NOBODY
            and min(was_free[row], is_free[same]) > FREE_MPS2
            and abs(later[same, 2] - earlier[row, 2]) < STEADY_MPS2 * elapsed_s
        ):
            fastest_mps = max(fastest_mps, later[same, 2])
    return fastest_mps


# What a short stretch of a drive shows of the ego's readings, and of how it follows commands.

SIDEWAYS_M, SIDEWAYS_MPS = 0.75, 0.5
SHORT_MPS = 1.0  # of its speed, by more than a drive's own error
SLOW_CHANGE_LAG_S = 2.0  # highway-env's cars change lane with a lag of 0.8 s


class Stretch(NamedTuple):
    """Holds two states, with the ego's sideways speeds and the commands between them."""

    earlier: FloatArray
    later: FloatArray
    elapsed_s: float
    sideways_mps: list[float]
    setpoints: list[Setpoint]

    @classmethod
    def of(cls, snapshots: Sequence[Snapshot], period_s: float, sent: Sent) -> Stretch:
        """Make a stretch from the first snapshot to the last.

        A simulator may run at any pace, so time goes by the stamps or by the count of states.
        """
        first, last = snapshots[0], snapshots[-1]
        elapsed_s = min(
            (last.stamp_s - first.stamp_s, (len(snapshots) - 1) * period_s),
            key=lambda each_s: unexplained_m(first.cars[0], last.cars[0], each_s),
        )
        setpoints = [setpoint for sent_s, setpoint in sent if sent_s >= first.now_s]
        sideways_mps = [look.cars[0, 3] for look in snapshots]
        return cls(first.cars, last.cars, elapsed_s, sideways_mps, setpoints)

    def strays(self) -> bool:
        """Say whether the car went where its velocity did not lead, along or across the road."""
        before, after = self.earlier[0], self.later[0]
        if unexplained_m(before, after, self.elapsed_s) > slack_m(self.elapsed_s):
            return True
        moved_m = after[1] - before[1]
        that_way_mps = [math.copysign(1.0, moved_m) * each for each in self.sideways_mps]
        against = that_way_mps[-1] < -SIDEWAYS_MPS and max(that_way_mps) < SIDEWAYS_MPS
        return bool(abs(moved_m) > SIDEWAYS_M and against)

    def has_traffic_beside(self, lanes: int) -> bool:
        """Say whether a car drives the same way where one more lane would be."""
        _, y_m, vx, _ = self.later[1:].T
        return bool(((np.abs(y_m - lane_centre(lanes)) < SIDEWAYS_M) & (vx > STEERABLE_MPS)).any())

    def ignores_lane(self, setpoint: Setpoint) -> bool:
        """Say whether the car neither nears its target lane nor has begun to turn toward it."""
        before, after = self.earlier[0], self.later[0]
        off_m = lane_centre(setpoint[0]) - before[1]
        _, nearer_mps, _, turning_mps2 = np.sign(off_m) * (after - before) / self.elapsed_s
        answers = nearer_mps > ANSWER_MPS or turning_mps2 > ANSWER_MPS2
        return bool(abs(off_m) > OFF_LANE_M and after[2] > STEERABLE_MPS and not answers)

    def ignores_speed(self, setpoint: Setpoint) -> bool:
        off_mps, left_mps = map(abs, self._too_fast_mps(setpoint))
        return off_mps > OFF_SPEED_MPS and off_mps - left_mps < ANSWER_MPS2 * self.elapsed_s

    def holds_back(self, setpoint: Setpoint) -> bool:
        """Say whether it ends too slow without speeding up, as under a failsafe or a brake."""
        off_mps, left_mps = self._too_fast_mps(setpoint)
        return left_mps < -SHORT_MPS and left_mps - off_mps < ANSWER_MPS2 * self.elapsed_s

    def speed_lag_s(self, setpoint: Setpoint, obeyed_s: float) -> float | None:
        """Return the time constant with which the car slowed down, if it had to and did."""
        off_mps, left_mps = self._too_fast_mps(setpoint)
        if off_mps <= OFF_SPEED_MPS or self.ignores_speed(setpoint):
            return None
        return _lag_s(off_mps, left_mps, obeyed_s)

    def grip_mps2(self, setpoint: Setpoint, obeyed_s: float) -> float | None:
        """Return the sideways acceleration that began a lane change, or infinity if brisk."""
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
    """Return the time constant with which an error shrinks to what is left of it."""
    return elapsed_s / math.log(error / left) if left > 0 else 0.0
