"""A plan read off the logits, beside the same model writing it as JSON under a grammar.

Model, adapter, threads, prompt, cached prefix and number of steps are the same. The JSON has no
spaces. Beside llama.cpp's sampler stand two harder rivals, which spell it in the tokenizer's own
pieces and have their grammar worked out beforehand.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.estimates import mean_of
from twinpilot.bench.speed import dense_requests, seconds_for
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.extras import require_all
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file
from twinpilot.planners.protocols import never_stale
from twinpilot.runtime.domain import Wording
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.types import Situation

MOST_SCENES = 40
READ_OUT = "logit read-out"

Grammar = dict[int, "Grammar"]
"""Each token that may come next, and what may follow that."""


class JsonWriter:
    """With `skipping`, tokens that the grammar forces are decoded together, at the next choice."""

    def __init__(self, model: Any, wording: Wording, steps: int, *, skipping: bool) -> None:
        self._model, self._wording, self._skipping = model, wording, skipping
        self._prefix = model.tokens(wording.instructions, first=True)
        self._grammar: Grammar = {}
        for words in product(wording.words, repeat=steps):
            allowed = self._grammar
            for token in model.tokens(json.dumps({"plan": words}, separators=(",", ":"))):
                allowed = allowed.setdefault(token, {})

    def write(self, situation: Situation) -> list[int]:
        self._model.rewind(len(self._prefix))
        prompt = self._prefix + self._model.tokens(self._wording.describe(situation))
        written, allowed = list[int](), self._grammar
        while allowed:
            token = next(iter(allowed))
            if len(allowed) > 1 or not self._skipping:
                token = max(allowed, key=self._model.logits(prompt + written).__getitem__)
            written.append(token)
            allowed = allowed[token]
        return written


def readout(options: Options) -> Rows:
    """On scenes from `highway-dense`, no two alike, since the read-out remembers its answers."""
    wording, ways = _ways(options)
    scenes = {wording.describe(each.situation): each.situation for each in dense_requests(options)}
    first, *situations = list(scenes.values())[: min(options.episodes, MOST_SCENES) + 1]
    for way in ways.values():
        way(first)
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for situation in options.progress.track(situations, description="scenes"):
        for name, way in ways.items():
            seconds[name].append(seconds_for(partial(way, situation), time.process_time))
    return [
        {
            "way": name,
            "cpu_ms": mean_of(1e3 * np.array(each)),
            "over_read_out": mean_of(np.divide(each, seconds[READ_OUT])),
        }
        for name, each in seconds.items()
    ]


def _ways(options: Options) -> tuple[Wording, dict[str, Callable[[Situation], object]]]:
    require_all("llama_cpp", "gguf")
    from twinpilot.bench.readout_grammar import SamplingModel
    from twinpilot.planners.lm.proposer import READ_STEPS, LanguageModelProposer, apply_adapter

    scenario = load_scenario("highway-dense", options.overrides, origin="--set")
    settings, wording = scenario.settings.planner, build_domain(scenario).wording
    assert wording is not None
    try:
        model = SamplingModel(model_file(settings.model), settings.threads, settings.gpu_layers)
    except ModelUnavailableError as error:
        raise RunError(f"there is no language model: {error}") from None
    if settings.adapter:
        apply_adapter(model, Path(settings.adapter))
    prior = LanguageModelProposer(model, wording).prior
    writer = partial(JsonWriter, model, wording, READ_STEPS)
    return wording, {
        READ_OUT: lambda situation: prior(situation, READ_STEPS, never_stale),
        "JSON under llama.cpp's grammar": partial(model.write, wording, READ_STEPS),
        "JSON, grammar worked out": writer(skipping=False).write,
        "JSON, forced tokens decoded together": writer(skipping=True).write,
    }
