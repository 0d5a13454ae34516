"""Reads a wheeled body's footprint as Nav2 writes it, and takes its convex hull."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import Any

MOST_CORNERS, LONGEST_TEXT = 64, 4096
FARTHEST_CORNER_M, NARROWEST_M = 3.0, 0.05
DENT_M2 = 1e-6
FORM = (
    f"should be 3 to {MOST_CORNERS} corners of [x, y] in metres from base_link, such as "
    "[[0.3, 0], [-0.2, 0.2], [-0.2, -0.2]]"
)

Corners = tuple[tuple[float, float], ...]


def footprint_in(value: Any) -> Corners | None:
    """Read a list of corners, or a string that spells one. As in Nav2, an empty one is none."""
    if isinstance(value, str):
        value = _spelt(value)
    if value is None or (isinstance(value, list | tuple) and not value):
        return None
    is_listed = isinstance(value, list | tuple) and 3 <= len(value) <= MOST_CORNERS
    if not (is_listed and all(map(_is_corner, value))):
        raise ValueError(FORM)
    if (farthest := max(abs(each) for corner in value for each in corner)) > FARTHEST_CORNER_M:
        limit = f"within {FARTHEST_CORNER_M:g} of base_link"
        raise ValueError(f"should be in metres and {limit}, but has {farthest!r:.12}")
    corners = tuple((float(x), float(y)) for x, y in value)
    if _width_m(hull(corners)) < NARROWEST_M:
        raise ValueError(f"its corners lie in a line, or within {NARROWEST_M:g} m of one")
    return corners


def hull(corners: Corners) -> list[complex]:
    """Return the corners of the convex hull, anticlockwise, by Andrew's monotone chain."""
    places = [complex(*corner) for corner in sorted(set(corners))]
    return _chain(places) + _chain(places[::-1])


def is_convex(corners: Corners) -> bool:
    return _area_m2(hull(corners)) - _area_m2([complex(*each) for each in corners]) < DENT_M2


def _spelt(text: str) -> Any:
    try:
        return ast.literal_eval(text.strip() or "[]") if len(text) <= LONGEST_TEXT else text
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _is_corner(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return is_pair and all(map(_is_number, value))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf


def _cross(first: complex, second: complex) -> float:
    return (first.conjugate() * second).imag


def _chain(places: Sequence[complex]) -> list[complex]:
    chain: list[complex] = []
    for place in places:
        while len(chain) > 1 and _cross(chain[-1] - chain[-2], place - chain[-2]) <= 0:
            chain.pop()
        chain.append(place)
    return chain[:-1]


def _area_m2(places: Sequence[complex]) -> float:
    return abs(sum(_cross(places[i - 1], place) for i, place in enumerate(places))) / 2


def _width_m(convex: Sequence[complex]) -> float:
    """Return the width of the narrowest strip that holds a convex polygon."""
    edges = [(place, place - convex[i - 1]) for i, place in enumerate(convex)]
    widths_m = (max(_cross(way, each - at) for each in convex) / abs(way) for at, way in edges)
    return min(widths_m, default=0.0)
