# A drone that sees by one depth camera, in pybullet. Every arm is behind the gate.
scenario: uav-depth
episodes: 100
set:
  sim.time_limit: 60
  domain.places: {}  # each has a clearing, and obstacles should be spread evenly
columns: [success_%, crashes, speed_mps, overridden_%]
tables:
  with the planner:
    vary:
      sim.world: [forest, traps]
      policy: {shipped: {}, straight: {policy: straight}}
  in the forest with no planner:
    set: {planner.proposer: none, sim.time_limit: 30}
    vary:
      policy:
        shipped: {}
        # Every pixel reads 10 m for the policy, and the gate still has the true image.
        blindfolded: {policy.inputs: {depth: [{term: depth, limit: [10, 10]}]}}
  the gate alone:  # a fall ends as a crash
    set:
      planner.proposer: none
      sim.task: open
      sim.time_limit: 20
      domain.fence: {polygon: [[-1.5, -1], [3, -5], [27.5, -5], [27.5, 5], [3, 5], [-1.5, 1]]}
    columns: [crashes, breaches, distance_m, closest_cm]
    vary:
      policy: [random, hostile]
