"""Generates worlds from a seed. All share one walled arena, and all but `circle` start at 0, 0.

The shipped policies' results are stated for these numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.random import Generator

from twinpilot.domains.navigation import training_crowds as crowds
from twinpilot.domains.navigation.model.geometry import distances
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import FloatArray, Point
from twinpilot.sim.bullet.world import TALL_M, Gate, World, keep_clear, regions

WEST_M, EAST_M, SIDE_M = -2.0, 28.0, 7.0
GOAL_X_M, GOAL_SPREAD_M = 26.0, 3.0
WALL_M = 0.2
PASSAGE_M = 1.2
CLEARING_M = 1.2
CELL_M = 0.1
MOST_DRAWS = 10_000

TREES, TREE_RADII_M = 63, (0.15, 0.45)  # 0.15 to the square metre
TRAP_BACKS_X_M, TRAP_DEPTHS_M, TRAP_HALF_WIDTHS_M = (7.5, 15.0, 22.5), (3.0, 4.5), (3.0, 4.0)
TRAP_BYPASS_M = 2.2
MOVERS, MOVER_RADII_M, MOVER_SPEEDS_MPS, BYSTANDERS = 12, (0.25, 0.35), (0.4, 1.0), 8
PLAZA, STRIDE_S = crowds.CrowdKind(0.15, (0.6, 1.8), 0.15, 0.3, False, False), 0.1
GATES_X_M, WINDOW_M, WINDOW_HEIGHTS_M = (5.0, 11.0, 17.0, 23.0), (1.6, 1.3), (0.9, 2.3)
BEYOND_GATE_M = 1.5
LOW_WALL_HEIGHTS_M = (1.5, 2.0)

CIRCLE, CIRCLE_MIDDLE, CIRCLE_RADIUS_M, CIRCLE_JITTER_M = "circle", (13.0, 0.0), 4.5, 0.2

START = (0.0, 0.0, 0.0)
FOR_DRONES = ("gates", "wall")

Box = tuple[float, ...]
_NO_CYLINDERS = np.empty((0, 5))


def generate(name: str, rng: Generator, places: Sequence[Point] = ()) -> World:
    """Draw the named world, again and again until a ground vehicle could cross it if it has to.

    Cylinders that stand round any of the `places` are moved elsewhere, so their number stays the
    same.
    """
    while True:
        world = GENERATORS[name](rng)
        kept = reduce(cleared, places, world).cylinders
        if len(kept) < len(world.cylinders):
            cylinders = _scattered(rng, len(world.cylinders), [world.goal, *places], kept)
            world = world._replace(cylinders=cylinders)
        if name in FOR_DRONES or _passable(world):
            return world


def circle(rng: Generator, fleet: int, member: int) -> World:
    """Space a fleet round a circle, each bound for the far side, and give one member's world."""
    bearings = math.tau * (rng.uniform() + np.arange(fleet) / fleet)
    spokes_m = CIRCLE_RADIUS_M * np.column_stack([np.cos(bearings), np.sin(bearings)])
    jitter_m = rng.uniform(-CIRCLE_JITTER_M, CIRCLE_JITTER_M, (2, fleet, 2))
    places, goals = (np.array([spokes_m, -spokes_m]) + jitter_m + CIRCLE_MIDDLE).tolist()
    starts = [
        (x, y, math.atan2(goal_y - y, goal_x - x))
        for (x, y), (goal_x, goal_y) in zip(places, goals, strict=True)
    ]
    start = starts.pop(member)
    return World(_NO_CYLINDERS, _walled([]), start, tuple(goals[member]), others=tuple(starts))


def in_arena(x: float, y: float) -> bool:
    return WEST_M < x < EAST_M and abs(y) < SIDE_M


def cleared(world: World, place: Point) -> World:
    """Return the world without the cylinders that stand round a place."""
    gaps_m = distances(world.cylinders, world.boxes[:0], place[0], place[1])
    return world._replace(cylinders=world.cylinders[gaps_m > CLEARING_M])


def _empty(rng: Generator) -> World:
    return World(_NO_CYLINDERS, _walled([]), START, _far_goal(rng))


def _forest(rng: Generator) -> World:
    world = _empty(rng)
    return world._replace(cylinders=_scattered(rng, TREES, [world.goal]))


def _traps(rng: Generator) -> World:
    """Put three pockets across the way: a U, a dead end against a side wall, and one of either."""
    goal, walls = _far_goal(rng), []
    shut_sides = rng.permutation(np.array([0, rng.choice([-1, 1]), rng.integers(-1, 2)]))
    for back_x, shut_side in zip(TRAP_BACKS_X_M, shut_sides, strict=True):
        back_x += rng.uniform(-0.3, 0.3)
        middle_y = goal[1] * back_x / goal[0] + rng.uniform(-1, 1)
        ends_y = []
        for side in (-1, 1):
            out_m = min(side * middle_y + rng.uniform(*TRAP_HALF_WIDTHS_M), SIDE_M - TRAP_BYPASS_M)
            ends_y.append(side * (SIDE_M if side == shut_side else out_m))
            if side != shut_side:
                mouth_x = back_x - rng.uniform(*TRAP_DEPTHS_M)
                walls.append(_along(mouth_x, back_x + WALL_M / 2, ends_y[-1]))
        walls.append(_across(back_x, *ends_y))
    return World(_NO_CYLINDERS, _walled(walls), START, goal)


def _crowd(rng: Generator) -> World:
    """Add movers that cross diagonally from side to side, and keep off the start and the goal."""
    world = _empty(rng)
    ends_x = rng.uniform(3.0, GOAL_X_M - 3.0, (2, MOVERS))
    first_y = rng.uniform(0.5 - SIDE_M, SIDE_M - 0.5, MOVERS)
    second_y = -np.sign(first_y) * rng.uniform(3.0, SIDE_M - 0.5, MOVERS)
    radii_m, speeds_mps = (
        rng.uniform(*MOVER_RADII_M, MOVERS),
        rng.uniform(*MOVER_SPEEDS_MPS, MOVERS),
    )
    return world._replace(
        cylinders=_scattered(rng, BYSTANDERS, [world.goal]),
        movers=np.column_stack([ends_x[0], first_y, ends_x[1], second_y, radii_m, speeds_mps]),
    )


class _Walkers:
    """One episode's generated people, who walk on as they are asked about later times."""

    def __init__(self, rng: Generator) -> None:
        across_m = np.arange(-SIDE_M, SIDE_M, CELL_M)
        along_m = np.arange(WEST_M, EAST_M, CELL_M)
        from_ends_m = np.minimum(along_m - WEST_M, EAST_M - along_m)
        self._room = np.minimum.outer(SIDE_M - np.abs(across_m), from_ends_m).astype(np.float32)
        people = np.zeros((crowds.MOST_PEOPLE, crowds.PERSON_SIZE))
        count = crowds.place_people(PLAZA, self._room, -WEST_M, SIDE_M, rng, people)
        self._people, self._rng, self._time_s = people[:count], rng, 0.0

    def __call__(self, time_s: float, vehicle: Point) -> FloatArray:
        while self._time_s < time_s:
            crowds.move_people(self._people, self._room, PLAZA.changes_per_s, STRIDE_S, self._rng)
            self._time_s += STRIDE_S
        cylinders = self._people[:, : crowds.VX].copy()
        cylinders[:, :2] -= (self._time_s - time_s) * self._people[:, [crowds.VX, crowds.VY]]
        cylinders[:, :2] += WEST_M, -SIDE_M
        cylinders[:, crowds.TOP] = TALL_M
        return cylinders


def _plaza(rng: Generator) -> World:
    return _empty(rng)._replace(people=_Walkers(rng))


def _gates(rng: Generator) -> World:
    walls, gates = [], []
    for x in GATES_X_M:
        y, z = rng.uniform(-GOAL_SPREAD_M, GOAL_SPREAD_M), rng.uniform(*WINDOW_HEIGHTS_M)
        right_y, left_y = y - WINDOW_M[0] / 2, y + WINDOW_M[0] / 2
        walls += [
            _across(x, -SIDE_M, right_y),
            _across(x, left_y, SIDE_M),
            _across(x, right_y, left_y, top_m=z - WINDOW_M[1] / 2),
            _across(x, right_y, left_y, bottom_m=z + WINDOW_M[1] / 2),
        ]
        gates.append(Gate(x + BEYOND_GATE_M / 2, (x + BEYOND_GATE_M, y, z)))
    return World(_NO_CYLINDERS, _walled(walls), START, gates[-1].goal, gates=tuple(gates[:-1]))


def _wall(rng: Generator) -> World:
    x = rng.uniform(5.0, 10.0)
    wall = _across(x, -SIDE_M, SIDE_M, top_m=rng.uniform(*LOW_WALL_HEIGHTS_M))
    pad = (x + rng.uniform(4.0, 8.0), rng.uniform(-GOAL_SPREAD_M, GOAL_SPREAD_M), 0.0)
    return World(_NO_CYLINDERS, _walled([wall]), START, pad)


GENERATORS: dict[str, Callable[[Generator], World]] = {
    "empty": _empty,
    "forest": _forest,
    "traps": _traps,
    "crowd": _crowd,
    "plaza": _plaza,
    "gates": _gates,
    "wall": _wall,
}


def _far_goal(rng: Generator) -> Point:
    return GOAL_X_M, rng.uniform(-GOAL_SPREAD_M, GOAL_SPREAD_M)


def _across(
    x: float, from_y: float, to_y: float, *, bottom_m: float = 0.0, top_m: float = TALL_M
) -> Box:
    return x, (from_y + to_y) / 2, 0.0, WALL_M, to_y - from_y, bottom_m, top_m


def _along(from_x: float, to_x: float, y: float) -> Box:
    return (from_x + to_x) / 2, y, 0.0, to_x - from_x, WALL_M, 0.0, TALL_M


def _walled(walls: list[Box]) -> FloatArray:
    ends = [_across(x, -SIDE_M, SIDE_M) for x in (WEST_M - WALL_M / 2, EAST_M + WALL_M / 2)]
    sides = [
        _along(WEST_M - WALL_M, EAST_M + WALL_M, side * (SIDE_M + WALL_M / 2)) for side in (-1, 1)
    ]
    return np.array(ends + sides + walls)


def _scattered(
    rng: Generator, count: int, places: Sequence[Point], standing: FloatArray = _NO_CYLINDERS
) -> FloatArray:
    """Draw cylinders that overlap neither each other nor the clearings at start and `places`."""
    taken = [(place[0], place[1], CLEARING_M) for place in (START, *places)]
    clearings = len(taken)
    taken += [(x, y, radius_m) for x, y, radius_m in standing[:, :3].tolist()]
    for _ in range(MOST_DRAWS):
        if len(taken) == clearings + count:
            return np.array([(*each, 0.0, TALL_M) for each in taken[clearings:]])
        x, y = rng.uniform(WEST_M, EAST_M), rng.uniform(-SIDE_M, SIDE_M)
        radius_m = rng.uniform(*TREE_RADII_M)
        if all(math.hypot(x - each[0], y - each[1]) > radius_m + each[2] for each in taken):
            taken.append((x, y, radius_m))
    raise SettingError("domain.places", "they leave this world's obstacles no room; name fewer")


def _passable(world: World) -> bool:
    corner = np.array([WEST_M, -SIDE_M])
    cylinders, boxes = world.cylinders.copy(), world.boxes.copy()
    cylinders[:, :2] -= corner
    boxes[:, :2] -= corner
    room = np.ones((round(2 * SIDE_M / CELL_M), round((EAST_M - WEST_M) / CELL_M)), bool)
    keep_clear(room, CELL_M, cylinders, boxes, PASSAGE_M / 2)
    columns, rows = ((np.array([world.start[:2], world.goal]) - corner) / CELL_M).astype(int).T
    at_start, at_goal = regions(room)[rows, columns]
    return bool(at_start and at_start == at_goal)
