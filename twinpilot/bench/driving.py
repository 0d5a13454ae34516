"""What each part buys: arms of a scenario, driven on the same seeds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot.assembly.episodes import Run, run_in_process
from twinpilot.assembly.loading import load_scenario
from twinpilot.assembly.scenario import Scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.speed import SearchClock
from twinpilot.planners.context import MOST_ROLLOUTS
from twinpilot.records.summary import Tally
from twinpilot.runtime.journal import Ending, Entry, Listener
from twinpilot.runtime.types import FloatArray, Proposal

Arms = Mapping[str, Mapping[str, Any]]

GATE_ALONE = {"planner.proposer": "none"}
BARE = {**GATE_ALONE, "gate.enabled": False}
LADDER: Arms = {
    "always brake": {**BARE, "policy": "backup"},
    "policy": BARE,
    "policy, gate": GATE_ALONE,
    "policy, gate, planner": {},
}
CHEAP_PROPOSERS = ("policy", "uniform")


def highway(options: Options) -> Rows:
    random: Arms = {
        "random": {**BARE, "policy": "random"},
        "random, gate": {**GATE_ALONE, "policy": "random"},
    }
    return compare("highway", LADDER, options) + compare("highway", random, options)


def dense(options: Options) -> Rows:
    return compare("highway-dense", LADDER, options)


def proposers(options: Options) -> Rows:
    """The language model's rivals, with its rollouts and with its time. Gains are over it."""
    clock = SearchClock(options)
    budgets = {"lm": ("lm", clock.rollouts)}
    budgets |= {f"{name}, equal rollouts": (name, clock.rollouts) for name in CHEAP_PROPOSERS}
    lm_s, rollout_s = clock.prior_s("lm"), clock.rollout_s()
    for name in CHEAP_PROPOSERS:
        more = max(round((lm_s - clock.prior_s(name)) / rollout_s), 0)
        budgets[f"{name}, equal time"] = (name, min(clock.rollouts + more, MOST_ROLLOUTS))
    arms = {
        arm: {"planner.proposer": name, "planner.rollouts": rollouts}
        for arm, (name, rollouts) in budgets.items()
    }
    costs = [{"rollouts": each[1], **clock.plan_cost(*each)} for each in budgets.values()]
    rows = compare("highway-dense", {**arms, "no planner": GATE_ALONE}, options, against_first=True)
    return [row | cost for row, cost in zip(rows, [*costs, {}], strict=True)]


def compare(scenario: str, arms: Arms, options: Options, against_first: bool = False) -> Rows:
    """One row for each arm.

    Its `gain` is in return over the arm above, or over the first arm, paired by seed, with its
    95 % interval.
    """
    rows: Rows = []
    rival: FloatArray | None = None
    for name, settings in arms.items():
        row, returns = _drive(scenario, name, settings, options)
        if rival is not None and len(returns) > 1:
            gains = returns - rival
            half_width = 1.96 * gains.std(ddof=1) / np.sqrt(len(gains))
            row |= {"gain": float(gains.mean()), "interval": float(half_width)}
        rows.append(row)
        if rival is None or not against_first:
            rival = returns
    return rows


def tallied(scenario: Scenario, arm: str, options: Options, also: Listener | None = None) -> Tally:
    """Drive one arm's episodes, with a progress bar."""
    tally, task = Tally(), options.progress.add_task(arm, total=options.episodes)

    def listener(entry: Entry) -> None:
        tally(entry)
        if also is not None:
            also(entry)
        if isinstance(entry.event, Ending):
            options.progress.advance(task)

    run_in_process(Run(scenario, options.episodes, options.seed), listener)
    return tally


def _drive(
    scenario: str, arm: str, settings: Mapping[str, Any], options: Options
) -> tuple[dict[str, Any], FloatArray]:
    loaded = load_scenario(scenario, {**options.overrides, **settings}, origin="--set")
    uncertainties: list[float] = []

    def note_uncertainty(entry: Entry) -> None:
        if isinstance(entry.event, Proposal) and entry.stream == "pilot":
            uncertainties.append(entry.event.uncertainty)

    tally = tallied(loaded, arm, options, note_uncertainty)
    summary = tally.summary()
    substitute = summary["proposer"] != loaded.settings.planner.proposer
    row = {
        "arm": f"{arm} (with proposer {summary['proposer']})" if substitute else arm,
        "crashes": summary["crashes"],
        "speed_mps": summary["mean_speed"],
        "overridden_%": 100 * summary["gate_overrides"] / summary["ticks"],
        **planner_shares(summary),
        "guided_%": 100 * summary["guided_ticks"] / summary["ticks"],
        "uncertainty": float(np.mean(uncertainties)),
        "return": summary["mean_return"],
    }
    return row, np.array(tally.returns)


def planner_shares(summary: Mapping[str, Any]) -> dict[str, float]:
    return {
        "asked_%": 100 * summary["plans_requested"] / summary["ticks"],
        "planned_%": 100 * summary["planned_ticks"] / summary["ticks"],
    }
