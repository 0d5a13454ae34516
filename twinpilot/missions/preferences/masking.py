"""Replaces the areas, the numbers and a plug-in's quantities in a preference with letters."""

from __future__ import annotations

import re
from collections.abc import Iterator

from twinpilot.missions.preferences.line import LETTERS, TOPIC_OF
from twinpilot.missions.program import Names
from twinpilot.missions.quantities import find_bare_numbers, find_measures
from twinpilot.missions.reading.letters import Mention
from twinpilot.missions.reading.masking import UNITS, Masked, lettered
from twinpilot.missions.reading.places import find_places

_WITHOUT_ITS_UNIT = re.compile(
    r"(?:(?<=, )|(?<=and )|(?<=but ))[\w.-]+ (?:behind|from|for|if)\b", re.IGNORECASE
)


def mask(text: str, names: Names) -> Masked:
    """Give each different name and number a letter, or raise `InputError` if there are too many."""
    found, rest = list[Mention](), text

    def add(mentions: Iterator[Mention]) -> None:
        nonlocal rest
        for each in mentions:
            if "\0" not in rest[each.start : each.end]:
                found.append(each)
                rest = rest[: each.start] + "\0" * (each.end - each.start) + rest[each.end :]

    add(named_quantities(text, names))
    add(_bounds(rest, names, found) if found else _measures(text))
    add(_areas(rest, names))
    return lettered(text, found, LETTERS)


def named_quantities(text: str, names: Names) -> Iterator[Mention]:
    """Yield the quantities that plain words have no topic for, and any that is spelt in full."""
    for name, quantity in sorted(names.quantities.items(), key=lambda each: -len(each[0])):
        has_a_topic = name in TOPIC_OF and quantity.wanted != "either"
        if quantity.wanted == "condition" or (has_a_topic and "_" not in name):
            continue
        spelling = ("_" if has_a_topic else "[_ ]").join(map(re.escape, re.split("[_ ]", name)))
        for found in re.finditer(rf"(?<![\w']){spelling}(?!\w|\.\d)", text, re.IGNORECASE):
            yield Mention(*found.span(), "quantity", (name,))


def _measures(text: str) -> Iterator[Mention]:
    """Yield the numbers with units. In "2 s behind cars, 4 behind trucks" both have that unit."""
    measures = {each.start: each for each in find_measures(text)}
    found, like = list(measures.values()), None
    for number in find_bare_numbers(text):
        if (measure := measures.get(number.start)) and number.value:
            like = measure._replace(value=measure.value / number.value)
        elif like and _WITHOUT_ITS_UNIT.match(text, number.start):
            found.append(number._replace(kind=like.kind, value=number.value * like.value))
    for start, end, kind, value in found:
        yield Mention(start, end, kind, value, f"{{}} {UNITS[kind]}")


def _bounds(text: str, names: Names, quantities: list[Mention]) -> Iterator[Mention]:
    """Yield the numbers beside named quantities. A unit of theirs is part of the number."""
    named = [
        name for each in quantities if isinstance(each.meaning, tuple) for name in each.meaning
    ]
    units = "|".join(filter(None, (re.escape(names.quantities[name].unit) for name in named)))
    own = re.compile(rf" (?:{units or '(?!)'})(?![\w/])")
    measures = list(_measures(text))
    for start, end, kind, value in find_bare_numbers(text):
        if unit := own.match(text, end):
            yield Mention(start, unit.end(), kind, value)
        elif not any(each.start <= start < each.end for each in measures):
            yield Mention(start, end, kind, value)
    yield from measures


def _areas(text: str, names: Names) -> Iterator[Mention]:
    areas = [name[3:] for name in names.quantities if name.startswith("in ")]
    places = tuple(dict.fromkeys((*names.places, *areas)))
    yield from find_places(text, Names(places, aliases=names.aliases))
