"""Adds wishes to the preferences in force, and refuses what is dangerous or contradictory."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import combinations

from twinpilot.missions.preferences.syntax import ALL, Quantities, Wishes, amount, read_back
from twinpilot.missions.quantities import find_measures
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Bound, Preference

MOST_PREFERENCES, MOST_CONDITIONS = 8, 4
_COMPARING = re.compile(r"\b(?:more|extra|increase|back|\w{3,}er)\b", re.IGNORECASE)
DANGER = "it asks for danger, and a preference can only make the vehicle more careful"


def kept_beside(wishes: Wishes, in_force: Sequence[Preference]) -> tuple[Preference, ...]:
    """Return those in force that the wishes neither withdraw nor replace."""
    gone, new = set(wishes.withdrawn), set(map(_subject, wishes.given))
    return tuple(
        each
        for each in in_force
        if gone.isdisjoint((ALL, each.bound.quantity)) and _subject(each) not in new
    )


def check_comparison(
    text: str, given: Sequence[Preference], in_force: Sequence[Preference]
) -> None:
    """Refuse "more room" if the usual bound, which it stands for, is looser than the present."""
    present = {_subject(each): each.bound for each in in_force}
    for each in given if _COMPARING.search(text) and not find_measures(text) else ():
        old = present.get(_subject(each))
        if old and (each.bound.value > old.value if old.is_upper else each.bound.value < old.value):
            raise InputError(f"{old.quantity} is bound at {old.value:g} already; give a number")


def check(given: Sequence[Preference], kept: Sequence[Preference], quantities: Quantities) -> None:
    """Raise `InputError` unless the new preferences may stand beside the others."""
    if len(given) + len(kept) > MOST_PREFERENCES:
        raise InputError(f"there may be {MOST_PREFERENCES} preferences; forget one first")
    for each in given:
        _check_alone(each, quantities)
    for first, second in combinations((*kept, *given), 2):
        if _contradict(first, second):
            told = (read_back(each, quantities) for each in (second, first))
            raise InputError("'{}' contradicts '{}'".format(*told))


def _subject(preference: Preference) -> object:
    return preference.bound.quantity, preference.bound.is_upper, frozenset(preference.when)


def _check_alone(preference: Preference, quantities: Quantities) -> None:
    bound = preference.bound
    quantity = quantities[bound.quantity]
    if len(preference.when) > MOST_CONDITIONS:
        raise InputError(f"a preference may have {MOST_CONDITIONS} conditions")
    if _exclude(preference.when, preference.when):
        raise InputError("its conditions can never all hold")
    if quantity.wanted == "condition":
        raise InputError(f"'{bound.quantity}' can only follow 'when'")
    if quantity.wanted == ("more" if bound.is_upper else "less"):
        raise InputError(DANGER)
    least, most = quantity.span
    if not least <= bound.value <= most:
        span = f"from {least:g} to {amount(most, quantity)}" if least < most else f"only {least:g}"
        raise InputError(f"a bound on {quantity.meaning or bound.quantity} may be {span} here")


def _contradict(first: Preference, second: Preference) -> bool:
    """Say whether no value keeps both, at some time when both apply."""
    if _subject(first) == _subject(second):
        return first.bound != second.bound
    return _exclude([first.bound], [second.bound]) and not _exclude(first.when, second.when)


def _exclude(some: Sequence[Bound], others: Sequence[Bound]) -> bool:
    """Say whether a bound among `some` and one among `others` leave no value between them."""
    return any(
        one.quantity == other.quantity
        and one.is_upper != other.is_upper
        and (one.value < other.value if one.is_upper else other.value < one.value)
        for one in some
        for other in others
    )
