"""A robot that takes its commands from a ROS topic."""

from __future__ import annotations

import math
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data

from twinpilot.nodes.base import LATEST, TwinpilotNode, now_ns
from twinpilot.nodes.drives import Drives
from twinpilot.nodes.interface import robot_commands
from twinpilot.runtime.types import Setpoint, nanoseconds
from twinpilot.runtime.vehicle import Manual, Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import RosSettings

FAREWELL_S = 0.3
HANDS_OFF_S = 0.5


class RosRobot:
    senses = False

    def __init__(self, node: TwinpilotNode, context: VehicleContext) -> None:
        self._node, self._sink = node, robot_commands(node.run.scenario, context)
        self._takeover = RosSettings(**context.block).takeover
        self._topic = node.topic(self._sink.topic)
        self.period_s = context.drivetrain.period_s if context.drivetrain else math.inf
        self._engaged, self._hands_off_ns = False, -math.inf
        self._manual: list[Manual] = []

    def open(self) -> None:
        node, kind = self._node, self._sink.message_type
        self._publisher = node.create_publisher(kind, self._topic, LATEST)
        if self._takeover is not None:
            node.create_subscription(kind, self._takeover, self._on_manual, qos_profile_sensor_data)

    def poll(self, now_ns: int) -> Status:
        news, self._manual = tuple(self._manual), []
        takeover = f"someone is driving on {self._takeover}" * (now_ns < self._hands_off_ns)
        heard = self._engaged or self._publisher.get_subscription_count()
        objection = "" if heard else f"nothing listens on {self._publisher.topic_name}"
        return Status(objection, self._engaged, takeover, news=news)

    def engage(self, now_ns: int) -> None:
        self._engaged = True

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        # A robot's controller may refuse an old stamp, and a backup answers an old state.
        stamp_ns = self._node.get_clock().now().nanoseconds
        self._publisher.publish(self._sink.encode(setpoint, stamp_ns))

    def release(self, stop: Setpoint, now_ns: int) -> None:
        self._engaged = False
        if stop:
            self.send(stop, now_ns)

    def close(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _on_manual(self, message: Any) -> None:
        self._hands_off_ns = now_ns() + nanoseconds(HANDS_OFF_S)
        if isinstance(self._sink, Drives):
            self._manual.append(Manual(self._sink.form.speed_of(message)))
