"""The letters that stand for a sentence's names and numbers while a model reads it."""

from __future__ import annotations

from typing import NamedTuple

LETTERS = {
    "place": "ABCDEFGH",
    "skill": "PQR",
    "event": "UV",
    "policy": "J",
    "speed": "XYZ",
    "time": "STL",
    "height": "MO",
    "count": "NK",
    "heading": "IW",
}
KIND_OF = {letter: kind for kind, letters in LETTERS.items() for letter in letters}
EACH_OF, ANY_OF = "each of {}", "any of {}"  # how a group of places is shown
HIDDEN = "\x01"  # how a word is shown that another word's letter stands for

Meaning = tuple[str, ...] | float
"""The names that some words could mean, or a number in SI units. A heading is in degrees."""


class Mention(NamedTuple):
    """A stretch of text that names or measures something. The model is `shown` it with a letter."""

    start: int
    end: int
    kind: str
    meaning: Meaning
    shown: str = "{}"
