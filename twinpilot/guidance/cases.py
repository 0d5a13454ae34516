"""A store of verified cases, searched by likeness of situation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.verified import Case, verified_cases
from twinpilot.records.finding import naming, readable, records_of
from twinpilot.records.reader import Record
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray, Situation

MOST_CASES = 20_000  # every search goes through all of them, in the tick
_HUGE = 1e6  # stands in for an infinite reading, such as a beam with no return


class CaseStore:
    """Verified cases, searched for those nearest to a situation.

    Distances are in units of the usual distance between two cases, so 1 is nothing alike. With more
    than `most` cases it keeps a random sample: always the same one, and a smaller sample is part of
    a larger.
    """

    def __init__(self, cases: Sequence[Case], domain: Domain, most: int = MOST_CASES) -> None:
        self._measure = quantities_of(domain).measure
        table = _finite([case.quantities for case in cases])
        spread = table.std(axis=0)
        varies = spread > 1e-9
        self._centre = table.mean(axis=0)
        self._scale = np.zeros_like(spread)
        self._scale[varies] = 1 / (spread[varies] * np.sqrt(2 * varies.sum()))
        kept = np.random.default_rng(0).permutation(len(cases))[:most]
        self.cases = [cases[index] for index in kept]
        self._points = self._placed(table[kept])
        self._squares = np.square(self._points).sum(axis=1)

    @classmethod
    def from_records(
        cls, paths: Sequence[Path], domain: Domain, most: int = MOST_CASES
    ) -> CaseStore:
        """Gather the cases of these records or folders, or raise `InputError`."""
        records = records_of(domain, paths)
        cases = [case for record in records for case in _cases_in(record, domain)]
        if not cases:
            raise InputError(
                f"there is no verified case in {', '.join(map(str, paths)):.300}; record a run "
                "in which the gate is on and plans are committed"
            )
        return cls(cases, domain, most)

    def nearest(self, situation: Situation, count: int) -> list[Case]:
        return self.neighbours(situation, count)[0]

    def neighbours(self, situation: Situation, count: int) -> tuple[list[Case], FloatArray]:
        """Return the nearest cases, nearest first, and their distances."""
        point = self._placed(_finite(self._measure(situation)))
        squares = self._squares - 2 * (self._points @ point)
        near = np.argpartition(squares, min(count, len(squares)) - 1)[:count]
        distances = np.linalg.norm(self._points[near] - point, axis=1).astype(np.float64)
        order = np.lexsort((near, distances))
        return [self.cases[index] for index in near[order]], distances[order]

    def neighbours_of(self, table: ArrayLike, count: int) -> tuple[NDArray[np.intp], FloatArray]:
        """For each row of quantities, return its neighbours' indices in `cases` and distances."""
        points = self._placed(_finite(table))
        squares = self._squares - 2 * (points @ self._points.T)
        near = np.argpartition(squares, min(count, len(self.cases)) - 1)[:, :count]
        distances = np.linalg.norm(self._points[near] - points[:, None], axis=2)
        order = np.argsort(distances, kind="stable")
        return np.take_along_axis(near, order, 1), np.take_along_axis(distances, order, 1)

    def _placed(self, quantities: FloatArray) -> NDArray[np.float32]:
        return np.asarray((quantities - self._centre) * self._scale, np.float32)


def _finite(values: ArrayLike) -> FloatArray:
    finite: FloatArray = np.nan_to_num(np.asarray(values, np.float64).clip(-_HUGE, _HUGE))
    return finite


def _cases_in(record: Record, domain: Domain) -> list[Case]:
    with naming(record):
        return verified_cases(readable(record), domain)
