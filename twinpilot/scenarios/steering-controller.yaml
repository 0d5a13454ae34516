# A car under one of ros2_control's steering controllers, as on Jazzy and later.
# On Humble, set `command: twist`, and end the command's topic in reference_unstamped.
extends: racecar

domain:
  max_speed: 2  # m/s, for first runs
  places: {}

vehicle:
  name: ros
  command_timeout: 1.0  # s; the controller's reference_timeout
  topics:
    cmd_vel: ackermann_steering_controller/reference
    odom: ackermann_steering_controller/odometry
