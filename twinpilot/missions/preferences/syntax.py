"""The strict syntax of preferences, and their read-back.

prefer time_gap >= 2 s
prefer speed <= 0.5 when room_people < 2 and in yard
forget time_gap
forget preferences
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from twinpilot.runtime.errors import InputError, suggest
from twinpilot.runtime.foresight import Quantity
from twinpilot.runtime.types import Bound, Preference

Quantities = Mapping[str, Quantity]

ALL = "preferences"
EXAMPLE = "prefer QUANTITY >= 2 when QUANTITY < 10"
MOST_NAMES_LISTED = 20
_BOUND = re.compile(r"([^<>=]+?) ?([<>])=? ?([-+]?(?:\d+\.?\d*|\.\d+)) ?(\S*)")
_STRICT = frozenset("<>_")  # no plain word has these
_CLAUSE = re.compile(r"(?:^|(?<=[;\n]))\s*(prefer|forget) ([^;{}\n]+)(?:[;\n]|$)", re.IGNORECASE)


class Wishes(NamedTuple):
    """Holds the preferences that words give, and the quantities whose preferences they withdraw."""

    given: tuple[Preference, ...] = ()
    withdrawn: tuple[str, ...] = ()


def parted(text: str, quantities: Quantities) -> tuple[Wishes, str]:
    """Take the strict clauses on preferences out of a text. A wrong one raises `InputError`."""
    given, withdrawn = list[Preference](), list[str]()

    def take(clause: re.Match[str]) -> str:
        verb, rest = clause[1].lower(), " ".join(clause[2].split())
        name = _named(rest, quantities)
        if verb == "forget" and (name or rest.lower() == ALL):
            withdrawn.append(name or ALL)
            given[:] = [each for each in given if name and each.bound.quantity != name]
        elif verb == "prefer" and (
            _named(rest.partition(" when ")[0], quantities) or _STRICT & {*rest}
        ):
            given.append(_preference(rest, quantities))
        else:
            return clause[0]
        return ""

    rest = _CLAUSE.sub(take, text).strip("; \n")
    return Wishes(tuple(given), tuple(withdrawn)), rest


def usual(name: str, quantities: Quantities) -> Bound:
    """Return the bound on a quantity for words that give no number."""
    quantity = quantities[name]
    if quantity.wanted == "condition":
        return Bound(name, False, 1.0)
    if math.isnan(quantity.usual):
        raise InputError(f"give {name} a bound, like {name} <= 2")
    return Bound(name, quantity.wanted == "less", quantity.usual)


def spelt(preference: Preference) -> str:
    """Write a preference in the strict syntax."""
    conditions = " and ".join(map(_spelt, preference.when))
    return f"prefer {_spelt(preference.bound)}" + f" when {conditions}" * bool(conditions)


def read_back(preference: Preference, quantities: Quantities) -> str:
    """Put a preference into words, with no capital and no full stop."""
    bound = preference.bound
    told = quantities[bound.quantity].saying or f"keep {_told(bound, quantities, 'at')}"
    conditions = " and ".join(_condition(each, quantities) for each in preference.when)
    return f"{told} when {conditions}" if conditions else told


def amount(value: float, quantity: Quantity) -> str:
    return f"{value:.3g} {quantity.unit}".strip()


def _condition(bound: Bound, quantities: Quantities) -> str:
    is_a_place = quantities[bound.quantity].wanted == "condition"
    return bound.quantity if is_a_place else _told(bound, quantities, "is")


def _told(bound: Bound, quantities: Quantities, verb: str) -> str:
    quantity, side = quantities[bound.quantity], "less" if bound.is_upper else "more"
    return f"{quantity.meaning or bound.quantity} {verb} {amount(bound.value, quantity)} or {side}"


def _spelt(bound: Bound) -> str:
    if bound.quantity.startswith("in "):
        return bound.quantity
    return f"{bound.quantity} {'<=' if bound.is_upper else '>='} {bound.value:g}"


def _named(words: str, quantities: Quantities) -> str:
    return next((name for name in quantities if name.casefold() == words.casefold()), "")


def _preference(words: str, quantities: Quantities) -> Preference:
    first, _, conditions = words.partition(" when ")
    whole = _named(conditions, quantities)  # since an area's name may have an "and" in it
    when = [whole] if whole else filter(None, conditions.split(" and "))
    return Preference(_bound(first, quantities), tuple(_bound(each, quantities) for each in when))


def _bound(words: str, quantities: Quantities) -> Bound:
    if name := _named(words, quantities):
        return usual(name, quantities)
    parts = _BOUND.fullmatch(words)
    if parts is None and re.search("[<>=]", words):
        raise InputError(f"'{words:.60}' is no bound; write it like '{EXAMPLE}'")
    said = parts[1] if parts else words
    if not (parts and (name := _named(said, quantities))):
        listed = [*quantities][:MOST_NAMES_LISTED]
        hint = suggest(said, listed) if listed else "this domain takes no preferences"
        raise InputError(f"'{said:.60}' is no quantity; {hint}")
    if quantities[name].wanted == "condition":
        raise InputError(f"'{name}' takes no bound")
    if not math.isfinite(float(parts[3])):
        raise InputError(f"the bound on {name} is too large")
    if parts[4] not in ("", quantities[name].unit):
        raise InputError(f"give {name} in {quantities[name].unit or 'a bare number'}")
    return Bound(name, parts[2] == "<", float(parts[3]))
