"""A generic policy is shown each reading as it is, and what follows from conventional ones.

`orientation` is a quaternion (x, y, z, w) from the body to the world. `position`, `velocity` and
`goal` are vectors of three in the world's frame.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from twinpilot.domains.generic.settings import GenericSettings
from twinpilot.runtime.domain import Computed, FeatureSet
from twinpilot.runtime.types import FloatArray, Readings

DOWN = np.array([0.0, 0.0, -1.0])


def in_body_frame(readings: Readings, vector: FloatArray) -> FloatArray:
    """Rotate a vector from the world's frame into the body's."""
    x, y, z, w = readings["orientation"].tolist()
    s = 2 / (x * x + y * y + z * z + w * w)
    to_body = np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)],
            [s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)],
            [s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)],
        ]
    )
    turned: FloatArray = to_body @ vector
    return turned


# Name: the readings that it needs with their sizes, its own size, and how to work it out.
_DERIVED: dict[str, tuple[dict[str, int], int, Callable[[Readings], ArrayLike]]] = {
    "speed": ({"velocity": 3}, 1, lambda r: np.linalg.norm(r["velocity"])),
    "gravity": ({"orientation": 4}, 3, lambda r: in_body_frame(r, DOWN)),
    "body_velocity": (
        {"orientation": 4, "velocity": 3},
        3,
        lambda r: in_body_frame(r, r["velocity"]),
    ),
    "body_goal": (
        {"orientation": 4, "position": 3, "goal": 3},
        3,
        lambda r: in_body_frame(r, r["goal"] - r["position"]),
    ),
}


def _named_sets(settings: GenericSettings) -> dict[str, FeatureSet]:
    sizes = {name: reading.count for name, reading in settings.readings.items()}
    derived: dict[str, FeatureSet] = {
        name: Computed((size,), function)
        for name, (needs, size, function) in _DERIVED.items()
        if needs.items() <= sizes.items()
    }
    return derived | {name: Computed((size,), itemgetter(name)) for name, size in sizes.items()}


def feature_sets(settings: GenericSettings) -> dict[str, FeatureSet]:
    """Return the feature sets. A policy is trained on the first, so that has every reading."""
    sets, names = _named_sets(settings), tuple(settings.readings)
    if len(names) == 1:  # a second set of its shape would make an imported input ambiguous
        return {names[0]: sets[names[0]]} | sets
    size = sum(reading.count for reading in settings.readings.values())
    joined = Computed((size,), lambda readings: np.concatenate([readings[name] for name in names]))
    return {"all_readings": joined} | sets
