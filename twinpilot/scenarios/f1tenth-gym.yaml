# The car of f1tenth_gym_ros, which has no joystick and no mux, and never drops a command.
extends: racecar

domain:
  places: {}
  scan: {range: 30, mount: [0, 0, 0]}

vehicle:
  name: ros
  command: ackermann
  topics: {odom: ego_racecar/odom}
