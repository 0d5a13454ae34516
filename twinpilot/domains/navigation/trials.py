"""The worlds in which a preference is tried: a few staged ones, or the one that is sensed."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Rules,
    action_of,
    advance,
    body_from,
    drive_of,
    extent_m,
    limited,
    measured,
)
from twinpilot.domains.navigation.model.geometry import NO_SITE
from twinpilot.domains.navigation.perception.memory import POINTS, ScanMemory
from twinpilot.domains.navigation.perception.movers import (
    MOVER_SIZE,
    MOVERS,
    MOVES,
    RADIUS,
    as_tracks,
    touches,
)
from twinpilot.domains.navigation.perception.ray_casting import poles_at, sensed_among
from twinpilot.domains.navigation.perception.views import MOVING
from twinpilot.domains.navigation.sensors import POSE, VELOCITY, NavigationSensors
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import Action, FloatArray, Point, Situation

Wall = tuple[Point, Point]

APART_M = 0.04  # of the points of a wall, so that no beam slips between them
PERSON_M, WALKING_MPS = 0.25, 1.2


class NavigationTrial:
    """Drives the motion model among a scene's points, and movers that keep their velocities."""

    def __init__(
        self, settings: NavigationSettings, body: Body, rules: Rules, scene: Situation
    ) -> None:
        readings, points = scene.readings, scene.readings[POINTS]
        self._body, self._rules, self._scene = body, rules, scene
        self._memory = ScanMemory(body, rules, NO_SITE, settings.scan).for_rollout()
        places = np.unique((points[points[:, MOVING] == 0, :2] / APART_M).round(), axis=0)
        self._poles = poles_at(APART_M * places)
        self._motion = measured(body, readings[POSE], readings[VELOCITY], scene.setpoint[-1])
        self._sent, self._time_s = deque([drive_of(scene.setpoint)] * 2, maxlen=2), 0.0

    def situation(self) -> Situation:
        world = self._scene.readings, self._motion, self._poles, self._tracks()
        readings = self._memory.recall_clean(
            sensed_among(self._body, self._rules, *world), self._time_s
        )
        setpoint = action_of(self._body, self._sent[-1])
        return self._scene._replace(readings=readings, setpoint=setpoint)

    def step(self, action: Action) -> bool:
        body, motion = self._body, self._motion
        self._sent.append(limited(body, drive_of(action), motion.forward, self._sent[-1][3]))
        self._motion = advance(body, motion, self._sent[0], body.period_s)  # a period late
        self._time_s += body.period_s
        return touches(body, self._motion, self._tracks(), 0.0)

    def _tracks(self) -> FloatArray:
        return as_tracks(self._scene.readings[MOVERS], self._time_s)


def staged_scenes(settings: NavigationSettings, zone: FloatArray | None) -> list[Situation]:
    """Stage a corridor, posts to go round, and people who come on and cross.

    With a `zone`, each begins a little before that, and leads into it.
    """
    size_m = extent_m(body_from(settings))
    half_m = 1.0 + 2 * size_m
    corridor = [((-2, side * half_m), (14, side * half_m)) for side in (-1, 1)]
    posts = [((x, y), (x, y + 0.6)) for x, y in ((3.0, -0.7), (5.5, 0.5), (8.0, -0.5))]
    oncoming = [(8.0, 0.5, -WALKING_MPS, 0.0)]
    crossing = [(4.0, -3.0, 0.0, WALKING_MPS), (7.0, 4.0, 0.0, -WALKING_MPS)]
    origin = (0.0, 0.0) if zone is None else (zone[:, 0].min() - 3.0, zone[:, 1].mean())
    stages: list[tuple[Sequence[Wall], Sequence[Point]]]
    stages = [(corridor, []), (posts, []), ([], oncoming), ([], crossing)]
    return [_scene(settings, origin, walls, people) for walls, people in stages]


def _scene(
    settings: NavigationSettings,
    origin: Point,
    walls: Sequence[Wall],
    people: Sequence[Point],
) -> Situation:
    """Put the body at rest at `origin`, with its goal far along x. The rest is measured from it."""
    body = body_from(settings)
    height_m = settings.cruise_height if body.kind == MULTIROTOR else 0.0
    lines = [np.linspace(*ends, math.ceil(math.dist(*ends) / APART_M)) for ends in walls]
    points = np.zeros((sum(map(len, lines)), MOVING + 1))
    points[:, :2] = np.concatenate([np.empty((0, 2)), *lines]) + origin
    movers = np.zeros((len(people), MOVER_SIZE))
    movers[:, :4] = np.reshape(people, (-1, 4)) + np.array([*origin, 0, 0])
    movers[:, RADIUS], movers[:, MOVES] = PERSON_M, 1.0
    readings = {**NavigationSensors(settings).example(), POINTS: points, MOVERS: movers}
    readings[POSE] = np.array([*origin, height_m, 0.0])
    goal = (origin[0] + 12.0, origin[1], height_m)[: 3 if height_m else 2]
    return Situation(readings, action_of(body, (0.0, 0.0, 0.0, 0.0)), goal)
