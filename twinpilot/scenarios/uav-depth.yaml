# The quadrotor with no ring of ranges. It sees by one depth camera that looks ahead.
extends: uav

domain:
  camera: {width: 80, height: 48, fov: 1.52}  # 87° by 59°, like a RealSense D435
  scan: {source: depth, min_range: 0.2}
  surveyed: {centre: [0, 0], radius: 0.5}  # its pad, or it would look round before setting off

policy: uav-depth.onnx

training:
  teacher: uav
