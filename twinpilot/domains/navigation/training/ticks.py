"""A tick of all practice episodes: what each is paid, where it is led, and what it then sees."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.features import Features, fill_surroundings
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, limited
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.model.shortest_paths import (
    CELL_M,
    Cell,
    Grid,
    Passage,
    downhill,
    may_aim,
)
from twinpilot.domains.navigation.training import reward
from twinpilot.domains.navigation.training.vehicle import (
    STEP_S,
    Episode,
    gated,
    move,
    nearest_gap_m,
    sense,
)
from twinpilot.domains.navigation.training.worlds import GOALS, Worlds
from twinpilot.runtime.training_world import Flags
from twinpilot.runtime.types import FloatArray

# How an episode is led. One that awaits a plan is told the goal meanwhile.
UNLED, BY_FIELD, AWAITING_PLAN, BY_PLAN = range(4)
CHANGE_OF_GOAL, GOAL_WITHIN_M = 0.01, 0.35
MOST_PROGRESS = 10.0  # more is a step off the way's field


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
def _place(worlds: Worlds, episode: Episode, pose: FloatArray) -> tuple[float, float]:
    """From the corner of the world's grids."""
    return pose[0] - worlds.corners[episode.world, 0], pose[1] - worlds.corners[episode.world, 1]


@compiled
def _left_m(worlds: Worlds, episode: Episode) -> float:
    """Under a plan, to the subgoal: if that leads into a dead end, the policy is not to blame."""
    if episode.led == BY_PLAN:
        return math.hypot(episode.aim[0] - episode.motion[0], episode.aim[1] - episode.motion[1])
    x, y = _place(worlds, episode, episode.motion)
    return _cost_to_go_m(worlds.fields[episode.world, episode.goal], x, y)


@compiled
def _has_crashed(body: Body, worlds: Worlds, episode: Episode, off_field: bool) -> bool:
    """Only a crash leads off the field, unless a record or a plan has chosen a tighter way."""
    clearance, (x, y) = worlds.clearances[episode.world], _place(worlds, episode, episode.motion)
    if clearance[_cell_of(clearance, x, y)] < body.half_width_m + body.radius_m - CELL_M:
        return True
    return off_field and not episode.recorded and episode.led <= BY_FIELD


@compiled
def _arrives(worlds: Worlds, episode: Episode, rng: np.random.Generator) -> bool:
    """It then gets another goal, as now and then it does on the way."""
    goal, motion = worlds.goals[episode.world, episode.goal], episode.motion
    arrives = math.hypot(goal[0] - motion[0], goal[1] - motion[1]) < GOAL_WITHIN_M
    if arrives or (not episode.recorded and rng.random() < CHANGE_OF_GOAL):
        episode.goal = (episode.goal + rng.integers(1, GOALS)) % GOALS
    episode.reached += arrives
    return arrives


@compiled
def step_all(
    body: Body,
    rules: Rules,
    worlds: Worlds,
    episodes: NDArray[Any],
    views: FloatArray,
    points: FloatArray,
    actions: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    all_terms = np.zeros((len(episodes), reward.TERM_COUNT))
    for i in range(len(episodes)):
        episode, action, terms = episodes[i], actions[i], all_terms[i]
        asked = (action[0], action[1], action[2], action[3])
        wanted = limited(body, asked, episode.velocity[0], episode.setpoint[3])
        drive = gated(body, rules, episode, views[i], points[i, : episode.points], wanted)
        before_m = _left_m(worlds, episode)
        move(body, episode, drive)
        episode.steps += 1
        sense(body, rules, worlds, episode, views[i], points[i], rng)

        progress = (before_m - _left_m(worlds, episode)) / (body.max_speed_mps * STEP_S)
        off_field = not abs(progress) < MOST_PROGRESS
        altered = abs(drive[0] - wanted[0]) + abs(drive[1] - wanted[1]) + abs(drive[3] - wanted[3])
        gap = nearest_gap_m(body, episode, points[i, : episode.points])
        terms[reward.PROGRESS] = 0.0 if off_field else progress
        terms[reward.GOAL] = _arrives(worlds, episode, rng)
        terms[reward.OVERRIDDEN] = altered > 1e-6
        terms[reward.JERK] = reward.jerk(body, episode.wanted, action)
        terms[reward.CLOSENESS] = reward.closeness(rules, gap)
        if body.kind == MULTIROTOR:
            reward.note_flying(body, episode.motion, episode.level_m, action, terms)
        if _has_crashed(body, worlds, episode, off_field):
            terms[:], terms[reward.CRASH] = 0.0, 1.0
        for axis in range(4):
            episode.wanted[axis] = action[axis]
    return all_terms


@compiled
def aim_all(passage: Passage, worlds: Worlds, episodes: NDArray[Any], which: Flags) -> None:
    for i in np.flatnonzero(which):
        episode, world = episodes[i], episodes[i].world
        if episode.led == BY_FIELD:
            x, y = _place(worlds, episode, episode.pose)
            x, y = _lead(
                worlds.fields[world, episode.goal], worlds.clearances[world], passage, x, y
            )
            episode.aim[0] = x + worlds.corners[world, 0]
            episode.aim[1] = y + worlds.corners[world, 1]
        elif episode.led != BY_PLAN:
            episode.aim[0], episode.aim[1] = worlds.goals[world, episode.goal]


@compiled
def fill_all(
    body: Body,
    rules: Rules,
    episodes: NDArray[Any],
    views: FloatArray,
    points: FloatArray,
    which: Flags,
    out: Features,
) -> None:
    unsurveyed = np.empty((0, 2))
    for i in np.flatnonzero(which):
        episode = episodes[i]
        x, y, z, yaw = episode.pose
        ahead_m, left_m = rotated(
            episode.aim[0] - x, episode.aim[1] - y, math.cos(yaw), -math.sin(yaw)
        )
        aim = (ahead_m, left_m, episode.level_m - z if body.kind == MULTIROTOR else 0.0)
        sent, near = episode.setpoint, points[i, : episode.points]
        setpoint = (sent[0], sent[1], sent[2], sent[3])
        fill_surroundings(
            body, rules, views[i], near, unsurveyed, aim, episode.velocity, setpoint, out[i]
        )
