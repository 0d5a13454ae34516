format_version: 1
scenario: frozenlake
seeds: [11, 5, 8, 3]
set: {sim.size: 8}
gain_over: alone
columns: [successes, success_%, planned_%, return, gain]
tables:
  crossed:
    vary:
      sim.p: [0.8, 0.9]
      parts:
        alone: {planner.proposer: none}
        planned: {}
  at random:
    set: {policy: random, planner.proposer: none}
    gain_over: previous
    vary:
      gate.enabled: [false, true]
