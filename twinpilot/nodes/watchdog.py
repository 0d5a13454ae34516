"""Stops a base that would keep the gate's last command for ever. It sends nothing but stops."""

from __future__ import annotations

import math
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Empty

from twinpilot.nodes.base import LATEST, OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.messages import message_class
from twinpilot.nodes.table import has_watchdog
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.messages import BODY_FRAME, COMMAND_FORMS

PATIENCE = 0.8  # of the command timeout; the rest is for the stop to get there
POLL_PERIOD_S = 0.01
BEAT_PERIOD_S = 0.1
MARKS_EVERY = 0.5  # of the patience, for all of which a beat of the gate's marks its commands
LONGEST_SILENCE_S = 1.0  # after which the gate no longer counts on it
FAREWELL_S = 0.3
_GATE_BEAT, _WATCHDOG_BEAT = "_twinpilot/moving", "_twinpilot/watching"


class Watchdog:
    """Sends one stop when a command of the gate's to move is the last on its topic for too long.

    A message does not say who sent it, so the gate beats as it drives. Anyone else's is left alone.
    """

    def __init__(self, node: Node, settings: RosSettings) -> None:
        self._node, self._form = node, COMMAND_FORMS[settings.command]
        self._patience_ns = nanoseconds(PATIENCE * settings.command_timeout)
        kind = message_class(self._form.message_type, "vehicle.command")
        topic = settings.topics.get(self._form.topic, self._form.topic)
        self._stop = kind()  # its stamp stays zero, which needs no clock to agree
        if hasattr(self._stop, "header"):
            self._stop.header.frame_id = BODY_FRAME
        self._stops = node.create_publisher(kind, topic, LATEST)
        self._beats = node.create_publisher(Empty, _WATCHDOG_BEAT, LATEST)
        node.create_subscription(Empty, _GATE_BEAT, self._on_gate_beat, LATEST)
        node.create_subscription(kind, topic, self._on_command, qos_profile_sensor_data)
        if settings.takeover is not None:
            node.create_subscription(
                kind, settings.takeover, self._on_takeover, qos_profile_sensor_data
            )
        self._now_ns = self._beat_due_ns = 0
        self._gate_heard_ns, self._stop_due_ns = -math.inf, math.inf

    @property
    def guarding(self) -> bool:
        """Whether the base is moving on the gate's command."""
        return self._stop_due_ns < math.inf

    def poll(self, now_ns: int) -> None:
        self._now_ns = now_ns
        if now_ns >= self._stop_due_ns:
            self._send_stop()
        if now_ns >= self._beat_due_ns:
            self._beat_due_ns = now_ns + nanoseconds(BEAT_PERIOD_S)
            if self.is_heard():
                self._beats.publish(Empty())

    def is_heard(self) -> bool:
        return bool(drivers_on(self._node, self._stops.topic_name))

    def close(self) -> None:
        if self.guarding:
            self._send_stop()
        self._stops.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _send_stop(self) -> None:
        self._stop_due_ns = math.inf
        self._stops.publish(self._stop)
        self._node.get_logger().warning("the gate's commands ceased, so the base was sent a stop")

    def _on_gate_beat(self, _: Empty) -> None:
        self._gate_heard_ns = self._now_ns
        self._stop_due_ns = self._now_ns + self._patience_ns

    def _on_command(self, message: Any) -> None:
        if not (self._form.moves(message) and self._may_be_the_gates()):
            self._stop_due_ns = math.inf
            return
        self._stop_due_ns = self._now_ns + self._patience_ns
        if hasattr(message, "drive"):  # a car brakes on the arc that the gate checked
            self._stop.drive.steering_angle = message.drive.steering_angle

    def _on_takeover(self, _: Any) -> None:
        self._gate_heard_ns, self._stop_due_ns = -math.inf, math.inf

    def _may_be_the_gates(self) -> bool:
        """Whether a command may be the gate's. Over a bad link it may come without its beat."""
        if self._now_ns - self._gate_heard_ns < self._patience_ns:
            return True
        senders = self._node.get_publishers_info_by_topic(self._stops.topic_name)
        return {each.node_name for each in senders} == {"gate", WatchdogNode.name}


class WatchdogLink:
    """Marks the gate's commands for the watchdog, and knows whether one is at work."""

    def __init__(self, node: Node, settings: RosSettings) -> None:
        self._beats = node.create_publisher(Empty, _GATE_BEAT, LATEST)
        node.create_subscription(Empty, _WATCHDOG_BEAT, self._on_beat, LATEST)
        self._now_ns, self._heard_ns, self._announced_ns = 0, -math.inf, -math.inf
        self._marks_ns = nanoseconds(MARKS_EVERY * PATIENCE * settings.command_timeout)

    def announce_motion(self, now_ns: int) -> None:
        self._announced_ns = now_ns
        self._beats.publish(Empty())

    def keep_announcing(self, now_ns: int) -> None:
        """Beat only as often as is needed, since each beat holds the base's command up."""
        if now_ns - self._announced_ns >= self._marks_ns:
            self.announce_motion(now_ns)

    def fault(self, now_ns: int) -> str:
        self._now_ns = now_ns
        fresh = now_ns - self._heard_ns < nanoseconds(LONGEST_SILENCE_S)
        if fresh and self._beats.get_subscription_count():
            return ""
        return "no watchdog is heard, and this base does not stop by itself; start that node"

    def _on_beat(self, _: Empty) -> None:
        self._heard_ns = self._now_ns


class WatchdogNode(TwinpilotNode):
    """Runs the watchdog, in a process apart from the gate's."""

    name = "watchdog"
    linger_s = FAREWELL_S  # for the gate's own stop, when both are told to leave

    def __init__(self) -> None:
        super().__init__()
        if not has_watchdog(self.run.scenario):
            raise InputError("this scenario has no watchdog; set vehicle.watchdog to true")
        self._watchdog = Watchdog(self, RosSettings(**self.run.scenario.settings.vehicle.own))
        self.every(POLL_PERIOD_S, lambda: self._watchdog.poll(now_ns()))

    def health(self) -> Health:
        if not self._watchdog.is_heard():
            return WARN, "no base listens", {}
        return OK, "guarding" if self._watchdog.guarding else "idle", {}

    def close(self) -> None:
        self._watchdog.close()


def check_watchdog(settings: RosSettings, context: VehicleContext) -> None:
    if context.drivetrain is None:
        problem = f"it stops bases and cars, and the domain '{context.domain.name}' has no speeds"
        raise SettingError("vehicle.watchdog", problem)
    period_s = min(context.domain.period_s, context.drivetrain.period_s)
    if settings.command_timeout < (least_s := round(2 * period_s / PATIENCE, 3)):
        problem = f"the watchdog would stop it between commands; give it {least_s:g} s or more"
        raise SettingError("vehicle.command_timeout", problem)


def drivers_on(node: Node, topic: str) -> list[Any]:
    """List the subscriptions to a topic of commands, except for a watchdog's."""
    listeners = node.get_subscriptions_info_by_topic(topic)
    return [each for each in listeners if each.node_name != WatchdogNode.name]
