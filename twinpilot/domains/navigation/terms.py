"""Named inputs for a policy that was trained elsewhere."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.navigation.features import Features, aim_of
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN, TILT, VELOCITY
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.domain import Computed, FeatureSet
from twinpilot.runtime.types import FloatArray, Readings, Situation


class _GoalInBodyFrame:
    shape = (3,)

    def fill(self, situation: Situation, out: Features) -> None:
        out[...] = aim_of(situation)


def terms(scan: ScanSettings) -> dict[str, FeatureSet]:
    return {
        "ranges": Computed((scan.beams,), lambda readings: resampled(readings, scan)),
        "speed": Computed((1,), lambda readings: readings[VELOCITY][0]),
        "body_velocity": Computed((3,), lambda readings: readings[VELOCITY][:3]),
        "yaw_rate": Computed((1,), lambda readings: readings[VELOCITY][3]),
        "gravity": Computed((3,), _gravity),
        "body_goal": _GoalInBodyFrame(),
    }


def resampled(readings: Readings, scan: ScanSettings) -> FloatArray:
    """The scan on the scenario's own beams, anticlockwise about the body's heading.

    Each takes the nearest real beam. No return is `scan.range`; unknown and too close are zero.
    """
    ranges, (first, step, nearest_m, farthest_m) = readings[SCAN], readings[GEOMETRY]
    bearings = scan.angles[0] + scan.angles[1] * np.arange(scan.beams)
    angles = (bearings - scan.mount[2]) * (-1 if scan.upside_down else 1)
    beams = (((angles - first) / step + 0.5) % (math.tau / abs(step))).astype(int)
    picked = ranges[np.minimum(beams, len(ranges) - 1)]
    known = (beams < len(ranges)) & (picked >= nearest_m)
    return np.where(known, np.minimum(picked, min(farthest_m, scan.range)), 0.0)


def _gravity(readings: Readings) -> tuple[float, float, float]:
    """The unit vector that points down, in the body's frame."""
    roll, pitch = readings[TILT].tolist()
    return math.sin(pitch), -math.sin(roll) * math.cos(pitch), -math.cos(roll) * math.cos(pitch)
