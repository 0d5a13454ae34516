"""Defines progress and success for each task: a goal, a mission, laps, or merely not crashing."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Protocol

import numpy as np

from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import Orders, Point
from twinpilot.runtime.vehicle import TIMEOUT
from twinpilot.sim.bullet import barn
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.sim.bullet.world import TALL_M, World, wrapped

GOAL_REACHED, LAPS_DONE = "goal_reached", "laps_done"
GOAL_LIMIT_S, OPEN_LIMIT_S, LAP_LIMIT_S = 120.0, 20.0, 120.0
# The pilot judges by noisy readings, and must not come to rest short of the goal.
GOAL_SLACK_M = 0.15
LANDED_M = 0.01
PARKED_MPS = 0.1
DETOUR = 2.0  # the length of a way, in straight lines, that the time limit allows for


class Task(Protocol):
    """What an episode asks of the vehicle. It succeeds if it ends with the reason `success`.

    Goals are in the odometry's frame, so `advance` is given odometry's estimate unless `by_truth`.
    """

    goal: Point
    success: str
    limit_s: float
    by_truth: bool

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        """Return the metres of progress since the last call, and whether the task is done."""

    def figures(self, time_s: float, success: bool) -> dict[str, list[float]]: ...


def task_for(world: World, sim: BulletSettings, domain: NavigationSettings) -> Task:
    """Return the task that `sim.task` and the world call for."""
    if sim.task == "laps":
        return LapTask(world, sim.laps)
    if sim.task == "open":
        return OpenTask(world)
    if world.reference_m is not None:
        return BarnTask(world, world.reference_m)
    return GoalTask(world, domain.goal_tolerance + GOAL_SLACK_M)


class GoalTask:
    """Reach the goal, through any gates before it. A goal at a height of 0 is a landing."""

    success, limit_s, by_truth = GOAL_REACHED, GOAL_LIMIT_S, False

    def __init__(self, world: World, tolerance_m: float) -> None:
        self._gates, self._last, self._tolerance_m = list(world.gates), world.goal, tolerance_m
        self._position = (*world.start[:2], 0.0)
        self.goal = self._gates[0].goal if self._gates else self._last

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        before_m, self._position = self._away_m(), truth[:3]
        away_m = self._away_m()
        if not self._gates:
            to_land = len(self.goal) == 3 and self.goal[2] <= 0 and truth.z > LANDED_M
            return before_m - away_m, away_m <= self._tolerance_m and not to_land
        if truth.x >= self._gates[0].through_x or away_m <= self._tolerance_m:
            del self._gates[0]
            self.goal = self._gates[0].goal if self._gates else self._last
        return before_m - away_m, False

    def figures(self, time_s: float, success: bool) -> dict[str, list[float]]:
        return {}

    def _away_m(self) -> float:
        return math.dist(self._position[: len(self.goal)], self.goal)


class MissionTask(GoalTask):
    """Reach a mission's stops in order. A stop with no height is reached at any height."""

    def __init__(
        self, world: World, tolerance_m: float, orders: Orders, truth: GroundTruth, time_s: float
    ) -> None:
        super().__init__(world._replace(goal=orders.stops[0], gates=()), tolerance_m)
        self._later, self._position = list(orders.stops[1:]), truth[:3]
        self._parks = orders.mission.finish == "stop"
        legs_m = sum(math.dist(a[:2], b[:2]) for a, b in pairwise([truth[:2], *orders.stops]))
        crawling_s = DETOUR * legs_m / orders.mission.max_speed_mps
        self.limit_s = time_s + GOAL_LIMIT_S * len(orders.stops) + crawling_s

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        progress_m, there = super().advance(truth, time_s)
        if there and self._later:
            self.goal, there = self._later.pop(0), False
        return progress_m, there and (
            not self._parks or math.hypot(truth.vx, truth.vy) < PARKED_MPS
        )


class OpenTask(GoalTask):
    """Last until the time limit. Progress toward the goal is paid, but does not end the episode."""

    success, limit_s = TIMEOUT, OPEN_LIMIT_S

    def __init__(self, world: World) -> None:
        super().__init__(world, 0.0)

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        return super().advance(truth, time_s)[0], False


class BarnTask(GoalTask):
    """Reach the goal under the BARN challenge's rules, and be scored by them."""

    limit_s, by_truth = barn.TIME_LIMIT_S, True

    def __init__(self, world: World, reference_m: float) -> None:
        super().__init__(world, barn.GOAL_RADIUS_M)
        self._start, self._reference_m = world.start[:2], reference_m
        self._waiting, self._set_off_s = True, 0.0

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        # The clock starts at the last tick before the mark, so that T is never too short.
        self._waiting &= math.dist(truth[:2], self._start) < barn.CLOCK_STARTS_M
        if self._waiting:
            self._set_off_s = time_s
        return super().advance(truth, time_s)

    def figures(self, time_s: float, success: bool) -> dict[str, list[float]]:
        taken_s = time_s - self._set_off_s
        return {"time_s": [taken_s], "score": [barn.score(success, taken_s, self._reference_m)]}


class LapTask:
    """Drive laps. A lap is one more turn round the infield, either way, back to the start line."""

    success, by_truth = LAPS_DONE, True

    def __init__(self, world: World, laps: int) -> None:
        self.goal: Point = ()
        self.limit_s = laps * LAP_LIMIT_S
        self._world, self._laps = world, laps
        self._bearing, self._wound = self._bearing_of(*world.start[:2]), 0.0
        self._finishes_s = [0.0]
        # A winding track can cross the line from the infield elsewhere too; walls end the real one.
        ends_m = np.empty(2)
        fan = Fan(*world.start[:2], self._bearing, math.pi, math.inf)
        cast(world.cylinders, world.boxes, fan, 0.0, TALL_M, ends_m)
        self._line_m = float(ends_m.max()) + 1.0

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        bearing, before = self._bearing_of(truth.x, truth.y), abs(self._wound)
        self._wound += wrapped(bearing - self._bearing)
        self._bearing = bearing
        at_line = math.dist(truth[:2], self._world.start[:2]) <= self._line_m
        if at_line and abs(self._wound) >= math.tau * len(self._finishes_s):
            self._finishes_s.append(time_s)
        progress_m = (abs(self._wound) - before) / math.tau * self._world.lap_m
        return progress_m, len(self._finishes_s) > self._laps

    def figures(self, time_s: float, success: bool) -> dict[str, list[float]]:
        return {"lap_time_s": np.diff(self._finishes_s).tolist()}

    def _bearing_of(self, x: float, y: float) -> float:
        return math.atan2(y - self._world.infield[1], x - self._world.infield[0])
