<?xml version="1.0"?>
<package format="3">
  <name>twinpilot</name>
  <version>0.1.0</version>
  <description>A learned policy, a verified planner and an independent gate for cars and drones</description>
  <maintainer email="maintainers@twinpilot.example">twinpilot maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The Python dependencies come from pip; setup.py lists them. -->
  <exec_depend>ackermann_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
