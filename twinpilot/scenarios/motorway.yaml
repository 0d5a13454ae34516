# A real car on a straight road of three 4 m lanes. Extend this for a car on ROS or CAN, or for SUMO.
format_version: 1

domain:
  name: highway
  envelope: rss
  actions: [left, keep, right, faster, slower, brake]
  speeds: [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]  # m/s
  period: 0.2        # s
  acceleration: 2.5  # m/s², at most
  braking: 6         # m/s², at least
  grip: 4            # m/s² sideways, at most
  margin: 2          # m between bumpers, and a quarter of it at the sides
  horizon: 30        # s, so that it does not rest in the way of anyone in sight
  traffic_speeds: [21, 33]

vehicle: highway-env

policy: motorway.onnx

planner:
  proposer: policy
  delay: 0.2  # s from request to plan, under the stepped clock
  horizon: 30
  steps: 5
  rollouts: 450

gate:
  predictor: shipped
  veto_margin: 0.02

training:
  discount: 0.99
