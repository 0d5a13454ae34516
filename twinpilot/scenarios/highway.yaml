# Three lanes of highway-env traffic, 30 seconds an episode.
format_version: 1

domain:
  name: highway
  lanes: 3
  speeds: [20, 25, 30]  # m/s
  period: 1.0           # s

vehicle: highway-env
sim:
  env: highway-fast-v0

policy: highway.onnx

planner:
  proposer: lm
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  adapter: highway.lora.gguf
  delay: 1.0  # s from request to plan, under the stepped clock

gate:
  enabled: true
  predictor: shipped
  veto_margin: 0.05
