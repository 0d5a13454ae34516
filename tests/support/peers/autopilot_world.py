"""One of the simulator's worlds round the test autopilot's vehicle, for ranges and contact.

Here x is east, y is north, and angles run anticlockwise from east, as in the scenario.
"""

import math

import numpy as np

from twinpilot.domains.navigation.model.geometry import Fan, cast, distances
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.sim.bullet.world import movers_at
from twinpilot.sim.bullet.worlds import Worlds

BEAMS, NOISE_M = 72, 0.01


class Surroundings:
    """A seed gives the same world as in the simulator. `closest_m` is the least gap so far."""

    def __init__(self, domain, sim, seed, open_field):
        for_world, self._rng = np.random.default_rng(seed).spawn(2)
        world = Worlds(BulletSettings.model_validate(sim), domain).make(0, for_world)
        if open_field:
            world = world._replace(cylinders=world.cylinders[:0], boxes=world.boxes[:0])
        self.start, self.goal, self._movers = world.start, world.goal, world.movers
        self.scenery = {"cylinders": world.cylinders, "boxes": world.boxes}
        self._body, self.closest_m = domain, 2.0
        self._radius_m = math.hypot(domain.length, domain.width) / 2
        if domain.body == "uav":
            self._radius_m = max(domain.length, domain.width) / 2
        self.move((*self.start[:2], 0.0), self.start[2], 0.0)

    def move(self, place, yaw, time_s):
        """`place` is the middle of the body's underside."""
        self._place, self._yaw, self._cylinders = place, yaw, self.scenery["cylinders"]
        if len(self._movers):
            self._cylinders = np.concatenate([self._cylinders, movers_at(self._movers, time_s)])
        self._gaps_m = self._gaps_from(*place[:2])
        near = self._prisms_within(self._radius_m + self.closest_m)
        beside = [i for i in near if self._is_beside(*self._span_m(i))]
        if beside:
            self.closest_m = max(min(self.closest_m, self._gap_m(beside)), 0.0)

    def ring_m(self, reach_m):
        """The ranges clockwise from the nose; infinite where there is no return."""
        ranges_m, step = np.empty(BEAMS), math.tau / BEAMS
        fan = Fan(*self._place[:2], self._yaw + step, step, reach_m)
        half_m = max(self._body.scan.height, self._body.height) / 2
        slab_m = self._middle_m - half_m, self._middle_m + half_m
        cast(self._cylinders, self.scenery["boxes"], fan, *slab_m, ranges_m)
        return ranges_m[::-1] + self._rng.normal(0, NOISE_M, BEAMS)

    @property
    def vertical_m(self):
        """The ranges down and up, from the body's middle."""
        middle_m = self._middle_m
        spans = [self._span_m(i) for i in self._prisms_within(self._radius_m + self._body.margin)]
        down_m = min([middle_m, *(middle_m - top for _, top in spans if top <= middle_m)])
        up_m = min([math.inf, *(low - middle_m for low, _ in spans if low >= middle_m)])
        return max(down_m + self._rng.normal(0, NOISE_M), 0.0), up_m

    @property
    def _middle_m(self):
        return self._place[2] + self._body.height / 2

    def _gaps_from(self, x, y):
        return distances(self._cylinders, self.scenery["boxes"], x, y)

    def _prisms_within(self, distance_m):
        return (self._gaps_m < distance_m).nonzero()[0].tolist()

    def _span_m(self, prism):
        count = len(self._cylinders)
        row = self._cylinders[prism] if prism < count else self.scenery["boxes"][prism - count]
        return row[-2:].tolist()

    def _is_beside(self, bottom_m, top_m):
        return bottom_m < self._place[2] + self._body.height and top_m > self._place[2]

    def _gap_m(self, prisms):
        """A drone is a disc. A rover is eight points of its outline."""
        if self._body.body == "uav":
            return self._gaps_m[prisms].min() - self._radius_m
        middle, nose = complex(*self._place[:2]), complex(math.cos(self._yaw), math.sin(self._yaw))
        points = [
            middle + nose * complex(along * self._body.length, across * self._body.width)
            for along in (-0.5, 0, 0.5)
            for across in (-0.5, 0, 0.5)
            if along or across
        ]
        return min(self._gaps_from(each.real, each.imag)[prisms].min() for each in points)
