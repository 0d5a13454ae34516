# A skid-steered ArduPilot Rover in Guided, with a ring of ranges.
extends: rover

domain:
  max_speed: 1
  max_reverse: 0.3
  max_turn_rate: 1.5
  acceleration: 1.5
  braking: 1.5
  turn_acceleration: 5
  margin: 0.1
  scan: {beams: 72, fov: 6.283, range: 10, mount: [0, 0, 0]}
  places: {}

vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14551
  command_timeout: 1  # s; at least GUID_TIMEOUT, and 3 on a firmware that lacks it

gate:
  actuation_delay: 0.15
