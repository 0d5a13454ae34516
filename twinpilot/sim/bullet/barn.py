"""Reads the BARN challenge's worlds, one to a line of JSON, and states its rules."""

from __future__ import annotations

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError
from twinpilot.sim.bullet.world import TALL_M, World

LARGEST_FILE_BYTES = 32 * 1024 * 1024
MOST_CYLINDERS = 20_000
FARTHEST_M = 1000.0

START, GOAL = (-2.25, 3.0, math.pi / 2), (-2.25, 13.0)
GOAL_RADIUS_M = 1.0
TIME_LIMIT_S = 100.0
CLOCK_STARTS_M = 0.1
REFERENCE_SPEED_MPS = 2.0

_EXAMPLE = '{"radius": 0.075, "path_length": 11.2, "centres": [[-0.075, 0.075], ...]}'


def score(success: bool, time_s: float, reference_m: float) -> float:
    """Return BARN's score for a run: the optimal time over the clipped time taken, or 0."""
    optimal_s = reference_m / REFERENCE_SPEED_MPS
    return optimal_s / min(max(time_s, 2 * optimal_s), 8 * optimal_s) if success else 0.0


def load_barn(path: Path) -> list[World]:
    """Read the worlds of a `.jsonl` file, in order. An error names the line at fault."""
    too_large = f"it is larger than {LARGEST_FILE_BYTES >> 20} MiB; split it"
    text, worlds = read_text(path, LARGEST_FILE_BYTES, too_large), []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.strip():
                worlds.append(_world(line))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}; a line is like {_EXAMPLE}") from None
    if not worlds:
        raise InputError(f"{path}: there is no world in it; each line is like {_EXAMPLE}")
    return worlds


def _world(line: str) -> World:
    try:
        fields = json.loads(line, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError("this is not one whole JSON object")
    radius_m, reference_m = _length(fields, "radius"), _length(fields, "path_length")
    centres = fields.get("centres")
    if not isinstance(centres, list) or not all(map(_is_point, centres)):
        raise InputError(f"centres should be a list of [x, y], within {FARTHEST_M:g} m of zero")
    if len(centres) > MOST_CYLINDERS:
        raise InputError(f"there are more than {MOST_CYLINDERS:,} centres")
    rows = [(float(x), float(y), radius_m, 0.0, TALL_M) for x, y in centres]
    cylinders = np.array(rows).reshape(-1, 5)
    return World(cylinders, np.empty((0, 7)), START, GOAL, reference_m=reference_m)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"the key {key!r:.40} is given twice")
    return dict(pairs)


def _length(fields: dict[str, Any], key: str) -> float:
    if not _is_number(fields.get(key)) or float(fields[key]) < 0.001:
        raise InputError(f"{key} should be a number of metres, from 0.001 to {FARTHEST_M:g}")
    return float(fields[key])


def _is_point(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(_is_number, value))


def _is_number(value: Any) -> bool:
    try:
        return not isinstance(value, bool) and abs(float(value)) <= FARTHEST_M  # in quotes too
    except (TypeError, ValueError, OverflowError):
        return False
