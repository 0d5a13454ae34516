"""Goals as RViz's "2D Goal Pose" tool gives them. The heading is ignored."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from twinpilot.domains.navigation.model.body import MULTIROTOR, body_from
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Point
from twinpilot.vehicles.topics.fields import WORLD_FRAME, StateSource


class GoalSource(Protocol):
    topic: str
    message_type: str

    def decode(self, message: Any, frame: str) -> Point:
        """A goal that cannot be used by a vehicle whose states are in `frame` raises InputError."""


@runtime_checkable
class Mended(Protocol):
    """What a source of states adds if its poses may depart from those of the robot's own frame."""

    def placed(self, point: Point) -> Point: ...


def goal_in(states: StateSource | None, goals: GoalSource, message: Any) -> Point:
    position = goals.decode(message, states.frame if states else WORLD_FRAME)
    return states.placed(position) if isinstance(states, Mended) else position


class PoseGoals:
    topic = "goal_pose"
    message_type = "geometry_msgs/PoseStamped"

    def __init__(self, settings: NavigationSettings) -> None:
        self._flies = body_from(settings).kind == MULTIROTOR
        self._cruise_height_m = settings.cruise_height

    def decode(self, message: Any, frame: str) -> Point:
        given, position = message.header.frame_id, message.pose.position
        if given.lstrip("/") != frame.lstrip("/"):
            raise InputError(
                f"it is in the frame '{given}', and the odometry in '{frame}'; "
                "make that RViz's fixed frame"
            )
        if not all(map(math.isfinite, (position.x, position.y, position.z))):
            raise InputError("its position is not finite")
        if not self._flies:
            return position.x, position.y
        # RViz always says 0, which must not land the drone; a height below the ground does.
        height_m = self._cruise_height_m if position.z == 0 else max(position.z, 0.0)
        return position.x, position.y, height_m


_GOALS: dict[str, Callable[[Any], GoalSource]] = {"odometry_scan": PoseGoals}


def goal_source(domain: Domain) -> GoalSource | None:
    make = _GOALS.get(domain.state_kind)
    return make(domain.settings) if make else None
