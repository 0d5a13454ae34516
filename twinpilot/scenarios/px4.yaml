# A PX4 multirotor in Offboard, with a ring of ranges. The limits are those of stock firmware.
extends: uav

domain:
  max_speed: 1.5
  max_climb: 0.7
  max_turn_rate: 1
  acceleration: 2
  climb_acceleration: 1
  braking: 1.4        # with `response` and the delay, a stop from top speed takes 1.4 m
  response: 0.4
  holds_course: true  # the autopilot does not turn a standing velocity with the body
  headroom: 2         # m that have to be clear over the place of take-off
  places: {}

vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14540
  command_timeout: 1  # s; at least COM_OF_LOSS_T

mission:
  skills:  # the autopilot triggers its camera, which TRIG_MODE has to turn on
    photo: {mavlink: DO_DIGICAM_CONTROL, params: [0, 0, 0, 0, 1]}

gate:
  actuation_delay: 0.3
