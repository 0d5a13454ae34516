"""The language model's rivals as proposers, given its rollouts and given its time."""

from __future__ import annotations

from functools import partial
from typing import Any

from rich.progress import Progress

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import GATE_ALONE, run_suite, suite_of
from twinpilot.bench.speed import SearchClock
from twinpilot.planners.context import MOST_ROLLOUTS

CHEAP = ("policy", "uniform")
COLUMNS = ("crashes", "speed_mps", "return", "gain")


def proposers(options: Options) -> Rows:
    """Gains are over the language model."""
    # A job, so that a resumed run has the same budgets.
    (budgets,) = options.finish([partial(_budgets, options.seed, options.overrides)], "timing")
    arms = {
        arm: {"planner.proposer": each["proposer"], "planner.rollouts": each["rollouts"]}
        for arm, each in budgets.items()
    }
    suite = suite_of("highway-dense", {**arms, "no planner": GATE_ALONE}, COLUMNS, options)
    *rows, alone = run_suite(suite, options)
    return [*(row | each["cost"] for row, each in zip(rows, budgets.values(), strict=True)), alone]


def _budgets(seed: int, overrides: dict[str, Any]) -> dict[str, dict[str, Any]]:
    clock = SearchClock(Options(1, seed, overrides, Progress(disable=True)))
    budgets = {"lm": ("lm", clock.rollouts)}
    budgets |= {f"{name}, equal rollouts": (name, clock.rollouts) for name in CHEAP}
    lm_s, rollout_s = clock.prior_s("lm"), clock.rollout_s()
    for name in CHEAP:
        more = max(round((lm_s - clock.prior_s(name)) / rollout_s), 0)
        budgets[f"{name}, equal time"] = (name, min(clock.rollouts + more, MOST_ROLLOUTS))
    return {
        arm: {"proposer": name, "rollouts": n, "cost": {"rollouts": n, **clock.plan_cost(name, n)}}
        for arm, (name, n) in budgets.items()
    }
