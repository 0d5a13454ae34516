"""The suite `scaling` measures what ten times the cars, beams or map cells costs in CPU time.

Its scenes come in any size, and differ in nothing else.
"""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import mean_of
from twinpilot.bench.speed import seconds_for
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.config.scenario import Scenario
from twinpilot.domains.grid.lake import GOAL as GOAL_TILE
from twinpilot.domains.grid.lake import HOLE, ICE, Lake
from twinpilot.domains.highway.road import LANE_WIDTH_M
from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.domains.navigation.routes.occupancy import walls_of
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.maps import load_map
from twinpilot.planners.protocols import Watcher, never_stale
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.types import Point, Readings, Request, Situation, State, Trigger, nanoseconds

MOST_ROUNDS = 10
LEAST_TIMED_S = 0.03

Jobs = dict[str, Callable[[], object]]


def scaling(options: Options) -> Rows:
    """Time both sizes of each job in turns. A job goes through all of its scenes."""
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
    drive = traffic(domain, count, options.seed)
    return _tick_jobs(domain, drive) | {"search": _planning(scenario, drive[:4])}


def _beams(count: int, options: Options) -> Jobs:
    scenario = _scenario("rover", {"domain.scan.beams": count}, options)
    domain = build_domain(scenario)
    drive = scans(domain, options.seed)
    mapping = {"map and route": _planning(scenario, drive, GOAL, every=len(drive))}
    return _tick_jobs(domain, drive, GOAL) | mapping


def _site(folder: Path, cells: int, options: Options) -> Jobs:
    """Give the jobs of loading a warehouse's map, and of routing from corner to corner."""
    side_m = math.isqrt(cells) * PIXEL_M
    file = warehouse(folder, math.isqrt(cells))
    given = {"planner.options.map": str(file), "planner.options.side": 2 * side_m}
    scenario = _scenario("rover", given, options)
    drive, goal = [build_domain(scenario).sensors.example()], (side_m - 2.0, side_m - 2.0)
    return {
        "loading a map": lambda: walls_of(load_map(file, lambda _: None)),
        "costmap and route": _planning(scenario, drive, goal),
    }


def _lake(cells: int, options: Options) -> Jobs:
    scenario = _scenario("frozenlake", {"domain.slippery": True}, options)
    drive = lakes(math.isqrt(cells), options.seed)
    return _tick_jobs(build_domain(scenario), drive) | {"table": _planning(scenario, drive)}


def _scenario(name: str, settings: dict[str, Any], options: Options) -> Scenario:
    return load_scenario(name, {**options.overrides, **settings}, origin="--set")


def _tick_jobs(domain: Domain, drive: Sequence[Readings], goal: Point = ()) -> Jobs:
    """Give a job for each part of a tick. The gate screens random actions, to overrule some."""
    rng, timing = np.random.default_rng(0), Timing(0.0, domain.period_s)
    actions = [domain.actions.pick(domain.actions.random_output(rng)) for _ in drive]
    feature_set = next(iter(domain.features.values()))
    features, memory, situations = np.zeros(feature_set.shape, np.float32), domain.memory(), []
    for tick, readings in enumerate(drive):
        recalled = memory.recall(readings, tick * domain.period_s)
        copied = {name: values.copy() for name, values in recalled.items()}
        situations.append(Situation(copied, domain.envelope.holding(readings), goal))

    def perceive() -> None:
        monitor, memory = domain.sensor_monitor(), domain.memory()
        for tick, readings in enumerate(drive):
            domain.sensors.fault(readings)
            monitor.doubt(readings, situations[tick].setpoint, tick * domain.period_s)
            memory.recall(readings, tick * domain.period_s)

    def fill() -> None:
        for situation in situations:
            feature_set.fill(situation, features)

    def screen() -> None:
        for situation, action in zip(situations, actions, strict=True):
            safest(domain.envelope, situation, action, timing)

    jobs: Jobs = {"sensor monitor and memory": perceive, "features": fill, "gate": screen}
    if hazards := domain.hazards:
        jobs["predictor's features"] = lambda: [
            hazards.features(each, actions[:4]) for each in situations
        ]
    return jobs


def _planning(
    scenario: Scenario, drive: Sequence[Readings], goal: Point = (), every: int = 1
) -> Callable[[], None]:
    """Give a job that plans. A planner with a map sees every state, and starts afresh each time."""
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


SCENES = 20
ROAD_CARS, CAR_SPACING_M = 300, 16.0  # as in `highway-dense`
GOAL, SPEED_MPS, NOISE_M = (12.0, 0.0), 1.5, 0.01
PIXEL_M = 0.05


def traffic(domain: Domain, count: int, seed: int) -> list[Readings]:
    """Make scenes of a long road's nearest cars, nearest first, as highway-env reports them."""
    rng, drive = np.random.default_rng(seed), []
    lanes = domain.settings.model_dump()["lanes"]
    for _ in range(SCENES):
        x_m = np.cumsum(CAR_SPACING_M * rng.uniform(0.9, 1.1, ROAD_CARS))
        y_m = LANE_WIDTH_M * rng.integers(lanes, size=ROAD_CARS)
        columns = np.broadcast_arrays(1, x_m, y_m, rng.uniform(21, 24, ROAD_CARS), 0)
        nearest = np.argsort(np.abs(x_m - x_m[ROAD_CARS // 2]))[:count]
        drive.append(domain.sensors.read(np.column_stack(columns)[nearest]))
    return drive


def scans(domain: Domain, seed: int) -> list[Readings]:
    """Make the scans of a drive along a corridor with posts, toward an oncoming walker."""
    rng, example, drive = np.random.default_rng(seed), domain.sensors.example(), list[Readings]()
    walls = np.array([(5.0, y_m, 0.0, 30.0, 0.2, 0.0, 1.0) for y_m in (-0.9, 1.6)])
    posts = [(x_m, -0.6, 0.1, 0.0, 1.0) for x_m in range(-2, 12)]
    first, step, _, reach_m = example[GEOMETRY].tolist()
    for time_s in domain.period_s * np.arange(2 * SCENES):
        x_m, scan = SPEED_MPS * time_s, np.empty_like(example[SCAN])
        cylinders = np.array([*posts, (5.0 - time_s, 0.8, 0.25, 0.0, 1.0)])
        cast(cylinders, walls, Fan(x_m, 0.0, first, step, reach_m), 0.0, 1.0, scan)
        moving = {POSE: np.array([x_m, 0, 0, 0]), VELOCITY: np.array([SPEED_MPS, 0, 0, 0])}
        drive.append({**example, **moving, SCAN: scan + rng.normal(0.0, NOISE_M, len(scan))})
    return drive


def warehouse(folder: Path, pixels: int) -> Path:
    """Write a square ROS map with rows of shelves. The vehicle starts a metre from its corner."""
    y_m, x_m = PIXEL_M * np.mgrid[:pixels, :pixels]
    aisles = (np.minimum(x_m, y_m) < 2) | (np.maximum(x_m, y_m) > PIXEL_M * pixels - 2)
    grey = np.where(aisles | (x_m % 6 < 2) | (y_m % 3 < 2), 254, 0).astype(np.uint8)
    grey[[0, -1]] = grey[:, [0, -1]] = 0
    file = folder / f"{pixels}.yaml"
    Image.fromarray(grey[::-1]).save(file.with_suffix(".pgm"))
    file.write_text(
        f"{{image: {pixels}.pgm, resolution: {PIXEL_M}, origin: [-1, -1, 0], negate: 0, "
        "occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    return file


def lakes(side: int, seed: int) -> list[Readings]:
    """Make lakes where a tenth of the cells are holes, with as many steps left at any size."""
    rng, drive = np.random.default_rng(seed), []
    for _ in range(SCENES):
        tiles = np.where(rng.random((side, side)) < 0.1, float(HOLE), ICE)
        tiles[:2, :2], tiles[-1, -1] = ICE, GOAL_TILE
        drive.append(Lake(tiles, (0, 0), 400).readings)
    return drive
