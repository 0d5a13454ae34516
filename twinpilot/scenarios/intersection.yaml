# highway-env's crossroads: a left turn onto the major road, within 13 seconds.
extends: merge

domain:
  road: intersection
  actions: [slower, keep, faster]
  speeds: [0, 4.5, 9]  # m/s
  traffic: {acceleration: 6}
  traffic_speeds: [7, 10]
  practice_density: 1.1

sim:
  env: intersection-v0
