"""The suite `preferences` drives with each preference unheeded, as guidance, and as a hard rule.

There is no planner, so no plan is ever in control. `preference-tick` times what they add to a tick.
"""

from __future__ import annotations

import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import GATE_ALONE
from twinpilot.config.building import build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.missions import build_names
from twinpilot.missions.preferences.syntax import parted
from twinpilot.run.episodes import Episode, begin, tick
from twinpilot.run.loop import Loop
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Ending, Entry, Journal, Result
from twinpilot.runtime.types import Preferences, Proposal, Readings, State


class Case(NamedTuple):
    """Holds a preference, and the scenario that it is tried in."""

    scenario: str
    said: str
    settings: dict[str, Any] = {}  # noqa: RUF012


_CROWD = {"sim.world": "crowd"}
_CORRIDOR = {"sim.world": "empty", "sim.goal": [26, 0], "domain.fence.box": [[-1.5, -2], [27.5, 2]]}
_YARD = {"domain.areas": {"yard": {"box": [[10, -7], [14, 7]]}}}
_TRUCKS = {"sim.routes": str(Path(__file__).parent / "data/trucks.rou.xml"), "sim.time_limit": 60}
CASES = (
    Case("sumo", "prefer time_gap >= 2", _TRUCKS),
    Case("sumo", "prefer truck_time_gap >= 3", _TRUCKS),
    Case("sumo", "prefer free_lanes_right <= 0", _TRUCKS),
    Case("sumo", "prefer changing_lane <= 0", _TRUCKS),
    Case("sumo", "prefer acceleration <= 2", _TRUCKS),
    Case("highway", "prefer passing_on_right <= 0"),
    Case("highway", "prefer time_gap >= 1.5"),
    Case("highway", "prefer changing_lane <= 0"),
    Case("rover", "prefer room_people >= 1", _CROWD),
    Case("rover", "prefer speed <= 0.5 when room_people <= 2", _CROWD),
    Case("rover", "prefer room_walls >= 0.5"),
    Case("rover", "prefer side_right >= 0.3", _CORRIDOR),
    Case("rover", "prefer acceleration <= 1"),
    Case("uav", "prefer speed <= 0.5 when in yard", _YARD),
    Case("uav", "prefer room_people >= 1", _CROWD),
    Case("racecar", "prefer room_people >= 1", _CROWD),
)
UNHEEDED, GUIDANCE, HARD = "unheeded", "guidance", "hard"
_FIXED_STRENGTHS = {UNHEEDED: 0.0, HARD: 1e6}
_NEVER_GIVES_WAY = {"pilot.guidance.review": None, "pilot.guidance.patience": 3600}


def preferences(options: Options) -> Rows:
    """Try each case. With `--set policy=FILE`, those of `highway` are tried on that policy."""
    cases = [each for each in CASES if "policy" not in options.overrides or each[0] == "highway"]
    jobs = [
        partial(drive, case, arm, [*options.seeds], options.overrides)
        for case in cases
        for arm in (UNHEEDED, GUIDANCE, HARD)
    ]
    results = options.finish(jobs, "arms")
    return [row for at, case in enumerate(cases) for row in rows_of(case, results[3 * at :][:3])]


def rows_of(case: Case, arms: list[dict[str, Any]]) -> Rows:
    unheeded = arms[0]["broken"] / arms[0]["ticks"]
    return [
        {
            "case": f"{case.scenario}: {case.said.removeprefix('prefer ')}",
            "arm": each["arm"],
            "broken_%": 100 * each["broken"] / each["ticks"],
            "better_%": 100 - 100 * each["broken"] / each["ticks"] / unheeded if unheeded else 0.0,
            "speed_mps": each["speeds_mps"] / each["ticks"],
            "successes": each["successes"],
            "crashes": each["crashes"],
        }
        for each in arms
    ]


def drive(case: Case, arm: str, seeds: list[int], overrides: dict[str, Any]) -> dict[str, Any]:
    """Count the ticks on which the pilot's own readings break the preference."""
    counts: Counter[str] = Counter(broken=0, successes=0, crashes=0)
    speeds_mps = []

    def count(entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Proposal) and entry.stream == "pilot":
            counts.update(ticks=1, broken=bool(event.broken))
        elif isinstance(event, Result):
            speeds_mps.append(event.speed_mps)
        elif isinstance(event, Ending):
            counts.update(successes=event.success, crashes=event.crashed)

    own = {} if arm == GUIDANCE else _NEVER_GIVES_WAY
    scenario = load_scenario(case.scenario, GATE_ALONE | case.settings | own | overrides, origin="--set")
    with (
        closing(Loop(scenario, first_seed=seeds[0], listener=count)) as loop,
        closing(build_simulator(scenario, loop.domain)) as simulator,
    ):
        rules = parted(case.said, build_names(scenario, loop.domain).quantities)[0].given
        for index, seed in enumerate(seeds):
            episode = Episode(simulator, Journal("vehicle", count), index, seed)
            begin(episode, loop, case.said if arm == GUIDANCE else None)
            if arm != GUIDANCE:
                fixed = tuple(replace(each, strength=_FIXED_STRENGTHS[arm]) for each in rules)
                loop.pilot.from_gate(Preferences(index, fixed), loop.now_ns)
            while not episode.done:
                tick(episode, loop)
    return {"arm": arm, "speeds_mps": sum(speeds_mps), **counts}


FOUR = {
    "highway": "prefer time_gap; prefer passing_on_right; prefer free_lanes_right; "
    "prefer changing_lane",
    "motorway": "prefer time_gap; prefer passing_on_right; prefer free_lanes_right; "
    "prefer acceleration",
    "rover": "prefer room_people; prefer room_walls; prefer speed when room_people <= 2; "
    "prefer side_right",
}


def preference_tick(options: Options) -> Rows:
    """Time pilot and gate on the same states, with four preferences and with none, by turns."""
    return [
        _timed(name, said, options)
        for name, said in options.progress.track(FOUR.items(), description="scenarios")
    ]


def _timed(name: str, said: str, options: Options) -> dict[str, Any]:
    settings = GATE_ALONE | {"pilot.guidance.review": None} | (_CROWD if name == "rover" else {})
    scenario = load_scenario(name, settings | options.overrides, origin="--set")
    states: list[Readings] = []

    def keep(entry: Entry) -> None:
        if isinstance(entry.event, State) and entry.stream == "gate":
            states.append(entry.event.readings)

    times_s: dict[bool, list[float]] = {False: [], True: []}
    with (
        closing(Loop(scenario, listener=keep)) as driver,
        closing(Loop(scenario)) as plain,
        closing(Loop(scenario)) as guided,
        closing(build_simulator(scenario, driver.domain)) as simulator,
    ):
        for index, seed in enumerate(options.seeds):
            states.clear()
            episode = Episode(simulator, Journal("vehicle", None), index, seed)
            start = episode.start(said)
            if (reply := driver.start(start)) is None or not reply.accepted:
                raise RunError(f"the preferences were not taken: {reply}")
            while not episode.done:
                tick(episode, driver)
            for loop in (plain, guided):
                loop.start(start if loop is guided else replace(start, opening=None))
                times_s[loop is guided] += [_tick_s(loop, each) for each in states]
    none_us, four_us = (1e6 * np.array(times_s[each]) for each in (False, True))
    return {"scenario": name, "none_us": np.median(none_us), "four_us": np.median(four_us)} | {
        "ratio": np.median(four_us) / np.median(none_us),
        "ratio_of_means": four_us.mean() / none_us.mean(),
    }


def _tick_s(loop: Loop, readings: Readings) -> float:
    now_ns, started_s = loop.next_tick_ns(), time.perf_counter()
    loop.tick_realtime(readings, lambda: now_ns)
    return time.perf_counter() - started_s
