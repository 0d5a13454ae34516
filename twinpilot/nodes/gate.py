"""The gate's node: it carries the gate's host's messages, and is the only source of commands."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool, String

from twinpilot.config.building import refuse_external
from twinpilot.config.hosts import build_gate_host, build_simulator_host
from twinpilot.config.missions import build_intake, function_skills, simulated_skills
from twinpilot.config.scenario import ROS_ROBOT
from twinpilot.config.vehicles import (
    build_vehicle,
    pilot_reads_sensors,
    vehicle_context,
    vehicle_settings,
)
from twinpilot.nodes.base import ERROR, LATCHED, LATEST, OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.controller import ControlledRobot
from twinpilot.nodes.goals import GoalInterface
from twinpilot.nodes.interface import robot_states, simulated_interface
from twinpilot.nodes.matching import DISCOVERY_PERIOD_S
from twinpilot.nodes.missions import EventTopic, ServiceSkills, check_missions
from twinpilot.nodes.robot import FAREWELL_S, RosRobot
from twinpilot.runtime.engagement import BUTTONS, LATCHED_MODES, Cause, Mode, ModeChange
from twinpilot.runtime.gate_alone import GateAloneHost
from twinpilot.runtime.gate_host import GateHost, GatePorts, OperatorNews
from twinpilot.runtime.messages import Heartbeat, Message
from twinpilot.runtime.types import (
    Command,
    GoalChange,
    Progress,
    Reason,
    Reply,
    Reset,
    Setpoint,
    SkillCall,
    State,
)
from twinpilot.runtime.vehicle import SimulatorLink, Vehicle
from twinpilot.vehicles.robot import TakesRanges
from twinpilot.vehicles.topics.messages import StateSource
from twinpilot.vehicles.topics.site import HasSite

POLL_PERIOD_S = 0.005
TO_CONFIRM = "To start, call confirm_mission."
UNREMARKABLE = (Reason.PASSED, Reason.IDLE)


class GateNode(TwinpilotNode):
    name = "gate"

    def __init__(self) -> None:
        super().__init__()
        self._has_pilot = not self.scenario.gate_alone
        if self._has_pilot:
            check_missions(self.scenario)
            self.offer("from_gate", "state")
        elif self.scenario.settings.vehicle.name != ROS_ROBOT:
            refuse_external(self.scenario)
        self.offer("journal")
        self._answers = self.create_publisher(String, "mission", LATCHED)
        self._goals: GoalInterface | None = None
        self._last: Command | None = None
        self._mode = str(Mode.STANDBY)
        self._sensors: StateSource | None = None  # a robot's own topics
        self._passes_states_on = not pilot_reads_sensors(self.scenario)
        ports = GatePorts(self._to_pilot, self._tell, self.journal)
        simulated = self.scenario.simulated
        self._host = self._join_simulator(ports) if simulated else self._join_vehicle(ports)
        self.create_subscription(String, "instruction", self._on_words, QoSProfile(depth=10))
        if self._has_pilot:
            self.listen("proposal", self._receive)
            self.listen("from_pilot", self._from_pilot)
            self._join_skills_and_events()
        if self._has_pilot and self.domain.goals is not None:
            self._goals = GoalInterface(self, self._host, self._sensors, self._answers)
        self.every(POLL_PERIOD_S, self._poll)

    def health(self) -> Health:
        last, mode = self._last, self._host.mode
        values: dict[str, object] = {"mode": mode}
        if mode in LATCHED_MODES:
            return ERROR, self._mode, values
        if last is None:
            return OK, "not engaged", values
        level = ERROR if last.answers_a_fault else OK if last.reason in UNREMARKABLE else WARN
        return level, str(last.reason), values | {"source": last.source, "risk": last.risk}

    def wind_up(self) -> bool:
        return not self._host.winds_down(now_ns())

    def close(self) -> None:
        self._host.close(now_ns())
        if self.scenario.simulated:
            self._commands.wait_for_all_acked(Duration(seconds=FAREWELL_S))
        else:
            self._vehicle.close()
        if self._goals is not None:
            self._goals.close(FAREWELL_S)
        self.deliver("journal", longest_s=FAREWELL_S)

    def _join_simulator(self, ports: GatePorts) -> GateHost:
        _, sink = simulated_interface(self.domain)
        self._commands = self.create_publisher(sink.message_type, sink.topic, LATEST)
        stamp_ns = 0

        def on_state(message: Message) -> None:
            nonlocal stamp_ns
            if isinstance(message, State):
                if message.episode != self._host.episode:
                    return  # it and an episode's start have overtaken each other
                stamp_ns = message.stamp_ns
            self._receive(message)

        def publish(setpoint: Setpoint) -> None:
            self._commands.publish(sink.encode(setpoint, stamp_ns))

        def is_ready() -> bool:
            heard = self.listeners("from_gate") >= 2 and self.heard("state", "journal")
            commanding = bool(self._commands.get_subscription_count())
            return heard and commanding and not self._host.pilot_objection(now_ns())

        self.listen("from_simulator", self._receive)
        self.listen("sensed", on_state)
        self.say_when_ready(is_ready)
        # `ros2 topic pub` speaks as soon as it is heard, which is before a simulator has begun.
        intake = build_intake(self.scenario, self.domain, keeps_early_words=True)
        link = SimulatorLink(publish)
        host = build_simulator_host(self.scenario, intake, link, ports, self.follow_faults())
        host.skills.add(simulated_skills(self.scenario), function_skills(self.scenario))
        return host

    def _join_vehicle(self, ports: GatePorts) -> GateHost:
        scenario, context = self.scenario, vehicle_context(self.scenario, self.domain)
        on_ros = scenario.settings.vehicle.name == ROS_ROBOT
        link = RosRobot if self._has_pilot else ControlledRobot
        self._vehicle: Vehicle = (
            link(self, scenario, context) if on_ros else build_vehicle(scenario, context)
        )
        host = build_gate_host(scenario, self.domain, self._vehicle, ports, TO_CONFIRM)
        if not self._vehicle.senses:
            self._sensors = robot_states(scenario, context)
            self.listen_for_states(self._sensors, self._receive)
        self._listen_to_switches_and_rangers()
        for button in BUTTONS:
            self.serve(str(button), partial(self._press, button), lambda: str(host.mode))
        self.serve("arm", lambda: host.arm(now_ns()), lambda: "asked to arm")
        self.serve("confirm_mission", lambda: host.confirm(now_ns()), lambda: "confirmed")
        self._vehicle.open()
        self._modes = self.create_publisher(String, "engagement", LATCHED)
        self._modes.publish(String(data=self._mode))
        if isinstance(self._vehicle, ControlledRobot) and isinstance(host, GateAloneHost):
            self._vehicle.join(host)
            self.every(DISCOVERY_PERIOD_S, self._vehicle.survey)
            if host.is_about_to_engage:
                self.get_logger().info("standby; it engages itself once the controller is at rest")
                return host
        call = f"ros2 service call {self.resolve_service_name('engage')} std_srvs/srv/Trigger"
        self.get_logger().info(f"standby; to begin: {call}")
        return host

    def _listen_to_switches_and_rangers(self) -> None:
        settings = vehicle_settings(self.scenario)
        if (deadman := settings.deadman) is not None:
            kind = Bool if deadman.button is None else Joy
            on_message = partial(self._on_deadman, deadman.button)
            self.create_subscription(kind, deadman.topic, on_message, qos_profile_sensor_data)
        if settings.ranges == "ros" and isinstance(self._vehicle, TakesRanges):
            # By when they came, since the link's states are not on the sensor's clock.
            self.listen_to(self._vehicle.ranges.types, self._vehicle.ranges.receive)

    def _join_skills_and_events(self) -> None:
        settings = self.scenario.settings.mission
        services = {name: each.service for name, each in settings.skills.items() if each.service}
        self._host.skills.add(ServiceSkills(self, services))
        for name, event in settings.events.items():
            if event.topic:
                topic = EventTopic(self, event.topic, partial(self._host.signal, name))
                self.every(DISCOVERY_PERIOD_S, topic.match_publishers)

    def _poll(self) -> None:
        self._host.poll(now_ns())
        if self._goals is not None:
            self._goals.poll()

    def _from_pilot(self, message: Message) -> None:
        if self._goals is not None:
            self._goals.from_pilot(message)
        # On a topic of its own, this news could reach the simulator before the orders it is about.
        if self.scenario.simulated and isinstance(message, GoalChange | Progress | SkillCall):
            self.send("from_gate", message)
        self._receive(message)

    def _receive(self, message: Message) -> None:
        # Until discovery has found the pilot, it would not hear of an episode.
        if not isinstance(message, Heartbeat) or self.heard("from_gate"):
            self._host.receive(message, now_ns())

    def _press(self, button: Cause) -> str:
        return self._host.press(button, now_ns())

    def _on_deadman(self, button: int | None, message: Any) -> None:
        held = message.data if button is None else any(message.buttons[button : button + 1])
        self._host.hold(held, now_ns())

    def _on_words(self, message: String) -> None:
        self._host.hear(message.data, now_ns())

    def _to_pilot(self, message: Message) -> None:
        if self._has_pilot and not isinstance(message, State):
            self.send("from_gate", message)
        elif self._has_pilot and self._passes_states_on:
            self.send("state", message)
        if isinstance(message, Command | Reset):
            self._last = message if isinstance(message, Command) else None
        if self._goals is not None:
            self._goals.from_gate(message)

    def _tell(self, news: OperatorNews) -> None:
        if isinstance(news, Reply):
            self._answers.publish(String(data=news.text))
            self.get_logger().info(news.text)
        elif isinstance(news, ModeChange):
            change = self._with_silent_link(news)
            self._mode = str(change)
            if self._goals is not None:
                self._goals.note_mode(change)
            self.get_logger().info(self._mode)
            if not self.scenario.simulated:  # by this topic a simulation tells a real vehicle
                self._modes.publish(String(data=self._mode))
        else:
            self.get_logger().warning(str(news))

    def _with_silent_link(self, change: ModeChange) -> ModeChange:
        """Name the link where poses come from TF, since the gate knows only that no state came."""
        if change.detail != Reason.STATE_TIMEOUT or not isinstance(self._sensors, HasSite):
            return change
        link = self._sensors.site.odometry_link()
        if link is None or vehicle_settings(self.scenario).pose != "tf":
            return change
        return replace(change, detail=f"{change.detail} TF's link {link} gives no new pose")
