# A random policy in a simulated lift. The gate keeps it off the ends of the shaft, and the
# planner takes it to its floor.
domain:
  name: lift
  shaft: 20
  floors: {lobby: 1, office: 9, roof: 18}
vehicle: lift
policy: random
pilot:
  triggers: {no_progress: 0.2}
planner:
  name: greedy
  proposer: uniform  # anything but none; this planner has no use for one
  delay: 0.4
  steps: 15
