"""Reads an instruction, in the strict syntax or in plain words, or says why it is refused.

A plain trip is read by the phrasebook. For any other sentence a model proposes readings, of which
those are ruled out that leave a word unaccounted for or do not compile. Two that remain and differ
become a question. Preferences are parted from the mission, and read likewise.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from twinpilot.missions.compiler import Compiled
from twinpilot.missions.ordering import ordered
from twinpilot.missions.paper import behaviour
from twinpilot.missions.preferences.choice import AmongRules, together, with_a_side_for_a_lane
from twinpilot.missions.preferences.clauses import Parts, split
from twinpilot.missions.preferences.consistency import DANGER
from twinpilot.missions.preferences.line import LACKING
from twinpilot.missions.preferences.masking import mask as mask_preferences
from twinpilot.missions.preferences.polarity import asks_for_danger
from twinpilot.missions.preferences.signs import is_of_an_area
from twinpilot.missions.preferences.syntax import EXAMPLE as PREFERENCE_EXAMPLE
from twinpilot.missions.preferences.syntax import Wishes, parted
from twinpilot.missions.program import HOME, Do, Go, Land, Names, Program, Wait, Whenever
from twinpilot.missions.reading.accounting import only_looks_plain, unaccounted, unknown_words
from twinpilot.missions.reading.choice import Choice, Method, Understanding, refused
from twinpilot.missions.reading.line import meaning
from twinpilot.missions.reading.masking import Masked, mask
from twinpilot.missions.reading.normalising import is_latin, normalised
from twinpilot.missions.reading.parser import parse_sentence, undone_tasks
from twinpilot.missions.reading.polarity import Span
from twinpilot.missions.reading.proposers import Candidates, Proposers, T
from twinpilot.missions.reading.refusals import cannot_account
from twinpilot.missions.replies import LONGEST_INSTRUCTION, says_resume
from twinpilot.missions.settings import PLAN, MissionSettings, with_program
from twinpilot.missions.syntax import EXAMPLE, parse
from twinpilot.missions.wording import read_back, spelt
from twinpilot.planners.lm.chat import NoReplyError
from twinpilot.planners.lm.fetch import ModelUnavailableError
from twinpilot.planners.protocols import StaleRequestError
from twinpilot.runtime.errors import InputError, RunError

__all__ = ["Interpreter", "Method", "Understanding"]

NOTHING = "it gives no place to go to or avoid, and no other step or limit, in English"
_WAITS = re.compile(r"wait|hold|hover|stay|stand|sit|remain|loiter|pause|til\b")

_A_MANNER = re.compile("gently|smoothly", re.IGNORECASE)  # which the phrasebook takes for a limit's


class Interpreter:
    """Reads instructions. It loads the model when a sentence first needs it."""

    def __init__(self, settings: MissionSettings) -> None:
        self._settings, self._proposers = settings, Proposers(settings)
        self._is_strict = not (settings.model or settings.server)

    def read(self, text: str, names: Names, method: Method = Method()) -> Understanding:  # noqa: B008
        """Read one instruction. Only a wrong setting raises an error."""
        if len(text) > LONGEST_INSTRUCTION:
            return refused(f"an instruction has at most {LONGEST_INSTRUCTION} characters")
        if self._settings.program and (whole := with_program(text, self._settings.program)):
            return _as_written(whole, names)
        try:
            wishes, rest = parted(text, names.quantities)
        except InputError as error:
            return refused(str(error))
        if wishes == Wishes():
            return self._read(normalised(text), names, method)
        said = self._read(normalised(rest), names, method) if rest else Understanding(Program())
        return together(Understanding(Program(), wishes=wishes), said, names)

    def _read(self, text: str, names: Names, method: Method) -> Understanding:
        """Read words with a mark of a preference as one first, and others as a mission first."""
        parts = None if self._is_strict else split(text, names)
        is_plain = method.phrasebook and not _A_MANNER.search(text)
        if parts is None or (is_plain and _is_a_plain_mission(text, names)):
            return self._as_a_mission(text, names, method)
        ways = [
            partial(self._in_parts, parts, names, method),
            partial(self._as_a_mission, text, names, method),
        ]
        first, second = ways if parts.is_marked else reversed(ways)
        if _is_final(said := first()):
            return said
        other = second()
        return other if _is_final(other) or other.refusal.endswith(LACKING) else said

    def _in_parts(self, parts: Parts, names: Names, method: Method) -> Understanding:
        wished = self._as_preferences(parts.preferences, names, method)
        if not parts.mission or (wished.refusal and not wished.choices):
            return wished
        return together(wished, self._as_a_mission(parts.mission, names, method), names)

    def _as_preferences(self, text: str, names: Names, method: Method) -> Understanding:
        try:
            masked = mask_preferences(text, names)
        except InputError as error:
            return refused(str(error))
        if asks_for_danger(masked.text):
            return refused(DANGER)
        return self._by_the_model(AmongRules(masked, names, method), self._proposers.rules)

    def _as_a_mission(self, text: str, names: Names, method: Method) -> Understanding:
        if says_resume(text.rstrip("?").lower().removeprefix("can you ")):
            return refused(
                "to end a stop, tell the vehicle 'resume' by itself, with no question mark"
            )
        parsed = parse(text, names)
        # "Go to the dock" parses too, but only plain words can tell it from an unknown place.
        if parsed and (not parsed.objection or self._is_strict or "{" in text):
            return Understanding(
                _whole(parsed.program), parsed.objection or _fault_in(parsed.program)
            )
        if self._is_strict:
            return refused(f"with no language model, write it like '{_example(text, names)}'")
        try:
            masked = mask(text, names)
        except InputError as error:
            return refused(str(error))
        if not is_latin(masked.text):
            return refused("it is not English")
        understood = (method.phrasebook and _as_a_trip(masked, names)) or self._by_the_model(
            _AmongPrograms(masked, names, method), self._proposers.programs
        )
        if understood.refusal and parsed and ";" in text:
            return Understanding(_whole(parsed.program), parsed.objection)
        return with_a_side_for_a_lane(understood, masked.text, names)

    def _by_the_model(
        self, choice: Choice[T], propose: Callable[[Masked, Names], Candidates[T]]
    ) -> Understanding:
        try:
            return choice.among(propose(choice.masked, choice.names), self._settings.confidence)
        except ModelUnavailableError as error:
            example = PREFERENCE_EXAMPLE if isinstance(choice, AmongRules) else EXAMPLE
            return refused(f"there is no model ({error}), so write it like '{example}'")
        except StaleRequestError:
            return refused("the server did not answer in time")
        except (RunError, NoReplyError) as error:
            return refused(str(error))


def _as_written(text: str, names: Names) -> Understanding:
    if (parsed := parse(text, names)) is None:
        return refused(f"mission.program, and what is said with '{PLAN}', need the strict syntax")
    return Understanding(_whole(parsed.program), parsed.objection or _fault_in(parsed.program))


def _is_final(said: Understanding) -> bool:
    return said.refusal in ("", DANGER) or bool(said.choices)


def _example(text: str, names: Names) -> str:
    parts = split(text, names)
    return PREFERENCE_EXAMPLE if parts and parts.is_marked else EXAMPLE


def _is_a_plain_mission(text: str, names: Names) -> bool:
    """Say whether the strict syntax or the phrasebook has a use for every word."""
    parsed = parse(text, names)
    if parsed and not parsed.objection:
        return True
    try:
        masked = mask(text, names)
    except InputError:
        return False
    trip = _as_a_trip(masked, names)
    return not (trip is None or trip.refusal or is_of_an_area(masked.text))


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
        return refused(str(error))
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


class _AmongPrograms(Choice[Program]):
    def unknown(self) -> list[Span]:
        return unknown_words(self.masked)

    def unaccounted(self, reading: Program) -> list[Span]:
        return unaccounted(self.masked, _as_a_bail_out(reading, self.masked))

    def quoting(self, spans: Sequence[Span], objection: str = "") -> str:
        return cannot_account(spans, self.masked, self.names, objection)

    def understood(self, reading: Program) -> tuple[Understanding, object]:
        program = _as_a_bail_out(reading, self.masked)
        fault = _fault_in(program) or _too_high(program)
        refusal = fault if fault == NOTHING or self.method.verifies else ""
        return Understanding(program, refusal), program if fault else behaviour(program)

    def worded(self, said: Understanding) -> tuple[str, str]:
        return read_back(said.program), spelt(said.program, self.names)
