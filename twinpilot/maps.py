"""Reads a ROS map by nav2's rules: from a YAML file and its image, or from an OccupancyGrid."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.types import FloatArray
from twinpilot.yaml_text import read_yaml

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
UNEXPLORED_GREY = 205
MOST_CELLS, MOST_EDGE_POINTS = 16_000_000, 4_000_000
FARTHEST_M = 1e6
FINEST_M, COARSEST_M = 0.001, 10.0
_MODES = ("trinary", "scale", "raw")
_FORMATS = ("PPM", "PNG", "BMP", "JPEG", "TIFF", "GIF")
_EXAMPLES = {
    "image": "map.pgm",
    "resolution": "0.05",
    "origin": "[0.0, 0.0, 0.0]",
    "negate": "0",
    "occupied_thresh": "0.65",
    "free_thresh": "0.196",
}


class SiteMap(NamedTuple):
    """An occupancy grid of a site, with row 0 at the bottom.

    `cells[row, column]` is 0 (free) to 100 (occupied), or -1 (unknown). `origin` is the x, y and
    yaw of the outer corner of cell [0, 0]. `unexplored` marks the cells that the map's saver did
    not know, whatever the thresholds make of them.
    """

    cells: NDArray[np.int8]
    resolution_m: float
    origin: tuple[float, float, float]
    unexplored: NDArray[np.bool_] | bool = False

    @property
    def explored(self) -> NDArray[np.int8]:
        """These are the cells to drive by, with every unexplored one unknown."""
        return np.where(self.unexplored, np.int8(UNKNOWN), self.cells)

    def placed(self, columns: Any, rows: Any) -> FloatArray:
        """Return x and y for places that are counted in cells from the origin."""
        x, y, yaw = self.origin
        cos, sin = self.resolution_m * math.cos(yaw), self.resolution_m * math.sin(yaw)
        return np.column_stack([x + cos * columns - sin * rows, y + sin * columns + cos * rows])

    def cell_of(self, x: float, y: float) -> tuple[int, int]:
        """Return the row and column that a place is in, which may be off the map."""
        x, y, yaw = x - self.origin[0], y - self.origin[1], self.origin[2]
        along, across = x * math.cos(yaw) + y * math.sin(yaw), y * math.cos(yaw) - x * math.sin(yaw)
        return math.floor(across / self.resolution_m), math.floor(along / self.resolution_m)

    def is_occupied(self, x: float, y: float) -> bool:
        (row, column), (rows, columns) = self.cell_of(x, y), self.cells.shape
        return 0 <= row < rows and 0 <= column < columns and self.cells[row, column] == OCCUPIED

    def edges(self, solid: NDArray[np.bool_], spacing_m: float, inset_m: float = 0.0) -> FloatArray:
        """Return points along the sides between `solid` cells and others, `inset_m` into the solid.

        `solid` begins at the origin. Its own border is no edge.
        """
        count = math.ceil(self.resolution_m / spacing_m - 1e-6)
        along, inset = (np.arange(count) + 0.5) / count, inset_m / self.resolution_m
        changes = [solid[:, 1:] != solid[:, :-1], solid[1:] != solid[:-1]]
        if count * sum(map(np.count_nonzero, changes)) > MOST_EDGE_POINTS:
            raise InputError(f"its edges come to more than {MOST_EDGE_POINTS:,} points; crop it")
        points = []
        for is_level, changed in enumerate(changes):
            rows, columns = np.divmod(np.flatnonzero(changed), max(changed.shape[1], 1))
            lines, firsts = (rows, columns) if is_level else (columns, rows)
            lines = np.repeat(lines + np.where(solid[rows, columns], 1 - inset, 1 + inset), count)
            places = (firsts[:, None] + along).ravel()
            points.append(self.placed(places, lines) if is_level else self.placed(lines, places))
        return np.concatenate(points)


NO_MAP = SiteMap(np.empty((0, 0), np.int8), 1.0, (0.0, 0.0, 0.0))


def map_in(grid: Any) -> SiteMap:
    """Read a `nav_msgs/OccupancyGrid`, or raise `InputError`. It may have no cells at all."""
    info, position, turn = grid.info, grid.info.origin.position, grid.info.origin.orientation
    size = f"{info.width} by {info.height} cells"
    if info.width * info.height > MOST_CELLS:
        raise InputError(f"its {size} are more than {MOST_CELLS:,}; crop it, or make it coarser")
    if info.width * info.height != len(grid.data):
        raise InputError(f"it has {len(grid.data)} values for {size}")
    if not len(grid.data):
        return NO_MAP
    if not FINEST_M <= info.resolution <= COARSEST_M:
        raise InputError(f"its resolution is {info.resolution:g}, and should be 0.001 to 10 m")
    yaw = math.remainder(2 * math.atan2(turn.z, turn.w), math.tau)
    if not (abs(position.x) <= FARTHEST_M and abs(position.y) <= FARTHEST_M and math.isfinite(yaw)):
        raise InputError(f"its origin should be a pose within {FARTHEST_M:,.0f} m of zero")
    cells = np.asarray(grid.data, np.int8).reshape(info.height, info.width)
    return SiteMap(cells, float(info.resolution), (float(position.x), float(position.y), yaw))


def load_map(path: Path, note: Callable[[str], None]) -> SiteMap:
    """Read the map whose YAML file is `path`, and pass any warning to `note`."""
    fields = _read_fields(path, note)
    resolution_m = _number(path, "resolution", fields["resolution"])
    if not FINEST_M <= resolution_m <= COARSEST_M:
        raise _wrong(path, "resolution", "should be from 0.001 to 10 metres a pixel")
    origin, cell_of_grey = _origin(path, fields["origin"]), _cell_of_grey(path, fields)
    grey, opaque = _read_image(path, _find_image(path, fields["image"], note))
    cells = cell_of_grey[grey]
    if _mode(path, fields) != "raw":
        cells[~opaque] = UNKNOWN
    # Humble's saver writes a free_thresh by which its own grey for unknown is free.
    saved = _mode(path, fields) == "trinary" and (grey[cells == FREE] > UNEXPLORED_GREY).any()
    unexplored = (grey == UNEXPLORED_GREY) & saved
    return SiteMap(np.ascontiguousarray(cells[::-1]), resolution_m, origin, unexplored[::-1])


def image_of(path: Path) -> Path | None:
    """Return the picture that a map would be read from, or None if `path` is no map."""
    try:
        return _find_image(path, _read_fields(path, lambda _: None)["image"], lambda _: None)
    except InputError:
        return None


def _wrong(path: Path, key: str, problem: str) -> InputError:
    return InputError(f"{path}: {key}: {problem}, as in '{key}: {_EXAMPLES[key]}'")


def _read_fields(path: Path, note: Callable[[str], None]) -> dict[str, Any]:
    if path.suffix.lower() in (".pgm", ".png", ".bmp"):
        raise InputError(f"{path}: this is a map's image; give the YAML file that names it")
    fields = read_yaml(path)
    if not isinstance(fields, dict):
        raise InputError(f"{path}: a map's YAML should have the keys {', '.join(_EXAMPLES)}")
    fields = {key: value for key, value in fields.items() if value is not None}
    others = fields.keys() - _EXAMPLES.keys() - {"mode"}  # map savers add keys of their own
    for key in [each for each in (*_EXAMPLES, "mode") if each not in fields]:
        mistyped = get_close_matches(key, others, n=1, cutoff=0.7)
        if key != "mode":
            fix = f"correct '{mistyped[0]}'" if mistyped else "add it"
            raise _wrong(path, key, f"is missing; {fix}")
        if mistyped:
            note(f"{path}: {mistyped[0]}: ignored, as ROS ignores it; did you mean 'mode'?")
    return fields


def _number(path: Path, key: str, value: Any) -> float:
    try:
        number = float(value)  # ROS takes a number in quotes too
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number):
        raise _wrong(path, key, f"{value!r:.40} should be a number")
    return number


def _threshold(path: Path, key: str, value: Any) -> float:
    """Read a number from 0 to 1. ROS takes any, so that a percentage gives a map with no walls."""
    if not 0 <= (threshold := _number(path, key, value)) <= 1:
        raise _wrong(path, key, "should be from 0 to 1")
    return threshold


def _origin(path: Path, value: Any) -> tuple[float, float, float]:
    if not isinstance(value, list) or len(value) != 3:
        raise _wrong(path, "origin", "should be three numbers, x, y and yaw")
    x, y, yaw = (_number(path, "origin", each) for each in value)
    if max(abs(x), abs(y)) > FARTHEST_M:
        raise _wrong(path, "origin", f"should be within {FARTHEST_M:,.0f} m of zero")
    return x, y, yaw


def _mode(path: Path, fields: dict[str, Any]) -> str:
    mode = str(fields.get("mode", "trinary")).lower()
    if mode not in _MODES:
        raise InputError(f"{path}: mode: there is no mode {mode!r:.40}; {suggest(mode, _MODES)}")
    return mode


def _negated(path: Path, value: Any) -> bool:
    word = str(value).lower()
    if word in ("true", "false"):
        return word == "true"
    try:
        return int(word.removesuffix(".0")) != 0
    except ValueError:
        raise _wrong(path, "negate", "should be 0, 1, true or false") from None


def _cell_of_grey(path: Path, fields: dict[str, Any]) -> NDArray[np.int8]:
    """Return a table of the cell's value for each of the 256 greys."""
    mode, negated, grey = _mode(path, fields), _negated(path, fields["negate"]), np.arange(256)
    if mode == "raw":
        return np.where(grey <= OCCUPIED, grey, UNKNOWN).astype(np.int8)
    free, occupied = (
        _threshold(path, key, fields[key]) for key in ("free_thresh", "occupied_thresh")
    )
    occupancy = grey / 255 if negated else 1 - grey / 255
    cells = np.full(256, float(UNKNOWN))
    if mode == "scale" and occupied > free:
        cells = np.floor(100 * (occupancy.clip(free, occupied) - free) / (occupied - free) + 0.5)
    cells[occupancy >= occupied] = OCCUPIED
    cells[occupancy <= free] = FREE
    return cells.astype(np.int8)


def _find_image(path: Path, name: Any, note: Callable[[str], None]) -> Path:
    if not isinstance(name, str) or not name.strip():
        raise _wrong(path, "image", "should name the map's picture")
    # Map savers write the absolute path, which is dead once the map is on another computer.
    written = PureWindowsPath(name)
    image, beside = path.parent / os.path.expanduser(name), path.parent / written.name
    try:
        if image.is_file():
            return image
        if written.anchor and beside.is_file():
            note(f"{path}: image: there is no {name}; using {beside}")
            return beside
    except OSError as error:
        raise InputError(f"{path}: image: {error.strerror}; name a file beside the YAML") from None
    raise InputError(f"{path}: image: there is no file {image}; put it there, or correct the name")


def _read_image(path: Path, file: Path) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return each pixel's grey, and whether it is opaque."""
    too_large = f"has more than {MOST_CELLS:,} pixels; crop it, or use a coarser resolution"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's own, of sizes that are refused here anyway
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height <= MOST_CELLS:
                    return _pixels(image)
        problem = too_large
    except Image.DecompressionBombError:
        problem = too_large
    except PermissionError:
        problem = "may not be read; change its permissions"
    except (OSError, ValueError, SyntaxError, EOFError):
        problem = "is damaged or not a picture; save it again as PGM or PNG"
    raise InputError(f"{path}: image: {file} {problem}")


def _pixels(image: Image.Image) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip rather than scale
        grey = ((np.asarray(image, np.int32).clip(0, 65535) + 128) // 257).astype(np.uint8)
        return grey, np.ones(grey.shape, bool)
    colours = image.convert("RGBA")
    return np.asarray(colours.convert("L")), np.asarray(colours.getchannel("A")) == 255
