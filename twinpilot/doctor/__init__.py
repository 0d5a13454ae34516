"""`twinpilot doctor`: whether this computer and this vehicle are ready for a scenario."""
