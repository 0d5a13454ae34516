"""What ten times the cars, beams or map cells costs, in CPU time."""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench import scaling_scenes as scenes
from twinpilot.bench.estimates import mean_of
from twinpilot.bench.speed import seconds_for
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.config.scenario import Scenario
from twinpilot.domains.navigation.routes.occupancy import walls_of
from twinpilot.maps import load_map
from twinpilot.planners.protocols import Watcher, never_stale
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Point, Readings, Request, Situation, State, Trigger, nanoseconds

MOST_ROUNDS = 10
LEAST_TIMED_S = 0.03

Jobs = dict[str, Callable[[], object]]


def scaling(options: Options) -> Rows:
    """Both sizes of each job are timed in turns. A job goes through all of its scenes."""
    rows: Rows = []
    with tempfile.TemporaryDirectory() as folder:
        families: dict[str, tuple[int, int, Callable[[int, Options], Jobs]]] = {
            "cars": (25, 250, _cars),
            "beams": (800, 8000, _beams),
            "map cells": (500**2, 1581**2, partial(_site, Path(folder))),
            "lake cells": (10**2, 32**2, _lake),
        }
        for unit in options.progress.track(families, description="sizes"):
            few, many, jobs_for = families[unit]
            small, large = jobs_for(few, options), jobs_for(many, options)
            for name in small:
                figures = _compare(small[name], large[name], min(options.episodes, MOST_ROUNDS))
                rows.append({"job": name, "size": f"{few:,} to {many:,} {unit}", **figures})
    return rows


def _compare(
    small: Callable[[], object], large: Callable[[], object], rounds: int
) -> dict[str, Any]:
    small(), large()  # whatever they need is loaded
    small_s, large_s = np.array([(_mean_s(small), _mean_s(large)) for _ in range(rounds)]).T
    return {
        "small_ms": 1e3 * float(small_s.mean()),
        "large_ms": 1e3 * float(large_s.mean()),
        "ratio": mean_of(large_s / small_s),
    }


def _mean_s(job: Callable[[], object]) -> float:
    total_s, count = 0.0, 0
    while total_s < LEAST_TIMED_S:
        total_s, count = total_s + seconds_for(job, time.process_time), count + 1
    return total_s / count


def _cars(count: int, options: Options) -> Jobs:
    scenario = _scenario("highway-dense", {"planner.proposer": "policy"}, options)
    domain = build_domain(scenario)
    drive = scenes.traffic(domain, count, options.seed)
    return _tick_jobs(domain, drive) | {"search": _planning(scenario, drive[:4])}


def _beams(count: int, options: Options) -> Jobs:
    scenario = _scenario("rover", {"domain.scan.beams": count}, options)
    domain = build_domain(scenario)
    drive = scenes.scans(domain, options.seed)
    mapping = {"map and route": _planning(scenario, drive, scenes.GOAL, every=len(drive))}
    return _tick_jobs(domain, drive, scenes.GOAL) | mapping


def _site(folder: Path, cells: int, options: Options) -> Jobs:
    """From one corner of a warehouse to the other."""
    side_m = math.isqrt(cells) * scenes.PIXEL_M
    file = scenes.warehouse(folder, math.isqrt(cells))
    given = {"planner.options.map": str(file), "planner.options.side": 2 * side_m}
    scenario = _scenario("rover", given, options)
    drive, goal = [build_domain(scenario).sensors.example()], (side_m - 2.0, side_m - 2.0)
    return {
        "loading a map": lambda: walls_of(load_map(file, lambda _: None)),
        "costmap and route": _planning(scenario, drive, goal),
    }


def _lake(cells: int, options: Options) -> Jobs:
    scenario = _scenario("frozenlake", {"domain.slippery": True}, options)
    drive = scenes.lakes(math.isqrt(cells), options.seed)
    return _tick_jobs(build_domain(scenario), drive) | {"table": _planning(scenario, drive)}


def _scenario(name: str, settings: dict[str, Any], options: Options) -> Scenario:
    return load_scenario(name, {**options.overrides, **settings}, origin="--set")


def _tick_jobs(domain: Domain, drive: Sequence[Readings], goal: Point = ()) -> Jobs:
    """The gate screens random actions, so that it has some to overrule."""
    rng, timing = np.random.default_rng(0), Timing(0.0, domain.period_s)
    actions = [domain.actions.pick(domain.actions.random_output(rng)) for _ in drive]
    feature_set = next(iter(domain.features.values()))
    features, memory, situations = np.zeros(feature_set.shape, np.float32), domain.memory(), []
    for tick, readings in enumerate(drive):
        recalled = memory.recall(readings, tick * domain.period_s)
        copied = {name: values.copy() for name, values in recalled.items()}
        situations.append(Situation(copied, domain.envelope.holding(readings), goal))

    def perceive() -> None:
        watch, memory = domain.sensor_monitor(), domain.memory()
        for tick, readings in enumerate(drive):
            domain.sensors.fault(readings)
            watch.doubt(readings, situations[tick].setpoint, tick * domain.period_s)
            memory.recall(readings, tick * domain.period_s)

    def fill() -> None:
        for situation in situations:
            feature_set.fill(situation, features)

    def screen() -> None:
        for situation, action in zip(situations, actions, strict=True):
            safest(domain.envelope, situation, action, timing)

    jobs: Jobs = {"watch and memory": perceive, "features": fill, "gate": screen}
    if hazards := domain.hazards:
        jobs["predictor's features"] = lambda: [
            hazards.features(each, actions[:4]) for each in situations
        ]
    return jobs


def _planning(
    scenario: Scenario, drive: Sequence[Readings], goal: Point = (), every: int = 1
) -> Callable[[], None]:
    """A planner that keeps a map is shown every state, and starts afresh each time."""
    domain, (planner, _) = build_domain(scenario), build_planner(scenario, lambda _: None)
    episode = 0

    def job() -> None:
        nonlocal episode
        episode += 1
        for tick, readings in enumerate(drive, 1):
            stamp_ns, held = nanoseconds(tick * domain.period_s), domain.envelope.holding(readings)
            if isinstance(planner, Watcher):
                planner.observe(State(episode, stamp_ns, readings))
            if tick % every == 0:
                lead, _ = domain.envelope.backup(held)
                request = Request(episode, stamp_ns, readings, held, lead, Trigger.REFRESH, goal)
                planner.plan(request, never_stale)

    return job
