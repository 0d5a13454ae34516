"""Preferences: soft rules on how to drive, as they are written, read and kept consistent."""
