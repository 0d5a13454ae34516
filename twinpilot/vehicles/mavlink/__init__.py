"""PX4 and ArduPilot over MAVLink. All I/O is in `transport`, and the rest is given the time."""

from twinpilot.vehicles.mavlink.vehicle import MavlinkVehicle

__all__ = ["MavlinkVehicle"]
