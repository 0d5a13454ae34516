"""What the collision predictor is shown of any road: how long each move keeps clear of the traffic.

The duties say who would be at fault. These rollouts also foresee what is not the car's fault, such
as being run into from behind.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.highway.hazards import (
    FEATURES_NAME,
    HOLD_S,
    HORIZON_S,
    PER_TRAFFIC,
    SEARCHES,
    SIZE,
    note_contact,
)
from twinpilot.domains.highway.lanes.network import Network
from twinpilot.domains.highway.road import HYPOTHESES, KEEP, LEFT, RIGHT
from twinpilot.domains.highway.rss.duties import gap_m
from twinpilot.domains.highway.rss.envelope import RssEnvelope, place_after, survey_for
from twinpilot.domains.highway.rss.features import Features, nearest_in_lane
from twinpilot.domains.highway.rss.hypotheses import imagine, time_to_contact
from twinpilot.domains.highway.rss.rules import Rules
from twinpilot.domains.highway.rss.survey import vehicles_of
from twinpilot.domains.highway.rss.traffic import act, drive, observe, setpoint_of
from twinpilot.domains.highway.sensors import readings_of
from twinpilot.runtime.types import Action, FloatArray, Setpoint, Situation

FORESEEN_VEHICLES = 12
FORESEEN_S = 4.0  # a car that can stop needs no longer
WIDE_M = 1.5


@compiled
def _features(
    rules: Rules, network: Network, cars: FloatArray, setpoint: Setpoint, moves: NDArray[np.int64]
) -> Features:
    """Leave the signs of slow traffic at 0, since they are for a car that cannot follow it."""
    out, vehicles = np.zeros((len(moves), SIZE), np.float32), vehicles_of(network, cars)
    for search in range(len(SEARCHES)):
        is_wide, hypothesis, _ = SEARCHES[search]
        draw = hypothesis + search * HYPOTHESES
        world = imagine(rules, network, vehicles, setpoint, FORESEEN_VEHICLES, draw)
        for row, move in enumerate(moves):
            spans_s = 0.0, HOLD_S, FORESEEN_S
            contact_s = time_to_contact(rules, network, world, move, spans_s, is_wide * WIDE_M)
            note_contact(contact_s, out[row, PER_TRAFFIC + 2 * search :])
    return out


class RssCounterfactual:
    """Plays a recorded situation on in one randomly drawn world, to see whether it collides."""

    def __init__(self, envelope: RssEnvelope, situation: Situation, draw: int) -> None:
        self._rules, self._network = envelope.rules, envelope.network
        vehicles = vehicles_of(self._network, envelope.cars(situation.readings))
        self._world = imagine(
            self._rules, self._network, vehicles, situation.setpoint, 2 * FORESEEN_VEHICLES, draw
        )

    def situation(self) -> Situation:
        readings = readings_of(observe(self._world, self._rules.sight_m))
        return Situation(readings, setpoint_of(self._network, self._world[0]))

    def collides(self, setpoint: Setpoint) -> bool:
        rules, network, car = self._rules, self._network, self._world[0]
        lanes_over = setpoint[0] - setpoint_of(network, car)[0]
        act(rules, network, car, RIGHT if lanes_over > 0 else LEFT if lanes_over < 0 else KEEP)
        car["wish_mps"] = setpoint[1]
        return drive(rules, network, self._world, rules.period_s, 0.0) < math.inf


class RssHazards:
    """Gives the collision predictor its features, and simulated futures to learn from."""

    name, horizon_s, hold_s = FEATURES_NAME, HORIZON_S, HOLD_S

    def __init__(self, envelope: RssEnvelope) -> None:
        self._envelope = envelope

    def features(self, situation: Situation, actions: Sequence[Action]) -> Features:
        envelope = self._envelope
        moves = np.array([envelope.moves[int(action[0])] for action in actions])
        cars = envelope.cars(situation.readings)
        return _features(envelope.rules, envelope.network, cars, situation.setpoint, moves)

    def time_to_collision_s(self, situation: Situation, action: Action) -> float:
        """Return the time to collision in the lane and at the speed that the action leads to."""
        envelope, network = self._envelope, self._envelope.network
        lane, speed_mps = envelope.setpoint(situation, action)
        vehicles = vehicles_of(network, envelope.cars(situation.readings))
        seen = survey_for(
            envelope.rules, network, vehicles, place_after(network, vehicles, int(lane), KEEP)[0]
        )
        times_s = [
            window["ahead"] / speed_mps
            for window in seen.windows
            if window["likely_from_s"] * speed_mps
            < window["ahead"]
            < window["likely_until_s"] * speed_mps
        ]
        for other in (seen.sightings[row] for row in nearest_in_lane(seen) if row):
            if (closing_mps := math.copysign(1, other["ahead"]) * (speed_mps - other["speed"])) > 0:
                times_s.append(max(gap_m(seen, other), 0.0) / closing_mps)
        return float(min(times_s, default=math.inf))

    def imagine(self, situation: Situation, rng: np.random.Generator) -> RssCounterfactual:
        return RssCounterfactual(self._envelope, situation, int(rng.integers(1000)))
