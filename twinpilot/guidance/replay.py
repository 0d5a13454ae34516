"""Guidance from records: what verified plans did in the most similar situations of earlier runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BeforeValidator, Field

from twinpilot.guidance.quantities import quantities_of
from twinpilot.records.finding import naming, readable, records_of
from twinpilot.records.following import BEFORE_A_CRASH_S, PilotFollower
from twinpilot.records.reader import GAP, Record
from twinpilot.runtime.actions import ActionSpace, Continuous, Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.guidance import OPTIONS_KEY, Suggestion
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.settings import Count, Settings
from twinpilot.runtime.site_frame import goal_in_odometry
from twinpilot.runtime.types import NO_EPISODE, Action, Command, FloatArray, Situation, nanoseconds

MOST_ACTIONS = 16


class Case(NamedTuple):
    """A situation with its quantities, and the verified actions from there on, one for each tick.

    The readings are as sensed, like a request's. The goal is the pilot's, not the subgoal, so that
    a case keeps the detour that the planner found.
    """

    situation: Situation
    quantities: FloatArray
    actions: tuple[Action, ...]


class _Tick(NamedTuple):
    stamp_ns: int
    case: Case | None


def verified_cases(entries: Iterable[Entry], domain: Domain) -> list[Case]:
    """Find the ticks on which a safe, committed plan was in control and the gate passed it."""
    stretches: dict[tuple[int, int], list[_Tick]] = defaultdict(list)  # by episode and gaps before
    crashed, follower = set(), PilotFollower(domain)
    gaps, under_way = 0, NO_EPISODE
    measure = quantities_of(domain).measure
    for entry in entries:
        event, tick = entry.event, follower.follow(entry)
        if isinstance(event, Ending):
            under_way = NO_EPISODE
            if event.crashed:
                crashed.add((event.episode, gaps))
        elif event is GAP:  # which may hide a crash
            crashed.add((under_way, gaps))
            gaps += 1
        elif entry.stream == "pilot" and isinstance(event, Command):
            case = None
            if tick is not None and tick.verified:
                quantities = np.array(measure(follower.aimed(tick.known)), np.float64)
                case = Case(goal_in_odometry(tick.sensed), quantities, (event.action,))
            under_way = event.episode
            stretches[under_way, gaps].append(_Tick(event.stamp_ns, case))
    return [case for key, ticks in stretches.items() for case in _chained(ticks, key in crashed)]


def _chained(ticks: list[_Tick], crashed: bool) -> Iterator[Case]:
    """Yield the cases last first, so that each can take on the actions of the one after it."""
    trusted_until_ns = ticks[-1].stamp_ns - (nanoseconds(BEFORE_A_CRASH_S) if crashed else 0)
    actions: tuple[Action, ...] = ()
    for stamp_ns, case in reversed(ticks):
        if case is None or stamp_ns > trusted_until_ns:
            actions = ()
        else:
            actions = (case.actions + actions)[:MOST_ACTIONS]
            yield case._replace(actions=actions)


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


NEIGHBOURS = 16
REACH = 0.4  # the distance at which a case's vote has fallen to 1/e


class ReplaySettings(Settings):
    """The options of the `replay` source: which records to read, and how many cases to keep."""

    records: Annotated[
        tuple[Annotated[str, Field(min_length=1)], ...],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    ] = ()
    max_cases: Count = Field(default=MOST_CASES, ge=1, le=MOST_CASES)


class ReplayGuidance:
    """The nearest cases vote, each with a weight that falls with its distance.

    The confidence falls with distance and with disagreement. So a distant store has little to say,
    rather than something wrong.
    """

    def __init__(self, store: CaseStore, actions: ActionSpace) -> None:
        self._store, self._actions = store, actions

    def suggest(self, situation: Situation) -> Suggestion:
        cases, distances = self._store.neighbours(situation, NEIGHBOURS)
        taken = np.array([case.actions[0] for case in cases])
        votes = votes_at(distances)
        if isinstance(self._actions, Discrete):
            return _discrete_vote(taken, votes, self._actions)
        return _continuous_vote(taken, votes, self._actions)


def votes_at(distances: FloatArray) -> FloatArray:
    """Weigh cases by distance. The votes add up to 1 if all `NEIGHBOURS` are at distance 0."""
    votes: FloatArray = np.exp(-np.square(distances / REACH)) / NEIGHBOURS
    return votes


def _discrete_vote(taken: FloatArray, votes: FloatArray, actions: Discrete) -> Suggestion:
    """Suggest the action with most votes. Its share, times the best case's nearness, is confidence.

    Its lead over the runner-up would not do: where plans went left as often as they kept the lane,
    either is better than what a lost policy wants.
    """
    totals = np.bincount(taken[:, 0].astype(int), votes, len(actions.names))
    share = totals.max() / totals.sum() if totals.any() else 0.0
    return Suggestion(actions.pick(totals), min(float(share * votes.max() * NEIGHBOURS), 1.0))


def _continuous_vote(taken: FloatArray, votes: FloatArray, actions: Continuous) -> Suggestion:
    """Suggest the action that the others agree with most. A mean of left and right is neither."""
    half_ranges = np.maximum(np.subtract(actions.high, actions.low) / 2, 1e-9)
    apart = np.abs((taken[:, None] - taken) / half_ranges).max(axis=2)
    support = (1 - apart).clip(-1, 1) @ votes
    return Suggestion(actions.pick(taken[support.argmax()]), float(support.max().clip(0, 1)))


def build(domain: Domain, options: Mapping[str, Any]) -> ReplayGuidance:
    settings = ReplaySettings.model_validate(options)
    try:
        if not settings.records:
            raise InputError("name the records, or folders of them, that hold the cases")
        paths = [Path(name) for name in settings.records]
        store = CaseStore.from_records(paths, domain, settings.max_cases)
    except InputError as error:
        raise SettingError(f"{OPTIONS_KEY}.records", str(error)) from None
    return ReplayGuidance(store, domain.actions)
