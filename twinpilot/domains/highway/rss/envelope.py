"""The envelope for any road: a move is safe if some fallback after it keeps every duty.

That rests on bounds of what others can do, and on no model of what they will. Such models only rank
the moves when braking is not safe either, as after a cut-in or before a wrong-way driver.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Records
from twinpilot.domains.highway.lanes.network import ANY_NUMBER, NO_LANE, Network, Place, locate
from twinpilot.domains.highway.road import (
    HYPOTHESES,
    KEEP,
    LEFT,
    MOVE_NAMES,
    NEAREST_MOVES,
    RIGHT,
    nearest_speed,
)
from twinpilot.domains.highway.rss.duties import (
    PULL_OUT_M,
    fallback,
    spare_in_lane_m,
    taken_from_others_m,
)
from twinpilot.domains.highway.rss.hypotheses import imagine, time_to_contact
from twinpilot.domains.highway.rss.rules import (
    Rules,
    acceleration_toward,
    as_measured,
    rules_from,
    target_after,
)
from twinpilot.domains.highway.rss.survey import (
    Survey,
    conflicts_ahead,
    place_for,
    pose_of,
    survey,
    vehicles_of,
)
from twinpilot.domains.highway.sensors import sized
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.types import Action, FloatArray, Readings, Setpoint, Situation

LEAD_IN_M = 5.0  # of a lane that has just begun, which is not yet entered
CHANGING_M = 0.6  # from its lane's centre
LONGEST_CLEARING_S = 6.0


@compiled
def place_after(network: Network, vehicles: Records, number: int, move: int) -> tuple[Place, bool]:
    """Find the car on the lane that a move leads to, and say whether there is such a lane."""
    place = place_for(network, vehicles[0], number)
    if move not in (LEFT, RIGHT):
        return place, True
    number = network.paths[place.path].number + (1 if move == RIGHT else -1)
    beside = locate(network, pose_of(vehicles[0]), number)
    if beside.lane == NO_LANE:
        return place, False
    path = network.paths[beside.path]
    is_there = (
        LEAD_IN_M < beside.station < path.length - PULL_OUT_M and beside.distance < 1.5 * path.width
    )
    return (beside, True) if is_there else (place, False)


@compiled
def spare_after_m(
    rules: Rules, seen: Survey, before_mps: float, target_mps: float, timing: tuple[float, float]
) -> float:
    """Return the metres to spare after a command, under the best fallback.

    `before_mps` is the target until the command takes effect, and `timing` its delay and hold.
    """
    car, (delay_s, hold_s) = seen.sightings[0], timing
    held_mps = car.speed + min(acceleration_toward(rules, car.speed, target_mps), 0.0) * hold_s
    held_mps = max(held_mps, min(car.speed, target_mps))
    if abs(car.offset) > CHANGING_M and rules.grip_mps2:
        hold_s += rules.period_s  # the next tick may be needed to steer back
    commands = np.array(((before_mps, delay_s), (target_mps, hold_s)))
    most_m = -math.inf
    for ticks_on in range(math.ceil(LONGEST_CLEARING_S / rules.period_s) + 1):
        drive = fallback(rules, seen, commands, ticks_on)
        spare_m = spare_in_lane_m(rules, seen, drive, held_mps)
        taken_m = taken_from_others_m(rules, seen.windows, drive)
        most_m = max(most_m, min(spare_m, 0.0) - taken_m if taken_m else spare_m)
        if not taken_m or spare_m < 0:  # going farther could not help
            break
    return most_m


@compiled
def survey_for(rules: Rules, network: Network, vehicles: Records, place: Place) -> Survey:
    """Survey a lane, with the windows of the one that the car is still in, if that is another."""
    seen = survey(rules, network, vehicles, place)
    nearest = locate(network, pose_of(vehicles[0]), ANY_NUMBER)
    if nearest.path == place.path or len(network.conflicts) == 0:
        return seen
    windows = np.concatenate((seen.windows, survey(rules, network, vehicles, nearest).windows))
    return Survey(*seen[:-1], windows)


@compiled
def spare_m(
    rules: Rules,
    network: Network,
    vehicles: Records,
    setpoint: Setpoint,
    move: int,
    timing: tuple[float, float, float],
) -> float:
    """Return the metres to spare after a move. `timing` ends with the target until then."""
    place, is_there = place_after(network, vehicles, int(setpoint[0]), move)
    if not is_there:
        return -math.inf
    target_mps = target_after(rules, setpoint[1], vehicles[0].speed, move)
    seen = survey_for(rules, network, vehicles, place)
    return spare_after_m(rules, seen, timing[2], target_mps, (timing[0], timing[1]))


RANKED_VEHICLES, RANKED_S = 16, 5.0
HARM_FADE_S = 4.0
DUTIES_SHARE = 0.2  # of the risk; the rest is the harm that the models of drivers foresee
HALF_BROKEN_M = 10.0
SWERVE_M = 1.0  # more broken, or a change of lane toward someone alongside would tie with staying
HASTE = 1e-9  # of the risk for each m/s, which is so little that it only settles ties


@inlined
def _foreseen_harm(
    rules: Rules,
    network: Network,
    vehicles: Records,
    setpoint: Setpoint,
    move: int,
    timing: tuple[float, float, float],
) -> float:
    harm, spans_s = 0.0, (timing[0], timing[1], RANKED_S)
    for draw in range(HYPOTHESES):
        world = imagine(rules, network, vehicles, setpoint, RANKED_VEHICLES, draw)
        contact_s = time_to_contact(rules, network, world, move, spans_s, rules.margin_m / 4)
        harm += math.exp(-contact_s / HARM_FADE_S) / HYPOTHESES
    return harm


@compiled
def move_risk(
    rules: Rules,
    network: Network,
    cars: FloatArray,
    setpoint: Setpoint,
    move: int,
    timing: tuple[float, float, float],
) -> float:
    vehicles = vehicles_of(network, cars)
    short_m = -spare_m(rules, network, vehicles, setpoint, move, timing)
    if short_m <= 0 or short_m == math.inf:
        return 1.0 if short_m > 0 else 0.0
    short_m += SWERVE_M * (move in (LEFT, RIGHT))
    risk = DUTIES_SHARE * short_m / (short_m + HALF_BROKEN_M)
    if spare_m(rules, network, vehicles, setpoint, rules.slowest_move, timing) < 0:
        risk += (1 - DUTIES_SHARE) * _foreseen_harm(
            rules, network, vehicles, setpoint, move, timing
        )
        # A car that just misses its time to clear a crossing breaks the same last metre whatever it
        # does, and the models foresee the same contact. It must not stay there for that.
        place = place_for(network, vehicles[0], ANY_NUMBER)
        if len(conflicts_ahead(network.conflicts, place, 0.5)):
            risk *= 1 - HASTE * target_after(rules, setpoint[1], vehicles[0].speed, move)
    return risk


@compiled
def setpoint_after(
    rules: Rules, network: Network, car: FloatArray, setpoint: Setpoint, move: int
) -> Setpoint:
    vehicles = vehicles_of(network, car)
    place, _ = place_after(network, vehicles, int(setpoint[0]), move)
    target_mps = target_after(rules, setpoint[1], vehicles[0].speed, move)
    return float(network.paths[place.path].number), target_mps


class RssEnvelope:
    """Rates each action by the duties that it would break, and by the harm if all of them do."""

    def __init__(self, settings: HighwaySettings, network: Network) -> None:
        self.rules, self.network = rules_from(settings), network
        self.moves = tuple(map(MOVE_NAMES.index, settings.actions))
        self.size, self.is_straight = (settings.length, settings.width), settings.road == STRAIGHT

    @property
    def promise(self) -> Literal["envelope", "risk"]:
        return "risk" if self.rules.min_speed_mps else "envelope"

    def cars(self, readings: Readings) -> FloatArray:
        """Return a row for each vehicle, with its size."""
        return sized(readings, self.size)

    def action(self, move: int) -> Action:
        return (float(self.moves.index(move)),)

    def holding(self, readings: Readings) -> Setpoint:
        car = self.cars(readings)[:1]
        speed_mps = nearest_speed(self.rules, math.hypot(*car[0, 2:4]), 0)
        return setpoint_after(self.rules, self.network, car, (float(ANY_NUMBER), speed_mps), KEEP)

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        car, move = self.cars(situation.readings)[:1], self.moves[int(action[0])]
        return setpoint_after(self.rules, self.network, car, situation.setpoint, move)

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        readings, setpoint, move = (
            situation.readings,
            situation.setpoint,
            self.moves[int(action[0])],
        )
        rules, cars = as_measured(self.rules, readings), self.cars(readings)
        # Until it takes effect, the car may follow the fastest command in flight, or the slowest.
        targets_mps = [setpoint[1], *(each[1] for _, each in timing.in_flight)]
        spans_s = float(timing.delay_s), float(timing.hold_s)
        return max(
            move_risk(rules, self.network, cars, setpoint, move, (*spans_s, before_mps))
            for before_mps in {min(targets_mps), max(targets_mps)}
        )

    def alternatives(self, situation: Situation, action: Action) -> Iterator[Action]:
        others = NEAREST_MOVES[self.moves[int(action[0])]]
        return (self.action(move) for move in others if move in self.moves)

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        move = self.rules.slowest_move
        slower = (
            (setpoint[0], target_after(self.rules, setpoint[1], setpoint[1], move))
            if setpoint
            else ()
        )
        return self.action(move), slower
