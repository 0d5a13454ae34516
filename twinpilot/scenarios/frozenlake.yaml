# Gymnasium's FrozenLake, on a new map in every episode. The policy knows firm 6x6 lakes only.
#   larger lakes:  --set sim.size=12
#   slippery ice:  --set domain.slippery=true --set sim.size=8 --set sim.p=0.9
format_version: 1

domain:
  name: grid
  slippery: false

vehicle: frozenlake
sim:
  size: 6
  p: 0.8  # the share of cells that are frozen
  max_steps: 200

policy: frozenlake.onnx

pilot:
  triggers:
    no_progress: 0.2  # s: two ticks in a row on cells that it has been on before

planner:
  name: table
  proposer: uniform
  delay: 0.25  # s from request to plan, under the stepped clock: one tick
  # For planner.name=search.
  horizon: 64
  rollouts: 12800

gate:
  enabled: true
