"""Subscribes to a vehicle's sensors."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.serialization import deserialize_message

from twinpilot.nodes.cdr import LITTLE_ENDIAN, READERS
from twinpilot.nodes.messages import message_class

_QOS = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


def sensor_qos(topic: str) -> QoSProfile:
    """By our name for the topic."""
    return _QOS.get(topic, qos_profile_sensor_data)


def subscribe(
    node: Any, kind: type | str, topic: str, qos: QoSProfile, callback: Callable[[Any], None]
) -> None:
    message_type, read = message_class(kind, "vehicle.pose"), READERS.get(kind)
    if read is None:
        node.create_subscription(message_type, topic, callback, qos)
        return

    def on_bytes(data: bytes) -> None:
        try:
            usual = data.startswith(LITTLE_ENDIAN)
            message = read(data) if usual else deserialize_message(data, message_type)
        except (struct.error, ValueError, RuntimeError) as error:
            node.get_logger().warning(f"ignored on {topic}: {error}", throttle_duration_sec=5)
        else:
            callback(message)

    node.create_subscription(message_type, topic, on_bytes, qos, raw=True)
