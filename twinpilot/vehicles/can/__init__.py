"""A vehicle that is driven by wire over a CAN bus, as its DBC file describes."""

from twinpilot.vehicles.can.vehicle import CanVehicle

__all__ = ["CanVehicle"]
