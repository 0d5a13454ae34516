"""Splits a masked sentence into the phrases of `phrasebook.txt`, remarks, and unknown words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from twinpilot.missions.reading.letters import LETTERS
from twinpilot.missions.reading.places import is_typo
from twinpilot.missions.reading.remarks import SIGNIFICANT_WORDS, WARNINGS, clause_end, is_remark

MOST_WORDS = 40  # in one phrase, which is room for a list of all the places
_PLACE, _SPEED = f"[{LETTERS['place']}]", f"[{LETTERS['speed']}]"


class Kind(Enum):
    """The role of a phrase in an instruction. Most kinds have a section in the phrasebook."""

    AVOID = auto()
    DISMISS = auto()  # "not A": neither a goal nor a zone
    GO = auto()
    PLACE = auto()  # a name with no verb, whose role depends on what came before
    LAND_AT = auto()
    HOLD_AT = auto()
    START_AT = auto()
    END_AT = auto()
    VIA = auto()
    TOWARD = auto()  # "on your way to A"
    AFTER = auto()
    ON_REACHING = auto()  # like AFTER, but it sends nobody there
    BEFORE = auto()
    BEFORE_LANDING = auto()
    THEN = auto()
    EARLIER = auto()
    ON_THE_WAY = auto()
    FIRST = auto()
    SECOND = auto()
    THIRD = auto()
    FOURTH = auto()
    FIFTH = auto()
    LAST = auto()
    FINALLY = auto()
    AGAIN = auto()
    ANY_ORDER = auto()
    LAND = auto()
    HOLD = auto()
    ALOFT = auto()  # "do not land"
    LIMIT = auto()
    LANE = auto()
    OTHER_LANE = auto()  # a lane that is ruled out
    PACE = auto()  # "slowly"
    CORRECTION = auto()
    FILLER = auto()
    ASIDE = auto()  # "heads up", after which a name may be a warning
    THROUGHOUT = auto()
    TAKE_OFF = auto()
    ALSO = auto()
    INSTEAD = auto()
    MODAL = auto()
    DUTY = auto()  # "you must"
    JOINT = auto()
    FULL_STOP = auto()
    REMARK = auto()
    UNKNOWN = auto()


class Phrase(NamedTuple):
    """One phrase, spelt as in the phrasebook. `start` and `end` index the masked text."""

    kind: Kind
    words: tuple[str, ...]
    start: int
    end: int

    @property
    def places(self) -> list[str]:
        return [word for word in self.words if re.fullmatch(_PLACE, word)]

    @property
    def is_led(self) -> bool:
        """Whether the name comes with a word of motion, as in "on to A"."""
        return not {"to", "into", "followed"}.isdisjoint(self.words)

    @property
    def speeds(self) -> list[str]:
        return [word for word in self.words if re.fullmatch(_SPEED, word)]


class _Word(NamedTuple):
    spelling: str
    start: int
    end: int


_TOKEN = re.compile(
    rf"{_SPEED} mph|{_PLACE}|\b(?:dr|mrs?|ms)\.|\w+?n't|'(?:s|re|ve|ll|d|m)\b"
    r"|\d+(?:[.,/]\d+)+|[^\W_]+|-+>|=>"
    r"|(?<!\w)-|-(?!\w)|\.\.+|[^\s'\"-]"
)
_SPELLINGS = {
    "can't": "can not", "cant": "can not", "cannot": "can not", "won't": "will not",
    "dont": "do not", "isnt": "is not", "youre": "you are", "youve": "you have", "thats": "that is",
    "theres": "there is", "heres": "here is", "mustnt": "must not", "shouldnt": "should not",
    "'re": "are", "'ve": "have", "'ll": "will", "'d": "would", "'m": "am", "lets": "let us",
    "outta": "out of", "u": "you", "thru": "through", "teh": "the", "thn": "then", "1st": "first",
    "2nd": "second", "3rd": "third", "!": ".", "...": ",", "..": ",", "(": ",", ")": ",", "->": ">",
    "-->": ">", "=>": ">", "dr.": "dr", "mr.": "mr", "mrs.": "mrs", "ms.": "ms",
}  # fmt: skip
_SOFT_WORDS = frozenset(
    ["please", "pls", "plz", "kindly", "um", "uh", "really", "definitely", "absolutely",
     "strictly", "totally", "completely"]
)  # fmt: skip
# In "go to A, B is closed" and "go to A, B first", B is not the next of a list.
_OPENS_A_CLAUSE = re.compile(
    rf"(?:,|and) {_PLACE} (?:is|'s|has|needs)\b|, {_PLACE} (?:first|next|too|as)\b"
)
_NOT_THIS_BUT_THAT = re.compile(rf"not {_PLACE} , {_PLACE} \.")
_ITEM_NUMBER = re.compile(r"(?:\bstep )?\b(\d)(?:[.):]| -)(?= ?[A-Za-z])|\bstep (\d)\b")


def phrases_of(text: str) -> list[Phrase]:
    """Split the text so that each word is in one phrase, unless it only adds courtesy or stress."""
    words = [each for each in _words(_without_numbering(text)) if each.spelling not in _SOFT_WORDS]
    words.append(_Word(".", len(text), len(text)))
    spelt = [word.spelling for word in words]
    for at in range(len(spelt)):
        if _OPENS_A_CLAUSE.match(" ".join(spelt[at : at + 3])):
            spelt[at] = "-"
    if _NOT_THIS_BUT_THAT.match(" ".join(spelt)):
        spelt[2] = "-"
    return [
        Phrase(kind, tuple(spelt[start:end]), words[start].start, words[end - 1].end)
        for kind, start, end in _cut(spelt)
    ]


def _without_numbering(text: str) -> str:
    """Replace the numbers of a list that counts up from 1 with commas, and leave any others."""
    items = list(_ITEM_NUMBER.finditer(text))
    counted = [int(item[1] or item[2]) for item in items]
    if len(items) < 2 or counted != list(range(1, len(items) + 1)):
        return text
    return _ITEM_NUMBER.sub(lambda item: ",".ljust(len(item[0])), text)


def _words(text: str) -> Iterator[_Word]:
    for token in _TOKEN.finditer(text):
        spelling = _SPELLINGS.get(token[0], token[0].replace("n't", " not").removesuffix(" mph"))
        for word in spelling.split():
            yield _Word(_spell_corrected(word), *token.span())


def _spell_corrected(word: str) -> str:
    """Correct a word that has one key skipped or two swapped, as in "rigth"."""
    known = _vocabulary()
    if word in known or word in SIGNIFICANT_WORDS or len(word) < 4:
        return word
    meant = [each for each in known if len(each) >= len(word) and set(word) <= set(each)]
    meant = [each for each in meant if is_typo(word, each, alone=True)]
    return meant[0] if len(meant) == 1 else word


def _cut(words: Sequence[str]) -> Iterator[tuple[Kind, int, int]]:
    start = 0
    while start < len(words):
        end, found = clause_end(words, start), [_longest(words, start)]
        while found[-1][2] < end:
            found.append(_longest(words, found[-1][2]))
        if any(kind is Kind.UNKNOWN for kind, _, _ in found) and is_remark(words, start, end):
            found = [(Kind.REMARK, start, end)]
        yield from found
        start = found[-1][2]


def _longest(words: Sequence[str], start: int) -> tuple[Kind, int, int]:
    classes = [f"{_class_of(word)} " for word in words[start : start + MOST_WORDS]]
    for length in range(len(classes), 0, -1):
        if found := _phrasebook().fullmatch("".join(classes[:length])):
            return Kind[str(found.lastgroup)], start, start + length
    return Kind.UNKNOWN, start, start + 1


def _class_of(word: str) -> str:
    if re.fullmatch(_PLACE, word):
        return "PLACE"
    if re.fullmatch(_SPEED, word):
        return "SPEED"
    return "NOUN" if word.isalpha() and word not in _no_nouns() else word


@cache
def _source() -> str:
    text = files(__package__).joinpath("phrasebook.txt").read_text("utf-8")
    return re.sub(r"(?m)^#.*", "", text)


@cache
def _vocabulary() -> frozenset[str]:
    return _SOFT_WORDS.union(re.findall(r"[a-z]+", re.sub(r"\[.*\]|\{.*?\}", "", _source())))


@cache
def _no_nouns() -> frozenset[str]:
    return _vocabulary() | SIGNIFICANT_WORDS | WARNINGS


@cache
def _phrasebook() -> re.Pattern[str]:
    """Compile the phrasebook to a pattern with a group for each kind. Words end in a space."""
    _, *sections = re.split(r"(?m)^\[(\S+)\]$", _source())
    patterns: dict[str, str] = {}

    def translated(token: re.Match[str]) -> str:
        if token[1]:
            return f"(?:{patterns[token[1]]})"
        syntax = {"(": "(?:", ")": ")", "|": "|", "*": "*", "\n": "|", " ": ""}
        return syntax.get(token[0], re.escape(f"{token[0]} "))

    for name, body in zip(sections[::2], sections[1::2], strict=True):
        lines = "\n".join(filter(None, body.splitlines()))
        patterns[name] = re.sub(r"\{(\S+?)\}|[()|*\n ]|[^(){|*\s]+", translated, lines)
    kinds = (name for name in patterns if not name.startswith("_"))
    return re.compile("|".join(f"(?P<{name.upper()}>{patterns[name]})" for name in kinds))
