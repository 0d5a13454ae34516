# An F1TENTH car under f1tenth_system. It drives only while the joystick's RB is held.
extends: racecar

domain:
  max_speed: 2  # m/s, for first runs
  max_steering: 0.26  # the stock vesc.yaml clips the servo at 0.313 left and 0.263 right
  places: {}

vehicle:
  name: ros
  command: ackermann
  command_timeout: 1.0  # s; the VESC's own timeout, since the mux sends no stop
  odometry_wheelbase: 0.25  # m; the stock vesc.yaml's, by which the car seems to turn 32 % too far
  takeover: teleop      # the mux prefers it, and the joystick is silent there only under RB
  deadman: {topic: joy, button: 5}  # or a dead joystick node would pass for RB
