# Every key of format version 1. This file must keep opening, unchanged.
format_version: 1
domain:
  name: highway
  lanes: 4
  speeds: [15, 20, 25, 30]
  period: 1.0
  traffic_speeds: [21, 24]
  horizon: 12
  margin: 0.5
  practice_density: 1.0
vehicle:
  name: highway-env
sim:
  env: highway-fast-v0
  config:
    duration: 8
policy:
  file: policy.onnx
pilot:
  triggers: {uncertainty: 0.2, release: 0.6, overrides: 1, no_progress: 5}
  guidance: {strength: 4, lifetime: 5, recovery: 3}
  commit_plans: true
  plan_timeout: 3
planner:
  proposer: uniform
  delay: 1.0
  timeout: 10
  steps: 5
  horizon: 16
  rollouts: 2400
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  adapter: null
  threads: 1
gate:
  enabled: true
  proposal_timeout: 0.15
  state_timeout: 0.15
  actuation_delay: 0.0
  command_timeout: 0.0
