# The car of f1tenth_gym_ros, which has no joystick and no mux.
extends: racecar

domain:
  places: {}
  scan: {range: 30}

vehicle:
  name: ros
  command: ackermann
  topics: {odom: /ego_racecar/odom}
