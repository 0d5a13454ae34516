"""A mission on the highway is a lane to keep to, and a speed to stay under."""

from __future__ import annotations

from twinpilot.domains.highway.escape.envelope import HighwayEnvelope
from twinpilot.domains.highway.road import KEEP, LEFT, RIGHT, SLOWER, Road
from twinpilot.runtime.domain import Shape, Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Action, Mission, Point, Readings, Situation

ROUNDING_MPS = 0.01  # of a limit that was given in other units


class HighwayMissions:
    """Checks a mission against the road, and changes the actions that would break it."""

    places: tuple[str, ...] = ()

    def __init__(self, road: Road) -> None:
        self._road, self._envelope = road, HighwayEnvelope(road)
        last = road.lanes - 1
        self._lanes = {
            "": (0, last),
            "left": (0, 0),
            "middle": (1, last - 1),
            "right": (last, last),
        }

    def stops(self, mission: Mission, readings: Readings) -> tuple[Point, ...]:
        slowest_mps = self._road.min_speed_mps
        if mission.finish == "stop":
            raise InputError("there is nowhere to park on this road")
        if mission.max_speed_mps + ROUNDING_MPS < slowest_mps:
            raise InputError(
                f"this car cannot go slower than {slowest_mps:g} m/s ({3.6 * slowest_mps:g} km/h)"
            )
        if mission.lane == "middle" and self._road.lanes < 3:
            raise InputError("this road has no middle lane")
        return ()

    def confined(self, readings: Readings, mission: Mission) -> Readings:
        return readings

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        """Bend an action to the mission: first its speed, then its lane at a safe chance."""
        lane, target_mps = situation.setpoint
        most_mps = mission.max_speed_mps + ROUNDING_MPS
        if target_mps > most_mps:
            return (float(SLOWER),)
        leftmost, rightmost = self._lanes[mission.lane]
        if not leftmost <= lane <= rightmost:
            change = (float(RIGHT if lane < leftmost else LEFT),)
            if self._envelope.risk(situation, change, Timing(0.0, self._road.period_s)) == 0:
                return change
        next_lane, next_mps = self._envelope.setpoint(situation, action)
        if not min(leftmost, lane) <= next_lane <= max(rightmost, lane):
            return (float(SLOWER),)  # it wanted to pass something, and has to stay behind it
        return (float(KEEP),) if next_mps > most_mps else action

    def marks(self, mission: Mission) -> list[Shape]:
        return []
