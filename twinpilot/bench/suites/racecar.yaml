# What policy and planner buy in pybullet. Every arm is behind the gate.
scenario: racecar
episodes: 100
set:
  sim.time_limit: 60
  domain.places: {}  # each has a clearing, and obstacles should be spread evenly
columns: [success_%, crashes, struck, speed_mps, overridden_%]
tables:
  racecar:
    vary:
      sim.world: [forest, traps]
      parts:
        straight: {policy: straight, planner.proposer: none}
        policy: {planner.proposer: none}
        policy, planner: {}
  with the planner:
    vary:
      sim.world: [crowd]
