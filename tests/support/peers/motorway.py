"""A car in highway-env's traffic behind a ROS topic or a CAN drive unit, as peers for the rig."""

import math
import os
import uuid

import can
import numpy as np

from support import ROOT, at, highway_env, wait_until
from support.bags import STORE, odometry, tracks
from support.peers.can_ecu import Ecu
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import build_vehicle
from twinpilot.domains.highway.robot import TrafficStates

STEP_S = 0.05
STEERING_LAG_S, SPEED_LAG_S = 0.15, 0.6
LIMITS_MPS2 = (-6.0, 2.5)
WHEELBASE_M = 5.0  # highway-env's bicycle is as long as its car
FIELDS = ("x", "y", "vx", "vy", "length", "width")
USUAL = {"vehicle.wheelbase": WHEELBASE_M, "mission.model": None}


class Car:
    """Until `set_off` a person holds its lane and speed, and the traffic keeps abreast of it.

    So each seed begins as highway-env lays it out, however long engaging takes. Its y points right.
    """

    def __init__(self, seed):
        action = {"type": "ContinuousAction", "acceleration_range": (-10, 10)}
        env = highway_env(action=action, simulation_frequency=20, policy_frequency=20)
        env.reset(seed=seed)
        self._road, self._own = env.unwrapped.road, env.unwrapped.vehicle
        self._steering, self._is_held = 0.0, True
        self.speeds, self.lanes, self.crashed = [], set(), False

    def set_off(self):
        self._is_held = False

    def step(self, speed_mps, steering):
        own = self._own
        if self._is_held:
            for each in self._road.vehicles:
                each.position[0] += own.speed * STEP_S
            return
        self._steering += (steering - self._steering) * (1 - math.exp(-STEP_S / STEERING_LAG_S))
        acceleration = np.clip((speed_mps - own.speed) / SPEED_LAG_S, *LIMITS_MPS2)
        own.target_speed = own.speed  # which the other drivers go by, when they cut in
        own.act({"acceleration": acceleration, "steering": -self._steering})
        self._road.act()
        self._road.step(STEP_S)
        self.speeds.append(own.speed)
        self.lanes.add(own.lane_index[2])
        self.crashed = own.crashed
        assert own.on_road or own.crashed

    def messages(self, time_s):
        own, flip = self._own, (1, -1)
        rows = [
            (*each.position * flip, *each.velocity * flip, each.LENGTH, each.WIDTH)
            for each in self._road.vehicles
            if each is not own and math.dist(each.position, own.position) < 200
        ]
        yaw_rate = own.speed * math.tan(self._steering) / WHEELBASE_M
        return {
            "tracks": tracks(time_s, rows, names=FIELDS),
            "odom": odometry(time_s, *own.position * flip, -own.heading, own.speed, yaw_rate),
        }


class _Peer:
    def __init__(self, scenario, seed):
        self.scenario, self.car, self._due_ns = scenario, Car(seed), 0

    def vehicle(self, context):
        self._states = TrafficStates(context)
        return self._link(context)

    def advance(self, now_ns):
        command = self._command(now_ns)
        if now_ns < self._due_ns:
            return None
        self._due_ns = now_ns + at(STEP_S)
        self.car.step(*command)
        for topic, message in self.car.messages(now_ns * 1e-9).items():
            state = self._states.receive(topic, self._carried(message), now_ns)
        return state

    def _carried(self, message):
        return message


class CanPeer(_Peer):
    def __init__(self, seed, settings):
        channel = uuid.uuid4().hex
        bus = {"vehicle.interface": "virtual", "vehicle.channel": channel}
        example = ROOT / "examples" / "can" / "motorway.yaml"
        super().__init__(load_scenario(example, USUAL | bus | settings), seed)
        self._ecu = Ecu(can.Bus(channel, "virtual"))

    def _link(self, context):
        return build_vehicle(self.scenario, context)

    def _command(self, now_ns):
        self._ecu.advance(now_ns)
        assert not self._ecu.refused
        return self._ecu.setpoint

    def close(self):
        self._ecu.bus.shutdown()


class RosPeer(_Peer):
    """Its commands come over DDS, and its pose and tracks arrive in rclpy's own classes."""

    def __init__(self, seed, settings):
        import rclpy
        from ackermann_msgs.msg import AckermannDriveStamped

        vehicle = {"vehicle": "ros", "vehicle.command": "ackermann"}
        super().__init__(load_scenario("motorway", vehicle | USUAL | settings), seed)
        self._context, self._drive = rclpy.Context(), (0.0, 0.0)
        self._context.init()
        self._node, self._gate = (
            rclpy.create_node(each, context=self._context, namespace=f"peer_{os.getpid()}")
            for each in ("car", "gate")
        )
        self._drives = self._node.create_subscription(
            AckermannDriveStamped, "drive", self._obey, 10
        )

    def _link(self, context):
        from twinpilot.nodes.robot import RosRobot

        return RosRobot(self._gate, self.scenario, context)

    def _command(self, now_ns):
        if not self._due_ns:
            wait_until(lambda: list(self._gate.publishers)[-1].get_subscription_count(), "DDS")
        with self._drives.handle:
            while taken := self._drives.handle.take_message(self._drives.msg_type, False):
                self._obey(taken[0])
        return self._drive

    def _obey(self, message):
        self._drive = message.drive.speed, message.drive.steering_angle

    def _carried(self, message):
        from rclpy.serialization import deserialize_message

        from twinpilot.nodes.messages import message_class

        kind = message.__msgtype__
        wire = bytes(STORE.serialize_cdr(message, kind))
        return deserialize_message(wire, message_class(kind.replace("/msg/", "/"), ""))

    def close(self):
        self._gate.destroy_node()
        self._node.destroy_node()
        self._context.shutdown()


LINKS = {"ros": RosPeer, "can": CanPeer}
