"""The drone of `uav-depth` with a camera of a real one's size, for the suites that time the nodes.

Its simulator draws a small image. That is enlarged and given noise on the way out, and the policy
takes the large one and makes it small again in its graph.
"""

from __future__ import annotations

import statistics
import timeit
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from twinpilot.policies.description import METADATA_KEY, read_description
from twinpilot.policies.images import image_named_by
from twinpilot.policies.network import Network
from twinpilot.runtime.standard_readings import DEPTH, INTRINSICS, METRES_PER_MM
from twinpilot.runtime.types import Readings

SCENARIO, COLUMNS, ROWS = "uav-depth", 640, 480
PACE = {"domain.period": 1 / 30, "policy.period": 1 / 30}
LARGE = {"domain.camera.width": COLUMNS, "domain.camera.height": ROWS}
NOISE, NOISY_FRAMES = 0.005, 7  # of the depth
OPEN_M = 20.0  # what stands in for no return, which millimetres cannot say
NETWORK_CALLS = 200


class LargeCamera:
    """Turns a simulator's depth image into the millimetres of a large and noisy one."""

    def __init__(self, seed: int) -> None:
        gains = np.random.default_rng(seed).normal(1, NOISE, (NOISY_FRAMES, ROWS, COLUMNS))
        self._gains = cycle((gains / METRES_PER_MM).astype(np.float32))

    def readings(self, simulated: Readings) -> Readings:
        small_m = np.nan_to_num(simulated[DEPTH]).clip(0, OPEN_M)
        down, across = ROWS // small_m.shape[0], COLUMNS // small_m.shape[1]
        large: Any = small_m.repeat(across, axis=1).repeat(down, axis=0) * next(self._gains)
        focal, centre = simulated[INTRINSICS].reshape(2, 2)
        intrinsics = focal * (across, down), (centre + 0.5) * (across, down) - 0.5
        return {DEPTH: large.astype(np.uint16), INTRINSICS: np.concatenate(intrinsics)}


def write_large_policy(small: Path, large: Path) -> None:
    """Put a node before a policy's depth input that keeps one pixel of each block."""
    model = onnx.load(small)
    graph, metadata = model.graph, {each.key: each.value for each in model.metadata_props}
    description = read_description(metadata)
    part = next(each for each in description.inputs if image_named_by(each) == DEPTH)
    for node in graph.node:
        node.input[:] = ["small" if name == part.name else name for name in node.input]
    steps = ROWS // part.shape[0], COLUMNS // part.shape[1]
    slices = {"starts": (0, 0), "ends": (ROWS, COLUMNS), "axes": (1, 2), "steps": steps}
    graph.initializer.extend(numpy_helper.from_array(np.array(v), k) for k, v in slices.items())
    graph.node.insert(0, helper.make_node("Slice", [part.name, *slices], ["small"]))
    axes = next(each for each in graph.input if each.name == part.name).type.tensor_type.shape.dim
    axes[1].dim_value, axes[2].dim_value = ROWS, COLUMNS
    enlarged = part.model_copy(update={"shape": (ROWS, COLUMNS)})
    inputs = tuple(enlarged if each is part else each for each in description.inputs)
    text = description.model_copy(update={"inputs": inputs, "samples": None}).model_dump_json()
    helper.set_model_props(model, metadata | {METADATA_KEY: text})
    onnx.save(model, large)


def network_ms(file: Path) -> float:
    """Time the network alone, with its inputs in place and its caches warm."""
    return 1e3 * statistics.median(timeit.repeat(Network(file).run, number=1, repeat=NETWORK_CALLS))
