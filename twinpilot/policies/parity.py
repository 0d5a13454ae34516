"""Checks whether two runs of a policy agree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import ActionPart, ContinuousAction, DiscreteAction

TOLERANCE = 1e-4
FP16_TOLERANCE = 2e-2  # half precision keeps about three digits, and a few layers lose one


class Parity(NamedTuple):
    """How far two runs of a policy differ.

    `difference` is absolute up to an expected magnitude of 1, and relative above that.
    """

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


def chooser(action: ActionPart) -> Callable[[NDArray[Any]], NDArray[np.int64]]:
    """Return a function that gives the index chosen in each group of logits, on the last axis."""
    if isinstance(action, ContinuousAction):
        return lambda outputs: np.empty((len(outputs), 0), np.int64)
    sizes = np.array(action.shape if isinstance(action, DiscreteAction) else action.groups)
    # A row of indices for each group. Short ones repeat their last, which cannot win a tie.
    table = (np.cumsum(sizes) - sizes)[:, None] + np.minimum(
        np.arange(sizes.max()), sizes[:, None] - 1
    )
    return lambda outputs: outputs.take(table, axis=-1).argmax(axis=-1)


def differences(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """Return each value's difference. A NaN on either side counts as the largest there is."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(got - expected) / np.maximum(np.abs(expected), 1)
    return np.where(np.isfinite(gaps), gaps, np.finfo(np.float32).max)


def compare(
    action: ActionPart, got: NDArray[Any], expected: NDArray[Any], tolerance: float = TOLERANCE
) -> Parity:
    """Compare two arrays of outputs, each with one row for each call."""
    choose = chooser(action)
    changed = (choose(got) != choose(expected)).any(axis=-1)
    return Parity(len(got), float(differences(got, expected).max()), int(changed.sum()), tolerance)
