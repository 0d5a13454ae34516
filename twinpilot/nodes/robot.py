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
from twinpilot.nodes.watchdog import WatchdogLink, drivers_on
from twinpilot.runtime.types import Setpoint, nanoseconds
from twinpilot.runtime.vehicle import Manual, Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.messages import COMMAND_FORMS, type_name

FAREWELL_S = 0.3
HANDS_OFF_S = 0.5


class RosRobot:
    """The link to a ROS base, which also watches for a takeover and for the watchdog."""

    senses = False

    def __init__(self, node: Node, scenario: Scenario, context: VehicleContext) -> None:
        self._node, self._sink = node, robot_commands(scenario, context)
        settings = RosSettings(**context.block)
        self._takeover, self._clock = settings.takeover, context.clock
        self._hands_off_s = settings.hand_back or HANDS_OFF_S
        self._watchdog = WatchdogLink(node, settings) if settings.watchdog else None
        self._topic = settings.topics.get(self._sink.topic, self._sink.topic)
        self.period_s = context.drivetrain.period_s if context.drivetrain else math.inf
        self._engaged, self._is_moving, self._hands_off_ns = False, False, -math.inf
        self._manual: list[Any] = []

    def open(self) -> None:
        node, kind = self._node, self._sink.message_type
        self._publisher = node.create_publisher(kind, self._topic, LATEST)
        if self._takeover is not None:
            node.create_subscription(kind, self._takeover, self._on_manual, qos_profile_sensor_data)

    def poll(self, now_ns: int) -> Status:
        manual, self._manual, sink = self._manual, [], self._sink
        if manual:
            self._hands_off_ns = now_ns + nanoseconds(self._hands_off_s)
        speeds_mps = map(sink.form.speed_of, manual) if isinstance(sink, Drives) else ()
        takeover = f"someone is driving on {self._takeover}" if now_ns < self._hands_off_ns else ""
        news = tuple(map(Manual, speeds_mps))
        unguarded = self._watchdog.fault(now_ns) if self._watchdog else ""
        if self._engaged:
            return Status(in_control=True, takeover=takeover, fault=unguarded, news=news)
        return Status(self._unheard() or unguarded, takeover=takeover, news=news)

    def engage(self, now_ns: int) -> None:
        self._engaged, self._is_moving = True, False

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        message = self._message_for(setpoint, now_ns)
        if self._watchdog is None or not isinstance(self._sink, Drives):
            self._publisher.publish(message)
            return
        # Only setting off is announced first, since that wakes a process of higher priority.
        was_moving, self._is_moving = self._is_moving, self._sink.form.moves(message)
        if self._is_moving and not was_moving:
            self._watchdog.announce_motion(now_ns)
        self._publisher.publish(message)
        if self._is_moving and was_moving:
            self._watchdog.keep_announcing(now_ns)

    def release(self, stop: Setpoint, now_ns: int) -> None:
        self._engaged = False
        if stop:
            self.send(stop, now_ns)

    def close(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _message_for(self, setpoint: Setpoint, now_ns: int) -> Any:
        stamp_ns = self._clock.stamp_ns
        if isinstance(self._sink, Drives):
            return self._sink.encode(setpoint, stamp_ns, now_ns, last=not self._engaged)
        return self._sink.encode(setpoint, stamp_ns)

    def _unheard(self) -> str:
        """Say why no base would get a command, if none would."""
        topic, ours = self._publisher.topic_name, type_name(self._sink.message_type)
        taken = [each.topic_type.replace("/msg/", "/") for each in drivers_on(self._node, topic)]
        if ours in taken:
            return ""
        for name, form in COMMAND_FORMS.items():
            if form.message_type in taken and isinstance(self._sink, Drives):
                return f"{topic} takes {form.message_type}; set vehicle.command to {name}"
        return f"nothing listens on {topic}"

    def _on_manual(self, message: Any) -> None:
        self._manual.append(message)
