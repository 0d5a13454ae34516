"""Stores a camera's images without loss, in a form that compresses well, and each only once.

The reading `depth` is stored as `depth#7`, for the seventh image of its part, and `image` likewise.
It holds the bytes of each row's difference from the row above, sorted by their significance. Where
the same image comes again soon, as for the pilot after the gate, the reading is empty.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.journal import Entry
from twinpilot.runtime.standard_readings import (
    DEPTH,
    IMAGE,
    IMAGES,
    METRES_PER_MM,
    depth_in_metres,
    images_in,
)
from twinpilot.runtime.types import Instruction, Readings, Request, State

IMAGES_RECALLED = 16  # between processes, one stream may trail the other by some ticks
_FORMS = {(DEPTH, "float32", 2), (IMAGE, "uint8", 3)}
_WITH_A_STATE = State, Request, Instruction
_AGAIN = np.empty(0, np.uint8)

Pixels = NDArray[Any]


class ImagePacker:
    """Packs the entries of one part, in their order."""

    def __init__(self) -> None:
        self._recent: deque[tuple[str, Pixels]] = deque(maxlen=IMAGES_RECALLED)
        self._count = 0

    def packed(self, entry: Entry) -> Entry:
        return _converted(entry, images_in, self._pack)

    def _pack(self, name: str, pixels: Pixels) -> tuple[str, Pixels]:
        if (name, pixels.dtype.name, pixels.ndim) not in _FORMS or not pixels.size:
            return name, pixels
        for key, earlier in reversed(self._recent):
            if _is_same(pixels, earlier):
                return key, _AGAIN
        self._count += 1
        self._recent.append((key := f"{name}#{self._count}", pixels))
        return key, _planes_of(_whole_numbers(pixels) if name == DEPTH else pixels)


class ImageUnpacker:
    """Unpacks the entries of one part. One whose image was lost raises `KeyError`."""

    def __init__(self) -> None:
        self._recent: deque[tuple[str, Pixels]] = deque(maxlen=IMAGES_RECALLED)

    def unpacked(self, entry: Entry) -> Entry:
        return _converted(entry, _packed_in, self._unpack)

    def _unpack(self, key: str, planes: Pixels) -> tuple[str, Pixels]:
        name = key.partition("#")[0]
        if planes.size:
            numbers = _from_planes(planes)
            self._recent.append((key, _metres(numbers) if name == DEPTH else numbers))
        return name, dict(self._recent)[key]


def _packed_in(readings: Readings) -> list[str]:
    return [key for key in readings if "#" in key and key.partition("#")[0] in IMAGES]


def _converted(
    entry: Entry,
    names_in: Callable[[Readings], list[str]],
    convert: Callable[[str, Pixels], tuple[str, Pixels]],
) -> Entry:
    event = entry.event
    if not (isinstance(event, _WITH_A_STATE) and (names := names_in(event.readings))):
        return entry
    readings = dict(convert(*each) if each[0] in names else each for each in event.readings.items())
    return replace(entry, event=replace(event, readings=readings))


def _is_same(one: Pixels, other: Pixels) -> bool:
    """Compare the bits, since a NaN is not equal to itself. One row tells most images apart."""
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    middle = len(one) // 2
    return one[middle].tobytes() == other[middle].tobytes() and one.tobytes() == other.tobytes()


def _whole_numbers(depth_m: Pixels) -> Pixels:
    """Return the millimetres that a depth image was made of, or if it was not, its floats' bits."""
    with np.errstate(all="ignore"):
        millimetres = np.rint(np.fmax(depth_m, 0) / METRES_PER_MM).astype(np.uint16)
    return millimetres if _is_same(_metres(millimetres), depth_m) else depth_m.view(np.uint32)


def _metres(numbers: Pixels) -> Pixels:
    return numbers.view(np.float32) if numbers.itemsize == 4 else depth_in_metres(numbers)


def _planes_of(numbers: Pixels) -> Pixels:
    """Return one plane for each byte of a number, of what each row adds to the one above."""
    steps = numbers.astype(numbers.dtype.newbyteorder("<"), order="C")
    steps[1:] -= numbers[:-1]
    return np.moveaxis(steps[..., None].view(np.uint8), -1, 0)


def _from_planes(planes: Pixels) -> Pixels:
    steps = np.stack([*planes], axis=-1).view(f"<u{len(planes)}")[..., 0]
    return np.asarray(steps.cumsum(axis=0, dtype=steps.dtype))
