"""Guidance by rules in the scenario file. A condition is matched by a pattern, and never run."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from twinpilot.guidance.quantities import quantities_of
from twinpilot.runtime.actions import Continuous, Discrete
from twinpilot.runtime.domain import Domain, Moves
from twinpilot.runtime.errors import InputError, SettingError, suggest
from twinpilot.runtime.guidance import OPTIONS_KEY, Suggestion
from twinpilot.runtime.settings import Number, Settings
from twinpilot.runtime.types import Action, Situation

MOST_RULES, MOST_CONDITIONS = 100, 16
MOST_NAMES_LISTED = 20

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}
_CONDITION = re.compile(r"([^\s<=>]+)\s*(<=|>=|==|<|>)\s*([^\s<=>]+)")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")

Operand = Callable[[Sequence[float]], float]


class RuleSettings(Settings):
    """One rule: its conditions, its action, and how confident the suggestion is."""

    when: Any = ()
    do: Any = None
    confidence: Number = Field(default=1.0, ge=0, le=1)


class RulesSettings(Settings):
    """The options of the `rules` source."""

    rules: tuple[RuleSettings, ...] = Field(default=(), max_length=MOST_RULES)


class _Condition(NamedTuple):
    left: Operand
    compare: Callable[[float, float], bool]
    right: Operand

    def holds(self, values: Sequence[float]) -> bool:
        return self.compare(self.left(values), self.right(values))


class RuleGuidance:
    """The first rule whose conditions all hold gives the suggestion."""

    def __init__(self, domain: Domain, options: Mapping[str, Any]) -> None:
        rules = RulesSettings.model_validate(options).rules
        if not rules:
            raise SettingError(
                f"{OPTIONS_KEY}.rules",
                "give a list of rules, like [{when: [speed > 25], do: slower, confidence: 0.5}]",
            )
        names, self._measure = quantities_of(domain)
        self._rules: list[tuple[list[_Condition], Suggestion]] = []
        for number, rule in enumerate(rules, start=1):
            key = "when"
            try:
                conditions = _conditions(rule.when, names)
                key = "do"
                action = _action(rule.do, domain)
            except InputError as error:
                problem = f"in rule {number}, {error}"
                raise SettingError(f"{OPTIONS_KEY}.rules.{key}", problem) from None
            self._rules.append((conditions, Suggestion(action, rule.confidence)))

    def suggest(self, situation: Situation) -> Suggestion | None:
        values = np.asarray(self._measure(situation), np.float64).tolist()
        for conditions, suggestion in self._rules:
            if all(condition.holds(values) for condition in conditions):
                return suggestion
        return None


build = RuleGuidance


def _conditions(written: Any, names: Sequence[str]) -> list[_Condition]:
    texts = written if isinstance(written, list | tuple) else [written]
    if len(texts) > MOST_CONDITIONS:
        raise InputError(f"there may be at most {MOST_CONDITIONS} conditions")
    conditions = []
    for text in texts:
        if not (isinstance(text, str) and (parts := _CONDITION.fullmatch(text.strip()))):
            raise InputError(
                f"{text!r:.60} is not a condition; write a list like [{names[0]} < 2], "
                f"with one of {' '.join(_COMPARISONS)} in each"
            )
        left, right = (_operand(word, names) for word in (parts[1], parts[3]))
        conditions.append(_Condition(left, _COMPARISONS[parts[2]], right))
    return conditions


def _operand(word: str, names: Sequence[str]) -> Operand:
    if word in names:
        return operator.itemgetter(names.index(word))
    if _NUMBER.fullmatch(word):
        number = float(word)
        return lambda _: number
    hint = suggest(word, names)
    if hint.count(",") > MOST_NAMES_LISTED:  # a scan has a name for each beam
        hint = f"choose from {', '.join(names[:MOST_NAMES_LISTED])} and so on"
    raise InputError(f"{word!r:.60} is neither a quantity nor a number; {hint}")


def named_actions(domain: Domain) -> dict[str, Action]:
    """Return the actions that a rule can name: the discrete ones, or else a wording's moves."""
    actions, wording = domain.actions, domain.wording
    if isinstance(actions, Discrete):
        return {name: (float(index),) for index, name in enumerate(actions.names)}
    if wording is not None and isinstance(wording, Moves):
        return dict(zip(wording.words, wording.actions, strict=True))
    return {}


def _action(written: Any, domain: Domain) -> Action:
    actions, named = domain.actions, named_actions(domain)
    if str(written) in named:
        return named[str(written)]
    if isinstance(actions, Continuous) and not (named and isinstance(written, str)):
        return _values(written, actions)
    problem = "the action is missing" if written is None else f"{written!r:.60} is not an action"
    raise InputError(f"{problem}; {suggest(written, named)}")


def _values(written: Any, actions: Continuous) -> Action:
    values = written if isinstance(written, list | tuple) else [written]
    numbers = all(isinstance(each, int | float) and not isinstance(each, bool) for each in values)
    if not numbers or len(values) != len(actions.names):
        raise InputError(f"give one number for each of [{', '.join(actions.names)}], unquoted")
    for value, name, low, high in zip(
        values, actions.names, actions.low, actions.high, strict=True
    ):
        if not low <= value <= high:
            raise InputError(f"the value for '{name}' should lie from {low:g} to {high:g}")
    return tuple(map(float, values))
