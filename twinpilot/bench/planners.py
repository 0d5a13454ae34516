"""The suites `proposers`, `planner`, `routes` and `readout` measure planning's cost and gain."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import NO_PLANNER, run_suite, suite_of
from twinpilot.bench.figures import mean_of
from twinpilot.bench.model import record_drives
from twinpilot.bench.speed import journal_of, seconds_for
from twinpilot.config.building import build_domain
from twinpilot.config.hosts import start_planner
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner, planner_context
from twinpilot.config.scenario import Scenario
from twinpilot.extras import require_all
from twinpilot.planners.context import MOST_ROLLOUTS
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file
from twinpilot.planners.protocols import never_stale
from twinpilot.run.episodes import Run
from twinpilot.runtime.domain import Wording
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.types import Request, Situation, Trigger

CHEAP = ("policy", "uniform")
COLUMNS = ("crashes", "speed_mps", "return", "gain")
BODIES = ("rover", "racecar", "uav")
TIMED_REQUESTS = 100
COSTED_REQUESTS = 30
COSTED_ROLLOUTS = 2400  # enough for the rollouts to outweigh the rest of a search


def proposers(options: Options) -> Rows:
    """Give cheap proposers the language model's rollouts, or its time. Gains are over it."""
    # A job, so that a resumed run has the same budgets.
    (budgets,) = options.finish([partial(_budgets, options.seed, options.overrides)], "timing")
    arms = {
        arm: {"planner.proposer": each["proposer"], "planner.rollouts": each["rollouts"]}
        for arm, each in budgets.items()
    }
    suite = suite_of("highway-dense", {**arms, "no planner": NO_PLANNER}, COLUMNS, options)
    *rows, alone = run_suite(suite, options)
    return [*(row | each["cost"] for row, each in zip(rows, budgets.values(), strict=True)), alone]


def _budgets(seed: int, overrides: dict[str, Any]) -> dict[str, dict[str, Any]]:
    costs = SearchCosts(Options(1, seed, overrides, Progress(disable=True)))
    budgets = {"lm": ("lm", costs.rollouts)}
    budgets |= {f"{name}, equal rollouts": (name, costs.rollouts) for name in CHEAP}
    lm_s, rollout_s = costs.prior_s("lm"), costs.rollout_s()
    for name in CHEAP:
        more = max(round((lm_s - costs.prior_s(name)) / rollout_s), 0)
        budgets[f"{name}, equal time"] = (name, min(costs.rollouts + more, MOST_ROLLOUTS))
    return {
        arm: {"proposer": name, "rollouts": n, "cost": {"rollouts": n, **costs.plan_cost(name, n)}}
        for arm, (name, n) in budgets.items()
    }


class SearchCosts:
    """Times the parts of a search in `highway-dense`, in CPU time, which load leaves alone."""

    def __init__(self, options: Options) -> None:
        self._overrides = options.overrides
        requests = dense_requests(options)
        self._requests = requests[:: max(len(requests) // COSTED_REQUESTS, 1)]
        self.rollouts = self._scenario("none").settings.planner.rollouts

    def prior_s(self, proposer: str) -> float:
        context = planner_context(self._scenario(proposer), lambda _: None, [])
        prior, horizon = context.load_proposer().prior, context.settings.horizon
        prior(context.domain.example(), horizon, never_stale)  # compiles what it needs
        return self._mean_s(lambda request: prior(request.situation, horizon, never_stale))

    def rollout_s(self) -> float:
        cost = self.plan_cost("uniform", max(self.rollouts, COSTED_ROLLOUTS))
        return cost["plan_ms"] / 1e3 / cost["rollouts_used"]

    def plan_cost(self, proposer: str, rollouts: int) -> dict[str, float]:
        """Time a plan and count its rollouts, since a search ends when it runs out of routes."""
        scenario = self._scenario(proposer, {"planner.rollouts": rollouts})
        search, used = build_planner(scenario, lambda _: None)[0], list[int]()
        plan_s = self._mean_s(lambda each: used.append(search.plan(each, never_stale).rollouts))
        return {"rollouts_used": float(np.mean(used)), "plan_ms": 1e3 * plan_s}

    def _mean_s(self, work: Callable[[Request], object]) -> float:
        seconds = [seconds_for(partial(work, each), time.process_time) for each in self._requests]
        return float(np.mean(seconds))

    def _scenario(self, proposer: str, more: dict[str, Any] | None = None) -> Scenario:
        settings = {**self._overrides, "planner.proposer": proposer, **(more or {})}
        return load_scenario("highway-dense", settings, origin="--set")


def planner(options: Options) -> Rows:
    """Time requests through the planner's process, which is what `planner.delay` has to cover."""
    requests = dense_requests(options)[:TIMED_REQUESTS]
    return [_time_planner(name, requests, options) for name in ("uniform", "policy", "lm")]


def dense_requests(options: Options) -> list[Request]:
    """Make a request for every tick of a few drives in `highway-dense`."""
    alone = load_scenario("highway-dense", {**options.overrides, "planner.proposer": "none"})
    return [
        Request(
            state.episode,
            state.stamp_ns,
            state.readings,
            before.setpoint,
            sent.action,
            Trigger.OVERRIDE,
        )
        for drive in record_drives(Run(alone, 8, options.seed))
        for (_, before), (state, sent) in pairwise(drive)
    ]


def _time_planner(proposer: str, requests: list[Request], options: Options) -> dict[str, Any]:
    scenario = load_scenario("highway-dense", {**options.overrides, "planner.proposer": proposer})
    notices: list[Notice] = []
    seconds = []
    with closing(start_planner(scenario, notices.append)) as process:
        process.wait_until_ready()
        for request in options.progress.track(requests, description=proposer):
            process.send(request)
            seconds.append(seconds_for(process.wait_for_plan))
    for notice in notices:
        if notice.code != "ready":
            raise RunError(notice.text)
    return {
        "proposer": proposer,
        "median_s": float(np.median(seconds)),
        "worst_s": max(seconds),
        "shipped_delay_s": scenario.settings.planner.delay,
    }


def routes(options: Options) -> Rows:
    """Time the route planner in `traps`, which is what `planner.delay` has to cover."""
    rows: Rows = []
    for body in options.progress.track(BODIES, description="bodies"):
        scenario = load_scenario(body, {"sim.world": "traps", **options.overrides}, origin="--set")
        planner, _ = build_planner(scenario, lambda _: None)
        seconds = [
            seconds_for(partial(planner.plan, entry.event, never_stale))
            for entry in journal_of(scenario, options)
            if isinstance(entry.event, Request)
        ]
        figures = {"median_s": float(np.median(seconds)), "worst_s": max(seconds)}
        rows.append({"body": body, **figures, "shipped_delay_s": scenario.settings.planner.delay})
    return rows


MOST_SCENES = 40
READ_OUT = "logit read-out"

Grammar = dict[int, "Grammar"]
"""A grammar maps each token that may come next to what may follow it."""


class JsonWriter:
    """Has the model write a plan as JSON, under a grammar that is worked out beforehand.

    With `skipping`, tokens that the grammar forces are decoded together, at the next choice.
    """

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
    """Time a plan read off the logits, beside the same model writing it as JSON under a grammar.

    Model, adapter, threads, prompt, cached prefix and number of steps are the same. The JSON has no
    spaces. Beside llama.cpp's sampler stand two harder rivals, which spell it in the tokenizer's
    own pieces and have their grammar worked out beforehand.

    The scenes are from `highway-dense`, no two alike, since the read-out remembers its answers.
    """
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
