"""The suites `records` and `soak` check that replays are exact and long recordings lose nothing."""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import memory_mb_of
from twinpilot.config.loading import load_scenario
from twinpilot.records.reader import Record
from twinpilot.records.report import render_report
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.loop import Loop
from twinpilot.run.outputs import Outputs, record_whole
from twinpilot.run.replay import Replay, verify
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import (
    Ending,
    Entry,
    Journal,
    Listener,
    Result,
    Scenery,
)
from twinpilot.runtime.messages import Start
from twinpilot.runtime.types import Command, Goal, Plan, Reason, Reset, State, nanoseconds

SIMULATED = ("highway", "highway-dense", "frozenlake", "uav", "racecar", "rover")
USUAL_EPISODES = {"highway": 3, "rover": 2}  # what is timed against ten times as many
MOST_EPISODES = 3
ROUNDS = 2
SOAK_TICKS_PER_EPISODE = 5000  # of `--episodes`, so the default gives a million
WARM_UP_SHARE = 0.1
_INPUTS = {"pilot": (Reset, Goal, State, Plan), "vehicle": (Scenery, Result, Ending)}


def records(options: Options) -> Rows:
    """Replay each simulated scenario, and time report and replay on a record ten times as long."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.progress.track(SIMULATED, description="replaying"):
            scenario = load_scenario(name, options.overrides, "--set")
            run = Run(scenario, min(options.episodes, MOST_EPISODES), options.seed)
            outcome = verify(Replay(_recorded(run, Path(folder))))
            rows.append({"scenario": name} | {key: outcome[key] for key in ("commands", "same")})
        for row in rows:
            if row["scenario"] in USUAL_EPISODES:
                row |= _scaling(row["scenario"], options, Path(folder))
    return rows


def soak(options: Options) -> Rows:
    """Feed the hosts one recorded drive over and over, record it all, and watch the memory.

    Half of the ticks are in episodes, and half in a single one, as on a vehicle that stays engaged.
    """
    scenario = load_scenario("rover", {"record.keep_mb": None, **options.overrides}, "--set")
    run = Run(scenario, MOST_EPISODES, options.seed)
    ticks = options.episodes * SOAK_TICKS_PER_EPISODE
    drive: list[Entry] = []
    run_in_process(run, drive.append)
    written, read, memory_mb, passed = _Digest(), _Digest(), [], 0

    def listener(entry: Entry) -> None:
        written.add(entry)
        outputs(entry)

    with tempfile.TemporaryDirectory() as folder:
        with (
            closing(Outputs(run, Path(folder))) as outputs,
            closing(_loop_without_planner(run, listener)) as loop,
        ):
            vehicle = Journal("vehicle", listener)
            laps = _laps(drive, nanoseconds(loop.domain.period_s), endless_from=ticks // 2)
            for tick in options.progress.track(range(ticks), description="soaking"):
                passed += _replay_tick(loop, vehicle, laps).reason is Reason.PASSED
                if tick >= WARM_UP_SHARE * ticks and tick % 100 == 0:
                    memory_mb.append(memory_mb_of(os.getpid()))
        if outputs.record_failed:
            raise RunError("the soak's record is incomplete, so there is nothing to read back")
        record = Record(Path(folder))
        for entry in record.entries():
            read.add(entry)
        sizes_mb = [part.stat().st_size / 1e6 for part in record.parts]
    return [
        {
            "ticks": ticks,
            "commands_passed_percent": 100 * passed / ticks,
            "plans_committed": outputs.summary()["plans_committed"],
            "warm_memory_mb": memory_mb[0],
            "last_memory_mb": memory_mb[-1],
            "most_growth_percent": 100 * (max(memory_mb) / memory_mb[0] - 1),
            "parts": len(sizes_mb),
            "largest_part_mb": max(sizes_mb),
            "entries_written": written.count,
            "entries_lost": written.count - read.count,
            "read_back_the_same": written.value == read.value and not record.damaged,
        }
    ]


def _replay_tick(loop: Loop, vehicle: Journal, entries: Iterator[Entry]) -> Command:
    """Give the loop recorded inputs up to and including the next state, and return its command."""
    while True:
        entry = next(entries)
        event = entry.event
        if isinstance(event, State):
            return loop.tick_at(entry.now_ns, event.readings)
        if isinstance(event, Reset):
            loop.start(Start(event.episode))
        elif isinstance(event, Goal):
            loop.head_for(event.position)
        elif isinstance(event, Plan):
            loop.pilot.from_planner(event, entry.now_ns)
        else:
            vehicle.note(entry.now_ns, event)


def _loop_without_planner(run: Run, listener: Listener) -> Loop:
    """Build the usual loop and end its planner's process, since the plans are recorded ones."""
    loop = Loop(run.scenario, first_seed=run.seed, listener=listener)
    if loop.planner is not None:
        loop.planner.close()
        loop.planner = None
    return loop


def _laps(drive: list[Entry], period_ns: int, endless_from: int) -> Iterator[Entry]:
    """Yield the drive's inputs again and again, while time and the episodes' numbers go on."""
    inputs = [entry for entry in drive if isinstance(entry.event, _INPUTS.get(entry.stream, ()))]
    episode, ticks, lap_ns = -1, 0, drive[-1].now_ns + period_ns
    for shift_ns in itertools.count(0, lap_ns):
        for entry in inputs:
            event: Any = entry.event
            if ticks >= endless_from and isinstance(event, Reset | Scenery | Ending):
                continue
            episode += isinstance(event, Reset)
            ticks += isinstance(event, State)
            stamp = {"stamp_ns": event.stamp_ns + shift_ns} if hasattr(event, "stamp_ns") else {}
            event = replace(event, episode=episode, **stamp)
            yield replace(entry, now_ns=entry.now_ns + shift_ns, event=event)


class _Digest:
    """A running hash of the entries' order, and of the numbers in each state and command."""

    def __init__(self) -> None:
        self.count = self.value = 0

    def add(self, entry: Entry) -> None:
        event, content = entry.event, None
        if isinstance(event, State):
            content = hash(tuple(array.tobytes() for array in event.readings.values()))
        elif isinstance(event, Command):
            content = hash(event)
        self.count += 1
        self.value = hash((self.value, entry.stream, entry.number, type(event), content))


def _recorded(run: Run, folder: Path) -> Record:
    return Record(record_whole(run, folder))


def _scaling(name: str, options: Options, folder: Path) -> dict[str, float]:
    """Time report and replay at two lengths. Loading is left out, as it flatters the ratios."""
    cheap = {"planner.proposer": "uniform"}  # it is only the reading that is timed
    scenario = load_scenario(name, cheap | options.overrides, "--set")
    counts = USUAL_EPISODES[name], 10 * USUAL_EPISODES[name]
    replays = [Replay(_recorded(Run(scenario, count, options.seed), folder)) for count in counts]
    usual, long = (verify(each)["commands"] for each in replays)
    reports = [partial(render_report, each.record, each.parts.domain, None) for each in replays]
    report_s, long_report_s = _cpu_s(*reports)
    replay_s, long_replay_s = _cpu_s(*(partial(verify, each) for each in replays))
    return {
        "usual_commands": usual,
        "usual_report_s": report_s,
        "usual_replay_s": replay_s,
        "times_the_length": long / usual,
        "times_the_report": long_report_s / report_s,
        "times_the_replay": long_replay_s / replay_s,
    }


def _cpu_s(short: Callable[[], object], long: Callable[[], object]) -> tuple[float, float]:
    """Time both in turns that take about as long, since a shared machine's speed drifts."""
    totals_s = [0.0, 0.0]
    for turn in ([0] * 10 + [1]) * ROUNDS:
        started_s = time.process_time()
        (short, long)[turn]()
        totals_s[turn] += time.process_time() - started_s
    return totals_s[0] / (10 * ROUNDS), totals_s[1] / ROUNDS
