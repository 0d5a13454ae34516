"""This package has the simulators that can stand in for a vehicle."""
