# A PX4 multirotor in Offboard, with a ring of ranges and a downward ranger.
extends: uav

domain:
  max_speed: 1.5
  max_climb: 0.7
  max_turn_rate: 1
  acceleration: 2
  braking: 1.4
  response: 0.4
  climb_acceleration: 1
  holds_course: true
  headroom: 2
  places: {}

vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14540
  command_timeout: 1  # s; at least COM_OF_LOSS_T

gate:
  actuation_delay: 0.3
