"""Runs the language model, which writes a sentence's line under its grammar or scores one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from twinpilot.missions.reading.line import END, WORDS, Line, allowed_after, prompt
from twinpilot.missions.reading.masking import Masked
from twinpilot.planners.lm.llama import LanguageModel
from twinpilot.planners.lm.proposer import apply_adapter, one_token_each
from twinpilot.planners.search import softmax
from twinpilot.runtime.errors import SettingError

BLOCK = "mission"


class Reader:
    """The language model, with the adapter that reads instructions."""

    def __init__(self, model_file: Path, adapter_file: Path) -> None:
        self._model = LanguageModel(model_file, block=BLOCK)
        if not apply_adapter(self._model, adapter_file, block=BLOCK):
            raise SettingError(
                "mission.adapter",
                f"{adapter_file} is for another model; see `twinpilot train adapter missions`",
            )
        self._words = one_token_each(self._model, WORDS, block=BLOCK)

    def write(self, masked: Masked) -> Line:
        """Return the model's own reading of the sentence."""
        return self._decode(masked, lambda words: allowed_after(words, masked))

    def score(self, masked: Masked, line: Sequence[str]) -> Line:
        """Return the line, with the probability that the model gives it."""
        return self._decode(masked, lambda words: [line[len(words)]])

    def _decode(self, masked: Masked, allowed: Callable[[list[str]], list[str]]) -> Line:
        """Decode greedily. The confidence is a probability among all words, allowed or not."""
        self._model.rewind(0)  # or rounding would depend on the sentence before
        tokens, confidence = self._model.tokens(prompt(masked), first=True), 1.0
        words: list[str] = []
        while END not in words:
            chances = softmax(self._model.logits(tokens)[self._words])
            best = max(map(WORDS.index, allowed(words)), key=chances.__getitem__)
            confidence *= float(chances[best])
            words.append(WORDS[best])
            tokens.append(self._words[best])
        return Line(tuple(words), confidence)
