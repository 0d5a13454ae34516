"""Checks of each reading against those before, and of the vehicle against what is declared."""
