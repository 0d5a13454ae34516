"""Navigation's readings for a body among a few obstacles, with no simulator."""

import math

import numpy as np

from twinpilot.domains import navigation
from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Situation

TIMING = Timing(0.08, 0.15)


def wall(x, y=0.0, length=20.0, yaw=math.pi / 2):
    """With its near face at x, when it stands across the x axis."""
    return (x + 0.05, y, yaw, length, 0.1, 0.0, 4.0)


def pole(x, y, radius=0.2):
    return (x, y, radius, 0.0, 4.0)


def mover(x, y, vx=0.0, vy=0.0, radius=0.3, spread_m=0.0, spread_mps=0.0, moves=1.0, erratic=0.0):
    return (x, y, vx, vy, radius, spread_m, spread_mps, moves, erratic)


def rows(*movers):
    return np.array(movers, float).reshape(-1, 9)


class Room:
    def __init__(self, body="rover", things=(), **settings):
        self.domain = navigation.build({"body": body, **settings})
        self.things, self.memory, self.now_s = list(things), self.domain.memory(), 0.0
        self.flies = body == "uav"

    def readings(self, x=0.0, y=0.0, yaw=0.0, z=None, speed=0.0, **changes):
        scan, z = self.domain.settings.scan, 1.2 * self.flies if z is None else z
        (first, step), ranges = scan.angles, np.empty(scan.beams)
        ahead, left, turned = scan.mount
        sensor = (
            x + ahead * math.cos(yaw) - left * math.sin(yaw),
            y + ahead * math.sin(yaw) + left * math.cos(yaw),
        )
        parts = [np.reshape([t for t in self.things if len(t) == n], (-1, n)) for n in (5, 7)]
        cast(*parts, Fan(*sensor, yaw + turned + first, step, scan.range), z, z + 0.1, ranges)
        observation = {"pose": (x, y, z, yaw), "velocity": (speed, 0, 0, 0)}
        if scan.source == "scan":
            observation["scan"] = ranges[::-1] if scan.upside_down else ranges
        if self.flies and self.domain.settings.vertical_range:
            observation["vertical"] = (z + 0.06, math.inf)
        return self.domain.sensors.read(observation | changes)

    def at(self, *pose, goal=(), after_s=0.05, **changes):
        self.now_s += after_s
        readings = self.readings(*pose, **changes)
        setpoint = self.domain.envelope.holding(readings)
        self.situation = Situation(self.memory.recall(readings, self.now_s), setpoint, goal)
        return self

    def among(self, *movers):
        """Put these in place of whatever the tracker has found."""
        return self.reading(movers=rows(*movers))

    def reading(self, **changes):
        self.situation = self.situation._replace(readings={**self.situation.readings, **changes})
        return self

    def allows(self, *action, timing=TIMING):
        return self.risk(*action, timing=timing) == 0

    def risk(self, *action, timing=TIMING):
        risk = float(self.domain.envelope.risk(self.situation, action, timing))
        assert 0 <= risk <= 1
        return risk

    def sends(self, *action):
        return safest(self.domain.envelope, self.situation, action, TIMING)[0]

    def feature(self, name):
        out = np.zeros(self.domain.features[name].shape, np.float32)
        self.domain.features[name].fill(self.situation, out)
        return out
