"""This drives a suite's arms on its seeds, an episode to a job, and sums each arm up in a row.

An episode drives as it does in `twinpilot run`, whichever episode came before it. Each vehicle
of a fleet counts as an episode.
"""

from __future__ import annotations

import atexit
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import Episodes, figures_of
from twinpilot.bench.files import Arm, Suite, Table
from twinpilot.bench.results import write_csv
from twinpilot.config.building import (
    build_domain,
    build_gate,
    build_pilot,
    build_simulator,
    check_faults,
    fleet_size,
    makes_plans,
)
from twinpilot.config.loading import Layer, layered_scenario, overridden
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.records.summary import Tally
from twinpilot.run.episodes import Episode, Run, drive
from twinpilot.run.fleet import drive_together, episode_number
from twinpilot.run.header import POLICY, models_of, versions
from twinpilot.run.loop import Loop
from twinpilot.run.outputs import record_whole
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.journal import Entry, Journal, Notice
from twinpilot.runtime.types import Proposal
from twinpilot.runtime.vehicle import Playlist
from twinpilot.sim.faults.vehicle import Faults

NO_PLANNER = {"planner.proposer": "none"}


def run_suite(suite: Suite, options: Options) -> Rows:
    driven = iter(drive_suite(suite, options))
    return [row for table in suite.tables for row in rows_of(table, driven)]


def drive_suite(suite: Suite, options: Options) -> list[Episodes]:
    """Drive every arm, and give each one's episodes, which are also written to episodes.csv."""
    arms = [(table.title, arm) for table in suite.tables for arm in table.arms]
    refuse_unused(*(arm.scenario for _, arm in arms), unread=["record", "training"])
    for _, arm in options.progress.track(arms, description="checking arms"):
        check_scenario(arm.scenario)
    count, places = len(suite.seeds), list(enumerate(suite.seeds))
    jobs = [partial(drive_episode, arm.scenario, *place) for _, arm in arms for place in places]
    try:
        results = options.finish(jobs, "episodes")
    finally:
        close_runner()
    starts = range(0, len(results), count)
    driven = [list(chain.from_iterable(results[start : start + count])) for start in starts]
    axes = dict.fromkeys(axis for _, arm in arms for axis in arm.variants)
    lines = []
    for (title, arm), episodes in zip(arms, driven, strict=True):
        names = {f"vary.{axis}": arm.variants.get(axis, "") for axis in axes}
        names = {"table": title, "arm": arm.label, **names, "scenario": arm.scenario.name}
        made_with = _made_with(arm)
        lines += [{**names, **episode, **made_with} for episode in episodes]
    write_csv(options.folder / "episodes.csv", lines)
    return list(driven)


def suite_of(
    scenario: str, arms: Mapping[str, Mapping[str, Any]], columns: Sequence[str], options: Options
) -> Suite:
    """Build a suite from arms that had to be worked out first. Gains are over the first arm."""
    overrides, built = Layer(options.overrides, "--set"), list[Arm]()
    for label, keys in arms.items():
        loaded = layered_scenario(scenario, [overrides, Layer(keys, "the suite")])
        built.append(Arm({"arm": label}, loaded, 0 if built else None))
    return Suite(options.seeds, [Table(scenario, built, columns)])


def record(run: Run, folder: Path) -> None:
    """Record a run, after deleting what an earlier try of the same job left in the folder."""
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
    """Label an arm, and say so if it had to do without its language model."""
    wanted = arm.scenario.settings.planner.proposer
    stood_in = wanted == "lm" and any(each["proposer"] == "policy" for each in episodes)
    return f"{arm.label} (with no language model)" if stood_in else arm.label


PLAN_TIMEOUT_S = 120.0  # unless the scenario sets one: one slow plan must not end a suite
_COUNTS = ("ticks", "gate_overrides", "vetoes", "nothing_safe", "backups", "plans_requested")
_COUNTS_OF_PLANS = ("plans_committed", "planned_ticks", "subgoal_ticks", "guided_ticks")


class _Runner:
    """A vehicle's loop and simulator, kept because building them takes longer than an episode."""

    def __init__(self, scenario: Scenario, member: int, fleet: int) -> None:
        self.scenario, self.seeds = scenario, set[int]()
        self._member, self._fleet, self._proposer = member, fleet, "none"
        self._clear()
        with ExitStack() as stack:
            self.loop = stack.enter_context(
                closing(Loop(_with_long_timeout(scenario), listener=self._note))
            )
            simulator = build_simulator(scenario, self.loop.domain, member=member)
            self._simulator = stack.enter_context(closing(simulator))
            self.close = stack.pop_all().close

    def episode(self, index: int, seed: int) -> Episode:
        """Set an episode up. The loop's first seed is 0, so its number alone seeds the pilot."""
        settings, journal = self.scenario.settings, Journal("vehicle", self._note)
        self._clear()
        self.seeds.add(seed)
        if isinstance(self._simulator, Playlist):
            self._simulator.cue(index)
        faults = Faults(settings.faults, self.loop.domain.period_s, seed)
        number = episode_number(seed, self._member, self._fleet)
        return Episode(self._simulator, journal, number, seed, faults)

    def _clear(self) -> None:
        self._tally, self._uncertainties = Tally(), list[float]()

    def _note(self, entry: Entry) -> None:
        self._tally(entry)
        if isinstance(event := entry.event, Proposal) and entry.stream == "pilot":
            self._uncertainties.append(event.uncertainty)
        elif isinstance(event, Notice) and event.code == "ready":
            self._proposer = event.text

    def figures(self, seed: int) -> dict[str, Any]:
        summary = self._tally.summary()
        return {
            "seed": seed,
            **({"vehicle": self._member + 1} if self._fleet > 1 else {}),
            "success": summary["successes"],
            "crash": summary["crashes"],
            "ending": next(iter(summary["endings"]), ""),
            "return": summary["mean_return"],
            "speed_mps": summary["mean_speed"],
            "uncertainty": round(sum(self._uncertainties) / max(len(self._uncertainties), 1), 4),
            **{key: summary[key] for key in _COUNTS + _COUNTS_OF_PLANS},
            "plans_lost": 0,  # a public column; an episode that would lose one fails instead
            "proposer": self._proposer,
            **{name: spread["mean"] for name, spread in summary["figures"].items()},
        }


_cached_runners: list[_Runner] = []  # of this process's latest scenario, one for each vehicle


def drive_episode(scenario: Scenario, index: int, seed: int) -> list[dict[str, Any]]:
    """Drive one seed, and give each vehicle's figures."""
    # The planner would take a number that it has seen for the same episode, and keep its map.
    if (
        not _cached_runners
        or _cached_runners[0].scenario != scenario
        or seed in _cached_runners[0].seeds
    ):
        close_runner()
        fleet = fleet_size(scenario)
        _cached_runners.extend([_Runner(scenario, member, fleet) for member in range(fleet)])
    episodes = [runner.episode(index, seed) for runner in _cached_runners]
    loops, text = [runner.loop for runner in _cached_runners], scenario.settings.mission.say
    if len(loops) > 1:
        drive_together(episodes, loops, text)
    else:
        drive(episodes[0], loops[0], text)
    return [runner.figures(seed) for runner in _cached_runners]


@atexit.register
def close_runner() -> None:
    while _cached_runners:
        _cached_runners.pop().close()


def check_scenario(scenario: Scenario) -> None:
    """Refuse what can be refused quickly, so that a mistake in the last arm wastes no hour."""
    domain, planner = build_domain(scenario), scenario.settings.planner
    with explaining(scenario.origins):
        if not scenario.simulated:
            raise SettingError("vehicle", "a suite drives simulators only")
        if makes_plans(scenario):
            load_plugin("planners", planner.name, "planner.name")
            load_plugin("proposers", planner.proposer, "planner.proposer")
    check_faults(scenario, domain)
    build_pilot(scenario, domain, 0)
    build_gate(scenario, domain)
    build_simulator(scenario, domain, member=0).close()


def _with_long_timeout(scenario: Scenario) -> Scenario:
    if "planner.timeout" in scenario.origins:
        return scenario
    return overridden(scenario, {"planner.timeout": PLAN_TIMEOUT_S}, "the suite")
