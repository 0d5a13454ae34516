"""The baseline for latency is rclpy nodes that pass messages on, and compute nothing."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable
from typing import Any

import rclpy
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import UInt8MultiArray

from twinpilot.processes.realtime import ask_for_priority
from twinpilot.processes.supervisor import end_with_parent
from twinpilot.runtime import codec
from twinpilot.runtime.types import Phase, Proposal, Source

PROPOSAL = array(
    "B", codec.encode(Proposal(0, 10**18, (1 / 3, 1 / 3), Source.POLICY, Phase.NORMAL, 1 / 3))
)
OnState = Callable[[Any], None]


def main(part: str, *, has_camera: bool = False) -> None:
    """Stand in for the `pilot`, the `gate` or the gate `alone`, with its priority."""
    end_with_parent()
    rclpy.init(args=sys.argv, signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    node = rclpy.create_node(part)
    if part == "alone":
        _as_gate_alone(node)
    else:
        sense = _see if has_camera else _sense
        sense(node, _as_pilot(node) if part == "pilot" else _as_gate(node))
    ask_for_priority("pilot" if part == "pilot" else "gate")
    rclpy.spin(node)


def _as_pilot(node: Any) -> OnState:
    proposals = node.create_publisher(UInt8MultiArray, "proposal", 1)
    return lambda _: proposals.publish(UInt8MultiArray(data=PROPOSAL))


def _as_gate(node: Any) -> OnState:
    def on_proposal(_: UInt8MultiArray) -> None:
        command = TwistStamped()
        command.header.stamp = node.get_clock().now().to_msg()
        commands.publish(command)

    commands = node.create_publisher(TwistStamped, "cmd_vel", 1)
    node.create_subscription(UInt8MultiArray, "proposal", on_proposal, 1)
    return lambda _: None


def _as_gate_alone(node: Any) -> None:
    commands = node.create_publisher(TwistStamped, "cmd_vel", 1)
    node.create_subscription(TwistStamped, "cmd_vel_smoothed", commands.publish, 10)


def _sense(node: Any, on_odometry: OnState) -> None:
    node.create_subscription(LaserScan, "scan", lambda _: None, qos_profile_sensor_data)
    node.create_subscription(Odometry, "odom", on_odometry, qos_profile_sensor_data)


def _see(node: Any, on_image: OnState) -> None:
    node.create_subscription(Odometry, "odom", lambda _: None, qos_profile_sensor_data)
    node.create_subscription(Image, "depth", on_image, 2)
