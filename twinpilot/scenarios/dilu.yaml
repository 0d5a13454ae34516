# The protocol of DiLu (Wen et al., ICLR 2024): dense traffic that starts too close and brakes hard.
# Its two harder rows have domain.lanes 5, and sim.config.vehicles_density 2.5 and 3.
extends: highway

domain:
  lanes: 4
  speeds: [5, 8.375, 11.75, 15.125, 18.5, 21.875, 25.25, 28.625, 32]  # m/s

sim:
  env: highway-v0
  config:
    vehicles_count: 50
    vehicles_density: 2.0
    ego_spacing: 4
    duration: 30  # s

planner:
  steps: 2  # a new plan comes on nearly every tick, and each step is dear to verify in a jam
