# The same drone on an autopilot. It must keep opening, unchanged.
extends: navigation.yaml
faults: []
vehicle:
  name: mavlink
  url: udpin://127.0.0.1:14540
  system: 1
  component: 191
  ranger: 196
  signing: false
  command_timeout: 1
  handover: 2
  jump: 0.3
  ranges: vehicle
