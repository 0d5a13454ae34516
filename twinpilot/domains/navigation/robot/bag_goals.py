"""Goals for a policy that shadows a recorded drive, by the number of the state they come with."""

from __future__ import annotations

import logging
import math
from typing import Any

import numpy as np

from twinpilot.domains.navigation.robot.goals import GoalSource, goal_in
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Point, State
from twinpilot.vehicles.topics.fields import StateSource

WAYPOINT_SPACING_M = 0.5
WAYPOINTS_AHEAD = 16
RENEWED_EVERY = 8  # waypoints

logger = logging.getLogger("twinpilot")


class GoalWatch:
    """A source of states that also notes where the driver was sent, and where it went."""

    def __init__(self, source: StateSource, goals: GoalSource) -> None:
        self._source, self._goals, self.frame = source, goals, source.frame
        self.topics = {**source.topics, goals.topic: goals.message_type}
        self._message: Any = None
        self._given: dict[int, Point] = {}
        self._trail: list[tuple[int, Point]] = []
        self._refusal = ""

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        if topic != self._goals.topic:
            return self._source.receive(topic, message, now_ns)
        self._message = message
        return None

    def note(self, number: int, state: State) -> None:
        message, self._message = self._message, None
        try:
            if message is not None:
                self._given[number] = goal_in(self._source, self._goals, message)
        except InputError as error:
            self._refusal = str(error).partition(";")[0]  # its advice is for a live run
        place, trail = tuple(state.readings[POSE][:2].tolist()), self._trail
        moved = not trail or math.dist(place, trail[-1][1]) >= WAYPOINT_SPACING_M
        if moved and np.isfinite(place).all():
            trail.append((number, place))

    def goals(self) -> dict[int, Point]:
        """The bag's own; if it has none of use, where the driver was a few metres later."""
        if self._refusal:
            logger.warning("a goal in the bag is ignored: %s", self._refusal)
        trail, ahead = self._trail, dict[int, Point]()
        for index in range(0, len(trail), RENEWED_EVERY):
            ahead[trail[index][0]] = trail[min(index + WAYPOINTS_AHEAD, len(trail) - 1)][1]
            if index + WAYPOINTS_AHEAD >= len(trail) - 1:
                break
        return self._given or ahead
