"""Foresees a road's quantities for preferences, and stages traffic to try them in.

Everything is measured along the car's lane, in which the others keep their speeds. The car makes
one move, and then keeps the lane and the speed that it leads to.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.highway.lanes.geometry import Pose, between, in_frame, pose_at, project
from twinpilot.domains.highway.lanes.network import ANY_NUMBER, NO_LANE, Network, line_of, locate
from twinpilot.domains.highway.road import BRAKE, LEFT, MOVE_NAMES, RIGHT, SPEED_LAG_S
from twinpilot.domains.highway.rss.rules import Rules, rules_from, target_after
from twinpilot.domains.highway.sensors import CARS, SIZES, ego_speed, readings_of
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.domain import MotionModel
from twinpilot.runtime.foresight import Foreseen, Quantity
from twinpilot.runtime.model_foresight import ModelTrial
from twinpilot.runtime.types import (
    Action,
    FloatArray,
    Mission,
    Preference,
    Readings,
    Setpoint,
    Situation,
)

TIMES_S = np.array([0.0, 0.2, 1.0, 2.0, 3.0, 4.0, 5.5, 7.0, 11.0])
TIME_GAP, DISTANCE, TRUCK_TIME_GAP, TRUCK_DISTANCE = range(4)
PASSING_ON_RIGHT, PASSING_ON_LEFT, FREE_RIGHT, FREE_LEFT = range(4, 8)
CHANGING_LANE, ACCELERATION, SPEED, COLUMNS = range(8, 12)
AHEAD, OFFSET, ALONG, SIDEWAYS, REACH, IS_TRUCK = range(6)

_Lanes = tuple[FloatArray, float, int, int]
"""A row for the car and each that goes its way, its lane's width, and the lanes left and right."""

SIGHT_M = 200.0
TRUCK_M = 7.0  # anything longer counts as a truck
QUEUE_MPS = 16.7  # what goes slower than 60 km/h is a queue, which may be passed on either side
QUEUE_PLAY_MPS = 3.0  # since what is a little slower may speed up before it is passed
IN_LANE = 0.6  # of a lane's width from its middle, within which a vehicle is in it
CHANGE_S, CHANGING_M = 1.0, 0.8  # until the new lane is the car's; from its middle, until then
DRIFTS_S = 1.5  # for which a vehicle that moves sideways goes on doing so
FREE_FOR_S, FREE_GAP_S = 8.0, 1.5  # a lane is free if it leaves such a time gap for so long
# Guidance never leads to so short a time gap, even for a car that then slows as far as it can.
CLOSE_S, SLOWS_AFTER_S = 0.4, 4.0
SETTLES_S = 1.0  # over which an acceleration is averaged
USUAL_MPS2 = 2.0

_GAP = Quantity("the time gap ahead", "s", "more", (1, 10), 2, "", (3, 7), 0.3, 1)
_DISTANCE = Quantity("the distance ahead", "m", "more", (10, 150), 50, "", (3, 7), 5, 25)
_FLAG = Quantity("", "", "less", (0, 0), 0)


def quantities_for(rules: Rules) -> dict[str, Quantity]:
    """Return the quantities, in the order of their columns."""
    one_step_mps2 = round(_mean_mps2(rules, 0.0, 1.1 * rules.speed_step_mps), 1)
    speeds_mps = rules.min_speed_mps or rules.speed_step_mps, rules.max_speed_mps
    return {
        "time_gap": _GAP,
        "distance_ahead": _DISTANCE,
        "truck_time_gap": _GAP._replace(meaning="the time gap behind a truck", usual=3),
        "truck_distance": _DISTANCE._replace(meaning="the distance behind a truck", usual=75),
        "passing_on_right": _FLAG._replace(saying="do not pass on the right"),
        "passing_on_left": _FLAG._replace(saying="do not pass on the left"),
        "free_lanes_right": _FLAG._replace(saying="keep right unless passing", window_s=(1, 1)),
        "free_lanes_left": _FLAG._replace(saying="keep left unless passing", window_s=(1, 1)),
        "changing_lane": _FLAG._replace(saying="change lane seldom", window_s=(0, 0.2), scale=2),
        "acceleration": Quantity(
            "speeding up and braking",
            "m/s2",
            "less",
            (one_step_mps2, 10),
            max(one_step_mps2, USUAL_MPS2),
            window_s=(0, 0.2),
        ),
        "speed": Quantity("the speed", "m/s", "less", speeds_mps, window_s=(3, 3), scale=5),
    }


@inlined
def _speed_after(rules: Rules, speed_mps: float, target_mps: float, after_s: float) -> float:
    change_mps = (target_mps - speed_mps) * (1 - math.exp(-after_s / SPEED_LAG_S))
    most_mps, least_mps = rules.acceleration_mps2 * after_s, -rules.braking_mps2 * after_s
    return speed_mps + min(max(change_mps, least_mps), most_mps)


@compiled
def _mean_mps2(rules: Rules, speed_mps: float, target_mps: float) -> float:
    return abs(_speed_after(rules, speed_mps, target_mps, SETTLES_S) - speed_mps) / SETTLES_S


@inlined
def _lanes_beside(network: Network, lane: int, to_the_right: bool) -> int:
    """Count the lanes on one side that lead on."""
    count = -1
    while lane != NO_LANE and count < len(network.paths):
        count += 1
        lane = network.lanes[lane].right if to_the_right else network.lanes[lane].left
        path = network.lanes[max(lane, 0)].path
        lane = NO_LANE if path == NO_LANE or network.paths[path].changes else lane
    return count


@compiled
def _survey(
    network: Network, cars: FloatArray, sizes: FloatArray, number: int, own_m: float
) -> _Lanes:
    heading = math.atan2(cars[0, 3], cars[0, 2])
    pose = Pose(cars[0, 0], cars[0, 1], math.cos(heading), math.sin(heading))
    place = locate(network, pose, number)
    place = locate(network, pose, ANY_NUMBER) if place.lane == NO_LANE else place
    path = network.paths[place.path]
    line = between(line_of(network, path), place.station - SIGHT_M / 4, place.station + SIGHT_M)
    seen, count = np.empty((len(cars), 6)), 0
    for row in range(len(cars)):
        beside = project(line, cars[row, 0], cars[row, 1])
        along_mps, sideways_mps = in_frame(beside, cars[row, 2], cars[row, 3])
        length_m = sizes[row, 0] if row < len(sizes) and sizes[row, 0] > 0 else own_m
        if row == 0 or (along_mps > -1 and abs(beside.station - place.station) < SIGHT_M):
            seen[count, AHEAD], seen[count, OFFSET] = beside.station - place.station, beside.offset
            seen[count, ALONG], seen[count, SIDEWAYS] = along_mps, sideways_mps
            seen[count, REACH], seen[count, IS_TRUCK] = (length_m + own_m) / 2, length_m > TRUCK_M
            count += 1
    left, right = (
        _lanes_beside(network, place.lane, False),
        _lanes_beside(network, place.lane, True),
    )
    return seen[:count], path.width, left, right


@inlined
def _free_lanes(seen: FloatArray, width_m: float, shift: int, side: int, count: int) -> int:
    """Count the lanes on one side in which the car could go on as it does. Left is positive."""
    speed_mps, free = seen[0, ALONG], count
    for row in range(1, len(seen)):
        lanes_off = side * (round(seen[row, OFFSET] / width_m) - shift)
        first_m = seen[row, AHEAD]
        last_m = first_m + (seen[row, ALONG] - speed_mps) * FREE_FOR_S
        needed_m = seen[row, REACH] + FREE_GAP_S * speed_mps
        in_the_way = min(first_m, last_m) < needed_m and max(first_m, last_m) > -needed_m / 2
        free = min(free, lanes_off - 1) if lanes_off > 0 and in_the_way else free
    return free


@inlined
def _note_others(
    seen: FloatArray, width_m: float, car: tuple[float, float, float, float], out: FloatArray
) -> None:
    """Write the gaps and the passing. `car` is the time, and its way, offset and speed by then."""
    after_s, driven_m, offset_m, speed_mps = car
    queue_mps = QUEUE_MPS - QUEUE_PLAY_MPS * (after_s > 0)
    for row in range(1, len(seen)):
        drift_m = min(max(seen[row, SIDEWAYS] * min(after_s, DRIFTS_S), -width_m / 2), width_m / 2)
        lanes_off = (seen[row, OFFSET] + drift_m - offset_m) / width_m
        gap_m = seen[row, AHEAD] + seen[row, ALONG] * after_s - driven_m - seen[row, REACH]
        if abs(lanes_off) < IN_LANE:
            if seen[row, AHEAD] > 0:
                out[DISTANCE] = min(out[DISTANCE], gap_m)
                if seen[row, IS_TRUCK]:
                    out[TRUCK_DISTANCE] = min(out[TRUCK_DISTANCE], gap_m)
        elif gap_m < 0 < seen[row, AHEAD] and queue_mps < seen[row, ALONG] < speed_mps:
            out[PASSING_ON_RIGHT if lanes_off > 0 else PASSING_ON_LEFT] += 1.0
    out[TIME_GAP] = out[DISTANCE] / max(speed_mps, 1.0)
    out[TRUCK_TIME_GAP] = out[TRUCK_DISTANCE] / max(speed_mps, 1.0)


@inlined
def _follow(
    rules: Rules, lanes: _Lanes, start_mps: float, target_mps: float, shift: int, out: FloatArray
) -> None:
    """Write a row for each time, for a car that goes `shift` lanes to the left."""
    seen, width_m, left, right = lanes
    out[:, :PASSING_ON_RIGHT], out[:, PASSING_ON_RIGHT:] = 10 * SIGHT_M, 0.0
    driven_m = speed_mps = 0.0
    for step, after_s in enumerate(TIMES_S):
        before_mps, speed_mps = speed_mps, _speed_after(rules, start_mps, target_mps, after_s)
        driven_m += (before_mps + speed_mps) / 2 * (after_s - TIMES_S[max(step - 1, 0)])
        offset_m = shift * width_m if after_s >= CHANGE_S else seen[0, OFFSET]
        _note_others(seen, width_m, (after_s, driven_m, offset_m, speed_mps), out[step])
        out[step, SPEED] = speed_mps
    for rows, moved in ((out[:1], 0), (out[1:], shift)):
        rows[:, FREE_RIGHT] = _free_lanes(seen, width_m, moved, -1, right + moved)
        rows[:, FREE_LEFT] = _free_lanes(seen, width_m, moved, 1, left - moved)
    out[:, CHANGING_LANE], out[:, ACCELERATION] = (
        abs(shift),
        _mean_mps2(rules, start_mps, target_mps),
    )


@inlined
def _comes_close(rules: Rules, course: FloatArray, target_mps: float, shift: int) -> bool:
    """Say whether a course comes close behind anyone, and in its own lane closer than now."""
    comes_close = False
    for step, after_s in enumerate(TIMES_S):
        least_m = min(CLOSE_S * course[step, SPEED], math.inf if shift else course[0, DISTANCE])
        spared_m = (target_mps - rules.min_speed_mps) * max(after_s - SLOWS_AFTER_S, 0.0)
        comes_close |= after_s >= CHANGE_S and course[step, DISTANCE] + spared_m < least_m
    return comes_close


@inlined
def _felt_mps2(rules: Rules, speed_mps: float, target_mps: float, before_mps: float) -> float:
    """Return the acceleration of the last command, which has been acting for a period."""
    if target_mps == before_mps:
        return _mean_mps2(rules, speed_mps, target_mps)
    left_mps = (target_mps - speed_mps) * math.exp(rules.period_s / SPEED_LAG_S)
    return _mean_mps2(rules, target_mps - left_mps, target_mps)


@compiled
def _foresee(
    rules: Rules,
    network: Network,
    sensed: tuple[FloatArray, FloatArray, float],
    sent: tuple[Setpoint, Setpoint],
    moves: NDArray[np.int64],
    actions: FloatArray,
    columns: NDArray[np.int64],
) -> tuple[FloatArray, FloatArray]:
    """`sensed` is the cars, their sizes and the car's length. `sent` is the last two setpoints."""
    (cars, sizes, length_m), (before, now) = sensed, sent
    lanes = _survey(network, cars, sizes, int(now[0]), length_m)
    values, blocked = np.empty((len(actions), len(TIMES_S), len(columns))), np.zeros(len(actions))
    course, speed_mps = np.empty((len(TIMES_S), COLUMNS)), math.hypot(cars[0, 2], cars[0, 3])
    for row in range(len(actions)):
        move = moves[int(actions[row, 0])]
        shift = int(move == LEFT and lanes[2] > 0) - int(move == RIGHT and lanes[3] > 0)
        target_mps = target_after(rules, now[1], speed_mps, move)
        _follow(rules, lanes, speed_mps, target_mps, shift, course)
        course[0, CHANGING_LANE] = abs(lanes[0][0, OFFSET]) > CHANGING_M or now[0] != before[0]
        course[0, ACCELERATION] = _felt_mps2(rules, speed_mps, now[1], before[1])
        has_no_lane = move in (LEFT, RIGHT) and shift == 0
        blocked[row] = has_no_lane or _comes_close(rules, course, target_mps, shift)
        for at, column in enumerate(columns):
            values[row, :, at] = course[:, column]
    return values, blocked


_NO_SIZES = np.empty((0, 2))
_OPPOSITES = {
    "free_lanes_right": "free_lanes_left",
    "passing_on_right": "free_lanes_left",
    "passing_on_left": "free_lanes_right",
}
SCENES, SCENE_TRUCK_M = 12, 12.0


class RoadForesight:
    """Looks ahead on any road, whichever envelope guards it."""

    times_s, trial_s = TIMES_S, 20.0

    def __init__(self, settings: HighwaySettings, network: Network, model: MotionModel) -> None:
        self._settings, self._network, self._rules = settings, network, rules_from(settings)
        self._moves, self._model = np.array([*map(MOVE_NAMES.index, settings.actions)]), model
        self._columns = cache(lambda names: np.array([*map([*self.quantities].index, names)]))
        # A soft rule never brakes as hard as the car can.
        soft = [at for at, move in enumerate(self._moves) if move != BRAKE]
        self._others = [
            np.array([[each] for each in soft if each != own], np.float64)
            for own in range(len(self._moves))
        ]
        self.quantities = quantities_for(self._rules)

    def alternatives(
        self, situation: Situation, action: Action, names: tuple[str, ...]
    ) -> FloatArray:
        return self._others[int(action[0])]

    def foresee(
        self, situation: Situation, before: Setpoint, actions: FloatArray, names: tuple[str, ...]
    ) -> Foreseen:
        readings, sent = situation.readings, (before, situation.setpoint)
        sensed = readings[CARS], readings.get(SIZES, _NO_SIZES), self._settings.length
        road, columns = (self._rules, self._network), self._columns(names)
        return Foreseen(*_foresee(*road, sensed, sent, self._moves, actions, columns))

    def pace_mps(self, situation: Situation) -> float:
        return ego_speed(situation.readings)

    def objection(
        self, preferences: Sequence[Preference], mission: Mission, readings: Readings
    ) -> str:
        sayings = {
            each.bound.quantity: self.quantities[each.bound.quantity].saying for each in preferences
        }
        if SIZES not in readings and sayings.keys() & {"truck_time_gap", "truck_distance"}:
            return "the readings have no sizes, so a truck cannot be told from a car"
        for name, opposite in _OPPOSITES.items():
            if name in sayings and opposite in sayings:
                return f"'{sayings[name]}' contradicts '{sayings[opposite]}'"
        for name in sayings.keys() & {"free_lanes_right", "free_lanes_left"}:
            if mission.lane:
                return f"'{sayings[name]}' contradicts the limit to the {mission.lane} lane"
            if self._settings.road != STRAIGHT:
                return "on this road the route decides the lane"
        return ""

    def scenes(self, preference: Preference) -> list[Situation]:
        return [self._scene(np.random.default_rng(seed), seed) for seed in range(SCENES)]

    def trial(self, scene: Situation) -> ModelTrial:
        return ModelTrial(self._model, scene)

    def _scene(self, rng: np.random.Generator, seed: int) -> Situation:
        """Put the car behind slower traffic. With an even seed, its own lane is free."""
        network, rules = self._network, self._rules
        starts = [each for each in network.paths if each["changes"] == 0] or list(network.paths)
        own = starts[seed % len(starts)]
        first_m = min(own["length"] / 2, 1000.0) if self._settings.road == STRAIGHT else 10.0
        speed_mps = min(rules.traffic_low_mps, network.lanes["limit_mps"].min())
        rows = [(own, first_m, max(speed_mps, rules.min_speed_mps), self._settings.length)]
        for path in starts if seed % 2 else [each for each in starts if each != own]:
            station_m = first_m + rng.uniform(1.5, 3.0) * speed_mps + SCENE_TRUCK_M
            while station_m < min(first_m + SIGHT_M, path["length"]):
                is_truck = self._settings.envelope == "rss" and rng.random() < 0.5
                length_m = SCENE_TRUCK_M if is_truck else self._settings.length
                rows.append((path, station_m, speed_mps * rng.uniform(1.0, 1.15), length_m))
                station_m += speed_mps * rng.uniform(2.0, 4.0 + seed) + SCENE_TRUCK_M
        poses = [pose_at(line_of(network, path), station_m, 0.0) for path, station_m, _, _ in rows]
        cars = [
            (x, y, mps * cos, mps * sin, length_m, self._settings.width)
            for (x, y, cos, sin), (_, _, mps, length_m) in zip(poses, rows, strict=True)
        ]
        target_mps = min(self._settings.speeds, key=lambda each: abs(each - rows[0][2]))
        return Situation(readings_of(np.array(cars)), (float(own["number"]), target_mps))
