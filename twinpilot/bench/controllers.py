"""Controllers for the gate alone to stand behind, and the cheap guards that it is compared with.

Each gives a rover's speed and yaw rate. Places are complex numbers.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.navigation.model.body import Body, Places, clip, gaps_m
from twinpilot.domains.navigation.model.shortest_paths import (
    CELL_M,
    Passage,
    costs_of,
    downhill,
    flood,
)
from twinpilot.domains.navigation.sensors import GEOMETRY, SCAN
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.types import Action, FloatArray, Readings

TURN_GAIN_PER_S = 3.0


def head_for(body: Body, place: complex) -> Action:
    """Steer at a place in the body's frame at full speed, whatever is in the way."""
    return body.max_speed_mps, clip(TURN_GAIN_PER_S * cmath.phase(place), body.max_turn)


def returns_in(readings: Readings, scan: ScanSettings) -> Places:
    """Return where the scan met something, in the body's frame."""
    (first, step, nearest_m, farthest_m), ranges_m = readings[GEOMETRY].tolist(), readings[SCAN]
    beams = np.flatnonzero((nearest_m <= ranges_m) & (ranges_m < farthest_m))
    angles = scan.mount[2] + (first + step * beams) * (-1 if scan.upside_down else 1)
    return np.asarray(complex(*scan.mount[:2]) + ranges_m[beams] * np.exp(1j * angles))


# Two of the models of Nav2's collision monitor. The counts and times are those of its examples.
ZONE_RETURNS, APPROACH_RETURNS = 4, 6
APPROACH_S, APPROACH_STEP_S = 1.2, 0.1
REACTION_S, BESIDE_M = 0.15, 0.1


def stop_zone(body: Body, action: Action, returns: Places, top_mps: float) -> Action:
    """Stop while there are returns in a box ahead, which is as long as a stop from top speed."""
    stop_m = top_mps * REACTION_S + top_mps**2 / (2 * body.braking_mps2)
    ahead = (returns.real > 0) & (returns.real < body.centre_m + body.half_length_m + stop_m)
    inside = ahead & (np.abs(returns.imag) < body.half_width_m + BESIDE_M)
    return (0.0, 0.0) if np.count_nonzero(inside) >= ZONE_RETURNS else action


def slow_down(body: Body, action: Action, returns: Places) -> Action:
    """Scale a command so that the outline, following it, is `APPROACH_S` from any collision."""
    (speed_mps, yaw_rate), place, yaw = action, 0j, 0.0
    for time_s in np.arange(0.0, APPROACH_S, APPROACH_STEP_S).tolist():
        place += cmath.rect(speed_mps * APPROACH_STEP_S, yaw)
        yaw += yaw_rate * APPROACH_STEP_S
        inside = gaps_m(body, (returns - place) / cmath.rect(1, yaw)) <= 0
        if np.count_nonzero(inside) >= APPROACH_RETURNS:
            return speed_mps * time_s / APPROACH_S, yaw_rate * time_s / APPROACH_S
    return action


LIKED_M, SMOOTHINGS, PUSH = 0.7, 300, 0.1
AIM_S, NEAREST_AIM_M, FARTHEST_AIM_M = 0.6, 0.3, 0.9
SLOW_BEND_M, SLOW_ROOM_M, SLOWEST_MPS = 0.9, 0.6, 0.25
TURNS_FROM, TURNING = 0.785, 1.8  # rad off the aim, and the rad/s of the turn on the spot


class PathFollower:
    """Follows a path among known cylinders by regulated pure pursuit, as Nav2's controller does.

    The path is the cheapest on a grid where tight places are dear, and is then smoothed. The
    follower slows in bends and in tight places, and turns on the spot to an aim that is far off.
    """

    def __init__(
        self, body: Body, margin_m: float, cylinders: FloatArray, start: complex, goal: complex
    ) -> None:
        self._body, self._passed = body, 0
        self._centres, self._radii_m = cylinders[:, 0] + 1j * cylinders[:, 1], cylinders[:, 2]
        self._path = self._smoothed(self._shortest(start, goal, body.half_width_m + margin_m))
        self._rooms_m = self._gaps_m(self._path).min(axis=-1)

    def action(self, place: complex, yaw: float, speed_mps: float, top_mps: float) -> Action:
        path = self._path
        self._passed += int(np.abs(path[self._passed :][:20] - place).argmin())
        aim_m = min(max(AIM_S * speed_mps, NEAREST_AIM_M), FARTHEST_AIM_M)
        aim = (self._aim(place, aim_m) - place) / cmath.rect(1, yaw)
        if abs(cmath.phase(aim)) > TURNS_FROM:
            return 0.0, math.copysign(min(TURNING, self._body.max_turn), aim.imag)
        curvature = 2 * aim.imag / abs(aim) ** 2
        ahead = self._passed + math.ceil((aim_m + speed_mps * AIM_S) / CELL_M)
        room_m = float(self._rooms_m[self._passed : ahead].min()) - self._body.half_width_m
        share = min(1.0, room_m / SLOW_ROOM_M, 1 / max(abs(curvature) * SLOW_BEND_M, 1.0))
        speed_mps = max(top_mps * share, min(SLOWEST_MPS, top_mps))
        return speed_mps, clip(speed_mps * curvature, self._body.max_turn)

    def _aim(self, place: complex, aim_m: float) -> complex:
        rest = self._path[self._passed :]
        return complex(next(iter(rest[np.abs(rest - place) >= aim_m]), rest[-1]))

    def _gaps_m(self, places: Places) -> FloatArray:
        return np.asarray(np.abs(places[..., None] - self._centres) - self._radii_m)

    def _shortest(self, start: complex, goal: complex, needed_m: float) -> Places:
        everything = np.append(self._centres, (start, goal))
        xs, ys = (
            np.arange(each.min(), each.max() + CELL_M, CELL_M)
            for each in (everything.real, everything.imag)
        )
        grid = xs + 1j * ys[:, None]
        rooms_m = np.array([self._gaps_m(row).min(axis=-1) for row in grid], np.float32)
        first, last = (divmod(int(np.abs(grid - end).argmin()), len(xs)) for end in (start, goal))
        field = np.full(grid.shape, np.inf, np.float32)
        field[last] = 0.0
        costs = costs_of(rooms_m, Passage(needed_m, LIKED_M, 0.0, 0.0))
        flood(field, rooms_m, costs**2, needed_m, (-1, -1))
        cells = [first]
        while (cell := downhill(field, cells[-1])) != cells[-1]:
            cells.append(cell)
        return np.array([*(grid[cell] for cell in cells), goal])

    def _smoothed(self, path: Places) -> Places:
        """Draw each point toward its neighbours, and push it from the nearest cylinder."""
        inner = path[1:-1]
        for _ in range(SMOOTHINGS):
            gaps = self._gaps_m(inner)
            away = np.exp(1j * np.angle(inner - self._centres[gaps.argmin(axis=-1)]))
            push = PUSH * np.maximum(LIKED_M - gaps.min(axis=-1), 0.0) * away
            inner += push
            inner += ((path[:-2] + path[2:]) / 2 - inner) / 2
        return path
