"""A scan's beams as they lie on the body, and the runs of neighbours among them."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compilable, compiled, inlined
from twinpilot.domains.navigation.model.body import Rules
from twinpilot.runtime.types import FloatArray

Mask = NDArray[np.bool_]
Angle = TypeVar("Angle", float, FloatArray)

SEAM = math.radians(2)


class Beams(NamedTuple):
    """Describes a scan: beam i points `first + i * step` from the heading. A `ring` is 360°."""

    first: float
    step: float
    nearest_m: float
    farthest_m: float
    ring: bool


class Run(NamedTuple):
    """Spans the beams from `start` up to `end`, which on a ring may lie past the last."""

    start: int
    end: int


@compilable
def is_ring(step: float, count: int) -> bool:
    """Say whether a scan goes all the way round.

    A spinning lidar may lack a beam at the seam, but in a sparse scan that is a blind sector.
    """
    return abs(step) * (count + 0.5) + min(abs(step), SEAM) >= math.tau


@compilable
def beams_round(step: float, from_first: Angle) -> Angle:
    """Count an angle in beams. The whole part is the nearest beam, and may be past the last."""
    return (math.copysign(1.0, step) * from_first + abs(step) / 2) % math.tau / abs(step)


@inlined
def beams_of(rules: Rules, geometry: FloatArray, count: int) -> Beams:
    first, step = rules.mount_yaw + rules.spin * geometry[0], rules.spin * geometry[1]
    return Beams(first, step, geometry[2], geometry[3], is_ring(step, count))


@inlined
def beams_in(beams: Beams, angle: float) -> int:
    return math.ceil(angle / abs(beams.step))


@inlined
def angle_of(beams: Beams, run: Run) -> float:
    return (run.end - run.start) * abs(beams.step)


@inlined
def range_at(beams: Beams, ranges: FloatArray, beam: int) -> float:
    """Return a beam's range. Past either end a ring wraps round, and any other scan gives NaN."""
    return ranges[beam % len(ranges)] if beams.ring or 0 <= beam < len(ranges) else math.nan


@inlined
def flanks_m(beams: Beams, ranges: FloatArray, run: Run) -> tuple[float, float]:
    return range_at(beams, ranges, run.start - 1), range_at(beams, ranges, run.end)


@inlined
def end_of(rules: Rules, beams: Beams, beam: int, range_m: float) -> complex:
    """Return a place on a beam in the body's frame, as a complex number: ahead, and to the left."""
    angle = beams.first + beam * beams.step
    x, y = range_m * math.cos(angle), range_m * math.sin(angle)
    return complex(rules.mount_x_m + x, rules.mount_y_m + y)


@compiled
def runs_of(beams: Beams, chosen: Mask) -> list[Run]:
    """Return the runs of neighbouring beams among those chosen."""
    runs, start = [], 0
    for beam in range(len(chosen)):
        if not chosen[beam]:
            start = beam + 1
        elif beam + 1 == len(chosen) or not chosen[beam + 1]:
            runs.append(Run(start, beam + 1))
    if beams.ring and len(runs) > 1 and chosen[0] and chosen[-1]:
        runs[0] = Run(runs.pop().start, len(chosen) + runs[0].end)
    return runs
