"""An episode's world at any moment, between its frames too, as the animation shows it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from twinpilot.records.painting import Painter
from twinpilot.records.pictures import Shapes

Frame = dict[str, Any]

SAME_BODY_M, SAME_POINT_M = 20.0, 0.02
WHOLE_MARGIN_M = 2.5
LONGEST_STRIP, TALLEST = 5.0, 2.0  # the picture's width over its height


class Scenes:
    """An episode with a backdrop is shown whole, and any other follows the vehicle.

    `frames` are those that have a view, and `colours` says what stands for each one's source.
    """

    def __init__(
        self, episode: dict[str, Any], frames: list[Frame], colours: list[str], width_px: int
    ) -> None:
        self._backdrop, self._frames, self._colours = episode["backdrop"], frames, colours
        self._places = [_place(frame["shapes"]) for frame in frames]
        self._whole = None if self._backdrop is None else self._extent(episode["labels"])
        *_, across_m, up_m = self._whole or frames[0]["view"]
        aspect = min(max(across_m / up_m, TALLEST), LONGEST_STRIP)
        self._size = width_px, 2 * round(width_px / aspect / 2)

    def painted(self, index: int, time_s: float, pen_px: int) -> Painter:
        frame = self._frames[index]
        later = self._frames[min(index + 1, len(self._frames) - 1)]
        moving = later["t"] > frame["t"] and not frame.get("held")
        share = (time_s - frame["t"]) / (later["t"] - frame["t"]) if moving else 0.0
        shapes = [_glided(shape, frame, later, share) for shape in frame["shapes"]]
        view = self._whole or self._following(_mixed(frame["view"], later["view"], share), shapes)
        pixel_m = max(view[2] / self._size[0], view[3] / self._size[1])
        painter = Painter(self._size, complex(*view[:2]), pixel_m, pen_px)
        painter.shapes(self._backdrop or [], still=True)
        route = [_towed(line, self._places[index], shapes) for line in frame.get("route", [])]
        painter.shapes(route + frame.get("goal", []))
        if self._whole:
            self._trail(painter, index)
        painter.shapes(shapes, self._colours[index])
        return painter

    def _extent(self, labels: list[list[Any]]) -> list[float]:
        goals = [complex(*goal[2:4]) for frame in self._frames for goal in frame.get("goal", [])]
        named = [complex(x, y) for _, _, x, y in labels]
        points = [place for place in self._places if place is not None] + goals + named
        x_m, y_m, across_m, up_m = self._frames[0]["view"]
        xs, ys = [z.real for z in points] or [x_m], [z.imag for z in points] or [y_m]
        return [
            (min(xs) + max(xs)) / 2,
            (min(ys) + max(ys)) / 2,
            max(max(xs) - min(xs) + 2 * WHOLE_MARGIN_M, across_m),
            max(max(ys) - min(ys) + 2 * WHOLE_MARGIN_M, up_m),
        ]

    def _following(self, view: list[float], shapes: Shapes) -> list[float]:
        """A view that is too long for the picture is cut alike behind and ahead of the vehicle."""
        x_m, y_m, across_m, up_m = view
        kept = min(LONGEST_STRIP * up_m / across_m, 1.0)
        pivot_m = x_m if (place := _place(shapes)) is None else place.real
        return [pivot_m + (x_m - pivot_m) * kept, y_m, across_m * kept, up_m]

    def _trail(self, painter: Painter, index: int) -> None:
        for colour, alike in groupby(range(index), key=self._colours.__getitem__):
            ticks = [*alike]
            places = self._places[ticks[0] : ticks[-1] + 2]
            painter.line([place for place in places if place is not None], colour, 4)


def _place(shapes: Shapes) -> complex | None:
    return next((complex(*shape[2:4]) for shape in shapes if shape[1] == "vehicle"), None)


def _towed(line: list[Any], place: complex | None, shapes: Shapes) -> list[Any]:
    """A route that began at the vehicle still does, although the vehicle has glided on."""
    now = _place(shapes)
    if place is None or now is None or abs(complex(*line[2:4]) - place) > SAME_POINT_M:
        return line
    return [*line[:2], now.real, now.imag, *line[4:]]


def _mixed(start: Sequence[float], end: Sequence[float], share: float) -> list[float]:
    return [a + (b - a) * share for a, b in zip(start, end, strict=True)]


def _glided(shape: list[Any], frame: Frame, later: Frame, share: float) -> list[Any]:
    """Sensors give no identities, so a body glides toward the nearest of its kind in the later
    frame, once the view's own movement is allowed for."""
    kind, role, *body = shape
    if kind not in ("box", "disc"):
        return shape
    x_m, y_m = (body[axis] + later["view"][axis] - frame["view"][axis] for axis in (0, 1))

    def miss_m(other: list[float]) -> float:
        return math.hypot(other[0] - x_m, 3 * (other[1] - y_m))  # a lane apart is far

    others = [each[2:] for each in later["shapes"] if each[:2] == [kind, role]]
    target = min(others, key=miss_m, default=None)
    if target is None or miss_m(target) > SAME_BODY_M:
        target = [x_m, y_m, *body[2:]]
    target[2] = body[2] + math.remainder(target[2] - body[2], math.tau)
    return [kind, role, *_mixed(body, target, share)]
