"""Pilot and gate on a robot's own topics: ros2 launch twinpilot robot.launch.py scenario:=FILE"""

from launch import LaunchDescription

from twinpilot.nodes.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(simulated=False, scenario=None)
