# Eight rovers change places across a circle, with no link between them. Each counts as an episode.
scenario: rover
episodes: 20
set:
  sim.world: circle
  sim.fleet: 8
  sim.time_limit: 60
columns: [success_%, crashes, struck, arrival_s, closest_cm, overridden_%]
vary:
  parts:
    straight: {policy: straight, planner.proposer: none}
    policy: {planner.proposer: none}
    policy, planner: {}
