"""Reads an instruction: by the strict syntax if it is in it, and otherwise as plain words."""

from __future__ import annotations

import re
import time
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from twinpilot.extras import require_all
from twinpilot.missions.reading import strict
from twinpilot.missions.reading.account import account_for, undone_of
from twinpilot.missions.reading.line import meaning, prompt
from twinpilot.missions.reading.masking import Masked, mask
from twinpilot.missions.reading.refusals import refusal_of
from twinpilot.missions.replies import LONGEST_INSTRUCTION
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
    """With a `refusal`, `mission` is what was understood so far."""

    mission: Mission
    refusal: str = ""
    confidence: float = 1.0
    exchanges: tuple[Exchange, ...] = ()
    undone: str = ""


class Interpreter:
    """The model is loaded when the first sentence needs it."""

    def __init__(self, settings: MissionSettings, places: Sequence[str]) -> None:
        self._settings, self._places = settings, tuple(places)

    def read(self, text: str, places: Sequence[str] | None = None) -> Understanding:
        """`places` stand in for the interpreter's own. Raises only for a wrong setting."""
        if len(text) > LONGEST_INSTRUCTION:
            return _refused(f"an instruction has at most {LONGEST_INSTRUCTION} characters")
        text, places = _tidied(text), self._places if places is None else places
        draft = strict.parse(text, places)
        # "Go to the dock" parses too, but only the model can tell it from an unknown place.
        if draft and (not draft.objections or self._settings.model is None):
            return Understanding(draft.mission, draft.refusal)
        if self._settings.model is None:
            return _refused(f"with no language model, write it like '{strict.EXAMPLE}'")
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
            return _refused(f"there is no model ({error}), so write it like '{strict.EXAMPLE}'")
        except RunError as error:
            return _refused(str(error))

    def _ask(self, masked: Masked, places: Sequence[str]) -> Understanding:
        """Only what the words bear out can be accepted, and only if the model finds it likely."""
        account = account_for(masked)
        draft = meaning(account.line, masked, places)
        if not (account.left_over or draft.refusal) and draft.only_avoids:
            return Understanding(draft.mission)  # a list of zones can send the vehicle nowhere
        reader, started_s = self._reader, time.monotonic()
        if account.left_over or draft.refusal:
            line = reader.write(masked)  # only to tell why
            objections = meaning(line.words, masked, places).objections
            refusal = refusal_of(account, masked, draft, objections)
        else:
            line = reader.weigh(masked, account.line)
            is_unsure = line.confidence < self._settings.confidence
            unsure = f"the model is only {line.confidence:.0%} sure of it; put it more simply"
            refusal = unsure if is_unsure else ""
        latency_s = time.monotonic() - started_s
        exchange = Exchange(prompt(masked), " ".join(line.words), latency_s, refusal)
        # What is left over may be the very words that turn the rest into its opposite.
        mission = Mission() if account.left_over else draft.mission
        undone = undone_of(account, masked)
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


def _tidied(text: str) -> str:
    """As a keyboard would have typed it."""
    whole = text.encode(errors="replace").decode()
    decimal = re.sub(r"(\d*) ?([\u00bc-\u00be\u2150-\u215e])", _as_decimal, whole)
    plain = unicodedata.normalize("NFKC", decimal).translate(_TYPOGRAPHY)
    lines = "; ".join(filter(str.strip, plain.splitlines()))
    return " ".join("".join(each if each.isprintable() else " " for each in lines).split())


def _as_decimal(fraction: re.Match[str]) -> str:
    """Normalising would turn one and a quarter into 11/4."""
    return f" {int(fraction[1] or 0) + unicodedata.numeric(fraction[2]):.3f}"


def _is_latin(text: str) -> bool:
    letters = [each for each in text if each.isalpha()]
    return sum(not each.isascii() for each in letters) <= len(letters) / 5
