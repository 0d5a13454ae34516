"""Runs the small model, which writes a sentence's lines under their grammar."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gguf

from twinpilot.missions.reading.line import END, prompt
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


class Grammar(NamedTuple):
    """The words of the lines for missions or for preferences, and which may follow which."""

    job: str
    words: Sequence[str]
    allowed_after: Callable[[Sequence[str], Masked], list[str]]


class Reader:
    """The language model with one of the adapters that read. Two readers may share a model."""

    def __init__(self, model: LanguageModel, adapter_file: Path, grammar: Grammar) -> None:
        job, words, _ = grammar
        trained_for = gguf.GGUFReader(adapter_file).get_field(WORDS_KEY)
        if trained_for is None or trained_for.contents() != " ".join(words):
            problem = f"does not read {job}; train it again with `twinpilot train adapter {job}`"
            raise SettingError(f"{BLOCK}.adapter", f"{adapter_file} {problem}")
        self._model, self._adapter_file, self._grammar = model, adapter_file, grammar
        self._tokens = dict(
            zip(words, one_token_each(model, tuple(words), block=BLOCK), strict=True)
        )

    def lines(self, masked: Masked) -> Iterator[Line]:
        """Yield the greedy line, then those that fork from earlier ones, the likeliest first."""
        # This also forgets the sentence before, on which rounding would depend.
        self._model.adapt(self._adapter_file)
        opening = self._model.tokens(prompt(masked.text), first=True)
        forks: list[tuple[float, tuple[str, ...]]] = [(-1.0, ())]
        while forks:
            chance, words = heapq.heappop(forks)
            while END not in words:
                logits = self._model.logits(opening + [self._tokens[word] for word in words])
                shares = softmax(logits[list(self._tokens.values())]).tolist()
                chances = dict(zip(self._tokens, shares, strict=True))
                allowed = self._grammar.allowed_after(words, masked) or [END]
                best, *others = sorted((chance * chances[word], (*words, word)) for word in allowed)
                for fork in others:
                    if -fork[0] >= LEAST_CHANCE:
                        heapq.heappush(forks, fork)
                chance, words = best
            yield Line(words, -chance)
