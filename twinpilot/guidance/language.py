"""Guidance by a language model: the action word that it finds likeliest for the scene."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from twinpilot.guidance.slow import Outlook
from twinpilot.planners.protocols import IsStale, Proposer
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Futures, MotionModel, Moves, Timing
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY, Suggestion
from twinpilot.runtime.site_frame import goal_in_odometry
from twinpilot.runtime.types import Action, FloatArray, Request

STEPS = 4
MOVE_S = 1.0  # how long a word stands for its continuous action


class LanguageGuidance:
    """Suggests the likeliest word's action. Its lead in probability is the confidence."""

    slow = True

    def __init__(
        self,
        domain: Domain,
        options: Mapping[str, Any],
        *,
        load_proposer: Callable[[str], Proposer],
    ) -> None:
        for key in options:
            raise SettingError(
                f"{OPTIONS_KEY}.{key}", "unknown key; the model's settings go under planner"
            )
        self._domain, self._actions = domain, worded_actions(domain, SOURCE_KEY)
        self._proposer = load_proposer("lm")

    def look_ahead(self, request: Request, is_stale: IsStale) -> Outlook:
        domain, situation = self._domain, goal_in_odometry(request.situation)
        if not isinstance(domain.actions, Discrete):
            prior = self._proposer.prior(situation, 1, is_stale)
            ticks = max(round(MOVE_S / domain.period_s), 1)
            suggestions = [self._suggestion(prior.probabilities[0])] * ticks
        elif (model := domain.model) is None:
            prior = self._proposer.prior(situation, 1 + STEPS, is_stale)
            suggestions = [self._suggestion(row) for row in prior.probabilities[1:]]
        else:
            lead = np.array(request.lead, np.int64)
            future = model.advance(model.imagine(situation), lead).futures
            prior = self._proposer.prior(model.situation(future[0]), STEPS, is_stale)
            suggestions = list(self._passable(model, future, prior.probabilities))
        return Outlook(suggestions, prior.lm_queries)

    def _passable(
        self, model: MotionModel, future: Futures, rows: FloatArray
    ) -> Iterator[Suggestion]:
        """Choose each move among those that the envelope would pass where the ones before lead.

        The model is told no speeds but its own, so its favourite is often one that cannot be had.
        """
        envelope, timing = self._domain.envelope, Timing(0.0, self._domain.period_s)
        for row in rows:
            situation = model.situation(future[0])
            chances = row * [envelope.risk(situation, each, timing) == 0 for each in self._actions]
            if not chances.any():
                return
            yield (suggestion := self._suggestion(chances / chances.sum()))
            future = model.advance(future, np.array(suggestion.action, np.int64)).futures

    def _suggestion(self, probabilities: FloatArray) -> Suggestion:
        second, first = np.sort([0.0, *probabilities])[-2:]
        return Suggestion(self._actions[probabilities.argmax()], float(first - second))


build = LanguageGuidance


def worded_actions(domain: Domain, key: str) -> tuple[Action, ...]:
    """Return the action for each of the domain's words, or refuse the setting `key`."""
    if domain.wording is not None and isinstance(domain.actions, Discrete):
        return tuple((float(index),) for index in range(len(domain.actions.names)))
    if isinstance(domain.wording, Moves):
        return domain.wording.actions
    raise SettingError(key, "this domain has no wording for a language model")
