"""Calibrates the uncertainty trigger to a chosen rate of planner calls in familiar conditions."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from pathlib import Path
from typing import NamedTuple

from rich.progress import Progress

from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.scenario import Scenario
from twinpilot.files import sha256_of
from twinpilot.policies.driving import FilePolicy
from twinpilot.records.finding import readable, records_of
from twinpilot.records.following import Follower
from twinpilot.records.reader import Record
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import Triggers
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.settings import TriggerSettings
from twinpilot.runtime.types import Proposal

HELD_OUT_EVERY = 4
BISECTIONS = 24
DIGITS = 4

Trace = Sequence[float]
"""The policy's uncertainty on each tick of an episode."""


class Calibration(NamedTuple):
    """A threshold, and the share of fitted and of held-out ticks on which it triggers."""

    threshold: float
    rate: float
    ticks: int
    held_out_rate: float
    held_out_ticks: int


class _Traces:
    """A journal listener that keeps the uncertainties of one policy, identified by its SHA-256."""

    def __init__(self, wanted: str | None, *, at_start: bool = True) -> None:
        self._wanted, self._at_start, self._pilot = wanted, at_start, Follower()
        self.by_episode: dict[int, list[float]] = defaultdict(list)

    def __call__(self, entry: Entry) -> None:
        self._pilot(entry)
        event, swap = entry.event, self._pilot.swap
        if entry.stream == "pilot" and isinstance(event, Proposal):
            in_use = swap.sha256 == self._wanted if swap else self._at_start
            if in_use and event.action and math.isfinite(event.uncertainty):
                self.by_episode[event.episode].append(event.uncertainty)


def check_has_uncertainty(scenario: Scenario) -> None:
    policy = build_policy(scenario, build_domain(scenario))
    if not (isinstance(policy, FilePolicy) and policy.network.description.uncertainty_output):
        raise InputError(
            f"policy {scenario.settings.policy.file}: it gives no uncertainty, so there is no "
            "threshold to set; import it with one, or use the other pilot.triggers"
        )


def driven_traces(run: Run, progress: Progress) -> list[Trace]:
    """Drive the run's episodes, and return the policy's uncertainties in each."""
    traces, task = _Traces(None), progress.add_task("episodes", total=run.episodes)

    def listener(entry: Entry) -> None:
        traces(entry)
        progress.advance(task, isinstance(entry.event, Ending))

    run_in_process(run, listener)
    return list(traces.by_episode.values())


def recorded_traces(scenario: Scenario, paths: Sequence[Path]) -> list[Trace]:
    """Return the uncertainties of the scenario's policy in each recorded episode."""
    policy = Path(scenario.settings.policy.file)
    records = records_of(build_domain(scenario), paths)
    return [trace for record in records for trace in _traces_in(record, policy)]


def _traces_in(record: Record, policy: Path) -> list[Trace]:
    sha256, files = sha256_of(policy), record.header.get("sha256")
    traces = _Traces(sha256, at_start=isinstance(files, dict) and sha256 in files.values())
    for entry in readable(record):
        traces(entry)
    if not traces.by_episode:
        raise InputError(
            f"{record.path}: {policy.name} did not drive in it, and each policy's uncertainty "
            "has a scale of its own"
        )
    return list(traces.by_episode.values())


def calibrate(traces: Sequence[Trace], rate: float, release: float) -> Calibration:
    """Find the lowest threshold that keeps to `rate`. Every fourth episode is held out."""
    if len(traces) < HELD_OUT_EVERY:  # a robot's whole run may be one episode
        traces = [part for trace in traces for part in _cut(trace, HELD_OUT_EVERY)]
    held_out = traces[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    fitted = [trace for index, trace in enumerate(traces, start=1) if index % HELD_OUT_EVERY]
    ticks, held_out_ticks = sum(map(len, fitted)), sum(map(len, held_out))
    if ticks * rate < 1 or not held_out_ticks:
        raise InputError(
            f"{ticks + held_out_ticks} ticks are too few to measure a rate of {rate:g}; "
            "give more episodes, or a higher --rate"
        )
    too_low, enough = 0.0, max(0.0, *(max(trace, default=0.0) for trace in fitted))
    for _ in range(BISECTIONS):
        middle = (too_low + enough) / 2
        keeps_to_it = call_rate(fitted, middle, release) <= rate
        too_low, enough = (too_low, middle) if keeps_to_it else (middle, enough)
    threshold = _rounded_up(enough)
    return Calibration(
        threshold,
        call_rate(fitted, threshold, release),
        ticks,
        call_rate(held_out, threshold, release),
        held_out_ticks,
    )


def call_rate(traces: Sequence[Trace], threshold: float, release: float) -> float:
    """Return the share of ticks on which the pilot's trigger is active, with its hysteresis."""
    settings, calls = TriggerSettings(uncertainty=threshold, release=release), 0
    for trace in traces:
        triggers = Triggers(settings)
        for uncertainty in trace:
            triggers.note_tick(uncertainty, stalled=False, now_ns=0)
            calls += triggers.active is not None
    return calls / sum(map(len, traces))


def _cut(trace: Trace, parts: int) -> list[Trace]:
    return [trace[len(trace) * i // parts : len(trace) * (i + 1) // parts] for i in range(parts)]


def _rounded_up(value: float) -> float:
    return float(Context(prec=DIGITS, rounding=ROUND_CEILING).create_decimal(repr(value)))
