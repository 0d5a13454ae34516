"""The crowds that navigation trains in, and the curriculum that draws them from failures.

People walk, run, stop and turn, alone or in groups. They steer round what stands still, and never
give way to the vehicle or to each other.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.shortest_paths import CELL_M, Grid
from twinpilot.runtime.types import FloatArray

# A person is a cylinder's row, and then a velocity, the course and speed that are wanted, the
# usual speed, and the row of the one who leads the group.
X, Y, RADIUS, BOTTOM, TOP, VX, VY, COURSE, SPEED, PACE, LEADER = range(11)
PERSON_SIZE, MOST_PEOPLE = 11, 64
RADII_M, ABREAST_M, LARGEST_GROUP = (0.18, 0.36), 0.7, 4
EASING_S, SWAY_MPS, WANDER = 0.35, 0.06, 0.06  # the last two are per tick
STANDING_SHARE, SHARPEST_TURN = 0.25, 1.5
LOOK_AHEAD_M, VEER_PER_S = 1.0, 4.0
CLEARING_M, CLEARING_S = 1.2, 1.0


class CrowdKind(NamedTuple):
    """Describes a crowd. Each person changes course or speed `changes_per_s` times a second."""

    per_m2: float
    paces_mps: tuple[float, float]
    changes_per_s: float
    grouped_share: float
    in_streams: bool
    in_clutter: bool


# What each field of a kind may be. Some come twice, to be twice as likely.
CHOICES = (
    (0.02, 0.05, 0.1, 0.16, 0.24),
    ((0.3, 1.0), (0.6, 1.4), (0.6, 1.4), (1.0, 1.8), (0.8, 3.0)),
    (0.02, 0.08, 0.25),
    (0.0, 0.5),
    (False, True),
    (False, False, False, True),
)
MOST_RUNNERS_PER_M2 = 0.1
KEPT_SHARE, REMEMBERED_SHARE = 0.5, 0.9


class Curriculum:
    """Draws kinds of crowd, and after `adapt` more of those in which the policy fails.

    A choice weighs most where half of its episodes fail, since one that cannot be won teaches
    nothing either. `KEPT_SHARE` of the draws stay even, so that what works is not forgotten.
    """

    def __init__(self) -> None:
        self.odds = [np.full(len(each), 1 / len(each)) for each in CHOICES]
        self._tallies = [np.ones((len(each), 2)) for each in CHOICES]

    def draw(self, rng: np.random.Generator) -> list[int]:
        """Return an index into each row of `CHOICES`."""
        return [int(each.cumsum().searchsorted(rng.random() * each.sum())) for each in self.odds]

    def note(self, drawn: NDArray[np.int64], *, failed: bool) -> None:
        for tally, index in zip(self._tallies, drawn, strict=True):
            tally[index, int(failed)] += 1

    def adapt(self) -> None:
        for odds, tally in zip(self.odds, self._tallies, strict=True):
            failing = (tally[:, 1] + 0.5) / (tally.sum(axis=1) + 1)
            weights = (failing * (1 - failing)) ** 2
            odds[:] = KEPT_SHARE / len(odds) + (1 - KEPT_SHARE) * weights / weights.sum()
            tally *= REMEMBERED_SHARE


def kind_of(drawn: list[int]) -> CrowdKind:
    kind = CrowdKind._make(row[index] for row, index in zip(CHOICES, drawn, strict=True))
    runs = kind.paces_mps[1] > 2
    return kind._replace(per_m2=min(kind.per_m2, MOST_RUNNERS_PER_M2)) if runs else kind


@inlined
def _room_m(clearance: Grid, x: float, y: float) -> float:
    row, column = round(y / CELL_M), round(x / CELL_M)
    inside = 0 <= row < clearance.shape[0] and 0 <= column < clearance.shape[1]
    return float(clearance[row, column]) if inside else 0.0


@inlined
def _spares(person: FloatArray, x: float, y: float) -> bool:
    """Say whether a person leaves a vehicle at x, y the time to see them and to set off."""
    soon_x, soon_y = person[X] + person[VX] * CLEARING_S, person[Y] + person[VY] * CLEARING_S
    now_m, soon_m = math.hypot(person[X] - x, person[Y] - y), math.hypot(soon_x - x, soon_y - y)
    return bool(min(now_m, soon_m) > max(CLEARING_M, person[SPEED] * CLEARING_S / 1.5))


@compiled
def place_people(
    kind: CrowdKind,
    clearance: Grid,
    x: float,
    y: float,
    rng: np.random.Generator,
    people: FloatArray,
) -> int:
    """Fill `people` with a crowd round a vehicle at x, y, and count them."""
    rows, columns = clearance.shape
    count, stream = 0, rng.uniform(0.0, math.tau)
    wanted = min(math.ceil(kind.per_m2 * (clearance > RADII_M[1]).sum() * CELL_M**2), len(people))
    for _ in range(3 * wanted):
        course = stream + math.pi * (rng.random() < 0.4) + rng.normal(0.0, 0.2)
        course = course if kind.in_streams else rng.uniform(0.0, math.tau)
        pace_mps, cos, sin = rng.uniform(*kind.paces_mps), math.cos(course), math.sin(course)
        speed_mps = 0.0 if rng.random() < STANDING_SHARE / 2 else pace_mps
        first_x, first_y = rng.uniform(0.0, columns * CELL_M), rng.uniform(0.0, rows * CELL_M)
        leader = count
        size = (
            2 + int(rng.random() * (LARGEST_GROUP - 1)) if rng.random() < kind.grouped_share else 1
        )
        for place in range(min(size, wanted - count)):
            person, aside_m = people[count], place * ABREAST_M * rng.uniform(0.9, 1.1)
            person[X], person[Y] = first_x - sin * aside_m, first_y + cos * aside_m
            person[RADIUS], person[BOTTOM], person[TOP] = rng.uniform(*RADII_M), 0.0, 100.0
            person[VX], person[VY], person[LEADER] = speed_mps * cos, speed_mps * sin, leader
            person[COURSE], person[SPEED], person[PACE] = course, speed_mps, pace_mps
            roomy = _room_m(clearance, person[X], person[Y]) > person[RADIUS]
            count += roomy and _spares(person, x, y)
    return count


@inlined
def _veers(person: FloatArray, clearance: Grid) -> int:
    """Return the side to turn to if something stands in a person's way, and otherwise 0."""
    x, y = LOOK_AHEAD_M * math.cos(person[COURSE]), LOOK_AHEAD_M * math.sin(person[COURSE])
    ahead_m = _room_m(clearance, person[X] + x, person[Y] + y)
    left_m = _room_m(clearance, person[X] + (x - y) / 2, person[Y] + (y + x) / 2)
    right_m = _room_m(clearance, person[X] + (x + y) / 2, person[Y] + (y - x) / 2)
    if min(ahead_m, left_m, right_m) > person[RADIUS]:
        return 0
    return 1 if left_m >= right_m else -1


@compiled
def move_people(
    people: FloatArray, clearance: Grid, changes_per_s: float, dt_s: float, rng: np.random.Generator
) -> None:
    for row in range(len(people)):
        person, leader = people[row], people[int(people[row, LEADER])]
        if person[LEADER] != row:
            person[COURSE], person[SPEED] = leader[COURSE], leader[SPEED]
        elif rng.random() < changes_per_s * dt_s:
            person[COURSE] += rng.uniform(-SHARPEST_TURN, SHARPEST_TURN)
            person[SPEED] = 0.0 if rng.random() < STANDING_SHARE else person[PACE]
        side = _veers(person, clearance)
        if side:
            person[LEADER] = row
        person[COURSE] += side * VEER_PER_S * dt_s + rng.uniform(-WANDER, WANDER)
        share, sway_mps = dt_s / max(EASING_S, dt_s), SWAY_MPS * min(person[SPEED] + 0.2, 1.0)
        wanted = person[SPEED] * math.cos(person[COURSE]), person[SPEED] * math.sin(person[COURSE])
        for axis in range(2):
            person[VX + axis] += share * (wanted[axis] - person[VX + axis])
            person[VX + axis] += rng.uniform(-sway_mps, sway_mps)
            person[X + axis] += person[VX + axis] * dt_s
