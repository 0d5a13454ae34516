"""Practice in copies of the scenario's own simulator, for a domain that offers no other."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.config.building import build_simulator
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.training_world import SIMULATOR_TERMS, Flags, TrainingStep
from twinpilot.runtime.types import Action, Readings, Setpoint, Situation
from twinpilot.runtime.vehicle import TIMEOUT, Simulator, Taskmaster, Transition

LONGEST_EPISODE_TICKS = 10_000  # a simulator need not have a time limit


class Use(NamedTuple):
    """Each has seeds of its own, above those that runs begin at and below the benchmarks'."""

    most_copies: int
    seeds: range


TRAINING = Use(32, range(100_000, 1_000_000))
VALIDATION = Use(128, range(10_000, 100_000))


class _Copy:
    """One simulator, and its episode as the pilot would see it."""

    situation: Situation

    def __init__(self, simulator: Simulator, domain: Domain) -> None:
        self._simulator, self._domain = simulator, domain
        self._taskmaster = simulator if isinstance(simulator, Taskmaster) else None

    def restart(self, seed: int) -> None:
        self.ticks, self._memory = 0, self._domain.memory()
        self._sense(self._simulator.reset(seed), ())

    def step(self, action: Action) -> Transition:
        setpoint = self._domain.envelope.setpoint(self.situation, action)
        after = self._simulator.step(setpoint)
        self.ticks += 1
        self._sense(after.readings, setpoint)
        return after

    def _sense(self, readings: Readings, setpoint: Setpoint) -> None:
        domain, goal = self._domain, self._taskmaster.goal if self._taskmaster else ()
        readings = self._memory.recall(readings, self.ticks * domain.period_s)
        self.situation = Situation(readings, setpoint or domain.envelope.holding(readings), goal)
        if goal and domain.goals is not None:
            self.situation = self.situation._replace(goal=domain.goals.aim(self.situation, ()))


class SimulatedTrainingWorld:
    """The simulators are stepped in turn. They are closed by `close`, or when this is collected."""

    def __init__(
        self,
        scenario: Scenario,
        domain: Domain,
        episodes: int,
        seed: int,
        starts: Sequence[Situation] = (),
        use: Use = TRAINING,
    ) -> None:
        _check(scenario, domain, starts)
        self.envelope = domain.envelope
        self._name, self._features = next(iter(domain.features.items()))
        self._seeds = _seeds(use.seeds, seed)
        with ExitStack() as opened:
            self._copies = [
                _Copy(opened.enter_context(closing(build_simulator(scenario, domain))), domain)
                for _ in range(min(episodes, use.most_copies))
            ]
            self.restart(np.ones(len(self._copies), np.bool_))
            self.close = weakref.finalize(self, opened.pop_all().close)

    def restart(self, which: Flags) -> None:
        for copy in itertools.compress(self._copies, which):
            copy.restart(next(self._seeds))

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        rows = actions.reshape(len(actions), -1).astype(np.float64).tolist()
        after = [copy.step(tuple(row)) for copy, row in zip(self._copies, rows, strict=True)]
        terms = np.array([(each.reward, each.crashed, 0.0) for each in after], np.float64)
        if not np.isfinite(terms).all():
            raise InputError("the simulator gave a reward that is not finite")
        done = np.array([each.done for each in after], np.bool_)
        terminated = done & [not _cut_short(each) for each in after]
        too_long = [copy.ticks >= LONGEST_EPISODE_TICKS for copy in self._copies]
        return TrainingStep(
            terms,
            succeeded=np.array([each.success for each in after], np.bool_),
            crashed=np.array([each.crashed for each in after], np.bool_),
            terminated=terminated,
            truncated=(done | too_long) & ~terminated,
        )

    def features(self) -> NDArray[np.float32]:
        rows = np.empty((len(self._copies), *self._features.shape), np.float32)
        for copy, row in zip(self._copies, rows, strict=True):
            self._features.fill(copy.situation, row)
        if not np.isfinite(rows).all():
            raise InputError(
                f"the simulator gave a NaN or an infinity in '{self._name}', which a network "
                "cannot learn from; make it give finite readings"
            )
        return rows

    def situation(self, index: int) -> Situation:
        return self._copies[index].situation


def _cut_short(last: Transition) -> bool:
    return (last.truncated or last.reason == TIMEOUT) and not last.crashed


def _seeds(seeds: range, seed: int) -> Iterator[int]:
    """In order from a random place, or neighbouring seeds would share nearly all episodes."""
    first = int(np.random.default_rng(seed).integers(len(seeds)))
    return (seeds[index % len(seeds)] for index in itertools.count(first))


def _check(scenario: Scenario, domain: Domain, starts: Sequence[Situation]) -> None:
    why = f"the domain '{domain.name}' is trained in the scenario's simulator"
    if starts:
        raise InputError(f"{why}, which cannot be set to a recorded moment; leave out --from")
    names = [term.name for term in SIMULATOR_TERMS]
    if [term.name for term in domain.reward_terms] != names:
        raise InputError(f"{why}, so its reward terms have to be {', '.join(names)}")
    with explaining(scenario.origins):
        if not scenario.simulated:
            raise SettingError(
                "vehicle",
                f"{why}, and this vehicle is real; simulate it, as with "
                "--set vehicle=gymnasium --set sim.env=ID",
            )
