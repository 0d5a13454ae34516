"""Answers an instruction: reads it, adds the limits in force, and verifies that it can be done."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from twinpilot.missions.compiler import MOST_STAGES, Compiled, StepError
from twinpilot.missions.estimates import Rehearsals, charge_in, check_battery, in_words
from twinpilot.missions.ordering import ordered
from twinpilot.missions.paper import MOST_PAPER_STEPS, on_paper, summary_of
from twinpilot.missions.placing import Layout, survey_by
from twinpilot.missions.program import HOME, Go, Names, Program, numbered
from twinpilot.missions.reading.interpreter import Understanding
from twinpilot.missions.repairs import repairs
from twinpilot.missions.replies import amended
from twinpilot.missions.settings import MissionSettings
from twinpilot.missions.syntax import parse
from twinpilot.missions.wording import read_back, spelt
from twinpilot.runtime.domain import Domain, Site
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Automaton, Briefing, Instruction, Mission, Situation, Stage


class MissionVerifier:
    """Turns an instruction into a briefing: a verified automaton, or a refusal.

    It may not run while the planner plans. `select` has the planner rehearse with one of the
    named policies.
    """

    def __init__(
        self,
        domain: Domain,
        settings: MissionSettings,
        names: Names,
        planner: object,
        select: Callable[[str], None] = lambda _: None,
    ) -> None:
        assert domain.missions is not None
        self._domain, self._missions = domain, domain.missions
        self._settings, self._names = settings, names
        self._planner, self._select = planner, select

    def verify(self, instruction: Instruction, said: Understanding) -> Briefing:
        """Add the limits in force to what was understood, and check that it can be done."""
        briefing = replace(
            Briefing.of(instruction, said.program.limits, said.refusal),
            exchanges=said.exchanges,
            undone=said.undone,
            understood=read_back(said.program),
            choices=said.choices,
        )
        if said.refusal:
            return briefing
        try:
            if said.program.steps:
                return self._verified(briefing, instruction, said.program)
            if not _is_for_steps(said.program):
                return self._with_warning(
                    self._verified(briefing, instruction, said.program), instruction
                )
            left = self._remainder(instruction)
            joined = _joined(left, said.program)
            verified = self._verified(briefing, instruction, self._anchored(joined, instruction))
            return _continuing(verified, left, joined)
        except InputError as objection:
            return replace(briefing, refusal=str(objection))

    def repair(self, instruction: Instruction) -> Briefing:
        """Propose the first repair of a failed mission that passes the same checks."""
        briefing = Briefing.of(instruction, refusal="nothing can be done instead")
        if not self._settings.repair:
            return briefing
        for program in repairs(self._remainder(instruction)):
            try:
                anchored = self._anchored(program, instruction)
                verified = self._verified(replace(briefing, refusal=""), instruction, anchored)
                return _continuing(verified, program, program)
            except InputError as objection:
                briefing = replace(briefing, refusal=f"it cannot go on, since {objection}")
        return briefing

    def _remainder(self, instruction: Instruction) -> Program:
        if not instruction.program:
            raise InputError(
                "that rule belongs to a mission, and none is under way; say where to go with it"
            )
        left = Compiled(self._parsed(instruction.program)).remainder(instruction.stage)
        # The other limits are among those in force, unless they have been replaced since.
        return replace(left, limits=Mission(min_height_m=left.limits.min_height_m))

    def _anchored(self, program: Program, instruction: Instruction) -> Program:
        """Begin what is left of a mission at its place, if a handler could lead away and resume."""
        if not any(each.resumes for each in program.handlers):
            return program
        back = Compiled(self._parsed(instruction.program)).way_back(instruction.stage)
        return replace(program, steps=back + program.steps)

    def _with_warning(self, briefing: Briefing, instruction: Instruction) -> Briefing:
        """Say if a new limit bars a step of the mission under way. The limit holds all the same."""
        if not instruction.program:
            return briefing
        try:
            tightened = replace(instruction, standing=briefing.mission)
            self._verified(briefing, tightened, self._remainder(instruction))
        except InputError as objection:
            return replace(
                briefing, undone=f"What is left of the mission cannot be done: {objection}."
            )
        return briefing

    def _parsed(self, text: str) -> Program:
        parsed = parse(text, self._names)
        if parsed is None or parsed.objection:
            raise InputError(f"a name in '{text:.200}' cannot be told from the words of the syntax")
        return parsed.program

    def _verified(self, briefing: Briefing, instruction: Instruction, program: Program) -> Briefing:
        limits = amended(instruction.standing, program.limits)
        for step in numbered(program).all_steps():
            places = step.places if isinstance(step, Go) and step.order != "either" else ()
            if barred := [place for place in places if place in instruction.standing.avoid]:
                raise StepError(
                    step, f"an earlier instruction keeps clear of {barred[0]}; say 'cancel' first"
                )
        program = replace(program, limits=limits)
        if program.steps and isinstance(self._missions, Site):
            return self._on_site(briefing, instruction, program, self._missions)
        program = ordered(program)
        mission = summary_of(Compiled(program))
        if not isinstance(self._missions, Site) and not _is_plain(program):
            raise InputError(
                f"the domain '{self._domain.name}' takes only places in order, and limits"
            )
        stops = self._missions.stops(mission, instruction.readings)
        return replace(briefing, mission=mission, stops=stops, understood=read_back(program))

    def _on_site(
        self, briefing: Briefing, instruction: Instruction, program: Program, site: Site
    ) -> Briefing:
        assert self._domain.goals is not None
        here = self._domain.goals.position(Situation(instruction.readings, ()))
        survey = survey_by(self._planner, instruction)
        site.check("the vehicle", here, program.limits)
        layout = Layout(site, self._missions.places, survey, instruction, here, program.limits)
        # From its text, as a repair will compile it, so that both number the stages alike.
        text = spelt(ordered(program, layout.distance_m), self._names)
        compiled = Compiled(self._parsed(text))
        rehearsals = Rehearsals(layout, self._settings, self._select)
        stages = rehearsals.with_policies(layout.placed(compiled, self._settings))
        told = [read_back(compiled.program), *_detours(stages), *self._policy_notes(stages)]
        told += speed_notes(compiled.program, self._domain)
        if self._settings.endurance or not compiled.program.is_a_trip:
            estimate, charge = rehearsals.estimate(stages), charge_in(instruction.readings)
            check_battery(estimate, compiled, self._settings, charge)
            told.append(in_words(estimate, self._settings, charge))
        course = islice(on_paper(stages, ()), MOST_STAGES)  # which may have no end, and no leg
        legs = (each.goal for each in course if each.kind == "go")
        return replace(
            briefing,
            mission=replace(
                summary_of(compiled), max_speed_mps=program.limits.max_speed_mps, min_height_m=0
            ),
            stops=tuple(islice(legs, MOST_PAPER_STEPS)),
            automaton=Automaton(instruction.serial, text, stages),
            understood=" ".join(told),
        )

    def _policy_notes(self, stages: tuple[Stage, ...]) -> list[str]:
        notes = []
        for name, policy in self._settings.policies.items():
            if places := dict.fromkeys(each.name for each in stages if each.policy == name):
                about = f" ({policy.about})" if policy.about else ""
                notes.append(f"The policy '{name}'{about} drives to {' and '.join(places)}.")
        return notes


def speed_notes(program: Program, domain: Domain) -> list[str]:
    """Tell, once, if a leg names a speed that the scenario does not allow."""
    top_mps = getattr(domain.settings, "max_speed", math.inf)
    legs = (each for each in program.all_steps() if isinstance(each, Go))
    is_held = any(top_mps < each.max_speed_mps < math.inf for each in legs)
    return [f"The scenario holds the speed to {top_mps:g} m/s."] if is_held else []


def _detours(stages: tuple[Stage, ...]) -> list[str]:
    """Tell of the moves that no step asks for."""
    leaves = any(each.kind == "leave" and each.name == HOME for each in stages)
    return ["Between two visits to one place, back off toward home."] if leaves else []


def _continuing(briefing: Briefing, before: Program, now: Program) -> Briefing:
    """Mark a briefing as carrying on the mission under way, with the handlers that it keeps."""
    kept = tuple(each.condition for each in now.handlers if each in before.handlers)
    return replace(briefing, continues=True, automaton=replace(briefing.automaton, inherited=kept))


def _is_for_steps(program: Program) -> bool:
    """Say whether a program has rules that end with its steps, unlike the limits that last."""
    return bool(program.bans or program.handlers or program.limits.min_height_m)


def _is_plain(program: Program) -> bool:
    limits = program.limits
    has_plain_limits = (
        replace(limits, avoid=(), max_speed_mps=Mission().max_speed_mps, lane="") == Mission()
    )
    steps = tuple(
        replace(each, order="listed") if isinstance(each, Go) and each.order == "any" else each
        for each in program.steps
    )
    return has_plain_limits and replace(program, steps=steps).is_a_trip


def _joined(remainder: Program, rules: Program) -> Program:
    """Add rules to what is left of a program. A new handler replaces one for the same condition."""
    handlers = {each.condition: each for each in (*remainder.handlers, *rules.handlers)}
    limits = amended(remainder.limits, rules.limits)
    return Program(remainder.steps, limits, remainder.bans + rules.bans, tuple(handlers.values()))
