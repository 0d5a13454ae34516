"""Any footprint's gaps and sweep agree with geometry that shares no code with them.

The oracle knows a convex hull as the triangles between any three corners.
"""

import cmath
import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from properties import examples
from twinpilot.domains.navigation.model.body import (
    Motion,
    body_from,
    extent_m,
    gap_m,
    gaps_m,
    rim_of,
    rules_from,
)
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.settings import NavigationSettings

centimetres = st.integers(-60, 60).map(lambda each: each / 100)
polygons = st.lists(st.tuples(centimetres, centimetres), min_size=3, max_size=7, unique=True)
shapes = st.builds(dict, footprint=polygons) | st.builds(dict, robot_radius=st.floats(0.1, 0.6))
seeds = st.integers(0, 2**32)


def oracle_m(shape, places):
    """Each place's distance from the shape, which is 0 inside."""
    if "robot_radius" in shape:
        return np.maximum(np.abs(places) - shape["robot_radius"], 0)
    corners, nearest_m = [complex(*each) for each in shape["footprint"]], np.inf
    for a, b in itertools.combinations(corners, 2):
        along = (places - a) / (b - a)
        across_m = np.where((along.real > 0) & (along.real < 1), np.abs(along.imag), np.inf)
        ends_m = np.minimum(np.abs(places - a), np.abs(places - b))
        nearest_m = np.minimum(nearest_m, np.minimum(across_m * abs(b - a), ends_m))
    for a, b, c in itertools.combinations(corners, 3):
        sides = np.array([((places - p) / (q - p)).imag for p, q in ((a, b), (b, c), (c, a))])
        nearest_m = np.where((sides > 0).all(axis=0) | (sides < 0).all(axis=0), 0, nearest_m)
    return nearest_m


def built(shape):
    try:
        settings = NavigationSettings(body="rover", margin=0.05, **shape)
    except ValueError as error:
        assume("in a line" not in str(error))
        raise
    return body_from(settings), rules_from(settings, body_from(settings))


def scattered(seed, count, reach_m):
    return np.random.default_rng(seed).uniform(-reach_m, reach_m, (count, 2)) @ (1, 1j)


@examples(60)
@given(shapes, seeds)
def test_gaps_and_the_rim_are_the_shapes_own(shape, seed):
    (body, _), places = built(shape), scattered(seed, 100, 1)
    signed_m = np.array([gap_m(body, each.real, each.imag) for each in places])
    assert signed_m.clip(0) == pytest.approx(oracle_m(shape, places), abs=1e-9)
    assert gaps_m(body, places).clip(0) == pytest.approx(signed_m.clip(0), abs=1e-9)
    rim = np.array(rim_of(body, 0.01))
    assert np.abs(rim - np.roll(rim, 1)).max() <= 0.01 + 1e-9
    assert np.abs(signed_m) == pytest.approx(np.abs(places[:, None] - rim).min(axis=1), abs=0.0051)
    assert extent_m(body) == pytest.approx(np.abs(rim).max())


@examples(60)
@given(shapes, st.floats(-0.5, 2), st.floats(-3, 3), st.floats(-math.pi, math.pi), seeds)
def test_a_sweep_refuses_what_it_would_touch_and_passes_what_it_clears(
    shape, speed, turn, yaw, seed
):
    body, rules = built(shape)
    motion = Motion(3.0, 4.0, 0.0, yaw, speed / 2, 0.0, 0.0, turn / 2)
    path = paths.sweep(body, motion, np.array([(speed, 0.0, 0.0, turn, 0.3)]))
    rows = np.linspace(0, len(path) - 1, 5 * len(path))  # also between the sweep's own steps
    x, y, yaws = (np.interp(rows, range(len(path)), path[:, at]) for at in (0, 1, paths.YAW))
    places = 3 + 4j + (0.3 * speed + scattered(seed, 60, 1)) * cmath.rect(1, yaw)
    passing_m = oracle_m(shape, (places[:, None] - x - 1j * y) * np.exp(-1j * yaws))
    kept_m = rules.margin_m + paths.DRIFT * path[-1, paths.TRAVEL]
    for place, now_m, least_m in zip(places, passing_m[:, 0], passing_m.min(axis=1), strict=True):
        point = np.array([(place.real, place.imag, 0.0, 0.0)])
        harm = paths.harm_from_obstacles(body, rules, path, point)
        if least_m > kept_m:
            assert harm == 0
        elif now_m > rules.margin_m and least_m < rules.margin_m / 2:
            assert harm > 0
