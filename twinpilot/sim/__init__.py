"""Simulators as vehicles."""
