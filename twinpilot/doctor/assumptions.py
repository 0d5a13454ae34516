"""Holds the braking and the delay that the gate assumes against a recorded drive."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from twinpilot.config.scenario import Scenario
from twinpilot.doctor.stops import LETTING_GO_S, Drift, Stop, drifts_in, drives_in, stops_in
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.robot import BodySpec, RangingRobot

FEWEST_STOPS = 3
SLOWEST_SHARE, SLOWEST_MPS = 0.4, 0.5  # of the top speed; a stop counts from the lower of the two
BRAKING_PLAY, DELAY_PLAY_S = 0.05, 0.01  # about the estimates' own error
BRAKING, DELAY = "domain.braking", "gate.actuation_delay"


def assumption_findings(scenario: Scenario, domain: Domain, path: Path) -> list[Finding]:
    if not isinstance(domain.robot, RangingRobot):
        raise InputError(f"--from: the domain '{domain.name}' assumes no braking to estimate")
    body = domain.robot.body
    if body.rates is not None:
        raise InputError(
            "--from: it measures stops under velocities. With domain.rates the gate measures "
            "thrust and delay itself in flight, and says if they are not as declared"
        )
    slowest_mps = min(SLOWEST_SHARE * body.max_speed_mps, SLOWEST_MPS)
    drives = drives_in(path, scenario, domain, flies=body.flies)
    stops = [stop for drive in drives for stop in stops_in(drive, slowest_mps)]
    recipe = (
        f"record a drive with {FEWEST_STOPS} stops or more, better ten: go straight at "
        f"{body.max_speed_mps:g} m/s for a second, let the command fall to zero within "
        f"{LETTING_GO_S:g} s, and wait until the vehicle stands"
    )
    timed = [stop for stop in stops if not math.isnan(stop.delay_s)]
    if not any(speed_mps for drive in drives for _, speed_mps in drive.commands):
        fix = f"{recipe}. It needs the driver's commands: the command topic, vehicle.takeover on "
        fix += "ROS, or vehicle.manual on CAN"
        delay = Finding(DELAY, "it cannot be told: the drive holds no commands", fix)
    else:
        delay = _untold(DELAY, timed, slowest_mps, recipe) or _delay(timed, scenario)
    if drifts := [drift for drive in drives for drift in drifts_in(drive)]:
        return [_drifting(drifts), delay]
    return [
        _untold(BRAKING, stops, slowest_mps, recipe) or _braking(stops, body, scenario),
        delay,
    ]


def _drifting(drifts: Sequence[Drift]) -> Finding:
    """Fail on even one drift, since no figure for braking covers a vehicle that does not stop."""
    worst = max(drifts)
    found = (
        f"stops that did not end at rest: {len(drifts)}; in the worst, the vehicle went "
        f"{worst.distance_m:.2f} m in {worst.lasted_s:.0f} s, and was still moving"
    )
    fix = (
        "the gate's promise needs a stop that holds. Look for wind or a slope, another sender of "
        "commands, or a controller that does not hold still at zero speed; then record again"
    )
    return Finding(BRAKING, found, fix)


def _untold(check: str, stops: Sequence[Stop], slowest_mps: float, recipe: str) -> Finding | None:
    if len(stops) >= FEWEST_STOPS:
        return None
    found = f"it cannot be told; sudden stops from {slowest_mps:.2g} m/s or more: {len(stops)}"
    return Finding(check, found, recipe)


def _braking(stops: Sequence[Stop], body: BodySpec, scenario: Scenario) -> Finding:
    """Judge by the weaker quartile: the gate has to be right on most stops, and one is noise."""
    assumed_mps2, delay_s = body.braking_mps2, scenario.gate.actuation_delay
    limits_mps2 = [_limit_mps2(stop, body, delay_s) for stop in stops]
    weak_mps2, median_mps2 = np.percentile(limits_mps2, [25, 50])
    found = f"{median_mps2:.2f} m/s², and {weak_mps2:.2f} in the weaker quarter, {_basis(stops)}"
    fix = f"set {BRAKING} to {math.floor(weak_mps2 * 20) / 20:g}"
    if math.isnan(stops[0].delay_s):
        fix += "; or, if the driver braked less hard than a stop command does, record again"
    hopeful = assumed_mps2 > weak_mps2 * (1 + BRAKING_PLAY)
    return Finding(BRAKING, f"{found}; the gate assumes {assumed_mps2:g}", fix if hopeful else "")


def _limit_mps2(stop: Stop, body: BodySpec, assumed_delay_s: float) -> float:
    """Return the braking with which the gate's model, which eases off near rest, stops as far.

    Delay that the gate assumes in vain covers some of the way, by the share that it would at top
    speed, where that is least.
    """
    speed_mps = stop.speed_mps
    spare_s = assumed_delay_s - stop.delay_s if stop.delay_s < assumed_delay_s else 0.0
    whole_m = speed_mps**2 / (2 * stop.braking_mps2)
    covered_m = spare_s * speed_mps * min(speed_mps / body.max_speed_mps, 1.0)
    way_m, eased_m = max(whole_m - covered_m, whole_m / 2), speed_mps * body.response_s
    return speed_mps**2 / (way_m + math.sqrt(max(way_m**2 - eased_m**2, 0.0)))


def _delay(stops: Sequence[Stop], scenario: Scenario) -> Finding:
    median_s, slow_s = np.percentile([stop.delay_s for stop in stops], [50, 75])
    assumed_s = scenario.gate.actuation_delay
    found = f"{median_s:.3f} s, and {slow_s:.3f} in the slower quarter, {_basis(stops)}"
    fix = f"set {DELAY} to {math.ceil(round(slow_s * 100, 6)) / 100:g}"
    hopeful = assumed_s < slow_s - DELAY_PLAY_S
    return Finding(DELAY, f"{found}; the gate assumes {assumed_s:g}", fix if hopeful else "")


def _basis(stops: Sequence[Stop]) -> str:
    speeds_mps = [stop.speed_mps for stop in stops]
    return f"over {len(stops)} stops from {min(speeds_mps):.2g} to {max(speeds_mps):.2g} m/s"
