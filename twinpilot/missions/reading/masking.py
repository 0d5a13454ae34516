"""Replaces a sentence's names and numbers with letters.

The model then reads only how they relate. That is why one adapter serves every site, why no model
ever does arithmetic on a limit, and why no name can be read as an instruction.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from twinpilot.missions.program import Names
from twinpilot.missions.quantities import find_bare_counts, find_quantities
from twinpilot.missions.reading.letters import HIDDEN, LETTERS, Meaning, Mention
from twinpilot.missions.reading.places import find_groups, find_places
from twinpilot.missions.reading.skills_and_events import (
    find_events,
    find_hinted_events,
    find_scattered,
    find_skills,
)
from twinpilot.runtime.errors import InputError

UNITS = {
    "speed": "mph",
    "time": "seconds",
    "height": "meters",
    "count": "times",
    "heading": "degrees",
    "acceleration": "g",
}
_LETTER = re.compile(rf"(?:not |each of |any of )?([A-Z])(?: (?:{'|'.join(UNITS.values())})\b)?")
_COUNTED = re.compile(
    r"(?: (?:more|full|complete|quick|separate|different|distinct))?"
    r" (?:laps?|rounds?|loops?|circuits?|passes|cycles?|trips|visits|runs|occasions|repetitions"
    r"|iterations|repeats|tours|sweeps|blasts)\b",
    re.IGNORECASE,
)
_EXCEPT = re.compile(
    r",? (?:except(?: for)?|but(?: not| skip)?|apart from|other than|excluding|skip(?:ping)?)"
    r" (?:the )?",
    re.IGNORECASE,
)
_AND = re.compile(r",? (?:(?:and|or|nor) )?(?:the )?", re.IGNORECASE)
_BLANK = "\0"


class Masked(NamedTuple):
    """A sentence with letters for its names and numbers, and each letter's first mention.

    `text` is in lower case but for the letters. A letter that means several names is ambiguous,
    unless it is shown as a group.
    """

    text: str
    letters: dict[str, Mention]
    originals: dict[str, str]

    def of_kind(self, kind: str) -> list[str]:
        return [letter for letter, each in self.letters.items() if each.kind == kind]

    def unmasked(self, start: int, end: int) -> str:
        """Return a part of the text, with its names and numbers as they were said."""
        return _LETTER.sub(lambda letter: self.originals[letter[1]], self.text[start:end])


def mask(text: str, names: Names) -> Masked:
    """Give each different name and number a letter, or raise `InputError` if there are too many."""
    return lettered(text, _mentions(text, names), LETTERS)


def lettered(text: str, mentions: Iterable[Mention], alphabet: Mapping[str, str]) -> Masked:
    """Put letters in the stead of the mentions. The `alphabet` has those of each kind."""
    letters: dict[str, Mention] = {}
    by_meaning: dict[tuple[str, Meaning], str] = {}
    shown, done = "", 0
    for mention in sorted(mentions):
        start, end, kind, meaning, form = mention
        if (kind, meaning) not in by_meaning:
            by_meaning[kind, meaning] = _next_letter(kind, alphabet[kind], letters)
        letters.setdefault(by_meaning[kind, meaning], mention)
        shown += f"{text[done:start].lower()} {form.format(by_meaning[kind, meaning])}"
        done = end
    shown = re.sub(r"\b(?:the|teh) +(?=[A-Z]|not [A-Z])", "", shown + text[done:].lower())
    originals = {letter: text[each.start : each.end] for letter, each in letters.items()}
    shown = re.sub(rf"(?:\b(?:the|an?|your) +)?{HIDDEN}", "", shown)
    return Masked(" ".join(re.sub(r" +(?=[,.;:?!])", "", shown).split()), letters, originals)


def _next_letter(kind: str, letters: str, taken: Iterable[str]) -> str:
    if spare := [each for each in letters if each not in taken]:
        return spare[0]
    most = len(letters)
    raise InputError(
        f"plain words can hold {most} of a kind ({kind}); use the strict syntax for more"
    )


def _mentions(text: str, names: Names) -> list[Mention]:
    """Find each kind of mention in what the kinds before it have left, the surest first."""
    found: list[Mention] = []

    def add(mentions: Iterable[Mention]) -> None:
        for each in mentions:
            if all(each.end <= other.start or other.end <= each.start for other in found):
                found.append(each)

    def rest(hidden: Iterable[Mention] = ()) -> str:
        left = text
        for start, end, *_ in (*found, *hidden):
            left = left[:start] + _BLANK * (end - start) + left[end:]
        return left

    in_full = list(_long_names(text, names))
    add(_quantities(text, in_full))
    add(find_events(rest(), names, in_full))
    add(find_groups(rest(), names))
    add(find_skills(rest(in_full), names))
    add(find_hinted_events(rest(in_full), names))
    add(find_scattered(rest(in_full), names))
    add(_policies(rest(in_full), names))
    add(find_places(rest(), names))
    add(_counts(text, [each.start for each in found if each.kind == "skill"]))
    return _with_exceptions(text, sorted(found))


def _with_exceptions(text: str, mentions: list[Mention]) -> list[Mention]:
    """Make one group of "all the pads but pad A", unless more exceptions may follow."""
    for at, (group, place) in enumerate(pairwise(mentions)):
        following = mentions[at + 2].start if mentions[at + 2 :] else place.end
        left = _left_of(group, place)
        is_the_last = not _AND.fullmatch(text[place.end : following])
        if left and is_the_last and _EXCEPT.fullmatch(text[group.end : place.start]):
            rest = Mention(group.start, place.end, "place", left, group.shown if left[1:] else "{}")
            return [*mentions[:at], rest, *mentions[at + 2 :]]
    return mentions


def _left_of(group: Mention, place: Mention) -> tuple[str, ...]:
    """Return a group's other places, or none if the place is not one of it."""
    members, named = group.meaning, place.meaning
    if not (isinstance(members, tuple) and isinstance(named, tuple) and group.shown != "{}"):
        return ()
    is_a_member = len(named) == 1 and named[0] in members
    return tuple(name for name in members if is_a_member and name not in named)


def _long_names(text: str, names: Names) -> Iterator[Mention]:
    """Yield the places that are named in full, whose words can then be no skill or event."""
    for name in (
        *names.places,
        *(each for each, meant in names.aliases.items() if meant in names.places),
    ):
        for found in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
            yield Mention(*found.span(), "place", (name,))


def _quantities(text: str, places: list[Mention]) -> Iterator[Mention]:
    """Yield the quantities, but for those that run into a name, as in "heading north tower"."""
    for start, end, kind, value in find_quantities(text):
        overlapping = [each for each in places if start < each.end and each.start < end]
        if all(kind == "speed" and each.end < end for each in overlapping):
            yield Mention(start, end, kind, value, f"{{}} {UNITS[kind]}")


def _counts(text: str, skills_at: list[int]) -> Iterator[Mention]:
    """Yield the numbers that count laps or skills, as in "three photos"."""
    for start, end, kind, value in find_bare_counts(text):
        if value > 1 and (_COUNTED.match(text, end) or end + 1 in skills_at):
            yield Mention(start, end, kind, value + text.startswith(" more", end))


def _policies(text: str, names: Names) -> Iterator[Mention]:
    for name in names.policies:
        for found in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
            yield Mention(*found.span(), "policy", (name,))
