"""Guidance from records: what verified plans did in the most similar situations of earlier runs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from twinpilot.guidance.cases import MOST_CASES, CaseStore
from twinpilot.runtime.actions import ActionSpace, Continuous, Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.guidance import OPTIONS_KEY, Suggestion
from twinpilot.runtime.settings import Count, Settings
from twinpilot.runtime.types import FloatArray, Situation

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

    The confidence is the share of a full, unanimous vote that is left. So a thin or distant store
    has little to say, rather than something wrong.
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
    """Suggest the action with most votes, with its lead over the runner-up as confidence."""
    totals = np.bincount(taken[:, 0].astype(int), votes, len(actions.names) + 1)
    second, first = np.sort(totals)[-2:]
    return Suggestion(actions.pick(totals), min(float(first - second), 1.0))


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
