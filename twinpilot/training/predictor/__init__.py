"""Training the collision predictor on records."""
