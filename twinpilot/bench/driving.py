"""Drives a suite's arms on its seeds, and sums each one up in a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.columns import Episodes, figures_of
from twinpilot.bench.episodes import check, drive_episode, put_away
from twinpilot.bench.files import Arm, Suite, Table
from twinpilot.bench.results import write_csv
from twinpilot.config.loading import Layer, layered_scenario
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.run.episodes import Run
from twinpilot.run.header import POLICY, models_of, versions
from twinpilot.run.outputs import record_whole

GATE_ALONE = {"planner.proposer": "none"}


def run_suite(suite: Suite, options: Options) -> Rows:
    driven = iter(drive_suite(suite, options))
    return [row for table in suite.tables for row in rows_of(table, driven)]


def drive_suite(suite: Suite, options: Options) -> list[Episodes]:
    """Each arm's episodes, which are also written to episodes.csv."""
    arms = [(table.title, arm) for table in suite.tables for arm in table.arms]
    refuse_unused(*(arm.scenario for _, arm in arms), unread=["record", "training"])
    for _, arm in options.progress.track(arms, description="checking arms"):
        check(arm.scenario)
    count, places = len(suite.seeds), list(enumerate(suite.seeds))
    jobs = [partial(drive_episode, arm.scenario, *place) for _, arm in arms for place in places]
    try:
        results = options.finish(jobs, "episodes")
    finally:
        put_away()
    driven = [results[start : start + count] for start in range(0, len(results), count)]
    axes = dict.fromkeys(axis for _, arm in arms for axis in arm.variants)
    lines = []
    for (title, arm), episodes in zip(arms, driven, strict=True):
        names = {f"vary.{axis}": arm.variants.get(axis, "") for axis in axes}
        names = {"table": title, "arm": arm.label, **names, "scenario": arm.scenario.name}
        made_with = _made_with(arm)
        for seed, episode in zip(suite.seeds, episodes, strict=True):
            lines.append({**names, "seed": seed, **episode, **made_with})
    write_csv(options.folder / "episodes.csv", lines)
    return list(driven)


def suite_of(
    scenario: str, arms: Mapping[str, Mapping[str, Any]], columns: Sequence[str], options: Options
) -> Suite:
    """For arms that have to be worked out first. Gains are over the first one."""
    overrides, built = Layer(options.overrides, "--set"), list[Arm]()
    for label, keys in arms.items():
        loaded = layered_scenario(scenario, [overrides, Layer(keys, "the suite")])
        built.append(Arm({"arm": label}, loaded, 0 if built else None))
    return Suite(options.seeds, [Table(scenario, built, columns)])


def record(run: Run, folder: Path) -> None:
    """A job. Whatever an earlier try left in the folder is not this run's."""
    for earlier in folder.glob("*.mcap"):
        earlier.unlink()
    record_whole(run, folder)


def _made_with(arm: Arm) -> dict[str, Any]:
    hashes = {model["key"]: model["sha256"] for model in models_of(Run(arm.scenario))}
    policy = hashes.pop(POLICY, arm.scenario.settings.policy.file)
    others = " ".join(f"{key}={sha256}" for key, sha256 in hashes.items())
    return {"policy_sha256": policy, "models_sha256": others, **versions()}


def rows_of(table: Table, driven: Iterator[Episodes]) -> Iterator[dict[str, Any]]:
    own = [next(driven) for _ in table.arms]
    for arm, episodes in zip(table.arms, own, strict=True):
        figures = figures_of(episodes, None if arm.rival is None else own[arm.rival])
        shown = {name: figures.pop(name) for name in table.columns if name in figures}
        yield {"table": table.title, "arm": _label(arm, episodes), **shown, "details": figures}


def _label(arm: Arm, episodes: Episodes) -> str:
    """With anything that makes the arm other than it was meant to be."""
    wanted = arm.scenario.settings.planner.proposer
    stood_in = wanted == "lm" and any(each["proposer"] == "policy" for each in episodes)
    return f"{arm.label} (with no language model)" if stood_in else arm.label
