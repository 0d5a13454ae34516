"""Builds worlds from what is seen, under a hypothesis about the drivers, and tries moves in them.

LIKELY    they want the speed that they have, within `domain.traffic_speeds`, and give way
RESTLESS  they want more speed, follow closely, pull away from rest, and give way to nobody
SQUEEZE   those ahead slow down, and those behind speed up
SLOWING   everyone slows down

Which way each turns at a fork, and when each next looks round, differs from draw to draw.
"""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Record, Records, in_frame, pose_at, seen_from
from twinpilot.domains.highway.lanes.network import NO_LANE, Network, line_of
from twinpilot.domains.highway.road import FASTER, HYPOTHESES, KEEP, LEFT, RESTLESS, RIGHT
from twinpilot.domains.highway.rss.rules import Rules
from twinpilot.domains.highway.rss.survey import place_for
from twinpilot.domains.highway.rss.traffic import (
    DRIVER,
    REACHES_M,
    THOUGHT_S,
    act,
    change_lane,
    drive,
    settle,
)
from twinpilot.runtime.types import Setpoint

# By hypothesis.
_AHEAD_WISH = (1.0, 1.1, 0.85, 0.7)
_BEHIND_WISH = (1.0, 1.1, 1.1, 0.7)
_HEADWAY_S = (1.3, 0.8, 1.0, 1.3)

STANDING_MPS = 0.5
DRIFTING_MPS, DRIFTED_M = 0.4, 0.3  # sideways and off its lane's centre, when it changes lane
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly between whole numbers


@compiled
def imagine(
    rules: Rules, network: Network, vehicles: Records, setpoint: Setpoint, most: int, draw: int
) -> Records:
    """Build a world of the `most` nearest vehicles. The draw decides the hypothesis too."""
    car, hypothesis = vehicles[0], draw % HYPOTHESES
    apart_m = np.array([math.hypot(each.x - car.x, each.y - car.y) for each in vehicles])
    rows = np.argsort(apart_m, kind="mergesort")[:most]  # which is stable, so the car stays first
    world = np.zeros(len(rows), DRIVER)
    for index, row in enumerate(rows):
        driver, vehicle = world[index], vehicles[row]
        driver.x, driver.y, driver.cos, driver.sin = vehicle.x, vehicle.y, vehicle.cos, vehicle.sin
        driver.speed, driver.length, driver.width = vehicle.speed, vehicle.length, vehicle.width
        driver.lane = driver.leaving = driver.fork = NO_LANE
        driver.turn = (GOLDEN * (draw + 1) * (row + 1)) % 1.0
        driver.thought_s, driver.headway_s = driver.turn * THOUGHT_S, _HEADWAY_S[hypothesis]
        if (
            row
            and vehicle.fits
            and abs(vehicle.offset) < network.lanes[vehicle.lanes[0]].width * 0.6
        ):
            _put_on_lane(network, vehicle, driver)
            is_ahead = seen_from(car, vehicle.x, vehicle.y)[0] > 0
            wish = (_AHEAD_WISH if is_ahead else _BEHIND_WISH)[hypothesis]
            driver.wish_mps = wish * min(
                max(driver.speed, rules.traffic_low_mps), rules.traffic_high_mps
            )
            driver.wish_mps *= driver.speed > STANDING_MPS or hypothesis == RESTLESS
            driver.heeds = hypothesis != RESTLESS
    place = place_for(network, car, int(setpoint[0]))
    world[0].lane, world[0].offset, world[0].wish_mps = place.lane, place.offset, setpoint[1]
    world[0].station = place.station - network.lanes[place.lane].path_m
    _note_drift(network, world[0])
    return world


@inlined
def _put_on_lane(network: Network, vehicle: Record, driver: Record) -> None:
    fit = int(driver.turn * vehicle.fits)
    if abs(vehicle.offset) > REACHES_M:  # it is between two lanes, and not at a fork
        fit = 0
    driver.lane, driver.station = vehicle.lanes[fit], vehicle.stations[fit]
    driver.offset = vehicle.offset
    _note_drift(network, driver)
    here = network.lanes[driver.lane]
    beside = here.left if driver.offset > 0 else here.right
    drifts = driver.sideways * math.copysign(1.0, driver.offset) > DRIFTING_MPS
    if drifts and abs(driver.offset) > DRIFTED_M and beside != NO_LANE:
        change_lane(network.lanes, driver, beside)
        settle(network, driver)


@inlined
def _note_drift(network: Network, driver: Record) -> None:
    along = pose_at(line_of(network, network.lanes[driver.lane]), driver.station, 0.0)
    driver.speed = max(driver.speed, 0.0)
    driver.sideways = driver.speed * in_frame(along, driver.cos, driver.sin)[1]
    settle(network, driver)


@compiled
def time_to_contact(
    rules: Rules,
    network: Network,
    world: Records,
    move: int,
    spans_s: tuple[float, float, float],
    margin_m: float,
) -> float:
    """Return how long the best way on after a move avoids contact, or infinity.

    `spans_s` are the move's delay, the time for which it is kept up, and the horizon after that.
    """
    delay_s, hold_s, horizon_s = spans_s
    held = world.copy()
    drive(rules, network, held, delay_s, margin_m)  # nothing can be done about this much
    contact_s = _keep_up(rules, network, held, move, hold_s, margin_m)
    longest_s = 0.0
    for way_on in (KEEP, rules.slowest_move, FASTER):
        if contact_s == math.inf and longest_s < math.inf:
            after_s = _keep_up(rules, network, held.copy(), way_on, horizon_s, margin_m)
            longest_s = max(longest_s, after_s)
    return min(contact_s, hold_s + longest_s)


@compiled
def _keep_up(
    rules: Rules, network: Network, world: Records, move: int, span_s: float, margin_m: float
) -> float:
    """Make a move on each tick, though a change of lane only once, and return when contact came."""
    for tick in range(max(round(span_s / rules.period_s), 1)):
        act(rules, network, world[0], KEEP if tick and move in (LEFT, RIGHT) else move)
        contact_s = drive(rules, network, world, rules.period_s, margin_m)
        if contact_s < math.inf:
            return tick * rules.period_s + contact_s
    return math.inf
