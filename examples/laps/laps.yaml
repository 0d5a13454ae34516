# yaml-language-server: $schema=../../twinpilot/scenarios/scenario.schema.json
# The race car laps a track, driven by the policy from train.py:
#   twinpilot run examples/laps/laps.yaml --set policy=racer.onnx --set sim.world=track.yaml
extends: racecar

domain:
  needs_goal: false

sim:
  task: laps
  laps: 20

policy:
  inputs:
    - {term: ranges, pool: 108}  # the nearest return in each 10 of the lidar's 1,080 beams
    - speed
  output:  # from the network's -1 to 1, as in train.py
    order: [speed, steering]
    scale: [1.75, 0.4]
    offset: [2.25, 0]

planner:
  proposer: none
