"""A simulation that waits for goals, and is given them one after another as by an operator."""

import math
from contextlib import closing, contextmanager

import numpy as np

from support import events
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.run.episodes import Episode, begin, tick
from twinpilot.run.loop import Loop
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.site_frame import on_site, site_pose
from twinpilot.runtime.types import Command, GoalChange

SETTLING_TICKS = 10


class Errands:
    """`spoil` may change each tick's readings. `steps_m` has the size of each correction."""

    def __init__(self, simulator, loop, entries, seed):
        self.simulator, self.loop, self.entries = simulator, loop, entries
        self.episode = Episode(simulator, Journal("vehicle", entries.append), 0, seed)
        self.steps_m, self.spoil = [], lambda readings: {}
        begin(self.episode, loop, None)

    def tick(self):
        before = self.episode.readings = self.episode.readings | self.spoil(self.episode.readings)
        tick(self.episode, self.loop)
        after = self.episode.readings
        if step_m := math.dist(on_site(before, tuple(after["pose"]))[:2], site_pose(after)[:2]):
            self.steps_m.append(step_m)

    def serve(self, goal, most_s=60):
        """Give the goal's fate, once the vehicle has come to rest, and None if it has none."""
        self.loop.head_for(goal)
        self.since = len(self.entries)
        for _ in range(round(most_s / self.loop.domain.period_s)):
            told = len(self.entries)
            self.tick()
            if changes := events(self.entries[told:], "pilot", GoalChange):
                for _ in range(SETTLING_TICKS):
                    self.tick()
                return changes[0].fate
            if self.episode.done:
                break
        return None

    @property
    def commands(self):
        """Those since the last goal was given."""
        return events(self.entries[self.since :], "gate", Command)

    def error(self, goal):
        """Give how far the vehicle truly is from a goal, and from its heading."""
        truth = self.simulator.truth
        return math.dist(truth[:2], goal[:2]), abs(np.angle(np.exp(1j * (truth.yaw - goal[3]))))


@contextmanager
def errands(name, settings, seed=0):
    scenario, entries = load_scenario(name, settings | {"sim.task": "operator"}), []
    with (
        closing(build_simulator(scenario, build_domain(scenario), render=False)) as simulator,
        closing(Loop(scenario, first_seed=seed, listener=entries.append)) as loop,
    ):
        yield Errands(simulator, loop, entries, seed)
