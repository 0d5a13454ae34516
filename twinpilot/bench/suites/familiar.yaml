# Where the policy is at home, the planner should be asked little, and take over less.
episodes: 80
columns: [success_%, speed_mps, asked_%, planned_%]
vary:
  conditions:
    highway: {scenario: highway}
    rover: {scenario: rover, sim.time_limit: 60, domain.places: {}}
    racecar: {scenario: racecar, sim.time_limit: 60, domain.places: {}}
    uav: {scenario: uav, sim.time_limit: 60, domain.places: {}}
    frozenlake: {scenario: frozenlake}
