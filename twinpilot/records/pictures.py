"""A domain's drawing as the plain data that the report's page paints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from twinpilot.runtime.domain import Chart, Domain, Shape
from twinpilot.runtime.types import Mission, Plan, Point, Readings, Step

Shapes = list[list[Any]]


class Pictures:
    """Whatever the domain cannot draw, and any state that cannot be trusted, gives nothing."""

    def __init__(self, domain: Domain) -> None:
        self._drawing, self._fault = domain.drawing, domain.sensors.fault
        self._missions = domain.missions
        self._chart = domain.drawing if isinstance(domain.drawing, Chart) else None

    def state(self, readings: Readings, steps: Sequence[Step], goal: Point) -> dict[str, Any]:
        drawing, chart = self._drawing, self._chart
        if drawing is None or self._fault(readings):
            return {}
        picture = {
            "view": [*map(rounded, drawing.view(readings))],
            "shapes": _compact(drawing.scene(readings)),
            "route": _compact(drawing.route(readings, steps)) if steps else [],
        }
        if chart is None:
            return picture
        gauges = {label: rounded(value) for label, value in chart.gauges(readings).items()}
        return picture | {"goal": _compact(chart.goal(goal)) if goal else [], "gauges": gauges}

    def backdrop(self, scenery: Readings, missions: Sequence[Mission]) -> Shapes | None:
        if self._chart is None:
            return None
        marks = (
            [mark for each in missions for mark in self._missions.marks(each)]
            if self._missions
            else []
        )
        return _compact([*dict.fromkeys(marks), *self._chart.backdrop(scenery)])

    def plan(self, readings: Readings, plan: Plan, *, taken: bool) -> Shapes:
        """A plan as it arrived, with the candidates that the planner turned down."""
        if self._drawing is None or self._chart is None or self._fault(readings):
            return []
        route = self._drawing.route(readings, plan.steps) if plan.steps else []
        shapes = [shape if taken else shape._replace(role="rejected") for shape in route]
        return _compact([*(Shape("line", "rejected", each) for each in plan.discarded), *shapes])


def rounded(number: float, digits: int = 3) -> float | None:
    """JSON has no NaN, and writes a whole number shorter as an int."""
    if not math.isfinite(number):
        return None
    number = round(number, digits)
    return int(number) if number % 1 == 0 else number


def _compact(shapes: list[Shape]) -> Shapes:
    return [
        [kind, role, *(rounded(each, 2 if kind == "line" else 3) for each in numbers)]
        for kind, role, numbers in shapes
    ]
