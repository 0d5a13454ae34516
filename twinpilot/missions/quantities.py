"""Finds speeds, times, heights, counts and headings in a text, in figures or in words."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
COMPASS_DEG = {
    "north": 0.0, "northeast": 45.0, "east": 90.0, "southeast": 135.0,
    "south": 180.0, "southwest": 225.0, "west": 270.0, "northwest": 315.0,
}  # fmt: skip

_PER = r"(?:\s*/\s*|[ -](?:per|an?|each|every)[ -])"
_SECOND, _HOUR = rf"{_PER}s(?:ec(?:ond)?)?", rf"{_PER}h(?:r|our)?"
_METRES = r"m(?:et(?:er|re)s?)?"
# Each unit's spellings, with the kind of quantity that it measures and its size in SI units.
_UNITS = {
    rf"{_METRES}{_SECOND}|mps|ms-1|m s-1": ("speed", 1.0),
    rf"(?:kms?|k'?s?|kilo{_METRES}|[ck]licks){_HOUR}|km?ph|kmh|k'?s|[ck]licks": ("speed", 1 / 3.6),
    rf"(?:mi|miles?){_HOUR}|mph": ("speed", 0.44704),
    r"knots?|kts?|kn": ("speed", 1852 / 3600),
    rf"(?:ft|feet|foot){_SECOND}": ("speed", 0.3048),
    rf"c(?:enti)?{_METRES}{_SECOND}": ("speed", 0.01),
    r"s|secs?|seconds?": ("time", 1.0),
    r"mins?|minutes?": ("time", 60.0),
    r"hrs?|hours?": ("time", 3600.0),
    _METRES: ("height", 1.0),
    r"ft|feet|foot": ("height", 0.3048),
    r"deg|degs|degrees?|\xb0": ("heading", 1.0),
    r"x|times": ("count", 1.0),
}
# Preferences know these besides. In a mission they would only be taken for heights.
_FINE_UNITS = {
    rf"{_METRES}{_SECOND}(?:\^?2| squared|{_SECOND})|ms\^?-2|mps2": ("acceleration", 1.0),
    rf"cms?|centi{_METRES}": ("height", 0.01),
    rf"mm|milli{_METRES}": ("height", 0.001),
    r"inch(?:es)?": ("height", 0.0254),
    r"yards?|yds?": ("height", 0.9144),
} | _UNITS

_DIGIT = f"(?:{'|'.join(_SMALL.split()[:10])})"
_TENS_AND_ONES = rf"(?:{_TENS.replace(' ', '|')})(?:[ -]{_DIGIT})?"
_BELOW_100 = rf"(?:{_TENS_AND_ONES}|{_SMALL.replace(' ', '|')})"
_WHOLE = rf"(?:(?:(?:a|{_DIGIT}) )?hundred(?: (?:and )?{_BELOW_100})?|{_BELOW_100})"
_NUMBER = (
    r"(?:(?<!\S)-)?(?:\d+[.,]\d+|(?<![\w.])\.\d+|\d+/[1-9]\d*|\d+(?: and a half)?)"
    rf"|(?:{_WHOLE} )?point(?: {_DIGIT})+|{_WHOLE}(?: and a half)?"
    r"|(?:a )?(?:half|quarter)(?: of)?(?: an?)?|an?(?= (?:full |whole )?(?:met|foot|min|hour))"
    r"|another(?= min)"
)
_LOOSE_NUMBER = r"a couple(?: of)?|an?(?= (?:good |clear |full |whole )?(?:sec|met|foot|yard|inch))"
_QUANTITY, _MEASURE = (
    re.compile(
        rf"(?<!\d)(?:(?<![a-z])|(?=\d))(?P<number>{number})(?P<more> more| further| extra)?"
        rf"(?: or more| full| whole| separate| different| distinct{filler})?"
        rf"(?:[ -]|(?<=\d))(?P<unit>{'|'.join(units)})"
        r"(?![\w/])(?P<half> and a half\b)?",
        re.IGNORECASE | re.ASCII,
    )
    for number, filler, units in (
        (_NUMBER, "", _UNITS),
        (f"{_NUMBER}|{_LOOSE_NUMBER}", "| good| clear", _FINE_UNITS),
    )
)
_BARE_NUMBER = re.compile(
    rf"(?<![\w.])(minus |negative )?({_NUMBER})(?![\w/]|[.,]\d)", re.IGNORECASE | re.ASCII
)
_SO_MANY = re.compile(r"\b(?:(twice)|thrice)\b( more\b)?", re.IGNORECASE)
_BARE_COUNT = re.compile(rf"(?<![\w.,:/-])(\d+|{_WHOLE}|a couple of|a pair of)\b", re.IGNORECASE)
_LOWER_END = re.compile(rf"\bbetween ({_NUMBER}) (?:and|to) $", re.IGNORECASE)
_BEARING = re.compile(r"\b(?:fac(?:e|ing)|heading|bearing)(?: of)? (\d{1,3})\b", re.IGNORECASE)
_FACING = re.compile(
    r"\b(?:fac(?:e|ing)|point(?:ing|ed)?|heading(?: of)?|look(?:ing)?|nose|oriented|turned)"
    r" (?:due |to the )?((north|south)?[ -]?(east|west)?)(?<=\w)\b(?![ -](?:to|toward))",
    re.IGNORECASE,
)
# What shows a match to be only the tail of a number, which might be ten times the whole.
_BEFORE_FIGURES = re.compile(
    r"(?:\bpoint |(?:^|\b(?:max|at|to|of|under|below|than) )0\. |[a-z]\.)$", re.IGNORECASE
)
_BEFORE_WORDS = re.compile(
    rf"\b(?:{_BELOW_100}|hundred|thousand|\d+)(?: and |[ -])$|(?:th|third|quarter)s? of $",
    re.IGNORECASE,
)


class Quantity(NamedTuple):
    """A stretch of text that gives a quantity, and its value. A heading is in degrees."""

    start: int
    end: int
    kind: str
    value: float


def find_quantities(text: str) -> list[Quantity]:
    """Find the quantities in the order of the text. One that cannot be read for certain is NaN.

    A number without a unit is none: 90 is another thing in km/h than in mph.
    """
    found: list[Quantity] = []
    for each in sorted([*map(_measured, _QUANTITY.finditer(text)), *_in_words(text)]):
        if found and _continues(found[-1], each, text):
            each = found[-1]._replace(end=each.end, value=found.pop().value + each.value)
        if each.kind == "height" and (low := _LOWER_END.search(text[: each.start])):
            unit = text[each.start : each.end].lower()
            size = 0.3048 if unit.endswith("t") else 1.0
            found.append(Quantity(*low.span(1), "height", _value(low[1].lower()) * size))
        found.append(each)
    return found


def find_measures(text: str) -> list[Quantity]:
    """Find what a preference may bound: speeds, times, accelerations, and lengths as heights."""
    found = map(_measured, _MEASURE.finditer(text))
    return [each for each in found if each.kind not in ("count", "heading")]


def find_bare_numbers(text: str) -> Iterator[Quantity]:
    """Yield every number, whatever follows it. One that cannot be read for certain is NaN."""
    for found in _BARE_NUMBER.finditer(text):
        number, before = found[2].lower(), text[: found.start()]
        is_in_doubt = _is_a_tail(number, before) or re.fullmatch(r"-?[1-9]\d*,\d{3}", number)
        value = math.nan if is_in_doubt else _value(number) * (-1 if found[1] else 1)
        yield Quantity(*found.span(), "number", value)


def find_bare_counts(text: str) -> Iterator[Quantity]:
    """Yield whole numbers with no unit, which count whatever follows them."""
    for found in _BARE_COUNT.finditer(text):
        number = found[0].lower()
        yield Quantity(*found.span(), "count", 2 if number.endswith(" of") else _value(number))


def _in_words(text: str) -> Iterator[Quantity]:
    for found in _SO_MANY.finditer(text):
        yield Quantity(*found.span(), "count", (2 if found[1] else 3) + bool(found[2]))
    for found in _BEARING.finditer(text):
        if not _QUANTITY.match(text, found.start(1)):
            yield Quantity(*found.span(1), "heading", float(found[1]))
    for found in _FACING.finditer(text):
        if (point := f"{found[2] or ''}{found[3] or ''}".lower()) in COMPASS_DEG:
            yield Quantity(*found.span(1), "heading", COMPASS_DEG[point])


def _continues(first: Quantity, second: Quantity, text: str) -> bool:
    """Say whether two times are one, as in "2 minutes and 30 seconds"."""
    is_joined = text[first.end : second.start] in (" ", " and ")
    return is_joined and first.kind == second.kind == "time" and second.value < 60 <= first.value


def _measured(found: re.Match[str]) -> Quantity:
    number, before = found["number"].lower(), found.string[: found.start()]
    unit = found["unit"].lower()
    kind, size = next(each for spelt, each in _FINE_UNITS.items() if re.fullmatch(spelt, unit))
    if _is_a_tail(number, before):
        return Quantity(*found.span(), kind, math.nan)
    # "Two more times" are three in all.
    extra = kind == "count" and (found["more"] or before.lower().endswith("another "))
    value = _value(number) + bool(extra) + (0.5 if found["half"] else 0)
    return Quantity(*found.span(), kind, value * size)


def _is_a_tail(number: str, before: str) -> bool:
    in_figures = number[0].isdigit() and "/" not in number
    return (_BEFORE_FIGURES if in_figures else _BEFORE_WORDS).search(before) is not None


def _value(number: str) -> float:
    if "couple" in number:
        return 2
    if number.endswith(" and a half"):
        return _value(number.removesuffix(" and a half")) + 0.5
    if "half" in number or "quarter" in number:
        return 0.5 if "half" in number else 0.25
    if number[-1].isdigit():
        above, _, below = number.replace(",", ".").partition("/")
        return float(above) / float(below or 1)
    whole, _, decimals = number.partition("point")
    digits = "".join(str(NUMBER_WORDS[word]) for word in decimals.split())
    return _whole(whole) + float(f"0.{digits}")


def _whole(words: str) -> int:
    total = 0
    for word in re.findall("[a-z]+", words):
        if word == "hundred":
            total = 100 * max(total, 1)
        else:
            total += 1 if word in ("a", "an", "another") else NUMBER_WORDS.get(word, 0)
    return total
