"""Benchmark suites. Each gives rows of figures; timings come as ratios within one run."""

from __future__ import annotations

from typing import Any, NamedTuple

from rich.progress import Progress

Rows = list[dict[str, Any]]

# Name, then module and function. A suite is imported only when it is run.
SUITES = {
    "highway": "driving:highway",
    "highway-dense": "driving:dense",
    "proposers": "driving:proposers",
    "model": "model:model_error",
    "rollouts": "speed:rollouts",
    "tick": "speed:tick",
    "planner": "speed:planner",
    "policy": "policy:policy",
    "nodes": "nodes:nodes",
    "rover": "navigation:rover",
    "racecar": "navigation:racecar",
    "uav": "navigation:uav",
    "stress": "navigation:stress",
    "routes": "navigation:routes",
    "scan": "navigation:scan",
    "subgoals": "subgoals:subgoals",
    "instructions": "instructions:instructions",
    "missions": "missions:missions",
    "frozenlake": "lake:frozenlake",
    "guidance": "guidance:guidance",
    "familiar": "familiar:familiar",
    "predictor": "predictor:predictor",
    "vetoes": "vetoes:vetoes",
    "sparse": "teaching:sparse",
    "crashes": "teaching:crashes",
    "deployment": "deployment:deployment",
    "faults": "faults:faults",
    "soak": "records:soak",
    "records": "records:records",
    "reward": "reward:reward",
}


class Options(NamedTuple):
    episodes: int
    seed: int
    overrides: dict[str, Any]
    progress: Progress
