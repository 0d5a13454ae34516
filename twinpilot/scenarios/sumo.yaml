# The motorway's car among SUMO's drivers. For a network of your own, set domain.road, domain.route
# and sim.routes.
extends: motorway

vehicle: sumo
