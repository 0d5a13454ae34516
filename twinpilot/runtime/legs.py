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


class Trail:
    """How far a mission can have got, by where the vehicle has been seen."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton, self.index = automaton, 0
        self._position: Point = ()
        self._has_arrived = False

    def see(self, position: Point) -> None:
        self._position = position
        self._has_arrived |= self._is_at(self.automaton.stages[self.index])

    def enter(self, index: int) -> bool:
        """Move on to a stage, if the mission can have got there."""
        reached = [self.index] if self.automaton.stages else []
        seen = set(reached)
        for at in reached:  # which grows as it is searched
            if at == index:
                self._has_arrived &= index == self.index
                self.index = index
                return True
            fresh = self._exits(at) - seen
            seen |= fresh
            reached += fresh
        return False

    def _exits(self, index: int) -> set[int]:
        stage = self.automaton.stages[index]
        exits = {stage.otherwise, *(each.stage for each in stage.interrupts)}
        if self._is_at(stage) or (index == self.index and self._has_arrived):
            exits.add(stage.next)
        return exits - {NO_STAGE}

    def _is_at(self, stage: Stage) -> bool:
        """Say whether the vehicle is at the place that a stage has to visit, if it has one."""
        if stage.kind != "go":
            return True
        here = self._position[:2]
        return bool(here) and math.dist(here, stage.goal[:2]) <= stage.radius_m


class Legs:
    """Knows the limits that are in force, and the goal, which says where landing is allowed."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._goal: Point = ()
        self._mission: Mission | None = None
        self._take_on(Automaton())

    def obey(self, event: Goal | Orders | Halt) -> None:
        if isinstance(event, Goal):
            self._goal = event.position
            self._take_on(Automaton())
        elif isinstance(event, Orders):
            self._mission = event.mission
            if event.has_steps:
                self._goal = () if event.automaton.stages else event.stops[-1]
                self._take_on(event.automaton)
        elif event.cancels:
            self._take_on(Automaton())

    def situation(self, readings: Readings, setpoint: Setpoint) -> Situation:
        """Return a new state's situation, under the present stage's limits."""
        self._sensed = Situation(readings, setpoint)
        return self.situation_anew()

    def situation_anew(self) -> Situation:
        """Return the last state's situation again, as it is once the stage has changed."""
        mission, stages = self._mission, self._trail.automaton.stages
        if mission and stages:
            if self._domain.goals is not None:
                self._trail.see(self._domain.goals.position(self._sensed))
            stage = stages[self._trail.index]
            self._goal = goal_of(stage, self._domain, self._sensed.readings) or self._goal
            if stage.kind != "end":  # or a pilot could lift a zone by claiming to have finished
                self._limits = stage.limits
            mission = mission.tightened(self._limits)
        return self._domain.confined(self._sensed._replace(goal=self._goal, mission=mission))

    def is_elsewhere(self, proposal: Proposal) -> bool:
        """Say whether a proposal is from another stage of the automaton that is in force."""
        trail = self._trail
        return proposal.serial == trail.automaton.serial and proposal.stage != trail.index

    def enter(self, index: int) -> bool:
        return self._trail.enter(index)

    def _take_on(self, automaton: Automaton) -> None:
        self._trail = Trail(automaton)
        self._limits = automaton.stages[0].limits if automaton.stages else Mission()
