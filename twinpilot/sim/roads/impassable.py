"""Refuses highway-env traffic in which a car that cannot stop can only crash."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from twinpilot.domains.highway.escape.traffic import HEADWAY_S, JAM_DISTANCE_M
from twinpilot.domains.highway.road import Road
from twinpilot.domains.highway.settings import BEGIN_AT_REST
from twinpilot.runtime.domain import Envelope, Timing
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Situation
from twinpilot.runtime.vehicle import Simulator

TRIALS = 5
TRIAL_S = 30.0
SPACING_M = 34.5  # highway-env's, between one car and the next in any lane, before its factors


def refuse_impassable_traffic(
    simulator: Simulator, envelope: Envelope, road: Road, config: Mapping[str, Any]
) -> None:
    """Refuse traffic in which even the most careful drive crashes in every trial.

    Trials take time, so a road on which the car can both pass and follow is spared them.
    """
    apart_m = road.lanes * SPACING_M * math.exp(-road.lanes / 8) / config["vehicles_density"]
    queue_mps = (apart_m - JAM_DISTANCE_M) / HEADWAY_S
    if road.lanes > 1 and queue_mps > road.min_speed_mps / 2:
        return
    if any(_gets_through(simulator, envelope, road, seed) for seed in range(TRIALS)):
        return
    cure = "add a lane, or lower sim.config.vehicles_density"
    if 0 < queue_mps < road.min_speed_mps:
        cure = f"{BEGIN_AT_REST}, {cure}"
    raise SettingError(
        "domain.lanes" if road.lanes == 1 else "sim.config.vehicles_density",
        f"the car can only crash here, as it did in {TRIALS} trials of {TRIALS} while braking all "
        f"it could; {cure}",
    )


def _gets_through(simulator: Simulator, envelope: Envelope, road: Road, seed: int) -> bool:
    """Say whether the gate's backup manoeuvre, which also swerves, lasts without a crash."""
    readings = simulator.reset(seed)
    setpoint = envelope.holding(readings)
    for _ in range(math.ceil(TRIAL_S / road.period_s)):
        situation, (backup, _) = Situation(readings, setpoint), envelope.backup(setpoint)
        action, _ = safest(envelope, situation, backup, Timing(0.0, road.period_s))
        setpoint = envelope.setpoint(situation, action)
        after = simulator.step(setpoint)
        if after.done:
            return not after.crashed
        readings = after.readings
    return True
