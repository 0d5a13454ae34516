"""Draws labelled sentences from the grammar in `phrases.txt`, whose header explains its syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.resources import files
from random import Random
from typing import NamedTuple

from twinpilot.missions.reading.line import END, KEYWORDS, OBJECTIONS, UNKNOWN
from twinpilot.missions.reading.masking import Masked, mask
from twinpilot.runtime.errors import InputError

UNKNOWN_SHARE = 0.09  # of sentences, in which one place is not on the site
MISTYPED_SHARE = 0.12
UNPUNCTUATED_SHARE = 0.12
_MARK = re.compile(r"<(\w+)(?::(\w+))?(~?)>")
_SHORTHAND = {"you": "u", "and": "n", "then": "thn", "to": "2", "through": "thru", "please": "plz"}


class Sentence(NamedTuple):
    """A masked instruction, and the line that the model should write for it."""

    masked: Masked
    line: tuple[str, ...]


def sentences(seed: int) -> Iterator[Sentence]:
    """Yield distinct labelled sentences without end."""
    random, seen = Random(seed), set[str]()
    grammar = _Grammar(files(__package__).joinpath("phrases.txt").read_text("utf-8"), random)
    while True:
        marked = _roughened(grammar.expand("{instruction}"), random)
        try:
            sentence = _labelled(marked, grammar, random)
        except InputError:
            continue  # it names more places or speeds than an instruction may
        if sentence.masked.text not in seen:
            seen.add(sentence.masked.text)
            yield sentence


class _Grammar:
    def __init__(self, text: str, random: Random) -> None:
        self._random = random
        self._rules: dict[str, list[str]] = {}
        _, *parts = re.split(r"^\[(\S+)\]$", re.sub(r"(?m)^#.*", "", text), flags=re.MULTILINE)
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


def _roughened(text: str, random: Random) -> str:
    """Now and then drop the punctuation or add a typo, as people do when they type."""
    if random.random() < UNPUNCTUATED_SHARE:
        text = re.sub(r"[,;']|\.(?!\d)", "", text)
    if random.random() < MISTYPED_SHARE:
        words = list(re.finditer(r"(?<![<:\w])[a-z]{2,}", text))
        for word in random.sample(words, min(len(words), 1)):
            text = text[: word.start()] + _mistyped(word[0], random) + text[word.end() :]
    return text


def _mistyped(word: str, random: Random) -> str:
    if len(word) < 4 or word in _SHORTHAND:
        return _SHORTHAND.get(word, word)
    at = random.randrange(1, len(word) - 1)
    slips = (word[at + 1], word[at + 1] + word[at], word[at] + word[at : at + 2])
    return word[:at] + random.choice(slips) + word[at + 2 :]


def _labelled(marked: str, grammar: _Grammar, random: Random) -> Sentence:
    marks = [(role, who or role) for role, who, _ in _MARK.findall(marked)]
    whom = list(dict.fromkeys(who for role, who in marks if role.isdigit() or role in ("no", "x")))
    site = {who: f"xyzzy {index}" for index, who in enumerate(whom)}
    names = dict(site)
    if whom and random.random() < UNKNOWN_SHARE:
        names[random.choice(whom)] = grammar.expand("{unknown}")
    speeds = {"max": "1 m/s", "speed": "2 m/s"}
    text = _MARK.sub(lambda m: "" if m[3] else (names | speeds).get(m[2] or m[1], ""), marked)
    text = re.sub(r" +(?=[,.:;?!])", "", text.replace("~", " "))
    masked = mask(text, list(site.values()))
    letters = {places[0]: letter for letter, places in masked.places.items()}
    return Sentence(
        masked, _line([(r, letters.get(names.get(who, ""), UNKNOWN)) for r, who in marks], masked)
    )


def _line(marks: list[tuple[str, str]], masked: Masked) -> tuple[str, ...]:
    """Build the model's target line from each mark's role and the letter of its place."""
    roles = {role for role, _ in marks}
    if objections := sorted(roles & set(OBJECTIONS)):
        return (objections[0], END)
    values = {
        "go": [letter for role, letter in sorted(set(marks)) if role.isdigit()],
        "avoid": list(dict.fromkeys(letter for role, letter in marks if role == "no")),
        "max": [letter for letter, mps in masked.speeds_mps.items() if mps == 1],
    }
    if "unitless" in roles:
        values["max"].append(UNKNOWN)
    used = {letter for letters in values.values() for letter in letters}
    values["skip"] = [each for each in (*masked.places, *masked.speeds_mps) if each not in used]
    words: list[str] = []
    for keyword in KEYWORDS:
        if values.get(keyword) or keyword in roles | {END}:
            words += [keyword, *values.get(keyword, [])]
    return tuple(words)
