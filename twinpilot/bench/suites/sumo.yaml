# The motorway's car among SUMO's drivers, beside SUMO's own driver in the same car.
scenario: sumo
episodes: 20
columns: [successes, crashes, struck, speed_mps, overridden_%]
vary:
  driver:
    SUMO's: {sim.driver: sumo, policy: backup, gate.enabled: false, planner.proposer: none}
    rules, gate: {policy: rules, planner.proposer: none}
    random, gate: {policy: random, planner.proposer: none}
    policy, gate, planner: {}
