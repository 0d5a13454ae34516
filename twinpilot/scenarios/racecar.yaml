# An F1TENTH-sized car with a 270° lidar.
extends: rover

domain:
  body: racecar

policy: racecar.onnx
