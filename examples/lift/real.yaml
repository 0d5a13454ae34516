# The same lift as a real vehicle. Type `engage`, then `goal 0 0 9`, or a mission and `confirm`.
extends: lift.yaml
vehicle: {name: real_lift, real: true, command_timeout: 0.5}
policy: backup  # it stands still until there is a plan
