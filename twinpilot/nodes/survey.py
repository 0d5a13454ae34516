"""Looks at the ROS graph and listens to it, for `doctor` and `init`. It publishes no command."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import rclpy
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from twinpilot.nodes.base import LATEST, now_ns, sensor_qos
from twinpilot.nodes.main import ros_context
from twinpilot.nodes.matching import CameraSubscription, is_of_a_camera
from twinpilot.nodes.watchdog import WatchdogNode
from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.topics.messages import type_name

ENDLESS_NS = 10**18  # middlewares report a deadline of none as 0, or as decades
_RECORDERS = ("rosbag2_recorder", "_ros2cli_", "rviz", "rqt")  # they listen, and drive nothing


class Endpoint(NamedTuple):
    """Describes another node's publisher or subscription. `clash` says why its QoS is unfit."""

    node: str
    message_type: str
    qos: str
    clash: str

    @property
    def is_watchdog(self) -> bool:
        return self.node.endswith(f"/{WatchdogNode.name}")


@dataclass
class Traffic:
    """Holds what came on a topic, by its full name. `message_type` is like `nav_msgs/Odometry`."""

    topic: str
    message_type: str
    qos: Any
    arrivals_ns: list[int] = field(default_factory=list)
    last: Any = None


class Survey:
    """Subscribes to topics, and asks the graph who else is on them."""

    def __init__(self, node: Any, executor: Any) -> None:
        self._node, self._executor = node, executor
        self._types: dict[str, type] = {}
        self._cameras: list[CameraSubscription] = []

    def listen(
        self, topic: str, kind: type, on_message: Callable[[Any, int], None], known_as: str = ""
    ) -> Traffic:
        """Subscribe with the QoS that the nodes use for the topic that they call `known_as`."""
        traffic = Traffic(self.full_name(topic), type_name(kind), sensor_qos(known_as))

        if self._types.setdefault(traffic.topic, kind) is not kind:
            raise InputError(f"the vehicle block names {traffic.topic} for two kinds of message")

        def receive(message: Any) -> None:
            traffic.last = message
            traffic.arrivals_ns.append(now_ns())
            on_message(message, traffic.arrivals_ns[-1])

        if is_of_a_camera(kind):
            self._cameras.append(CameraSubscription(self._node, kind, topic, receive))
        else:
            self._node.create_subscription(kind, topic, receive, traffic.qos)
        return traffic

    def wait(self, seconds: float) -> None:
        """Wait up to `seconds` for one message."""
        for camera in self._cameras:
            camera.match_publishers()
        self._executor.spin_once(timeout_sec=seconds)

    def full_name(self, topic: str) -> str:
        return str(self._node.resolve_topic_name(topic))

    def publishers(self, topic: str, our_qos: Any = LATEST) -> list[Endpoint]:
        infos = self._node.get_publishers_info_by_topic(topic)
        return [_endpoint(each, each.qos_profile, our_qos) for each in infos]

    def drivers(self, topic: str) -> list[Endpoint]:
        """List who may act on a topic's commands, each as it would meet the gate's publisher."""
        infos = self._node.get_subscriptions_info_by_topic(topic)
        others = [each for each in infos if each.node_name != self._node.get_name()]
        listeners = [_endpoint(each, LATEST, each.qos_profile) for each in others]
        return [
            each
            for each in listeners
            if not (each.is_watchdog or any(part in each.node for part in _RECORDERS))
        ]

    def published(self) -> dict[str, str]:
        """Return the type of each topic that has a publisher."""
        topics = [topic for topic, _ in self._node.get_topic_names_and_types()]
        return {topic: each.message_type for topic in topics for each in self.publishers(topic)}

    def topics_of(self, message_type: str) -> list[str]:
        return sorted(
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if message_type in map(_shortened, kinds)
        )


@contextmanager
def surveying() -> Iterator[Survey]:
    """Open a survey in `ROS_NAMESPACE`, where `twinpilot run` would be."""
    namespace = "/" + os.environ.get("ROS_NAMESPACE", "").strip("/")
    with ros_context([]):
        try:
            node = rclpy.create_node(
                f"twinpilot_doctor_{os.getpid()}",
                namespace=namespace,
                enable_rosout=False,
                start_parameter_services=False,
            )
        except InvalidNamespaceException:
            raise InputError(f"ROS_NAMESPACE: '{namespace}' is not a valid namespace") from None
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            yield Survey(node, executor)
        finally:
            executor.shutdown()
            node.destroy_node()


def _shortened(message_type: str) -> str:
    return message_type.replace("/msg/", "/")


def _endpoint(info: Any, offered: Any, wanted: Any) -> Endpoint:
    qos = f"{info.qos_profile.reliability.name} {info.qos_profile.durability.name}"
    return Endpoint(
        f"{info.node_namespace.rstrip('/')}/{info.node_name}",
        _shortened(info.topic_type),
        qos.lower().replace("_", "-"),
        _clash(offered, wanted),
    )


def _clash(offered: Any, wanted: Any) -> str:
    """Compare two QoS. rclpy's own check takes a discovered endless deadline for a real one."""
    for policy, strong in (
        ("reliability", ReliabilityPolicy.RELIABLE),
        ("durability", DurabilityPolicy.TRANSIENT_LOCAL),
    ):
        if getattr(wanted, policy) == strong != getattr(offered, policy):
            return f"the subscriber's {policy} is more than the publisher offers"
    for policy in ("deadline", "liveliness_lease_duration"):
        if 0 < getattr(wanted, policy).nanoseconds < ENDLESS_NS:
            return f"the subscriber asks for a {policy.replace('_', ' ')}"
    return ""
