# What the gate and the planner buy on the highway, and what the gate does for the worst of policies.
scenario: highway
gain_over: previous
tables:
  highway:
    vary:
      parts:
        always brake: {policy: backup, gate.enabled: false, planner.proposer: none}
        policy: {gate.enabled: false, planner.proposer: none}
        policy, gate: {planner.proposer: none}
        policy, gate, planner: {}
  a random policy:
    vary:
      parts:
        random: {policy: random, gate.enabled: false, planner.proposer: none}
        random, gate: {policy: random, planner.proposer: none}
