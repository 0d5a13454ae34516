"""Opens the practice that a lesson calls for: from recorded moments too, and behind the gate."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.config.scenario import Scenario
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.training_world import OVERRIDE, Flags, TrainingStep, TrainingWorld
from twinpilot.runtime.types import FloatArray, Situation
from twinpilot.training.policy.simulated import TRAINING, VALIDATION, SimulatedTrainingWorld

RECENT_TICKS = 600


def open_practice(
    scenario: Scenario,
    domain: Domain,
    episodes: int,
    seed: int,
    starts: Sequence[Situation] = (),
    *,
    validating: bool = False,
) -> TrainingWorld:
    """The domain's own, or else the scenario's simulator, in which there may be fewer episodes."""
    if domain.training_world is None:
        use = VALIDATION if validating else TRAINING
        return SimulatedTrainingWorld(scenario, domain, episodes, seed, starts, use)
    return domain.training_world(episodes, seed, starts)


class Screened:
    """The gate as a part of the world: it changes an unsafe action, and that has its price."""

    envelope = None

    def __init__(self, practice: TrainingWorld, domain: Domain, timing: Timing) -> None:
        assert practice.envelope is not None
        self._practice, self._envelope, self._timing = practice, practice.envelope, timing
        self._column = [term.name for term in domain.reward_terms].index(OVERRIDE)
        self.restart, self.features = practice.restart, practice.features
        self.situation = practice.situation

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        wanted = actions.reshape(len(actions), -1).astype(np.float64)
        sent, _ = self._screen(wanted)
        step = self._practice.step(sent.reshape(actions.shape).astype(actions.dtype))
        step.terms[:, self._column] = (sent != wanted).any(axis=1)
        return step

    def _screen(self, wanted: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What is sent in each row's place, and its risk."""
        verdicts = [
            safest(self._envelope, self.situation(index), tuple(action), self._timing)
            for index, action in enumerate(wanted.tolist())
        ]
        return np.array([each[0] for each in verdicts]), np.array([each[1] for each in verdicts])


class Corrected(Screened):
    """The gate as a teacher: what it sends in danger is an example, and has no price.

    Where danger is frequent, a price says only that it is best avoided, and the policy slows down.
    """

    def __init__(self, practice: TrainingWorld, domain: Domain, timing: Timing) -> None:
        super().__init__(practice, domain, timing)
        self.recent: deque[tuple[NDArray[np.float32], FloatArray]] = deque(maxlen=RECENT_TICKS)

    def step(self, actions: NDArray[Any]) -> TrainingStep:
        wanted = actions.reshape(len(actions), -1).astype(np.float64)
        sent, risks = self._screen(wanted)
        # With nothing safe, the least harmful counts as an example even if the policy chose it,
        # or the examples would hold only the states in which the policy is wrong.
        endangered = (sent != wanted).any(axis=1) | (risks > 0)
        self.recent.append((self.features()[endangered], sent[endangered]))
        return self._practice.step(sent.reshape(actions.shape).astype(actions.dtype))


class Joined:
    """Two practices as one: the rows of the first, then those of the second."""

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
