"""Action spaces: how a policy's output becomes an action."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.types import Action

Output = NDArray[Any]
RANGE_PER_STRENGTH = 0.05  # so that the strongest guidance spans a continuous action's whole range
ROUNDING = 1e-9
LEAST_REGRET = 0.05  # of any other action, so that a tie goes to the policy's own


def same(first: Action, second: Action) -> bool:
    """Whether they differ by no more than rounding."""
    return math.dist(first, second) <= ROUNDING


def _behind(logits: Output) -> Output:
    """Return how far each is behind the best, by its logarithm, so a decisive policy can be led."""
    behind: Output = np.log1p(logits.max() - logits)
    return behind


@dataclass(frozen=True)
class Discrete:
    """A choice among named actions, with one logit each. `idle` is the one that changes nothing."""

    names: tuple[str, ...]
    idle: int | None = None

    def pick(self, output: Output) -> Action:
        return (float(output.argmax()),)

    def contains(self, action: Action) -> bool:
        return len(action) == 1 and action[0] in range(len(self.names))

    def output_for(self, action: Action) -> Output:
        output = np.zeros(len(self.names))
        output[int(action[0])] = 1.0
        return output

    def random_output(self, rng: np.random.Generator) -> Output:
        return rng.gumbel(size=len(self.names))

    def guided(self, output: Output, toward: Action, strength: float) -> Output:
        guided: Output = strength * self.output_for(toward) - _behind(output)
        return guided

    def regrets(self, output: Output, own: Action, others: Output) -> Output:
        """Say how much the policy gives up for each of the other actions, which are rows."""
        behind = _behind(output)
        regrets: Output = np.maximum(behind[others[:, 0].astype(int)], behind[int(own[0])])
        return regrets + LEAST_REGRET

    def describe(self, action: Action) -> str:
        return self.names[int(action[0])]

    def for_gymnasium(self, action: Action) -> Any:
        return int(action[0])


@dataclass(frozen=True)
class Continuous:
    """An action of one number for each name. The envelope holds it within the bounds."""

    names: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    def pick(self, output: Output) -> Action:
        return tuple(output.tolist())

    def contains(self, action: Action) -> bool:
        return len(action) == len(self.names) and all(map(math.isfinite, action))

    def clipped(self, action: Action) -> Action:
        return tuple(map(min, map(max, action, self.low), self.high))

    def spans(self, action: Action) -> bool:
        """Whether it is an action, and within the bounds."""
        return self.contains(action) and same(self.clipped(action), action)

    def output_for(self, action: Action) -> Output:
        return np.array(action)

    def random_output(self, rng: np.random.Generator) -> Output:
        return rng.uniform(self.low, self.high)

    def guided(self, output: Output, toward: Action, strength: float) -> Output:
        reach = strength * RANGE_PER_STRENGTH * np.subtract(self.high, self.low)
        guided: Output = output + np.clip(toward - output, -reach, reach)
        return guided

    def regrets(self, output: Output, own: Action, others: Output) -> Output:
        """Say the same as a normal distribution would, whose spread is a third of the range."""
        spread = np.maximum(np.subtract(self.high, self.low), ROUNDING) / 3
        regrets: Output = np.square((others - self.clipped(own)) / spread).sum(axis=1) / 2
        return regrets

    def describe(self, action: Action) -> str:
        return " ".join(f"{value:.3g}" for value in action)

    def for_gymnasium(self, action: Action) -> Any:
        """Round to float32, toward zero or else inward, since the nearest may be past a limit."""
        rounded = np.array(action, np.float32)
        np.nextafter(rounded, 0, out=rounded, where=np.abs(rounded) > np.abs(action))
        np.nextafter(rounded, np.inf, out=rounded, where=rounded < np.minimum(self.low, action))
        np.nextafter(rounded, -np.inf, out=rounded, where=rounded > np.maximum(self.high, action))
        return rounded


ActionSpace = Discrete | Continuous
