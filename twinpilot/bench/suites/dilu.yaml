# DiLu's protocol (Wen et al., 2024), on the seeds in its source. Nothing may be tuned on them.
scenario: dilu
seeds: [5838, 2421, 7294, 9650, 4176, 6382, 8765, 1348, 4213, 2572, 5678, 8587, 512, 7523, 6321, 5214, 31]
columns: [successes, success_%, speed_mps, overridden_%, planned_%]
vary:
  traffic:
    4 lanes, density 2: {}
    5 lanes, density 2.5: {domain.lanes: 5, sim.config.vehicles_density: 2.5}
    5 lanes, density 3: {domain.lanes: 5, sim.config.vehicles_density: 3.0}
