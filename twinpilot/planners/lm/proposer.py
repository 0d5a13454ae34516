"""Reads a prior straight off a language model's logits. The model writes no text."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import gguf
import numpy as np

from twinpilot.planners.lm.convert import FINGERPRINT_KEY
from twinpilot.planners.lm.llama import LanguageModel
from twinpilot.planners.protocols import IsStale, Prior, never_stale
from twinpilot.planners.search import softmax
from twinpilot.runtime.domain import Wording
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Exchange, FloatArray, Situation

READ_STEPS = 4  # later steps depend on more than a short prompt can say
CACHED_SCENES = 4096


def apply_adapter(model: LanguageModel, file: Path, block: str = "planner") -> bool:
    """Apply a LoRA, or return False and change nothing if it was made for another model."""
    try:
        field = gguf.GGUFReader(file).get_field(FINGERPRINT_KEY)
    except (OSError, ValueError, IndexError, KeyError):
        pass
    else:
        if field is not None and field.contents() != model.fingerprint:
            return False
        if model.adapt(file):
            return True
    problem = "is cut off or not a LoRA for this model" if file.is_file() else "does not exist"
    raise SettingError(f"{block}.adapter", f"{file} {problem}; replace it, or set it to null")


class LanguageModelProposer:
    """Weighs the action words against each other at each step, and goes on from the best."""

    def __init__(self, model: LanguageModel, wording: Wording) -> None:
        self._model, self._wording = model, wording
        self._prefix = model.tokens(wording.instructions, first=True)
        self._words = one_token_each(model, wording.words)
        self._is_stale: IsStale = never_stale
        self._exchanges: tuple[Exchange, ...] = ()
        self._cached_read = lru_cache(CACHED_SCENES)(self._read)
        model.logits(self._prefix)

    def prior(self, situation: Situation, steps: int, is_stale: IsStale) -> Prior:
        self._is_stale, self._exchanges = is_stale, ()
        rows = self._cached_read(self._wording.describe(situation), min(steps, READ_STEPS))
        return Prior(rows, len(self._exchanges), self._exchanges)

    def read_cases(
        self, situation: Situation, cases: Sequence[tuple[Situation, int]]
    ) -> FloatArray:
        """Return each action's probability, after showing what was done in other situations."""
        describe, words = self._wording.describe, self._wording.words
        shown = "".join(f"{describe(scene)} {words[action]}\n" for scene, action in cases)
        chances: FloatArray = self._read(shown + describe(situation), 1)[0]
        return chances

    def _read(self, scene: str, steps: int) -> FloatArray:
        started_s = time.monotonic()
        # Rounding depends on how tokens are batched, so reusing more than the fixed prefix would
        # make an answer depend on the scene that came before it.
        self._model.rewind(len(self._prefix))
        tokens, rows = self._prefix + self._model.tokens(scene), []
        for _ in range(steps):
            rows.append(softmax(self._model.logits(tokens, self._is_stale)[self._words]))
            tokens.append(self._words[int(rows[-1].argmax())])
        reply = ", ".join(f"{self._wording.words[row.argmax()]} {row.max():.0%}" for row in rows)
        prompt = self._wording.instructions + scene
        self._exchanges = (Exchange(prompt, reply, time.monotonic() - started_s),)
        return np.array(rows)


def one_token_each(
    model: LanguageModel, words: tuple[str, ...], block: str = "planner"
) -> list[int]:
    """Return the token that each word is known by, passing over any that is only a space."""
    space = model.tokens(" ")
    firsts = [
        next(token for token in model.tokens(f" {word}") if token not in space) for word in words
    ]
    if len(set(firsts)) < len(words):
        raise SettingError(
            f"{block}.model", f"the words {words} do not begin with different tokens"
        )
    return firsts
