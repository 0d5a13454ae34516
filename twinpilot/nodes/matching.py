"""Subscribes to a camera's topics with as much reliability as their publishers offer.

An image goes in many pieces, and with best effort one that is lost takes the image with it. On its
default settings, Fast DDS so loses nearly every image of over 512 kB, even within one computer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data

from twinpilot.vehicles.topics.images import IMAGE_TYPES, INFO_TYPE
from twinpilot.vehicles.topics.messages import type_name

DISCOVERY_PERIOD_S = 0.2
WEAKEST = ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE
IMAGES_QUEUED = 2


def offer_of(qos: Any) -> tuple[Any, Any]:
    """Return the most that is worth asking of a publisher. Only a reliable one can latch."""
    if qos.reliability != ReliabilityPolicy.RELIABLE:
        return WEAKEST
    latches = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
    return qos.reliability, qos.durability if latches else DurabilityPolicy.VOLATILE


def is_of_a_camera(kind: type) -> bool:
    return type_name(kind) in (*IMAGE_TYPES, INFO_TYPE)


def published_qos(kind: type) -> QoSProfile:
    """Return a simulated sensor's QoS. A camera's is reliable, as most drivers have it."""
    return QoSProfile(depth=IMAGES_QUEUED) if is_of_a_camera(kind) else qos_profile_sensor_data


class CameraSubscription:
    """Hears one topic. Call `match_publishers` regularly."""

    def __init__(self, node: Any, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        self._node, self._kind, self._callback = node, kind, callback
        self._topic = topic
        self._subscribe(WEAKEST)

    def match_publishers(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        offers = {offer_of(each.qos_profile) for each in publishers}
        offer = offers.pop() if len(offers) == 1 else WEAKEST
        if offer != self._offer:
            self._node.destroy_subscription(self._subscription)
            self._subscribe(offer)

    def _subscribe(self, offer: tuple[Any, Any]) -> None:
        self._offer, (reliability, durability) = offer, offer
        qos = QoSProfile(depth=IMAGES_QUEUED, reliability=reliability, durability=durability)
        subscribe = self._node.create_subscription
        self._subscription = subscribe(self._kind, self._topic, self._callback, qos)
