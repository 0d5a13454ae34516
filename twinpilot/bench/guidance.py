"""The suite `guidance` drives `highway-dense` with guidance and the gate, but never with a plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import GATE_ALONE, record, run_suite, suite_of
from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.guidance.replay import Case, CaseStore, ReplayGuidance
from twinpilot.run.episodes import Run
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY
from twinpilot.runtime.types import Action

SCENARIO = "highway-dense"
RULES = [
    {"when": ["gap_ahead < 30", "gap_left > 40", "room_left > 10"], "do": "left"},
    {"when": ["gap_ahead < 30", "gap_right > 40", "room_right > 10"], "do": "right"},
    {"when": ["gap_ahead < 10", "closing_speed > 2"], "do": "slower"},
    {"when": ["gap_ahead > 20"], "do": "faster"},
]
THINNINGS = (1, 4, 16, 64)
HELD_OUT_SHARE = 0.25
COLUMNS = ("crashes", "guided_%", "speed_mps", "return", "gain")


def guidance(options: Options) -> Rows:
    """Compare the sources of guidance. Gains are over no guidance.

    Returns are too noisy to show a store's thinning well, so each store is also tried on held-out
    cases: how often it agrees with the planner, and how sure it is.
    """
    planning = {**options.overrides, "planner.proposer": "uniform"}
    scenario = load_scenario(SCENARIO, planning, origin="--set")
    domain = build_domain(scenario)
    policy = build_policy(scenario, domain)
    stored, held_out = _record_cases(scenario, options)
    tests = CaseStore.from_records([held_out], domain).cases
    own = [domain.actions.pick(policy.evaluate(case.situation).values) for case in tests]
    trials = {"none": _agreement(domain, tests, own)}
    arms = {"none": GATE_ALONE, "rules": _guided_by("rules", rules=RULES), "lm": _guided_by("lm")}
    cases = len(CaseStore.from_records([stored], domain).cases)
    for kept in (math.ceil(cases / thinning) for thinning in THINNINGS):
        arm = f"replay, {kept} cases"
        arms[arm] = _guided_by("replay", records=stored, max_cases=kept)
        trials[arm] = _trial(CaseStore.from_records([stored], domain, kept), domain, tests)
    rows = run_suite(suite_of(SCENARIO, arms, COLUMNS, options), options)
    return [row | trials.get(row["arm"], {}) for row in rows]


def _guided_by(source: str, **options: Any) -> dict[str, Any]:
    return {**GATE_ALONE, SOURCE_KEY: source, OPTIONS_KEY: options}


def _record_cases(scenario: Scenario, options: Options) -> list[Path]:
    """Record a store's cases and held-out ones, on seeds after the arms' own."""
    stored = Run(scenario, options.episodes, options.seeds.stop)
    held_out = Run(
        scenario, math.ceil(HELD_OUT_SHARE * stored.episodes), stored.seed + stored.episodes
    )
    folders = [options.work_folder / name for name in ("cases", "held-out")]
    jobs = [
        partial(record, run, each) for run, each in zip((stored, held_out), folders, strict=True)
    ]
    options.finish(jobs, "recording")
    return folders


def _trial(store: CaseStore, domain: Domain, tests: Sequence[Case]) -> dict[str, float]:
    source = ReplayGuidance(store, domain.actions)
    actions, confidences = zip(*(source.suggest(case.situation) for case in tests), strict=True)
    return _agreement(domain, tests, actions) | {"confidence": float(np.mean(confidences))}


def _agreement(
    domain: Domain, tests: Sequence[Case], actions: Sequence[Action]
) -> dict[str, float]:
    """Compare with the planner by setpoint, since at top speed `faster` is the same as `keep`."""
    setpoint = domain.envelope.setpoint
    agreed = [
        setpoint(case.situation, action) == setpoint(case.situation, case.actions[0])
        for case, action in zip(tests, actions, strict=True)
    ]
    return {"agrees_%": 100 * float(np.mean(agreed))}
