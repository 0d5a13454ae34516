# yaml-language-server: $schema=../../twinpilot/scenarios/scenario.schema.json
# Up a ramp, off the motorway, across a major road and round a roundabout, among SUMO's drivers.
#   twinpilot run examples/sumo/town.yaml
# town.net.xml was made by:
#   netconvert -n town.nod.xml -e town.edg.xml -o town.net.xml --no-turnarounds
extends: sumo

domain:
  road: town.net.xml
  route: [ramp, to_harbour]

sim:
  routes: town.rou.xml
  time_limit: 240  # s
