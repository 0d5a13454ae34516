"""A mission on a road is a lane to keep to, and a speed to stay under."""

from __future__ import annotations

from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.domain import Envelope, Shape, Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Action, Mission, Point, Readings, Situation

ROUNDING_MPS = 0.01  # of a limit that was given in other units


class HighwayMissions:
    """Checks a mission against the road, and changes the actions that would break it."""

    places: tuple[str, ...] = ()

    def __init__(self, settings: HighwaySettings, envelope: Envelope) -> None:
        self._settings, self._envelope = settings, envelope
        self._actions = {name: (float(index),) for index, name in enumerate(settings.actions)}
        last = settings.lanes - 1
        self._lanes = {"left": (0, 0), "middle": (1, last - 1), "right": (last, last)}

    def stops(self, mission: Mission, readings: Readings) -> tuple[Point, ...]:
        slowest_mps = self._settings.speeds[0]
        if mission.finish == "stop":
            raise InputError("there is nowhere to park on this road")
        if mission.max_speed_mps + ROUNDING_MPS < slowest_mps:
            raise InputError(
                f"this car cannot go slower than {slowest_mps:g} m/s ({3.6 * slowest_mps:g} km/h)"
            )
        if slowest_mps == 0 and mission.max_speed_mps + ROUNDING_MPS < (
            first_mps := self._settings.speeds[1]
        ):
            raise InputError(
                f"this car stands, or goes {first_mps:g} m/s ({3.6 * first_mps:g} km/h) or more"
            )
        if mission.lane and self._settings.road != STRAIGHT:
            raise InputError("on this road the route decides the lane")
        if mission.lane and not {"left", "right"} <= self._actions.keys():
            raise InputError("this car's actions do not change lane")
        if mission.lane == "middle" and self._settings.lanes < 3:
            raise InputError("this road has no middle lane")
        return ()

    def confined(self, readings: Readings, mission: Mission) -> Readings:
        return readings

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        """Bend an action to the mission: first its speed, then its lane at a safe chance."""
        (lane, target_mps), actions = situation.setpoint, self._actions
        most_mps = mission.max_speed_mps + ROUNDING_MPS
        if action == actions.get("brake"):
            return action
        if target_mps > most_mps:
            return actions["slower"]
        next_lane, next_mps = self._envelope.setpoint(situation, action)
        leftmost, rightmost = self._lanes.get(
            mission.lane, (min(lane, next_lane), max(lane, next_lane))
        )
        if not leftmost <= lane <= rightmost:
            change = actions["right" if lane < leftmost else "left"]
            if self._envelope.risk(situation, change, Timing(0.0, self._settings.period)) == 0:
                return change
        if not min(leftmost, lane) <= next_lane <= max(rightmost, lane):
            return actions["slower"]  # it wanted to pass something, and has to stay behind it
        return actions["keep"] if next_mps > most_mps else action

    def marks(self, mission: Mission) -> list[Shape]:
        return []
