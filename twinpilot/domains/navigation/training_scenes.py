"""The scenes that navigation trains in: squares of random clutter, or rebuilt recorded moments.

Each has the ways to a few goals worked out beforehand.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.features import FAR_M
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Drive,
    Motion,
    drive_of,
    measured,
)
from twinpilot.domains.navigation.model.geometry import distances
from twinpilot.domains.navigation.model.shortest_paths import (
    CELL_M,
    Cell,
    Grid,
    Passage,
    beside,
    clearance_among,
    costs_of,
    flood,
)
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.views import SEEN, STAMP, WARY_UNTIL
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.runtime.types import FloatArray, Situation

STEP_S = 0.1  # the length of a tick in training
GOALS, PLAZA_EVERY = 3, 4
MOST_CYLINDERS, MOST_BOXES = 90, 24
HEIGHTS_M, WALL_M = (0.0, 100.0), 0.3


class Worlds(NamedTuple):
    """Holds many scenes, with the scene as each array's first axis.

    `counts` says how many of its cylinders and boxes are in use. `corners` has the place of each
    scene's cell [0, 0].
    """

    cylinders: FloatArray
    boxes: FloatArray
    counts: NDArray[np.int64]
    clearances: Grid
    goals: FloatArray
    fields: Grid
    corners: FloatArray


def side_of(passage: Passage) -> float:
    return 3 + 4.5 * passage.farthest_aim_m


def empty_worlds(count: int, side_m: float, cylinders: int, boxes: int) -> Worlds:
    cells = round(side_m / CELL_M)
    return Worlds(
        np.zeros((count, cylinders, 5)),
        np.zeros((count, boxes, 7)),
        np.zeros((count, 2), np.int64),
        np.zeros((count, cells, cells), np.float32),
        np.zeros((count, GOALS, 2)),
        np.zeros((count, GOALS, cells, cells), np.float32),
        np.zeros((count, 2)),
    )


def outer_walls(side_m: float) -> list[tuple[float, ...]]:
    middle_m = side_m / 2
    across = [(middle_m, y, 0.0, side_m, WALL_M, *HEIGHTS_M) for y in (0.0, side_m)]
    return [*across, *((x, middle_m, 0.0, WALL_M, side_m, *HEIGHTS_M) for x in (0.0, side_m))]


def mild_costs(clearance: Grid, passage: Passage) -> Grid:
    """Return milder costs than the planner's, so that progress is paid mostly in metres."""
    return (1 + (costs_of(clearance, passage) - 1) / 3).astype(np.float32)


def make_worlds(count: int, passage: Passage, rng: np.random.Generator) -> Worlds:
    """Draw `count` scenes of random clutter. Every `PLAZA_EVERY`th, from the first, has little."""
    side_m = side_of(passage)
    worlds = empty_worlds(count, side_m, MOST_CYLINDERS, MOST_BOXES)
    for index in range(count):
        while not _build_at_random(worlds, index, side_m, passage, rng):
            pass
    return worlds


def _build_at_random(
    worlds: Worlds, index: int, side_m: float, passage: Passage, rng: np.random.Generator
) -> bool:
    """Draw one scene, and say whether enough of its square can be reached."""
    cylinders, boxes = _clutter(side_m, rng)
    if index % PLAZA_EVERY == 0:
        cylinders, boxes = cylinders[: rng.integers(8)], boxes[: 4 + rng.integers(2)]
    worlds.cylinders[index, : len(cylinders)], worlds.boxes[index, : len(boxes)] = cylinders, boxes
    worlds.counts[index] = len(cylinders), len(boxes)
    clearance = worlds.clearances[index]
    _fill_clearance(cylinders, boxes, clearance)
    costs = mild_costs(clearance, passage)
    roomy = open_cells = clearance > passage.needed_m + 2 * CELL_M
    for goal, field in zip(worlds.goals[index], worlds.fields[index], strict=True):
        if open_cells.mean() < 0.1:
            return False
        row, column = rng.choice(np.argwhere(open_cells))
        goal[:], field[:] = (column * CELL_M, row * CELL_M), math.inf
        field[row, column] = 0.0
        flood(field, clearance, costs, passage.needed_m + CELL_M / 3, (-1, -1))
        open_cells = roomy & np.isfinite(field)
    return True


def _clutter(side_m: float, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Draw poles, trunks, blocks and walls, in a mix that differs from one square to the next."""
    count = rng.integers(MOST_CYLINDERS // 8, MOST_CYLINDERS) // rng.choice([1, 1, 1, 8])
    radii_m = rng.uniform(0.06, side_m * rng.uniform(0.012, 0.035), count)
    cylinders = [(*rng.uniform(0, side_m, 2), radius_m, *HEIGHTS_M) for radius_m in radii_m]
    boxes = outer_walls(side_m)
    longest_m, square = side_m * rng.uniform(0.08, 0.45), rng.random() < 0.5
    for _ in range(rng.integers(0, MOST_BOXES - 4)):
        yaw = rng.integers(2) * math.pi / 2 if square else rng.uniform(0, math.pi)
        size_m = rng.uniform(0.3, longest_m), rng.uniform(0.15, 0.5)
        boxes.append((*rng.uniform(0, side_m, 2), yaw, *size_m, *HEIGHTS_M))
    return np.array(cylinders).reshape(-1, 5), np.array(boxes)


@compiled
def _fill_clearance(cylinders: FloatArray, boxes: FloatArray, clearance: Grid) -> None:
    for row in range(clearance.shape[0]):
        for column in range(clearance.shape[1]):
            nearest_m = distances(cylinders, boxes, column * CELL_M, row * CELL_M).min()
            clearance[row, column] = max(nearest_m, 0.0)


# Scenes from recorded moments, each in its own odometry's frame. What was sensed becomes walls and
# poles that stand still, and what was hidden is open ground.

MOST_POINTS = 500
APART_M, THICK_M, WIDEST_POLE_M = 0.04, 0.02, 0.3
RIM_M = 1.0  # between the farthest goal and the square's edge


class Moment(NamedTuple):
    """Says how a recorded episode begins. The memory's clock is set to a step before that."""

    motion: Motion
    setpoint: Drive
    goal: FloatArray
    level_m: float
    fov: float
    beam_step: float
    views: FloatArray
    points: FloatArray


def worlds_at(
    starts: Sequence[Situation], body: Body, passage: Passage, rng: np.random.Generator
) -> tuple[Worlds, list[Moment]]:
    """Rebuild a scene round each recorded situation."""
    side_m = max(side_of(passage), 2 * (FAR_M + RIM_M))
    worlds = empty_worlds(len(starts), side_m, MOST_POINTS, MOST_POINTS + 4)
    moments = [_moment(start, body, side_m / 2) for start in starts]
    for index, moment in enumerate(moments):
        _build_from_moment(worlds, index, moment, side_m, passage)
        _find_ways(worlds, index, moment, passage, rng)
    return worlds, moments


def _moment(start: Situation, body: Body, half_side_m: float) -> Moment:
    readings, flies = start.readings, body.kind == MULTIROTOR
    setpoint = drive_of(start.setpoint or (0.0, 0.0))
    motion = measured(body, np.array(readings[POSE]), np.array(readings[VELOCITY]), setpoint[3])
    goal = start.goal if all(map(math.isfinite, start.goal)) else ()
    views = readings[VIEWS].copy()
    views[:, STAMP] -= views[0, STAMP] + STEP_S
    views[:, WARY_UNTIL] = -math.inf
    places = _outline(readings[POINTS][:, :2], np.array(motion[:2]), half_side_m)
    points = np.zeros((len(places), 4))
    points[:, :2], points[:, SEEN] = places, -2 * STEP_S
    return Moment(
        motion if flies else motion._replace(z=0.0),
        setpoint,
        _within(motion, goal, half_side_m - RIM_M),
        goal[2] if goal[2:] > (0,) else motion.z,
        min(abs(readings[GEOMETRY][1]) * len(readings[SCAN]), math.tau),
        abs(readings[GEOMETRY][1]),
        views,
        points,
    )


def _within(motion: Motion, goal: Sequence[float], most_m: float) -> FloatArray:
    """Return the goal, or a place on the line to it. With none, the policy heads straight on."""
    here, ahead = np.array(motion[:2]), np.array([math.cos(motion.yaw), math.sin(motion.yaw)])
    away = np.array(goal[:2]) - here if goal else FAR_M * ahead
    return np.asarray(here + away * (most_m / max(*np.abs(away), most_m)))


def _outline(places: FloatArray, here: FloatArray, half_side_m: float) -> FloatArray:
    """Return the nearest places within the square, thinned, in the order of their bearings."""
    away = places[(np.abs(places - here) < half_side_m).all(axis=1)] - here
    away = away[np.argsort(np.hypot(*away.T))]
    # Patches that grow with the range, so that a dense scan loses detail only where it is far.
    scale_m = np.maximum(np.hypot(*away.T), 1.0)
    patches = np.rint(away * ((1 + np.log(scale_m)) / scale_m)[:, None] / APART_M)
    firsts = np.unique(patches[:, 0] + 1j * patches[:, 1], return_index=True)[1]
    away = away[np.sort(firsts)[:MOST_POINTS]]
    return np.asarray(here + away[np.argsort(np.arctan2(away[:, 1], away[:, 0]))])


def _build_from_moment(
    worlds: Worlds, index: int, moment: Moment, side_m: float, passage: Passage
) -> None:
    corner = worlds.corners[index] = np.array(moment.motion[:2]) - side_m / 2
    places = moment.points[:, :2] - corner
    boxes = np.concatenate([outer_walls(side_m), _walls(places, passage.needed_m)])
    boxes[:, :2] += corner
    poles = _poles(moment)
    worlds.cylinders[index, : len(poles)], worlds.boxes[index, : len(boxes)] = poles, boxes
    worlds.counts[index] = len(poles), len(boxes)
    cells = worlds.clearances.shape[1]
    along_m = CELL_M * np.arange(cells)
    inside_m = (np.minimum(along_m, side_m - along_m) - WALL_M / 2).clip(0)
    backs = 2 * poles[:, :2] - moment.points[:, :2] - corner
    sensed = clearance_among(np.concatenate([places, backs]), cells, cells, passage.liked_m)
    worlds.clearances[index] = np.minimum(sensed, np.minimum.outer(inside_m, inside_m))


def _walls(places: FloatArray, joined_m: float) -> FloatArray:
    """Join each place to the next with a box if that is near, or beams would slip between."""
    spans = np.roll(places, -1, axis=0) - places
    spans[np.hypot(*spans.T) > joined_m] = 0.0
    yaws, lengths_m = np.arctan2(spans[:, 1], spans[:, 0]), np.hypot(*spans.T) + THICK_M
    rest = np.tile((THICK_M, *HEIGHTS_M), (len(places), 1))
    return np.column_stack([places + spans / 2, yaws, lengths_m, rest])


def _poles(moment: Moment) -> FloatArray:
    """Put a pole behind each place, as wide as the beams were apart, for sparse scans to meet."""
    away = moment.points[:, :2] - moment.motion[:2]
    ranges_m = np.hypot(*away.T).clip(THICK_M)
    radii_m = (ranges_m * moment.beam_step).clip(THICK_M, WIDEST_POLE_M) / 2
    middles = moment.points[:, :2] + away * (radii_m / ranges_m)[:, None]
    return np.column_stack([middles, radii_m, np.tile(HEIGHTS_M, (len(away), 1))])


def _find_ways(
    worlds: Worlds, index: int, moment: Moment, passage: Passage, rng: np.random.Generator
) -> None:
    """Set the goals and their fields. The first is the recorded one, moved to free space."""
    clearance, corner = worlds.clearances[index], worlds.corners[index]
    costs, roomy = mild_costs(clearance, passage), clearance > passage.needed_m
    places = corner + CELL_M * np.argwhere(roomy | ~roomy.any())[:, ::-1]
    apart_m = np.hypot(*(places - moment.goal).T)
    goals, nearest = worlds.goals[index], places[apart_m.argmin()]
    goals[0] = moment.goal if apart_m.min() < CELL_M else nearest
    goals[1:] = places[rng.integers(len(places), size=len(goals) - 1)]
    for goal, field in zip([nearest, *goals[1:]], worlds.fields[index], strict=True):
        column, row = np.rint((goal - corner) / CELL_M).astype(int).tolist()
        _fill(field, (row, column), clearance, costs, passage.needed_m)


def _fill(field: Grid, goal: Cell, clearance: Grid, costs: Grid, needed_m: float) -> None:
    """Fill in the cost to a goal. Where no way leads there, the cost goes straight through."""
    field[:], field[goal] = math.inf, 0.0
    flood(field, clearance, costs, needed_m, (-1, -1))
    shut = np.isinf(field)
    onward = np.where(beside(shut), field, math.inf)
    flood(onward, clearance, np.where(shut, costs, math.inf), 0.0, (-1, -1))
    field[shut] = onward[shut]
