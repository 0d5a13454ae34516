# A random policy in a lift. The gate keeps it off the ends; the planner takes it to the top.
domain:
  name: lift
  shaft: 20
vehicle: lift
policy: random
pilot:
  triggers: {no_progress: 1}
planner:
  name: greedy
  proposer: uniform  # anything but none; this planner has no use for one
  delay: 0.5
  steps: 12
