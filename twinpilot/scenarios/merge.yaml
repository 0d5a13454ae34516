# highway-env's merge: two lanes, and a car that comes up a ramp. The car cannot go below 20 m/s.
format_version: 1

domain:
  name: highway
  envelope: rss
  road: merge
  horizon: 5  # s
  margin: 2   # m
  traffic: {braking: 6, response: 0.3}
  traffic_speeds: [18, 21]
  practice_density: 0.6

vehicle: highway-env
sim:
  env: merge-v0

policy: merge.onnx

planner:
  proposer: policy
  horizon: 8
  steps: 3
  rollouts: 400
  delay: 1.0  # s from request to plan, under the stepped clock

gate:
  predictor: shipped
  veto_margin: 0.02
