# What the gate and the planner buy in traffic that the policy never trained on.
scenario: highway-dense
gain_over: previous
columns: [crashes, speed_mps, overridden_%, asked_%, uncertainty, return, gain]
vary:
  parts:
    always brake: {policy: backup, gate.enabled: false, planner.proposer: none}
    policy: {gate.enabled: false, planner.proposer: none}
    policy, gate: {planner.proposer: none}
    policy, gate, planner: {}
