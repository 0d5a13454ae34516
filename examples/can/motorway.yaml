# yaml-language-server: $schema=../../twinpilot/scenarios/scenario.schema.json
# The motorway's car, driven by wire over CAN. Its odometry and tracks come from ROS.
#   twinpilot doctor examples/can/motorway.yaml
extends: motorway

vehicle:
  name: can
  dbc: motorway.dbc
  interface: socketcan
  channel: can0
  wheelbase: 2.7         # m
  command_timeout: 0.15  # s after the last frame at which the drive unit brakes

  send:
    DRIVE_COMMAND:
      signals:
        Speed: {value: forward_mps, scale: 3.6}  # km/h
        Request: Drive                           # a name in the DBC's value table
      counter: Counter
      checksum: {signal: Checksum, algorithm: toyota}
    STEER_COMMAND:
      signals:
        Angle: {value: steering, scale: -57.29578}  # degrees, and right is positive
      counter: Counter
      checksum: {signal: Checksum, algorithm: crc8_j1850}

  watch:
    DRIVE_STATUS:
      counter: Counter
      checksum: {signal: Checksum, algorithm: crc8_j1850}
    DRIVER:
      counter: Counter
      checksum: {signal: Checksum, algorithm: toyota}

  takeover:
    brake: DRIVER.Brake
    steering: {signal: DRIVER.Stick, above: 20}
  confirm: {signal: DRIVE_STATUS.Mode, equals: Computer}
  manual: {signal: DRIVER.WantedSpeed, scale: 0.27778}  # to m/s
