# A drone that is flown by thrust and body rates. Every arm is behind the gate.
scenario: uav-rates
episodes: 100
set:
  sim.time_limit: 60
  domain.places: {}  # each has a clearing, and obstacles should be spread evenly
columns: [success_%, crashes, speed_mps, overridden_%]
tables:
  forest:
    vary:
      parts:
        uav, same limits:
          scenario: uav
          domain.max_speed: 4.5
          domain.acceleration: 6
          domain.braking: 7
          policy.output.scale: [1.2857, 1.2857, 1, 1]  # from the 3.5 m/s that it was trained for
        straight, planner: {policy: straight}
        policy, planner: {}
  stress:  # a fall counts as a crash
    set:
      planner.proposer: none
      sim.task: open
      sim.time_limit: 20
      # Close round the start, so that the fence is met as well as the trees.
      domain.fence: {polygon: [[-1.5, -1], [3, -5], [27.5, -5], [27.5, 5], [3, 5], [-1.5, 1]]}
    columns: [crashes, breaches, distance_m, closest_cm]
    vary:
      policy: [random, hostile]
