"""Runs the small model, which writes a sentence's lines under their grammar."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gguf

from twinpilot.missions.reading.line import END, WORDS, allowed_after, prompt
from twinpilot.missions.reading.masking import Masked
from twinpilot.planners.lm.convert import WORDS_KEY
from twinpilot.planners.lm.llama import LanguageModel
from twinpilot.planners.lm.proposer import one_token_each
from twinpilot.planners.search import softmax
from twinpilot.runtime.errors import SettingError

BLOCK = "mission"
LEAST_CHANCE = 0.03  # of a line that is worth writing after the first


class Line(NamedTuple):
    """A line's words, and its probability among all words, allowed or not."""

    words: tuple[str, ...]
    chance: float


class Reader:
    """The language model, once it has the adapter that reads instructions."""

    def __init__(self, model: LanguageModel, adapter_file: Path) -> None:
        trained_for = gguf.GGUFReader(adapter_file).get_field(WORDS_KEY)
        if trained_for is None or trained_for.contents() != " ".join(WORDS):
            problem = (
                "does not write programs; train it again with `twinpilot train adapter missions`"
            )
            raise SettingError(f"{BLOCK}.adapter", f"{adapter_file} {problem}")
        self._model = model
        self._tokens = dict(zip(WORDS, one_token_each(model, WORDS, block=BLOCK), strict=True))

    def lines(self, masked: Masked) -> Iterator[Line]:
        """Yield the greedy line, then those that fork from earlier ones, the likeliest first."""
        self._model.rewind(0)  # or rounding would depend on the sentence before
        opening = self._model.tokens(prompt(masked.text), first=True)
        forks: list[tuple[float, tuple[str, ...]]] = [(-1.0, ())]
        while forks:
            chance, words = heapq.heappop(forks)
            while END not in words:
                logits = self._model.logits(opening + [self._tokens[word] for word in words])
                chances = dict(
                    zip(WORDS, softmax(logits[list(self._tokens.values())]).tolist(), strict=True)
                )
                allowed = allowed_after(words, masked) or [END]
                best, *others = sorted((chance * chances[word], (*words, word)) for word in allowed)
                for fork in others:
                    if -fork[0] >= LEAST_CHANCE:
                        heapq.heappush(forks, fork)
                chance, words = best
            yield Line(words, -chance)
