"""The scenario's limits and assumptions, as the numbers that compiled code needs."""

from __future__ import annotations

import math
from typing import NamedTuple

from twinpilot.domains.navigation.model.body import Body, extent_m
from twinpilot.domains.navigation.settings import NavigationSettings

LEAST_REACH_M = 6.0
SLOWEST_REACTION_S = 1.0
VERTICAL_MARGIN_M = 0.1
LEAST_PLAY_M = 0.05


class Rules(NamedTuple):
    """Past `reach_m` everything counts as unseen. `play_m` is how far a drone may rise or sink and
    still be within the slice that its scan covers. Rangers that are not declared have an endless
    `vertical_range_m`."""

    margin_m: float
    memory_s: float
    obstacle_speed_mps: float
    reach_m: float
    play_m: float
    lowest_m: float
    highest_m: float
    vertical_range_m: float
    mount_x_m: float
    mount_y_m: float
    mount_yaw: float
    spin: float


def rules_from(settings: NavigationSettings, body: Body) -> Rules:
    speed_mps, scan = max(body.max_speed_mps, body.max_reverse_mps), settings.scan
    stopping_m = speed_mps**2 / (2 * body.braking_mps2) + speed_mps * SLOWEST_REACTION_S
    return Rules(
        settings.margin,
        math.inf if settings.memory is None else settings.memory,
        settings.obstacle_speed,
        max(LEAST_REACH_M, stopping_m + extent_m(body) + settings.margin),
        max(scan.height / 2 - body.half_height_m - VERTICAL_MARGIN_M, LEAST_PLAY_M),
        *settings.height_band,
        settings.vertical_range or math.inf,
        *scan.mount,
        -1.0 if scan.upside_down else 1.0,
    )
