# A robot of the user's own, with a rewired policy. It must keep opening, unchanged.
format_version: 1
domain:
  name: generic
  period: 0.02
  readings:
    angle: {topic: joint_states, type: sensor_msgs/JointState, field: position, names: [hinge]}
    wanted: {topic: cmd_vel, type: geometry_msgs/Twist, field: [linear.x], size: 1, max_age: 0.5, default: 0}
  command:
    topic: joint_targets
    type: sensor_msgs/JointState
    field: position
    names: [hinge]
    low: -1
    high: 1
    max_rate: 30
    start_from: angle
    backup: 0
vehicle: ros
policy:
  file: recurrent.onnx
  provider: cpu
  period: 0.04
  inputs:
    - {term: angle, slice: [0, 1], subtract: 0.1, scale: 2, clip: [-1, 1]}
  output: {order: [0], scale: 0.5, offset: 0.1}
