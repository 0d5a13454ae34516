# The car of f1tenth_gym_ros, which has no joystick and no mux, and never drops a command.
extends: racecar

domain:
  places: {}
  scan: {range: 30, mount: [0.275, 0, 0]}  # scan_distance_to_base_link, in the bridge's sim.yaml

vehicle:
  name: ros
  command: ackermann
  watchdog: true
  command_timeout: 0.3  # s within which the watchdog's stop comes
  topics: {odom: ego_racecar/odom}
