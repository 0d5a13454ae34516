# A quadrotor with a ring of ranges, and one each up and down. It starts on the ground.
extends: rover

domain:
  body: uav

policy: uav.onnx

gate:
  actuation_delay: 0.15  # the autopilot has to tilt before anything changes
