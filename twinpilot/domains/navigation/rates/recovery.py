"""The path that a command commits a quadrotor to, and its harm.

The path runs through the commands in flight, then the new one for as long as it may stand, and then
under the recovery controller until the drone is level and at rest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation.model.body import Body, Rules
from twinpilot.domains.navigation.model.geometry import depth_m
from twinpilot.domains.navigation.perception.movers import MOVES
from twinpilot.domains.navigation.rates.control import (
    HOLDS,
    STEP_S,
    STILL,
    UNTIL,
    command_in,
    track,
)
from twinpilot.domains.navigation.rates.model import (
    ON_THE_GROUND_M,
    Flight,
    Quad,
    Rates,
    advance,
    axes_of,
)
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.safety.escapes import FADING_S, HORIZON_S, PROMISED, intrusion_m2
from twinpilot.domains.navigation.safety.heights import harm_from_height
from twinpilot.domains.navigation.safety.risk import Scene
from twinpilot.domains.navigation.safety.sweep import TIME, TRAVEL, X, Y, Z
from twinpilot.runtime.types import FloatArray

SPEED, TILT = 6, 7  # a path's columns, after those of any body's
MOST_STEPS = 400
ROWS_APART = 3  # steps between the rows that are held against obstacles
AT_REST_MPS, AT_REST_RAD_PER_S = 0.05, 0.3
STRIDE_S = 0.1  # between the places that are held against movers
FREE_DIP_M = 0.05  # of the rim, which the vertical margin has room for
TOUCHDOWN_MPS = 0.6
NEVER_RESTS_M2 = 1.0
PER_RAD_M2, PER_MPS_M2 = 0.1, 0.02  # the harm of too much tilt, and of too much speed


class Outset(NamedTuple):
    """Holds how a drone flies, and what it is committed to before a new command takes effect.

    That command stands for one period, or up to `hold_s` if the next is late.
    """

    quad: Quad
    flight: Flight
    schedule: FloatArray
    hold_s: float


@inlined
def _speed_mps(flight: Flight) -> float:
    return math.sqrt(flight.vx**2 + flight.vy**2 + flight.vz**2)


@inlined
def _is_at_rest(flight: Flight) -> bool:
    turning = abs(flight.roll_rate) + abs(flight.pitch_rate)
    return _speed_mps(flight) < AT_REST_MPS and turning < AT_REST_RAD_PER_S


@inlined
def _note(path: FloatArray, row: int, flight: Flight, time_s: float) -> None:
    path[row, X], path[row, Y], path[row, Z], path[row, TIME] = flight.x, flight.y, flight.z, time_s
    path[row, SPEED] = _speed_mps(flight)
    path[row, TILT] = math.acos(min(max(axes_of(flight)[2][2], -1.0), 1.0))
    last = max(row - 1, 0)
    step_m = math.sqrt((flight.x - path[last, X]) ** 2 + (flight.y - path[last, Y]) ** 2)
    path[row, TRAVEL] = path[last, TRAVEL] + step_m


@compiled
def sweep(outset: Outset, command: Rates, stands_s: float) -> FloatArray:
    """Roll a command out, and then the recovery, and return the path."""
    quad, flight, time_s, rows = outset.quad, outset.flight, 0.0, 1
    legs, path = np.zeros((len(outset.schedule) + 1, UNTIL + 1)), np.zeros((MOST_STEPS, TILT + 1))
    legs[:-1] = outset.schedule
    for column in range(HOLDS):
        legs[-1, column] = command[column]
    legs[-1, UNTIL] = legs[-2, UNTIL] + stands_s
    _note(path, 0, flight, time_s)
    for leg in legs:
        while leg[UNTIL] - time_s > 1e-6 and rows < MOST_STEPS:
            dt_s = min(leg[UNTIL] - time_s, STEP_S)
            flight = advance(quad, flight, command_in(quad, flight, leg), dt_s)
            time_s, rows = time_s + dt_s, rows + 1
            _note(path, rows - 1, flight, time_s)
    calm = 0  # steps in a row, since a drone that leans may be at rest for an instant
    while calm < ROWS_APART and rows < MOST_STEPS:
        flight = advance(quad, flight, track(quad, flight, STILL), STEP_S)
        time_s, rows, calm = time_s + STEP_S, rows + 1, (calm + 1) * _is_at_rest(flight)
        _note(path, rows - 1, flight, time_s)
    return path[:rows]


@compiled
def _thinned(path: FloatArray) -> FloatArray:
    rows = np.empty((math.ceil((len(path) - 1) / ROWS_APART) + 1, path.shape[1]))
    for row in range(len(rows)):
        for column in range(path.shape[1]):
            rows[row, column] = path[min(row * ROWS_APART, len(path) - 1), column]
    return rows


@compiled
def _extremes(body: Body, path: FloatArray) -> FloatArray:
    """Return the path of a level body that would go as low and as high as the leaning one."""
    rows, lowest_m, highest_m = np.zeros((3, 3)), path[0, Z], path[0, Z]
    for row in range(len(path)):
        dip_m = max(body.radius_m * math.sin(min(path[row, TILT], math.pi / 2)) - FREE_DIP_M, 0.0)
        lowest_m = min(lowest_m, path[row, Z] - dip_m)
        highest_m = max(highest_m, path[row, Z] + dip_m)
    rows[0, X], rows[0, Y], rows[0, Z] = path[0, X], path[0, Y], path[0, Z]
    rows[1, Z] = lowest_m
    rows[2, X], rows[2, Y], rows[2, Z] = path[-1, X], path[-1, Y], highest_m
    return rows


@compiled
def _harm_from_excess(body: Body, quad: Quad, path: FloatArray) -> float:
    """Return the harm of leaning or flying faster than the limits allow, or of a hard touchdown."""
    tilt = max(paths.span(path, TILT)[1] - max(quad.max_tilt, path[0, TILT]), 0.0)
    speed_mps = max(paths.span(path, SPEED)[1] - max(body.max_speed_mps, path[0, SPEED]), 0.0)
    for row in range(1, len(path)):
        if path[row, Z] < ON_THE_GROUND_M <= path[row - 1, Z]:
            speed_mps += max(path[row, SPEED] - TOUCHDOWN_MPS, 0.0)
    return float(PER_RAD_M2 * tilt + PER_MPS_M2 * speed_mps)


@compiled
def _harm_from_movers(body: Body, movers: FloatArray, path: FloatArray) -> float:
    """Return the harm of the path, and of hovering at its end, up to the horizon."""
    walking, harm, row = movers[movers[:, MOVES] != 0], 0.0, 0
    before = path[0, X], path[0, Y], 0.0
    for step in range(1, round(HORIZON_S / STRIDE_S) + 1):
        while row < len(path) - 1 and path[row, TIME] < step * STRIDE_S - 1e-6:
            row += 1
        after = path[row, X], path[row, Y], step * STRIDE_S
        depth_m2 = intrusion_m2(body, walking, PROMISED, before, after, 1.0, 0.0)
        harm, before = harm + depth_m2 * STRIDE_S * math.exp(-after[2] / FADING_S), after
    return harm


@compiled
def harms_of(
    body: Body, rules: Rules, scene: Scene, quad: Quad, path: FloatArray
) -> tuple[float, float]:
    """Return a path's harm from all that stands still or is a limit, and that from what moves."""
    rows, surveyed = _thinned(path), scene.site.surveyed
    harm = NEVER_RESTS_M2 * (len(path) == MOST_STEPS) + _harm_from_excess(body, quad, path)
    harm += paths.harm_from_obstacles(body, rules, rows, scene.points)
    harm += paths.harm_from_the_unseen(body, rules, rows, scene.views, surveyed)
    harm += paths.harm_from_trespass(scene.site, body, rows)
    harm += paths.harm_from_trespass(scene.zones, body, rows)
    ends_m = min(
        depth_m(surveyed, path[0, X], path[0, Y]), depth_m(surveyed, path[-1, X], path[-1, Y])
    )
    room = scene.vertical, scene.unranged, ends_m > body.radius_m, scene.landing
    harm += harm_from_height(body, rules, _extremes(body, path), *room)
    return harm, _harm_from_movers(body, scene.movers, path)


@compiled
def harms_after(
    body: Body, rules: Rules, scene: Scene, outset: Outset, command: Rates
) -> tuple[float, float]:
    """Return a command's harms at their worst, whether the next one comes on time or late."""
    quad = outset.quad
    late = harms_of(body, rules, scene, quad, sweep(outset, command, outset.hold_s))
    prompt = harms_of(body, rules, scene, quad, sweep(outset, command, quad.period_s))
    return np.maximum(late[0], prompt[0]), np.maximum(late[1], prompt[1])  # which keeps a NaN
