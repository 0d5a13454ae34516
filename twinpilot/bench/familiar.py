"""Where the policy is at home, the planner should be asked little, and take over less."""

from __future__ import annotations

from typing import Any

from twinpilot.assembly.loading import load_scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import planner_shares, tallied
from twinpilot.bench.navigation import BODIES, NO_CLEARINGS, TIME_LIMIT_S

# As in each scenario's own suite, so that these are the runs behind its headline figures.
FOREST = {**NO_CLEARINGS, "sim.world": "forest", "sim.time_limit": TIME_LIMIT_S}
CONDITIONS: dict[str, dict[str, Any]] = {
    "highway": {},
    **dict.fromkeys(BODIES, FOREST),
    "frozenlake": {},
}


def familiar(options: Options) -> Rows:
    rows: Rows = []
    for name, settings in CONDITIONS.items():
        scenario = load_scenario(name, {**settings, **options.overrides}, origin="--set")
        summary = tallied(scenario, name, options).summary()
        outcomes = {key: summary[key] for key in ("successes", "crashes")}
        speed = {"speed_mps": summary["mean_speed"]}
        rows.append({"scenario": name, **outcomes, **speed, **planner_shares(summary)})
    return rows
