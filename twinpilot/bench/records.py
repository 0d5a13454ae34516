"""Records at length: that memory stays level and nothing is lost, and that a replay is exact."""

from __future__ import annotations

import itertools
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.config.building import build_domain, build_gate, build_pilot
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.records.reader import Record
from twinpilot.records.report import render_report
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs, record_whole
from twinpilot.run.replay import Replay, verify
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import (
    Ending,
    Entry,
    Journal,
    JournaledGate,
    JournaledPilot,
    Listener,
    Result,
    Scenery,
)
from twinpilot.runtime.types import Command, Goal, Plan, Proposal, Reset, State, nanoseconds

SIMULATED = ("highway", "highway-dense", "frozenlake", "uav", "racecar", "rover")
USUAL_EPISODES = {"highway": 3, "rover": 2}  # what is timed against ten times as many
MOST_EPISODES = 3
ROUNDS = 2
SOAK_TICKS_PER_EPISODE = 5000  # of `--episodes`, so the default gives a million
WARM_UP = 0.1
_FED = {"pilot": (Reset, Goal, State, Plan), "vehicle": (Scenery, Result, Ending)}


def records(options: Options) -> Rows:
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
    """Half in episodes, and half in a single one, as on a vehicle that stays engaged."""
    scenario = load_scenario("rover", {"record.keep_mb": None, **options.overrides}, "--set")
    run, ticks = (
        Run(scenario, MOST_EPISODES, options.seed),
        options.episodes * SOAK_TICKS_PER_EPISODE,
    )
    drive: list[Entry] = []
    run_in_process(run, drive.append)
    written, read, memory_mb = _Digest(), _Digest(), []
    with tempfile.TemporaryDirectory() as folder:
        with closing(Outputs(run, Path(folder))) as outputs:
            feeder = _Feeder(scenario, run.seed, lambda entry: outputs(written.noting(entry)))
            laps = _laps(drive, nanoseconds(feeder.period_s), endless_from=ticks // 2)
            for tick in options.progress.track(range(ticks), description="soaking"):
                feeder.tick(laps)
                if tick >= WARM_UP * ticks and tick % 100 == 0:
                    memory_mb.append(_own_memory_mb())
        if outputs.record_failed:
            raise RunError("the soak's record is incomplete, so there is nothing to read back")
        record = Record(Path(folder))
        for entry in record.entries():
            read.noting(entry)
        sizes_mb = [part.stat().st_size / 1e6 for part in record.parts]
    return [
        {
            "ticks": ticks,
            "commands_passed_percent": 100 * feeder.reasons["passed"] / ticks,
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


class _Feeder:
    """A real pilot and gate, wired to each other, with recorded states and plans for a world."""

    def __init__(self, scenario: Scenario, seed: int, listener: Listener) -> None:
        domain = build_domain(scenario)
        self.period_s = domain.period_s
        self.reasons: Counter[str] = Counter()
        self._pilot = JournaledPilot(build_pilot(scenario, domain, seed), listener)
        self._gate = JournaledGate(build_gate(scenario, domain), listener)
        self._vehicle = Journal("vehicle", listener)

    def tick(self, entries: Iterator[Entry]) -> None:
        """Up to and including the next state."""
        for entry in entries:
            event: Any = entry.event
            if entry.stream == "vehicle":
                self._vehicle.note(entry.now_ns, event)
                continue
            command = None if isinstance(event, Plan) else self._gate.handle(event, entry.now_ns)
            for output in self._pilot.handle(event, entry.now_ns):
                if isinstance(output, Proposal):
                    command = self._gate.handle(output, entry.now_ns) or command
            if command is not None:
                self.reasons[command.reason] += 1
                self._pilot.handle(command, entry.now_ns)
                return


def _laps(drive: list[Entry], period_ns: int, endless_from: int) -> Iterator[Entry]:
    """The drive's inputs again and again, with time and the episodes' numbers going on."""
    fed = [entry for entry in drive if isinstance(entry.event, _FED.get(entry.stream, ()))]
    episode, ticks, lap_ns = -1, 0, drive[-1].now_ns + period_ns
    for shift_ns in itertools.count(0, lap_ns):
        for entry in fed:
            event: Any = entry.event
            if ticks >= endless_from and isinstance(event, Reset | Scenery | Ending):
                continue
            episode += isinstance(event, Reset)
            ticks += isinstance(event, State)
            stamp = {"stamp_ns": event.stamp_ns + shift_ns} if hasattr(event, "stamp_ns") else {}
            event = replace(event, episode=episode, **stamp)
            yield replace(entry, now_ns=entry.now_ns + shift_ns, event=event)


class _Digest:
    """Of the entries' order, and of the numbers in each state and command."""

    def __init__(self) -> None:
        self.count = self.value = 0

    def noting(self, entry: Entry) -> Entry:
        event, content = entry.event, None
        if isinstance(event, State):
            content = hash(tuple(array.tobytes() for array in event.readings.values()))
        elif isinstance(event, Command):
            content = hash(event)
        self.count += 1
        self.value = hash((self.value, entry.stream, entry.number, type(event), content))
        return entry


def _own_memory_mb() -> float:
    """Without the libraries' pages, which the kernel may drop, and so hide a leak."""
    status = Path("/proc/self/status").read_text()
    return sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+) kB", status))) * 1024 / 1e6


def _recorded(run: Run, folder: Path) -> Record:
    return Record(record_whole(run, folder))


def _scaling(name: str, options: Options, folder: Path) -> dict[str, float]:
    """Loading is left out, which would flatter the ratios."""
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
    """In turns that take about as long, since a shared machine's speed drifts."""
    totals_s = [0.0, 0.0]
    for turn in ([0] * 10 + [1]) * ROUNDS:
        started_s = time.process_time()
        (short, long)[turn]()
        totals_s[turn] += time.process_time() - started_s
    return totals_s[0] / (10 * ROUNDS), totals_s[1] / ROUNDS
