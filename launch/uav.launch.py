"""A PX4 or ArduPilot drone: ros2 launch twinpilot uav.launch.py scenario:=px4"""

from launch import LaunchDescription

from twinpilot.nodes.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(simulated=False, scenario="px4")
