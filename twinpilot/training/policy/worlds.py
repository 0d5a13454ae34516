"""Opens the training world for a scenario, and wraps it in the gate or joins it to another.

A domain with no training world of its own is trained in copies of the scenario's simulator.
"""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.config.building import build_simulator
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.gate import safest
from twinpilot.runtime.training_world import (
    OVERRIDE,
    SIMULATOR_TERMS,
    Flags,
    TrainingStep,
    TrainingWorld,
)
from twinpilot.runtime.types import Action, FloatArray, Readings, Setpoint, Situation
from twinpilot.runtime.vehicle import TIMEOUT, Simulator, Taskmaster, Transition

Act = Callable[[NDArray[np.float32]], NDArray[Any]]
"""From every episode's features to its action, as `TrainingWorld.step` takes them."""


class Episode(NamedTuple):
    """The outcome of one episode. `terms` has each reward term's unweighted sum."""

    terms: FloatArray
    ticks: int
    succeeded: bool
    crashed: bool


class Scorer:
    """Sums the reward terms and ticks of episodes that run side by side."""

    def __init__(self, episodes: int, terms: int) -> None:
        self._terms, self._ticks = np.zeros((episodes, terms)), np.zeros(episodes, np.int64)

    def note(self, step: TrainingStep) -> dict[int, Episode]:
        """Add a step, and return the episodes that end with it, by row."""
        self._terms += step.terms
        self._ticks += 1
        rows = np.flatnonzero(step.terminated | step.truncated)
        outcomes = (each[rows].tolist() for each in (self._ticks, step.succeeded, step.crashed))
        ended = dict(zip(rows.tolist(), map(Episode, self._terms[rows], *outcomes), strict=True))
        self._terms[rows], self._ticks[rows] = 0.0, 0
        return ended


def play(world: TrainingWorld, act: Act) -> list[Episode]:
    """Play each row's first episode only, since otherwise short ones would count more often."""
    features, firsts = world.features(), dict[int, Episode]()
    scorer = None
    while len(firsts) < len(features):
        step = world.step(act(features))
        scorer = scorer or Scorer(*step.terms.shape)
        firsts = scorer.note(step) | firsts
        world.restart(step.terminated | step.truncated)
        features = world.features()
    return [firsts[row] for row in sorted(firsts)]


def summary(episodes: Sequence[Episode], weights: FloatArray) -> dict[str, float]:
    """Return the episodes' success rate, crash rate and mean return."""
    return {
        "success": float(np.mean([each.succeeded for each in episodes])),
        "crashed": float(np.mean([each.crashed for each in episodes])),
        "return": float(np.mean([each.terms for each in episodes], axis=0) @ weights),
    }


LONGEST_EPISODE_TICKS = 10_000  # a simulator need not have a time limit


class Purpose(NamedTuple):
    """The number of simulators, and the range of seeds, for training or for validation.

    The ranges lie above the seeds that runs begin at, and below those of the benchmarks.
    """

    most_copies: int
    seeds: range


TRAINING = Purpose(32, range(100_000, 1_000_000))
VALIDATION = Purpose(128, range(10_000, 100_000))


class _SimulatorCopy:
    """One simulator, with its episode's situation as the pilot would see it."""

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
    """A training world made of copies of the scenario's simulator, which are stepped in turn.

    They are closed by `close`, or when this object is collected.
    """

    def __init__(
        self,
        scenario: Scenario,
        domain: Domain,
        episodes: int,
        seed: int,
        starts: Sequence[Situation] = (),
        purpose: Purpose = TRAINING,
    ) -> None:
        _check(scenario, domain, starts)
        self.envelope = domain.envelope
        self._name, self._features = next(iter(domain.features.items()))
        self._seeds = _seeds(purpose.seeds, seed)
        with ExitStack() as opened:
            self._copies = [
                _SimulatorCopy(
                    opened.enter_context(closing(build_simulator(scenario, domain))), domain
                )
                for _ in range(min(episodes, purpose.most_copies))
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
    """Count from a random place in the range, or neighbouring seeds would share most episodes."""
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


RECENT_TICKS = 600


def open_training_world(
    scenario: Scenario,
    domain: Domain,
    episodes: int,
    seed: int,
    starts: Sequence[Situation] = (),
    *,
    validating: bool = False,
) -> TrainingWorld:
    """Open the domain's own training world, or else simulators, of which there may be fewer."""
    if domain.training_world is None:
        purpose = VALIDATION if validating else TRAINING
        return SimulatedTrainingWorld(scenario, domain, episodes, seed, starts, purpose)
    return domain.training_world(episodes, seed, starts)


class GatedWorld:
    """A training world whose gate replaces unsafe actions, and charges the `override` term."""

    envelope = None

    def __init__(self, world: TrainingWorld, domain: Domain, timing: Timing) -> None:
        assert world.envelope is not None
        self._world, self._envelope, self._timing = world, world.envelope, timing
        self._column = [term.name for term in domain.reward_terms].index(OVERRIDE)
        self.restart, self.features = world.restart, world.features
        self.situation = world.situation

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        wanted = actions.reshape(len(actions), -1).astype(np.float64)
        sent, _ = self._screen(wanted)
        step = self._world.step(sent.reshape(actions.shape).astype(actions.dtype))
        step.terms[:, self._column] = (sent != wanted).any(axis=1)
        return step

    def _screen(self, wanted: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the action that the gate sends for each row, and its risk."""
        verdicts = [
            safest(self._envelope, self.situation(index), tuple(action), self._timing)
            for index, action in enumerate(wanted.tolist())
        ]
        return np.array([each[0] for each in verdicts]), np.array([each[1] for each in verdicts])


class CorrectedWorld(GatedWorld):
    """A gated world that keeps the gate's actions in danger as examples, and charges nothing.

    Where danger is frequent, a charge teaches only that it is best avoided, and the policy slows
    down.
    """

    def __init__(self, world: TrainingWorld, domain: Domain, timing: Timing) -> None:
        super().__init__(world, domain, timing)
        self.recent: deque[tuple[NDArray[np.float32], FloatArray]] = deque(maxlen=RECENT_TICKS)

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        wanted = actions.reshape(len(actions), -1).astype(np.float64)
        sent, risks = self._screen(wanted)
        # With nothing safe, the least harmful counts as an example even if the policy chose it,
        # or the examples would hold only the states in which the policy is wrong.
        endangered = (sent != wanted).any(axis=1) | (risks > 0)
        self.recent.append((self.features()[endangered], sent[endangered]))
        return self._world.step(sent.reshape(actions.shape).astype(actions.dtype))


class JoinedWorld:
    """Two training worlds as one, with the rows of the first before those of the second."""

    envelope = None  # each is screened by itself

    def __init__(self, first: TrainingWorld, second: TrainingWorld) -> None:
        self._first, self._second, self._rows = first, second, len(first.features())

    def restart(self, which: Flags) -> None:
        self._first.restart(which[: self._rows])
        self._second.restart(which[self._rows :])

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        steps = self._first.step(actions[: self._rows]), self._second.step(actions[self._rows :])
        return TrainingStep._make(np.concatenate(both) for both in zip(*steps, strict=True))

    def features(self) -> NDArray[np.float32]:
        return np.concatenate([self._first.features(), self._second.features()])

    def situation(self, index: int) -> Situation:
        if index < self._rows:
            return self._first.situation(index)
        return self._second.situation(index - self._rows)
