"""The numbers that guidance goes by: the domain's own, or else those of its feature sets."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Quantities
from twinpilot.runtime.foresight import Foresight
from twinpilot.runtime.model_foresight import ModelForesight
from twinpilot.runtime.types import Situation


def foresight_of(domain: Domain) -> Foresight | None:
    """Return what looks ahead for preferences, or None if the domain has nothing to do that by."""
    if domain.foresight is None and domain.model and isinstance(domain.actions, Discrete):
        return ModelForesight(domain, domain.model, quantities_of(domain))
    return domain.foresight


def quantities_of(domain: Domain) -> Quantities:
    """Return the domain's quantities. A feature set's are called `name`, or else `name.i`."""
    if domain.quantities is not None:
        return domain.quantities
    names: list[str] = []
    for name, features in domain.features.items():
        size = math.prod(features.shape)
        names += [name] if size == 1 else [f"{name}.{index}" for index in range(size)]
    feeds = [(each, np.zeros(each.shape, np.float32)) for each in domain.features.values()]

    def measure(situation: Situation) -> ArrayLike:
        for features, buffer in feeds:
            features.fill(situation, buffer)
        return np.concatenate([buffer.ravel() for _, buffer in feeds])

    return Quantities(tuple(names), measure)
