"""Puts letters in the stead of places and speeds, so that the model reads only how they relate.

That is why one adapter serves every site, and why no model ever does arithmetic on a limit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from twinpilot.missions.reading.names import Mention, find_places
from twinpilot.missions.reading.speeds import find_speeds
from twinpilot.runtime.errors import InputError

PLACE_LETTERS, SPEED_LETTERS = "ABCDEFGH", "XYZ"
_LETTER = re.compile(f"[{PLACE_LETTERS}]|[{SPEED_LETTERS}] mph")
_VERBS = ("dock", "park", "land")  # each may also be a place
_STARTS_A_CLAUSE = re.compile(r"(?:^|[,.;]|\b(?:and|then|please)) *$", re.IGNORECASE)
_LEADS_TO_A_PLACE = re.compile(r" (?:at|on|in|by) (?:the )?", re.IGNORECASE)
_THERE = re.compile(r" (?:there|here)\b", re.IGNORECASE)
_AFTER_A_GOAL = re.compile(r"\bto (?:the )?@,? (?:and|then|and then) $", re.IGNORECASE)


class Masked(NamedTuple):
    """`text` is in lower case but for the letters. A letter with several places is ambiguous."""

    text: str
    places: dict[str, tuple[str, ...]]
    speeds_mps: dict[str, float]
    originals: dict[str, str]

    def unmasked(self, start: int, end: int) -> str:
        """That part of the text, with names and speeds as they were said."""
        return _LETTER.sub(lambda letter: self.originals[letter[0]], self.text[start:end])


def mask(text: str, places: Sequence[str]) -> Masked:
    speeds = find_speeds(text)
    rest = text
    for speed in speeds:  # first, or "charger 2 m/s" would name a charger 2
        rest = rest[: speed.start] + "," * (speed.end - speed.start) + rest[speed.end :]
    mentions = list(_without_verbs(rest, find_places(rest, places)))
    named = list(dict.fromkeys(mention.places for mention in mentions))
    if len(named) > len(PLACE_LETTERS) or len(speeds) > len(SPEED_LETTERS):
        raise InputError(
            f"plain words can name {len(PLACE_LETTERS)} places and {len(SPEED_LETTERS)} speeds; "
            "use the strict syntax for more"
        )
    letters = [(*each[:2], PLACE_LETTERS[named.index(each.places)]) for each in mentions]
    letters += [(*each[:2], f"{SPEED_LETTERS[i]} mph") for i, each in enumerate(speeds)]
    return Masked(
        _substituted(text, sorted(letters)),
        dict(zip(PLACE_LETTERS, named, strict=False)),
        dict(zip(SPEED_LETTERS, (speed.mps for speed in speeds), strict=False)),
        {letter: text[start:end] for start, end, letter in letters},
    )


def _without_verbs(text: str, mentions: list[Mention]) -> Iterator[Mention]:
    """Where a place is called the park, "park at the gate" does not name it."""
    for at, mention in enumerate(mentions):
        word = text[mention.start : mention.end].lower()
        if word in _VERBS and _STARTS_A_CLAUSE.search(text[: mention.start]):
            starts = [each.start for each in mentions[at + 1 :]]
            link = _LEADS_TO_A_PLACE.match(text, mention.end)
            if (link and link.end() in starts) or _THERE.match(text, mention.end):
                continue
            if at and _ends_a_trip(text, mentions[at - 1], mention) and not starts:
                raise InputError(
                    f"'{word}' may be a place or an order; say 'the {word}' or '{word} there'"
                )
        yield mention


def _ends_a_trip(text: str, goal: Mention, word: Mention) -> bool:
    """As "dock" does in "go to the charger and dock"."""
    before = f"{text[: goal.start]}@{text[goal.end : word.start]}"
    return _AFTER_A_GOAL.search(before) is not None


def _substituted(text: str, letters: list[tuple[int, int, str]]) -> str:
    result, done = "", 0
    for start, end, letter in letters:
        result += f"{text[done:start].lower()} {letter}"
        done = end
    result = re.sub(r"\b(?:the|teh) +(?=[A-H])", "", result + text[done:].lower())
    return " ".join(result.split())
