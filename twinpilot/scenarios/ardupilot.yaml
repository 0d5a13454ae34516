# An ArduCopter multirotor in Guided, with a ring of ranges and one each up and down.
extends: uav

domain:
  max_speed: 1.5
  max_climb: 0.7
  max_turn_rate: 0.2  # an autopilot does not turn a stale velocity with the body
  acceleration: 2
  braking: 2
  places: {}

vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14551
  command_timeout: 1  # s; at least GUID_TIMEOUT, which comes as 3
