"""Surveys a state from one lane: who is along it, and when those on other lanes could cross it.

Distances are along the lane's path from the car's middle. Nothing here depends on the action.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import (
    Pose,
    Record,
    Records,
    between,
    extents,
    in_frame,
    pose_at,
    project,
    record_type,
)
from twinpilot.domains.highway.lanes.network import (
    ANY_NUMBER,
    NO_LANE,
    Network,
    Place,
    least_distance_m,
    line_of,
    locate,
    misfit_m,
)
from twinpilot.domains.highway.rss.rules import Rules
from twinpilot.domains.highway.settings import TOP_SPEED_MPS
from twinpilot.runtime.types import FloatArray

# Where each vehicle is in the graph of lanes. At a fork it is on every lane that fits it.

MOST_FITS = 4
VEHICLE = record_type(
    x="f8",
    y="f8",
    cos="f8",
    sin="f8",
    speed="f8",  # negative if it backs along its lane
    length="f8",
    width="f8",
    fits="i8",
    lanes=("i8", (MOST_FITS,)),
    stations=("f8", (MOST_FITS,)),
    offset="f8",  # from the first of those lanes, which fits best
)
POINTING_MPS = 0.5  # below this a velocity may be noise, and does not show which way one points
STILL_MPS = 0.05
BACKING_MPS, WAITING_MPS = 3.0, 0.3
ON_LANE_M = 3.5  # of misfit
AS_LIKELY_M = 1.0  # more misfit than the best lane's


@inlined
def pose_of(vehicle: Record) -> Pose:
    return Pose(vehicle.x, vehicle.y, vehicle.cos, vehicle.sin)


@compiled
def vehicles_of(network: Network, cars: FloatArray) -> Records:
    """Put rows of x, y, vx, vy, length and width on the lanes. The first is the car's own."""
    vehicles = np.zeros(len(cars), VEHICLE)
    misfits_m, stations_m = np.empty(len(network.lanes)), np.empty(len(network.lanes))
    for row in range(len(cars)):
        vehicle = vehicles[row]
        vehicle.x, vehicle.y, vx, vy, vehicle.length, vehicle.width = cars[row]
        vehicle.speed, vehicle.cos = math.sqrt(vx * vx + vy * vy), 1.0
        if vehicle.speed > 0:
            vehicle.cos, vehicle.sin = vx / vehicle.speed, vy / vehicle.speed
        for lane in range(len(network.lanes)):
            misfits_m[lane], stations_m[lane] = _fit(network, network.lanes[lane], vehicle)
            if row == 0 and network.lanes[lane].path == NO_LANE:  # the car keeps to its route
                misfits_m[lane] = math.inf
        worst_m = min(misfits_m.min() + AS_LIKELY_M, ON_LANE_M)
        while vehicle.fits < MOST_FITS and misfits_m.min() <= worst_m:
            best = int(misfits_m.argmin())
            vehicle.lanes[vehicle.fits], vehicle.stations[vehicle.fits] = best, stations_m[best]
            vehicle.fits, misfits_m[best] = vehicle.fits + 1, math.inf
        if vehicle.fits:
            _align(line_of(network, network.lanes[vehicle.lanes[0]]), vehicle)
    return vehicles


@inlined
def _fit(network: Network, lane: Record, vehicle: Record) -> tuple[float, float]:
    """Return how ill a vehicle fits a lane, and its station there."""
    if least_distance_m(lane, vehicle.x, vehicle.y) > ON_LANE_M:
        return math.inf, 0.0
    beside = project(line_of(network, lane), vehicle.x, vehicle.y)
    if vehicle.speed < POINTING_MPS:  # with its middle off the lane, it is parked beside that
        return beside.distance if beside.distance <= lane.width / 2 else math.inf, beside.station
    least_m = misfit_m(beside, pose_of(vehicle))
    if vehicle.speed < BACKING_MPS:
        backward = Pose(vehicle.x, vehicle.y, -vehicle.cos, -vehicle.sin)
        least_m = min(least_m, misfit_m(beside, backward) + AS_LIKELY_M)
    return least_m, beside.station


@inlined
def _align(line: Records, vehicle: Record) -> None:
    """Point a vehicle that stands or backs the way that its lane goes."""
    beside = project(line, vehicle.x, vehicle.y)
    vehicle.offset = beside.offset
    along, _ = in_frame(beside, vehicle.cos, vehicle.sin)
    if vehicle.speed < POINTING_MPS:
        vehicle.cos, vehicle.sin, vehicle.speed = beside.cos, beside.sin, along * vehicle.speed
    elif along < 0:
        vehicle.cos, vehicle.sin, vehicle.speed = -vehicle.cos, -vehicle.sin, -vehicle.speed


STRAYED_LANES = 1.75


@inlined
def place_for(network: Network, car: Record, number: int) -> Place:
    """Find the car on the lane with this number or, if that is nowhere near, on the nearest."""
    place = locate(network, pose_of(car), number)
    if place.lane == NO_LANE or place.distance > STRAYED_LANES * network.paths[place.path].width:
        return locate(network, pose_of(car), ANY_NUMBER)
    return place


# Vehicles as they are seen from a path, each in the box round its outline.

SIGHTING = record_type(
    ahead="f8",
    offset="f8",
    half_length="f8",
    half_width="f8",
    speed="f8",  # along the path
    sideways="f8",
    is_off_route="?",  # on another lane, which it is taken to keep to unless it merges
    merges="?",  # on a slip road that ends beside the path
    is_crossing="?",  # in a conflict with the path just now
)
# The time in which a vehicle on another lane may be in the way, were the car `ahead` metres on.
WINDOW = record_type(
    ahead="f8",
    from_s="f8",
    until_s="f8",
    likely_from_s="f8",  # at its present speed
    likely_until_s="f8",
    joins_at_mps="f8",  # how fast it may then come up behind the car, or 0
)


class Survey(NamedTuple):
    """Holds what is along one path. The first sighting is the car's own."""

    place: Place
    line: Records
    lane_width_m: float
    end_m: float
    car_width_m: float
    sightings: Records
    windows: Records


@compiled
def survey(rules: Rules, network: Network, vehicles: Records, place: Place) -> Survey:
    path = network.paths[place.path]
    whole = line_of(network, path)
    line = between(whole, place.station - rules.sight_m, place.station + rules.sight_m)
    sightings = np.zeros(len(vehicles), SIGHTING)
    for row in range(len(vehicles)):
        near = line if row else between(whole, place.station - 1.0, place.station + 1.0)
        _sight(near, place.station, vehicles[row], sightings[row])
        lane = vehicles[row].lanes[0]
        sightings[row].is_off_route = vehicles[row].fits and network.lanes[lane].path == NO_LANE
        sightings[row].merges = vehicles[row].fits and network.lanes[lane].merges_into == place.path
    windows = _windows(rules, network, vehicles, place, sightings)
    end_m = path.length - place.station
    return Survey(place, line, path.width, end_m, vehicles[0].width, sightings, windows)


@inlined
def _sight(line: Records, station_m: float, vehicle: Record, sighting: Record) -> None:
    beside = project(line, vehicle.x, vehicle.y)
    cos, sin = in_frame(beside, vehicle.cos, vehicle.sin)
    if not vehicle.fits and vehicle.speed < POINTING_MPS:  # it is taken to be parked along it
        cos, sin = 1.0, 0.0
    # In a bend a body points along its rear axle's way, so that much of an angle is no drift.
    rear = pose_at(line, beside.station - math.copysign(vehicle.length / 2, cos), 0.0)
    rear_sin = in_frame(rear, vehicle.cos, vehicle.sin)[1]
    drift = min(max(0.0, min(sin, rear_sin)), max(sin, rear_sin))
    sighting.ahead, sighting.offset = beside.station - station_m, beside.offset
    sighting.half_length, sighting.half_width = extents(vehicle.length, vehicle.width, cos, sin)
    sighting.speed, sighting.sideways = vehicle.speed * cos, vehicle.speed * drift


@compiled
def _windows(
    rules: Rules, network: Network, vehicles: Records, place: Place, sightings: Records
) -> Records:
    conflicts = conflicts_ahead(network.conflicts, place, rules.sight_m)
    windows = np.empty((len(conflicts) + 1) * len(vehicles) if len(conflicts) else 0, WINDOW)
    count, starts_m = 0, np.empty(len(network.lanes))
    for row in range(1, len(vehicles) if len(conflicts) else 0):
        vehicle, wall_m = vehicles[row], math.inf
        _measure_to_lanes(rules, network, vehicle, place.path, starts_m)
        for conflict in conflicts:
            start_m, lane = starts_m[conflict.lane], network.lanes[conflict.lane]
            if _is_in_play(rules, vehicle, conflict, start_m, place.station):
                limit_mps = max(lane.limit_mps, network.lanes[vehicle.lanes[0]].limit_mps)
                _time(rules, vehicle, conflict, start_m, limit_mps, windows[count])
                windows[count].ahead = conflict.station - place.station
                sightings[row].is_crossing |= windows[count].from_s == 0
                past_m = _shortest_stop_m(rules, vehicle) - (start_m + lane.length)
                if conflict.joins and past_m > 0 and start_m + lane.length < windows[count].ahead:
                    lengths_m = vehicle.length + vehicles[0].length
                    wall_m = min(wall_m, windows[count].ahead + past_m - lengths_m)
                count += 1
        if wall_m < math.inf:  # it goes first into the car's lane, and may stop there
            window = windows[count]
            window.ahead, window.from_s, window.until_s = wall_m, 0.0, math.inf
            window.likely_from_s, window.likely_until_s, window.joins_at_mps = math.inf, 0.0, 0.0
            count += 1
    return windows[:count]


@inlined
def conflicts_ahead(conflicts: Records, place: Place, sight_m: float) -> Records:
    first = last = 0
    for index in range(len(conflicts)):
        key = conflicts[index].path, conflicts[index].station
        first += key < (place.path, place.station - 0.5)
        last += key < (place.path, place.station + sight_m)
    return conflicts[first:last]


@compiled
def _measure_to_lanes(
    rules: Rules, network: Network, vehicle: Record, path: int, starts_m: FloatArray
) -> None:
    """Write how far a vehicle has to each lane's start, by ways that keep off the car's path.

    One that is on that path already has none, since it follows the car or leads it.
    """
    starts_m[:] = math.inf
    waiting = [(vehicle.lanes[fit], -vehicle.stations[fit]) for fit in range(vehicle.fits)]
    for index, _ in waiting:
        if network.lanes[index].path == path:
            return
    while waiting:
        index, start_m = waiting.pop()
        lane = network.lanes[index]
        if lane.path != path and start_m < min(starts_m[index], rules.sight_m):
            starts_m[index] = start_m
            for onward in lane.next[: lane.exits]:
                waiting.append((onward, start_m + lane.length))


@inlined
def _shortest_stop_m(rules: Rules, vehicle: Record) -> float:
    return max(float(vehicle.speed), 0.0) ** 2 / (2 * rules.their_braking_mps2)


@inlined
def _is_in_play(
    rules: Rules, vehicle: Record, conflict: Record, start_m: float, station_m: float
) -> bool:
    """Say whether a vehicle can come to a conflict, and is not bound and able to stop short."""
    if start_m == math.inf or start_m + conflict.to_m + vehicle.length / 2 < 0:
        return False
    # Whoever stands while the car is in their way is waiting for it, or both would wait for ever.
    if abs(vehicle.speed) < WAITING_MPS and station_m > conflict.first_m - 0.5:
        return bool(start_m + conflict.from_m < vehicle.length / 2)
    room_m = start_m + conflict.entry_m - vehicle.length / 2
    yields = room_m > vehicle.speed**2 / (2 * rules.their_yielding_mps2)
    return not (conflict.has_priority and yields)


@inlined
def _time(
    rules: Rules,
    vehicle: Record,
    conflict: Record,
    start_m: float,
    limit_mps: float,
    window: Record,
) -> None:
    """Write the soonest that a vehicle can reach a conflict, and the latest that it can leave."""
    reach_m = max(start_m + conflict.from_m - vehicle.length / 2, 0.0)
    clear_m = start_m + conflict.to_m + vehicle.length / 2
    speed_mps, push_mps2 = max(vehicle.speed, 0.0), rules.their_acceleration_mps2
    top_mps = max(speed_mps, min(limit_mps, TOP_SPEED_MPS))
    then_mps = min(math.sqrt(speed_mps**2 + 2 * push_mps2 * reach_m), top_mps)
    cruised_m = reach_m - (then_mps**2 - speed_mps**2) / (2 * push_mps2)
    window.from_s = (then_mps - speed_mps) / push_mps2 + cruised_m / top_mps
    left_m2ps2 = speed_mps**2 - 2 * rules.their_braking_mps2 * clear_m
    window.until_s = math.inf
    if left_m2ps2 > 0:
        window.until_s = (speed_mps - math.sqrt(left_m2ps2)) / rules.their_braking_mps2
    window.likely_from_s = reach_m / max(speed_mps, STILL_MPS)
    window.likely_until_s = clear_m / max(speed_mps, STILL_MPS)
    window.joins_at_mps = max(then_mps, STILL_MPS) if conflict.joins else 0.0
