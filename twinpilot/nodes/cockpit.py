"""The gate's node on a real vehicle: the helm, with its services and topics."""

from __future__ import annotations

from functools import partial
from typing import Any

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool, String

from twinpilot.config.building import has_planner
from twinpilot.config.scenario import ROS_ROBOT
from twinpilot.config.vehicles import build_helm, build_vehicle, vehicle_context, vehicle_settings
from twinpilot.domains.navigation.robot.ranges import Ranged
from twinpilot.nodes.base import ERROR, LATCHED, Health, TwinpilotNode, command_health, now_ns
from twinpilot.nodes.goals import GoalInbox
from twinpilot.nodes.interface import robot_states
from twinpilot.nodes.messages import Relayed
from twinpilot.nodes.operator import OperatorTopics
from twinpilot.nodes.robot import FAREWELL_S, RosRobot
from twinpilot.runtime import wire
from twinpilot.runtime.engagement import BUTTONS, LATCHED_MODES, Cause, Mode, ModeChange
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.helm import HelmNews
from twinpilot.runtime.types import NO_EPISODE, Command, Proposal, Reset, State
from twinpilot.runtime.vehicle import Vehicle
from twinpilot.vehicles.topics.fields import StateSource

POLL_PERIOD_S = 0.005


class Cockpit:
    def __init__(self, node: TwinpilotNode) -> None:
        self._node, scenario = node, node.run.scenario
        self._settings, context = vehicle_settings(scenario), vehicle_context(scenario, node.domain)
        on_ros = scenario.settings.vehicle.name == ROS_ROBOT
        self._vehicle: Vehicle = (
            RosRobot(node, scenario, context) if on_ros else build_vehicle(scenario, context)
        )
        helm = self._helm = build_helm(
            scenario, node.domain, self._vehicle, node.journal, self._on_news
        )
        self._last: Command | None = None
        self._shown = String(data=str(Mode.STANDBY))
        self._modes = node.create_publisher(String, "engagement", LATCHED)
        self._operator = OperatorTopics(node, self._handle, helm)
        node.offer("episode", *["state"] * self._vehicle.senses)
        states: StateSource = Relayed() if self._vehicle.senses else robot_states(scenario, context)
        GoalInbox(node, states, self._operator.pass_goal_on, refuses_aloud=False)
        if not self._vehicle.senses:
            node.listen_for_states(states, lambda state: helm.sense(state, now_ns()))
        self._listen_to_switches_and_rangers()
        node.listen_for("proposal", Proposal, self._handle)
        for button in BUTTONS:
            node.serve(str(button), partial(self._press, button), lambda: str(helm.mode))
        node.serve("arm", lambda: helm.arm(now_ns()), lambda: "asked to arm")
        self._vehicle.open()
        node.every(POLL_PERIOD_S, lambda: helm.poll(now_ns()))
        self._modes.publish(self._shown)
        service = node.resolve_service_name("engage")
        node.get_logger().info(
            f"standby; to begin: ros2 service call {service} std_srvs/srv/Trigger"
        )

    def health(self) -> Health:
        level, message, values = command_health(self._last)
        if self._helm.mode in LATCHED_MODES:
            level, message = ERROR, self._shown.data
        return level, message, values | {"mode": self._helm.mode}

    def close(self) -> None:
        self._helm.close(now_ns())
        self._vehicle.close()
        self._node.deliver("journal", longest_s=FAREWELL_S)

    def _listen_to_switches_and_rangers(self) -> None:
        node, deadman, vehicle = self._node, self._settings.deadman, self._vehicle
        if deadman is not None:
            kind = Bool if deadman.button is None else Joy
            on_message = partial(self._on_deadman, deadman.button)
            node.create_subscription(kind, deadman.topic, on_message, qos_profile_sensor_data)
        if self._settings.ranges == "ros" and isinstance(vehicle, Ranged):
            # By when they came, since the link's states are not on the sensor's clock.
            node.listen_to(vehicle.ranges.types, vehicle.ranges.receive)

    def _on_deadman(self, button: int | None, message: Any) -> None:
        held = message.data if button is None else any(message.buttons[button : button + 1])
        self._helm.hold(held, now_ns())

    def _press(self, button: Cause) -> str:
        node, unready = self._node, ""
        planned = has_planner(node.run.scenario) or node.run.scenario.settings.mission.say
        if not (node.heard("sent") and node.is_warm("pilot")):
            unready = "the pilot is still starting, or has ended"
        elif planned and not node.is_warm("planner"):
            unready = "the planner is still starting, or is not running"
        return self._helm.press(button, now_ns(), unready)

    def _handle(self, event: GateEvent) -> None:
        self._helm.handle(event, now_ns())

    def _on_news(self, news: HelmNews) -> None:
        node = self._node
        if isinstance(news, State):
            self._operator.readings = news.readings
            if self._vehicle.senses and news.episode != NO_EPISODE:
                node.send("state", Relayed.encode(news))
        elif isinstance(news, Command):
            node.send("sent", wire.encode(news))
            self._last = news
        elif isinstance(news, Reset):
            self._begin(news.episode)
        elif isinstance(news, ModeChange):
            self._shown = String(data=str(news))
            self._modes.publish(self._shown)
            node.get_logger().info(str(news))
        else:
            node.get_logger().warning(str(news))

    def _begin(self, episode: int) -> None:
        self._node.episode, self._last = episode, None
        self._node.send("episode", str(episode))
        self._operator.begin(episode)
        if episode != NO_EPISODE:
            self._operator.say_opening()
