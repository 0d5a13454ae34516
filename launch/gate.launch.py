"""The gate alone, between two topics: ros2 launch twinpilot gate.launch.py scenario:=FILE"""

from launch import LaunchDescription

from twinpilot.nodes.launching import describe_gate_alone


def generate_launch_description() -> LaunchDescription:
    return describe_gate_alone()
