# highway-env's roundabout: in from the south and out to the north, within 11 seconds.
extends: merge

domain:
  road: roundabout
  speeds: [0, 8, 16]  # m/s
  margin: 1.6  # m
  # What its drivers mostly do, which is to hold their speed. They can speed up at 3 m/s².
  traffic: {acceleration: 1, response: 0}
  traffic_speeds: [13, 19]

policy: roundabout.onnx

sim:
  env: roundabout-v0
