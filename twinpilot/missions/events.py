"""Keeps track of which of the user's events hold: by the readings, or as they are signalled."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

from twinpilot.runtime.standard_readings import BATTERY
from twinpilot.runtime.types import Condition, Readings, Signal

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, ">": operator.gt}
_THRESHOLD = re.compile(r"\s*([A-Za-z_]\w*)(?:\.(\d{1,6}))?\s*(<=|>=|<|>)\s*(-?\d*\.?\d+)\s*")


class Threshold(NamedTuple):
    """A comparison of one value of a reading with a number, such as `pose.2 > 5`."""

    reading: str
    column: int
    comparison: str
    number: float

    @classmethod
    def parse(cls, text: str) -> Threshold:
        if not (found := _THRESHOLD.fullmatch(text)):
            raise ValueError("should compare a reading with a number, like 'battery < 0.3'")
        return cls(found[1], int(found[2] or 0), found[3], float(found[4]))

    def comes_with_use(self, holds: bool = True) -> bool:
        """Say whether the battery's running down makes it come to hold, or else cease to."""
        return self.reading == BATTERY and self.comparison.startswith("<") == holds

    def value_in(self, readings: Readings) -> float:
        """Return the value that is compared, or NaN if the readings lack it."""
        reading = readings.get(self.reading)
        is_there = reading is not None and self.column < reading.size
        return float(readings[self.reading].flat[self.column]) if is_there else math.nan


class Events:
    """An event is false until it is known, and stays as it was while its reading is missing."""

    def __init__(self, thresholds: Mapping[str, Threshold]) -> None:
        self._thresholds = thresholds
        self._known: dict[str, bool] = {}

    def take(self, signal: Signal) -> None:
        self._known[signal.event] = signal.holds

    def measure(self, readings: Readings) -> None:
        for event, threshold in self._thresholds.items():
            if not math.isnan(value := threshold.value_in(readings)):
                self._known[event] = _COMPARISONS[threshold.comparison](value, threshold.number)

    def holds(self, condition: Condition) -> bool:
        return bool(condition.event) and self._known.get(condition.event, False) == condition.holds
