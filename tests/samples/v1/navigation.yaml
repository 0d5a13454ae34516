# A simulated drone, with missions, guidance, faults and training. It must keep opening, unchanged.
format_version: 1
domain:
  name: navigation
  body: uav
  period: 0.05
  max_speed: 2
  scan: {source: scan, beams: 36, fov: 6.283, range: 8, min_range: 0.1, mount: [0, 0, 0]}
  margin: 0.15
  stuck_after: 0.3
  fence: {box: [[-10, -10], [30, 10]]}
  no_go:
    pond: {centre: [6, 6], radius: 1}
    shed: {polygon: [[8, -8], [10, -8], [9, -6]]}
  surveyed: {centre: [0, 0], radius: 2}
  height_band: [0.4, 3]
  cruise_height: 0.7
  places: {mast: [1, 0, 0.7], pad B: [2, 0], crane: [5, 3]}
  keep_clear: 1
vehicle: pybullet
sim: {world: empty, task: goal, start: [0, 0], heading: 0, goal: pad B, time_limit: 20, noise: 0.5}
policy: straight
pilot:
  triggers: {uncertainty: null, overrides: 6, no_progress: 1, refresh: 1}
  guidance:
    source: rules
    options:
      rules:
        - {when: [room_ahead < 1, room_left > 2], do: left, confidence: 0.5}
  give_up: 3
  stuck: 30
planner:
  name: routes
  options: {side: 20}
  proposer: uniform
  delay: 0.25
  timeout: 120
  state_period: 0.2
  horizon: 20
  rollouts: 60
mission: {say: go mast; go pad B; avoid crane; max 1.5 m/s, model: null, confidence: 0.75}
gate: {actuation_delay: 0.08, command_timeout: 0.15, predictor: null, veto_margin: 0.005}
record: {part_mb: 0.05, keep_mb: null}
faults:
  - {part: sensors, kind: "off", start: 1.0, duration: 0.4}
  - {part: sensors, kind: biased, reading: pose, start: [1.5, 1.6], duration: 0.2, amount: [0.01, 0, 0, 0]}
  - {part: commands, kind: dropped, start: 2, duration: 0.1, amount: 1}
training:
  reward: {progress: 1, crash: -10, height: -1}
  aids: [gate, subgoals]
  guide: uniform
  fade: 0.4
  plans: 1000
  questions: 300
