# A skid-steered ArduPilot Rover in Guided, with a ring of ranges, and stock firmware's limits.
extends: rover

domain:
  max_speed: 1
  max_reverse: 0.3
  max_turn_rate: 1.5
  acceleration: 1
  braking: 1
  turn_acceleration: 2
  margin: 0.1
  scan: {beams: 72, fov: 6.283, range: 10, mount: [0, 0, 0]}
  places: {}

vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14551
  command_timeout: 3  # s; fixed in Rover 4.6, and GUID_TIMEOUT where there is one

mission:
  skills:  # the autopilot triggers its camera, which CAM1_TYPE has to turn on
    photo: {mavlink: DO_DIGICAM_CONTROL, params: [0, 0, 0, 0, 1]}

gate:
  actuation_delay: 0.25
