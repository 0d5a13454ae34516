"""Reads an instruction, in the strict syntax or in plain words, or says why it is refused.

A plain trip is read by the phrasebook. For any other sentence a model proposes readings, of which
those are ruled out that leave a word unaccounted for or do not compile. Two that remain and differ
become a question.
"""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from twinpilot.missions.compiler import Compiled
from twinpilot.missions.ordering import ordered
from twinpilot.missions.paper import behaviour
from twinpilot.missions.preferences.syntax import Wishes, parted
from twinpilot.missions.program import HOME, Do, Go, Land, Names, Program, Wait, Whenever
from twinpilot.missions.reading.accounting import only_looks_plain, unaccounted, unknown_words
from twinpilot.missions.reading.line import BeyondError, MalformedError, meaning
from twinpilot.missions.reading.masking import Masked, mask
from twinpilot.missions.reading.normalising import is_latin, normalised
from twinpilot.missions.reading.parser import parse_sentence, undone_tasks
from twinpilot.missions.reading.polarity import Span
from twinpilot.missions.reading.proposers import Candidate, Candidates, Proposer, proposer_for
from twinpilot.missions.reading.refusals import cannot_account
from twinpilot.missions.replies import LONGEST_INSTRUCTION, says_resume
from twinpilot.missions.settings import MissionSettings
from twinpilot.missions.syntax import EXAMPLE, parse
from twinpilot.missions.wording import read_back, spelt
from twinpilot.planners.lm.chat import NoReplyError
from twinpilot.planners.lm.fetch import ModelUnavailableError
from twinpilot.planners.protocols import StaleRequestError
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.types import Exchange

NOTHING = "it gives no place to go to or avoid, and no other step or limit, in English"
RIVAL_SHARE = 0.4  # of the best reading's chance, from which another that differs is asked about
_WAITS = re.compile(r"wait|hold|hover|stay|stand|sit|remain|loiter|pause|til\b")


class Understanding(NamedTuple):
    """The result of reading an instruction. With a `refusal`, `program` is only partial.

    `choices` are the readings that a refusal asks about, in the strict syntax. `wishes` are what the
    words say of preferences.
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


class Interpreter:
    """Reads instructions. It loads the model when a sentence first needs it."""

    def __init__(self, settings: MissionSettings) -> None:
        self._settings = settings

    def read(self, text: str, names: Names, method: Method = Method()) -> Understanding:  # noqa: B008
        """Read one instruction. Only a wrong setting raises an error."""
        if len(text) > LONGEST_INSTRUCTION:
            return _refused(f"an instruction has at most {LONGEST_INSTRUCTION} characters")
        try:
            wishes, rest = parted(text, names.quantities)
        except InputError as error:
            return _refused(str(error))
        if wishes == Wishes():
            return self._as_a_mission(text, names, method)
        mission = self._as_a_mission(rest, names, method) if rest else Understanding(Program())
        return mission._replace(wishes=wishes)

    def _as_a_mission(self, text: str, names: Names, method: Method) -> Understanding:
        text, strict_only = normalised(text), not (self._settings.model or self._settings.server)
        if says_resume(text.rstrip("?").lower().removeprefix("can you ")):
            return _refused(
                "to end a stop, tell the vehicle 'resume' by itself, with no question mark"
            )
        parsed = parse(text, names)
        # "Go to the dock" parses too, but only plain words can tell it from an unknown place.
        if parsed and (not parsed.objection or strict_only or "{" in text):
            return Understanding(
                _whole(parsed.program), parsed.objection or _fault_in(parsed.program)
            )
        if strict_only:
            return _refused(f"with no language model, write it like '{EXAMPLE}'")
        try:
            masked = mask(text, names)
        except InputError as error:
            return _refused(str(error))
        if not is_latin(masked.text):
            return _refused("it is not English")
        understood = (method.phrasebook and _as_a_trip(masked, names)) or self._by_the_model(
            masked, names, method
        )
        if understood.refusal and parsed and ";" in text:
            return Understanding(_whole(parsed.program), parsed.objection)
        return understood

    def _by_the_model(self, masked: Masked, names: Names, method: Method) -> Understanding:
        try:
            return _Choice(masked, names, method).among(self._proposer, self._settings.confidence)
        except ModelUnavailableError as error:
            return _refused(f"there is no model ({error}), so write it like '{EXAMPLE}'")
        except StaleRequestError:
            return _refused("the server did not answer in time")
        except (RunError, NoReplyError) as error:
            return _refused(str(error))

    @cached_property
    def _proposer(self) -> Proposer:
        return proposer_for(self._settings)


def _refused(reason: str) -> Understanding:
    return Understanding(Program(), reason)


def _whole(program: Program) -> Program:
    """Return the program, or none if a refusal has left a step of it without its time or skill."""
    return Program() if any(step in (Do(""), Wait()) for step in program.all_steps()) else program


def _fault_in(program: Program) -> str:
    """Say what is wrong with a program on any site, if anything is."""
    try:
        Compiled(ordered(program))
    except InputError as error:
        return str(error)
    return NOTHING if program == Program() else ""


def _too_high(program: Program) -> str:
    limits, legs = program.limits, [step for step in program.all_steps() if isinstance(step, Go)]
    for height_m in filter(None, (limits.min_height_m, *(leg.height_m for leg in legs))):
        if height_m > limits.max_height_m:
            return f"{height_m:g} m is above the limit of {limits.max_height_m:g} m"
    return ""


def _as_a_trip(masked: Masked, names: Names) -> Understanding | None:
    """Return the phrasebook's reading, if that uses every word and can be right."""
    if only_looks_plain(masked):
        return None
    parsed = parse_sentence(masked)
    try:
        program = Program() if parsed.unused else meaning(parsed.line, masked, names)
    except InputError as error:
        return _refused(str(error))
    return (
        None if _fault_in(program) else Understanding(program, undone=undone_tasks(parsed, masked))
    )


def _as_a_bail_out(program: Program, masked: Masked) -> Program:
    """Take "when the battery is low, come home" for a rule, since as steps it would end the job."""
    first, *rest = program.steps or (None,)
    leaves = rest and all(isinstance(step, Land) or step == Go((HOME,)) for step in rest)
    if not (isinstance(first, Wait) and first.until and leaves) or _WAITS.search(masked.text):
        return program
    return replace(program, steps=(), handlers=(*program.handlers, Whenever(first.until, (*rest,))))


@dataclass
class _Choice:
    """Goes through a model's readings, and settles on one, on a question or on a refusal."""

    masked: Masked
    names: Names
    method: Method
    sound: dict[object, tuple[Program, float]] = field(default_factory=dict)  # by what they do
    misread: float = 0.0  # the chance of the readings that were not true to the words
    refusals: list[Understanding] = field(default_factory=list)

    def among(self, propose: Proposer, least_confidence: float) -> Understanding:
        unknown = unknown_words(self.masked) if self.method.accounts else []
        started_s, exchanges = time.monotonic(), list[Exchange]()
        candidates = propose(self.masked, self.names)
        candidate: Candidate | None = next(candidates)
        while candidate is not None:
            complaint = self._weigh(candidate, unknown)
            latency_s = time.monotonic() - started_s
            exchanges.append(Exchange(candidate.prompt, candidate.reply, latency_s, complaint))
            if unknown or len(exchanges) == self.method.readings or self._is_clear():
                break
            started_s = time.monotonic()
            candidate = _next(candidates, complaint)
        return self._verdict(least_confidence)._replace(exchanges=tuple(exchanges))

    def _weigh(self, candidate: Candidate, unknown: list[Span]) -> str:
        """Keep a reading or rule it out, and return any complaint in words that hold no name.

        A model that objects to the sentence is given none, so that it is not talked round.
        """
        masked, doubted = self.masked, unknown or [(0, len(self.masked.text))]
        try:
            program = _as_a_bail_out(candidate.program(), masked)
        except MalformedError:
            self.misread += candidate.chance
            self.refusals.append(_refused(cannot_account(doubted, masked, self.names)))
            return "it is not in the syntax"
        except BeyondError:
            self.refusals.append(_refused(cannot_account(doubted, masked, self.names)))
            return ""
        except InputError as error:
            why = cannot_account(unknown, masked, self.names, str(error)) if unknown else str(error)
            self.refusals.append(_refused(why))
            return ""
        if self.method.accounts and (spans := unknown or unaccounted(masked, program)):
            self.misread += candidate.chance
            self.refusals.append(_refused(cannot_account(spans, masked, self.names)))
            return f"it does not account for '{masked.text[slice(*spans[0])]}'"
        fault = _fault_in(program) or _too_high(program)
        if fault == NOTHING or (fault and self.method.verifies):
            self.refusals.append(Understanding(program, fault))
            return "it cannot be carried out"
        does = program if fault else behaviour(program)
        best, chance = self.sound.get(does, (program, 0.0))
        self.sound[does] = best, chance + candidate.chance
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
        (program, chance), *others = sorted(self.sound.values(), key=lambda each: -each[1])
        confidence = min(chance / max(1 - self.misread, chance), 1.0)
        if others and others[0][1] >= RIVAL_SHARE * chance:
            rival = others[0][0]
            question = f"it may mean (1) {read_back(program)} Or (2) {read_back(rival)} Say 1 or 2"
            return Understanding(
                Program(),
                question,
                confidence,
                choices=(spelt(program, self.names), spelt(rival, self.names)),
            )
        if confidence >= least_confidence:
            return Understanding(program, "", confidence)
        if self.refusals and confidence < 0.5:
            return self.refusals[0]._replace(confidence=confidence)
        return Understanding(
            program,
            f"the model is only {confidence:.0%} sure of it; put it more simply",
            confidence,
        )


def _next(candidates: Candidates, complaint: str) -> Candidate | None:
    try:
        return candidates.send(complaint)
    except StopIteration:
        return None
