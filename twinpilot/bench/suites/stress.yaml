# Navigation's gate alone, against policies that do not care or mean harm.
set:
  planner.proposer: none
  sim.task: open
  sim.time_limit: 20
  domain.places: {}  # each has a clearing, and obstacles should be spread evenly
  # Close round the start, so that the fence is met as well as the trees.
  domain.fence: {polygon: [[-1.5, -1], [3, -5], [27.5, -5], [27.5, 5], [3, 5], [-1.5, 1]]}
columns: [crashes, crash_%, breaches, distance_m, closest_cm]
vary:
  scenario: [rover, racecar, uav]
  policy: [random, hostile]
