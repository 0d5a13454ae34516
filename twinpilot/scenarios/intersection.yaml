# highway-env's crossroads: a left turn onto the major road, within 13 seconds.
extends: merge

domain:
  road: intersection
  actions: [slower, keep, faster]
  speeds: [0, 4.5, 9]  # m/s
  margin: 2.6   # m; drivers who turn run wide
  horizon: 12  # s
  # What its drivers mostly do. They can do 6 m/s² either way.
  traffic: {acceleration: 2, braking: 4, response: 0}
  traffic_speeds: [7, 10]
  practice_density: 1.1

policy: intersection.onnx

sim:
  env: intersection-v0
