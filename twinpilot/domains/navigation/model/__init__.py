"""The body, its motion, and the geometry of the world round it."""
