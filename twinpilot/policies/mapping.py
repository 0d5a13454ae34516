"""Maps a situation onto a policy's inputs, and the policy's output onto the domain's actions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.policies.description import (
    ActionPart,
    ContinuousAction,
    DiscreteAction,
    Input,
    MultiDiscreteAction,
)
from twinpilot.policies.images import RawImage, raw_image
from twinpilot.policies.network import chooser
from twinpilot.policies.settings import ONLY_INPUT, OutputSettings, Term
from twinpilot.runtime.actions import ActionSpace, Continuous, Discrete, Output
from twinpilot.runtime.domain import Domain, FeatureSet
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.standard_readings import IMAGES
from twinpilot.runtime.thrust_and_rates import HOLD, HOVER
from twinpilot.runtime.types import FloatArray, Setpoint, Situation

Source = Callable[[Situation], ArrayLike]
FindSource = Callable[[str], Source]


class InputTerm:
    """One term of an input: a source's values, flattened and processed as its settings say."""

    def __init__(self, settings: Term, source: Source, example: Situation) -> None:
        self.name, self._settings, self._source = settings.term, settings, source
        self._subtract, self._scale = np.array(settings.subtract), np.array(settings.scale)
        self.size = self.values(example).size

    def values(self, situation: Situation) -> FloatArray:
        try:
            return self._values(situation)
        except Exception as error:  # the user's own function may raise anything
            cause = error if isinstance(error, ValueError) else repr(error)
            raise InputError(f"the term '{self.name}' fails: {cause}") from None

    def _values(self, situation: Situation) -> FloatArray:
        term = self._settings
        values = np.asarray(self._source(situation), np.float64).ravel()
        if term.slice is not None:
            values = values[slice(*term.slice)]
        if term.order is not None:
            values = values[list(term.order)]
        if term.limit is not None:
            # For a scan: no return is far, too close is near, and unknown must not pass for clear.
            values = np.nan_to_num(values, nan=term.limit[0]).clip(*term.limit)
        if term.pool is not None:
            values = _min_pool(values, term.pool)
        for name, numbers in (("subtract", self._subtract), ("scale", self._scale)):
            if len(numbers) not in (1, len(values)):
                raise ValueError(f"{name} has {len(numbers)} values and the term {len(values)}")
        scaled: FloatArray = (values - self._subtract) * self._scale
        return scaled if term.clip is None else np.clip(scaled, *term.clip)


def _min_pool(values: FloatArray, sectors: int) -> FloatArray:
    if sectors > len(values):
        raise ValueError(f"{len(values)} values cannot be pooled into {sectors}")
    return np.minimum.reduceat(values, np.arange(sectors) * len(values) // sectors)


class Concatenation:
    """A feature set made of terms, one after another."""

    def __init__(self, terms: list[InputTerm], shape: tuple[int, ...]) -> None:
        self.terms, self.shape = terms, shape

    def fill(self, situation: Situation, out: NDArray[Any]) -> None:
        flat, start = out.reshape(-1), 0
        for term in self.terms:
            flat[start : start + term.size] = term.values(situation)
            start += term.size


def takes_an_image(features: FeatureSet) -> bool:
    terms = features.terms if isinstance(features, Concatenation) else ()
    return isinstance(features, RawImage) or any(term.name in IMAGES for term in terms)


def domain_sources(domain: Domain) -> dict[str, Source]:
    """Return the terms that a domain offers: readings, feature sets, and the last command."""
    readings: dict[str, Source] = {name: _reading(name) for name in domain.sensors.example()}
    features = {name: _filled(each) for name, each in domain.features.items()}
    return readings | features | {"last_command": _last_command}


def _last_command(situation: Situation) -> Setpoint:
    return HOVER if situation.setpoint == HOLD else situation.setpoint


def _reading(name: str) -> Source:
    return lambda situation: situation.readings[name]


def _filled(features: FeatureSet) -> Source:
    buffer = np.zeros(features.shape, np.float32)

    def source(situation: Situation) -> ArrayLike:
        features.fill(situation, buffer)
        return buffer

    return source


def feature_sets(
    parts: tuple[Input, ...],
    configured: Mapping[str, tuple[Term, ...]],
    domain: Domain,
    find: FindSource,
    example: Situation,
) -> dict[str, FeatureSet]:
    """Return what fills each input: an image, the scenario's terms, or a domain's feature set."""
    names = [part.name for part in parts]
    if ONLY_INPUT in configured and len(parts) > 1:
        raise InputError(f"it has the inputs {names}; give policy.inputs a block for each")
    for name in configured.keys() - {ONLY_INPUT, *names}:
        raise InputError(f"it has no input '{name}'; {suggest(name, names)}")
    chosen: dict[str, FeatureSet] = {}
    for part in parts:
        terms = configured.get(part.name) or configured.get(ONLY_INPUT)
        if (image := raw_image(part, terms, domain)) is not None:
            chosen[part.name] = image
        elif terms is None:
            chosen[part.name] = _domain_feature_set(part, domain)
        else:
            chosen[part.name] = _concatenate(
                part, [InputTerm(t, find(t.term), example) for t in terms]
            )
    return chosen


def _concatenate(part: Input, terms: list[InputTerm]) -> Concatenation:
    wanted, given = math.prod(part.shape), sum(term.size for term in terms)
    if wanted != given:
        sizes = ", ".join(f"{term.name} {term.size}" for term in terms)
        raise InputError(
            f"input '{part.name}' takes {wanted} values, but its terms give {given}: {sizes}"
        )
    return Concatenation(terms, part.shape)


def _domain_feature_set(part: Input, domain: Domain) -> FeatureSet:
    """Return the set that the file names, or that has the input's name, or alone its shape."""
    offered = domain.features
    if part.features is not None and part.features not in offered:
        raise InputError(
            f"unknown feature set '{part.features}'; {suggest(part.features, offered)}"
        )
    name = part.features or part.name
    candidates = [offered[name]] if name in offered else list(offered.values())
    fitting = [each for each in candidates if _same_layout(each.shape, part.shape)]
    if len(fitting) != 1:
        shapes = ", ".join(f"{name} {each.shape}" for name, each in offered.items())
        raise InputError(
            f"input '{part.name}' has shape {part.shape}, and the domain offers {shapes}; "
            "say what fills it with policy.inputs"
        )
    return _Reshaped(fitting[0], part.shape) if fitting[0].shape != part.shape else fitting[0]


def _same_layout(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Tell whether two shapes are the same, or one is the other flattened."""
    flat = min(len(first), len(second)) <= 1
    return first == second or (flat and math.prod(first) == math.prod(second))


class _Reshaped:
    def __init__(self, features: FeatureSet, shape: tuple[int, ...]) -> None:
        self._features, self.shape = features, shape

    def fill(self, situation: Situation, out: NDArray[Any]) -> None:
        self._features.fill(situation, out.reshape(self._features.shape))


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
        self._indices = _indices(settings.order or _declared(action, space), size, space.names)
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
        sent: Output = (
            np.array(_last_command(situation))[self._indices] - self._offset
        ) / self._scale
        return sent

    def _values(self, output: Output) -> Output:
        if not self._chooses:
            return output.ravel()
        # argmax would turn a NaN into a choice, and the pilot would never see it.
        return np.where(math.isfinite(output.sum()), self._choose(output), math.nan)


def _declared(action: ActionPart, space: Continuous) -> tuple[str, ...] | None:
    """Return the file's names for its values, which have to be the domain's if it has any."""
    names = action.names if isinstance(action, ContinuousAction) else ()
    if names and set(names) != set(space.names):
        raise InputError(
            f"it gives {', '.join(names):.200}, and the domain takes {', '.join(space.names):.200}"
            "; if these are the same, say which is which with policy.output.order"
        )
    return names or None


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
