"""Reads a scenario and builds the objects that every shell runs; and the in-process shell."""
