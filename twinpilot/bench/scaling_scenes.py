"""Scenes that come in any size, and differ in nothing else."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from twinpilot.domains.grid.lake import GOAL as GOAL_TILE
from twinpilot.domains.grid.lake import HOLE, ICE, Lake
from twinpilot.domains.highway.road import LANE_WIDTH_M
from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VELOCITY
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.types import Readings

SCENES = 20
ROAD_CARS, CAR_SPACING_M = 300, 16.0  # as in `highway-dense`
GOAL, SPEED_MPS, NOISE_M = (12.0, 0.0), 1.5, 0.01
PIXEL_M = 0.05


def traffic(domain: Domain, count: int, seed: int) -> list[Readings]:
    """The nearest cars of an endless road, nearest first, as highway-env reports them."""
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
    """Along a corridor with posts, toward somebody who is walking the other way."""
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
    """A square ROS map with rows of shelves. The vehicle starts a metre from its corner."""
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
    """With a tenth of the cells holes, and as many steps left on a lake of any size."""
    rng, drive = np.random.default_rng(seed), []
    for _ in range(SCENES):
        tiles = np.where(rng.random((side, side)) < 0.1, float(HOLE), ICE)
        tiles[:2, :2], tiles[-1, -1] = ICE, GOAL_TILE
        drive.append(Lake(tiles, (0, 0), 400).readings)
    return drive
