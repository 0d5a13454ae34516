"""The suite `missions` drives missions given in plain words, each in a forest of its own."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from functools import partial
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import percent_of
from twinpilot.bench.instructions import cases, is_meant
from twinpilot.config.building import build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.domains.navigation.sensors import POSE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.run.episodes import Episode, drive
from twinpilot.run.loop import Loop
from twinpilot.runtime.journal import Ending, Entry, Event, Journal
from twinpilot.runtime.types import Briefing, Mission, State
from twinpilot.sim.bullet.world import Bounds

COLUMNS = ("missions", "completed", "refused", "misread", "unfinished", "zone_entered", "crashed")


def missions(options: Options) -> Rows:
    jobs = [
        partial(
            _run_missions, load_scenario(body, options.overrides, origin="--set"), [*options.seeds]
        )
        for body in ("uav", "rover")
    ]
    return [
        row | {"completed_%": percent_of(row["completed"], row["missions"])}
        for row in options.finish(jobs, "bodies")
    ]


def _run_missions(scenario: Scenario, seeds: list[int]) -> dict[str, Any]:
    own_cases = [case for case in cases("missions") if case["scenario"] == scenario.name]
    counts: Counter[str] = Counter()
    events: list[Event] = []

    def listener(entry: Entry) -> None:
        events.append(entry.event)

    with (
        closing(Loop(scenario, listener=listener)) as loop,
        closing(build_simulator(scenario, loop.domain)) as simulator,
    ):
        settings, journal = loop.domain.settings, Journal("vehicle", listener)
        assert isinstance(settings, NavigationSettings)
        for index, (case, seed) in enumerate(zip(own_cases, seeds, strict=False)):
            events.clear()
            drive(Episode(simulator, journal, index, seed), loop, case["text"])
            counts.update(["missions", *_findings(case, events, settings)])
    return {"body": scenario.name} | {column: counts[column] for column in COLUMNS}


def _findings(case: dict[str, Any], events: list[Event], settings: NavigationSettings) -> list[str]:
    """Name the columns that count an episode. Zones are those meant, whatever was understood."""
    briefing = next(event for event in events if isinstance(event, Briefing))
    ending = next(event for event in events if isinstance(event, Ending))
    if briefing.refusal:
        return ["refused"]
    bounds = Bounds(settings, Mission(avoid=tuple(case["avoid"])))
    poses = (event.readings[POSE].tolist() for event in events if isinstance(event, State))
    entered = ending.reason == "fence_breach" or any(bounds.breached(*pose) for pose in poses)
    outcome = "completed" if ending.success else "unfinished"
    findings = [outcome if is_meant(briefing.mission, case) else "misread"]
    if entered:
        findings.append("zone_entered")
    if ending.crashed:
        findings.append("crashed")
    return findings
