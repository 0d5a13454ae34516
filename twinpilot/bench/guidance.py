"""Guidance alone in `highway-dense`: behind the gate, but with no plan ever in use."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from twinpilot.assembly.building import build_domain
from twinpilot.assembly.episodes import Run
from twinpilot.assembly.loading import load_scenario
from twinpilot.assembly.outputs import Outputs
from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import GATE_ALONE, compare, tallied
from twinpilot.guidance.cases import CaseStore
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY

SCENARIO = "highway-dense"
RULES = [
    {"when": ["gap_ahead < 30", "gap_left > 40", "room_left > 10"], "do": "left"},
    {"when": ["gap_ahead < 30", "gap_right > 40", "room_right > 10"], "do": "right"},
    {"when": ["gap_ahead < 20", "closing_speed > 2"], "do": "slower"},
    {"when": ["gap_ahead > 40", "speed < 27"], "do": "faster", "confidence": 0.5},
]
THINNINGS = (1, 4, 16, 64)


def guidance(options: Options) -> Rows:
    """Gains are over no guidance."""
    with TemporaryDirectory() as folder:
        arms = {
            "none": GATE_ALONE,
            "rules": _guided_by("rules", rules=RULES),
            "lm": _guided_by("lm"),
        }
        cases = _record_cases(Path(folder), options)
        for kept in (max(cases // thinning, 1) for thinning in THINNINGS):
            arms[f"replay, {kept} cases"] = _guided_by("replay", records=folder, max_cases=kept)
        return compare(SCENARIO, arms, options, against_first=True)


def _guided_by(source: str, **options: Any) -> dict[str, Any]:
    return {**GATE_ALONE, SOURCE_KEY: source, OPTIONS_KEY: options}


def _record_cases(folder: Path, options: Options) -> int:
    """Drive with the planner, on the seeds after the arms' own. Gives the number of cases."""
    settings = {**options.overrides, "planner.proposer": "uniform"}
    scenario = load_scenario(SCENARIO, settings, origin="--set")
    later = options._replace(seed=options.seed + options.episodes)
    with closing(Outputs(Run(scenario, later.episodes, later.seed), folder)) as outputs:
        tallied(scenario, "recording cases", later, outputs)
    return len(CaseStore.from_records([folder], build_domain(scenario)).cases)
