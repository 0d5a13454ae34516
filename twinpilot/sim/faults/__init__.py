"""Faults that a scenario asks for.

All act on the wires between the parts, so pilot and gate remain functions of their recorded inputs.
"""
