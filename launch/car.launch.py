"""A car or a wheeled base: ros2 launch twinpilot car.launch.py scenario:=f1tenth"""

from launch import LaunchDescription

from twinpilot.nodes.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(simulated=False, scenario="f1tenth")
