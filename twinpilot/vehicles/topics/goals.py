"""Goals as RViz's "2D Goal Pose" tool gives them, for any domain that has goals."""

from __future__ import annotations

import math
from typing import Any, Protocol, runtime_checkable

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Point
from twinpilot.vehicles.robot import RangingRobot
from twinpilot.vehicles.topics.messages import WORLD_FRAME, StateSource, xyz

GOAL_TOPIC, GOAL_TYPE = "goal_pose", "geometry_msgs/PoseStamped"


@runtime_checkable
class CorrectsPoses(Protocol):
    """What a source of states adds if its poses may depart from those of the robot's own frame."""

    def placed(self, point: Point) -> Point:
        """Move a point from the robot's own frame into that of the states."""


def goal_in(message: Any, domain: Domain, states: StateSource | None = None) -> Point:
    """Return the goal that a pose stands for, ignoring its heading, or raise `InputError`."""
    given, frame = message.header.frame_id, states.frame if states else WORLD_FRAME
    if given.lstrip("/") != frame.lstrip("/"):
        raise InputError(
            f"it is in the frame '{given}', and the odometry in '{frame}'; "
            "make that RViz's fixed frame"
        )
    goal: Point = xyz(message.pose.position)
    if not all(map(math.isfinite, goal)):
        raise InputError("its position is not finite")
    if isinstance(domain.robot, RangingRobot):
        goal = domain.robot.goal_at(goal)
    return states.placed(goal) if isinstance(states, CorrectsPoses) else goal
