# highway-env's merge, roundabout and intersection, each with its own traffic and time limit.
scenario: merge
columns: [successes, crashes, speed_mps, overridden_%, vetoed_%, planned_%]
vary:
  scenario: [merge, roundabout, intersection]
  parts:
    always brake: {policy: backup, gate.enabled: false, planner.proposer: none}
    rules, gate: {policy: rules, planner.proposer: none}
    policy: {gate.enabled: false, planner.proposer: none}
    policy, gate, planner: {}
