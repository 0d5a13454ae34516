"""highway-env's driver, for its intersection alone."""

from __future__ import annotations

from highway_env.vehicle.behavior import IDMVehicle


class JunctionDriver(IDMVehicle):  # type: ignore[misc]
    """The intersection changes its drivers' class, which would change every other road's too."""
