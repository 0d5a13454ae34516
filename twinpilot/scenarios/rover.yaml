# A differential-drive base with a 270° lidar: the BARN challenge's robot.
format_version: 1

domain:
  name: navigation
  body: rover
  places:  # for missions, in the simulator's arena; a scenario's own places replace them
    charger: [3, 4]
    pad A: [3, -4.5]
    water tank: [9, 4.5]
    crane: [13, 0]
    loading dock: [13, -5]
    north tower: [20, 5]
    pad B: [23, -4.5]
    main gate: [26, 1.5]

vehicle: pybullet
sim:
  world: forest
  delay: 0.06  # s from a command to the motors

policy: rover.onnx

mission:
  skills:
    photo: {simulated: photo}
  events:
    battery low: {when: battery < 0.3}

pilot:
  triggers:
    refresh: 1.0      # s; the route is planned anew as the map grows
    no_progress: 1.0  # s
    overrides: 6
    uncertainty: null

planner:
  name: routes
  proposer: uniform
  state_period: 0.2  # s between scans for the map
  delay: 0.25        # s from request to plan, under the stepped clock
  horizon: 50        # ticks that each route is rolled out for
  rollouts: 300      # ticks rolled out for one plan, at most

gate:
  actuation_delay: 0.08
  command_timeout: 0.15
  predictor: shipped
  veto_margin: 0.01
