# A car on a CAN bus. It must keep opening, unchanged.
extends: ros.yaml
vehicle:
  name: can
  dbc: car.dbc
  interface: virtual
  channel: sample
  command_timeout: 0.15
  send:
    DRIVE_COMMAND:
      signals:
        Speed: {value: forward_mps, scale: 3.6}
        Request: Drive
      counter: Counter
      checksum: {signal: Checksum, algorithm: toyota}
    STEER_COMMAND:
      signals:
        Angle: {value: steering, scale: -57.29578}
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
  manual: {signal: DRIVER.WantedSpeed, scale: 0.27778}
