"""Reads the manual, and stands in for its reader."""
