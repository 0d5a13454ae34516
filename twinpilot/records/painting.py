"""Paints the shapes of a report's frames on an image, for the animation."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from itertools import pairwise

from PIL import Image, ImageDraw

from twinpilot.records.pictures import Shapes

GROUND = "#232a34"
ROLE_COLOURS = {
    "obstacle": "#9aa5b4",
    "passable": "#9aa5b444",
    "boundary": "#d5dae1",
    "marking": "#5d6877",
    "forbidden": "#ff6b7d",
    "sensed": "#ffd84d",
    "goal": "#4fdc7b",
    "plan": "#c9a6ff",
}
DASH_M, GAP_M = 4.0, 6.0
MOST_DASHES = 200
FARTHEST_PX = 1e5  # Pillow takes time over a shape in proportion to its size, seen or not
_BOX = (0.5 - 0.3j, 0.5 + 0.3j, 0.42 + 0.5j, -0.5 + 0.5j, -0.5 - 0.5j, 0.42 - 0.5j)  # with a nose
_CELL = (0.5 + 0.5j, -0.5 + 0.5j, -0.5 - 0.5j, 0.5 - 0.5j)
_DISC = tuple(cmath.rect(0.5, cmath.tau * corner / 32) for corner in range(32))


class Painter:
    """The world from above. Points are complex numbers, in metres; `pen_px` is a thin line."""

    def __init__(self, size: tuple[int, int], centre: complex, pixel_m: float, pen_px: int) -> None:
        self.image = Image.new("RGB", size, GROUND)
        self._draw = ImageDraw.Draw(self.image, "RGBA")
        self._centre, self._pixel_m, self._pen_px = centre, pixel_m, pen_px

    def pixel(self, point: complex) -> tuple[float, float]:
        offset = (point - self._centre) / self._pixel_m
        offset /= max(abs(offset) / FARTHEST_PX, 1)
        return self.image.width / 2 + offset.real, self.image.height / 2 - offset.imag

    def line(self, points: Sequence[complex], colour: str, pens: int = 1) -> None:
        if len(points) > 1:
            self._draw.line([*map(self.pixel, points)], colour, pens * self._pen_px, "curve")

    def shapes(self, shapes: Shapes, vehicle_colour: str = "", *, still: bool = False) -> None:
        """Boxes that are `still` may be the cells of a wall, which noses would break up."""
        for kind, role, *numbers in shapes:
            colour = ROLE_COLOURS.get(role) or vehicle_colour
            if kind == "fan":
                self._fan(numbers, colour)
            elif kind in ("line", "area"):
                self._outline(_points(numbers), role, colour, filled=kind == "area")
            else:
                corners = _DISC if kind == "disc" else _CELL if still else _BOX
                self._body(_placed(corners, *numbers), role, colour)

    def _outline(self, points: list[complex], role: str, colour: str, *, filled: bool) -> None:
        if filled and len(points) > 2:
            self._draw.polygon([*map(self.pixel, points)], f"{colour[:7]}40")
        for stretch in _dashes(points) if role == "marking" else [points]:
            self.line(stretch, colour, 3 if role == "plan" else 1)

    def _body(self, corners: list[complex], role: str, colour: str) -> None:
        if role != "goal":
            self._draw.polygon([*map(self.pixel, corners)], colour)
        if role in ("goal", "vehicle"):
            self.line([*corners, *corners[:2]], colour if role == "goal" else "#ffffff", 2)

    def _fan(self, numbers: list[float], colour: str) -> None:
        x_m, y_m, first, last, *lengths = numbers
        step, reach = (last - first) / max(len(lengths) - 1, 1), 1.5 * self._pen_px
        for ray, length_m in enumerate(lengths):
            if length_m:
                x, y = self.pixel(complex(x_m, y_m) + cmath.rect(length_m, first + ray * step))
                self._draw.rectangle((x - reach, y - reach, x + reach, y + reach), colour)


def _points(numbers: Sequence[float]) -> list[complex]:
    return [complex(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=False)]


def _placed(
    corners: Sequence[complex], x: float, y: float, yaw: float, length: float, width: float
) -> list[complex]:
    turn = cmath.rect(1, yaw)
    return [complex(x, y) + turn * complex(z.real * length, z.imag * width) for z in corners]


def _dashes(points: Sequence[complex]) -> list[list[complex]]:
    dashes = []
    for start, end in pairwise(points):
        length_m, bearing = cmath.polar(end - start)
        for count in range(min(int(length_m // (DASH_M + GAP_M)), MOST_DASHES)):
            begins = start + cmath.rect(count * (DASH_M + GAP_M), bearing)
            dashes.append([begins, begins + cmath.rect(DASH_M, bearing)])
    return dashes
