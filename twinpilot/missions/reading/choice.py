"""Goes through a model's readings, and settles on one, on a question or on a refusal."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple

from twinpilot.missions.preferences.syntax import Wishes
from twinpilot.missions.program import Names, Program
from twinpilot.missions.reading.line import BeyondError, MalformedError
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.polarity import Span
from twinpilot.missions.reading.proposers import Candidate, Candidates, T
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Exchange

RIVAL_SHARE = 0.4  # of the best reading's chance, from which another that differs is asked about


class Understanding(NamedTuple):
    """The result of reading an instruction. With a `refusal`, `program` is only partial.

    `choices` are the readings that a refusal asks about, in the strict syntax. `wishes` are what
    the words say of preferences.
    """

    program: Program
    refusal: str = ""
    confidence: float = 1.0
    exchanges: tuple[Exchange, ...] = ()
    undone: str = ""
    choices: tuple[str, ...] = ()
    wishes: Wishes = Wishes()


class Method(NamedTuple):
    """The parts of the reading. Only the benchmark turns any off, to show what each one buys."""

    phrasebook: bool = True
    accounts: bool = True
    verifies: bool = True
    readings: int = 4


def refused(reason: str) -> Understanding:
    return Understanding(Program(), reason)


@dataclass
class Choice(ABC, Generic[T]):
    """Weighs the readings of one sentence. Missions and preferences each say how to judge one."""

    masked: Masked
    names: Names
    method: Method
    sound: dict[object, tuple[Understanding, float]] = field(default_factory=dict)  # by effect
    misread: float = 0.0  # the chance of the readings that were not true to the words
    refusals: list[Understanding] = field(default_factory=list)

    @abstractmethod
    def unknown(self) -> list[Span]:
        """Return the words that no reading could account for."""

    @abstractmethod
    def unaccounted(self, reading: T) -> list[Span]:
        """Return the words that a reading leaves out or goes against."""

    @abstractmethod
    def quoting(self, spans: Sequence[Span], objection: str = "") -> str:
        """Word the refusal of these words."""

    @abstractmethod
    def understood(self, reading: T) -> tuple[Understanding, object]:
        """Return what a reading comes to, and a key that readings of the same effect share."""

    @abstractmethod
    def worded(self, said: Understanding) -> tuple[str, str]:
        """Return the read-back and the strict syntax."""

    def among(self, candidates: Candidates[T], least_confidence: float) -> Understanding:
        unknown = self.unknown() if self.method.accounts else []
        started_s, exchanges = time.monotonic(), list[Exchange]()
        candidate: Candidate[T] | None = next(candidates)
        while candidate is not None:
            complaint = self._weigh(candidate, unknown)
            latency_s = time.monotonic() - started_s
            exchanges.append(Exchange(candidate.prompt, candidate.reply, latency_s, complaint))
            if unknown or len(exchanges) == self.method.readings or self._is_clear():
                break
            started_s = time.monotonic()
            candidate = _next(candidates, complaint)
        return self._verdict(least_confidence)._replace(exchanges=tuple(exchanges))

    def _weigh(self, candidate: Candidate[T], unknown: list[Span]) -> str:
        """Keep a reading or rule it out, and return any complaint in words that hold no name.

        A model that objects to the sentence is given none, so that it is not talked round.
        """
        doubted = unknown or [(0, len(self.masked.text))]
        try:
            reading = candidate.meaning()
        except MalformedError:
            self.misread += candidate.chance
            self.refusals.append(refused(self.quoting(doubted)))
            return "it is not in the syntax"
        except BeyondError:
            self.refusals.append(refused(self.quoting(doubted)))
            return ""
        except InputError as error:
            why = self.quoting(unknown, str(error)) if unknown else str(error)
            self.refusals.append(refused(why))
            return ""
        if self.method.accounts and (spans := unknown or self.unaccounted(reading)):
            self.misread += candidate.chance
            self.refusals.append(refused(self.quoting(spans)))
            return f"it does not account for '{self.masked.text[slice(*spans[0])]}'"
        said, effect = self.understood(reading)
        if said.refusal:
            self.refusals.append(said)
            return "it cannot be carried out"
        best, chance = self.sound.get(effect, (said, 0.0))
        self.sound[effect] = best, chance + candidate.chance
        return ""

    def _is_clear(self) -> bool:
        """Say whether no reading that is still to come could rival the best."""
        chances = [chance for _, chance in self.sound.values()]
        return bool(chances) and 1 - self.misread - sum(chances) < min(
            RIVAL_SHARE * max(chances), 0.1
        )

    def _verdict(self, least_confidence: float) -> Understanding:
        if not self.sound:
            return self.refusals[0]
        (said, chance), *others = sorted(self.sound.values(), key=lambda each: -each[1])
        confidence = min(chance / max(1 - self.misread, chance), 1.0)
        if others and others[0][1] >= RIVAL_SHARE * chance:
            told, choices = zip(self.worded(said), self.worded(others[0][0]), strict=True)
            question = "it may mean (1) {} Or (2) {} Say 1 or 2".format(*told)
            return Understanding(Program(), question, confidence, choices=choices)
        if confidence >= least_confidence:
            return said._replace(confidence=confidence)
        if self.refusals and confidence < 0.5:
            return self.refusals[0]._replace(confidence=confidence)
        doubt = f"the model is only {confidence:.0%} sure of it; put it more simply"
        return Understanding(said.program, doubt, confidence)


def _next(candidates: Candidates[T], complaint: str) -> Candidate[T] | None:
    try:
        return candidates.send(complaint)
    except StopIteration:
        return None
