"""The training world for any road is random traffic on the motion model, behind the gate."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Pose, Record, Records, overlap, places_along
from twinpilot.domains.highway.lanes.network import NO_LANE, Network, line_of
from twinpilot.domains.highway.road import BRAKE, LEFT, NEAREST_MOVES, RIGHT, nearest_speed
from twinpilot.domains.highway.rss.duties import PULL_OUT_M
from twinpilot.domains.highway.rss.envelope import RssEnvelope, move_risk, spare_m
from twinpilot.domains.highway.rss.features import SIZE, Features, fill_lanes
from twinpilot.domains.highway.rss.hypotheses import imagine
from twinpilot.domains.highway.rss.model import LANE_CHANGE_COST, lane_urgency
from twinpilot.domains.highway.rss.rules import Rules
from twinpilot.domains.highway.rss.survey import vehicles_of
from twinpilot.domains.highway.rss.traffic import (
    DRIVER,
    THOUGHT_S,
    act,
    drive,
    observe,
    setpoint_of,
    settle,
)
from twinpilot.domains.highway.sensors import readings_of
from twinpilot.runtime.training_world import OVERRIDE, Flags, RewardTerm, TrainingStep
from twinpilot.runtime.types import FloatArray, Situation

TERMS = (
    RewardTerm("speed", "each second at top speed", 1.0),
    RewardTerm("wrong_lane", "each second at the end of a lane that does not lead on", -0.5),
    RewardTerm("lane_change", "each change of lane", -LANE_CHANGE_COST),
    RewardTerm("hard_braking", "each second of braking as hard as the car can", -0.5),
    RewardTerm("crash", "hitting or nearly hitting a vehicle, whoever is at fault", -15.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -0.1),
)
SPEED, WRONG_LANE, LANE_CHANGE, HARD_BRAKING, CRASH, OVERRIDDEN = range(len(TERMS))
TERM_COUNT = len(TERMS)

MOST_DRIVERS = 32
EPISODE_S = 20.0
MARGIN_M = 0.2  # a near miss counts as a crash, so that the policy learns to leave room
SPOT_M = 2.0  # between the places at which vehicles are put
LONGEST_LANE_M = 3000.0  # that has spots; the straight road has no ends
DENSITIES_PER_KM = (4.0, 30.0)
FILLED_S, BEHIND_SHARE = 9.0, 0.4  # traffic is put as far ahead as the car goes in this time
FILLED_M = 130.0  # or this far, all round
APPROACH_S, APPROACH_WEIGHT = 6.5, 20.0
PAST_S = 4.0  # at top speed beyond the last junction, where an episode ends
LORRY_SHARE, HEEDLESS_SHARE = 0.15, 0.2
SLOW_SHARE = 0.3  # of the episodes, in which one vehicle or all those ahead crawl or stand
NOWHERE_M = 1e9


@inlined
def _has_room(world: Records, index: int) -> bool:
    driver = world[index]
    for other in world[:index]:
        sizes = [(each.length + 2.0 + 0.8 * each.speed, each.width) for each in (driver, other)]
        poses = [Pose(each.x, each.y, each.cos, each.sin) for each in (driver, other)]
        if overlap(poses[0], sizes[0], poses[1], sizes[1]):
            return False
    return True


@inlined
def _put(
    rules: Rules, network: Network, driver: Record, spot: FloatArray, rng: np.random.Generator
) -> None:
    driver.lane, driver.station, driver.offset, driver.sideways = int(spot[0]), spot[1], 0.0, 0.0
    driver.wish_mps = rng.uniform(rules.traffic_low_mps, rules.traffic_high_mps)
    driver.length, driver.width = rng.uniform(4.0, 5.5), rng.uniform(1.8, 2.1)
    if rules.grip_mps2 and rng.random() < LORRY_SHARE:  # highway-env's own cars meet none
        driver.length, driver.width, driver.wish_mps = (
            rng.uniform(8.0, 18.0),
            2.55,
            rules.traffic_low_mps,
        )
    limit_mps = network.lanes[driver.lane].limit_mps
    driver.speed = min(driver.wish_mps, limit_mps) * rng.uniform(0.8, 1.0)
    if rules.min_speed_mps:  # or it would never meet traffic that brakes, as it starts no jam
        driver.speed = rng.uniform(driver.speed, min(rules.max_speed_mps, limit_mps))
    driver.headway_s, driver.thought_s = rng.uniform(0.9, 1.8), rng.uniform(0.0, THOUGHT_S)
    driver.turn, driver.heeds = rng.random(), rng.random() > HEEDLESS_SHARE
    driver.yields = driver.is_gone = False
    settle(network, driver)


@inlined
def _remove(driver: Record) -> None:
    driver.lane = driver.leaving = driver.fork = NO_LANE
    driver.x, driver.speed, driver.is_gone = NOWHERE_M, 0.0, False


@compiled
def _scatter(
    rules: Rules,
    network: Network,
    world: Records,
    spots: FloatArray,
    density: float,
    rng: np.random.Generator,
) -> None:
    """Put drivers on random spots round the car, which is in its place. A spot has x and y too."""
    car, reach_m = world[0], max(FILLED_M, FILLED_S * rules.max_speed_mps)
    ahead_m = (spots[:, 2] - car.x) * car.cos + (spots[:, 3] - car.y) * car.sin
    near = np.hypot(spots[:, 2] - car.x, spots[:, 3] - car.y) < reach_m
    near = np.flatnonzero(near & (ahead_m > -max(FILLED_M, BEHIND_SHARE * reach_m)))
    count = density * rng.uniform(*DENSITIES_PER_KM) * len(near) * SPOT_M / 1000
    slow_mps, slow_from_m = (
        rng.uniform(-0.3, 0.7) * rules.traffic_low_mps,
        rng.uniform(0.3, 1.0) * reach_m,
    )
    slow_count = (1 if rng.random() < 0.5 else len(world)) * (
        rng.random() < SLOW_SHARE and not rules.min_speed_mps
    )
    for index in range(1, len(world)):
        spot = near[rng.integers(0, len(near))]
        _put(rules, network, world[index], spots[spot], rng)
        if index > count or not _has_room(world, index):
            _remove(world[index])
        elif slow_count and ahead_m[spot] > slow_from_m and rules.grip_mps2:
            world[index].wish_mps, slow_count = max(slow_mps, 0.0), slow_count - 1


@compiled
def _begin(
    rules: Rules,
    network: Network,
    world: Records,
    spots: FloatArray,
    start: FloatArray,
    figures: tuple[float, float, float],
    rng: np.random.Generator,
) -> bool:
    """Draw an episode, and say whether the car can brake in it. `figures` are size and density."""
    car = world[0]
    _put(rules, network, car, start, rng)
    top_mps = min(rules.max_speed_mps, network.lanes[car.lane].limit_mps)
    car.speed = max(top_mps * min(rng.uniform(0.0, 2.0), 1.0) ** 0.5, rules.min_speed_mps)
    car.length, car.width, car.wish_mps = figures[0], figures[1], nearest_speed(rules, car.speed, 0)
    _scatter(rules, network, world, spots, figures[2], rng)
    vehicles, timing = (
        vehicles_of(network, observe(world, rules.sight_m)),
        (0.0, rules.period_s, 0.0),
    )
    return (
        spare_m(rules, network, vehicles, setpoint_of(network, car), rules.slowest_move, timing)
        >= 0
    )


@compiled
def _screened(rules: Rules, network: Network, world: Records, moves: NDArray[np.int64]) -> int:
    """Return the move that the gate sends, of those that it tries in this order."""
    cars, setpoint = observe(world, rules.sight_m), setpoint_of(network, world[0])
    best, least_risk = moves[0], math.inf
    for move in moves:
        if least_risk > 0:
            risk = move_risk(
                rules, network, cars, setpoint, move, (0.0, rules.period_s, setpoint[1])
            )
            best, least_risk = (move, risk) if risk < least_risk else (best, least_risk)
    return int(best)


@compiled
def _step(
    rules: Rules, network: Network, worlds: Records, tried: NDArray[np.int64], ends_m: FloatArray
) -> tuple[FloatArray, Flags]:
    """Drive each world for a tick, and return the reward terms and whether the car has arrived."""
    terms, arrived = np.zeros((len(worlds), TERM_COUNT)), np.zeros(len(worlds), np.bool_)
    for index, world in enumerate(worlds):
        car, move = world[0], _screened(rules, network, world, tried[index])
        act(rules, network, car, move)
        terms[index, CRASH] = drive(rules, network, world, rules.period_s, MARGIN_M) < math.inf
        for driver in world[1:]:
            if driver.is_gone:
                _remove(driver)
        lane = network.lanes[car.lane]
        station_m = lane.path_m + car.station
        arrived[index] = station_m > ends_m[lane.path]
        terms[index, SPEED] = car.speed / rules.max_speed_mps * rules.period_s
        terms[index, WRONG_LANE] = lane_urgency(network, lane.path, station_m) * rules.period_s
        terms[index, LANE_CHANGE] = move in (LEFT, RIGHT)
        terms[index, HARD_BRAKING] = (
            move == BRAKE and car.speed > rules.speed_step_mps
        ) * rules.period_s
        terms[index, OVERRIDDEN] = move != tried[index, 0]
    return terms, arrived


@compiled
def _features(rules: Rules, network: Network, worlds: Records) -> Features:
    out = np.empty((len(worlds), SIZE), np.float32)
    for index, world in enumerate(worlds):
        fill_lanes(
            rules,
            network,
            observe(world, rules.sight_m),
            setpoint_of(network, world[0]),
            out[index],
        )
    return out


def _spots(network: Network) -> FloatArray:
    """Return a row of lane, station, x and y for every few metres of the road."""
    rows = []
    for index, lane in enumerate(network.lanes):
        first_m = max(lane.length - LONGEST_LANE_M, 0.0) / 2
        stations_m = np.arange(first_m, lane.length - first_m, SPOT_M)
        places = places_along(line_of(network, lane), stations_m)
        rows.append(np.column_stack([np.full(len(places), index), stations_m, places]))
    return np.vstack(rows)


def _junctions_m(network: Network, path: int) -> FloatArray:
    """Return the stations at which other lanes cross or join a path, in order."""
    slip_roads = network.lanes[
        (network.lanes["merges_into"] == path) & (network.lanes["exits"] == 0)
    ]
    beside = network.lanes[np.maximum(slip_roads["left"], slip_roads["right"])]
    crossings_m = network.conflicts["station"][network.conflicts["path"] == path]
    return np.sort(np.concatenate([crossings_m, beside["path_m"]]))


def _start_chances(rules: Rules, network: Network, spots: FloatArray) -> FloatArray:
    """Weigh the spots on the route. Those that lead up to a junction weigh the most."""
    lanes = network.lanes[spots[:, 0].astype(int)]
    stations_m, chances = lanes["path_m"] + spots[:, 1], np.zeros(len(spots))
    for index, path in enumerate(network.paths):
        rows = np.flatnonzero(
            (lanes["path"] == index) & (stations_m < path.length - 4 * PULL_OUT_M)
        )
        junctions_m = np.append(_junctions_m(network, index), math.inf)
        to_go_m = junctions_m[np.searchsorted(junctions_m, stations_m[rows])] - stations_m[rows]
        is_near = to_go_m < APPROACH_S * np.minimum(rules.max_speed_mps, lanes["limit_mps"][rows])
        chances[rows] = np.where(is_near, APPROACH_WEIGHT * (to_go_m > PULL_OUT_M), 1.0)
    return chances


def _end_m(rules: Rules, network: Network, path: int) -> float:
    """Return the station of a path past which there is nothing more to learn."""
    if network.paths[path].changes:
        return math.inf
    past_m, junctions_m = PAST_S * rules.max_speed_mps, _junctions_m(network, path)
    return float(min([network.paths[path].length - 4 * PULL_OUT_M, *junctions_m[-1:] + past_m]))


class RssTrainingWorld:
    """Steps many episodes at once, in random traffic or from recorded `starts`."""

    envelope = None
    TRIES = 20

    def __init__(
        self,
        gate: RssEnvelope,
        density: float,
        episodes: int,
        seed: int,
        starts: Sequence[Situation] = (),
    ) -> None:
        self._gate, self._rules, self._network = gate, gate.rules, gate.network
        self._figures, self._rng, self._starts = (
            (*gate.size, density),
            np.random.default_rng(seed),
            starts,
        )
        self._spots = _spots(gate.network)
        self._chances = _start_chances(gate.rules, gate.network, self._spots).cumsum()
        self._tried = np.array(
            [
                [move, *(each for each in NEAREST_MOVES[move] if each in gate.moves)]
                for move in gate.moves
            ]
        )
        self._ends_m = np.array(
            [_end_m(gate.rules, gate.network, each) for each in range(len(gate.network.paths))]
        )
        self._worlds = np.zeros((episodes, MOST_DRIVERS), DRIVER)
        self._most_ticks = round(EPISODE_S / self._rules.period_s)
        self._ticks = np.zeros(episodes, np.int64)
        self.restart(np.ones(episodes, np.bool_))

    def restart(self, which: Flags) -> None:
        for index in np.flatnonzero(which):
            (self._recall if self._starts else self._draw)(self._worlds[index])
        self._ticks[which] = 0

    def step(self, actions: NDArray[np.int64]) -> TrainingStep:
        terms, arrived = _step(
            self._rules, self._network, self._worlds, self._tried[actions], self._ends_m
        )
        self._ticks += 1
        crashed = terms[:, CRASH] > 0
        lasted = (arrived | (self._ticks >= self._most_ticks)) & ~crashed
        return TrainingStep(terms, lasted, crashed, terminated=crashed, truncated=lasted)

    def features(self) -> Features:
        return _features(self._rules, self._network, self._worlds)

    def situation(self, index: int) -> Situation:
        world = self._worlds[index]
        return Situation(
            readings_of(observe(world, self._rules.sight_m)), setpoint_of(self._network, world[0])
        )

    def _draw(self, world: Records) -> None:
        for _ in range(self.TRIES):
            start = self._spots[
                np.searchsorted(self._chances, self._rng.uniform(0, self._chances[-1]))
            ]
            if _begin(
                self._rules, self._network, world, self._spots, start, self._figures, self._rng
            ):
                return

    def _recall(self, world: Records) -> None:
        start = self._starts[int(self._rng.integers(len(self._starts)))]
        vehicles, draw = (
            vehicles_of(self._network, self._gate.cars(start.readings)),
            int(self._rng.integers(1000)),
        )
        seen = imagine(self._rules, self._network, vehicles, start.setpoint, MOST_DRIVERS, draw)
        world[: len(seen)] = seen
        for driver in world[len(seen) :]:
            _remove(driver)
