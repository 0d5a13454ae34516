"""Finds the skills and events that a sentence names, in any inflection or by a common synonym.

An event is named by its words in any order, as "battery low" is by "the battery is running low".
With a negation or an opposite among them, as in "the door is shut", its absence is meant.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from twinpilot.missions.program import Names
from twinpilot.missions.reading.letters import HIDDEN, Mention

_SYNONYMS = (
    "photo photograph picture pic snapshot shot image snap",
    "video film footage",
    "beep beeper bleep",
    "horn honk",
    "inspect inspection",
    "announce announcement",
    "notify notification",
    "transmit transmission",
    "measure measurement",
    "deliver delivery",
    "vacuum hoover",
    "person people someone somebody anyone anybody human nobody",
    "battery batt",
    "wind windy",
    "rain rainy",
    "fog foggy",
    "close shut",
    "lose lost loss",
    "low flat dying",
    "high strong",
    "full fill",
    "ok okay fine good healthy",
    "see saw seen detect spot find found sight hear heard present nearby near visible",
    "arrive come approach",
    "do done finish complete over end",
)
_OPPOSITES = (
    "open close", "low ok", "low high", "low full", "on off", "clear block", "empty full",
    "wet dry", "lock unlock", "move stop", "free busy", "free occupy", "up down", "green red",
)  # fmt: skip
_ARTICLES = "the a an your our its any some"
_LINKS = (
    "is are was were be been being has have had 's s gets get got getting gotten runs run running "
    "ran goes go gone going becomes become became turns turn turned stays stay remains remain "
    "starts start started begins drops drop dropped falls fall comes come looks seems reads to of "
    "on level levels too very still ever already yet fully finally now longer more does do did "
    "getting up swings"
)
_NEGATIONS = frozenset(
    [
        "not",
        "no",
        "never",
        "isn't",
        "isnt",
        "aren't",
        "hasn't",
        "doesn't",
        "stop",
        "stops",
        "stopped",
    ]
)
_WORD = re.compile(r"[^\W_]+n't|[^\W_]+|'s\b|[^\s\0-]|\0+")
MOST_LINKS, FARTHEST_APART = 4, 8  # words


def stem(word: str) -> str:
    """Strip a word's ending, so that "scans", "scanned" and "scanning" are the same."""
    stem = re.sub(r"(?<=\w{3})(?:ies|ied)$", "y", word.casefold())
    stem = re.sub(r"(?<=\w{3})(?:ings?|ed|(?<!s)s)$", "", stem)
    return re.sub(r"(?<=\w\w)(?:e|([^aeiou])(?<=\1\1))$", "", stem)


_SENSES = {stem(word): stem(row.split()[0]) for row in _SYNONYMS for word in row.split()}


@lru_cache(maxsize=4096)
def _sense(word: str) -> str:
    return _SENSES.get(stem(word), stem(word))


_SEEN = _sense("seen")
_PAIRS = [tuple(map(_sense, pair.split())) for pair in _OPPOSITES]
_ARE_OPPOSITE = frozenset([*_PAIRS, *(pair[::-1] for pair in _PAIRS)])
_WITHIN_AN_EVENT = frozenset([*_ARTICLES.split(), *_LINKS.split(), *_NEGATIONS])
_WITHIN_A_SKILL = frozenset([*_ARTICLES.split(), "of", "for", "it", "them"])
_DEEDS = frozenset(map(_sense, ("photo", "video", "scan", "sample", "reading", "test", "horn")))


class _Word(NamedTuple):
    text: str
    sense: str
    start: int
    end: int


def find_skills(text: str, names: Names) -> Iterator[Mention]:
    """Yield the mentions of skills by all of a name's words, the longest name first."""
    words = _words(text)
    for name, senses in _spellings(names.skills, names):
        for span, negated in _spans(words, senses, _WITHIN_A_SKILL):
            if not negated:
                yield _mention(span, "skill", name)


def find_events(text: str, names: Names, places: Sequence[Mention]) -> Iterator[Mention]:
    """Yield the mentions of events by all of a name's words, unless they name another thing."""
    words, skills = _words(text), {senses for _, senses in _spellings(names.skills, names)}
    for name, senses in _spellings(names.events, names):
        for span, negated in _spans(words, senses, _WITHIN_AN_EVENT):
            said = tuple(word.sense for word in span if word.text not in _ARTICLES.split())
            found = _mention(span, "event", name, negated=negated)
            is_a_place = any(each.start <= found.start and found.end <= each.end for each in places)
            if not is_a_place and said not in skills:
                yield found


def find_hinted_events(text: str, names: Names) -> Iterator[Mention]:
    """Yield what can only mean one event, as in "if you see a person" and "until it opens"."""
    words, spellings = _words(text), _spellings(names.events, names)
    for name, senses in spellings:
        is_the_only_one = [each[-1] for _, each in spellings].count(senses[-1]) == 1
        if senses[1:] and senses[-1] == _SEEN:
            for span, negated in _spans(words, senses[:-1], frozenset()):
                yield _mention(span, "event", name, negated=negated)
        elif len(senses) == 2 and is_the_only_one:
            for span, negated in _spans(words, ("it", senses[1]), _WITHIN_AN_EVENT):
                if span[0].sense == "it" and span[-1].text not in ("on", "over", "up", "down"):
                    yield _mention(span, "event", name, negated=negated)


def find_scattered(text: str, names: Names) -> Iterator[Mention]:
    """Yield names whose two words lie apart, as in "give the door a minute to open".

    A word that only one name has will do by itself where it is used as that name would be.
    """
    words = _words(text)
    for kind, declared in (("skill", names.skills), ("event", names.events)):
        spellings = _spellings(declared, names)
        for name, senses in (each for each in spellings if len(each[1]) == 2):
            for first, second in _pairs(words, senses):
                shown, hidden = (first, second) if kind == "skill" else (second, first)
                yield _mention([shown], kind, name)
                yield _mention([hidden], kind, name)._replace(shown=HIDDEN)
        for word in words:
            owners = {name for name, senses in spellings if word.sense in senses}
            if len(owners) == 1 and _stands_alone(kind, word, text):
                yield _mention([word], kind, *owners)


def _pairs(words: list[_Word], senses: tuple[str, ...]) -> Iterator[tuple[_Word, _Word]]:
    for at, first in enumerate(words):
        clause = takewhile(lambda word: word.text not in ",.;", words[at + 1 : at + FARTHEST_APART])
        yield from islice(
            ((first, each) for each in clause if {first.sense, each.sense} == {*senses}), 1
        )


def _stands_alone(kind: str, word: _Word, text: str) -> bool:
    before = text[: word.start].lower()
    if kind == "event":  # "wait for the door"
        return bool(
            re.search(r"\bfor (the|an?) $", before)
            and re.match(r" ?([,.;]|and|then|$)", text[word.end :])
        )
    # The "lights" of "flash lights" may be told to do anything, unlike the "scan" of "lidar scan".
    return word.sense in _DEEDS and bool(re.search(r"\b(an?|another|the|and|then) $", before))


def _mention(span: list[_Word], kind: str, name: str, *, negated: bool = False) -> Mention:
    return Mention(span[0].start, span[-1].end, kind, (name,), "not {}" if negated else "{}")


def _spans(
    words: list[_Word], senses: tuple[str, ...], between: frozenset[str]
) -> Iterator[tuple[list[_Word], bool]]:
    """Yield each run of words that has all the senses, and whether it denies them."""
    for first in range(len(words)):
        wanted, negated = list(senses), False
        for at, word in enumerate(words[first : first + len(senses) + MOST_LINKS]):
            opposites = [each for each in wanted if (each, word.sense) in _ARE_OPPOSITE]
            if word.sense in wanted:
                wanted.remove(word.sense)
                negated ^= word.text == "nobody"
            elif opposites and len(senses) > 1 and opposites[0] == senses[-1]:
                wanted.remove(opposites[0])
                negated = not negated
            elif at and word.text in between:
                negated ^= word.text in _NEGATIONS
            else:
                break
            if not wanted:
                yield words[first : first + at + 1], negated
                break


def _words(text: str) -> list[_Word]:
    return [
        _Word(each[0].casefold(), _sense(each[0]), *each.span()) for each in _WORD.finditer(text)
    ]


def _spellings(declared: Sequence[str], names: Names) -> list[tuple[str, tuple[str, ...]]]:
    """Return each name with the senses of its words, or of an alias's, the longest first."""
    pairs = [(name, name) for name in declared]
    pairs += [(name, alias) for alias, name in names.aliases.items() if name in declared]
    ignored = ("is", "are", "has", *_ARTICLES.split())
    spellings = [
        (
            name,
            tuple(
                word.sense for word in _words(said.replace("_", " ")) if word.text not in ignored
            ),
        )
        for name, said in pairs
    ]
    return sorted((each for each in spellings if each[1]), key=lambda each: -len(each[1]))
