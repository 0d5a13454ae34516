"""How long navigation's gate and planner take, on what they met in real drives."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.speed import seconds_for, yardstick_for
from twinpilot.config.building import build_domain, build_gate
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.config.scenario import Scenario
from twinpilot.domains.navigation.sensors import SCAN
from twinpilot.extras import require
from twinpilot.planners.protocols import never_stale
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import Proposal, Request, Reset, State

BODIES = ("rover", "racecar", "uav")
TIMED_EPISODES = 10


def scan(options: Options) -> Rows:
    """The gate's whole work for a tick, state and proposal, replaying the race car's drives."""
    scenario = load_scenario("racecar", options.overrides, origin="--set")
    gate = build_gate(scenario, build_domain(scenario))
    ticks = _recorded_ticks(scenario, options)
    beams = len(ticks[0][0].readings[SCAN])
    predict = partial(_yardstick(beams).predict, np.ones(beams, np.float32), deterministic=True)
    gate_s, predict_s = [], []
    for start in options.progress.track(range(0, len(ticks), 100), description="rounds"):
        gate_s += [_time_gate(gate, *tick) for tick in ticks[start : start + 100]]
        predict_s += [seconds_for(predict) for _ in range(100)]
    timings_s = {
        "Stable-Baselines3 predict, median": np.median(predict_s),
        f"gate on {beams} beams, median": np.median(gate_s),
        f"gate on {beams} beams, p99": np.percentile(gate_s, 99),
    }
    return [
        {"what": what, "us": float(1e6 * each_s), "ratio": float(each_s / np.median(predict_s))}
        for what, each_s in timings_s.items()
    ]


def routes(options: Options) -> Rows:
    """From request to plan in `traps`: what `planner.delay` has to cover."""
    rows: Rows = []
    for body in options.progress.track(BODIES, description="bodies"):
        scenario = load_scenario(body, {"sim.world": "traps", **options.overrides}, origin="--set")
        planner, _ = build_planner(scenario, lambda _: None)
        seconds = [
            seconds_for(partial(planner.plan, entry.event, never_stale))
            for entry in _record(scenario, options)
            if isinstance(entry.event, Request)
        ]
        figures = {"median_s": float(np.median(seconds)), "worst_s": max(seconds)}
        rows.append({"body": body, **figures, "shipped_delay_s": scenario.settings.planner.delay})
    return rows


def _time_gate(gate: Gate, state: State, proposal: Proposal, first: bool) -> float:
    if first:
        gate.handle(Reset(state.episode), state.stamp_ns)
    return seconds_for(lambda: [gate.handle(each, state.stamp_ns) for each in (state, proposal)])


def _record(scenario: Scenario, options: Options) -> list[Entry]:
    entries: list[Entry] = []
    episodes = min(options.episodes, TIMED_EPISODES)
    run_in_process(Run(scenario, episodes, options.seed), entries.append)
    return entries


def _recorded_ticks(scenario: Scenario, options: Options) -> list[tuple[State, Proposal, bool]]:
    events = [entry.event for entry in _record(scenario, options) if entry.stream == "gate"]
    states = [event for event in events if isinstance(event, State)]
    proposals = [event for event in events if isinstance(event, Proposal)]
    firsts = np.diff([state.episode for state in states], prepend=-1) > 0
    return list(zip(states, proposals, firsts.tolist(), strict=True))


def _yardstick(beams: int) -> Any:
    gymnasium = require("gymnasium")
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(0, 10, (beams,))
    env.action_space = gymnasium.spaces.Box(-1, 1, (2,))
    return yardstick_for(env)
