"""The command of a drone that is flown by thrust and body rates.

Thrust is collective, along the body's upward axis, and for each kilogram: `GRAVITY_MPS2` hovers.
Rates are in rad/s about the body's forward, leftward and upward axes, as in REP 103.
"""

from __future__ import annotations

from twinpilot.runtime.types import Action, Setpoint

GRAVITY_MPS2 = 9.81
NAMES = ("thrust", "roll_rate", "pitch_rate", "yaw_rate")
HOVER: Action = (GRAVITY_MPS2, 0.0, 0.0, 0.0)

HOLD: Setpoint = (*HOVER, 1.0)
"""Asks for the autopilot's own hold, since with no state no thrust and rates can level a drone."""
