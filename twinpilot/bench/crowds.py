"""The suites `pedestrians` and `crowd-tick` measure crossings of a crowd, and a tick within one."""

from __future__ import annotations

import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.driving import NO_PLANNER, run_suite, suite_of
from twinpilot.bench.speed import scan_baseline, seconds_for
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.sensors import SCAN
from twinpilot.run.agent import Agent
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Readings, Source
from twinpilot.sim.bullet.people import SUFFIXES

CROSSING_LIMIT_S = 40


def require_tracks(options: Options) -> None:
    if Path(str(options.overrides.get("sim.world"))).suffix.lower() not in SUFFIXES:
        raise InputError("this suite needs recorded tracks; add --set sim.world=people.csv")


def pedestrians(options: Options) -> Rows:
    """Cross the user's recorded tracks with the whole stack, a script and the gate, and neither."""
    require_tracks(options)
    straight = {"policy": "straight", **NO_PLANNER}
    arms: dict[str, dict[str, Any]] = {
        "straight, no gate": straight | {"gate.enabled": False},
        "straight, gate": straight,
        "policy, planner, gate": {},
    }
    options = options._replace(overrides={"sim.time_limit": CROSSING_LIMIT_S} | options.overrides)
    columns = ("success_%", "crashes", "struck", "arrival_s", "overridden_%")
    return run_suite(suite_of("rover", arms, columns, options), options)


CROWDS = (30, 300)
SQUARE_M, WALKING_MPS = 20.0, (0.5, 1.5)
WALK_S, SAMPLE_S = 120.0, 0.4
START, GOAL = (-7.0, 0.0), (7.0, 0.0)
TICKS_PER_ROUND = 200


def crowd_tick(options: Options) -> Rows:
    """Time the rover's `Agent.step` with no planner, among 30 and 300 people in the same square.

    Each round drives through both crowds in the simulator, and then times a replay of the readings.
    """
    timed: dict[int, list[tuple[float, bool]]] = {people: [] for people in CROWDS}
    predict_s: list[float] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Agent("rover", {**options.overrides, **NO_PLANNER}) as agent,
    ):
        for seed in options.progress.track(options.seeds, description="rounds"):
            for people, ticks in timed.items():
                file = Path(folder, f"{people}.csv")
                _write_walkers(file, people, np.random.default_rng(seed))
                drives = _drives(agent, file, seed, options)
                ticks += [each for drive in drives for each in _replayed(agent, drive)]
            scan = np.ones(len(drives[0][0][SCAN]), np.float32)
            predict = partial(scan_baseline(len(scan)).predict, scan, deterministic=True)
            predict_s += [seconds_for(predict) for _ in range(TICKS_PER_ROUND)]
    predict_us = 1e6 * float(np.median(predict_s))
    rows: Rows = [{"what": "Stable-Baselines3 predict, median", "us": predict_us, "ratio": 1.0}]
    for people, ticks in timed.items():
        ticks_s, backups = np.array(ticks).T
        for percentile in (50, 99):
            us = 1e6 * float(np.percentile(ticks_s, percentile))
            what = f"a tick among {people} people, p{percentile}"
            details = {"ticks": len(ticks), "backups": int(backups.sum())}
            rows.append({"what": what, "us": us, "ratio": us / predict_us, "details": details})
    return rows


def _write_walkers(file: Path, people: int, rng: np.random.Generator) -> None:
    """Write the tracks of people who walk straight, and turn back at the square's sides."""
    velocities = rng.uniform(*WALKING_MPS, people) * np.exp(1j * rng.uniform(0, 2 * np.pi, people))
    times_s, who = np.meshgrid(np.arange(0, WALK_S, SAMPLE_S), np.arange(people))
    walked_m = velocities[who] * times_s
    unfolded_m = rng.uniform(0, SQUARE_M, (2, people, 1)) + np.array([walked_m.real, walked_m.imag])
    x, y = np.abs(unfolded_m % (2 * SQUARE_M) - SQUARE_M) - SQUARE_M / 2
    rows = np.stack([times_s, who, x, y], axis=-1).reshape(-1, 4)
    np.savetxt(file, rows, "%.3f", ",", header="time,person,x,y", comments="")


def _drives(agent: Agent, file: Path, seed: int, options: Options) -> list[list[Readings]]:
    """Cross the crowd again and again, and give each drive's readings, for a round's ticks."""
    keys = {
        "sim.world": str(file),
        "sim.start": list(START),
        "sim.goal": list(GOAL),
        "sim.time_limit": TICKS_PER_ROUND * agent.period,
    }
    scenario = load_scenario("rover", options.overrides | keys, origin="--set")
    drives: list[list[Readings]] = []
    with closing(build_simulator(scenario, build_domain(scenario))) as simulator:
        while sum(map(len, drives)) < TICKS_PER_ROUND:
            drive = [simulator.reset(seed + len(drives))]
            agent.reset()
            agent.head_for(GOAL)
            while not (after := simulator.step(agent.step(drive[-1]).action)).done:
                drive.append(after.readings)
            drives.append(drive)
    return drives


def _replayed(agent: Agent, drive: list[Readings]) -> list[tuple[float, bool]]:
    """Give the seconds that each tick took, and whether it was cut short by a backup manoeuvre."""
    agent.reset()
    agent.head_for(GOAL)
    ticks = []
    for readings in drive:
        start = time.perf_counter()
        decision = agent.step(readings)
        ticks.append((time.perf_counter() - start, decision.source == Source.BACKUP))
    return ticks
