"""A body in pybullet behind a robot's drivers and a mux, on real rclpy."""

import math
import os
from collections import deque

import rclpy
from geometry_msgs.msg import PoseStamped, Transform, TransformStamped, Vector3
from sensor_msgs.msg import Joy

from support import at, wait_until
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.ros.messages import laser_scan_of, odometry_of, pose_at
from twinpilot.nodes.interface import robot_states
from twinpilot.nodes.messages import CREEP_MPS, header, message_class
from twinpilot.nodes.robot import RosRobot
from twinpilot.nodes.watchdog import Watchdog
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.messages import COMMAND_FORMS, stamp_ns_of

STEP_S = 0.025
MUX_STEPS = 8  # for which a message on teleop masks the other topic
KEEP_COMMANDS = ("turtlebot", "f1tenth-gym")  # whose drivers have no timeout
VESC_TIMEOUT_S = REFERENCE_TIMEOUT_S = 1.0
OPEN_SPACE = {"sim.world": "empty", "sim.start": [0, 0], "sim.heading": 0, "sim.goal": [25, 0]}


class Robot:
    """Each `step` moves it, and publishes its pose. The lidar takes `scan_steps` to deliver.

    With `teleop` a person holds it still. `buttons` are those held, and `shift` is a pose's error.
    Its `clock` gives nanoseconds, and by default counts its steps from 100 s.
    """

    def __init__(self, node, name, settings, seed=0, scan_steps=1):
        self.scenario = load_scenario(name, settings)
        self._vehicle = RosSettings(**self.scenario.settings.vehicle.own)
        own = {k: v for k, v in settings.items() if k.startswith(("sim.", "domain."))}
        own |= {"vehicle": "pybullet", "domain.period": STEP_S}
        twin = load_scenario(name, own | {"sim.command_timeout": 0})
        self._body = (domain := build_domain(twin)).settings
        self.simulator = build_simulator(twin, domain)
        self.simulator.reset(seed)
        self._node, self._publishers, self._scans = node, {}, deque(maxlen=2)
        self._scan_steps, self._steps, self._masked_until, self._setpoint = scan_steps, 0, 0, ()
        self._name, self._expiry_ns = name, 0
        self.clock = lambda: at(100 + self._steps * STEP_S)
        self.commands, self.last, self.crashed = [], None, False
        self.teleop, self.buttons, self.shift = False, None, 0.0
        self._form = COMMAND_FORMS[self._vehicle.command]
        self._kind = message_class(self._form.message_type, "")
        node.create_subscription(self._kind, self._named(self._form.topic), self._on_command, 100)

    @property
    def speeds(self):
        return [self._form.speed_of(each) for each in self.commands]

    def step(self):
        self._steps += 1
        self._use_joystick()
        stamp_ns = self.clock()
        self.last = self.simulator.step(self._setpoint if stamp_ns <= self._expiry_ns else ())
        self.crashed |= self.last.crashed
        if self._steps % self._scan_steps == 0:
            self._scans.append(laser_scan_of(self.last.readings, stamp_ns))
            self._publish("scan", self._scans[0])
        self._publish_pose(self.last.readings, stamp_ns)

    def setpoint_of(self, message):
        if hasattr(message, "drive"):
            return message.drive.speed, message.drive.steering_angle
        twist = getattr(message, "twist", message)
        speed, turn = twist.linear.x, twist.angular.z
        if self._body.body == "racecar":
            turn = math.atan(turn * self._body.wheelbase / speed) if speed else 0.0
        return speed, turn

    def asks_for_motion(self, message):
        """A car's steering is none, and nor is the creep that holds it there while it brakes."""
        speed, turn = self.setpoint_of(message)
        return abs(speed) > CREEP_MPS if self._body.body == "racecar" else bool(speed or turn)

    def _on_command(self, message):
        self.commands.append(message)
        expiry_ns = self._expiry_of(message)
        if self._steps >= self._masked_until and self.clock() <= expiry_ns:
            self._setpoint, self._expiry_ns = self.setpoint_of(message), expiry_ns

    def _expiry_of(self, message):
        if self._name in KEEP_COMMANDS:
            return math.inf
        if self._name == "steering-controller" and hasattr(message, "header"):
            return (stamp_ns_of(message) or self.clock()) + at(REFERENCE_TIMEOUT_S)
        return self.clock() + at(VESC_TIMEOUT_S)

    def _use_joystick(self):
        if self.buttons is not None:
            self._publish("joy", Joy(buttons=[int(each in self.buttons) for each in range(8)]))
        if self.teleop:
            self._publish("teleop", self._kind())
            self._setpoint, self._masked_until = (0.0, 0.0), self._steps + MUX_STEPS
            self._expiry_ns = math.inf

    def _publish_pose(self, readings, stamp_ns):
        odometry = odometry_of(readings, stamp_ns)
        pose = odometry.pose.pose
        if self._vehicle.pose == "tf":
            self._publish_transforms(pose, stamp_ns)
            return
        pose.position.y += self.shift
        stamped = PoseStamped(header=odometry.header, pose=pose)
        self._publish(self._vehicle.pose, odometry if self._vehicle.pose == "odom" else stamped)

    def _publish_transforms(self, pose, stamp_ns):
        from tf2_msgs.msg import TFMessage

        def link(parent, child, pose, stamp_ns):
            place = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
            transform = Transform(translation=place, rotation=pose.orientation)
            head = header(stamp_ns, parent)
            return TransformStamped(header=head, child_frame_id=child, transform=transform)

        if self._steps % 4 == 0:  # a localiser is slower, and dates its corrections ahead
            correction = link("map", "odom", pose_at(0, self.shift, 0, 0), stamp_ns + at(0.5))
            self._publish("/tf", TFMessage(transforms=[correction]))
        self._publish("/tf", TFMessage(transforms=[link("odom", "base_link", pose, stamp_ns)]))

    def _named(self, topic):
        return self._vehicle.topics.get(topic, topic)

    def _publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = self._node.create_publisher(
                type(message), self._named(topic), 10
            )
        self._publishers[topic].publish(message)


class Peer:
    """For the rig. Within one process a message is there as soon as it is published."""

    def __init__(self, name, settings, **options):
        self._context = rclpy.Context()
        self._context.init()
        namespace = f"peer_{os.getpid()}"
        self._nodes = [
            rclpy.create_node(
                each,
                context=self._context,
                namespace=namespace,
                cli_args=["--ros-args", "-r", "/tf:=tf"],
                start_parameter_services=False,
            )
            for each in ("robot", "gate", "watchdog")
        ]
        settings = {"vehicle.deadman": None, "mission.model": None} | settings
        self.robot = Robot(self._nodes[0], name, settings, **options)
        self.scenario, self.heard = self.robot.scenario, []
        self._due_ns, self._now_ns, self._state = 0, 0, None
        vehicle = RosSettings(**self.scenario.settings.vehicle.own)
        self.watchdog = Watchdog(self._nodes[2], vehicle) if vehicle.watchdog else None

    def vehicle(self, context):
        gate, source = self._nodes[1], robot_states(self.scenario, context)
        renamed = context.block.get("topics", {})
        for topic, kind in source.topics.items():

            def receive(message, topic=topic):
                self._state = source.receive(topic, message, self._now_ns) or self._state

            gate.create_subscription(message_class(kind, ""), renamed.get(topic, topic), receive, 9)
        return RosRobot(gate, self.scenario, context)

    def advance(self, now_ns):
        robot, before = self.robot, len(self.robot.commands)
        if not self._due_ns:
            wait_until(lambda: list(self._nodes[1].publishers)[-1].get_subscription_count(), "DDS")
        self._now_ns, self._state = now_ns, None
        if self.watchdog:
            self.watchdog.poll(now_ns)
            _deliver(self._nodes[2])
        _deliver(self._nodes[0])
        self.heard += [robot.asks_for_motion(each) for each in robot.commands[before:]]
        if now_ns >= self._due_ns:
            self._due_ns = now_ns + at(STEP_S)
            robot.step()
            _deliver(self._nodes[1])
        return self._state

    def outsider(self):
        """Another node beside the robot, such as a person's teleop."""
        namespace = self._nodes[0].get_namespace()
        self._nodes.append(rclpy.create_node("person", context=self._context, namespace=namespace))
        return self._nodes[-1]

    def take_over(self):
        self.robot.teleop = True

    def hand_back(self):
        self.robot.teleop = False

    def close(self):
        self.robot.simulator.close()
        for node in self._nodes:
            node.destroy_node()
        self._context.shutdown()


def _deliver(node):
    """All that has come, which an executor cannot tell."""
    for subscription in node.subscriptions:
        with subscription.handle:
            while taken := subscription.handle.take_message(subscription.msg_type, False):
                subscription.callback(taken[0])


def peer(kind):
    name = {"ackermann": "f1tenth", "twist_stamped": "steering-controller", "twist": "turtlebot"}
    settings = {"vehicle.command": kind, "vehicle.takeover": "teleop", "vehicle.handover": 0.5}
    settings |= {"policy": "straight", "planner.proposer": "none", "domain.scan.beams": 180}
    return Peer(name[kind], OPEN_SPACE | settings)
