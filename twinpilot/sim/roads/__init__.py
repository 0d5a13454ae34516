"""The simulators of roads: highway-env and SUMO."""
