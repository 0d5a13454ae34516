"""Finds speeds in a sentence, in figures or in words, and converts them to m/s."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}

_PER = r"(?:\s*/\s*|[ -](?:per|an?|each|every)[ -])"
_SECOND, _HOUR = rf"{_PER}s(?:ec(?:ond)?)?", rf"{_PER}h(?:r|our)?"
_METRES = r"m(?:et(?:er|re)s?)?"
_MPS_PER_UNIT = {
    rf"{_METRES}{_SECOND}|mps|ms-1|m s-1": 1.0,
    rf"(?:kms?|k'?s?|kilo{_METRES}|[ck]licks){_HOUR}|km?ph|kmh|k'?s|[ck]licks": 1 / 3.6,
    rf"(?:mi|miles?){_HOUR}|mph": 0.44704,
    r"knots?|kts?|kn": 1852 / 3600,
    rf"(?:ft|feet|foot){_SECOND}": 0.3048,
    rf"c(?:enti)?{_METRES}{_SECOND}": 0.01,
}

_DIGIT = f"(?:{'|'.join(_SMALL.split()[:10])})"
_TENS_AND_ONES = rf"(?:{_TENS.replace(' ', '|')})(?:[ -]{_DIGIT})?"
_BELOW_100 = rf"(?:{_TENS_AND_ONES}|{_SMALL.replace(' ', '|')})"
_WHOLE = rf"(?:(?:(?:a|{_DIGIT}) )?hundred(?: (?:and )?{_BELOW_100})?|{_BELOW_100})"
_NUMBER = (
    r"(?:(?<!\S)-)?(?:\d+[.,]\d+|(?<![\w.])\.\d+|\d+/[1-9]\d*|\d+(?: and a half)?)"
    rf"|(?:{_WHOLE} )?point(?: {_DIGIT})+|{_WHOLE}(?: and a half)?"
    r"|(?:a )?(?:half|quarter)(?: of)?(?: a)?|a(?= met| foot)"
)
_SPEED = re.compile(
    rf"(?<!\d)(?:(?<![a-z])|(?=\d))({_NUMBER})[ -]?({'|'.join(_MPS_PER_UNIT)})(?![\w/])",
    re.IGNORECASE | re.ASCII,
)
# What shows a match to be only the tail of a number, which might be ten times the whole.
_BEFORE_FIGURES = re.compile(
    r"(?:\bpoint |(?:^|\b(?:max|at|to|of|under|below|than) )0\. |[a-z]\.)$", re.IGNORECASE
)
_BEFORE_WORDS = re.compile(
    rf"\b(?:{_BELOW_100}|hundred|thousand|\d+)(?: and |[ -])$|(?:th|third|quarter)s? of $",
    re.IGNORECASE,
)


class Speed(NamedTuple):
    """A stretch of text that gives a speed, and its value in m/s."""

    start: int
    end: int
    mps: float


def find_speeds(text: str) -> list[Speed]:
    """Find the speeds in the text. One that cannot be read for certain is NaN.

    A number without a unit is no speed: 90 is another thing in km/h than in mph.
    """
    return [
        Speed(*found.span(), _mps(found, text[: found.start()])) for found in _SPEED.finditer(text)
    ]


def _mps(found: re.Match[str], before: str) -> float:
    number = found[1].lower()
    in_figures = number[0].isdigit() and "/" not in number
    if (_BEFORE_FIGURES if in_figures else _BEFORE_WORDS).search(before):
        return math.nan
    return _value(number) * _unit_mps(found[2].lower())


def _unit_mps(unit: str) -> float:
    return next(mps for spelling, mps in _MPS_PER_UNIT.items() if re.fullmatch(spelling, unit))


def _value(number: str) -> float:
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
            total += 1 if word == "a" else NUMBER_WORDS.get(word, 0)
    return total
