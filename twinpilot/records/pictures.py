"""A domain's drawing as the plain data that the report's page paints."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import numpy as np

from twinpilot.runtime.domain import Chart, Domain, Shape
from twinpilot.runtime.types import Mission, Plan, Point, Readings, Setpoint, Step

Shapes = list[list[Any]]


class Pictures:
    """Whatever the domain cannot draw, and any state that cannot be trusted, gives nothing.

    A record holds what was refused too, like a malformed plan. `trouble` is the first error that
    the drawing raised.
    """

    def __init__(self, domain: Domain) -> None:
        self._drawing, self._fault = domain.drawing, domain.sensors.fault
        self._missions = domain.missions
        self._chart = domain.drawing if isinstance(domain.drawing, Chart) else None
        self.trouble = ""

    def state(self, readings: Readings, steps: Sequence[Step], goal: Point) -> dict[str, Any]:
        drawing, chart = self._drawing, self._chart
        picture: dict[str, Any] = {}
        with self._trying():
            if drawing is None or self._fault(readings):
                return {}
            if None in (view := [*map(rounded, drawing.view(readings))]):
                return {}
            picture = {"view": view, "shapes": _compact(drawing.scene(readings))}
            if chart is not None:
                gauges = {label: rounded(value) for label, value in chart.gauges(readings).items()}
                picture |= {"goal": _compact(chart.goal(goal)) if goal else [], "gauges": gauges}
            picture["route"] = _compact(drawing.route(readings, steps)) if steps else []
        return picture

    def describe(self, setpoint: Setpoint) -> str:
        with self._trying():
            return self._drawing.describe(setpoint) if self._drawing else ""
        return ""

    def backdrop(self, scenery: Readings, missions: Sequence[Mission]) -> Shapes | None:
        if self._chart is None:
            return None
        shapes: Shapes = []
        with self._trying():
            shapes += _compact(self._chart.backdrop(scenery))
            shapes += _compact(dict.fromkeys(s for each in missions for s in self._marks(each)))
        return shapes

    def labels(self, missions: Sequence[Mission]) -> list[list[Any]]:
        """Each place that a mission names, as its name, role, x and y."""
        alone = {name: Mission(visit=(name,)) for each in missions for name in each.visit}
        alone |= {name: Mission(avoid=(name,)) for each in missions for name in each.avoid}
        labels = []
        with self._trying():
            for name, mission in alone.items():
                for kind, role, *numbers in _compact(self._marks(mission)[:1]):
                    points = numbers if kind in ("line", "area") else numbers[:2]
                    middle = (fmean([min(axis), max(axis)]) for axis in (points[::2], points[1::2]))
                    labels.append([name, role, *map(rounded, middle)])
        return labels

    def plan(self, readings: Readings, plan: Plan, *, taken: bool) -> Shapes:
        """A plan as it arrived, with the candidates that the planner turned down."""
        with self._trying():
            if self._drawing is None or self._chart is None or self._fault(readings):
                return []
            route = self._drawing.route(readings, plan.steps) if plan.steps else []
            shapes = [shape if taken else shape._replace(role="rejected") for shape in route]
            discarded = [Shape("line", "rejected", each) for each in plan.discarded]
            return _compact(discarded + shapes)
        return []

    def _marks(self, mission: Mission) -> list[Shape]:
        return self._missions.marks(mission) if self._missions else []

    @contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            self.trouble = self.trouble or repr(error)


def rounded(number: float, digits: int = 3) -> float | None:
    """JSON has no NaN, and writes a whole number shorter as an int."""
    if not math.isfinite(number):
        return None
    number = round(number, digits)
    return int(number) if number % 1 == 0 and abs(number) < 1e15 else number


def _compact(shapes: Iterable[Shape]) -> Shapes:
    return [
        [kind, role, *(rounded(each, 2 if kind == "line" else 3) for each in numbers)]
        for kind, role, numbers in shapes
        if all(map(math.isfinite, numbers))
    ]
