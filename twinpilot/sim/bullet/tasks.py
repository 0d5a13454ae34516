"""Defines progress and success for each task: a goal, a mission, laps, or merely not crashing."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import Mission, Orders, Point, Progress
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

    `advance` is given where the vehicle takes itself to be, unless the task goes `by_truth`.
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
    if sim.task == "operator":
        return OperatorTask()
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


class MissionTask:
    """Do a mission's stages. The pilot says which it is in, and has to be seen at each place."""

    success, by_truth = GOAL_REACHED, False

    def __init__(
        self, orders: Orders, tolerance_m: float, truth: GroundTruth, time_s: float
    ) -> None:
        self._tolerance_m = tolerance_m
        self._serial, self._stages = orders.automaton.serial, orders.automaton.stages
        self.mission, self._position, self._time_s = orders.mission, truth[:3], time_s
        self.goal: Point = ()
        self.has_missed = False
        self._enter(0)

    @property
    def limits(self) -> Mission:
        return self.mission.tightened(self._stage.limits)

    def follow(self, progress: Progress) -> None:
        if progress.serial == self._serial and not progress.failure:
            claims_a_visit = self._stage.kind in ("go", "land") and not progress.cause
            self.has_missed |= (
                claims_a_visit and progress.stage != self._index and not self._was_there
            )
            self._enter(progress.stage)

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        before_m, self._position, self._time_s = self._away_m(), truth[:3], time_s
        self._was_there |= self._away_m() <= self._tolerance_m
        to_land = self.goal[2:3] == (0,) and truth.z > LANDED_M
        is_still = math.hypot(truth.vx, truth.vy) < PARKED_MPS
        return before_m - self._away_m(), self._stage.kind == "end" and is_still and not to_land

    def figures(self, time_s: float, success: bool) -> dict[str, list[float]]:
        return {}

    def _enter(self, index: int) -> None:
        self._index, self._stage = index, self._stages[index]
        self.goal = self._stage.goal[:3] if self._stage.kind != "end" else self.goal
        self._was_there = self._away_m() <= self._tolerance_m
        crawling_s = DETOUR * self._away_m() / self.limits.max_speed_mps
        waiting_s = self._stage.seconds if self._stage.kind in ("wait", "do") else 0.0
        self.limit_s = self._time_s + GOAL_LIMIT_S + crawling_s + waiting_s

    def _away_m(self) -> float:
        return math.dist(self._position[: len(self.goal)], self.goal)


class OpenTask(GoalTask):
    """Last until the time limit. Progress toward the goal is paid, but does not end the episode."""

    success, limit_s = TIMEOUT, OPEN_LIMIT_S

    def __init__(self, world: World) -> None:
        super().__init__(world, 0.0)

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        return super().advance(truth, time_s)[0], False


class OperatorTask:
    """Serve an operator's goals and missions, with none of its own, and no end of its own."""

    success, limit_s, by_truth = TIMEOUT, math.inf, False
    goal: Point = ()

    def advance(self, truth: GroundTruth, time_s: float) -> tuple[float, bool]:
        return 0.0, False

    def figures(self, time_s: float, success: bool) -> dict[str, list[float]]:
        return {}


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
