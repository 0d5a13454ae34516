"""The suite `nodes` measures each ROS 2 node's memory, and how soon the gate answers a fault."""

from __future__ import annotations

import json
import os
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.config.building import build_domain
from twinpilot.nodes.running import planner_process_pid, run_as_nodes
from twinpilot.nodes.table import Parameters
from twinpilot.processes.supervisor import Supervisor
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Entry, Result
from twinpilot.runtime.types import Command, Plan, Reason, State

STALL_PERIODS = 2.5


def nodes(options: Options) -> Rows:
    """In one episode, kill and then stop the planner, stall the vehicle, and kill the pilot."""
    settings = {
        "sim.config.vehicles_count": 8,  # light traffic, so that no crash cuts the script short
        "sim.config.vehicles_density": 0.3,
        "pilot.triggers.uncertainty": 0,  # the planner works flat out
        "planner.timeout": 2,
        **options.overrides,
    }
    parameters = Parameters(settings=json.dumps(settings), seed=options.seed)
    run = parameters.run()
    script = _Script(build_domain(run.scenario).period_s, options)
    with suppress(RunError):  # that the pilot died is no news
        run_as_nodes(parameters, run, script.listen, script.attach)
    if script.faults:
        raise RunError("the episode ended before every fault was tried")
    return script.rows()


class _Script:
    """Injects each fault at its tick, and reads from the journal what followed."""

    def __init__(self, period_s: float, options: Options) -> None:
        self._period_s, self._progress = period_s, options.progress
        self._task = options.progress.add_task("ticks", total=30)
        self._entries: list[Entry] = []
        self._memory: dict[str, float] = {}
        self._ticks = 0
        self._plans_by_tick: list[int] = []
        self.faults: dict[int, Callable[[], object]] = {
            4: self._measure_memory,
            5: lambda: os.kill(self._planner_pid(), signal.SIGKILL),
            12: lambda: os.kill(self._planner_pid(), signal.SIGSTOP),
            22: self._stall_vehicle,
            25: lambda: os.kill(self._pid("pilot"), signal.SIGKILL),
        }

    def attach(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def listen(self, entry: Entry) -> None:
        self._entries.append(entry)
        if isinstance(entry.event, Plan):
            self._plans_by_tick.append(self._ticks)
        elif isinstance(entry.event, Result):
            self._ticks += 1
            self._progress.advance(self._task)
            self.faults.pop(self._ticks, lambda: None)()

    def rows(self) -> Rows:
        results = [entry.event for entry in self._entries if isinstance(entry.event, Result)]
        figures: dict[str, Any] = {
            **{f"{name}, peak memory in MB": size for name, size in self._memory.items()},
            "ticks with no command": sum(not result.commanded for result in results),
            "planner killed: ticks until the next plan": self._ticks_to_plan(5),
            "planner stopped: ticks until the next plan": self._ticks_to_plan(12),
            "states stop: backup after, in s": self._lateness_s(Reason.STATE_TIMEOUT),
            "pilot killed: backup after, in s": self._lateness_s(Reason.PROPOSAL_TIMEOUT),
        }
        return [{"what": what, "value": value} for what, value in figures.items()]

    def _pid(self, name: str) -> int:
        return self._supervisor.pid(f"{name} node")

    def _planner_pid(self) -> int:
        return planner_process_pid(self._supervisor)

    def _measure_memory(self) -> None:
        self._memory = {name: _peak_mb(self._pid(name)) for name in ("pilot", "gate", "planner")}
        self._memory["planner"] += _peak_mb(self._planner_pid())

    def _stall_vehicle(self) -> None:
        vehicle = self._pid("vehicle")
        os.kill(vehicle, signal.SIGSTOP)
        threading.Timer(STALL_PERIODS * self._period_s, os.kill, (vehicle, signal.SIGCONT)).start()

    def _ticks_to_plan(self, fault_tick: int) -> int | None:
        return next((tick - fault_tick for tick in self._plans_by_tick if tick > fault_tick), None)

    def _lateness_s(self, reason: Reason) -> float | None:
        """Give the longest time from when an input was due until the gate first gave the backup."""
        due_s, late_s = None, []
        due_after_s = self._period_s if reason is Reason.STATE_TIMEOUT else 0.0
        for entry in (each for each in self._entries if each.stream == "gate"):
            if isinstance(entry.event, State):
                due_s = entry.now_ns * 1e-9 + due_after_s
            elif isinstance(entry.event, Command) and entry.event.reason is reason and due_s:
                late_s.append(entry.now_ns * 1e-9 - due_s)
                due_s = None
        return max(late_s, default=None)


def _peak_mb(pid: int) -> float:
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert peak is not None
    return int(peak[1]) * 1024 / 1e6
