"""Answers an instruction that may hold a mission, preferences or both. All is taken, or nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from twinpilot.guidance.strengths import Finding, Rollouts
from twinpilot.missions.preferences.consistency import check, check_comparison, kept_beside
from twinpilot.missions.preferences.syntax import ALL, Wishes, read_back
from twinpilot.missions.program import Program
from twinpilot.missions.reading.interpreter import Understanding
from twinpilot.missions.verifier import MissionVerifier
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Briefing, Instruction, Preference, Readings, Situation

NO_MISSIONS = "this domain takes preferences, and no missions"
SLIGHT_COST = 0.005  # of the speed


class Briefer:
    """Reads an instruction, and gives what verifies it. A domain may lack either kind."""

    def __init__(
        self,
        read: Callable[[str], Understanding],
        missions: MissionVerifier | None,
        preferences: PreferenceVerifier | None,
    ) -> None:
        self._read, self._missions, self._preferences = read, missions, preferences

    def __call__(self, instruction: Instruction) -> Callable[[], Briefing]:
        if instruction.failure and self._missions is not None:
            return partial(self._missions.repair, instruction)
        return partial(self._verify, instruction, self._read(instruction.text))

    def _verify(self, instruction: Instruction, said: Understanding) -> Briefing:
        if self._missions is not None:
            briefing = self._missions.verify(instruction, said)
        else:
            refusal = said.refusal or NO_MISSIONS * (said.program != Program())
            briefing = replace(Briefing.of(instruction, None, refusal), exchanges=said.exchanges)
        if briefing.refusal or self._preferences is None:
            return briefing
        try:
            return self._preferences.verify(briefing, instruction, said.wishes)
        except InputError as objection:
            return replace(Briefing.of(instruction, None, str(objection)), exchanges=said.exchanges)


class PreferenceVerifier:
    """Commits a preference only if rollouts show it better kept, at no more risk.

    `select` has them use one of the named policies, or with no name the scenario's own.
    """

    def __init__(self, rollouts: Rollouts, select: Callable[[str], None]) -> None:
        self._foresight, self._rollouts, self._select = rollouts.foresight, rollouts, select
        self._staged = lru_cache(maxsize=64)(self._in_staged_scenes)

    def forget(self) -> None:
        """Drop what rollouts have shown, since another policy drives."""
        self._staged.cache_clear()

    def verify(self, briefing: Briefing, instruction: Instruction, wishes: Wishes) -> Briefing:
        """Add the preferences that would be in force to a briefing, or raise `InputError`."""
        quantities, kept = self._foresight.quantities, kept_beside(wishes, instruction.preferences)
        given = tuple(dict.fromkeys(wishes.given))
        check(given, kept, quantities)
        check_comparison(instruction.text, given, instruction.preferences)
        mission, readings = briefing.mission, instruction.readings
        if objection := self._foresight.objection(given, mission, readings):
            raise InputError(objection)
        if objection := self._foresight.objection((*kept, *given), mission, readings):
            raise InputError(f"{objection}; forget the earlier preference first")
        if wishes == Wishes():
            return briefing
        self._select("")
        told = [briefing.understood, *self._forgotten(wishes, instruction.preferences)]
        for each in given:
            finding = self._find((*kept, each), readings)
            words = read_back(each, quantities)
            if not finding.strength:
                raise InputError(f"in rollouts this policy could not safely be led to {words}")
            kept += (replace(each, strength=finding.strength, cost=finding.cost),)
            told.append(f"Where it is safe, {words}. {_expected(finding)}")
        return replace(briefing, understood=" ".join(filter(None, told)), preferences=kept)

    def _find(self, preferences: tuple[Preference, ...], present: Readings) -> Finding:
        """Find the strength of the last of the preferences."""
        if self._foresight.scenes(preferences[-1]):
            return self._staged(preferences)
        return self._rollouts.find(preferences, -1, [self._rollouts.scene_of(present)])

    def _in_staged_scenes(self, preferences: tuple[Preference, ...]) -> Finding:
        scenes: Sequence[Situation] = self._foresight.scenes(preferences[-1])
        return self._rollouts.find(preferences, -1, scenes)

    def _forgotten(self, wishes: Wishes, in_force: Sequence[Preference]) -> list[str]:
        if not wishes.withdrawn:
            return []
        gone = [each for each in in_force if {ALL, each.bound.quantity} & {*wishes.withdrawn}]
        told = " and ".join(f"'{read_back(each, self._foresight.quantities)}'" for each in gone)
        return [f"Forgotten: {told}." if gone else "No such preference was in force."]


def _expected(finding: Finding) -> str:
    _, unguided, guided = finding
    if not unguided.broken:
        return "No rollout broke that, so it is checked again when the vehicle is about to."
    cost = finding.cost
    costs = f"costs {cost:.0%} of the speed" if cost > SLIGHT_COST else "costs no speed"
    kept = f"{guided.kept:.0%} of the time, not {unguided.kept:.0%}"
    return f"In rollouts that is kept {kept}, and {costs}."
