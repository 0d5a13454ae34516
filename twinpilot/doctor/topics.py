"""Checks a robot's ROS topics: who is on each, at what rate and QoS, in which frame and time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from twinpilot.config.scenario import ROS_ROBOT, Scenario
from twinpilot.config.vehicles import senses, vehicle_settings
from twinpilot.nodes.base import now_ns
from twinpilot.nodes.controller import check_controller
from twinpilot.nodes.interface import check_robot, robot_commands, robot_states, sensor_topics
from twinpilot.nodes.messages import message_class
from twinpilot.nodes.survey import Endpoint, Survey, Traffic
from twinpilot.nodes.table import has_watchdog
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import State
from twinpilot.runtime.vehicle import Finding, Vehicle
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.frames import wrapped
from twinpilot.vehicles.robot import BodySpec, RangingRobot, TakesRanges
from twinpilot.vehicles.settings import shared_settings
from twinpilot.vehicles.topics.battery import BATTERY_TOPIC
from twinpilot.vehicles.topics.images import IMAGE_TYPES, INFO_TOPIC, INFO_TYPE
from twinpilot.vehicles.topics.keep_out import KEEP_OUT_TOPIC
from twinpilot.vehicles.topics.messages import COMMAND_FORMS, type_name
from twinpilot.vehicles.topics.mounts import Mount, carrier_of, mount_of
from twinpilot.vehicles.topics.site import HasSite
from twinpilot.vehicles.topics.transforms import TF, TF_TOPICS, TransformTree, plain

_OPTIONAL = (*TF_TOPICS, BATTERY_TOPIC, KEEP_OUT_TOPIC, INFO_TOPIC)
_BY_NAME = "remap it, since `compressed` in its name is what tells a CompressedImage from an Image"
_WITHOUT_TIMEOUT = ("turtlebot3_node",)  # the drivers that are known to keep a command for ever


class Topics:
    """Listens to the topics that a scenario uses, and judges each."""

    def __init__(
        self,
        survey: Survey,
        scenario: Scenario,
        context: VehicleContext,
        vehicle: Vehicle | None,
        on_state: Callable[[State, int], None],
    ) -> None:
        check_robot(scenario, context.domain)
        if scenario.gate_alone:
            check_controller(scenario, context, survey.full_name)
        self._survey, self._context = survey, context
        self._vehicle, self._on_state, self.wait = vehicle, on_state, survey.wait
        settings = self._settings = vehicle_settings(scenario)
        self._source = None if senses(scenario) else robot_states(scenario, context)
        self._sensors = {
            name: survey.listen(self._named(name), kind, partial(self._receive, name), name)
            for name, kind in sensor_topics(scenario, context).items()
        }
        self._frames, self._offsets = Frames(context), Offsets()
        robot = context.domain.robot
        has_headroom = isinstance(robot, RangingRobot) and robot.body.has_headroom
        self._optional = (*_OPTIONAL, "range_up") if has_headroom else _OPTIONAL
        self._has_watchdog = has_watchdog(scenario)
        self._deadman = self._takeover = None
        if (deadman := settings.deadman) is not None:
            name = "std_msgs/Bool" if deadman.button is None else "sensor_msgs/Joy"
            self._deadman = survey.listen(deadman.topic, message_class(name, ""), _ignore)
        on_ros = scenario.settings.vehicle.name == ROS_ROBOT
        self._sink = robot_commands(scenario, context) if on_ros else None
        if self._sink is not None and (topic := context.block.get("takeover")):
            self._takeover = survey.listen(topic, self._sink.message_type, _ignore)

    def findings(self) -> list[Finding]:
        findings = [self._sensor(name, traffic) for name, traffic in self._sensors.items()]
        findings += self._frames.findings({n: each.last for n, each in self._sensors.items()})
        if isinstance(self._source, HasSite):
            findings.append(self._source.site.finding())
        findings += self._offsets.findings(simulated=bool(self._survey.publishers("/clock")))
        if self._sink is not None:
            findings.append(self._commands(self._sink.topic, type_name(self._sink.message_type)))
            findings += self._watchdog(self._survey.full_name(self._named(self._sink.topic)))
        if self._takeover is not None:
            unheard = self._unheard("takeover", self._takeover, "vehicle.takeover")
            findings.append(unheard or Finding("takeover", self._described(self._takeover)))
        if self._deadman is not None:
            unheard = self._unheard("deadman", self._deadman, "vehicle.deadman.topic")
            findings.append(unheard or self._switch(self._deadman))
        return findings

    def _named(self, name: str) -> str:
        return self._settings.topics.get(name, name)

    def _receive(self, name: str, message: Any, now_ns: int) -> None:
        if name in TF_TOPICS:
            self._frames.receive(name, message, now_ns)
        if self._source is not None:
            if state := self._source.receive(name, message, now_ns):
                self._on_state(state, now_ns)
                self._offsets.note(state.stamp_ns)
        elif isinstance(self._vehicle, TakesRanges):
            self._vehicle.ranges.receive(name, message, now_ns)

    def _sensor(self, name: str, traffic: Traffic) -> Finding:
        name = INFO_TOPIC if traffic.message_type == INFO_TYPE else name
        check, topic_map = f"topic {name}", self._context.domain.topic_map
        readings = topic_map.readings.values() if topic_map else ()
        mapped = [each for each in readings if each.topic == name]
        has_defaults = all(each.default is not None for each in mapped)
        gives_poses = name == TF and self._settings.pose == "tf"
        optional = has_defaults if mapped else name in self._optional and not gives_poses
        if optional and not self._survey.publishers(traffic.topic):
            return Finding(check, f"nothing publishes {traffic.topic}, which it can do without")
        if unheard := self._unheard(check, traffic, f"vehicle.topics.{name}"):
            return unheard
        if not (traffic.arrivals_ns or optional):
            fix = f"see that its driver works, with: ros2 topic hz {traffic.topic}"
            if traffic.message_type in IMAGE_TYPES:
                fix = (
                    f"have it published as reliable, since best effort loses large images; or {fix}"
                )
            return Finding(check, self._described(traffic), fix)
        publishers = self._survey.publishers(traffic.topic)
        if len(publishers) > 1 and not (name in TF_TOPICS or mapped):
            return Finding(check, self._described(traffic), "let only one node publish it")
        return Finding(check, self._described(traffic))

    def _unheard(self, check: str, traffic: Traffic, key: str) -> Finding | None:
        """Say why nothing can come on a topic, if nothing can."""
        survey, topic, wanted = self._survey, traffic.topic, traffic.message_type
        publishers = survey.publishers(topic, traffic.qos)
        if not any(each.message_type == wanted for each in publishers):
            others = [f"{each.node} publishes {each.message_type}" for each in publishers]
            found = f"{others[0]} on {topic}" if others else f"nothing publishes {topic}"
            kinds = IMAGE_TYPES if wanted in IMAGE_TYPES else (wanted,)
            alike = [t for kind in kinds for t in survey.topics_of(kind) if survey.publishers(t)]
            fix = _renaming(key, alike) or "start its node, in this ROS_DOMAIN_ID"
            fix = _BY_NAME if topic in alike and wanted in IMAGE_TYPES else fix
            return Finding(check, f"{found}; it should carry {wanted}", fix)
        for each in filter(lambda each: each.clash, publishers):
            found = f"{each.node} publishes {topic} as {each.qos}: {each.clash}"
            return Finding(check, found, "change that publisher's QoS")
        return None

    def _described(self, traffic: Traffic) -> str:
        gaps_s = np.diff(traffic.arrivals_ns) * 1e-9
        pace = "one message" if traffic.arrivals_ns else "silent"
        if len(gaps_s):
            pace = f"{1 / gaps_s.mean():.3g} Hz, longest gap {gaps_s.max():.2g} s"
        senders = _listed(self._survey.publishers(traffic.topic))
        frame = getattr(getattr(traffic.last, "header", None), "frame_id", "")
        found = f"{traffic.topic} from {senders}: {pace}"
        return f"{found}, in frame '{frame}'" if frame else found

    def _commands(self, name: str, wanted: str) -> Finding:
        check, topic = f"topic {name}", self._survey.full_name(self._named(name))
        if not (listeners := self._survey.drivers(topic)):
            # A topic that has a publisher may be a mux's output, and writing there bypasses it.
            free = [t for t in self._survey.topics_of(wanted) if not self._survey.publishers(t)]
            fix = _renaming(f"vehicle.topics.{name}", list(filter(self._survey.drivers, free)))
            return Finding(check, f"nothing listens on {topic}", fix or "start the robot's base")
        if not (fitting := [each for each in listeners if each.message_type == wanted]):
            theirs = listeners[0].message_type
            forms = [key for key, form in COMMAND_FORMS.items() if form.message_type == theirs]
            key = "vehicle.command" if self._context.drivetrain else "domain.command.type"
            value = forms[0] if forms and self._context.drivetrain else f"one for {theirs}"
            found = f"{listeners[0].node} takes {theirs} on {topic}, and we send {wanted}"
            return Finding(check, found, f"set {key} to {value}")
        for each in filter(lambda each: each.clash, fitting):
            found = f"{each.node} listens on {topic} as {each.qos}: {each.clash}"
            return Finding(check, found, "have it subscribe as volatile, with no deadline")
        if rivals := [each for each in self._survey.publishers(topic) if not each.is_watchdog]:
            found = f"{_listed(rivals)} also publishes on {topic}, and would bypass the gate"
            return Finding(check, found, "stop it, or put both behind a mux")
        return Finding(check, f"{topic} to {_listed(fitting)}; no other publisher")

    def _watchdog(self, topic: str) -> list[Finding]:
        if self._has_watchdog:
            running = _listed([each for each in self._survey.publishers(topic) if each.is_watchdog])
            local = "one starts with the gate; if the base is on another computer, start one there"
            return [Finding("watchdog", f"{running} guards {topic}" if running else local)]
        fix = "set vehicle.watchdog to true, and vehicle.command_timeout to 0.5"
        return [
            Finding("watchdog", f"{each.node} keeps its last command for ever", fix)
            for each in self._survey.drivers(topic)
            if each.node.endswith(_WITHOUT_TIMEOUT)
        ]

    def _switch(self, traffic: Traffic) -> Finding:
        """Judge the dead man's switch, which may rightly be silent until it is held."""
        deadman, found = self._settings.deadman, self._described(traffic)
        assert deadman is not None
        buttons = getattr(traffic.last, "buttons", None)
        if buttons is not None and len(buttons) <= (deadman.button or 0):
            fix = "set vehicle.deadman.button to one of them, counting from 0"
            return Finding("deadman", f"{found}; it has {len(buttons)} buttons", fix)
        gaps_s = np.diff(traffic.arrivals_ns) * 1e-9
        if len(gaps_s) and np.median(gaps_s) > deadman.timeout:
            fix = "have it repeat itself faster than vehicle.deadman.timeout (joy: autorepeat_rate)"
            return Finding("deadman", found, fix)
        return Finding("deadman", found)


def _renaming(key: str, topics: list[str]) -> str:
    return f"set {key} to {' or '.join(topics[:4])}" if topics else ""


def _listed(endpoints: list[Endpoint]) -> str:
    return ", ".join(sorted({f"{each.node} ({each.qos})" for each in endpoints}))


def _ignore(message: Any, now_ns: int) -> None:
    pass


PLAY_M, PLAY_RAD = 0.03, 0.03


class Frames:
    """Checks that the robot's messages are in the frames that the scenario takes them to be in."""

    def __init__(self, context: VehicleContext) -> None:
        robot, self._settings = context.domain.robot, shared_settings(context.block)
        self._spec = robot.body if isinstance(robot, RangingRobot) else None
        self._states_mount, self.tree = context.states_mount, TransformTree()
        self._oldest_s, self._moved_ns = context.oldest_s, 0
        self._moving_stamp_ns: int | None = None

    def receive(self, topic: str, message: Any, at_ns: int) -> None:
        """Take a message of TF's, and note if it renews the link that moves the body."""
        self.tree.receive(topic, message)
        link = self.tree.nearest_moving(plain(self._settings.frames[1]))
        if link is not None and link.stamp_ns != self._moving_stamp_ns:
            self._moving_stamp_ns, self._moved_ns = link.stamp_ns, at_ns

    def findings(self, last: Mapping[str, Any]) -> list[Finding]:
        """Judge the frames by `last`, which has each sensor's last message or None."""
        findings, bodies = [], [plain(self._settings.frames[1])]
        if (child := getattr(last.get("odom"), "child_frame_id", None)) is not None:
            findings.append(_odometry(last["odom"].header.frame_id, child))
            bodies.insert(0, plain(child) or bodies[0])
        if self._settings.pose == "tf":
            findings.append(self._moving_link(bodies[0]))
        for topic in self._settings.scanners or ("scan", "depth", "points"):
            if self._spec is not None and last.get(topic) is not None:
                frame = plain(last[topic].header.frame_id)
                findings.append(self._mount(self._spec, topic, frame, bodies))
        return findings

    def _moving_link(self, body: str) -> Finding:
        check = "odometry frames"
        if (link := self.tree.nearest_moving(body)) is None:
            found = f"TF has no link that moves '{body}', as odom -> {body} would"
            return Finding(check, found, "start the odometry, or correct vehicle.frames")
        if (silent_s := (now_ns() - self._moved_ns) * 1e-9) > self._oldest_s:
            found = f"TF's link {link} has stopped: it has had no new stamp for {silent_s:.1f} s"
            return Finding(check, found, "restart the node that publishes it")
        return Finding(check, f"the pose is TF's link {link}")

    def _mount(self, spec: BodySpec, topic: str, frame: str, bodies: list[str]) -> Finding:
        name, _, number = topic.partition("_")
        check = f"{'camera' if name == 'depth' else 'lidar'} mount {number}".strip()
        if (body := carrier_of(self.tree, frame, *bodies)) is None:
            found = f"TF has no link {bodies[0]} -> {frame}"
            if self._settings.scanners:
                return Finding(check, found, "publish it, as robot_state_publisher does")
            declared = "" if name == "depth" else f"{_numbers(spec.scan_mount)}, "
            return Finding(check, f"{declared}as declared; {found}")
        try:
            mount = mount_of(self.tree, frame, body, name)
        except InputError as error:
            return Finding(check, str(error), "level the sensor, or correct the link")
        found = f"'{frame}' is at {_numbers(mount[:3])} in '{body}'"
        found += ", upside down" if mount.upside_down else ""
        if mount.tilt > PLAY_RAD:
            found += f", tilted by {math.degrees(mount.tilt):.0f}°"
        return Finding(check, found, _remounting(spec, mount) if self._states_mount else "")


def _remounting(spec: BodySpec, mount: Mount) -> str:
    """Say how to make a mount that the scenario states agree with TF's, if it does not."""
    shifted = math.dist(mount[:2], spec.scan_mount[:2]) > PLAY_M
    turned = abs(wrapped(mount.yaw - spec.scan_mount[2])) > PLAY_RAD
    fixes = [f"domain.scan.mount to {_numbers(mount[:3])}"] if shifted or turned else []
    if mount.upside_down != spec.scan_upside_down:
        fixes.append(f"domain.scan.upside_down to {str(mount.upside_down).lower()}")
    return f"leave the mount to TF, or set {', and '.join(fixes)}" if fixes else ""


def _numbers(values: tuple[float, ...]) -> str:
    return f"[{', '.join(f'{round(each, 3) + 0:g}' for each in values)}]"


def _odometry(world: str, body: str) -> Finding:
    found = f"the pose is in '{world}', and the twist in '{body}'"
    fix = "publish the twist in the body's frame, or use vehicle.pose: pose or tf"
    return Finding("odometry frames", found, fix if body and body == world else "")


MOST_AHEAD_S = 0.02
MOST_BEHIND_S = 0.2  # more, since a pose's way here counts too
_SYNCHRONISE = "synchronise both computers' clocks, as with chrony, and stamp poses with that time"
_LEAVE_SIMULATED_TIME = "on a real robot, set use_sim_time to false in its drivers"


class Offsets:
    """Checks that the robot stamps its readings with this computer's time.

    It goes by the freshest state, since waiting on the way only makes a stamp look older.
    """

    def __init__(self) -> None:
        self._ahead_s: list[float] = []

    def note(self, stamp_ns: int) -> None:
        self._ahead_s.append((stamp_ns - time.time_ns()) * 1e-9)

    def findings(self, *, simulated: bool) -> list[Finding]:
        """Judge the offset. `simulated` says whether anything publishes /clock."""
        if not self._ahead_s:
            return []
        ahead_s = max(self._ahead_s)
        side = "ahead of" if ahead_s > 0 else "behind"
        found = f"the robot's stamps are {abs(ahead_s):,.3f} s {side} this computer's clock"
        if -MOST_BEHIND_S <= ahead_s <= MOST_AHEAD_S:
            return [Finding("clock", found)]
        if simulated:
            return [Finding("clock", f"{found}, and /clock is published", _LEAVE_SIMULATED_TIME)]
        return [Finding("clock", found, _SYNCHRONISE)]
