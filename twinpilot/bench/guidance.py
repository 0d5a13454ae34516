"""The suite `guidance`: a policy that has only known an empty road meets `highway`'s traffic."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import NO_PLANNER, drive_suite, record, rows_of, suite_of
from twinpilot.bench.figures import Episodes, Figure, rate_of
from twinpilot.bench.training import train_quietly
from twinpilot.config.loading import load_scenario, overridden
from twinpilot.extras import require_all
from twinpilot.run.episodes import Run
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY
from twinpilot.training.rules import NothingLearnedError, experience_of, learn_rules

SCENARIO = "highway"
EMPTY_ROAD, STEPS = {"domain.practice_density": 0.1}, 300_000
RECORDED, TEST_EPISODES = 30, 20  # the second is for each list of rules that is tried
PLANNER = {"planner.proposer": "uniform"}  # which drives as `lm` does, in a fraction of the time
RULES = [
    {
        "when": [
            "gap_ahead < 30",
            "gap_left > gap_ahead",
            "gap_left >= gap_right",
            "room_left > 5",
        ],
        "do": "left",
    },
    {"when": ["gap_ahead < 30", "gap_right > gap_ahead", "room_right > 5"], "do": "right"},
    {"when": ["gap_ahead < 10", "closing_speed > 2"], "do": "slower"},
    {"when": ["gap_ahead > 15"], "do": "faster"},
    {"do": "keep"},
]
COLUMNS = ("crashes", "overridden_%", "speed_mps", "return", "gain")


def guidance(options: Options) -> Rows:
    """Compare the sources of guidance by how much they gain of what the planner gains."""
    options = _with_lost_policy(options)
    scenario = load_scenario(SCENARIO, options.overrides | PLANNER, origin="--set")
    records = options.work_folder / "cases"
    run = Run(scenario, RECORDED, _first_own_seed(options))
    options.finish([partial(record, run, records)], "recording")
    [induced] = options.finish([partial(_induced_rules, run, records)], "inducing rules")
    arms = {
        "no help": NO_PLANNER,
        "rules": _guided_by("rules", rules=RULES),
        "replay": _guided_by("replay", records=records),
        "lm": _guided_by("lm"),
        **({"induced rules": _guided_by("rules", rules=induced)} if induced else {}),
        "planner": PLANNER,
    }
    suite = suite_of(SCENARIO, arms, COLUMNS, options)
    driven = drive_suite(suite, options)
    rows = list(rows_of(suite.tables[0], iter(driven)))
    for row, episodes in zip(rows[1:-1], driven[1:-1], strict=True):
        row |= gap_closed(episodes, driven[0], driven[-1])
        if row["arm"] == "induced rules":
            row["details"]["rules"] = induced
    return rows


def gap_closed(arm: Episodes, unaided: Episodes, planned: Episodes) -> dict[str, Figure]:
    """Give an arm's gain as a share of the planner's, if it has one. Both are paired by seed."""
    gains, gaps = (
        [ours["return"] - theirs["return"] for ours, theirs in zip(each, unaided, strict=True)]
        for each in (arm, planned)
    )
    return {"gap_closed_%": rate_of([100 * gain for gain in gains], gaps)} if sum(gaps) > 0 else {}


def _guided_by(source: str, **options: Any) -> dict[str, Any]:
    return {**NO_PLANNER, SOURCE_KEY: source, OPTIONS_KEY: options}


def _with_lost_policy(options: Options) -> Options:
    """Train the policy, unless `--set` names one."""
    if {"policy", "policy.file"} & options.overrides.keys():
        return options
    require_all("torch", "stable_baselines3", "tensorboard")
    scenario = load_scenario(SCENARIO, options.overrides, origin="--set")
    empty, file = overridden(scenario, EMPTY_ROAD, "the suite"), options.work_folder / "lost.onnx"
    options.finish([partial(train_quietly, empty, STEPS, file)], "training")
    return options._replace(overrides={**options.overrides, "policy.file": str(file)})


def _first_own_seed(options: Options) -> int:
    """Choose the seeds for recording and for trying rules, which are none of the arms'."""
    return 0 if options.seed >= RECORDED + 2 * TEST_EPISODES else options.seeds.stop


def _induced_rules(run: Run, records: Path) -> list[dict[str, object]]:
    """Do as `train rules` does, on the seeds after those of the recorded `run`."""
    experience = experience_of([records], {}, trusted=True)
    try:
        learned = learn_rules(experience, TEST_EPISODES, run.seed + run.episodes)
    except NothingLearnedError:
        return []
    return [rule.as_settings() for rule in learned.rules]
