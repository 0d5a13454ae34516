"""A recorded drive: the states that a scenario would have had, and where the driver went."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.types import Point, Readings, State
from twinpilot.vehicles.topics.bag import Bag
from twinpilot.vehicles.topics.fields import StateSource

WAYPOINT_SPACING_M = 0.5
LOOK_AHEAD_M = 8.0
RENEW_WITHIN_M = 4.0


def states_in(bag: Bag, source: StateSource, renamed: Mapping[str, str]) -> Iterator[State]:
    """In the order in which their messages were recorded."""
    ours = {}
    for name, kind in source.topics.items():
        if topic := bag.topic_for(renamed.get(name, name)):
            _check_type(bag, topic, kind)
            ours[topic] = name
        elif not name.startswith(("range_", "/tf_static")):
            raise InputError(
                f"{bag.path}: it has no topic '{renamed.get(name, name)}'; name the right one in "
                f"vehicle.topics.{name}: {suggest(renamed.get(name, name), bag.types)}"
            )
    for topic, message, at_ns in bag.messages({t: source.topics[n] for t, n in ours.items()}):
        if state := source.receive(ours[topic], message, at_ns):
            yield state


def _check_type(bag: Bag, topic: str, kind: type | str) -> None:
    name = kind if isinstance(kind, str) else f"{kind.__module__.split('.')[0]}/{kind.__name__}"
    if bag.types[topic] != name:
        raise InputError(f"{bag.path}: {topic} holds {bag.types[topic]}, and should hold {name}")


def forward_speed_mps(readings: Readings) -> float:
    """NaN in a domain whose readings do not say."""
    if "cars" in readings:
        return math.hypot(*readings["cars"][0, 2:].tolist())
    return float(readings[VELOCITY][0]) if POSE in readings and VELOCITY in readings else math.nan


class Trail:
    """Goals for a policy that shadows a driver: where that driver was a few metres later."""

    def __init__(self, states: Iterator[State]) -> None:
        self._stamps_ns: list[int] = []
        self._places: list[Point] = []
        for state in states:
            if np.isfinite(place := state.readings[POSE][:2]).all() and (
                not self._places or math.dist(place, self._places[-1]) >= WAYPOINT_SPACING_M
            ):
                self._stamps_ns.append(state.stamp_ns)
                self._places.append(tuple(place.tolist()))
        self._passed, self._goal = 0, -1

    def new_goal(self, stamp_ns: int) -> Point:
        """Empty while the last one is still good."""
        last = len(self._places) - 1
        while self._passed < last and self._stamps_ns[self._passed + 1] <= stamp_ns:
            self._passed += 1
        if self._goal == last or (self._goal - self._passed) * WAYPOINT_SPACING_M > RENEW_WITHIN_M:
            return ()
        self._goal = min(self._passed + round(LOOK_AHEAD_M / WAYPOINT_SPACING_M), last)
        return self._places[self._goal]
