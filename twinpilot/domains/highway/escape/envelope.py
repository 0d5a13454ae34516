"""The safety envelope: an action is safe if, under every hypothesis, an escape is left after it.

The car cannot go below its lowest speed and the traffic can, so braking alone is no backup. The
backup manoeuvre slows down and, where that is not enough, changes lane or slips past at the right
moment. The gate finds it anew on each tick, since it screens the backup's own moves too.

A car that can crawl is held to many randomly drawn jams instead, and to escapes that mostly brake.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.escape.hypotheses import (
    assume,
    assume_with_crawlers,
    cars_of,
    place,
)
from twinpilot.domains.highway.escape.traffic import (
    CAR,
    COMFORT_MPS2,
    JAM_DISTANCE_M,
    LANE_CHANGE_PERIOD_S,
    World,
    act,
    braking_for,
    copy_world,
    drive,
    find_ego,
    neighbour,
)
from twinpilot.domains.highway.road import (
    BRAKE,
    CAR_LENGTH_M,
    FASTER,
    HYPOTHESES,
    LEFT,
    LIKELY,
    NEAREST_MOVES,
    RESTLESS,
    RIGHT,
    SLOWER,
    Road,
    as_measured,
    lane_centre,
    lateness_s,
    nearest_lane,
    nearest_speed,
    setpoint_after,
)
from twinpilot.domains.highway.sensors import CARS, MAX_ROWS, ego_speed
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Action, FloatArray, Readings, Setpoint, Situation

# Jams are worlds drawn at random, for a car that is slow enough to follow traffic into one.
#
# In a jam the cars in sight reach less far than the car needs to brake, and who cuts in where turns
# on fractions of a second. Four hypotheses do not bracket that. So the traffic is continued out of
# sight, and each driver's intentions are drawn many times. The draws are fixed, so that runs
# replay.

WORLDS = 32
CROWD = 8  # with fewer other cars than this in sight, the sensors are taken to have missed none
UNSEEN_CARS = 10
UNSEEN_APART_M = CAR_LENGTH_M + 1.0  # at the least
UNSEEN_HEADWAY_S = 2.0  # traffic that is closer than this is about to brake
WISH_RANGE_MPS = 2.0
STUBBORN_SHARE = 0.25  # of the worlds
HELD_BACK_MPS2 = COMFORT_MPS2 / 2  # braking for a leader that explains why a car is slow
THOUGHT, WISH, LANE = range(3)


def _even_draws() -> FloatArray:
    """Draw shares from 0 to 1 by world, car and question, spread evenly over the worlds."""
    # Unlike a Generator's, a RandomState's numbers are the same in every release of NumPy.
    ranks = np.random.RandomState(0).rand(WORLDS, MAX_ROWS + UNSEEN_CARS, 3).argsort(axis=0)
    return np.ascontiguousarray((ranks + 0.5) / WORLDS)


DRAWS = _even_draws()


@compiled
def _continued(road: Road, cars: FloatArray) -> FloatArray:
    """Add cars ahead, beyond the farthest in sight and as close together as those in sight."""
    others = len(cars) - 1
    if others < CROWD:
        return cars
    along_m = cars[:, 0] - cars[0, 0]
    apart_m = max((along_m.max() - along_m.min()) / others, UNSEEN_APART_M)
    unseen = np.zeros((UNSEEN_CARS, cars.shape[1]))
    unseen[:, 4:] = cars[0, 4:]  # of the ego's size
    unseen[:, 0] = cars[0, 0] + np.abs(along_m).max() + apart_m * np.arange(1, UNSEEN_CARS + 1)
    at_ease_mps = max(apart_m * road.lanes - JAM_DISTANCE_M, 0.0) / UNSEEN_HEADWAY_S
    unseen[:, 2] = min(cars[1:, 2].mean(), at_ease_mps)
    return np.concatenate((cars, unseen))


@compiled
def likely_jam(road: Road, cars: FloatArray, setpoint: Setpoint) -> World:
    """Build the likeliest jam. Unseen cars have no lanes yet, so they hold nobody back."""
    world = place(road, _continued(road, cars), setpoint)
    unseen = len(world) - len(cars)
    assume(road, world[unseen:], LIKELY)
    for index in range(unseen):
        world[index].target_speed = (road.traffic_low_mps + road.traffic_high_mps) / 2
    return world


@compiled
def _keep_slow(road: Road, world: World, index: int) -> None:
    """Keep a car slow if nothing holds it back, since it may have broken down or be a tractor."""
    car = world[index]
    braking_mps2 = braking_for(world, index, neighbour(world, index, car.lane, -1))
    if car.speed < road.traffic_low_mps and braking_mps2 < HELD_BACK_MPS2:
        car.target_speed = car.speed / (1.0 - braking_mps2 / COMFORT_MPS2) ** 0.25


@compiled
def drawn_jam(road: Road, likely: World, seen: int, draws: FloatArray) -> World:
    """Vary `likely`, of whose cars `seen` were seen, by `draws`, which is one of DRAWS."""
    world = likely.copy()
    for index in range(len(world)):
        car = world[index]
        if car.row != 0:
            car.timer = draws[car.row, THOUGHT] * LANE_CHANGE_PERIOD_S
            car.target_speed += (draws[car.row, WISH] - 0.5) * WISH_RANGE_MPS
        if car.row >= seen:
            car.lane = car.target_lane = int(draws[car.row, LANE] * road.lanes)
            car.y = lane_centre(car.lane)
        if car.row != 0 and draws[0, WISH] < STUBBORN_SHARE:
            _keep_slow(road, world, index)
    return world


# The search for an escape, and the risk of an action.

MOVE_S = 1.0  # an escape makes one move this often
ESCAPE_MOVES = (SLOWER, LEFT, RIGHT, FASTER)
ESCAPE_SWERVES = 3  # moves other than slowing down
ESCAPE_EFFORT = 80  # moves tried per hypothesis, which bounds the gate's time
CUT_IN_HORIZON_S = 4.0
LEFT_BEHIND_M = 50.0
HARM_FADE_S = 15.0  # a late contact leaves time for the world to turn out otherwise

JAM_SWERVES = 1  # more would count on knowing which gaps will open
JAM_STEP_S = 1 / 15  # while the command stands, when a hand's breadth can decide


@compiled
def longest_escape(road: Road, world: World, moves: int, most_swerves: int) -> float:
    """Search depth first for `moves` moves free of contact; return the most seconds survived."""
    worlds = np.empty((moves + 1, len(world)), CAR)
    tried = np.zeros(moves + 1, np.int64)
    swerves = np.zeros(moves + 1, np.int64)
    copy_world(world, worlds[0])
    depth, effort, longest_s = 0, ESCAPE_EFFORT, 0.0
    while depth >= 0 and effort > 0:
        if tried[depth] == (len(ESCAPE_MOVES) if swerves[depth] < most_swerves else 1):
            depth -= 1
            continue
        move, after = ESCAPE_MOVES[tried[depth]], worlds[depth + 1]
        tried[depth] += 1
        copy_world(worlds[depth], after)
        if not act(road, after, move) and move != SLOWER:
            continue
        effort -= 1
        contact_s = drive(road, after, MOVE_S)
        longest_s = max(longest_s, depth * MOVE_S + min(contact_s, MOVE_S))
        if contact_s == math.inf:
            depth += 1
            if depth == moves:
                return math.inf
            tried[depth] = 0
            swerves[depth] = swerves[depth - 1] + (move != SLOWER)
    return longest_s


@compiled
def time_to_contact(
    road: Road, world: World, action: int, delay_s: float, hold_s: float, horizon_s: float
) -> float:
    """Return how long the best escape after an action avoids contact, or infinity."""
    # Until the command takes effect the last one stands, and nothing can be done about that.
    drive(road, world, delay_s)
    act(road, world, action)
    contact_s = drive(road, world, hold_s)
    if contact_s < math.inf:
        return contact_s
    return hold_s + longest_escape(road, world, math.ceil(horizon_s / MOVE_S), ESCAPE_SWERVES)


@compiled
def without_stragglers(road: Road, world: World) -> World:
    """Leave out the hindmost cars, as far as they cannot catch up within the horizon."""
    ego_m, count = world[find_ego(world)].x, len(world)
    while True:
        last = world[count - 1]
        gain_m = max(last.speed - road.min_speed_mps, 0.0) * road.horizon_s
        if ego_m - last.x < LEFT_BEHIND_M + gain_m:
            return world[:count]
        count -= 1


@compiled
def action_risk(
    road: Road, cars: FloatArray, setpoint: Setpoint, action: int, delay_s: float, hold_s: float
) -> float:
    """Average a harm over the hypotheses, which is 0 with an escape and 1 for contact now."""
    seen = without_stragglers(road, place(road, cars, setpoint))
    harm = 0.0
    for hypothesis in range(HYPOTHESES):
        world = seen.copy()
        assume_with_crawlers(road, world, hypothesis)
        horizon_s = CUT_IN_HORIZON_S if hypothesis == RESTLESS else road.horizon_s
        contact_s = time_to_contact(road, world, action, delay_s, hold_s, horizon_s)
        harm += math.exp(-contact_s / HARM_FADE_S)
    return harm / HYPOTHESES


@compiled
def jam_harm(road: Road, world: World, action: int, delay_s: float, hold_s: float) -> float:
    """Return an action's harm in one jam.

    An escape has to last until the car is down to its lowest speed, and to outlast a cut-in.
    """
    drive(road, world, delay_s)
    act(road, world, action)
    steps = math.ceil(hold_s / JAM_STEP_S)
    for step in range(steps):
        if drive(road, world, hold_s / steps) < math.inf:
            return math.exp(-step / steps * hold_s / HARM_FADE_S)
    slowings = (world[find_ego(world)].target_speed - road.min_speed_mps) / road.speed_step_mps
    moves = min(max(slowings, CUT_IN_HORIZON_S / MOVE_S), road.horizon_s / MOVE_S)
    contact_s = hold_s + longest_escape(road, world, round(moves), JAM_SWERVES)
    return math.exp(-contact_s / HARM_FADE_S)


@compiled
def jam_risk(
    road: Road,
    marginless: Road,
    cars: FloatArray,
    setpoint: Setpoint,
    action: int,
    delay_s: float,
    hold_s: float,
    draws: FloatArray,
) -> float:
    """Average the harm with the margin and without, so that a near miss is preferred to a crash."""
    likely, harms = likely_jam(road, cars, setpoint), np.zeros((len(draws), 2))
    for index in range(len(draws)):
        for column, judged_on in enumerate((road, marginless)):
            world = drawn_jam(road, likely, len(cars), draws[index])
            harms[index, column] = jam_harm(judged_on, world, action, delay_s, hold_s)
            if harms[index, column] == 0:
                break
    if harms.any():
        return float(harms.mean())
    # The draws can all miss what is likeliest, such as a follower who swerves as the car does.
    drive(road, likely, delay_s)
    act(road, likely, action)
    return 1 / harms.size if drive(road, likely, hold_s) < math.inf else 0.0


class HighwayEnvelope:
    """Rates each action by how soon the traffic could leave the car with no escape."""

    def __init__(self, road: Road) -> None:
        self._road = road

    @property
    def promise(self) -> Literal["risk"]:
        return "risk"

    def holding(self, readings: Readings) -> Setpoint:
        lane = nearest_lane(self._road, readings[CARS][0, 1])
        return float(lane), nearest_speed(self._road, ego_speed(readings), 0)

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        readings, (lane, target_mps) = situation.readings, situation.setpoint
        return setpoint_after(self._road, lane, target_mps, ego_speed(readings), int(action[0]))

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        risk = self._risk_after(timing.delay_s, situation, action, timing.hold_s)
        if late_s := lateness_s(situation.readings):
            # A delay may end as it began, unannounced, so an action has to be safe either way.
            late = self._risk_after(timing.delay_s + late_s, situation, action, timing.hold_s)
            return (risk + late) / 2
        return risk

    def _risk_after(
        self, delay_s: float, situation: Situation, action: Action, hold_s: float
    ) -> float:
        road = as_measured(self._road, situation.readings)
        cars, setpoint, choice = (
            cars_of(road, situation.readings),
            situation.setpoint,
            int(action[0]),
        )
        if road.in_jams:
            roads = road, road._replace(margin_m=0.0)
            return jam_risk(*roads, cars, setpoint, choice, delay_s, hold_s, DRAWS)
        return action_risk(road, cars, setpoint, choice, delay_s, hold_s)

    def alternatives(self, situation: Situation, action: Action) -> Iterator[Action]:
        seen = {self.setpoint(situation, action)}
        for other in ((float(move),) for move in NEAREST_MOVES[int(action[0])] if move != BRAKE):
            setpoint = self.setpoint(situation, other)
            if setpoint not in seen:
                seen.add(setpoint)
                yield other

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        # Blind, it stays in lane and slows one step a tick, which traffic behind can follow.
        slower = (setpoint[0], nearest_speed(self._road, setpoint[1], -1)) if setpoint else ()
        return (float(SLOWER),), slower
