"""Maps a policy's output onto a domain's actions."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.policies.description import ActionPart, DiscreteAction, MultiDiscreteAction
from twinpilot.policies.parity import chooser
from twinpilot.policies.settings import OutputSettings
from twinpilot.runtime.actions import ActionSpace, Continuous, Discrete, Output
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.types import Situation

NEVER = -1e9  # the logit of an action that the policy does not have


class DiscreteMap:
    """Puts a policy's logits in the order of the domain's actions."""

    def __init__(self, action: ActionPart, settings: OutputSettings, space: Discrete) -> None:
        if not isinstance(action, DiscreteAction):
            raise InputError(
                f"its action is {action.kind}, but the domain chooses among {space.names}; "
                "if it gives logits, import it with --discrete"
            )
        if (settings.scale, settings.offset) != ((1,), (0,)):
            raise InputError("policy.output.scale and offset are for continuous actions")
        named = not all(name.isdecimal() for name in action.names)
        order = settings.order or (action.names if named else None)
        self._indices = _indices(order, len(action.names), space.names)
        self._logits = np.full(len(space.names), NEVER)

    def apply(self, output: Output) -> Output:
        self._logits[self._indices] = output
        return self._logits

    def last_action(self, situation: Situation) -> Output:
        raise InputError("last_action is for continuous actions; use last_command")


class ContinuousMap:
    """Scales, offsets and orders a policy's values into the domain's command.

    A choice counts as a value by its index.
    """

    def __init__(self, action: ActionPart, settings: OutputSettings, space: Continuous) -> None:
        self._choose = chooser(action)
        self._chooses = isinstance(action, DiscreteAction | MultiDiscreteAction)
        size = self._values(np.zeros(action.shape)).size
        if size != len(space.names):
            raise InputError(
                f"it gives {size} values, but the domain's command has {len(space.names)}"
            )
        self._indices = _indices(settings.order, size, space.names)
        self._scale, self._offset = np.array(settings.scale), np.array(settings.offset)
        if {len(self._scale), len(self._offset)} - {1, size} or not self._scale.all():
            raise InputError(
                f"policy.output.scale and offset take 1 or {size} values, and no scale of 0"
            )
        self._command = np.zeros(size)

    def apply(self, output: Output) -> Output:
        self._command[self._indices] = self._values(output) * self._scale + self._offset
        return self._command

    def last_action(self, situation: Situation) -> Output:
        """Return what the gate really sent, in the policy's own order and units."""
        sent: Output = (np.array(situation.setpoint)[self._indices] - self._offset) / self._scale
        return sent

    def _values(self, output: Output) -> Output:
        if not self._chooses:
            return output.ravel()
        # argmax would turn a NaN into a choice, and the pilot would never see it.
        return np.where(math.isfinite(output.sum()), self._choose(output), math.nan)


OutputMap = DiscreteMap | ContinuousMap


def output_map(action: ActionPart, settings: OutputSettings, space: ActionSpace) -> OutputMap:
    """Return the map that fits the domain's kind of action."""
    if isinstance(space, Discrete):
        return DiscreteMap(action, settings, space)
    return ContinuousMap(action, settings, space)


def _indices(order: tuple[str | int, ...] | None, size: int, names: tuple[str, ...]) -> Output:
    """Return, for each of the policy's outputs, its index among the domain's actions."""
    if order is None and size != len(names):
        raise InputError(
            f"it has {size} actions and the domain {len(names)} ({', '.join(names)}); "
            "say which they are with policy.output.order"
        )
    indices = []
    for written in order or range(size):
        entry = int(written) if str(written).isdecimal() and written not in names else written
        if entry not in names and entry not in range(len(names)):
            raise InputError(f"the domain has no action '{entry}'; {suggest(entry, names)}")
        indices.append(names.index(entry) if isinstance(entry, str) else entry)
    if not size == len(indices) == len(set(indices)):
        raise InputError(f"policy.output.order should name {size} different actions")
    return np.array(indices)
