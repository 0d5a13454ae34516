"""This stands in for a robot's drivers, and times each scan's stamp to its command.

The body is simulated in pybullet. It runs as a process of its own, which answers each line of its
input with one `Turn`.
"""

from __future__ import annotations

import json
import math
import os
import random
import sys
import time
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import rclpy
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, Image, LaserScan, Range
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger

from twinpilot.bench.latency import Turn
from twinpilot.bench.latency_camera import LargeCamera
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.scenario import Scenario
from twinpilot.domains.navigation.robot.ranges import VERTICAL_TOPICS
from twinpilot.domains.navigation.ros.cameras import camera_info_of, image_of
from twinpilot.domains.navigation.ros.messages import (
    Twists,
    laser_scan_of,
    odometry_of,
    pose_at,
    range_of,
)
from twinpilot.domains.navigation.sensors import DEPTH, POSE, VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.nodes.main import ros_context
from twinpilot.nodes.matching import published_qos
from twinpilot.nodes.messages import header
from twinpilot.processes.realtime import Collector, ask_for_priority
from twinpilot.processes.supervisor import end_with_parent
from twinpilot.runtime import codec
from twinpilot.runtime.types import REFUSALS, Command, Plan, Point, Setpoint
from twinpilot.runtime.vehicle import Taskmaster
from twinpilot.vehicles.topics.images import INFO_TOPIC

LONGEST_WAIT_S = 0.5
ASK_EVERY_S = 0.1
WARM_UP_S = 0.25
TURNS_BACK_M = 1.5
CIRCLING = (0.2, 1.0)  # m/s and rad/s, so that it keeps to the clear ground at its start


class Robot:
    """A robot that shuttles between its world's start and goal, and stands still between turns."""

    topics: Mapping[str, type] = {"scan": LaserScan, "odom": Odometry}

    def __init__(self, scenario: Scenario, seed: int, namespace: str, *, relayed: bool) -> None:
        domain = build_domain(scenario)
        self._simulator, self._period_s = build_simulator(scenario, domain), domain.period_s
        self._readings = self._simulator.reset(seed)
        assert isinstance(self._simulator, Taskmaster)
        self._goals = cycle([self._simulator.goal[:2], tuple(self._readings[POSE][:2])])
        self._goal: Point = next(self._goals)
        assert isinstance(domain.settings, NavigationSettings)
        self._twists, self._relayed = Twists(domain.settings), relayed
        self._vertical_m = domain.settings.vertical_range or 0.0
        self._answer: tuple[float, Any] | None = None
        self._packets: list[UInt8MultiArray] = []
        self._connect(rclpy.create_node("robot", namespace=namespace))

    def take_turn(self, seconds: float) -> Turn:
        self._engage()
        self._drive(WARM_UP_S)
        self._packets.clear()
        latencies_s, missed = self._drive(seconds)
        events = [
            each for packet in self._packets for each in codec.decode(memoryview(packet.data))
        ]
        commands = [each for each in events if isinstance(each, Command)]
        if not self._relayed:
            self._press("disengage")
        return Turn(
            latencies_s,
            periods=round(seconds / self._period_s),
            missed=missed,
            overrides=sum(each.reason in REFUSALS for each in commands),
            backups=sum(each.answers_a_fault for each in commands),
            lm_queries=sum(each.lm_queries for each in events if isinstance(each, Plan)),
            has_priority=os.sched_getscheduler(0) != os.SCHED_OTHER,
        )

    def _connect(self, node: Any) -> None:
        self._sensors = {
            topic: node.create_publisher(kind, topic, published_qos(kind))
            for topic, kind in self.topics.items()
        }
        self._goal_poses = node.create_publisher(PoseStamped, "goal_pose", 1)
        node.create_subscription(TwistStamped, "cmd_vel", self._on_command, 10)
        for topic in ("from_gate", "from_planner"):
            node.create_subscription(
                UInt8MultiArray, f"_twinpilot/{topic}", self._packets.append, 10
            )
        self._buttons = {
            name: node.create_client(Trigger, name) for name in ("clear", "engage", "disengage")
        }
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def _on_command(self, message: TwistStamped) -> None:
        self._answer = self._answer or (time.monotonic(), message)

    def _engage(self) -> None:
        """Ask until the gate engages, which takes ready nodes and states that come on time."""
        while self._relayed and self._answer is None:
            self._drive(ASK_EVERY_S)
        while not (self._relayed or self._press("engage")):
            self._press("clear")
            self._drive(ASK_EVERY_S, wait_s=0.0)
        self._drive(ASK_EVERY_S)  # or the goal could overtake the news of the episode
        self._send_goal()

    def _press(self, button: str) -> bool:
        client = self._buttons[button]
        if not client.service_is_ready():
            return False
        reply, give_up_s = client.call_async(Trigger.Request()), time.monotonic() + LONGEST_WAIT_S
        while not reply.done() and time.monotonic() < give_up_s:
            self._executor.spin_once(timeout_sec=ASK_EVERY_S)
        return bool(reply.done() and reply.result().success)

    def _drive(self, seconds: float, wait_s: float = LONGEST_WAIT_S) -> tuple[list[float], int]:
        """Drive, and give each tick's latency and how many periods ended without their command.

        A late command is waited for, or it would pass for a quick answer to the next scan. The
        periods that go by meanwhile all count as missed.
        """
        began_s, periods = time.monotonic(), round(seconds / self._period_s)
        latencies_s, period, met = [], 0, 0
        while period < periods:
            self._spin(began_s + period * self._period_s)
            stamp_s = self._sense()
            self._spin(stamp_s + wait_s, until=lambda: self._answer is not None)
            answered_s, command = self._answer or (time.monotonic(), None)
            latencies_s.append(answered_s - stamp_s)
            ended = int((answered_s - began_s) / self._period_s)
            met += command is not None and ended == period
            self._move(self._twists.decode(command) if command else ())
            period = ended + 1
        self._spin(began_s + period * self._period_s)
        return latencies_s, periods - met

    def _messages(self) -> dict[str, Any]:
        return {"scan": laser_scan_of(self._readings, 0), "odom": odometry_of(self._readings, 0)}

    def _sense(self) -> float:
        messages = self._messages()
        self._executor.spin_once(0.0)  # a command that is there already answers something else
        stamp = header(time.time_ns()).stamp
        self._answer, stamp_s = None, time.monotonic()
        for topic, message in messages.items():
            message.header.stamp = stamp
            self._sensors[topic].publish(message)
        return stamp_s

    def _move(self, setpoint: Setpoint) -> None:
        self._readings = self._simulator.step(setpoint).readings
        if math.dist(self._readings[POSE][:2], self._goal) < TURNS_BACK_M:
            self._goal = next(self._goals)
            self._send_goal()

    def _send_goal(self) -> None:
        pose = pose_at(self._goal[0], self._goal[1], 0.0, 0.0)
        self._goal_poses.publish(PoseStamped(header=header(time.time_ns()), pose=pose))

    def _spin(self, until_s: float, until: Callable[[], bool] = lambda: False) -> None:
        while not until() and (left_s := until_s - time.monotonic()) > 0:
            self._executor.spin_once(left_s)


class ControlledRobot(Robot):
    """A robot with a controller of its own, whose commands are timed on their way to the base.

    One goes out in each period, at a random moment of it, since a controller keeps its own pace.
    One that the gate changes does not come back, and counts as an override.
    """

    def __init__(self, scenario: Scenario, seed: int, namespace: str, *, relayed: bool) -> None:
        self._moments, self._wanted, self._overrides = random.Random(seed), TwistStamped(), 0
        self._setpoint: Setpoint = ()
        super().__init__(scenario, seed, namespace, relayed=relayed)

    def take_turn(self, seconds: float) -> Turn:
        return super().take_turn(seconds)._replace(overrides=self._overrides)

    def _connect(self, node: Any) -> None:
        super()._connect(node)
        self._controller = node.create_publisher(TwistStamped, "cmd_vel_smoothed", 1)
        self._wanted.twist.linear.x, self._wanted.twist.angular.z = CIRCLING

    def _on_command(self, message: TwistStamped) -> None:
        heard_s = time.monotonic()
        if message == self._wanted:
            self._answer = heard_s, message
        self._setpoint = self._twists.decode(message)

    def _drive(self, seconds: float, wait_s: float = LONGEST_WAIT_S) -> tuple[list[float], int]:
        began_s, latencies_s = time.monotonic(), []
        for period in range(periods := round(seconds / self._period_s)):
            self._spin(began_s + period * self._period_s)
            self._sense()
            self._spin(began_s + (period + self._moments.random()) * self._period_s)
            self._wanted.header = header(time.time_ns())
            sent_s = time.monotonic()
            self._controller.publish(self._wanted)
            self._spin(sent_s + min(wait_s, self._period_s), until=lambda: self._answer is not None)
            if self._answer is not None:
                latencies_s.append(self._answer[0] - sent_s)
            self._move(self._setpoint)
        self._overrides = periods - len(latencies_s)
        return latencies_s, 0


class SeeingRobot(Robot):
    """A drone with a depth camera, which is timed from the publication of each image.

    Its rangers and its camera's calibration are sent before that.
    """

    topics: Mapping[str, type] = {
        **dict.fromkeys(VERTICAL_TOPICS, Range),
        INFO_TOPIC: CameraInfo,
        DEPTH: Image,
        "odom": Odometry,
    }

    def __init__(self, scenario: Scenario, seed: int, namespace: str, *, relayed: bool) -> None:
        super().__init__(scenario, seed, namespace, relayed=relayed)
        self._camera = LargeCamera(seed)

    def _messages(self) -> dict[str, Any]:
        now_ns, ranges_m = time.time_ns(), self._readings[VERTICAL]
        for topic, range_m in zip(VERTICAL_TOPICS, ranges_m, strict=True):
            self._sensors[topic].publish(range_of(range_m, self._vertical_m, topic, now_ns))
        seen = self._camera.readings(self._readings)
        self._sensors[INFO_TOPIC].publish(camera_info_of(seen, now_ns))
        return {DEPTH: image_of(seen[DEPTH], 0), "odom": odometry_of(self._readings, 0)}


def _robot(name: str, body: Any, kind: tuple[bool, bool], seed: int) -> Robot:
    scenario, (relayed, alone) = Scenario.model_validate(body), kind
    robot = SeeingRobot if "camera" in scenario.settings.domain.own else Robot
    return (ControlledRobot if alone else robot)(scenario, seed, name, relayed=relayed)


def main() -> None:
    """Serve turns. The first line has the seed, and each arm's namespace, scenario and kind."""
    end_with_parent()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    seed, arms = json.loads(input())
    with ros_context([]):
        robots = {name: _robot(name, body, kind, seed) for name, body, kind in arms}
        ask_for_priority("gate")  # so that no node comes between a scan and its odometry
        collector = Collector()
        for name, seconds in map(json.loads, sys.stdin):
            print(json.dumps(robots[name].take_turn(seconds)), file=replies)
            collector.rest(tick_over=True)
