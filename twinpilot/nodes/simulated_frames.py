"""Publishes a simulator's TF, the map of its world, and what Nav2's tools ask of a localiser.

The topics are relative, unlike a robot's `/tf`, so they stay in the simulation's namespace.
"""

from __future__ import annotations

import importlib.util
from typing import Any, Protocol, runtime_checkable

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import QoSProfile

from twinpilot.maps import NO_MAP, SiteMap
from twinpilot.nodes.base import LATCHED
from twinpilot.nodes.isolation import (
    LOCALISER_SERVICES,
    LOCATED_TOPIC,
    MAP_TOPIC,
    STATIC_TF_TOPIC,
    TF_TOPIC,
)
from twinpilot.nodes.lifecycle import offer_lifecycle
from twinpilot.nodes.messages import header, set_pose
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import Readings

TF_QOS = QoSProfile(depth=100)  # as tf2's own broadcaster has it


@runtime_checkable
class ShowsFrames(Protocol):
    """What a domain's messages add if its vehicle has a pose, and sensors on its body."""

    def transforms(self, readings: Readings, stamp_ns: int) -> list[Any]: ...

    def mounts(self, stamp_ns: int) -> list[Any]: ...

    def site_frame(self, readings: Readings) -> str: ...

    def grid(self, site_map: SiteMap, frame: str, stamp_ns: int) -> Any: ...


class SimulatedFrames:
    """Publishes nothing before the first state, by when any rival has been found."""

    def __init__(self, node: Any, messages: ShowsFrames, simulator: object) -> None:
        self._node, self._messages = node, messages
        self._site_map: SiteMap = getattr(simulator, "site_map", NO_MAP)
        self._has_begun, self._tf_topic = False, None
        self._located_topic: Any = None
        self._site: list[float] = []

    def publish(self, readings: Readings, stamp_ns: int) -> None:
        if not self._has_begun:
            self._begin(readings, stamp_ns)
        if self._tf_topic is not None and self._tf_topic.get_subscription_count():
            transforms = self._messages.transforms(readings, stamp_ns)
            self._tf_topic.publish(self._tf_topic.msg_type(transforms=transforms))
        if self._located_topic is not None and readings[SITE].tolist() != self._site:
            self._site = readings[SITE].tolist()
            frame = self._messages.site_frame(readings)
            located = PoseWithCovarianceStamped(header=header(stamp_ns, frame))
            set_pose(located.pose.pose, *site_pose(readings).tolist())
            self._located_topic.publish(located)

    def _begin(self, readings: Readings, stamp_ns: int) -> None:
        node, messages, self._has_begun = self._node, self._messages, True
        if self._site_map.cells.size:
            grid = messages.grid(self._site_map, messages.site_frame(readings), stamp_ns)
            node.create_publisher(OccupancyGrid, MAP_TOPIC, LATCHED).publish(grid)
        if SITE in readings:
            offer_lifecycle(node, *LOCALISER_SERVICES, is_ready=lambda: True)
            kind = PoseWithCovarianceStamped
            self._located_topic = node.create_publisher(kind, LOCATED_TOPIC, LATCHED)
        if importlib.util.find_spec("tf2_msgs") is None:
            node.get_logger().info("no TF is published, since tf2_msgs is not installed")
            return
        from tf2_msgs.msg import TFMessage

        mounts = TFMessage(transforms=messages.mounts(stamp_ns))
        node.create_publisher(TFMessage, STATIC_TF_TOPIC, LATCHED).publish(mounts)
        self._tf_topic = node.create_publisher(TFMessage, TF_TOPIC, TF_QOS)
