"""The simulator, pilot, planner and gate: ros2 launch twinpilot sim.launch.py scenario:=highway"""

from launch import LaunchDescription

from twinpilot.nodes.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(simulated=True)
