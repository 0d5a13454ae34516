"""One practice vehicle: what it senses, what the gate lets it do, and how it then moves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import MULTIROTOR, Body, Drive, gap_m, limited
from twinpilot.domains.navigation.model.geometry import Fan, cast, rotated
from twinpilot.domains.navigation.model.limits import Rules
from twinpilot.domains.navigation.model.motion import Motion, advance, measured, yaw_rate
from twinpilot.domains.navigation.perception.memory import remember
from twinpilot.domains.navigation.safety.alternatives import alternatives
from twinpilot.domains.navigation.safety.envelope import harm_of
from twinpilot.domains.navigation.safety.sweep import sweep
from twinpilot.domains.navigation.training.worlds import Worlds
from twinpilot.runtime.types import FloatArray

STEP_S, SUBSTEPS = 0.1, 5
HOLD_S, DELAY_MARGIN_S = 0.15, 0.03
MOST_BEAMS, NEAREST_M = 150, 0.05

# `recorded` began in a moment from a record. `reached` counts goals.
EPISODE = np.dtype(
    [(name, np.int64) for name in ("world", "goal", "steps", "most_steps", "beams", "points")]
    + [(name, np.int64) for name in ("led", "recorded", "reached")]
    + [(name, np.float64) for name in ("delay_s", "noise_m", "agility", "fov", "level_m")]
    + [(name, np.float64, (4,)) for name in ("pose", "velocity", "setpoint", "wanted")]
    + [("motion", np.float64, (8,)), ("aim", np.float64, (2,))]
    + [("scan", np.float64, (MOST_BEAMS,))],
    align=True,
)
Episode = Any  # one record of that type


@compiled
def _motion_of(episode: Episode) -> Motion:
    m = episode.motion
    return Motion(m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7])


@compiled
def sense(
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
    scan, world = episode.scan[: episode.beams], episode.world
    cast(worlds.cylinders[world, :cylinders], worlds.boxes[world, :boxes], fan, 0.0, 1.0, scan)
    scan += rng.normal(0.0, noise_m, len(scan))
    rates = (motion.forward, motion.left, motion.up, yaw_rate(body, motion))
    for i in range(4):
        episode.pose[i] = episode.motion[i] + rng.normal(0.0, noise_m / 3)
        episode.velocity[i] = rates[i] + rng.normal(0.0, 2 * noise_m)
    geometry, stamp_s = np.array([first, step, NEAREST_M, rules.reach_m]), episode.steps * STEP_S
    earlier = points[: episode.points]
    now = remember(body, rules, views, earlier, episode.pose, scan, scan, geometry, stamp_s)
    episode.points = len(now)
    points[: len(now)] = now


@compiled
def gated(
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
        harm = harm_of(body, rules, path, views, points, vertical, vertical, unsurveyed, False)
        if harm < least:
            best, least = drive, harm
        if harm == 0:
            break
    return best


@compiled
def move(body: Body, episode: Episode, drive: Drive) -> None:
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
def nearest_gap_m(body: Body, episode: Episode, points: FloatArray) -> float:
    x, y, _, yaw = episode.pose
    cos, sin, nearest_m = math.cos(yaw), math.sin(yaw), math.inf
    for point in points:
        ahead_m, left_m = rotated(point[0] - x, point[1] - y, cos, -sin)
        nearest_m = min(nearest_m, gap_m(body, ahead_m, left_m))
    return nearest_m
