"""This package reads an operator's words as a mission."""
