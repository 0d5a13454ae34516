"""Subscribes to a vehicle's sensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data

from twinpilot.nodes.messages import message_class

_QOS = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}
# Each is the same in every ROS distribution, which `sensor_msgs/Range` is not.
_READ_AS_IN_A_BAG = {
    "geometry_msgs/PoseStamped",
    "nav_msgs/Odometry",
    "sensor_msgs/Image",
    "sensor_msgs/LaserScan",
    "sensor_msgs/PointCloud2",
    "tf2_msgs/TFMessage",
}


def sensor_qos(topic: str) -> QoSProfile:
    """By our name for the topic."""
    return _QOS.get(topic, qos_profile_sensor_data)


def subscribe(
    node: Any, kind: type | str, topic: str, qos: QoSProfile, callback: Callable[[Any], None]
) -> None:
    """A type that is given by name may be read by `rosbags`, in a third of rclpy's time."""
    message_type = message_class(kind, "vehicle.pose")
    if not (isinstance(kind, str) and kind in _READ_AS_IN_A_BAG):
        node.create_subscription(message_type, topic, callback, qos)
        return
    store, name = _type_store(), kind.replace("/", "/msg/")
    store.get_msgdef(name)  # which writes its reader, so that no tick does

    def on_bytes(data: bytes) -> None:
        try:
            message = store.deserialize_cdr(data, name)
        except Exception as error:  # its readers' errors share no base
            node.get_logger().warning(f"ignored on {topic}: {error!r}", throttle_duration_sec=5)
        else:
            callback(message)

    node.create_subscription(message_type, topic, on_bytes, qos, raw=True)


@cache
def _type_store() -> Any:
    from rosbags.typesys import Stores, get_typestore  # no simulation pays for it

    return get_typestore(Stores.ROS2_HUMBLE)
