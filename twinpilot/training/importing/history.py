"""Implements `--history` and `--frames`: the graph keeps what came earlier as state, to stack."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import Input, StatePair
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.source import Observation, Options, Source, Spread


def add_history(source: Source, options: Options) -> None:
    """Make the source take one frame of each input, where its network takes a stack of them."""
    if options.stacked == 1:
        return
    names = list(source.inputs if options.history > 1 else source.frames_axes)
    options = replace(options, history=options.stacked)
    for part in (source.inputs[name] for name in names):
        is_image = part.name in source.frames_axes
        axis = source.frames_axes[part.name] if is_image else _axis(part, options)
        width = part.shape[axis] // options.history
        terms = (width,) if is_image else options.history_terms or (width,)
        if sum(terms) != width:
            raise InputError(
                f"--history-terms adds up to {sum(terms)}, but a frame of '{part.name}' has {width}"
            )
        order = _order(terms, options)
        frame = part.model_copy(update={"shape": _resized(part.shape, axis, width), "names": ()})
        _stack_in_graph(source, frame, axis, order, options)
        _stack_in_reference(source, part.name, axis, terms, options)
        source.inputs[part.name] = frame
        newest = np.argsort(order)[-width:]
        source.spreads[part.name] = _narrowed(source.spreads[part.name], part.shape, newest, axis)
    what = "images" if options.frames > 1 else "observations"
    leading = "newest" if options.newest_first else "oldest"
    filler = "copies of the first" if options.repeat_first else "zeros"
    source.notes.append(
        f"It stacks {options.history} {what}, {leading} first; "
        f"after a reset the earlier ones are {filler}."
    )


def _axis(part: Input, options: Options) -> int:
    axes = [axis for axis, size in enumerate(part.shape) if size % options.history == 0]
    if options.history_axis is not None:
        axes = [axis for axis in axes if options.history_axis in (axis, axis - len(part.shape))]
    if not axes or part.dtype != "float32":
        raise InputError(
            f"--history: the {part.dtype} input '{part.name}' of shape {part.shape} "
            f"does not divide into {options.history} frames"
        )
    if len(axes) > 1:
        raise InputError(
            f"--history: '{part.name}' of shape {part.shape} could be stacked along any of the "
            f"axes {axes}; choose with --history-axis"
        )
    return axes[0]


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _order(terms: tuple[int, ...], options: Options) -> list[int]:
    """Return where each value of the network's input is in a window of frames, oldest first."""
    frames = range(options.history)[:: -1 if options.newest_first else 1]
    return [
        frame * sum(terms) + sum(terms[:term]) + index
        for term, size in enumerate(terms)
        for frame in frames
        for index in range(size)
    ]


def _stack_in_graph(
    source: Source, frame: Input, axis: int, order: list[int], options: Options
) -> None:
    graph, name, width = source.graph, frame.name, frame.shape[axis]
    inner = graph.detach(name)
    earlier = past = graph.fresh(f"{name}_history")
    if options.repeat_first:
        # `begun` and the history are both zero on the first call, and only then.
        begun, one = graph.fresh(f"{name}_begun"), graph.constant(1)
        source.state.append(StatePair(input=begun, output=graph.add("Max", begun, one), shape=(1,)))
        filler = graph.add("Mul", name, graph.add("Sub", one, begun))
        copies = graph.add("Concat", *[filler] * (options.history - 1), axis=axis + 1)
        earlier = graph.add("Add", past, copies)
    window = graph.add("Concat", earlier, name, axis=axis + 1)
    stacked = window if order == sorted(order) else graph.take(window, order, axis + 1)
    graph.add("Identity", stacked, out=inner)
    kept = graph.take(window, range(width, len(order)), axis + 1)
    shape = (1, *_resized(frame.shape, axis, len(order) - width))
    source.state.append(StatePair(input=past, output=kept, shape=shape))


def _stack_in_reference(
    source: Source, name: str, axis: int, terms: tuple[int, ...], options: Options
) -> None:
    inner = source.reference
    frames: deque[NDArray[Any]] = deque(maxlen=options.history)

    def reference(observation: Observation, first: bool) -> NDArray[Any]:
        frame = observation[name]
        if first:
            frames.extend([frame if options.repeat_first else 0 * frame] * options.history)
        frames.append(frame)
        ordered = reversed(frames) if options.newest_first else frames
        split = [np.split(each, np.cumsum(terms)[:-1], axis) for each in ordered]
        pieces = [piece for term in zip(*split, strict=True) for piece in term]
        return inner(observation | {name: np.concatenate(pieces, axis)}, first)

    source.reference = reference


def _narrowed(spread: Spread, shape: tuple[int, ...], indices: NDArray[Any], axis: int) -> Spread:
    mean, deviation, low, high = (
        np.broadcast_to(values, shape).take(indices, axis)
        for values in (spread.mean, spread.deviation, spread.low, spread.high)
    )
    return replace(spread, mean=mean, deviation=deviation, low=low, high=high)
