# yaml-language-server: $schema=../twinpilot/scenarios/scenario.schema.json
# Any Gymnasium environment behind the gate, with no Python:
#   twinpilot run examples/pendulum.yaml --set policy=pendulum.onnx
domain:
  name: generic
  period: 0.05
  readings:
    observation: {size: 3}
  command:
    size: 1
    low: -2
    high: 2
    max_rate: 40  # N·m a second
    backup: 0

vehicle: gymnasium
sim:
  env: Pendulum-v1

policy: random
