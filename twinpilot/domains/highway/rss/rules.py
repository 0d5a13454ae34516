"""The figures that the rules go by, and the six moves with the speeds that they ask for."""

from __future__ import annotations

from typing import NamedTuple

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.road import (
    BRAKE,
    FASTER,
    SLOWER,
    SPEED_LAG_S,
    nearest_speed,
    speed_step_mps,
)
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.runtime.types import MEASURED, Readings

UNLIMITED_MPS2 = 100.0  # highway-env's cars follow a speed with a lag, and with no other limit


class Rules(NamedTuple):
    """Holds the settings as plain numbers, which compiled code can take."""

    min_speed_mps: float
    max_speed_mps: float
    speed_step_mps: float
    period_s: float
    slowest_move: int
    acceleration_mps2: float
    braking_mps2: float
    grip_mps2: float  # 0 for a car that steers as highway-env's do
    margin_m: float
    sight_m: float
    horizon_s: float
    their_braking_mps2: float
    their_acceleration_mps2: float
    their_response_s: float
    their_yielding_mps2: float
    traffic_low_mps: float
    traffic_high_mps: float


def rules_from(settings: HighwaySettings) -> Rules:
    traffic = settings.traffic
    return Rules(
        settings.speeds[0],
        settings.speeds[-1],
        speed_step_mps(settings),
        settings.period,
        BRAKE if "brake" in settings.actions else SLOWER,
        settings.acceleration or UNLIMITED_MPS2,
        settings.braking or UNLIMITED_MPS2,
        settings.grip or 0.0,
        settings.margin,
        settings.sight,
        settings.horizon,
        traffic.braking,
        traffic.acceleration,
        traffic.response,
        traffic.yielding,
        *settings.traffic_speeds,
    )


def as_measured(rules: Rules, readings: Readings) -> Rules:
    """Return the rules with the braking that the gate's monitor has found, if that is worse."""
    if MEASURED not in readings:
        return rules
    return rules._replace(braking_mps2=float(readings[MEASURED][0]))


@inlined
def target_after(rules: Rules, target_mps: float, speed_mps: float, move: int) -> float:
    """Return the speed that a move asks for. As in highway-env, it steps from the present one."""
    if move == BRAKE:
        return rules.min_speed_mps
    if move in (FASTER, SLOWER):
        return nearest_speed(rules, speed_mps, 1 if move == FASTER else -1)
    return target_mps


@inlined
def acceleration_toward(rules: Rules, speed_mps: float, target_mps: float) -> float:
    wanted_mps2 = (target_mps - speed_mps) / SPEED_LAG_S
    return min(max(wanted_mps2, -rules.braking_mps2), rules.acceleration_mps2)


@inlined
def following_gap_m(rules: Rules, follower_mps: float, speed_mps: float) -> float:
    """Return the room that someone needs, to respond late and still keep behind the car."""
    follower_mps = max(follower_mps, 0.0)
    slowing_m = (follower_mps**2 - speed_mps**2) / (2 * rules.their_yielding_mps2)
    return rules.margin_m + max(follower_mps * rules.their_response_s + slowing_m, 0.0)
