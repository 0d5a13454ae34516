"""The models that propose readings of a sentence, and which of them a scenario's settings name."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from twinpilot.extras import require_all
from twinpilot.missions.preferences import author as preference_author
from twinpilot.missions.preferences import line as preference_line
from twinpilot.missions.program import Names, Program
from twinpilot.missions.reading import author, line
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.settings import MissionSettings
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file
from twinpilot.planners.lm.server import Server
from twinpilot.runtime.errors import InputError, SettingError

if TYPE_CHECKING:
    from twinpilot.missions.reading.reader import Reader
    from twinpilot.planners.lm.llama import LanguageModel

SHIPPED_ADAPTER = Path(__file__).parents[2] / "scenarios" / "missions.lora.gguf"
PREFERENCES_ADAPTER = SHIPPED_ADAPTER.with_name("preferences.lora.gguf")
BLOCK = "mission"
SERVER_TIMEOUT_S = 30.0
CONTEXT_TOKENS, MOST_TOKENS = 1536, 160

T = TypeVar("T")


@dataclass(frozen=True)
class Candidate(Generic[T]):
    """One reading: what the model was asked and wrote, and how to make sense of that."""

    prompt: str
    reply: str
    chance: float
    meaning: Callable[[], T]


Candidates = Generator[Candidate[T], str, None]
"""Readings, the likeliest first. It is sent why the last was ruled out, or "" if it was not."""


class Proposers:
    """Loads a model and each adapter at first need. The adapters share the model.

    A server, or a model that an adapter was not made for, is asked to write the strict syntax.
    """

    def __init__(self, settings: MissionSettings) -> None:
        self._settings = settings

    def programs(self, masked: Masked, names: Names) -> Candidates[Program]:
        if reader := self._mission_reader:
            return _by_lines(reader, masked, lambda words: line.meaning(words, masked, names))
        meaning = partial(author.authored, masked=masked, names=names)
        return _by_an_author(self._ask, author.opening_turns(masked), meaning)

    def rules(self, masked: Masked, names: Names) -> Candidates[list[preference_line.Rule]]:
        if reader := self._preference_reader:
            return _by_lines(reader, masked, preference_line.checked_rules)
        meaning = partial(preference_author.authored, masked=masked, quantities=names.quantities)
        return _by_an_author(self._ask, preference_author.opening_turns(masked), meaning)

    @cached_property
    def _mission_reader(self) -> Reader | None:
        own = self._settings.adapter
        reader = self._reader(Path(own or SHIPPED_ADAPTER), "missions")
        if own and not (reader or self._settings.server):
            problem = f"{own} is for another model; see `twinpilot train adapter missions`"
            raise SettingError(f"{BLOCK}.adapter", problem)
        return reader

    @cached_property
    def _preference_reader(self) -> Reader | None:
        return self._reader(PREFERENCES_ADAPTER, "preferences")

    def _reader(self, adapter: Path, job: str) -> Reader | None:
        if self._settings.server is not None:
            return None
        model = self._model
        from twinpilot.missions.reading.reader import Grammar, Reader
        from twinpilot.planners.lm.proposer import apply_adapter

        lines = line if job == "missions" else preference_line
        grammar = Grammar(job, lines.WORDS, lines.allowed_after)
        return Reader(model, adapter, grammar) if apply_adapter(model, adapter, BLOCK) else None

    @cached_property
    def _model(self) -> LanguageModel:
        try:
            require_all("llama_cpp", "gguf")
        except InputError as error:
            raise ModelUnavailableError(str(error)) from None
        from twinpilot.planners.lm.llama import LanguageModel

        return LanguageModel(self._file, block=BLOCK)

    @cached_property
    def _file(self) -> Path:
        assert self._settings.model is not None
        return model_file(self._settings.model)

    @cached_property
    def _ask(self) -> author.Ask:
        if self._settings.server is not None:
            return _asking(Server(self._settings.server, SERVER_TIMEOUT_S))
        from twinpilot.planners.lm.llama import LanguageModel
        from twinpilot.planners.lm.local import Conversation

        model = LanguageModel(self._file, context_tokens=CONTEXT_TOKENS, block=BLOCK)
        chat = Conversation(model, BLOCK)
        return lambda turns: chat.complete(turns, author.OPENING, author.ENDING, MOST_TOKENS)


def _by_lines(
    reader: Reader, masked: Masked, meaning: Callable[[Sequence[str]], T]
) -> Candidates[T]:
    for words, chance in reader.lines(masked):
        yield Candidate(line.prompt(masked.text), " ".join(words), chance, partial(meaning, words))


def _by_an_author(ask: author.Ask, turns: list[str], meaning: Callable[[str], T]) -> Candidates[T]:
    """Ask until a reading stands, and tell the model each time what was wrong with the last."""
    complaint = "none yet"
    while complaint:
        text = ask(turns)
        complaint = yield Candidate(turns[-1], text, 1.0, partial(meaning, text))
        turns += [author.as_reply(text), f"That is wrong: {complaint}. Translate it again."]


def _asking(server: Server) -> author.Ask:
    def ask(turns: Sequence[str]) -> str:
        due_s = time.monotonic() + SERVER_TIMEOUT_S
        reply = server.ask(turns, "program", author.SCHEMA, lambda: time.monotonic() > due_s)
        return author.program_in(reply)

    return ask
