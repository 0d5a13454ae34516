"""Draws the lake from above. A cell is a metre across, with x its column and y minus its row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twinpilot.domains.grid.lake import HOLE, ICE, MAP, MOVES, Cell, Lake, directions
from twinpilot.domains.grid.model import action_for, is_table
from twinpilot.runtime.domain import Shape
from twinpilot.runtime.types import Point, Readings, Setpoint, Step

VIEW_ASPECT = 16 / 7
MOST_ARROWS = 64  # a whole table in every frame would be most of a report's size


def place_of(cell: Cell) -> tuple[float, float]:
    return float(cell[1]), float(-cell[0])


class GridDrawing:
    """Gives the shapes with which a report shows the lake, the agent and its plan."""

    def __init__(self, slippery: bool) -> None:
        self._directions = directions(slippery).tolist()

    def view(self, readings: Readings) -> tuple[float, float, float, float]:
        rows, columns = readings[MAP].shape
        height_m = max(rows + 1, (columns + 1) / VIEW_ASPECT)
        return (columns - 1) / 2, -(rows - 1) / 2, height_m * VIEW_ASPECT, height_m

    def scene(self, readings: Readings) -> list[Shape]:
        return [Shape("disc", "vehicle", (*place_of(Lake.of(readings).cell), 0.0, 0.55, 0.55))]

    def route(self, readings: Readings, steps: Sequence[Step]) -> list[Shape]:
        lake = Lake.of(readings)
        arrows: list[Shape] = []
        for step in steps:
            if is_table(step):
                return arrows + self._table(lake, step)
            if (action := action_for(lake, step)) is not None and lake.tile(lake.cell) == ICE:
                arrows.append(_arrow(lake.cell, action))
                lake = lake._replace(cell=lake.landing(lake.cell, action))
        return arrows

    def describe(self, setpoint: Setpoint) -> str:
        return f"row {setpoint[0]:.0f}, column {setpoint[1]:.0f}" if setpoint else "no target"

    def backdrop(self, scenery: Readings) -> list[Shape]:
        if MAP not in scenery:
            return []
        rows, columns = scenery[MAP].shape
        right, bottom = columns - 0.5, 0.5 - rows
        shore = (-0.5, 0.5, right, 0.5, right, bottom, -0.5, bottom, -0.5, 0.5)
        holes = [(row, column) for row, column in np.argwhere(scenery[MAP] == HOLE).tolist()]
        discs = [Shape("disc", "obstacle", (*place_of(hole), 0.0, 0.9, 0.9)) for hole in holes]
        return [Shape("line", "boundary", shore), *discs]

    def goal(self, position: Point) -> list[Shape]:
        return [Shape("disc", "goal", (*position[:2], 0.0, 0.8, 0.8))]

    def gauges(self, readings: Readings) -> dict[str, float]:
        return {}

    def _table(self, lake: Lake, table: Step) -> list[Shape]:
        """Draw the actions in the nearest cells that the table may lead to."""
        cells = [lake.cell]
        arrows: list[Shape] = []
        for cell in cells:
            action = action_for(lake._replace(cell=cell), table)
            if action is not None and lake.tile(cell) == ICE and len(arrows) < MOST_ARROWS:
                arrows.append(_arrow(cell, action))
                landings = (lake.landing(cell, way) for way in self._directions[action])
                cells += [each for each in landings if each not in cells]
        return arrows


def _arrow(cell: Cell, action: int) -> Shape:
    centre, ahead = complex(*place_of(cell)), complex(*place_of(MOVES[action]))
    corners = [centre + ahead * each for each in (0.1 + 0.2j, 0.35, 0.1 - 0.2j)]
    return Shape("line", "plan", tuple(part for z in corners for part in (z.real, z.imag)))
