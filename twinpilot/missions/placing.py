"""Lays a compiled program out on a site: gives each stage its goal, and checks every leg."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Protocol, runtime_checkable

from twinpilot.missions.compiler import MOST_STAGES, Compiled, Node, StepError
from twinpilot.missions.paper import on_paper
from twinpilot.missions.program import HOME, Do, Go, Repeat
from twinpilot.missions.settings import MissionSettings
from twinpilot.runtime.domain import Site, Target
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import NO_STAGE, Instruction, Mission, Point, Stage


class Survey(Protocol):
    """What a planner knows of the legs between any two points."""

    def way_m(self, start: Point, goal: Point, limits: Mission) -> float:
        """Return the length of a leg's route, or infinity if it has none."""

    def seconds(self, start: Point, goal: Point, limits: Mission) -> float:
        """Return how long a rehearsal of the leg takes, or infinity if that fails."""

    def check_height_change(self, place: Point, from_m: float, to_m: float) -> None:
        """Raise `InputError` if the vehicle could not climb or descend so far at a place."""


@runtime_checkable
class Surveyor(Protocol):
    """What a planner adds to have a say in whether a mission can be done."""

    def survey(self, instruction: Instruction) -> Survey: ...


class StraightLines:
    """Stands in for the survey where the planner makes none."""

    def way_m(self, start: Point, goal: Point, limits: Mission) -> float:
        return math.dist(start[:2], goal[:2])

    def seconds(self, start: Point, goal: Point, limits: Mission) -> float:
        return math.inf

    def check_height_change(self, place: Point, from_m: float, to_m: float) -> None:
        """Allow any."""


def survey_by(planner: object, instruction: Instruction) -> Survey:
    return planner.survey(instruction) if isinstance(planner, Surveyor) else StraightLines()


class Layout:
    """A site as an instruction finds it, under the `limits` that hold throughout."""

    def __init__(
        self,
        site: Site,
        places: tuple[str, ...],
        survey: Survey,
        instruction: Instruction,
        here: Point,
        limits: Mission,
    ) -> None:
        self._site, self._places, self.survey = site, places, survey
        self._instruction, self.here, self.limits = instruction, here, limits
        self.distance_m: Callable[[str, str], float] = cache(self._distance_m)

    def placed(self, compiled: Compiled, settings: MissionSettings) -> tuple[Stage, ...]:
        """Give the stages their goals and times, or raise for the first that cannot be done."""
        floor = Mission(min_height_m=compiled.program.limits.min_height_m)
        stages = []
        for node in compiled.nodes:
            node = node._replace(
                stage=replace(node.stage, limits=node.stage.limits.tightened(floor))
            )
            with _in_step(node):
                stage = self._with_goal(node, compiled.nodes)
                stages.append(self._with_time(stage, node, settings))
        with _in_step(compiled.nodes[0]):
            self._site.check("the vehicle", self.here, self.limits.tightened(stages[0].limits))
        self._check_heights(stages, compiled.nodes)
        return tuple(stages)

    def _check_heights(self, stages: list[Stage], nodes: list[Node]) -> None:
        """Check the climbs and descents that are asked for. A leg's comes before it sets off."""
        node_of = {node.stage.number: node for node in nodes}
        place, height_m = self.here, None
        for stage in islice(on_paper(stages, ()), MOST_STAGES):
            if stage.kind not in ("go", "land"):
                continue
            to_m = sum(stage.goal[2:3], 0.0)
            # A drone that a person has flown up is never refused the way down.
            from_m = min(sum(self.here[2:3], 0.0), to_m) if height_m is None else height_m
            with _in_step(node_of[stage.number]):
                if stage.kind == "land":
                    self.survey.check_height_change(stage.goal or place, from_m, 0.0)
                elif to_m:
                    self.survey.check_height_change(place, from_m, to_m)
            place, height_m = stage.goal or place, to_m

    def _with_goal(self, node: Node, nodes: list[Node]) -> Stage:
        stage, go = node.stage, node.step
        limits = self.limits.tightened(stage.limits)
        start = self._point(node.at)
        if node.at and stage.kind != "end":  # a zone that begins here must not be round the vehicle
            self._site.check(node.at, start[:2], limits)
        if stage.kind == "land" and stage.name:
            return replace(
                stage, goal=self._site.goal(Target(self._place(stage.name), lands=True), limits)
            )
        if not isinstance(go, Go):
            return stage
        target = Target(self._place(stage.name), go.height_m, go.heading_deg)
        if stage.kind == "leave":
            stage = replace(stage, origin=start, radius_m=self._site.clear_m(node.at))
        else:
            is_plain = go.height_m is None and go.heading_deg is None
            lands = is_plain and nodes[stage.next].stage.kind == "land"
            target = target._replace(lands=lands and not limits.min_height_m)
            stage = replace(stage, radius_m=self._site.arrival_m)
        goal = self._site.goal(target, limits)
        if stage.otherwise == NO_STAGE and self.survey.way_m(start, goal, limits) == math.inf:
            raise InputError(f"there is no way to {stage.name}")
        return replace(stage, goal=goal)

    def _with_time(self, stage: Stage, node: Node, settings: MissionSettings) -> Stage:
        """Check what a stage waits for, and give it the time that it may wait."""
        thresholds = settings.thresholds
        for event in sorted(stage.events):
            threshold = thresholds.get(event)
            if threshold and math.isnan(threshold.value_in(self._instruction.readings)):
                raise InputError(f"the vehicle gives no '{threshold.reading}' to tell '{event}' by")
        if isinstance(node.step, Do):
            if stage.name not in self._instruction.skills:
                raise InputError(f"'{stage.name}' cannot be done here; see mission.skills")
            return replace(stage, seconds=settings.skills[stage.name].timeout)
        threshold = thresholds.get(stage.condition.event)
        is_sure_to_come = (
            threshold and stage.kind == "test" and threshold.comes_with_use(stage.condition.holds)
        )
        waits = stage.kind == "wait" or isinstance(node.step, Repeat)
        if waits and stage.seconds == math.inf and not is_sure_to_come:
            return replace(stage, seconds=settings.patience)
        return stage

    def _distance_m(self, start: str, end: str) -> float:
        try:
            goal = self._site.goal(Target(self._place(end)), self.limits)
            return self.survey.way_m(self._point(start), goal, self.limits)
        except InputError:
            return math.inf  # and the step is refused once its turn is known

    def _point(self, name: str) -> Point:
        return self._site.goal(Target(self._place(name)), Mission()) if name else self.here

    def _place(self, name: str) -> str | Point:
        is_the_start = name == HOME and name not in self._places
        return self._instruction.home or self.here if is_the_start else name


@contextmanager
def _in_step(node: Node) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StepError(node.step, str(error)) if node.step else error from None
