"""What stands beside navigation's nodes in a test: an operator with RViz, and a rover's base."""

import math
import os
import signal
import subprocess
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import psutil
import yaml

from support import ROOT, TWINPILOT, at, environment, flags, wait_until
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.domains.navigation.model.geometry import Fan, cast

# So that a busy test machine does not pass for a fault.
PATIENT = {"gate.proposal_timeout": 1, "gate.state_timeout": 1}
POSTS = np.array([[2.0, 0.8, 0.2, 0, 2], [-1.0, -2.0, 0.3, 0, 2]])
WALLS = np.array([[5.0, 0, 0, 0.2, 9, 0, 2], [0, 3.0, 0, 12, 0.2, 0, 2]])


def built(name, **settings):
    from twinpilot.nodes.interface import robot_states, simulated_interface

    scenario = load_scenario(name, {"policy": "straight"} | settings)
    domain = build_domain(scenario)
    states, commands = simulated_interface(domain)
    if not scenario.simulated:
        states = robot_states(scenario, vehicle_context(scenario, domain))
    return domain, states, commands


def sent(message):
    from rclpy.serialization import deserialize_message, serialize_message

    return deserialize_message(serialize_message(message), type(message))


def seen_from(domain, x=0.0, y=0.0, yaw=0.0, z=0.0):
    """Exact readings among the posts and walls."""
    scan = domain.settings.scan
    ahead, (first, step), ranges = scan.mount[0], scan.angles, np.empty(scan.beams)
    eye = (x + ahead * math.cos(yaw), y + ahead * math.sin(yaw))
    cast(POSTS, WALLS, Fan(*eye, yaw + first, step, scan.range), 0.0, 1.0, ranges)
    ranges[ranges >= scan.range] = math.inf
    return domain.sensors.example() | {"pose": np.array([x, y, z, yaw]), "scan": ranges}


def messages_of(domain, readings, stamp_s):
    from twinpilot.domains.navigation.ros.messages import OdometryScan

    return OdometryScan(domain.settings).encode(readings, at(stamp_s))


class Outsider:
    """A node of our own beside a run, which listens as RViz would with the shipped file."""

    def __init__(self, process, namespace):
        import rclpy
        from geometry_msgs.msg import PoseStamped
        from std_msgs.msg import String

        from twinpilot.nodes.base import LATCHED

        self.process, self.seen, self._clients = process, defaultdict(list), {}
        self.node = rclpy.create_node("outsider", namespace=namespace)
        self._rviz = yaml.safe_load((ROOT / "rviz/navigation.rviz").read_text())
        tool = self._rviz["Visualization Manager"]["Tools"][-1]["Topic"]["Value"]
        self.goals = self.node.create_publisher(PoseStamped, tool, 1)
        self._instructions = self.node.create_publisher(String, "instruction", 1)
        self.watch("mission", String, LATCHED)

    def watch(self, topic, kind, qos=10):
        self.node.create_subscription(kind, topic, self.seen[topic].append, qos)

    def watch_displays(self):
        from nav_msgs.msg import OccupancyGrid, Path
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from visualization_msgs.msg import MarkerArray

        kinds = {"Map": OccupancyGrid, "Plan": Path, "Envelope": MarkerArray}
        for display in self._rviz["Visualization Manager"]["Displays"]:
            if display["Name"] in kinds:
                topic = display["Topic"]
                durability = DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")]
                qos = QoSProfile(depth=1, durability=durability)
                self.watch(topic["Value"], kinds[display["Name"]], qos)

    def until(self, condition, what):
        import rclpy

        def spun():
            for _ in range(10):
                rclpy.spin_once(self.node, timeout_sec=0)
            assert self.process.poll() is None, self.process.stderr.read()
            return condition()

        return wait_until(spun, what)

    def send_goals(self, *goals):
        def is_heard():
            listeners = self.node.get_subscriptions_info_by_topic(self.goals.topic_name)
            names = [each.node_name for each in listeners]
            return "gate" in names and self.goals.get_subscription_count() == len(names)

        self.until(is_heard, "the gate, and any simulator that listens")
        for goal in goals:
            self.goals.publish(goal)

    def say(self, text):
        from std_msgs.msg import String

        self.until(self._instructions.get_subscription_count, "the gate")
        self._instructions.publish(String(data=text))

    def hears(self, words):
        self.until(lambda: any(words in each.data for each in self.seen["mission"]), words)

    def markers(self):
        return {m.ns: m for array in self.seen["envelope"][-1:] for m in array.markers}

    def call(self, service):
        from std_srvs.srv import Trigger

        if service not in self._clients:
            self._clients[service] = self.node.create_client(Trigger, service)
        self.until(self._clients[service].service_is_ready, service)
        answer = self._clients[service].call_async(Trigger.Request())
        self.until(answer.done, "an answer")
        return answer.result()

    def interrupt(self, number=signal.SIGINT):
        """It goes on listening, for the run's last words."""
        import rclpy

        def over():
            rclpy.spin_once(self.node, timeout_sec=0)
            return self.process.poll() is not None

        self.process.send_signal(number)
        wait_until(over, "the run to end")
        for _ in range(200):
            over()
        err = self.process.communicate()[1]
        assert "Traceback" not in err
        return err


@contextmanager
def running(name, folder, settings):
    import rclpy

    namespace = f"navigation_{os.getpid()}"
    process = psutil.Popen(
        [TWINPILOT, "run", name, "--ros", "--json", "--record", folder, *flags(settings)],
        env=environment(ROS_NAMESPACE=namespace),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    outsider = Outsider(process, namespace)
    try:
        yield outsider
    finally:
        outsider.node.destroy_node()  # or its services would still be found by the next run
        rclpy.shutdown()
        if process.poll() is None:
            process.terminate()
            process.communicate()


NEARBY = {"policy": "straight", "sim.world": "empty", "sim.start": [0, 0], "sim.heading": 0}
NEARBY |= PATIENT | {"planner.proposer": "none"}


class Rover:
    """A base that obeys at once, with odometry at 40 Hz and a lidar at 10 Hz, on its own clock."""

    def __init__(self, outsider, *, walled=True):
        from geometry_msgs.msg import TwistStamped
        from nav_msgs.msg import Odometry
        from sensor_msgs.msg import LaserScan

        self._domain, self._ticks, self.x, self.scanning = built("rover")[0], 0, 0.0, False
        self._walled = walled
        outsider.watch("cmd_vel", TwistStamped)
        self.commands = outsider.seen["cmd_vel"]
        self._odom = outsider.node.create_publisher(Odometry, "odom", 1)
        self._scan = outsider.node.create_publisher(LaserScan, "front/scan", 1)
        outsider.node.create_timer(0.025, self._tick)

    def speed(self):
        return self.commands[-1].twist.linear.x if self.commands else 0.0

    @property
    def stamp_s(self):
        return 1000 + 0.025 * self._ticks

    def _tick(self):
        self._ticks, self.x = self._ticks + 1, self.x + 0.025 * self.speed()
        readings = seen_from(self._domain, self.x) | {"velocity": np.array([self.speed(), 0, 0, 0])}
        if not self._walled:
            readings["scan"][:] = math.inf
        messages = messages_of(self._domain, readings, self.stamp_s)
        messages["odom"].header.frame_id = "wheels"
        self._odom.publish(messages["odom"])
        if self.scanning and self._ticks % 4 == 0:
            self._scan.publish(messages["scan"])
