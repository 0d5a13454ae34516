"""The generic readings are those that the scenario declares, and their `ages` in seconds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot.domains.generic.settings import GenericSettings, ReadingSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.topic_map import AGES
from twinpilot.runtime.types import FloatArray, Readings


class GenericSensors:
    """Turns an observation into the declared readings, and checks their ages and bounds."""

    def __init__(self, settings: GenericSettings) -> None:
        self._readings = settings.readings

    def read(self, observation: Any) -> Readings:
        """Split an observation into readings: a dict by name, and an array in declared order."""
        sizes = {name: reading.count for name, reading in self._readings.items()}
        if isinstance(observation, Mapping):
            readings = {name: _flat(observation.get(name)) for name in sizes}
            given: object = {name: _flat(values).size for name, values in observation.items()}
        else:
            values = _flat(observation)
            ends = np.cumsum(list(sizes.values()))[:-1]
            readings, given = dict(zip(sizes, np.split(values, ends), strict=True)), values.size
        if {name: values.size for name, values in readings.items()} != sizes:
            raise InputError(f"the observation's size is {given}, but domain.readings has {sizes}")
        return readings | {AGES: np.zeros(len(sizes))}

    def fault(self, readings: Readings) -> str:
        ages = readings.get(AGES)
        if ages is None or ages.shape != (len(self._readings),):
            return "the state does not say how old its readings are"
        for (name, settings), age_s in zip(self._readings.items(), ages.tolist(), strict=True):
            if problem := _problem(settings, readings.get(name), age_s):
                return f"{name} {problem}"
        orientation = readings.get("orientation", ())
        # An IMU with no estimate of its orientation sends zeros.
        if len(orientation) == 4 and not 0.5 < np.dot(orientation, orientation) < 2:
            return "orientation is not a unit quaternion"
        return ""

    def example(self) -> Readings:
        readings = {}
        for name, settings in self._readings.items():
            low, high = settings.low or -np.inf, settings.high or np.inf
            # Four halves are a unit quaternion, as an `orientation` has to be.
            readings[name] = np.clip(np.full(settings.count, 0.5), low, high)
        return readings | {AGES: np.zeros(len(readings))}


def _flat(values: Any) -> FloatArray:
    try:
        return np.array(() if values is None else values, np.float64).ravel()
    except (TypeError, ValueError):
        raise InputError("the observation is not an array of numbers, or a dict of them") from None


def _problem(settings: ReadingSettings, values: FloatArray | None, age_s: float) -> str:
    if not age_s <= settings.max_age:
        return f"is {age_s:.2f} s old" if age_s < np.inf else "has not come yet"
    if values is None or values.shape != (settings.count,):
        return f"does not have its {settings.count} values"
    if settings.finite and not np.isfinite(values).all():
        return "is not finite"
    if (settings.low and (values < settings.low).any()) or (
        settings.high and (values > settings.high).any()
    ):
        return "is out of its bounds"
    return ""
