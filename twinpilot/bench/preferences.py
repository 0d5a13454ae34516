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
from statistics import fmean, median
from typing import Any, NamedTuple

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import NO_PLANNER
from twinpilot.config.building import build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.config.missions import build_names
from twinpilot.missions.preferences.syntax import parted
from twinpilot.run.episodes import Episode, begin, tick
from twinpilot.run.loop import Loop
from twinpilot.runtime.journal import Ending, Entry, Journal, Result
from twinpilot.runtime.types import Preferences, Proposal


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
    scenario = load_scenario(
        case.scenario, NO_PLANNER | case.settings | own | overrides, origin="--set"
    )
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
    """Time pilot and gate with four preferences and with none, on the same seeds by turns."""
    return [
        _timed(name, said, options)
        for name, said in options.progress.track(FOUR.items(), description="scenarios")
    ]


def _timed(name: str, said: str, options: Options) -> dict[str, Any]:
    settings = NO_PLANNER | {"pilot.guidance.review": None} | (_CROWD if name == "rover" else {})
    scenario = load_scenario(name, settings | options.overrides, origin="--set")
    none_s, four_s = list[float](), list[float]()
    with (
        closing(Loop(scenario)) as plain,
        closing(Loop(scenario)) as guided,
        closing(build_simulator(scenario, plain.domain)) as simulator,
    ):
        for index, seed in enumerate(options.seeds):
            for loop, text, times_s in ((plain, None, none_s), (guided, said, four_s)):
                episode = Episode(simulator, Journal("vehicle", None), index, seed)
                begin(episode, loop, text)
                while not episode.done:
                    times_s.append(_tick_s(episode, loop))
    return {
        "scenario": name,
        "none_us": 1e6 * median(none_s),
        "four_us": 1e6 * median(four_s),
        "ratio": median(four_s) / median(none_s),
        "ratio_of_means": fmean(four_s) / fmean(none_s),
    }


def _tick_s(episode: Episode, loop: Loop) -> float:
    sensed, started_s = episode.sense(loop.next_tick_ns()), time.perf_counter()
    setpoint = loop.tick_simulated(sensed, None)
    spent_s = time.perf_counter() - started_s
    episode.step(setpoint, loop.stamp_ns, loop.now_ns)
    return spent_s
