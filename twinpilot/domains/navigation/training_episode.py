"""One training episode: what its vehicle senses, what the gate lets it do, and how it moves."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation import training_crowds as crowds
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    Rules,
    advance,
    gap_m,
    limited,
    measured,
    yaw_rate,
)
from twinpilot.domains.navigation.model.geometry import Fan, Site, cast, rotated
from twinpilot.domains.navigation.perception.memory import (
    note_movers,
    remember,
)
from twinpilot.domains.navigation.perception.tracking import MOST_TRACKED, TRACK_SIZE, movers_among
from twinpilot.domains.navigation.safety.risk import Scene, Start, safest_drive
from twinpilot.domains.navigation.training_scenes import (
    STEP_S,
    Worlds,
)
from twinpilot.runtime.types import FloatArray

SUBSTEPS = 5
HOLD_S, DELAY_MARGIN_S = 0.15, 0.03
MOST_BEAMS, NEAREST_M = 150, 0.05

# `recorded` began in a moment from a record. `reached` counts goals. `crowd` counts the rows of
# `people` in use, and `drawn` says which kind of crowd they are.
EPISODE = np.dtype(
    [(name, np.int64) for name in ("world", "goal", "steps", "most_steps", "beams", "points")]
    + [(name, np.int64) for name in ("led", "recorded", "reached", "crowd")]
    + [("drawn", np.int64, (len(crowds.CHOICES),)), ("changes_per_s", np.float64)]
    + [("people", np.float64, (crowds.MOST_PEOPLE, crowds.PERSON_SIZE))]
    + [("tracks", np.float64, (MOST_TRACKED, TRACK_SIZE))]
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
    """Cast a noisy scan, add noise to the odometry, and update the episode's memory."""
    motion, noise_m = _motion_of(episode), episode.noise_m
    cylinders, boxes = worlds.counts[episode.world]
    first, step = -episode.fov / 2, episode.fov / episode.beams
    x, y = rotated(rules.mount_x_m, rules.mount_y_m, math.cos(motion.yaw), math.sin(motion.yaw))
    fan = Fan(motion.x + x, motion.y + y, motion.yaw + first, step, rules.reach_m)
    scan, world = episode.scan[: episode.beams], episode.world
    people = episode.people[: episode.crowd, : crowds.VX]
    discs = np.concatenate((worlds.cylinders[world, :cylinders], people))
    cast(discs, worlds.boxes[world, :boxes], fan, 0.0, 1.0, scan)
    scan += rng.normal(0.0, noise_m, len(scan))
    rates = (motion.forward, motion.left, motion.up, yaw_rate(body, motion))
    for i in range(4):
        episode.pose[i] = episode.motion[i] + rng.normal(0.0, noise_m / 3)
        episode.velocity[i] = rates[i] + rng.normal(0.0, 2 * noise_m)
    geometry, stamp_s = np.array([first, step, NEAREST_M, rules.reach_m]), episode.steps * STEP_S
    memory = views, episode.tracks, points[: episode.points]
    now = remember(body, rules, *memory, episode.pose, scan, scan, geometry, stamp_s)
    note_movers(views[0], movers_among(episode.tracks, math.inf))
    episode.points = len(now)
    points[: len(now)] = now


@compiled
def gated(
    body: Body,
    rules: Rules,
    site: Site,
    episode: Episode,
    views: FloatArray,
    points: FloatArray,
    wanted: Drive,
) -> Drive:
    """Return the drive that the gate would send in place of `wanted`."""
    motion = measured(body, episode.pose, episode.velocity, episode.setpoint[3])
    schedules, delay_s = np.empty((1, 2, 5)), episode.delay_s + DELAY_MARGIN_S
    schedules[0, 0, :4] = episode.setpoint
    schedules[0, 0, 4], schedules[0, 1, 4] = delay_s, delay_s + HOLD_S
    vertical, limiting = np.full(2, math.inf), (episode.velocity[0], episode.setpoint[3])
    scene = Scene(
        views, points, movers_among(episode.tracks, math.inf), vertical, vertical, site, site, False
    )
    start = Start((body, body), schedules, motion, *limiting)
    return limited(body, safest_drive(rules, scene, start, motion, wanted)[0], *limiting)


@compiled
def move(body: Body, episode: Episode, drive: Drive) -> None:
    """Move the body for one tick, under its last setpoint until the delay has passed.

    A body that is more or less agile than the model is the model with time run fast or slow.
    """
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


@compiled
def gap_to_people_m(body: Body, episode: Episode) -> float:
    motion, nearest_m = _motion_of(episode), math.inf
    cos, sin = math.cos(motion.yaw), math.sin(motion.yaw)
    for person in episode.people[: episode.crowd]:
        ahead_m, left_m = rotated(person[0] - motion.x, person[1] - motion.y, cos, -sin)
        nearest_m = min(nearest_m, gap_m(body, ahead_m, left_m) - person[crowds.RADIUS])
    return nearest_m
