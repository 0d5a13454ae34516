# highway-env's roundabout: in from the south and out to the north, within 11 seconds.
extends: merge

domain:
  road: roundabout
  speeds: [0, 8, 16]  # m/s
  traffic_speeds: [13, 19]

sim:
  env: roundabout-v0
