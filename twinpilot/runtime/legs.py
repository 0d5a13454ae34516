"""Follows a mission for the gate, which holds each leg to that leg's own limits.

The pilot says which stage it is in. The gate believes that only if its own copy of the automaton
leads there, and if it has itself seen the vehicle at every place that had to be visited on the way.
"""

from __future__ import annotations

import math

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.types import (
    NO_STAGE,
    Automaton,
    Goal,
    Halt,
    Mission,
    Orders,
    Point,
    Proposal,
    Readings,
    Setpoint,
    Situation,
    Stage,
)


def goal_of(stage: Stage, domain: Domain, readings: Readings) -> Point:
    """Return a stage's goal, if it has one. A landing with no place is where the vehicle is."""
    if stage.goal or stage.kind != "land" or domain.missions is None:
        return stage.goal
    return domain.missions.stops(Mission(finish="stop"), readings)[-1]


class Legs:
    """Knows the limits that are in force, and the goal, which says where landing is allowed."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._goal: Point = ()
        self._mission: Mission | None = None
        self._automaton, self._index, self._has_arrived = Automaton(), 0, False

    def obey(self, event: Goal | Orders | Halt) -> None:
        if isinstance(event, Goal):
            self._goal = event.position
            self._take_on(Automaton())
        elif isinstance(event, Orders):
            self._mission = event.mission
            if event.has_steps:
                self._goal = event.stops[-1] if not event.automaton.stages else ()
                self._take_on(event.automaton)
        elif event.cancels:
            self._take_on(Automaton())

    def situation(self, readings: Readings, setpoint: Setpoint) -> Situation:
        """Return a new state's situation, under the present stage's limits."""
        self._sensed = Situation(readings, setpoint)
        return self.situation_anew()

    def situation_anew(self) -> Situation:
        """Return the last state's situation again, as it is once the stage has changed."""
        mission = self._mission
        if mission and self._automaton.stages:
            stage = self._automaton.stages[self._index]
            self._has_arrived |= self._is_at(stage)
            self._goal = goal_of(stage, self._domain, self._sensed.readings) or self._goal
            mission = mission.tightened(stage.limits)
        return self._domain.confined(self._sensed._replace(goal=self._goal, mission=mission))

    def is_elsewhere(self, proposal: Proposal) -> bool:
        """Say whether a proposal is from another stage of the automaton that is in force."""
        return proposal.serial == self._automaton.serial and proposal.stage != self._index

    def enter(self, index: int) -> bool:
        """Move on to a stage, if the mission can have got there."""
        reached = [self._index] if self._automaton.stages else []
        for at in reached:  # which grows as it is searched
            if at == index:
                self._index, self._has_arrived = index, False
                return True
            reached += self._exits(at).difference(reached)
        return False

    def _take_on(self, automaton: Automaton) -> None:
        self._automaton, self._index, self._has_arrived = automaton, 0, False

    def _exits(self, index: int) -> set[int]:
        stage = self._automaton.stages[index]
        exits = {stage.otherwise, *(each.stage for each in stage.interrupts)}
        if self._is_at(stage) or (index == self._index and self._has_arrived):
            exits.add(stage.next)
        return exits - {NO_STAGE}

    def _is_at(self, stage: Stage) -> bool:
        """Say whether the vehicle is at the place that a stage has to visit, if it has one."""
        if stage.kind != "go" or self._domain.goals is None:
            return True
        return (
            math.dist(self._domain.goals.position(self._sensed)[:2], stage.goal[:2])
            <= stage.radius_m
        )
