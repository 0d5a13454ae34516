"""A robot that takes its commands from a ROS topic."""

from __future__ import annotations

import math
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from twinpilot.config.scenario import Scenario
from twinpilot.nodes.base import LATEST
from twinpilot.nodes.interface import robot_commands
from twinpilot.nodes.messages import Drives
from twinpilot.nodes.watchdog import WatchdogLink, has_driver
from twinpilot.runtime.types import Setpoint, nanoseconds
from twinpilot.runtime.vehicle import Manual, Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import RosSettings

FAREWELL_S = 0.3
HANDS_OFF_S = 0.5


class RosRobot:
    """The link to a ROS base, which also watches for a takeover and for the watchdog."""

    senses = False

    def __init__(self, node: Node, scenario: Scenario, context: VehicleContext) -> None:
        self._node, self._sink = node, robot_commands(scenario, context)
        settings = RosSettings(**context.block)
        self._takeover, self._clock = settings.takeover, context.clock
        self._watchdog = WatchdogLink(node) if settings.watchdog else None
        self._topic = settings.topics.get(self._sink.topic, self._sink.topic)
        self.period_s = context.drivetrain.period_s if context.drivetrain else math.inf
        self._engaged, self._hands_off_ns = False, -math.inf
        self._manual: list[Any] = []

    def open(self) -> None:
        node, kind = self._node, self._sink.message_type
        self._publisher = node.create_publisher(kind, self._topic, LATEST)
        if self._takeover is not None:
            node.create_subscription(kind, self._takeover, self._on_manual, qos_profile_sensor_data)

    def poll(self, now_ns: int) -> Status:
        manual, self._manual, sink = self._manual, [], self._sink
        if manual:
            self._hands_off_ns = now_ns + nanoseconds(HANDS_OFF_S)
        speeds_mps = map(sink.form.speed_of, manual) if isinstance(sink, Drives) else ()
        takeover = f"someone is driving on {self._takeover}" if now_ns < self._hands_off_ns else ""
        news = tuple(map(Manual, speeds_mps))
        unguarded = self._watchdog.fault(now_ns) if self._watchdog else ""
        if self._engaged:
            return Status(in_control=True, takeover=takeover, fault=unguarded, news=news)
        topic = self._publisher.topic_name
        objection = unguarded if has_driver(self._node, topic) else f"nothing listens on {topic}"
        return Status(objection, takeover=takeover, news=news)

    def engage(self, now_ns: int) -> None:
        self._engaged = True

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        stamp_ns = self._clock.stamp_ns
        if isinstance(self._sink, Drives):
            message = self._sink.encode(setpoint, stamp_ns, now_ns, last=not self._engaged)
            if self._watchdog and self._sink.form.moves(message):
                self._watchdog.announce_motion()
        else:
            message = self._sink.encode(setpoint, stamp_ns)
        self._publisher.publish(message)

    def release(self, stop: Setpoint, now_ns: int) -> None:
        self._engaged = False
        if stop:
            self.send(stop, now_ns)

    def close(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _on_manual(self, message: Any) -> None:
        self._manual.append(message)
