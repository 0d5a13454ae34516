"""Ticks at 100 Hz over ROS 2, with the language model flat out and with no planner at all."""

from __future__ import annotations

from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.estimates import mean_of, percent_of
from twinpilot.bench.latency_rig import Nodes, Turn, figures_of, ratio_of, take_turns
from twinpilot.extras import require_all
from twinpilot.policies.providers import candidates

EPISODES = 10  # rounds, which add up to five minutes of load
LOADED_TURN_S, QUIET_TURN_S = 30.0, 5.0
# The policy's file would have it run on every fifth tick only.
EVERY_TICK = {"domain.period": 0.01, "policy.period": 0.01}
ALL_LAYERS = 9999


def load(options: Options) -> Rows:
    """For each provider that onnxruntime has, unless `policy.provider` names one."""
    require_all("llama_cpp", "gguf")
    from twinpilot.planners.lm.llama import can_offload

    settings = EVERY_TICK | {"planner.gpu_layers": ALL_LAYERS * can_offload()} | options.overrides
    return [
        row
        for provider in candidates(str(settings.get("policy.provider", "auto")))
        for row in _rows(options._replace(overrides=settings | {"policy.provider": provider}))
    ]


def _rows(options: Options) -> Rows:
    provider, layers = (options.overrides[key] for key in ("policy.provider", "planner.gpu_layers"))
    arms = [
        (Nodes({"planner.proposer": "none"}), QUIET_TURN_S),
        (Nodes({"planner.name": "twinpilot.bench.load_planner:FlatOut"}), LOADED_TURN_S),
    ]
    quiet, loaded = take_turns(arms, options, provider)
    return [
        {"planner": "off", "provider": provider, **_figures(quiet)},
        {
            "planner": "flat out",
            "provider": provider,
            **_figures(loaded),
            "p99_ratio": ratio_of(loaded, quiet, 99),
            "lm_queries": sum(each.lm_queries for each in loaded),
            "planner_cores": mean_of([each.planner_cores for each in loaded]),
            "gpu_layers": layers,
        },
    ]


def _figures(turns: list[Turn]) -> dict[str, Any]:
    deadlines, missed = sum(each.periods for each in turns), sum(each.missed for each in turns)
    return {
        "deadlines": deadlines,
        "missed": missed,
        "missed_percent": percent_of(missed, deadlines),
        **figures_of(turns),
    }
