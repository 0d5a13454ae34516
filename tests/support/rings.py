"""Scans of a ring of beams that are written out by hand, and a scene monitor to show them to."""

import cmath
import math

import numpy as np

from twinpilot.domains import navigation
from twinpilot.domains.navigation.model.body import body_from
from twinpilot.domains.navigation.monitors.scan_match import ScanMatcher
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.domains.navigation.monitors.scene_monitor import SceneMonitor

SETTINGS = {body: navigation.build({"body": body}).settings for body in ("rover", "uav")}
BEAMS = 120
STEP_RAD = math.tau / BEAMS
NOISE_M = 0.001
BEHIND, RIGHT, AHEAD, LEFT = 1, 30, 60, 90  # beams


def ring(range_m):
    return np.full(BEAMS, float(range_m))


def only(beams, range_m=2.0, elsewhere_m=math.inf):
    ranges_m = ring(elsewhere_m)
    ranges_m[list(beams)] = range_m
    return ranges_m


NOTHING = ring(math.inf)


def sample(
    ranges_m, seconds=0.0, x=0.0, y=0.0, z=0.0, yaw=0.0, velocity=(0, 0, 0, 0), step=STEP_RAD
):
    """Places count from the start, along the body's axes there, which are not the odometry's."""
    place = 10 + 20j + complex(x, y) * cmath.rect(1, 1)
    pose, geometry = [place.real, place.imag, 3 + z, 1 + yaw], [-math.pi, step, 0.1, 30.0]
    return Sample(pose, list(velocity), ranges_m.tobytes(), geometry, b"", 128 + seconds)


def matcher():
    return ScanMatcher(body_from(SETTINGS["uav"]), SETTINGS["uav"].scan)


class Monitored:
    """What is not in doubt is believed, as it is by the sensor monitor."""

    def __init__(self, first_m, body="rover", patience_s=0.3, **first):
        first = sample(first_m, **first)
        self._monitor = SceneMonitor(body_from(SETTINGS[body]), matcher(), patience_s, first)

    def doubt(self, *reading, steady=True, **place):
        now = sample(*reading, **place)
        doubt = self._monitor.doubt(now, steady=steady)
        if not doubt:
            self._monitor.believe(now)
        return doubt

    def driven(self, ranges_m, seconds, x):
        return self.doubt(ranges_m, seconds, x=x, velocity=(1, 0, 0, 0))

    def turned(self, ranges_m, yaw):
        return self.doubt(ranges_m, 1, yaw=yaw, velocity=(0, 0, 0, yaw))
