"""Action spaces: how a policy's output becomes an action."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from twinpilot.runtime.types import Action, FloatArray


@dataclass(frozen=True)
class Discrete:
    """A choice among named actions, for which the policy gives one logit each."""

    names: tuple[str, ...]

    def pick(self, logits: FloatArray) -> Action:
        return (float(logits.argmax()),)

    def contains(self, action: Action) -> bool:
        return len(action) == 1 and action[0] in range(len(self.names))

    def bias(self, action: Action, strength: float) -> FloatArray:
        """What to add to the logits to favour `action`."""
        bias = np.zeros(len(self.names))
        bias[int(action[0])] = strength
        return bias

    def for_gymnasium(self, action: Action) -> int:
        return int(action[0])
