"""What came of the trials, and what a flight has to show."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Verdict(NamedTuple):
    """Judges a trial, which `what` describes. It has passed unless there is a `failure`."""

    what: str
    figure: float | None = None
    failure: str = ""


class Measure(NamedTuple):
    """Says what a flight's figures are, and which of them is the `worst`."""

    name: str
    unit: str
    worst: Callable[[Iterable[float]], float]


@dataclass
class Result:
    """Holds the verdicts on one flight's trials."""

    flight: str
    target: str
    measure: Measure
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """They are by the trials' seeds."""

    @property
    def passed(self) -> int:
        return sum(not each.failure for each in self.verdicts.values())

    @property
    def worst(self) -> float | None:
        figures = [each.figure for each in self.verdicts.values() if each.figure is not None]
        return self.measure.worst(figures) if figures else None

    def as_json(self) -> dict[str, Any]:
        return {
            "flight": self.flight,
            "target": self.target,
            "passed": self.passed,
            "measure": self.measure.name,
            "unit": self.measure.unit,
            "worst": self.worst,
            "trials": [
                {"seed": seed, **each._asdict(), "passed": not each.failure}
                for seed, each in self.verdicts.items()
            ],
        }
