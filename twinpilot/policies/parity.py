"""Whether two runs of a policy agree."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import ActionPart, ContinuousAction, DiscreteAction

TOLERANCE = 1e-4
FP16_TOLERANCE = 2e-2  # half precision keeps about three digits, and a few layers lose one


class Parity(NamedTuple):
    """`difference` is absolute up to an expected magnitude of 1, and relative above that."""

    calls: int
    difference: float
    changed_choices: int
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance and self.changed_choices == 0

    def __str__(self) -> str:
        choices = f", and {self.changed_choices} other choices" if self.changed_choices else ""
        return (
            f"largest difference {self.difference:.2g} (limit {self.tolerance:g}) "
            f"over {self.calls} calls{choices}"
        )


def choices(action: ActionPart, outputs: NDArray[Any]) -> NDArray[np.int64]:
    """The index chosen in each group of logits, along the last axis."""
    if isinstance(action, ContinuousAction):
        return np.empty((*outputs.shape[:1], 0), np.int64)
    groups = action.shape if isinstance(action, DiscreteAction) else action.groups
    parts = np.split(outputs, np.cumsum(groups)[:-1], axis=-1)
    return np.stack([part.argmax(axis=-1) for part in parts], axis=-1)


def compare(
    action: ActionPart, got: NDArray[Any], expected: NDArray[Any], tolerance: float = TOLERANCE
) -> Parity:
    """Both have one row for each call."""
    with np.errstate(invalid="ignore"):
        difference = float((np.abs(got - expected) / np.maximum(np.abs(expected), 1)).max())
    changed = (choices(action, got) != choices(action, expected)).any(axis=-1)
    return Parity(
        len(got), math.inf if math.isnan(difference) else difference, int(changed.sum()), tolerance
    )
