"""Draws labelled sentences: from `written.txt`, and from the grammar in `programs.txt`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.resources import files
from random import Random
from typing import NamedTuple

from twinpilot.missions.program import LANES
from twinpilot.missions.reading.letters import KIND_OF, LETTERS
from twinpilot.missions.reading.line import END, OBJECTIONS, QUALIFIERS, UNKNOWN

GRAMMAR_FILES = ("programs.txt", "trips.txt")
WRITTEN_SHARE = 0.6
UNKNOWN_SHARE = 0.05  # of sentences, in which one place is not on the site
MISTYPED_SHARE = 0.08
UNPUNCTUATED_SHARE = 0.12
_MARK = re.compile(r"<(\w+)(?::(\w+))?(~?)(?:=([^<>]*))?>")
_VARIABLE = re.compile(r"\$([a-z]+)(?::(\w+))?(~?)")
_SHORT_MARKS = {
    "no": "<no=avoid $place:@>",
    "x": "<x=$place:@>",
    "max": "<p9=max $speed:@> mph",
    "speed": "<x=$speed:@> mph",
    "unitless": f"<p9=max {UNKNOWN}>",
    "land": "<9=land>",
    **{word: f"<r={word}>" for word in (*LANES, *OBJECTIONS)},
}
_SHORTHAND = {"you": "u", "and": "n", "then": "thn", "to": "2", "through": "thru", "please": "plz"}


class Sentence(NamedTuple):
    """A masked instruction, and the line that the model should write for it."""

    text: str
    line: tuple[str, ...]


def sentences(seed: int) -> Iterator[Sentence]:
    """Yield labelled sentences without end. The grammar's are distinct, and the others recur."""
    random = Random(seed)
    written, generated = _written(random), _generated(random)
    while True:
        yield next(written if random.random() < WRITTEN_SHARE else generated)


def text_of(name: str, package: str = __package__) -> str:
    """Return a package's file without its comments."""
    return re.sub(r"(?m)^#.*", "", files(package).joinpath(name).read_text("utf-8"))


def _written(random: Random) -> Iterator[Sentence]:
    rows = [row.rpartition(" => ") for row in text_of("written.txt").splitlines() if row]
    while True:
        for text, _, line in random.sample(rows, len(rows)):
            yield Sentence(roughened(text, random), tuple(line.split()))


def _generated(random: Random) -> Iterator[Sentence]:
    grammar, seen = Grammar("\n".join(map(text_of, GRAMMAR_FILES)), random), set[str]()
    while True:
        marked = _MARK.sub(_in_full, grammar.expand("{instruction}"))
        places = [who for who in _variables(marked) if who[0] == "place"]
        unknown = {}
        if places and random.random() < UNKNOWN_SHARE:
            unknown[random.choice(places)] = grammar.expand("{unknown}")
        if (letters := _letters(marked, unknown)) is not None:
            text = roughened(_spoken(marked, letters | unknown), random)
            if text not in seen:
                seen.add(text)
                yield Sentence(text, _line(marked, letters))


class Grammar:
    """Expands a text: (a|b) is a choice, and {rule x} is one of a rule's, with x for each @."""

    def __init__(self, text: str, random: Random) -> None:
        self._random = random
        self._rules: dict[str, list[str]] = {}
        _, *parts = re.split(r"^\[(\S+)\]$", text, flags=re.MULTILINE)
        for name, body in zip(parts[::2], parts[1::2], strict=True):
            choices = re.findall(r"(?:(\d+)\* )?(.+)", body.replace(" | ", "\n"))
            self._rules[name] = [each for weight, each in choices for _ in range(int(weight or 1))]

    def expand(self, text: str) -> str:
        while True:
            if found := re.search(r"\(([^()]*)\)", text):
                chosen = self._random.choice(found[1].split("|"))
            elif found := re.search(r"\{([^{} ]+) ?([^{}]*)\}", text):
                chosen = self._random.choice(self._rules[found[1]]).replace("@", found[2])
            else:
                return text
            text = text[: found.start()] + chosen + text[found.end() :]


_Variable = tuple[str, str]  # its kind, and what tells it from others of that kind


def _in_full(mark: re.Match[str]) -> str:
    """Write a mark in its long form, with a name for each of its variables."""
    key, who, unspoken, words = mark.groups()
    if words is not None:
        named = _VARIABLE.sub(lambda each: f"${each[1]}:{each[2] or key}{each[3]}", words)
        return f"<{key}={named}>"
    return _SHORT_MARKS.get(key, f"<{key}=go $place:@>").replace("@", f"{who or key}{unspoken}")


def _variables(marked: str) -> list[_Variable]:
    return [(kind, who) for kind, who, unspoken in _VARIABLE.findall(marked) if not unspoken]


def _letters(marked: str, unknown: dict[_Variable, str]) -> dict[_Variable, str] | None:
    """Give each variable its letter, in the order spoken, or return None if there are too few."""
    spare = {kind: iter(letters) for kind, letters in LETTERS.items()}
    known = (each for each in dict.fromkeys(_variables(marked)) if each not in unknown)
    letters = {each: next(spare[each[0]], "") for each in known}
    return letters if all(letters.values()) else None


def _spoken(marked: str, names: dict[_Variable, str]) -> str:
    text = _MARK.sub(lambda mark: " ".join(map(names.__getitem__, _variables(mark[0]))), marked)
    text = re.sub(r"\bthe +(?=[A-Z])", "", text.replace("~", " "))
    return " ".join(re.sub(r" +(?=[,.:;?!])", "", text).split())


def roughened(text: str, random: Random) -> str:
    """Now and then drop the punctuation or add a typo, as people do when they type."""
    if random.random() < UNPUNCTUATED_SHARE:
        text = re.sub(r"[,;']|\.(?!\d)", "", text)
    if random.random() < MISTYPED_SHARE:
        words = list(re.finditer(r"[a-z]{2,}", text))
        for word in random.sample(words, min(len(words), 1)):
            text = text[: word.start()] + _mistyped(word[0], random) + text[word.end() :]
    return text


def _mistyped(word: str, random: Random) -> str:
    if len(word) < 4 or word in _SHORTHAND:
        return _SHORTHAND.get(word, word)
    at = random.randrange(1, len(word) - 1)
    slips = (word[at + 1], word[at + 1] + word[at], word[at] + word[at : at + 2])
    return word[:at] + random.choice(slips) + word[at + 2 :]


def _line(marked: str, letters: dict[_Variable, str]) -> tuple[str, ...]:
    """Put the marks' words in the order of their keys, and skip the letters that are in none."""
    marks = sorted(dict.fromkeys(_MARK.findall(marked)), key=lambda mark: mark[0])
    label = " ".join(words for key, _, _, words in marks if key != "x")
    words = _VARIABLE.sub(lambda each: letters.get((each[1], each[2]), UNKNOWN), label).split()
    if objections := sorted(set(words) & set(OBJECTIONS)):
        return (objections[0], END)
    if skipped := [each for each in letters.values() if each not in words]:
        words += ["skip", *sorted(skipped, key=list(KIND_OF).index)]
    return (*_shortened(" ".join(words)).split(), END)


def _shortened(line: str) -> str:
    """Join lists of places that follow one another, and drop the words that change nothing."""
    plain_list = rf"((?: [A-H?]| home)+)(?= (?!{'|'.join(QUALIFIERS)})[a-z]{{2}}(?<!ho)|$)"
    joinable = re.compile(rf"\b((go|avoid)(?: [A-H?]| home)+) \2{plain_list}")
    while joinable.search(line):
        line = joinable.sub(r"\1\3", line, count=1)
    return re.sub(r"( end)+$", "", line.replace(" not not", ""))
