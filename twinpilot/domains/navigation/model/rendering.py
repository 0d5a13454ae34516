"""Renders what a pinhole camera sees of upright prisms on flat ground, by a ray for each pixel.

A camera's axes are ahead, left and up, as a body's are. Pixels are counted from the top left.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compilable, compiled, inlined
from twinpilot.runtime.types import FloatArray

Depth = NDArray[np.float32]
Hits = NDArray[np.int32]
Vector = tuple[float, float, float]
Axes = tuple[Vector, Vector, Vector]
GROUND, SKY = -1, -2  # what a pixel may show beside prisms, which count from 0, cylinders first

BASELINE_M, NOISE_AT_M = 0.05, 2.0
SHADOW_PIXELS = 0.5


class Pinhole(NamedTuple):
    """Holds a camera's place and axes in the world, its intrinsics, and how deep it sees."""

    eye: Vector
    axes: Axes
    fx: float
    fy: float
    cx: float
    cy: float
    farthest_m: float


class _Prism(NamedTuple):
    """Holds a box, or with a radius a cylinder, as measured from the eye."""

    x: float
    y: float
    cos: float
    sin: float
    half_length_m: float
    half_width_m: float
    radius_m: float
    bottom_m: float
    top_m: float
    number: int


@compilable
def axes_of(roll: float, pitch: float, yaw: float) -> Axes:
    """Return where ahead, left and up point after those turns."""
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    cy, sy = math.cos(yaw), math.sin(yaw)
    return (
        (cy * cp, sy * cp, -sp),
        (cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, cp * sr),
        (cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr),
    )


@compilable
def along(axes: Axes, ahead: float, left: float, up: float) -> Vector:
    """Return in the world's frame a vector that is given along `axes`."""
    a, b, c = axes
    return (
        ahead * a[0] + left * b[0] + up * c[0],
        ahead * a[1] + left * b[1] + up * c[1],
        ahead * a[2] + left * b[2] + up * c[2],
    )


def mounted(
    place: Vector, attitude: Vector, mount: FloatArray, intrinsics: FloatArray, farthest_m: float
) -> Pinhole:
    """Return the camera on a body at `place`, whose roll, pitch and yaw are `attitude`."""
    body, (x, y, z, *turns) = axes_of(*attitude), mount.tolist()
    ahead, left, up = (along(body, *axis) for axis in axes_of(*turns))
    x, y, z = along(body, x, y, z)
    fx, fy, cx, cy = intrinsics.tolist()
    eye = place[0] + x, place[1] + y, place[2] + z
    return Pinhole(eye, (ahead, left, up), fx, fy, cx, cy, float(farthest_m))


@inlined
def _extent(prism: _Prism, toward: Vector) -> tuple[float, float]:
    """Return the least and the greatest product of a vector with the prism's points."""
    x, y, z = toward
    half = prism.radius_m * math.sqrt(x * x + y * y)
    half += prism.half_length_m * abs(x * prism.cos + y * prism.sin)
    half += prism.half_width_m * abs(y * prism.cos - x * prism.sin)
    middle, ends = x * prism.x + y * prism.y, (z * prism.bottom_m, z * prism.top_m)
    return middle - half + min(ends), middle + half + max(ends)


@compiled
def _within_reach(cylinders: FloatArray, boxes: FloatArray, camera: Pinhole) -> list[_Prism]:
    (x, y, z), near = camera.eye, []
    for number in range(len(cylinders) + len(boxes)):
        if number < len(cylinders):
            row = cylinders[number]
            shape = 1.0, 0.0, 0.0, 0.0, row[2]
        else:
            row = boxes[number - len(cylinders)]
            shape = math.cos(row[2]), math.sin(row[2]), abs(row[3]) / 2, abs(row[4]) / 2, 0.0
        prism = _Prism(row[0] - x, row[1] - y, *shape, row[-2] - z, row[-1] - z, number)
        nearest_m, farthest_m = _extent(prism, camera.axes[0])
        if nearest_m < camera.farthest_m and farthest_m > 0:
            near.append(prism)
    return near


@inlined
def _between(low: float, high: float, rate: float) -> tuple[float, float]:
    """Return the depths at which a ray enters and leaves the space between two planes."""
    inverse = 1 / (rate if rate else 1e-300)
    return min(low * inverse, high * inverse), max(low * inverse, high * inverse)


@inlined
def _depth_of_m(prism: _Prism, x: float, y: float, z: float) -> float:
    """Return the depth at which a ray meets a prism, which is endless if it does not."""
    if prism.radius_m > 0:
        level, toward = x * x + y * y + 1e-300, x * prism.x + y * prism.y
        inside = toward * toward - level * (prism.x**2 + prism.y**2 - prism.radius_m**2)
        if inside < 0:
            return math.inf
        enters, leaves = _between(toward - math.sqrt(inside), toward + math.sqrt(inside), level)
    else:
        cos, sin, long_m, wide_m = prism.cos, prism.sin, prism.half_length_m, prism.half_width_m
        ahead_m, left_m = prism.x * cos + prism.y * sin, prism.y * cos - prism.x * sin
        ends = _between(ahead_m - long_m, ahead_m + long_m, x * cos + y * sin)
        sides = _between(left_m - wide_m, left_m + wide_m, y * cos - x * sin)
        enters, leaves = max(ends[0], sides[0]), min(ends[1], sides[1])
    caps = _between(prism.bottom_m, prism.top_m, z)
    enters, leaves = max(enters, caps[0], 0.0), min(leaves, caps[1])
    return enters if enters <= leaves else math.inf


@compiled
def render(
    cylinders: FloatArray, boxes: FloatArray, camera: Pinhole, depth_m: Depth, hits: Hits
) -> None:
    """Write each pixel's depth along the camera's axis, and what it shows.

    A column's rays lie in one plane, so only the few prisms which that plane cuts are tried.
    """
    prisms, (rows, columns) = _within_reach(cylinders, boxes, camera), depth_m.shape
    rays, nearest_m, shown = np.empty((rows, 3)), np.empty(rows), np.empty(rows, np.int32)
    for column in range(columns):
        left = (camera.cx - column) / camera.fx
        for row in range(rows):
            ray = along(camera.axes, 1.0, left, (camera.cy - row) / camera.fy)
            rays[row, 0], rays[row, 1], rays[row, 2] = ray
            nearest_m[row] = -camera.eye[2] / ray[2] if ray[2] < 0 else math.inf
            shown[row] = GROUND
        across = along(camera.axes, -left, 1.0, 0.0)
        for prism in prisms:
            least, most = _extent(prism, across)
            for row in range(rows if least <= 0 <= most else 0):
                met_m = _depth_of_m(prism, rays[row, 0], rays[row, 1], rays[row, 2])
                if met_m < nearest_m[row]:
                    nearest_m[row], shown[row] = met_m, prism.number
        for row in range(rows):
            is_seen = nearest_m[row] < camera.farthest_m
            depth_m[row, column] = nearest_m[row] if is_seen else math.inf
            hits[row, column] = shown[row] if is_seen else SKY


@compiled
def add_stereo_errors(
    depth_m: Depth, fx: float, noise_m: float, dropout: float, rng: np.random.Generator
) -> None:
    """Give a true image the errors of a stereo pair, whose second lens is to the right.

    The noise is `noise_m` at 2 m, and grows with the square of the depth. Unless `dropout` is 0,
    that share of pixels is unknown, and so is what the second lens cannot see: the left edge, and
    a shadow to the left of each near thing.
    """
    for row in range(depth_m.shape[0]):
        hidden_from = math.inf
        for column in range(depth_m.shape[1] - 1, -1, -1):
            true_m = max(depth_m[row, column], 1e-3)
            second = column - BASELINE_M * fx / true_m
            is_shadow = not -SHADOW_PIXELS < second < hidden_from - SHADOW_PIXELS
            hidden_from = min(hidden_from, second)
            if dropout > 0 and (is_shadow or rng.random() < dropout):
                depth_m[row, column] = math.nan
            elif true_m < math.inf:
                error = noise_m * true_m / NOISE_AT_M**2 * rng.standard_normal()
                depth_m[row, column] = true_m / max(1 + error, 0.5)
