"""Random mission programs."""

import math

from twinpilot.missions.program import (
    Ban,
    Do,
    Go,
    If,
    Land,
    Program,
    Repeat,
    Resume,
    Wait,
    Whenever,
)
from twinpilot.runtime.types import Condition, Mission

NUMBERS = (0.5, 1.0, 2.25, 10.0, 100.0)


class Author:
    """A `careful` one writes short loops, and no landing or resuming out of place."""

    def __init__(self, rng, names, *, careful=False):
        self.rng, self.names, self.careful = rng, names, careful

    def program(self):
        rng = self.rng
        limits = Mission(
            avoid=self.places(0, 0, 0, 1, 2),
            max_speed_mps=self.number(math.inf),
            lane=rng.choice(["", "left"]),
            within=self.places(0, 1, 2),
            max_height_m=self.number(math.inf),
            min_height_m=self.number(0.0),
        )
        bans = [(*self.places(1), rng.choice(["until", "after"]), *self.places(1)) for _ in "123"]
        conditions = dict.fromkeys(self.condition() for _ in range(rng.randrange(3)))
        endings = [(), (Land(),), (Resume(),), (Resume(),)]
        handlers = [Whenever(each, self.block(0) + rng.choice(endings)) for each in conditions]
        bans = tuple(Ban(*each) for each in bans[: rng.randrange(4)])
        return Program(self.block(2), limits, bans, tuple(handlers))

    def block(self, depth):
        steps = ()
        for _ in range(self.rng.randint(1, 2 if self.careful else 3)):
            steps += (self.step(depth),)
            if self.rng.random() < 0.2:
                steps += (If(None, (self.step(0),), (self.step(0),) * self.rng.randrange(2)),)
        return steps

    def step(self, depth):
        rng = self.rng
        kinds = [
            lambda: self.go(()),
            lambda: self.go(()),
            lambda: Do(rng.choice(self.names.skills)),
            lambda: Wait(rng.choice(NUMBERS)),
            lambda: Wait(self.number(math.inf), self.condition()),
        ]
        outer = [
            lambda: self.go(self.block(depth - 1)),
            lambda: Repeat(self.block(depth - 1), rng.choice([2, 3 if self.careful else None])),
            lambda: Repeat(self.block(depth - 1), until=self.condition()),
            lambda: If(self.condition(), self.block(depth - 1), self.block(0) * rng.randrange(2)),
        ]
        return rng.choice(kinds + outer * bool(depth) + [Land, Resume] * (not self.careful))()

    def go(self, at_each):
        rng = self.rng
        return Go(
            self.places(1, 1, 2, 3),
            rng.choice(["listed", "any", "either"]),
            self.number(None),
            rng.choice([None, 0.0, 45.0, 359.5]),
            self.number(math.inf),
            self.places(0, 0, 0, 1, 2),
            rng.choice(["", *self.names.policies]),
            at_each,
        )

    def places(self, *counts):
        return tuple(self.rng.sample(self.names.places, self.rng.choice(counts)))

    def number(self, usual):
        return self.rng.choice([usual, self.rng.choice(NUMBERS)])

    def condition(self):
        return Condition(self.rng.choice(self.names.events), self.rng.random() < 0.7)
