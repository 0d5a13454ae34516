"""Has the user's skills done for the gate's host, by whichever performer can do each one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Protocol, runtime_checkable

from twinpilot.runtime.types import SkillCall, SkillResult

LONGEST_ANSWER = 200  # characters


@runtime_checkable
class Performer(Protocol):
    """Does skills outside the tick. None of these may block, and the pilot keeps their time."""

    @property
    def skills(self) -> tuple[str, ...]:
        """The names of the skills that it can do."""

    def start(self, call: SkillCall, now_ns: int) -> None: ...

    def results(self, now_ns: int) -> list[SkillResult]:
        """Give the answers that have come since the last time."""

    def cancel(self) -> None:
        """Break off what can be, and forget all calls."""


class Skills:
    """All the performers of a run. Of two that can do a skill, the one added first does it."""

    def __init__(self) -> None:
        self._performers: list[Performer] = []
        self._asked: SkillCall | None = None
        self._refused: list[SkillResult] = []

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for each in self._performers for name in each.skills)

    def add(self, *performers: Performer) -> None:
        self._performers += [each for each in performers if each.skills]

    def ask(self, call: SkillCall) -> None:
        self._asked = call

    def start(self, now_ns: int) -> None:
        """Begin the call that was asked for last, if it has yet to begin."""
        call, self._asked = self._asked, None
        if call is None:
            return
        able = [each for each in self._performers if call.skill in each.skills]
        if not able:
            self.refuse(call, "nothing here can do it")
            return
        try:
            able[0].start(call, now_ns)
        except Exception as error:  # which must not take the gate with it
            self.refuse(call, repr(error))

    def refuse(self, call: SkillCall, why: str) -> None:
        self._refused.append(SkillResult(call.episode, call.serial, False, why))

    def results(self, now_ns: int) -> list[SkillResult]:
        answers, self._refused = self._refused, []
        for performer in self._performers:
            with suppress(Exception):  # the call then runs out of time
                answers += performer.results(now_ns)
        return [replace(each, text=_on_one_line(each.text)) for each in answers]

    def cancel(self) -> None:
        self._asked = None
        self._refused.clear()
        for each in self._performers:
            with suppress(Exception):
                each.cancel()


def _on_one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:LONGEST_ANSWER])


class SimulatedSkills:
    """Gives each skill the outcome that the scenario names. The simulator takes any photo."""

    def __init__(self, outcomes: Mapping[str, str]) -> None:
        self._outcomes, self.skills = outcomes, tuple(outcomes)
        self._answers: list[SkillResult] = []

    def start(self, call: SkillCall, now_ns: int) -> None:
        if (outcome := self._outcomes[call.skill]) != "hang":
            self._answers.append(SkillResult(call.episode, call.serial, outcome != "failure"))

    def results(self, now_ns: int) -> list[SkillResult]:
        answers, self._answers = self._answers, []
        return answers

    def cancel(self) -> None:
        self._answers.clear()
