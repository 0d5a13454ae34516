# uav-rates in forests, on rotorpy's dynamics, and lighter or heavier than it believes.
scenario: uav-rates
episodes: 25
set:
  sim.dynamics: rotorpy
  sim.time_limit: 60
  domain.places: {}  # each has a clearing, and obstacles should be spread evenly
columns: [success_%, crashes, speed_mps, overridden_%]
tables:
  rotorpy:
    vary:
      sim.mass_error: [-0.15, 0.15]
