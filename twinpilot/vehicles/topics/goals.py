"""Goals as RViz's "2D Goal Pose" tool gives them, for any domain that has goals."""

from __future__ import annotations

import logging
import math
from typing import Any

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.standard_readings import POSE
from twinpilot.runtime.types import Point, Readings
from twinpilot.vehicles.robot import RangingRobot
from twinpilot.vehicles.topics.messages import (
    BODY_FRAME,
    SITE_FRAME,
    WORLD_FRAME,
    StateSource,
    xyz,
    xyzw,
)
from twinpilot.vehicles.topics.site import HasSite, site_of
from twinpilot.vehicles.topics.transforms import Transform, normalised, plain

GOAL_TOPIC, GOAL_TYPE = "goal_pose", "geometry_msgs/PoseStamped"
WILL_NOT_FOLLOW = (
    "this goal will not follow the localiser's corrections, since the scenario's places and zones "
    "are in the odometry's frame; if they were measured on the map, set `domain.frame: map`"
)

logger = logging.getLogger("twinpilot")


def goal_in(
    message: Any,
    domain: Domain,
    states: StateSource | None = None,
    readings: Readings | None = None,
) -> Point:
    """Return the goal that a `PoseStamped` stands for, in the site's frame, or raise `InputError`.

    A robot's `states` know its frames. A simulator or an autopilot has only the newest `readings`.
    """
    place, rotation = xyz(message.pose.position), xyzw(message.pose.orientation)
    if not all(map(math.isfinite, place + rotation)):
        raise InputError("its position or orientation is not finite")
    if not (frame := plain(message.header.frame_id)):
        raise InputError("it names no frame; set its header.frame_id")
    try:
        origin = _origin_of(frame, domain, states, readings or {})
    except InputError as error:
        tied = states.site.tied_frame() if isinstance(states, HasSite) else None
        usable = tied or (states.frame if states else SITE_FRAME)
        raise InputError(
            f"it is in the frame '{frame:.80}', and {error}; give it in '{usable}'"
        ) from None
    x_m, y_m, z_m, yaw = (origin @ Transform(place, normalised(rotation))).pose
    position = x_m, y_m, z_m if place[2] else 0.0  # in any frame, RViz's 0 is no height
    if isinstance(domain.robot, RangingRobot):
        return domain.robot.goal_at(position, None if math.isnan(yaw) else yaw)
    return position


def _origin_of(
    frame: str, domain: Domain, states: StateSource | None, readings: Readings
) -> Transform:
    """Place a frame in the site's."""
    if isinstance(states, HasSite):
        origin = states.site.on_site(frame)
        if frame == SITE_FRAME and states.site.is_news_that_goals_stay():
            logger.warning(WILL_NOT_FOLLOW)
        return origin
    if states is not None:
        known = {plain(states.frame): Transform()}
    else:
        known = {SITE_FRAME: Transform(), WORLD_FRAME: site_of(readings)}
        if POSE in readings:
            known[BODY_FRAME] = Transform.level(*site_pose(readings).tolist())
        if isinstance(domain.robot, RangingRobot):
            known[domain.robot.body.site_frame or SITE_FRAME] = Transform()
    if frame not in known:
        raise InputError(f"this vehicle knows only {', '.join(known)}")
    return known[frame]
