"""Navigation in pybullet: what policy and planner buy, and whether the gate holds without them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from twinpilot.assembly.building import build_domain, build_gate
from twinpilot.assembly.episodes import Run, run_in_process
from twinpilot.assembly.loading import load_scenario
from twinpilot.assembly.planning import build_planner
from twinpilot.assembly.scenario import Scenario
from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import tallied
from twinpilot.bench.speed import seconds_for, yardstick_for
from twinpilot.domains.navigation.sensors import SCAN
from twinpilot.extras import require
from twinpilot.planners.protocols import never_stale
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import Proposal, Request, Reset, State
from twinpilot.runtime.vehicle import STRUCK

BODIES = ("rover", "racecar", "uav")
NO_PLANNER = {"planner.proposer": "none"}
ARMS = {"straight": {**NO_PLANNER, "policy": "straight"}, "policy": NO_PLANNER, "planner": {}}
NO_CLEARINGS: dict[str, Any] = {"domain.places": {}}  # so that obstacles are spread evenly
TIME_LIMIT_S = 60
STRESS = {
    **NO_PLANNER,
    "sim.task": "open",
    "sim.time_limit": 20,
    # Close round the start, so that the fence is met as well as the trees.
    "domain.fence": {"polygon": [[-1.5, -1], [3, -5], [27.5, -5], [27.5, 5], [3, 5], [-1.5, 1]]},
}
TIMED_EPISODES = 10


def _ladder(body: str, more_worlds: tuple[str, ...], options: Options) -> Rows:
    """Every arm is behind the gate."""
    arms = [(world, arm) for world in ("forest", "traps") for arm in ARMS]
    rows: Rows = []
    for world, arm in arms + [(world, "planner") for world in more_worlds]:
        settings = {"sim.world": world, "sim.time_limit": TIME_LIMIT_S, **ARMS[arm]}
        summary = _drive(body, f"{world}, {arm}", settings, options)
        rows.append(
            {
                "arm": f"{world}, {arm}",
                "successes": summary["successes"],
                "collisions": summary["crashes"],
                "struck": summary["endings"].get(STRUCK, 0),
                "speed_mps": summary["mean_speed"],
                "altered_%": 100 * summary["gate_overrides"] / summary["ticks"],
            }
        )
    return rows


rover = partial(_ladder, "rover", ("crowd",))
racecar = partial(_ladder, "racecar", ("crowd",))
uav = partial(_ladder, "uav", ("crowd", "gates", "wall"))


def stress(options: Options) -> Rows:
    rows: Rows = []
    for body, policy in ((body, policy) for body in BODIES for policy in ("random", "hostile")):
        summary = _drive(body, f"{body}, {policy}", {**STRESS, "policy": policy}, options)
        rows.append(
            {
                "arm": f"{body}, {policy}",
                "collisions": summary["crashes"],
                "breaches": summary["endings"].get("fence_breach", 0),
                "distance_m": summary["figures"]["distance_m"]["mean"],
                "closest_cm": 100 * summary["figures"]["closest_approach_m"]["least"],
            }
        )
    return rows


def _drive(body: str, arm: str, settings: Mapping[str, Any], options: Options) -> dict[str, Any]:
    scenario = load_scenario(
        body, {**NO_CLEARINGS, **settings, **options.overrides}, origin="--set"
    )
    return tallied(scenario, arm, options).summary()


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
