"""Answers an instruction: reads it, adds the limits in force, and verifies that it can be done."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, runtime_checkable

from twinpilot.missions.reading.interpreter import Understanding
from twinpilot.missions.replies import amended
from twinpilot.runtime.domain import Missions
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Briefing, Instruction, Mission, Point


@runtime_checkable
class Pathfinder(Protocol):
    """What a planner adds to have a say in whether a mission can be done."""

    def has_way(self, instruction: Instruction, mission: Mission, stop: Point) -> bool:
        """Say whether the planner knows of a way to `stop` from where the instruction was given."""


class MissionVerifier:
    """Turns an instruction into a briefing: a mission with its goals, or a refusal.

    `read` is slow and shares nothing, so it may run while the planner plans. `verify` may not.
    """

    def __init__(
        self, missions: Missions, read: Callable[[str], Understanding], planner: object
    ) -> None:
        self._missions, self._planner, self.read = missions, planner, read

    def verify(self, instruction: Instruction, said: Understanding) -> Briefing:
        """Add the limits in force to what was understood, and check that it can be done."""
        briefing = Briefing.of(instruction, said.mission, said.refusal)
        briefing = replace(briefing, exchanges=said.exchanges, undone=said.undone)
        if said.refusal:
            return briefing
        mission = amended(instruction.standing, said.mission)
        try:
            return replace(briefing, mission=mission, stops=self._stops(instruction, mission))
        except InputError as objection:
            return replace(briefing, refusal=str(objection))

    def _stops(self, instruction: Instruction, mission: Mission) -> tuple[Point, ...]:
        if barred := [name for name in mission.visit if name in mission.avoid]:
            raise InputError(
                f"an earlier instruction keeps clear of {barred[0]}; say 'cancel' first"
            )
        stops = self._missions.stops(mission, instruction.readings)
        if isinstance(self._planner, Pathfinder):
            for name, stop in dict(zip(mission.visit, stops, strict=False)).items():
                if not self._planner.has_way(instruction, mission, stop):
                    raise InputError(f"there is no way to {name}")
        return stops
