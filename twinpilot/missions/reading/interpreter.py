"""Reads an instruction, in the strict syntax or in plain words, or says why it is refused.

A refusal of plain words quotes the unused words, and says what to do about them.
"""

from __future__ import annotations

import re
import time
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import dropwhile, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from twinpilot.extras import require_all
from twinpilot.missions.reading.draft import STRICT_EXAMPLE, Draft, parse_strict
from twinpilot.missions.reading.line import OBJECTIONS, meaning, prompt
from twinpilot.missions.reading.masking import Masked, mask
from twinpilot.missions.reading.parser import Parse, parse_sentence, undone_tasks
from twinpilot.missions.reading.phrases import Kind, Phrase, warns
from twinpilot.missions.replies import LONGEST_INSTRUCTION, says_clear, says_resume
from twinpilot.missions.settings import MissionSettings
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.types import Exchange, Mission

if TYPE_CHECKING:
    from twinpilot.missions.reading.reader import Reader

SHIPPED_ADAPTER = Path(__file__).parents[2] / "scenarios" / "missions.lora.gguf"
_TYPOGRAPHY = str.maketrans(
    {
        "\u2018": "'",
        "\u2019": "'",
        "\u201c": '"',
        "\u201d": '"',
        "\u2013": "-",
        "\u2014": " - ",
        "\u2212": "-",
        "\u2192": " -> ",
        "\u2044": "/",
        "\ufeff": "",
        "\u200b": "",
    }
)


class Understanding(NamedTuple):
    """The result of reading an instruction. With a `refusal`, `mission` is only partial."""

    mission: Mission
    refusal: str = ""
    confidence: float = 1.0
    exchanges: tuple[Exchange, ...] = ()
    undone: str = ""


class Interpreter:
    """Reads instructions about a site's places. It loads the model when a sentence needs it."""

    def __init__(self, settings: MissionSettings, places: Sequence[str]) -> None:
        self._settings, self._places = settings, tuple(places)

    def read(self, text: str, places: Sequence[str] | None = None) -> Understanding:
        """Read one instruction, about `places` if given. Only a wrong setting raises an error."""
        if len(text) > LONGEST_INSTRUCTION:
            return _refused(f"an instruction has at most {LONGEST_INSTRUCTION} characters")
        text, places = _normalised(text), self._places if places is None else places
        draft = parse_strict(text, places)
        # "Go to the dock" parses too, but only the model can tell it from an unknown place.
        if draft and (not draft.objections or self._settings.model is None):
            return Understanding(draft.mission, draft.refusal)
        if self._settings.model is None:
            return _refused(f"with no language model, write it like '{STRICT_EXAMPLE}'")
        try:
            masked = mask(text, places)
        except InputError as error:
            return _refused(str(error))
        try:
            return (
                self._ask(masked, places)
                if _is_latin(masked.text)
                else _refused("it is not English")
            )
        except ModelUnavailableError as error:
            return _refused(f"there is no model ({error}), so write it like '{STRICT_EXAMPLE}'")
        except RunError as error:
            return _refused(str(error))

    def _ask(self, masked: Masked, places: Sequence[str]) -> Understanding:
        """Accept the parser's reading if it uses every word, and the model finds it likely."""
        parse = parse_sentence(masked)
        draft = meaning(parse.line, masked, places)
        if not (parse.unused or draft.refusal) and draft.only_avoids:
            return Understanding(draft.mission)  # a list of zones can send the vehicle nowhere
        reader, started_s = self._reader, time.monotonic()
        if parse.unused or draft.refusal:
            line = reader.write(masked)  # only to tell why
            objections = meaning(line.words, masked, places).objections
            refusal = _refusal(parse, masked, draft, objections)
        else:
            line = reader.score(masked, parse.line)
            is_unsure = line.confidence < self._settings.confidence
            unsure = f"the model is only {line.confidence:.0%} sure of it; put it more simply"
            refusal = unsure if is_unsure else ""
        latency_s = time.monotonic() - started_s
        exchange = Exchange(prompt(masked), " ".join(line.words), latency_s, refusal)
        # The unused words may be the very words that turn the rest into its opposite.
        mission = Mission() if parse.unused else draft.mission
        undone = undone_tasks(parse, masked)
        return Understanding(mission, refusal, line.confidence, (exchange,), undone)

    @cached_property
    def _reader(self) -> Reader:
        try:
            require_all("llama_cpp", "gguf")
        except InputError as error:
            raise ModelUnavailableError(str(error)) from None
        from twinpilot.missions.reading.reader import Reader

        assert self._settings.model is not None
        adapter = Path(self._settings.adapter or SHIPPED_ADAPTER)
        return Reader(model_file(self._settings.model), adapter)


def _refused(reason: str) -> Understanding:
    return Understanding(Mission(), reason)


def _normalised(text: str) -> str:
    """Rewrite typographic characters and line breaks as a keyboard would have typed them."""
    whole = text.encode(errors="replace").decode()
    decimal = re.sub(r"(\d*) ?([\u00bc-\u00be\u2150-\u215e])", _as_decimal, whole)
    plain = unicodedata.normalize("NFKC", decimal).translate(_TYPOGRAPHY)
    lines = "; ".join(filter(str.strip, plain.splitlines()))
    return " ".join("".join(each if each.isprintable() else " " for each in lines).split())


def _as_decimal(fraction: re.Match[str]) -> str:
    """Write a fraction as a decimal, since NFKC would turn one and a quarter into 11/4."""
    return f" {int(fraction[1] or 0) + unicodedata.numeric(fraction[2]):.3f}"


def _is_latin(text: str) -> bool:
    letters = [each for each in text if each.isalpha()]
    return sum(not each.isascii() for each in letters) <= len(letters) / 5


MOST_QUOTED = 3
_HOMEWARD = re.compile(r"\b(?:(?:come|go|head|fly|and) back|^back|return|home|rt[bhl]|the start)\b")
_DISTANCE = re.compile(r"\d ?(?:[ck]?m|ft)\b(?!/)|\b(?:met(?:er|re)s?|feet|yards?)\b(?! per| a)")
_BARE_SPEED = re.compile(r"^(?:at )?(?:speed )?[\d.,]+(?: tops| max)?$")
_STATES = re.compile(r" (?:is|are) |'s ")
_ADVICE = {
    Kind.PACE: "give a top speed with a unit, like 1 m/s",
    Kind.OTHER_LANE: "a mission holds one lane to keep to, so say which",
    Kind.HOLD: "a mission can wait only at its last place",
    Kind.LAND: "a mission can land or park only at its last place",
    Kind.REMARK: "say whether to go there or to avoid it",
    Kind.PLACE: "say whether to go there or to avoid it",
}


def _refusal(parse: Parse, masked: Masked, draft: Draft, objections: Sequence[str]) -> str:
    """Word the refusal of a sentence.

    `objections` are the model's, which can tell an unknown place from an unknown request.
    """
    if not parse.unused:
        return draft.refusal
    parts = _parts(parse, masked)
    quoted = " and ".join(f"'{part}'" for part in parts[:MOST_QUOTED])
    return f"it cannot account for {quoted}; {_advice(parse, parts, draft, objections)}"


def _parts(parse: Parse, masked: Masked) -> list[str]:
    """Quote each clause from its first unused word. Unknown words are the likeliest cause."""

    def is_a_break(phrase: Phrase) -> bool:
        return phrase.kind in (Kind.JOINT, Kind.FULL_STOP, Kind.THEN)

    causes = _causes(parse)
    parts = []
    for _, clause in groupby(parse.phrases, is_a_break):
        if rest := list(dropwhile(lambda phrase: phrase not in causes, clause)):
            start = rest[0].start
            if rest[0].kind is Kind.UNKNOWN:
                start = _with_its_verb(parse.phrases, rest[0]).start
            parts.append(masked.unmasked(start, rest[-1].end))
    return parts


def _causes(parse: Parse) -> list[Phrase]:
    return [each for each in parse.unused if each.kind is Kind.UNKNOWN] or parse.unused


def _with_its_verb(phrases: list[Phrase], unknown: Phrase) -> Phrase:
    """Return the verb before an unknown word, such as the "wait" of "wait 10 seconds"."""
    at = phrases.index(unknown)
    return phrases[at - 1] if at and phrases[at - 1].kind in (Kind.HOLD, Kind.LAND) else unknown


def _advice(parse: Parse, parts: list[str], draft: Draft, objections: Sequence[str]) -> str:
    if advice := _ADVICE.get(_causes(parse)[0].kind):
        return advice
    if says_resume(parts[0]):
        return "to end a stop, tell the vehicle 'resume' by itself, with no question mark"
    if says_clear(parts[0]):
        return "to end an emergency stop, tell the vehicle 'clear' by itself, with no question mark"
    if _STATES.search(parts[0]) and warns(parts[0].split()):
        return f"leave the warning out, or say which place to avoid; {draft.known_places}"
    if _HOMEWARD.search(parts[0]) and "if" not in " ".join(parts).split():
        return f"say where to; {draft.known_places}"
    if _DISTANCE.search(parts[0]):
        return (
            "a mission holds no distance or height, and the room round a place to avoid is the "
            "scenario's domain.keep_clear"
        )
    if _BARE_SPEED.search(parts[0]):
        return "give a speed with a unit, like 2 m/s"
    return objections[0] if objections else OBJECTIONS["other"]
