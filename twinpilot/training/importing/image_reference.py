"""Makes up camera images, and prepares them in NumPy, for the graph to be compared with."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import Input
from twinpilot.training.importing.image_plan import ImagePlan

LUMA = (0.299, 0.587, 0.114)  # of ITU-R BT.601, as in OpenCV and Pillow
SPECIAL_DEPTHS = (math.nan, -math.inf, math.inf, 0.0)
NEAREST_M, FARTHEST_M = 0.1, 40.0
THINGS = 9


def made_up_image(part: Input, random: np.random.Generator, *, plain: bool) -> NDArray[Any]:
    """Return boxes before a background. Depth has patches of each special value too.

    A `plain` image has no shading, noise or speckles, so it deflates to a few kilobytes.
    """
    is_depth, (rows, columns) = part.reading == "depth", part.shape[:2]
    if is_depth:
        shades = np.geomspace(FARTHEST_M, NEAREST_M, THINGS) * random.uniform(0.7, 1.4, THINGS)
    else:
        shades = random.uniform(0, 256, (THINGS, part.shape[2]))
    image = np.full(part.shape, shades[0], np.float32)
    for shade in (*shades[1:], *(SPECIAL_DEPTHS if is_depth else ())):
        top, left = random.integers((rows, columns))
        height, width = 1 + random.integers((rows // 2 + 1, columns // 3 + 1))
        image[top : top + height, left : left + width] = shade
    if not plain:
        shading = np.linspace(1, 0.5, rows).reshape(-1, *[1] * (image.ndim - 1))
        image *= shading * random.uniform(0.9, 1, part.shape)
        if is_depth:
            image.put(random.integers(image.size, size=image.size // 50), SPECIAL_DEPTHS)
    return image.astype(part.dtype)


def prepared(image: NDArray[Any], plan: ImagePlan) -> NDArray[Any]:
    """Return the normalised pixels as channels, height and width."""
    rows, columns = plan.crop
    pixels = np.atleast_3d(image)[rows.start : rows.stop, columns.start : columns.stop].astype(
        float
    )
    if plan.reading == "depth":
        pixels = _filled(pixels, plan)
    for size in plan.size:
        pixels = _with_rows(pixels, size, plan.resize).swapaxes(0, 1)
    if plan.skips_blanks:
        pixels = np.where(np.isinf(pixels), plan.fill_m[0], pixels)
    if plan.camera_channels > plan.channels:
        pixels = np.average(pixels, axis=2, weights=LUMA, keepdims=True)
    pixels = np.broadcast_to(pixels[..., ::-1] if plan.bgr else pixels, (*plan.size, plan.channels))
    pixels = ((1 / pixels if plan.inverse else pixels) - plan.mean) / plan.deviation
    return np.asarray(pixels).transpose(2, 0, 1)


def _filled(depth_m: NDArray[Any], plan: ImagePlan) -> NDArray[Any]:
    (near, far), (unknown, close, clear) = plan.range_m, plan.fill_m
    is_blank = np.isnan(depth_m) | ((depth_m == 0) & (not math.isnan(unknown)))
    fills = np.array([math.inf if plan.skips_blanks else unknown, close, clear])
    kinds = [is_blank, np.isneginf(depth_m), np.isposinf(depth_m)]
    return np.select(kinds, list(fills), depth_m.clip(near, far))


def _with_rows(pixels: NDArray[Any], count: int, method: str | None) -> NDArray[Any]:
    if count == len(pixels):
        return pixels
    return np.stack([_row(pixels, index, count, method) for index in range(count)])


def _row(pixels: NDArray[Any], index: int, count: int, method: str | None) -> Any:
    top, bottom = index * len(pixels) / count, (index + 1) * len(pixels) / count
    if method == "nearest":
        return pixels[int(top)]
    if method == "bilinear":
        above, share = divmod(max((top + bottom - 1) / 2, 0), 1)
        pair = pixels[int(above) : int(above) + 2]
        return pair[0] + share * (pair[-1] - pair[0])
    window = pixels[int(top) : math.ceil(bottom)]
    return window.min(axis=0) if method == "min" else window.mean(axis=0)
