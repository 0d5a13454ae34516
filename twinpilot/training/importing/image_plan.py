"""Works out, from the flags and a network's shapes, what has to be done to each of its images."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from twinpilot.policies.description import MOST_VALUES, Input
from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.standard_readings import DEPTH
from twinpilot.training.importing.graph import Graph
from twinpilot.training.importing.source import Options, Source

Reading = Literal["depth", "image"]

RESIZES = ("nearest", "bilinear", "area", "min")
CLEAR_M = 10.0  # what no return becomes, where no range is given
MOST_IMAGE_VALUES = MOST_VALUES // 4  # so that a file can hold four samples
_KEEPING_SPECIAL_VALUES = {
    *("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Flatten", "Slice"),
    *("Add", "Sub", "Mul", "Div", "Max", "Where"),
}
_DEPTH_FLAGS = ("--depth-range", "--depth-fill", "--inverse-depth")
_IMAGE_FLAGS = ("--camera", "--crop", "--resize", "--pixel-mean", "--pixel-std", "--frames")


@dataclass(frozen=True)
class ImagePlan:
    """The way from a camera's image to one frame of a network's input. Rows come before columns."""

    name: str
    reading: Reading
    camera_shape: tuple[int, ...]  # as in standard_readings
    size: tuple[int, ...]
    crop: tuple[range, range]
    resize: str | None = None
    channels: int = 1
    channels_first: bool = True
    range_m: tuple[float, ...] = (-math.inf, math.inf)
    fill_m: tuple[float, ...] = (0.0, 0.0, CLEAR_M)  # for a blank (NaN or 0), -Inf and +Inf
    skips_blanks: bool = False  # an area is blank only if all its pixels are
    inverse: bool = False
    bgr: bool = False
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    takes_bytes: bool = False  # the network was trained on whole numbers from 0 to 255

    @property
    def camera_channels(self) -> int:
        return math.prod(self.camera_shape[2:])

    @property
    def dtype(self) -> Literal["float32", "uint8"]:
        return "float32" if self.reading == DEPTH else "uint8"

    def in_words(self) -> str:
        size = f"{self.camera_shape[1]}x{self.camera_shape[0]}"
        if self.reading != DEPTH:
            colour = "grey" if self.camera_channels == 1 else "RGB"
            return f"'{self.name}' takes the camera's {colour} image of {size}, from 0 to 255."
        blank = "An area that is all NaN or 0" if self.skips_blanks else "NaN"
        fates = (
            f"{special} becomes {fill:g}" if math.isfinite(fill) else f"{special} is left to it"
            for special, fill in zip((blank, "-Inf", "+Inf"), self.fill_m, strict=True)
        )
        advice = "; if training clipped depth, give --depth-range" * math.isinf(self.range_m[1])
        return (
            f"'{self.name}' takes the camera's depth image of {size}, in metres. "
            f"{', '.join(fates)}{advice}."
        )


class _Layout(NamedTuple):
    size: tuple[int, ...]
    channels: int
    channels_first: bool
    frames_axis: int


def plan_images(source: Source, options: Options) -> list[ImagePlan]:
    """Plan each input that is an image, and note in the source which axis its frames are on."""
    readings = _readings(source, options)
    _check_flags(readings, source, options)
    plans = []
    for name, reading in readings.items():
        part = source.inputs[name]
        if (layout := _layout(part, reading, options.stacked)) is None:
            kind = "a depth image" if reading == DEPTH else "a grey or colour image"
            frames = f"{options.stacked} frames of " * (options.stacked > 1)
            raise InputError(
                f"--{reading}: '{name}' has shape {list(part.shape)}, which is not {frames}{kind}; "
                "if it holds several frames, give their number with --frames"
            )
        source.frames_axes[name] = layout.frames_axis
        plan = _plan(name, reading, layout, _takes_bytes(source, name), options)
        as_it_is = options.given().keys().isdisjoint((*_DEPTH_FLAGS, *_IMAGE_FLAGS, "--history"))
        plans.append(replace(plan, fill_m=_fill_left_by(source.graph, name)) if as_it_is else plan)
    return plans


def _fill_left_by(graph: Graph, name: str) -> tuple[float, ...]:
    """Return the default fill, but for the special values that the network sees to itself."""
    operators = graph.first_operators(name, _KEEPING_SPECIAL_VALUES)
    clips = not operators.isdisjoint({"Clip", "Min"})
    if operators.isdisjoint({"IsNaN", "Equal"}):
        return 0.0, 0.0, math.inf if clips else CLEAR_M
    if clips or not operators.isdisjoint({"IsInf", "Abs", "Less", "Greater"}):
        return math.nan, -math.inf, math.inf
    return math.nan, 0.0, CLEAR_M


def _takes_bytes(source: Source, name: str) -> bool:
    return bool(np.all(np.equal(source.spreads[name].high, 255)))


def _readings(source: Source, options: Options) -> dict[str, Reading]:
    """Return the reading for each input that a flag names, or that plainly is a depth image."""
    readings: dict[str, Reading] = {}
    part = source.inputs.get(DEPTH)
    plain = part and _layout(part, "depth", options.stacked) and not _takes_bytes(source, DEPTH)
    if options.depth is not None:
        readings[options.depth] = "depth"
    elif plain:
        readings[DEPTH] = "depth"
    if options.image is not None:
        if options.image == options.depth:
            raise InputError("--depth and --image name the same input")
        readings[options.image] = "image"
    for name in readings.keys() - source.inputs.keys():
        advice = suggest(name, source.inputs)
        raise InputError(f"--{readings[name]}: it has no input '{name}'; {advice}")
    return readings


def _check_flags(readings: dict[str, Reading], source: Source, options: Options) -> None:
    needs: dict[str, tuple[str, ...]] = dict.fromkeys(_IMAGE_FLAGS, ("depth", "image"))
    needs |= dict.fromkeys(_DEPTH_FLAGS, ("depth",)) | {"--bgr": ("image",)}
    for flag in options.given():
        if flag in needs and set(needs[flag]).isdisjoint(readings.values()):
            flags = " or ".join(f"--{each} NAME" for each in needs[flag])
            raise InputError(f"{flag} needs {flags}; its inputs are {', '.join(source.inputs)}")
    for flag, values in (("--pixel-mean", options.pixel_mean), ("--pixel-std", options.pixel_std)):
        if values.keys() - readings.keys() - ({""} if len(readings) == 1 else set()):
            raise InputError(f"{flag} takes NAME=X,... with NAME one of {', '.join(readings)}")


def _layout(part: Input, reading: Reading, frames: int) -> _Layout | None:
    """Find an input's rows, columns and channels. Frames have their own axis, or the channels'."""
    shape = part.shape
    if len(shape) == 2 and frames == 1:
        shape = (1, *shape)
    if len(shape) < 3 or shape[:-3] not in ((), (1,), (frames,)) or part.dtype != "float32":
        return None
    own_axis = shape[:-3] == (frames,)
    for first, axis, size in ((True, -3, shape[-2:]), (False, -1, shape[-3:-1])):
        channels = shape[axis] if own_axis else shape[axis] / frames
        if channels in ((1,) if reading == DEPTH else (1, 3)) and min(size) > 1:
            return _Layout(size, int(channels), first, 0 if own_axis else len(shape) + axis)
    return None


def _plan(
    name: str, reading: Reading, layout: _Layout, takes_bytes: bool, options: Options
) -> ImagePlan:
    camera_shape = _camera_shape(reading, layout, options)
    crop = _crop(camera_shape, options)
    _check_resize(name, reading, (len(crop[0]), len(crop[1])), layout.size, options.resize)
    if options.bgr and reading != DEPTH and layout.channels != 3:
        raise InputError(f"--bgr: '{name}' is grey")
    deviation = _per_channel("--pixel-std", options.pixel_std, name, layout.channels) or (1.0,)
    if 0 in deviation:
        raise InputError("--pixel-std cannot be 0")
    return ImagePlan(
        name,
        reading,
        camera_shape,
        layout.size,
        crop,
        options.resize,
        layout.channels,
        layout.channels_first,
        range_m=options.depth_range or ImagePlan.range_m,
        fill_m=_fill_m(options),
        skips_blanks=options.resize == "min" and not options.depth_fill,
        inverse=options.inverse_depth and reading == DEPTH,
        bgr=options.bgr and reading != DEPTH,
        mean=_per_channel("--pixel-mean", options.pixel_mean, name, layout.channels) or (0.0,),
        deviation=deviation,
        takes_bytes=takes_bytes,
    )


def _camera_shape(reading: Reading, layout: _Layout, options: Options) -> tuple[int, ...]:
    if options.crop and not options.camera:
        raise InputError("--crop needs --camera WIDTHxHEIGHT")
    width, height, *given = options.camera or layout.size[::-1]
    channels = () if reading == DEPTH else given or [layout.channels]
    if math.prod(shape := (height, width, *channels)) > MOST_IMAGE_VALUES:
        raise InputError(f"--camera: an image may hold at most {MOST_IMAGE_VALUES:,} values")
    return shape


def _crop(camera_shape: tuple[int, ...], options: Options) -> tuple[range, range]:
    rows, columns = camera_shape[:2]
    left, top, width, height = options.crop or (0, 0, columns, rows)
    if not (0 <= left < left + width <= columns and 0 <= top < top + height <= rows):
        raise InputError(f"--crop does not lie within the camera's image of {columns}x{rows}")
    return range(top, top + height), range(left, left + width)


def _check_resize(
    name: str, reading: Reading, old: tuple[int, ...], new: tuple[int, ...], method: str | None
) -> None:
    methods = RESIZES if reading == DEPTH else RESIZES[:-1]
    if method not in methods and (method is not None or old != new):
        raise InputError(
            f"'{name}' is {new[1]}x{new[0]} and is made from {old[1]}x{old[0]} pixels; "
            f"say how training did that with --resize {'|'.join(methods)}"
        )


def _fill_m(options: Options) -> tuple[float, ...]:
    near, far = options.depth_range or (0.0, CLEAR_M)
    fill_m = options.depth_fill or (near, near, far)
    if options.inverse_depth and min(near, *fill_m) <= 0:
        raise InputError("--inverse-depth needs --depth-range, and any --depth-fill, above 0")
    return fill_m


def _per_channel(
    flag: str, given: dict[str, tuple[float, ...]], name: str, channels: int
) -> tuple[float, ...]:
    values = given.get(name, given.get("", ()))
    if len(values) not in (0, 1, channels):
        raise InputError(f"{flag} has {len(values)} values, and '{name}' has {channels} channels")
    return values
