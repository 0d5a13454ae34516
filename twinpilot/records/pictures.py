"""Turns a domain's drawing into the plain data that the report's page paints."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

from twinpilot.records.following import MoverFollower
from twinpilot.runtime.domain import Chart, Domain, Shape
from twinpilot.runtime.site_frame import rows_on_site
from twinpilot.runtime.types import Mission, Plan, Point, Readings, Setpoint, State, Step

PHOTO_PX, MOST_PHOTOS = (320, 240), 500

Shapes = list[list[Any]]
Picture = dict[str, Any]


class Pictures:
    """Draws states, plans and missions. What cannot be drawn or trusted gives nothing.

    A record holds what was refused too, like a malformed plan. `trouble` is the first error that
    the domain's drawing raised.
    """

    def __init__(self, domain: Domain) -> None:
        self._drawing, self._fault = domain.drawing, domain.sensors.fault
        self._missions, self._movers = domain.missions, MoverFollower(domain)
        self._chart = domain.drawing if isinstance(domain.drawing, Chart) else None
        self._photos, self.trouble = 0, ""

    def state(self, readings: Readings) -> Picture:
        """Draw the scene of one state. The picture is empty if there is nothing to trust."""
        drawing, chart = self._drawing, self._chart
        picture: Picture = {}
        with self._trying():
            if drawing is None or self._fault(readings):
                return {}
            if None in (view := [*map(rounded, drawing.view(readings))]):
                return {}
            picture = {"view": view, "shapes": _compact(drawing.scene(readings)), "route": []}
            if chart is not None:
                gauges = {label: rounded(value) for label, value in chart.gauges(readings).items()}
                picture |= {"goal": [], "gauges": gauges}
        return picture

    def add_movers(self, picture: Picture, state: State) -> None:
        """Draw what moves into a state's picture, beneath the rest. Call it for each, in order."""
        with self._trying():
            movers = self._movers.shapes(state)
            if picture:
                picture["shapes"][:0] = _compact(movers)

    def add_goal(self, picture: Picture, goal: Point) -> None:
        if picture and goal and self._chart is not None:
            with self._trying():
                picture["goal"] = _compact(self._chart.goal(goal))

    def set_route(self, picture: Picture, readings: Readings, steps: Sequence[Step]) -> None:
        """Draw into a state's picture what is left of the plan in use."""
        if picture and self._drawing is not None:
            picture["route"] = []
            with self._trying():
                picture["route"] = _compact(self._drawing.route(readings, steps)) if steps else []

    def describe(self, setpoint: Setpoint) -> str:
        with self._trying():
            return self._drawing.describe(setpoint) if self._drawing else ""
        return ""

    def backdrop(self, scenery: Readings, missions: Sequence[Mission]) -> Shapes | None:
        if self._chart is None:
            return None
        shapes: Shapes = []
        places = dict.fromkeys(name for each in missions for name in each.visit)
        with self._trying():
            shapes += _compact(self._chart.backdrop(scenery))
            shapes += _compact(self._marks(Mission(visit=tuple(places))))
        return shapes

    def zones(self, limits: Mission) -> Shapes:
        """Draw what a mission keeps the vehicle out of, and in."""
        with self._trying():
            return _compact(self._marks(replace(limits, visit=())))
        return []

    def photo(self, readings: Readings) -> bytes:
        """Make a small JPEG of a photo. Past `MOST_PHOTOS`, return nothing."""
        self._photos += 1
        with self._trying(), BytesIO() as file:
            if self._photos <= MOST_PHOTOS:
                image = Image.fromarray(readings["image"]).convert("RGB")
                image.thumbnail(PHOTO_PX)
                image.save(file, "JPEG", quality=90)
            return file.getvalue()
        return b""

    def labels(self, missions: Sequence[Mission]) -> list[list[Any]]:
        """Return the name, role, x and y of each place that is visited, or else avoided."""
        alone = {name: Mission(visit=(name,)) for each in missions for name in each.visit}
        for name in (name for each in missions for name in each.avoid):
            alone.setdefault(name, Mission(avoid=(name,)))
        labels = []
        with self._trying():
            for name, mission in alone.items():
                for kind, role, *numbers in _compact(self._marks(mission)[:1]):
                    points = numbers if kind in ("line", "area") else numbers[:2]
                    middle = (fmean([min(axis), max(axis)]) for axis in (points[::2], points[1::2]))
                    labels.append([name, role, *map(rounded, middle)])
        return labels

    def plan(self, readings: Readings, plan: Plan, *, taken: bool) -> Shapes:
        """Draw a plan as it arrived, with the candidates that the planner turned down."""
        with self._trying():
            if self._drawing is None or self._chart is None or self._fault(readings):
                return []
            route = self._drawing.route(readings, plan.steps) if plan.steps else []
            shapes = [shape if taken else shape._replace(role="rejected") for shape in route]
            trails = (rows_on_site(readings, np.reshape(each, (-1, 2))) for each in plan.discarded)
            discarded = [Shape("line", "rejected", tuple(each.ravel().tolist())) for each in trails]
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
    """Round for JSON, which has no NaN, and in which a whole number is shorter as an int."""
    if not math.isfinite(number):
        return None
    number = round(number, digits)
    return int(number) if number % 1 == 0 and abs(number) < 1e15 else number


def advanced(track: list[Any], seconds: float) -> list[Any]:
    """Move a track's shape on at its own velocity."""
    kind, role, x_m, y_m, vx, vy, radius_m = track
    return [kind, role, rounded(x_m + vx * seconds), rounded(y_m + vy * seconds), vx, vy, radius_m]


def _compact(shapes: Iterable[Shape]) -> Shapes:
    return [
        [kind, role, *(rounded(each, 2 if kind in ("line", "track") else 3) for each in numbers)]
        for kind, role, numbers in shapes
        if all(map(math.isfinite, numbers))
    ]
