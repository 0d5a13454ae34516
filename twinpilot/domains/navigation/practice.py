"""A compiled gym: the motion model among clutter, with the real memory, features and envelope.

Each episode draws its own delay, noise, dynamics and lidar. Most are led along the shortest way, as
under a plan, and the rest are told only the goal. The reward is progress along that way, less a
price for each command that the gate has to change.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.alternatives import alternatives
from twinpilot.domains.navigation.body import MULTIROTOR, Body, Drive, action_of, gap_m, limited
from twinpilot.domains.navigation.envelope import harm_of
from twinpilot.domains.navigation.features import SIZE, Features, fill_surroundings
from twinpilot.domains.navigation.geometry import Fan, cast, rotated
from twinpilot.domains.navigation.memory import (
    MOST_BLIND_POINTS,
    POINTS,
    VIEWS,
    blank_views,
    remember,
)
from twinpilot.domains.navigation.motion import Motion, advance, measured, yaw_rate
from twinpilot.domains.navigation.practice_worlds import GOALS, Worlds, make_worlds
from twinpilot.domains.navigation.rules import Rules
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.domains.navigation.sweep import sweep
from twinpilot.domains.navigation.wayfinding import (
    CELL_M,
    Cell,
    Grid,
    Passage,
    downhill,
    may_aim,
    passage_of,
)
from twinpilot.runtime.practice import PracticeStep
from twinpilot.runtime.types import FloatArray, Situation

STEP_S, SUBSTEPS = 0.1, 5
HOLD_S, DELAY_MARGIN_S = 0.15, 0.03
EPISODE_STEPS = 200
MOST_BEAMS = 150
LED_SHARE, CHANGE_OF_GOAL = 0.75, 0.01
GOAL_WITHIN_M, LEVEL_M = 0.35, 1.5
OVERRIDE_PRICE, JERK_PRICE, CLOSENESS_PRICE, CRASH_PRICE = 0.5, 0.08, 0.3, 5.0
MOST_PROGRESS = 10.0  # more is a step off the way's field, where only a crash leads

EPISODE = np.dtype(
    [(name, np.int64) for name in ("world", "goal", "steps", "beams", "points", "led")]
    + [(name, np.float64) for name in ("delay_s", "noise_m", "agility", "fov")]
    + [(name, np.float64, (4,)) for name in ("pose", "velocity", "setpoint", "wanted")]
    + [("motion", np.float64, (8,)), ("aim", np.float64, (2,))],
    align=True,
)
Episode = Any  # one record of that type


@compiled
def _motion_of(episode: Episode) -> Motion:
    m = episode.motion
    return Motion(m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7])


@compiled
def _cell_of(field: Grid, x: float, y: float) -> Cell:
    last = len(field) - 2
    return min(max(round(y / CELL_M), 1), last), min(max(round(x / CELL_M), 1), last)


@compiled
def _cost_to_go_m(field: Grid, x: float, y: float) -> float:
    row, column = min(max(y / CELL_M, 0), len(field) - 2), min(max(x / CELL_M, 0), len(field) - 2)
    r, c = int(row), int(column)
    below = field[r, c] + (column - c) * (field[r, c + 1] - field[r, c])
    above = field[r + 1, c] + (column - c) * (field[r + 1, c + 1] - field[r + 1, c])
    return float(below + (row - r) * (above - below))


@compiled
def _lead(
    field: Grid, clearance: Grid, passage: Passage, x: float, y: float
) -> tuple[float, float]:
    start = aim = _cell_of(field, x, y)
    while True:
        after = downhill(field, downhill(field, aim))
        if after == aim or not may_aim(clearance, passage, start, after):
            return aim[1] * CELL_M, aim[0] * CELL_M
        aim = after


@compiled
def _sense(
    body: Body,
    rules: Rules,
    worlds: Worlds,
    episode: Episode,
    views: FloatArray,
    points: FloatArray,
    rng: np.random.Generator,
) -> None:
    motion, noise_m, (cylinders, boxes) = (
        _motion_of(episode),
        episode.noise_m,
        worlds.counts[episode.world],
    )
    first, step = -episode.fov / 2, episode.fov / episode.beams
    x, y = rotated(rules.mount_x_m, rules.mount_y_m, math.cos(motion.yaw), math.sin(motion.yaw))
    fan = Fan(motion.x + x, motion.y + y, motion.yaw + first, step, rules.reach_m)
    scan, world = np.empty(episode.beams), episode.world
    cast(worlds.cylinders[world, :cylinders], worlds.boxes[world, :boxes], fan, 0.0, 1.0, scan)
    scan += rng.normal(0.0, noise_m, len(scan))
    rates = (motion.forward, motion.left, motion.up, yaw_rate(body, motion))
    for i in range(4):
        episode.pose[i] = episode.motion[i] + rng.normal(0.0, noise_m / 3)
        episode.velocity[i] = rates[i] + rng.normal(0.0, 2 * noise_m)
    geometry, stamp_s = np.array([first, step, 0.05, 30.0]), episode.steps * STEP_S
    earlier = points[: episode.points]
    now = remember(body, rules, views, earlier, episode.pose, scan, geometry, stamp_s)
    episode.points = len(now)
    points[: len(now)] = now


@compiled
def _gated(
    body: Body, rules: Rules, episode: Episode, views: FloatArray, points: FloatArray, wanted: Drive
) -> Drive:
    motion = measured(body, episode.pose, episode.velocity, episode.setpoint[3])
    schedule, delay_s = np.empty((2, 5)), episode.delay_s + DELAY_MARGIN_S
    schedule[0, :4], schedule[0, 4], schedule[1, 4] = episode.setpoint, delay_s, delay_s + HOLD_S
    vertical, unsurveyed = np.full(2, math.inf), np.empty((0, 2))
    best, least = wanted, math.inf
    for each in [wanted] + alternatives(body, motion, wanted):  # noqa: RUF005, numba cannot unpack
        drive = limited(body, each, episode.velocity[0], episode.setpoint[3])
        schedule[1, 0], schedule[1, 1], schedule[1, 2], schedule[1, 3] = drive
        path = sweep(body, motion, schedule)
        harm = harm_of(body, rules, path, views, points, vertical, unsurveyed, False)
        if harm < least:
            best, least = drive, harm
        if harm == 0:
            break
    return best


@compiled
def _move(body: Body, episode: Episode, drive: Drive) -> None:
    """A body that is more or less agile than the model is the model with time run fast or slow."""
    motion, sent, dt_s = _motion_of(episode), episode.setpoint, STEP_S / SUBSTEPS
    for substep in range(SUBSTEPS):
        late = (substep + 0.5) * dt_s < episode.delay_s
        acting = (sent[0], sent[1], sent[2], sent[3]) if late else drive
        pose = advance(body, motion, acting, dt_s)
        rates = advance(body, motion, acting, dt_s * episode.agility)
        motion = Motion(
            pose.x, pose.y, pose.z, pose.yaw, pose.forward, pose.left, pose.up, rates.turn
        )
        if body.kind != MULTIROTOR:
            motion = Motion(pose.x, pose.y, 0.0, pose.yaw, rates.forward, 0.0, 0.0, rates.turn)
    for i in range(4):
        episode.motion[i], episode.motion[4 + i] = motion[i], motion[4 + i]
        episode.setpoint[i] = drive[i]


@compiled
def _nearest_gap_m(body: Body, episode: Episode, points: FloatArray) -> float:
    x, y, _, yaw = episode.pose
    cos, sin, nearest_m = math.cos(yaw), math.sin(yaw), math.inf
    for point in points:
        ahead_m, left_m = rotated(point[0] - x, point[1] - y, cos, -sin)
        nearest_m = min(nearest_m, gap_m(body, ahead_m, left_m))
    return nearest_m


@compiled
def _manners(body: Body, rules: Rules, episode: Episode, wanted: Drive, gap: float) -> float:
    """The price of jerks and close shaves; for a drone, of leaving its height or flying askew."""
    scales = (body.max_speed_mps, body.max_speed_mps, 1.0, body.max_turn)
    price = CLOSENESS_PRICE * max(1 - gap / (rules.margin_m + 0.12), 0.0)
    for i in range(4):
        price += JERK_PRICE * abs(wanted[i] - episode.wanted[i]) / scales[i]
        episode.wanted[i] = wanted[i]
    if body.kind == MULTIROTOR:
        askew = abs(math.atan2(episode.motion[5], episode.motion[4] + 0.5))
        price += 0.3 * max(math.hypot(wanted[0], wanted[1]) / body.max_speed_mps - 1, 0.0)
        price += 0.15 * askew + 1.5 * min(abs(episode.motion[2] - LEVEL_M), 0.5)
    return price


@compiled
def _step(
    body: Body,
    rules: Rules,
    worlds: Worlds,
    episodes: NDArray[Any],
    views: FloatArray,
    points: FloatArray,
    actions: FloatArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, NDArray[np.bool_]]:
    rewards, crashed = np.empty(len(episodes)), np.empty(len(episodes), np.bool_)
    for i in range(len(episodes)):
        episode, action = episodes[i], actions[i]
        asked = (action[0], action[1], action[2], action[3])
        wanted = limited(body, asked, episode.velocity[0], episode.setpoint[3])
        drive = _gated(body, rules, episode, views[i], points[i, : episode.points], wanted)
        field = worlds.fields[episode.world, episode.goal]
        before_m = _cost_to_go_m(field, episode.motion[0], episode.motion[1])
        _move(body, episode, drive)
        episode.steps += 1
        _sense(body, rules, worlds, episode, views[i], points[i], rng)

        x, y = episode.motion[0], episode.motion[1]
        progress = (before_m - _cost_to_go_m(field, x, y)) / (body.max_speed_mps * STEP_S)
        gap = _nearest_gap_m(body, episode, points[i, : episode.points])
        altered = abs(drive[0] - wanted[0]) + abs(drive[1] - wanted[1]) + abs(drive[3] - wanted[3])
        price = _manners(body, rules, episode, asked, gap) + OVERRIDE_PRICE * (altered > 1e-6)
        room_m = worlds.clearances[episode.world][_cell_of(field, x, y)]
        crashed[i] = (
            room_m < body.half_width_m + body.radius_m - CELL_M or not abs(progress) < MOST_PROGRESS
        )
        rewards[i] = -CRASH_PRICE if crashed[i] else progress - price

        goal = worlds.goals[episode.world, episode.goal]
        if math.hypot(goal[0] - x, goal[1] - y) < GOAL_WITHIN_M or rng.random() < CHANGE_OF_GOAL:
            episode.goal = (episode.goal + rng.integers(1, GOALS)) % GOALS
    return rewards, crashed


@compiled
def _features(
    body: Body,
    rules: Rules,
    passage: Passage,
    worlds: Worlds,
    episodes: NDArray[Any],
    views: FloatArray,
    points: FloatArray,
    stale: NDArray[np.bool_],
    out: Features,
) -> None:
    unsurveyed = np.empty((0, 2))
    for i in np.flatnonzero(stale):
        episode, world = episodes[i], episodes[i].world
        x, y, z, yaw = episode.pose
        episode.aim[:] = worlds.goals[world, episode.goal]
        if episode.led:
            field, clearance = worlds.fields[world, episode.goal], worlds.clearances[world]
            episode.aim[0], episode.aim[1] = _lead(field, clearance, passage, x, y)
        ahead_m, left_m = rotated(
            episode.aim[0] - x, episode.aim[1] - y, math.cos(yaw), -math.sin(yaw)
        )
        aim = (ahead_m, left_m, LEVEL_M - z if body.kind == MULTIROTOR else 0.0)
        sent, near = episode.setpoint, points[i, : episode.points]
        setpoint = (sent[0], sent[1], sent[2], sent[3])
        fill_surroundings(
            body, rules, views[i], near, unsurveyed, aim, episode.velocity, setpoint, out[i]
        )


class NavigationPractice:
    def __init__(
        self, body: Body, rules: Rules, scan: ScanSettings, episodes: int, seed: int
    ) -> None:
        self._rng, self._scan = np.random.default_rng(seed), scan
        # Nothing moves here, and the practice lidar is the right way up and round.
        self._body = body._replace(period_s=STEP_S)
        self._rules = rules._replace(obstacle_speed_mps=0.0, mount_yaw=0.0, spin=1.0)
        self._passage = passage_of(body, rules.margin_m)
        self._worlds = make_worlds(episodes, self._passage, self._rng)
        self._episodes = np.zeros(episodes, EPISODE)
        self._views = np.stack([blank_views()] * episodes)
        self._points = np.zeros((episodes, MOST_BEAMS + MOST_BLIND_POINTS, 4))
        self._features = np.zeros((episodes, SIZE), np.float32)
        self._stale = np.ones(episodes, np.bool_)
        self.restart(self._stale)

    def restart(self, which: NDArray[np.bool_]) -> None:
        for index in np.flatnonzero(which):
            self._episodes[index], self._views[index] = np.zeros((), EPISODE), blank_views()
            episode = self._episodes[index]
            self._draw_vehicle(episode)
            self._draw_start(episode)
            memory = self._views[index], self._points[index]
            _sense(self._body, self._rules, self._worlds, episode, *memory, self._rng)
        self._stale |= which

    def step(self, actions: FloatArray) -> PracticeStep:
        drives = np.zeros((len(actions), 4))
        drives[:, [0, 3] if actions.shape[1] == 2 else [0, 1, 2, 3]] = actions
        state = self._episodes, self._views, self._points
        rewards, crashed = _step(self._body, self._rules, self._worlds, *state, drives, self._rng)
        self._stale[:] = True
        # Episodes differ in length, so that they do not all begin on the same step.
        out_of_time = self._episodes["steps"] >= EPISODE_STEPS // 2 + self._episodes["world"] % 200
        return PracticeStep(rewards, crashed, out_of_time & ~crashed)

    def features(self) -> Features:
        fixed = self._body, self._rules, self._passage, self._worlds
        _features(*fixed, self._episodes, self._views, self._points, self._stale, self._features)
        self._stale[:] = False
        return self._features.copy()

    def situation(self, index: int) -> Situation:
        episode = self._episodes[index]
        readings = {
            POSE: episode["pose"],
            VELOCITY: episode["velocity"],
            VIEWS: self._views[index],
            POINTS: self._points[index, : episode["points"]],
        }
        goal = (*episode["aim"].tolist(), LEVEL_M)[: 3 if self._body.kind == MULTIROTOR else 2]
        return Situation(readings, action_of(self._body, tuple(episode["setpoint"])), goal)

    def _draw_vehicle(self, episode: Episode) -> None:
        rng, scan = self._rng, self._scan
        slow = self._body.kind == MULTIROTOR
        episode["delay_s"] = rng.uniform(0.06, 0.16) if slow else rng.uniform(0.02, 0.09)
        episode["noise_m"], episode["agility"] = rng.uniform(0.003, 0.015), rng.uniform(0.9, 1.2)
        episode["fov"] = rng.choice(
            [scan.fov, math.tau, rng.uniform(1.5, 4.5)], p=[0.8, 0.08, 0.12]
        )
        episode["beams"] = min(scan.beams * rng.choice([1, 1, 2]), MOST_BEAMS)
        episode["led"] = rng.random() < LED_SHARE

    def _draw_start(self, episode: Episode) -> None:
        rng, worlds = self._rng, self._worlds
        world = episode["world"] = rng.integers(len(worlds.goals))
        goal = episode["goal"] = rng.integers(GOALS)
        roomy = worlds.clearances[world] > self._passage.needed_m + 2 * CELL_M
        cells = np.flatnonzero(roomy & np.isfinite(worlds.fields[world, goal]))
        row, column = divmod(cells[rng.integers(len(cells))], len(roomy))
        x, y, yaw = column * CELL_M, row * CELL_M, rng.uniform(-math.pi, math.pi)
        z = LEVEL_M + rng.uniform(-0.2, 0.2) if self._body.kind == MULTIROTOR else 0.0
        back_m = self._body.centre_m
        episode["motion"][:4] = x - back_m * math.cos(yaw), y - back_m * math.sin(yaw), z, yaw
