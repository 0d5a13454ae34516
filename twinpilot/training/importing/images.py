"""Puts nodes in front of a network, which turn a camera's raw image into what it was trained on.

The steps are, in order: depth's special values and range, cropping, resizing, colour, inverse
depth, normalising and layout. They are made of operators that CUDA and TensorRT have too, so an
image stays on the device. Channels come before rows and columns on the way, since onnxruntime is
tens of times slower on a last axis of one value.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from twinpilot.policies.description import Input
from twinpilot.policies.network import TOLERANCE, differences
from twinpilot.runtime.errors import RunError
from twinpilot.training.importing.graph import Graph
from twinpilot.training.importing.image_plan import ImagePlan
from twinpilot.training.importing.image_reference import LUMA, prepared
from twinpilot.training.importing.source import Observation, OriginalGraph, Source

INFINITE_M = 6e4  # as good as infinite for a depth, and still a number in half precision
ZERO_M = 1e-4  # as good as 0, since old opsets cannot test floats for equality


def add_image(source: Source, plan: ImagePlan) -> None:
    """Make an input of the source take the camera's image. Any stacking has to be added first."""
    graph, name, inner = source.graph, plan.name, source.reference
    frame_shape = source.inputs[name].shape
    network_input = graph.detach(name)
    exact = frame = image_nodes(graph, plan)
    if plan.takes_bytes:
        frame = graph.add("Floor", graph.add("Add", graph.clip(exact, 0, 255), graph.constant(0.5)))
    if not plan.channels_first:
        frame = graph.add("Transpose", frame, perm=[0, 2, 3, 1])
    graph.add("Identity", graph.reshape(frame, (1, *frame_shape)), out=network_input)

    part = Input(name=name, shape=plan.camera_shape, dtype=plan.dtype, reading=plan.reading)
    zeros = {name: np.zeros((1, *part.shape), part.dtype)}
    front = OriginalGraph(graph.up_to([exact], [part], []), zeros)

    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        # Pixels are compared here, since a network may hardly react to a wrong one. Going on with
        # the graph's own keeps a value that is rounded the other way from failing the import.
        pixels = front.step(observation, first, {})[exact][0]
        _check_pixels(pixels, prepared(observation[name], plan), plan)
        if plan.takes_bytes:
            pixels = np.floor(pixels.clip(0, 255) + 0.5)
        laid_out = pixels if plan.channels_first else np.moveaxis(pixels, 0, -1)
        return inner(observation | {name: laid_out.reshape(frame_shape)}, first)

    source.inputs[name], source.reference = part, reference
    source.notes.append(plan.in_words())


def _check_pixels(got: NDArray[Any], expected: NDArray[Any], plan: ImagePlan) -> None:
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    if (worst := differences(got, expected).max(where=~same, initial=0)) > TOLERANCE:
        raise RunError(
            f"the graph's pixels of '{plan.name}' differ from NumPy's by {worst:.2g}; "
            "nothing was written"
        )


def image_nodes(graph: Graph, plan: ImagePlan) -> str:
    """Add the nodes from the input `plan.name` to normalised pixels, as batch, C, H and W."""
    is_depth = plan.reading == "depth"
    image = plan.name if is_depth else graph.add("Cast", plan.name, to=TensorProto.FLOAT)
    # Dropping the pixels that nothing reads comes first, to save all later steps their work.
    taps, kept = {}, []
    for axis, span, size in zip((1, 2), plan.crop, plan.size, strict=True):
        indices, weights = _taps(len(span), size, plan.resize)
        read, places = np.unique(indices + span.start, return_inverse=True)
        kept.append(len(read))
        if len(read) < plan.camera_shape[axis - 1]:
            image = graph.take(image, read, axis)
        if indices.shape != (1, len(read)):
            taps[axis + 1] = places.reshape(indices.shape), weights
    if is_depth:
        image = _finite_depth(graph, graph.reshape(image, (1, 1, *kept)), plan)
    else:
        image = graph.add("Transpose", image, perm=[0, 3, 1, 2])
    for axis, (indices, weights) in taps.items():
        image = _resized(graph, image, axis, indices, None if plan.resize == "min" else weights)
    if plan.skips_blanks:
        is_measured = graph.add("Less", image, graph.constant(INFINITE_M))
        image = graph.add("Where", is_measured, image, graph.constant(plan.fill_m[0]))
    return _normalised(graph, _coloured(graph, image, plan), plan)


def _finite_depth(graph: Graph, depth: str, plan: ImagePlan) -> str:
    """Replace the special values. An infinity needs no node of its own if clipping does it."""
    (near, far), (unknown, close, clear) = plan.range_m, plan.fill_m
    result = depth if math.isinf(far) else graph.clip(depth, near, far)
    if close != near:
        is_close = graph.add("Less", depth, graph.constant(-INFINITE_M))
        result = graph.add("Where", is_close, graph.constant(close), result)
    if clear != far:
        is_clear = graph.add("Greater", depth, graph.constant(INFINITE_M))
        result = graph.add("Where", is_clear, graph.constant(clear), result)
    if math.isnan(unknown):
        return result
    if plan.skips_blanks:  # any measured pixel is then nearer
        unknown = INFINITE_M
    if unknown != max(near, 0):
        is_zero = graph.add("Less", graph.add("Abs", depth), graph.constant(ZERO_M))
        result = graph.add("Where", is_zero, graph.constant(unknown), result)
    return graph.add("Where", graph.add("IsNaN", depth), graph.constant(unknown), result)


def _taps(old: int, new: int, method: str | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the old pixels that each new one is made of, and their weights, with a column each."""
    pixels = np.arange(new)
    starts = pixels * old // new
    if old == new or method == "nearest":
        return starts[None], np.ones((1, new))
    if method == "bilinear":
        centres = np.clip((pixels + 0.5) * old / new - 0.5, 0, old - 1)
        before, share = centres.astype(int), centres % 1
        return np.stack([before, np.minimum(before + 1, old - 1)]), np.stack([1 - share, share])
    stops = -(-(pixels + 1) * old // new)
    window = starts + np.arange((stops - starts).max())[:, None]
    return np.minimum(window, stops - 1), (window < stops) / (stops - starts)


def _resized(
    graph: Graph, image: str, axis: int, indices: NDArray[Any], weights: NDArray[Any] | None
) -> str:
    """Resize along one axis, by a weighted sum or, with no weights, by the least value."""
    picks = [graph.take(image, row, axis) for row in indices]
    if weights is None:
        return graph.add("Min", *picks)
    along_axis = weights.reshape(*weights.shape, *[1] * (3 - axis))
    terms = zip(picks, map(graph.constant, along_axis), strict=True)
    return graph.add("Sum", *(graph.add("Mul", *term) for term in terms))


def _coloured(graph: Graph, image: str, plan: ImagePlan) -> str:
    if plan.camera_channels > plan.channels:
        return _resized(graph, image, 1, np.arange(3)[:, None], np.array(LUMA)[:, None])
    if plan.camera_channels < plan.channels:
        return graph.take(image, [0, 0, 0], axis=1)
    return graph.take(image, [2, 1, 0], axis=1) if plan.bgr else image


def _normalised(graph: Graph, image: str, plan: ImagePlan) -> str:
    if plan.inverse:
        image = graph.add("Reciprocal", image)
    if any(plan.mean):
        image = graph.add("Sub", image, graph.constant(np.reshape(plan.mean, (-1, 1, 1))))
    if set(plan.deviation) != {1}:
        image = graph.add("Div", image, graph.constant(np.reshape(plan.deviation, (-1, 1, 1))))
    return image
