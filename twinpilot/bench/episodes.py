"""One episode as a job. It drives as it does in `twinpilot run`, whichever came before it."""

from __future__ import annotations

import atexit
from contextlib import ExitStack, closing
from typing import Any

from twinpilot.config.building import (
    build_domain,
    build_gate,
    build_pilot,
    build_simulator,
    makes_plans,
)
from twinpilot.config.faults import check_faults
from twinpilot.config.loading import overridden
from twinpilot.config.plugins import load_plugin
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.records.summary import Tally
from twinpilot.run.episodes import Episode, drive
from twinpilot.run.loop import Loop
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.journal import Entry, Journal, Notice
from twinpilot.runtime.types import Proposal
from twinpilot.runtime.vehicle import Playlist
from twinpilot.sim.faults.vehicle import Faults

PATIENCE_S = (
    120.0  # for a plan, unless the scenario says otherwise: one slow plan must not end a suite
)
_COUNTS = ("ticks", "gate_overrides", "vetoes", "nothing_safe", "backups", "plans_requested")
_COUNTS_OF_PLANS = ("plans_committed", "planned_ticks", "subgoal_ticks", "guided_ticks")


class _Rig:
    """A scenario's loop and simulator. Building them takes longer than most episodes do."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.seeds = scenario, set[int]()
        self._proposer = "none"
        self._begin()
        with ExitStack() as stack:
            self._loop = stack.enter_context(closing(Loop(_patient(scenario), listener=self._note)))
            simulator = build_simulator(scenario, self._loop.domain)
            self._simulator = stack.enter_context(closing(simulator))
            self.close = stack.pop_all().close

    def drive(self, index: int, seed: int) -> dict[str, Any]:
        """The loop adds its first seed, 0, to an episode's number, so the seed is the number."""
        settings, journal = self.scenario.settings, Journal("vehicle", self._note)
        self._begin()
        self.seeds.add(seed)
        if isinstance(self._simulator, Playlist):
            self._simulator.cue(index)
        faults = Faults(settings.faults, self._loop.domain.period_s, seed)
        episode = Episode(self._simulator, journal, seed, seed, faults)
        drive(episode, self._loop, settings.mission.say)
        return self._figures()

    def _begin(self) -> None:
        self._tally, self._uncertainties = Tally(), list[float]()

    def _note(self, entry: Entry) -> None:
        self._tally(entry)
        if isinstance(event := entry.event, Proposal) and entry.stream == "pilot":
            self._uncertainties.append(event.uncertainty)
        elif isinstance(event, Notice) and event.code == "ready":
            self._proposer = event.text

    def _figures(self) -> dict[str, Any]:
        summary = self._tally.summary()
        return {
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


_kept: list[_Rig] = []  # this process's latest, if any


def drive_episode(scenario: Scenario, index: int, seed: int) -> dict[str, Any]:
    # The planner would take a number that it has seen for the same episode, and keep its map.
    if not _kept or _kept[0].scenario != scenario or seed in _kept[0].seeds:
        put_away()
        _kept.append(_Rig(scenario))
    return _kept[0].drive(index, seed)


@atexit.register
def put_away() -> None:
    while _kept:
        _kept.pop().close()


def check(scenario: Scenario) -> None:
    """Refuses what can be refused quickly, so that a mistake in the last arm wastes no hour."""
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
    build_simulator(scenario, domain).close()


def _patient(scenario: Scenario) -> Scenario:
    if "planner.timeout" in scenario.origins:
        return scenario
    return overridden(scenario, {"planner.timeout": PATIENCE_S}, "the suite")
