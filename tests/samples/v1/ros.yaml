# A car on ROS topics. It must keep opening, unchanged.
format_version: 1
domain: {name: navigation, body: racecar, max_speed: 2}
policy: straight
vehicle:
  name: ros
  command: ackermann
  command_timeout: 0.5
  topics: {scan: /lidar/scan}
  pose: tf
  frames: [map, base_link]
  deadman: {topic: joy, button: 4, timeout: 0.5}
  takeover: teleop
