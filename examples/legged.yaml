# yaml-language-server: $schema=../twinpilot/scenarios/scenario.schema.json
# A quadruped on its own ROS topics, laid out for MuJoCo Playground's Go1 joystick policy:
#   twinpilot policy import go1_policy.onnx --rate 50 --out go1.onnx
#   twinpilot run examples/legged.yaml --set policy=go1.onnx
#   ros2 service call /engage std_srvs/srv/Trigger
domain:
  name: generic
  period: 0.02
  readings:
    joint_position:  # the first reading sets the pace
      topic: joint_states
      type: sensor_msgs/JointState
      field: position
      names: &joints
        [FR_hip_joint, FR_thigh_joint, FR_calf_joint, FL_hip_joint, FL_thigh_joint, FL_calf_joint,
         RR_hip_joint, RR_thigh_joint, RR_calf_joint, RL_hip_joint, RL_thigh_joint, RL_calf_joint]
    joint_velocity: {topic: joint_states, type: sensor_msgs/JointState, field: velocity, names: *joints}
    orientation: {topic: imu, type: sensor_msgs/Imu, field: orientation, size: 4}
    gyro: {topic: imu, type: sensor_msgs/Imu, field: angular_velocity, size: 3}
    body_velocity: {topic: odom, type: nav_msgs/Odometry, field: twist.twist.linear, size: 3}
    joystick:
      topic: cmd_vel
      type: geometry_msgs/Twist
      field: [linear.x, linear.y, angular.z]
      size: 3
      max_age: 0.5
      default: 0  # a silent joystick means "stand"
  command:
    topic: joint_targets
    type: sensor_msgs/JointState
    field: position
    names: *joints
    # The standing pose, give or take 0.5 rad. Check these against your robot's own limits.
    low: [-0.4, 0.4, -2.3, -0.6, 0.4, -2.3, -0.4, 0.4, -2.3, -0.6, 0.4, -2.3]
    high: [0.6, 1.4, -1.3, 0.4, 1.4, -1.3, 0.6, 1.4, -1.3, 0.4, 1.4, -1.3]
    max_rate: 30  # rad/s
    start_from: joint_position
    backup: &standing [0.1, 0.9, -1.8, -0.1, 0.9, -1.8, 0.1, 0.9, -1.8, -0.1, 0.9, -1.8]

vehicle: ros

policy:
  file: go1.onnx
  inputs:
    - body_velocity
    - gyro
    - gravity
    - {term: joint_position, subtract: *standing}
    - joint_velocity
    - last_action
    - joystick
  output: {scale: 0.5, offset: *standing}
