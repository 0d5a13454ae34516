# A PX4 multirotor in Offboard, flown by thrust and body rates. It is engaged in a hover.
# The lags, the drag and the delay are those of stock firmware in its own simulator.
extends: uav-rates

domain:
  max_speed: 3
  max_turn_rate: 0.5
  turn_acceleration: 1.3
  acceleration: 4
  braking: 4
  response: 0.5
  margin: 0.2
  headroom: 2  # m that have to be clear over the place of take-off
  places: {}
  rates:
    max_thrust: 16
    max_tilt: 0.7
    rate_acceleration: 30
    rate_lag: 0.055
    thrust_lag: 0.055
    drag: 1  # which is a lot; a real drone has about 0.2

vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14540
  command_timeout: 0.2  # s; at least COM_OF_LOSS_T, which comes as 1

mission:
  skills:  # the autopilot triggers its camera, which TRIG_MODE has to turn on
    photo: {mavlink: DO_DIGICAM_CONTROL, params: [0, 0, 0, 0, 1]}

gate:
  actuation_delay: 0.04
