"""The models that propose readings of a sentence, and which of them a scenario's settings name."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from twinpilot.extras import require_all
from twinpilot.missions.program import Names, Program
from twinpilot.missions.reading import author
from twinpilot.missions.reading.line import meaning, prompt
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.settings import MissionSettings
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file
from twinpilot.planners.lm.server import Server
from twinpilot.runtime.errors import InputError, SettingError

if TYPE_CHECKING:
    from twinpilot.missions.reading.reader import Reader

SHIPPED_ADAPTER = Path(__file__).parents[2] / "scenarios" / "missions.lora.gguf"
BLOCK = "mission"
SERVER_TIMEOUT_S = 30.0
CONTEXT_TOKENS, MOST_TOKENS = 1536, 160


class Candidate(NamedTuple):
    """One reading: what the model was asked and wrote, and how to make a program of that."""

    prompt: str
    reply: str
    chance: float
    program: Callable[[], Program]


Candidates = Generator[Candidate, str, None]
"""Readings, the likeliest first. It is sent why the last was ruled out, or "" if it was not."""


class Proposer(Protocol):
    def __call__(self, masked: Masked, names: Names) -> Candidates: ...


def proposer_for(settings: MissionSettings) -> Proposer:
    """Load the model. One that the adapter was not made for is asked to write the strict syntax."""
    if settings.server is not None:
        return partial(_by_an_author, _asking(Server(settings.server, SERVER_TIMEOUT_S)))
    try:
        require_all("llama_cpp", "gguf")
    except InputError as error:
        raise ModelUnavailableError(str(error)) from None
    from twinpilot.missions.reading.reader import Reader
    from twinpilot.planners.lm.llama import LanguageModel
    from twinpilot.planners.lm.local import Conversation
    from twinpilot.planners.lm.proposer import apply_adapter

    assert settings.model is not None
    file, adapter = model_file(settings.model), Path(settings.adapter or SHIPPED_ADAPTER)
    if apply_adapter(model := LanguageModel(file, block=BLOCK), adapter, block=BLOCK):
        return partial(_by_lines, Reader(model, adapter))
    if settings.adapter is not None:
        problem = f"{adapter} is for another model; see `twinpilot train adapter missions`"
        raise SettingError(f"{BLOCK}.adapter", problem)
    chat = Conversation(LanguageModel(file, context_tokens=CONTEXT_TOKENS, block=BLOCK), BLOCK)
    return partial(
        _by_an_author,
        lambda turns: chat.complete(turns, author.OPENING, author.ENDING, MOST_TOKENS),
    )


def _by_lines(reader: Reader, masked: Masked, names: Names) -> Candidates:
    for words, chance in reader.lines(masked):
        yield Candidate(
            prompt(masked.text), " ".join(words), chance, partial(meaning, words, masked, names)
        )


def _by_an_author(ask: author.Ask, masked: Masked, names: Names) -> Candidates:
    """Ask until a reading stands, and tell the model each time what was wrong with the last."""
    turns, complaint = author.opening_turns(masked), "none yet"
    while complaint:
        text = ask(turns)
        complaint = yield Candidate(
            turns[-1], text, 1.0, partial(author.authored, text, masked, names)
        )
        turns += [author.as_reply(text), f"That is wrong: {complaint}. Translate it again."]


def _asking(server: Server) -> author.Ask:
    def ask(turns: Sequence[str]) -> str:
        due_s = time.monotonic() + SERVER_TIMEOUT_S
        reply = server.ask(turns, "program", author.SCHEMA, lambda: time.monotonic() > due_s)
        return author.program_in(reply)

    return ask
