"""The gate alone between two topics: a controller's commands come in, and the base's go out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from twinpilot.config.building import ros_settings
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.nodes.base import now_ns
from twinpilot.nodes.interface import robot_commands
from twinpilot.nodes.messages import message_class
from twinpilot.nodes.robot import RosRobot
from twinpilot.nodes.topic_map import check_topic_name
from twinpilot.nodes.watchdog import WatchdogNode
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.gate_alone import GateAloneHost
from twinpilot.runtime.notices import gist
from twinpilot.runtime.types import Setpoint, nanoseconds
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.controller import ControlledDrivetrain, Wish
from twinpilot.vehicles.robot import RangingRobot
from twinpilot.vehicles.topics.goals import GOAL_TOPIC
from twinpilot.vehicles.topics.messages import BODY_FRAME, COMMAND_FORMS, type_name

LONGEST_BURST = 10
WARNS_AFTER_NS = nanoseconds(3.0)  # by when discovery has found all that is there


def check_controller(
    scenario: Scenario,
    context: VehicleContext,
    full_name: Callable[[str], str] = lambda topic: expand_topic_name(topic, "gate", "/"),
) -> ControlledDrivetrain:
    """Check that the controller can be read, and on a topic of its own."""
    settings = ros_settings(scenario)
    with explaining(scenario.origins):
        drivetrain = ControlledDrivetrain(context)
        check_topic_name(settings.controller, "vehicle.controller")
    name = robot_commands(scenario, context).topic
    others = {f"topics.{name}": settings.topics.get(name, name), "takeover": settings.takeover}
    with explaining(scenario.origins):
        for key, topic in others.items():
            if topic and full_name(topic) == full_name(settings.controller):
                problem = f"{full_name(topic)} is also vehicle.{key}; give each a topic of its own"
                raise SettingError("vehicle.controller", problem)
    return drivetrain


class ControlledRobot(RosRobot):
    """The link to a ROS base that somebody else's controller drives. Call `join`, then `survey`.

    A command that passes goes on as the very message that came. One that stands unchanged is
    repeated only as often as the base's timeout needs.
    """

    def __init__(self, node: Node, scenario: Scenario, context: VehicleContext) -> None:
        self._drivetrain = check_controller(scenario, context, node.resolve_topic_name)
        super().__init__(node, scenario, context._replace(drivetrain=self._drivetrain))
        settings, period_s = ros_settings(scenario), context.domain.period_s
        self._input = node.resolve_topic_name(settings.controller)
        self._goals = node.resolve_topic_name(settings.topics.get(GOAL_TOPIC, GOAL_TOPIC))
        self._form = COMMAND_FORMS[settings.command]
        self._repeats_after_ns = nanoseconds(context.gate.hold_s(period_s) / 2 - period_s)
        robot = context.domain.robot
        self._flies = isinstance(robot, RangingRobot) and robot.body.flies
        self._sent: Setpoint = ()
        self._sent_ns = -math.inf
        self._answering: tuple[Any, Wish] | None = None
        self._warned: set[str] = set()

    def join(self, host: GateAloneHost) -> None:
        """Begin to listen, for the type that the base takes until a publisher shows another."""
        self._host, self._joined_ns = host, now_ns()
        self._subscribe(self._form.message_type, ReliabilityPolicy.RELIABLE)
        self._node.get_logger().info(f"guarding {self._input} -> {self._publisher.topic_name}")

    def survey(self) -> None:
        """Match the controller's type and QoS, and warn of what is wrongly wired."""
        self._match_controller()
        if now_ns() - self._joined_ns < WARNS_AFTER_NS:
            return
        if self._host.is_about_to_engage and (reason := self._host.reason_to_wait(now_ns())):
            self._warn_once(f"not engaged yet: {reason}")
        output, ours = self._publisher.topic_name, (self._node.get_name(), WatchdogNode.name)
        for each in self._node.get_publishers_info_by_topic(output):
            if each.node_name not in ours:
                self._warn_once(f"{each.node_name} also publishes on {output}, past the gate")
        # The graph tells this, where a subscription would cost every command a little time.
        goals = self._goals
        if self._node.count_publishers(goals) and not self._node.count_subscribers(goals):
            self._warn_once(f"nothing reads {goals}; the gate alone takes no goals")

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        is_fresh = setpoint == self._sent and now_ns - self._sent_ns < self._repeats_after_ns
        if self._answering or not (is_fresh and self._engaged):
            self._sent, self._sent_ns = setpoint, now_ns
            super().send(setpoint, now_ns)

    def _message_for(self, setpoint: Setpoint, now_ns: int) -> Any:
        ours = super()._message_for(setpoint, now_ns)
        if self._answering is None:
            return ours
        theirs, wish = self._answering
        if type(theirs) is not type(ours) or wish != Wish(setpoint):
            return ours
        # A twist of zero would straighten a car that has to brake on its arc.
        creeps = self._drivetrain.steers and not setpoint[0] and self._form.moves(ours)
        # An autopilot flies a twist in the frame that it names, and the gate checked the body's.
        is_turned = self._flies and hasattr(ours, "header") and theirs.header.frame_id != BODY_FRAME
        return ours if creeps or is_turned else theirs

    def _on_command(self, message: Any) -> None:
        received_ns, wish = now_ns(), self._drivetrain.read(message, self._input)
        self._answering = message, wish
        self._host.propose(wish.action, received_ns, wish.fault)
        self._answering = None
        if self._form.moves(message):
            self._host.note_urged(received_ns)
        if wish.unused:
            self._warn_once(f"{self._input}: this body has no use for {', '.join(wish.unused)}")

    def _match_controller(self) -> None:
        offers: dict[str, list[ReliabilityPolicy]] = {}
        for each in self._node.get_publishers_info_by_topic(self._input):
            kind = each.topic_type.replace("/msg/", "/")
            offers.setdefault(kind, []).append(each.qos_profile.reliability)
        # The type in use comes first, so that a second controller cannot cut the first one off.
        kinds = (type_name(self._subscription.msg_type), *self._drivetrain.message_types)
        if kind := next(filter(offers.get, kinds), ""):
            is_lossy = ReliabilityPolicy.BEST_EFFORT in offers.pop(kind)
            reliability = ReliabilityPolicy.BEST_EFFORT if is_lossy else ReliabilityPolicy.RELIABLE
            if (kind, reliability) != (kinds[0], self._subscription.qos_profile.reliability):
                self._node.destroy_subscription(self._subscription)
                self._subscribe(kind, reliability)
        for unread in offers:
            heard = type_name(self._subscription.msg_type)
            self._warn_once(f"{self._input} is read as {heard}, so {unread} on it is ignored")

    def _subscribe(self, kind: str, reliability: ReliabilityPolicy) -> None:
        self._subscription = self._node.create_subscription(
            message_class(kind, "vehicle.controller"),
            self._input,
            self._on_command,
            QoSProfile(depth=LONGEST_BURST, reliability=reliability),
        )
        self._host.note_urged(now_ns())

    def _warn_once(self, text: str) -> None:
        if gist(text) not in self._warned:
            self._warned.add(gist(text))
            self._node.get_logger().warning(text)
