"""Reads a file of people's recorded tracks, and replays them as a world with no walls."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from twinpilot.files import read_text
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.types import FloatArray, Point
from twinpilot.sim.bullet.world import TALL_M, World

SUFFIXES = (".csv", ".tsv", ".txt")
LARGEST_FILE_BYTES = 32 * 1024 * 1024
MOST_ROWS, MOST_AT_ONCE = 500_000, 1000
FARTHEST_M, LARGEST_TIME = 10_000.0, 1e19
FASTEST_MEDIAN_MPS, LONGEST_MEDIAN_STEP_S = 15.0, 10.0

# The names that a header may give to the four columns, in the order of a file without one.
_SECONDS = ("time", "t", "timestamp", "seconds")
_COLUMNS = {
    "time or frame": (*_SECONDS, "frame", "frameid", "framenumber"),
    "person": ("person", "personid", "id", "pedestrian", "pedestrianid", "pedid", "trackid"),
    "x": ("x", "posx"),
    "y": ("y", "posy"),
}
_COMMENT = re.compile(r" *#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, like #REF!
_NOBODY = re.compile(r"|nan|n/?a|null|#n/a|#.*[!?]", re.IGNORECASE)
_ROW = "a row is time or frame, person, x and y, like 780,1,8.46,3.59"


def load_tracks(path: Path, frame_rate: float | None) -> FloatArray:
    """Read rows of seconds from the first, person, x and y, sorted by person and then by time."""
    too_large = f"it is larger than {LARGEST_FILE_BYTES >> 20} MiB; keep a part of it"
    lines = list(_split(read_text(path, LARGEST_FILE_BYTES, too_large), path))
    names = _header(lines[0][1]) if lines else []
    rows = _rows(lines[1:] if names else lines, names, path)
    same_person = np.diff(rows[:, 1]) == 0
    if not same_person.any():
        raise InputError(f"{path}: nobody in it has two rows; {_ROW}")
    in_seconds = any(name in _SECONDS for name in names) or (rows[:, 0] % 1).any()
    if frame_rate is None and not in_seconds:
        raise SettingError(
            "sim.world",
            f"{path} seems to count frames; set sim.frame_rate to their number a second, "
            "or to 1 if they are seconds",
        )
    rows[:, 0] = (rows[:, 0] - rows[:, 0].min()) / (frame_rate or 1.0)
    _check_units(np.diff(rows, axis=0)[same_person], path)
    return rows


def _check_units(steps: FloatArray, path: Path) -> None:
    """Refuse steps that no people take, as when a file is in pixels or in milliseconds."""
    if (step_s := np.median(steps[:, 0])) > LONGEST_MEDIAN_STEP_S:
        raise InputError(
            f"{path}: a person's rows are {step_s:.0f} s apart; "
            "set sim.frame_rate to how many of its units of time make a second"
        )
    speed_mps = np.median(np.hypot(steps[:, 2], steps[:, 3]) / steps[:, 0])
    if speed_mps > FASTEST_MEDIAN_MPS:
        raise InputError(
            f"{path}: its people move at {speed_mps:.0f} m/s; "
            "x and y should be in metres, and sim.frame_rate in frames a second"
        )


def _split(text: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells, leaving out comments and empty rows."""
    lines = text.splitlines()
    if len(lines) > MOST_ROWS:
        raise InputError(f"{path}: it has more than {MOST_ROWS:,} lines; keep a part of it")
    for number, line in enumerate(map(str.rstrip, lines), 1):
        separator = next((each for each in ";\t," if each in line), " ")
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}; {_ROW}") from None
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not _COMMENT.match(line):
            yield number, cells


def _header(cells: list[str]) -> list[str]:
    """Return a header's names without case, punctuation or the units s and m, if it is one."""
    if any(math.isfinite(_number(cell)) for cell in cells):
        return []
    return [re.sub(r"[ _(\[]+[sm][)\]]?$|[\W_]", "", cell.lower()) for cell in cells]


def _columns(names: list[str], path: Path) -> list[int]:
    """Find the four columns by the header's names. Without a header they come in order."""
    if not names:
        return list(range(len(_COLUMNS)))
    found = []
    for column, known in _COLUMNS.items():
        name = next((each for each in known if each in names), None)
        if name is None or names.count(name) > 1:
            raise InputError(
                f"{path}: its first row is taken for a header, and needs one column for {column}; "
                "name the columns time (in seconds) or frame, person, x and y (in metres)"
            )
        found.append(names.index(name))
    return found


def _rows(lines: list[tuple[int, list[str]]], names: list[str], path: Path) -> FloatArray:
    columns, width = _columns(names, path), len(names or _COLUMNS)
    people: dict[float | str, int] = {}
    places: dict[tuple[int, float], Point] = {}
    for number, cells in lines:
        try:
            if not max(columns) < len(cells) <= width:
                raise InputError(f"it has {len(cells)} columns, and not {width}")
            when, who, x, y = (cells[column] for column in columns)
            if _NOBODY.fullmatch(who):
                raise InputError("it names no person")
            key = _number(who) if math.isfinite(_number(who)) else who  # 1 and 1.0 are one person
            moment = people.setdefault(key, len(people)), _within(when, LARGEST_TIME)
            place = _within(x, FARTHEST_M), _within(y, FARTHEST_M)
            if places.setdefault(moment, place) != place:
                raise InputError(f"person {who:.20} is in two places at {when:.20}")
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}; {_ROW}") from None
    rows = [(when, person, *place) for (person, when), place in sorted(places.items())]
    return np.array(rows, np.float64).reshape(-1, 4)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _within(cell: str, largest: float) -> float:
    number = _number(cell)
    if math.isnan(number):
        raise InputError(f"{cell!r:.40} is not a number with a decimal point")
    if abs(number) > largest:
        raise InputError(f"{cell:.40} is farther than {largest:g} from zero")
    return number


WALK_IN_S = 3.0
APPEARS_BEYOND_M = 2.0
OFFSTAGE_M = 1e5  # where the rows of those who are absent are kept, out of any sensor's reach

BUSY_PERCENTILES, OUTSIDE_M, SHORTEST_SIDE_M = (5, 95), 1.0, 2.0
COMPANY, COMPANY_AFTER_S = 5, 3.0
CLEAR_START_M, CLEAR_START_S = 1.2, 1.5
CROSSING_S = 20.0
MOST_DRAWS = 500


class Recording:
    """People who follow their tracks in straight steps, heedless of the vehicle.

    Each walks in for `WALK_IN_S` at the velocity of their first step, and is gone after their last.
    """

    def __init__(self, rows: FloatArray, radius_m: float) -> None:
        self.radius_m, self.people = radius_m, int(rows[-1, 1]) + 1
        self._duration_s = float(rows[:, 0].max())
        low, high = np.percentile(rows[:, 2:], BUSY_PERCENTILES, axis=0)
        spare_m = np.maximum(SHORTEST_SIDE_M - (high - low), 0.0) / 2
        self._busy = np.array([low - spare_m, high + spare_m])
        same_person = np.diff(rows[:, 1]) == 0
        begins, ends = rows[:-1][same_person], rows[1:][same_person]
        first = np.diff(begins[:, 1], prepend=-1) > 0
        pace = (ends[first] - begins[first]) / (ends[first, :1] - begins[first, :1])
        ends = np.concatenate([begins[first], ends])
        begins = np.concatenate([begins[first] - WALK_IN_S * pace, begins])
        order = np.argsort(begins[:, 0], kind="stable")
        self._begins, self._ends = begins[order], ends[order]
        # The latest end so far never falls, so the steps under way can be found by bisection.
        self._begins_s = self._begins[:, 0].copy()
        self._ended_s = np.maximum.accumulate(self._ends[:, 0])
        over = np.searchsorted(np.sort(ends[:, 0]), self._begins_s, "right")
        self.most_at_once = int((np.arange(1, len(over) + 1) - over).max())
        if self.most_at_once > MOST_AT_ONCE:
            problem = (
                f"{self.most_at_once:,} people are there at once; the most is {MOST_AT_ONCE:,}"
            )
            raise SettingError("sim.world", problem)

    def at(self, time_s: float) -> FloatArray:
        """Return a row of time, person, x and y for everyone who is there."""
        span = slice(
            np.searchsorted(self._ended_s, time_s, "right"),
            np.searchsorted(self._begins_s, time_s, "right"),
        )
        under_way = self._ends[span, 0] > time_s
        begins, ends = self._begins[span][under_way], self._ends[span][under_way]
        share = (time_s - begins[:, :1]) / (ends[:, :1] - begins[:, :1])
        rows: FloatArray = begins + share * (ends - begins)
        return rows

    def crossing(self, rng: Generator, start: Point | None, goal: Point | None) -> World:
        """Draw a way across the busy area, at a moment with company and nobody at the start.

        If no draw has both, the best one is taken.
        """
        draws = []
        for _ in range(MOST_DRAWS):
            time_s = rng.uniform(0.0, max(self._duration_s - CROSSING_S, 0.0))
            ends, axis = rng.uniform(self._busy[0], self._busy[1], (2, 2)), rng.integers(2)
            ends[:, axis] = rng.permutation(self._busy[:, axis] + (-OUTSIDE_M, OUTSIDE_M))
            here, there = start or tuple(ends[0].tolist()), goal or tuple(ends[1].tolist())
            company = min(len(self.at(time_s + COMPANY_AFTER_S)), COMPANY)
            draws.append((self._is_clear(here, time_s), company, time_s, here, there))
            if draws[-1][:2] == (True, min(COMPANY, self.most_at_once)):
                break
        _, _, time_s, here, there = max(draws, key=lambda draw: draw[:2])
        pose = here[0], here[1], math.atan2(there[1] - here[1], there[0] - here[0])
        return World(np.empty((0, 5)), np.empty((0, 7)), pose, there, people=Replay(self, time_s))

    def _is_clear(self, place: Point, time_s: float) -> bool:
        soon = np.concatenate([self.at(time_s + each) for each in np.linspace(0, CLEAR_START_S, 7)])
        return bool((np.hypot(*(soon[:, 2:] - place[:2]).T) > CLEAR_START_M).all())


class Replay:
    """One episode of a recording. Whoever would appear by the vehicle is left out until clear."""

    def __init__(self, recording: Recording, begin_s: float) -> None:
        self._recording, self._begin_s = recording, begin_s
        self._shown = np.zeros(recording.people, bool)

    def __call__(self, time_s: float, vehicle: Point) -> FloatArray:
        """Return the people as rows of cylinders, always as many as are ever there at once."""
        recording = self._recording
        rows = recording.at(self._begin_s + time_s)
        people, away_m = rows[:, 1].astype(int), np.hypot(*(rows[:, 2:] - vehicle[:2]).T)
        self._shown[people] |= away_m > (APPEARS_BEYOND_M if time_s else CLEAR_START_M)
        places = rows[self._shown[people], 2:]
        absent = (OFFSTAGE_M, OFFSTAGE_M, recording.radius_m, 0.0, TALL_M)
        cylinders = np.tile(absent, (recording.most_at_once, 1))
        cylinders[: len(places), :2] = places
        return cylinders
