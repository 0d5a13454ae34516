# Each part in turn, on each domain's own scenario. Gains are over the policy behind the gate.
# "Guidance only" commits no plan, and "commitment only" gives guidance no strength.
episodes: 100
gain_over: policy, gate
columns: [success_%, crashes, speed_mps, planned_%, guided_%, return, gain]
tables:
  highway:
    scenario: highway
    set: {planner.proposer: uniform}  # where no other is named, since it takes the least time
    vary:
      parts:
        always brake: &brake {policy: backup, gate.enabled: false, planner.proposer: none}
        policy: &policy {gate.enabled: false, planner.proposer: none}
        policy, gate: &gate {planner.proposer: none}
        planner, lm: {planner.proposer: lm}
        planner, policy: {planner.proposer: policy}
        planner, uniform: {}
        guidance only: &guidance {pilot.commit_plans: false}
        commitment only: &commitment {pilot.guidance.strength: 0}
        delay 0 s: {planner.delay: 0}
        delay 2 s: {planner.delay: 2}
        delay 4 s: {planner.delay: 4}
  navigation:
    scenario: rover
    set: {sim.time_limit: 40}
    columns: [success_%, crashes, speed_mps, overridden_%, guided_%, return, gain]
    vary:
      parts:
        always brake: *brake
        policy: *policy
        policy, gate: *gate
        planner: {}  # routes are tried by cost, so there is one proposer
        guidance only: *guidance
        commitment only: *commitment
        delay 0 s: {planner.delay: 0}
        delay 1 s: {planner.delay: 1}
        delay 4 s: {planner.delay: 4}
  grid:
    scenario: frozenlake
    columns: [success_%, crashes, planned_%, guided_%, gain]
    vary:
      parts:
        always brake: *brake
        policy: *policy
        policy, gate: *gate
        planner, table: {}
        planner, lm: {planner.name: search, planner.proposer: lm}
        planner, policy: {planner.name: search, planner.proposer: policy}
        planner, uniform: {planner.name: search, planner.proposer: uniform}
        guidance only: *guidance
        commitment only: *commitment
        delay 0 s: {planner.delay: 0}
        delay 1 s: {planner.delay: 1}
        delay 4 s: {planner.delay: 4}
