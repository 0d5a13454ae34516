"""Makes missions of the flight plans that QGroundControl saves."""
