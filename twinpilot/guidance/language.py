"""Guidance by a language model: the action word that it finds likeliest for the scene."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from twinpilot.guidance.slow import Outlook
from twinpilot.planners.protocols import IsStale, Proposer
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Moves
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY, Suggestion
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
        domain, situation = self._domain, request.situation
        if not isinstance(domain.actions, Discrete):
            prior = self._proposer.prior(situation, 1, is_stale)
            rows = np.repeat(prior.probabilities[:1], max(round(MOVE_S / domain.period_s), 1), 0)
        elif (model := domain.model) is None:
            prior = self._proposer.prior(situation, 1 + STEPS, is_stale)
            rows = prior.probabilities[1:]
        else:
            after_lead = model.advance(model.imagine(situation), np.array(request.lead, np.int64))
            prior = self._proposer.prior(model.situation(after_lead.futures[0]), STEPS, is_stale)
            rows = prior.probabilities
        return Outlook([self._suggestion(row) for row in rows], prior.lm_queries)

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
