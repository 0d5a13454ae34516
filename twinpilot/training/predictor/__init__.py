"""This package trains the collision predictor on records."""
