"""Defines what the writer asks of a model, local or on a server, and the form of an answer."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from twinpilot.planners.protocols import IsStale

Moves = tuple[int, ...]
"""A plan's actions in order, each given by its index."""


class NoReplyError(Exception):
    """The model could not be asked, or did not answer. That costs one plan."""


class BusyError(NoReplyError):
    """The model had no time to answer, and on another day it might have."""


class Chat(Protocol):
    """A language model that can be asked for a plan."""

    def reply(self, turns: Sequence[str], failed: Collection[Moves], give_up: IsStale) -> str:
        """Answer `turns`, which are ours and the model's by turns, ours first and last.

        A plan that begins with any of `failed` is known to fail. Once `give_up` is true, this
        raises `StaleRequestError`.
        """


class PlanForm(NamedTuple):
    """Writes and reads a plan as text, such as `{"plan": ["left", "keep"]}`."""

    words: tuple[str, ...]
    steps: int

    @property
    def schema(self) -> dict[str, Any]:
        word = {"type": "string", "enum": list(self.words)}
        plan = {"type": "array", "items": word, "minItems": self.steps, "maxItems": self.steps}
        return {
            "type": "object",
            "properties": {"plan": plan},
            "required": ["plan"],
            "additionalProperties": False,
        }

    def write(self, moves: Moves) -> str:
        return json.dumps({"plan": [self.words[move] for move in moves]}, ensure_ascii=False)

    def beginning(self, moves: Moves) -> str:
        """Return the text of any plan that starts with `moves`, up to the next move."""
        return self.write(moves).removesuffix("]}") + ","

    def read(self, reply: str) -> Moves:
        """Return the plan in a reply, or no moves if it has none.

        Prose may surround the plan, as not every server keeps to a schema.
        """
        lists = re.findall(r'"plan"\s*:\s*(\[[^\[\]{}]*\])', reply)
        try:
            return tuple(self.words.index(word) for word in json.loads(lists[-1])[: self.steps])
        except (IndexError, ValueError):
            return ()


def messages(turns: Sequence[str], control: re.Pattern[str]) -> list[dict[str, str]]:
    """Turn the turns into chat messages, in which no text can become a control token.

    A space is put into whatever `control` matches. There is no system message, since some chat
    templates refuse one.
    """
    opening = re.compile(f"(?=(?:{control.pattern})).", re.DOTALL)
    return [
        {"role": "assistant" if index % 2 else "user", "content": opening.sub(r"\g<0> ", turn)}
        for index, turn in enumerate(turns)
    ]
