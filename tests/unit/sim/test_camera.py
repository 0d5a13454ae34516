"""The simulator's photo, judged by its pixels."""

import math
from contextlib import closing

import numpy as np
import pytest

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario
from twinpilot.sim.bullet.camera import FIELD_DEGREES, HEIGHT, MARK, SKY, WIDTH

FOCAL_PX = HEIGHT / 2 / math.tan(math.radians(FIELD_DEGREES / 2))


def simulator(name, settings):
    scenario = load_scenario(name, settings)
    return closing(build_simulator(scenario, build_domain(scenario)))


def test_photos_change_nothing_that_is_sensed():
    drives = []
    for every in (0, 10):
        with simulator("uav", {"sim.world": "crowd"}) as sim:
            sim.reset(4)
            drives.append([])
            for tick in range(30):
                if every and tick % every == 0:
                    sim.photo()
                drives[-1].append(sim.step((1.0, 0.0, 1.0, 0.2)).readings)
    np.testing.assert_equal(*drives)


def test_a_rover_sees_each_near_tree_at_its_bearing():
    with simulator("rover", {"sim.heading": 0.3}) as sim:
        sim.reset(0)
        photo, trees = sim.photo(), sim.scenery["cylinders"]
    assert (photo.shape, photo.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    red, green, _ = photo[HEIGHT // 2 - 2].astype(int).T  # just above the horizon
    bearings = np.arctan2(trees[:, 1], trees[:, 0]) - 0.3
    bearings = bearings[(np.abs(bearings) < 0.7) & (np.hypot(*trees[:, :2].T) < 10)]
    is_brown = red > 1.2 * green
    assert len(bearings) > 3
    assert is_brown[(WIDTH / 2 - FOCAL_PX * np.tan(bearings)).astype(int)].all()
    assert not is_brown.all()
    assert np.all(photo[0] == SKY, axis=-1).any()


def test_a_drone_sees_the_place_beneath_it_and_no_sky():
    with simulator("uav", {"sim.world": "empty", "domain.places": {"pad": [0, 0]}}) as sim:
        sim.reset(0)
        for _ in range(50):
            sim.step((0.0, 0.0, 1.0, 0.0))
        photo = sim.photo()
    rows, columns = np.nonzero(np.all(photo == MARK, axis=-1))
    assert rows.min() > HEIGHT / 2
    assert columns.mean() == pytest.approx(WIDTH / 2, abs=10)
    assert not np.all(photo == SKY, axis=-1).any()
