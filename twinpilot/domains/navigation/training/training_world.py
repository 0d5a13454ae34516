"""A compiled gym: the motion model among clutter, with the real memory, features and envelope.

Each episode draws its own delay, noise, dynamics and lidar. Most are led along the shortest way, as
under a plan, and the rest are told only the goal.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.navigation.features import SIZE, Features
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, action_of
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, passage_of
from twinpilot.domains.navigation.perception.cleaning import ECHOES, OWN_PARTS
from twinpilot.domains.navigation.perception.memory import (
    MOST_BLIND_POINTS,
    POINTS,
    VIEWS,
    blank_views,
)
from twinpilot.domains.navigation.perception.views import BINS
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, TILT, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.domains.navigation.training.moments import Moment, worlds_at
from twinpilot.domains.navigation.training.reward import CRASH, terms_of
from twinpilot.domains.navigation.training.ticks import (
    AWAITING_PLAN,
    BY_FIELD,
    BY_PLAN,
    UNLED,
    aim_all,
    fill_all,
    step_all,
)
from twinpilot.domains.navigation.training.vehicle import (
    EPISODE,
    MOST_BEAMS,
    NEAREST_M,
    STEP_S,
    Episode,
    sense,
)
from twinpilot.domains.navigation.training.worlds import GOALS, make_worlds
from twinpilot.runtime.training_world import Flags, TrainingStep
from twinpilot.runtime.types import FloatArray, Point, Situation

FEWEST_STEPS, MORE_STEPS = 100, 200
RESTARTED_STEPS = 40  # before long it would be on ground that was never seen
MOST_MOMENTS, MOMENTS_PER_EPISODE = 512, 4  # each takes up to half a megabyte
LED_SHARE, LEVEL_M = 0.75, 1.5


class NavigationTrainingWorld:
    envelope = None
    tick_s = STEP_S

    def __init__(
        self,
        body: Body,
        rules: Rules,
        scan: ScanSettings,
        episodes: int,
        seed: int,
        starts: Sequence[Situation] = (),
    ) -> None:
        self._rng, self._scan = np.random.default_rng(seed), scan
        self._flies = body.kind == MULTIROTOR
        # Nothing moves here, and the practice lidar is the right way up and round.
        self._body, self._real_rules = body._replace(period_s=STEP_S), rules
        self._rules = rules._replace(obstacle_speed_mps=0.0, mount_yaw=0.0, spin=1.0)
        self._passage = passage_of(body, rules.margin_m)
        self._moments: list[Moment] = []
        if starts:
            most = min(MOMENTS_PER_EPISODE * episodes, MOST_MOMENTS)
            sample = [starts[index] for index in self._rng.permutation(len(starts))[:most]]
            self._worlds, self._moments = worlds_at(sample, body, self._passage, self._rng)
        else:
            self._worlds = make_worlds(episodes, self._passage, self._rng)
        self._episodes = np.zeros(episodes, EPISODE)
        self._views = np.stack([blank_views()] * episodes)
        self._points = np.zeros((episodes, MOST_BEAMS + MOST_BLIND_POINTS, 4))
        self._features = np.zeros((episodes, SIZE), np.float32)
        self._stale = np.ones(episodes, np.bool_)
        self.restart(self._stale)

    def restart(self, which: Flags) -> None:
        for index in np.flatnonzero(which):
            self._episodes[index], self._views[index] = np.zeros((), EPISODE), blank_views()
            episode, memory = self._episodes[index], (self._views[index], self._points[index])
            self._draw_vehicle(episode)
            if self._moments:
                self._draw_moment(episode, *memory)
            else:
                self._draw_start(episode)
            sense(self._body, self._rules, self._worlds, episode, *memory, self._rng)
        aim_all(self._passage, self._worlds, self._episodes, np.ascontiguousarray(which))
        self._stale |= which

    def step(self, actions: FloatArray) -> TrainingStep:
        drives, episodes = np.zeros((len(actions), 4)), self._episodes
        drives[:, [0, 3] if actions.shape[1] == 2 else [0, 1, 2, 3]] = actions
        state = episodes, self._views, self._points
        terms = step_all(self._body, self._rules, self._worlds, *state, drives, self._rng)
        self._stale[:] = True
        aim_all(self._passage, self._worlds, episodes, self._stale)
        crashed = terms[:, CRASH] > 0
        return TrainingStep(
            terms[:, : len(terms_of(self._body))],
            succeeded=(episodes["reached"] > 0) & ~crashed,
            crashed=crashed,
            terminated=crashed,
            truncated=(episodes["steps"] >= episodes["most_steps"]) & ~crashed,
        )

    def features(self) -> Features:
        state = self._episodes, self._views, self._points
        fill_all(self._body, self._rules, *state, self._stale, self._features)
        self._stale[:] = False
        return self._features.copy()

    def situation(self, index: int) -> Situation:
        episode = self._episodes[index]
        readings = {
            POSE: episode["pose"],
            TILT: np.zeros(2),
            VELOCITY: episode["velocity"],
            SCAN: episode["scan"][: episode["beams"]],
            ECHOES: episode["scan"][: episode["beams"]],
            OWN_PARTS: np.zeros(BINS),
            GEOMETRY: self._geometry(episode),
            VERTICAL: np.array([math.inf if self._flies else math.nan] * 2),
            VIEWS: self._views[index],
            POINTS: self._points[index, : episode["points"]],
        }
        setpoint = action_of(self._body, tuple(episode["setpoint"].tolist()))
        return Situation(readings, setpoint, self._point(episode, episode["aim"]))

    def square(self, index: int) -> tuple[Point, float]:
        side_m = self._worlds.clearances.shape[1] * CELL_M
        corner = self._worlds.corners[self._episodes["world"][index]]
        return tuple((corner + side_m / 2).tolist()), side_m

    def destination(self, index: int) -> Point:
        episode = self._episodes[index]
        return () if episode["led"] == UNLED else self._point(episode, self._goal(episode))

    def lead(self, index: int, subgoal: Point) -> None:
        episode = self._episodes[index]
        episode["led"] = BY_PLAN if subgoal else AWAITING_PLAN
        episode["aim"] = subgoal[:2] or self._goal(episode)
        self._stale[index] = True

    def _goal(self, episode: Episode) -> FloatArray:
        return np.asarray(self._worlds.goals[episode["world"], episode["goal"]])

    def _point(self, episode: Episode, place: FloatArray) -> Point:
        return (*place.tolist(), float(episode["level_m"]))[: 3 if self._flies else 2]

    def _geometry(self, episode: Episode) -> FloatArray:
        """As the scenario's own lidar would give it, however that is mounted."""
        real, fov = self._real_rules, float(episode["fov"])
        first = math.remainder(real.spin * (-fov / 2 - real.mount_yaw), math.tau)
        return np.array([first, real.spin * fov / int(episode["beams"]), NEAREST_M, real.reach_m])

    def _draw_vehicle(self, episode: Episode) -> None:
        rng, scan = self._rng, self._scan
        episode["delay_s"] = rng.uniform(0.06, 0.16) if self._flies else rng.uniform(0.02, 0.09)
        episode["noise_m"], episode["agility"] = rng.uniform(0.003, 0.015), rng.uniform(0.9, 1.2)
        episode["fov"] = rng.choice(
            [scan.fov, math.tau, rng.uniform(1.5, 4.5)], p=[0.8, 0.08, 0.12]
        )
        episode["beams"] = min(scan.beams * rng.choice([1, 1, 2]), MOST_BEAMS)
        episode["led"] = BY_FIELD if rng.random() < LED_SHARE else UNLED

    def _draw_start(self, episode: Episode) -> None:
        rng, worlds = self._rng, self._worlds
        world = episode["world"] = rng.integers(len(worlds.goals))
        goal = episode["goal"] = rng.integers(GOALS)
        roomy = worlds.clearances[world] > self._passage.needed_m + 2 * CELL_M
        cells = np.flatnonzero(roomy & np.isfinite(worlds.fields[world, goal]))
        row, column = divmod(cells[rng.integers(len(cells))], len(roomy))
        x, y, yaw = column * CELL_M, row * CELL_M, rng.uniform(-math.pi, math.pi)
        z = LEVEL_M + rng.uniform(-0.2, 0.2) if self._flies else 0.0
        back_m = self._body.centre_m
        episode["motion"][:4] = x - back_m * math.cos(yaw), y - back_m * math.sin(yaw), z, yaw
        # Episodes differ in length, so that they do not all begin on the same step.
        episode["level_m"], episode["most_steps"] = LEVEL_M, FEWEST_STEPS + world % MORE_STEPS

    def _draw_moment(self, episode: Episode, views: FloatArray, points: FloatArray) -> None:
        world = episode["world"] = self._rng.integers(len(self._moments))
        moment = self._moments[world]
        episode["motion"], episode["level_m"] = moment.motion, moment.level_m
        episode["setpoint"] = episode["wanted"] = moment.setpoint
        episode["fov"], episode["points"] = moment.fov, len(moment.points)
        views[:], points[: len(moment.points)] = moment.views, moment.points
        # A goal that is farther than any subgoal had no plan behind it.
        near = math.dist(moment.goal, moment.motion[:2]) < 1.5 * self._passage.farthest_aim_m
        episode["led"], episode["recorded"] = BY_FIELD if near else UNLED, True
        episode["most_steps"] = RESTARTED_STEPS + self._rng.integers(RESTARTED_STEPS // 2)
