# An agile quadrotor with the uav's ranges, flown by thrust and body rates at 50 Hz.
extends: uav

domain:
  period: 0.02
  max_speed: 4.5
  acceleration: 6.0
  braking: 7.0       # m/s²; what the recovery controller leans for
  response: 0.35     # s that the tracking controller takes to follow a velocity
  stuck_after: 0.1   # s on doubtful readings, before the autopilot's own hold
  scan: {height: 1.0}  # m; the slice has to hold the leaning body
  rates:
    max_thrust: 18.0
    max_rate: 2.5    # rad/s; larger steps use up a small drone's rotors
    max_tilt: 1.0
    rate_acceleration: 60.0
    rate_lag: 0.05
    thrust_lag: 0.06
    drag: 0.2

sim:
  delay: 0.02
  command_timeout: 0.06

policy: uav-rates.onnx

training:
  teacher: coach

pilot:
  triggers:
    refresh: 0.4  # s; at this speed an older route runs into what was hidden

planner:
  state_period: 0.1
  horizon: 75
  rollouts: 450

gate:
  actuation_delay: 0.02
  proposal_timeout: 0.015  # s; under a period, so that the recovery answers every state
  state_timeout: 0.04
  command_timeout: 0.06
  predictor: null
