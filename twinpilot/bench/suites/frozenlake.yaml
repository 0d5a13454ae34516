# A policy that knows small firm lakes, on others. The suite lake-rivals has the same maps.
scenario: frozenlake
columns: [success_%, crashes, asked_%, planned_%]
vary:
  lake:
    6x6: {}
    12x12: {sim.size: 12}
    24x24: {sim.size: 24}
    8x8 slippery: {sim.size: 8, sim.p: 0.9, domain.slippery: true}
  parts:
    policy: {gate.enabled: false, planner.proposer: none}
    policy, gate: {planner.proposer: none}
    policy, gate, planner: {}
