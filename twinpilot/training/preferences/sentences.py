"""Draws labelled preferences: from `written.txt`, from `pairs.txt`, and by joining two of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from random import Random

from twinpilot.missions.preferences.line import KIND_OF, LETTERS, OBJECTIONS, rules_in
from twinpilot.missions.reading.line import END
from twinpilot.training.missions.sentences import Grammar, Sentence, roughened, text_of

WRITTEN_SHARE = 0.68
JOINED_SHARE, CONDITION_SHARE, SWAPPED_SHARE = 0.12, 0.025, 0.4
LONGEST_JOINED = 55  # characters of each part
_JOINTS = (", and ", " and ", ", ", ". ", "; ", ". also ", ", but ", ". and ", ", plus ")
_OTHER_SIDE = {"left": "right", "right": "left"}
# With these words a sentence would not be true of the other side.
_ONE_SIDED = re.compile(
    r"inside|outside|undert|(?:fast|slow|middle|passing|overtaking) lane|hog|camp|brit|engl|austral"
    r"|japan|german|right (?:up|behind|now|on|in|next|past|by|at)\b|all right|(?:left|right)\w"
    r"|always (?:pass|overt)"
)


def sentences(seed: int) -> Iterator[Sentence]:
    """Yield labelled sentences without end."""
    random = Random(seed)
    grammar = Grammar(text_of("pairs.txt", __package__), random)
    simple = _simple(grammar, random)
    while True:
        sentence, draw = next(simple), random.random()
        while draw < JOINED_SHARE and not (joined := _joined(sentence, next(simple), random)):
            sentence = next(simple)
        if draw < JOINED_SHARE and joined:
            sentence = joined
        elif draw > 1 - CONDITION_SHARE and sentence.line[0] not in OBJECTIONS:
            form = random.choice(("@ {condition}", "{condition}, @"))
            sentence = Sentence(grammar.expand(form).replace("@", _bare(sentence)), ("other", END))
        text = _bare(sentence) if random.random() < 0.5 else sentence.text
        yield sentence._replace(text=roughened(text, random))


def written() -> list[Sentence]:
    rows = [row.rpartition(" => ") for row in text_of("written.txt", __package__).splitlines()]
    return [Sentence(text, tuple(line.split())) for text, _, line in rows if text]


def _simple(grammar: Grammar, random: Random) -> Iterator[Sentence]:
    rows = written()
    while True:
        for row in random.sample(rows, len(rows)):
            while random.random() > WRITTEN_SHARE:
                yield _varied(_generated(grammar), grammar, random)
            yield _varied(row, grammar, random)


def _generated(grammar: Grammar) -> Sentence:
    marked = grammar.expand("{sentence}")
    text = " ".join(re.sub("<.*?>|~", " ", marked).split())
    return Sentence(text, (*re.findall("<(.*?)>", marked)[-1].split(), END))


def _varied(sentence: Sentence, grammar: Grammar, random: Random) -> Sentence:
    """Now and then swap left and right, or put another word for people, trucks or walls."""
    text, line = sentence
    if random.random() < 0.5 and "danger" not in line and not _ONE_SIDED.search(text):
        text = re.sub(r"\b(?:left|right)\b", lambda side: _OTHER_SIDE[side[0]], text)
        line = tuple(_OTHER_SIDE.get(word, word) for word in line)
    if random.random() < SWAPPED_SHARE:
        nouns = r"(?:the )?\b(people|trucks|walls)\b(?!')"
        text = re.sub(nouns, lambda noun: grammar.expand(f"{{{noun[1]}}}"), text)
    return Sentence(text, line)


def _bare(sentence: Sentence) -> str:
    return sentence.text.rstrip(".!")


def _joined(first: Sentence, second: Sentence, random: Random) -> Sentence | None:
    """Make one sentence of two short ones on different topics. The second gets new letters."""
    both = first, second
    topics = [{rule[rule[0] == "forget"] for rule in rules_in(each.line)} for each in both]
    if topics[0] & topics[1] or "other" in topics[0] | topics[1] or "all" in topics[1]:
        return None
    letters: dict[str, str] = {}
    for letter in dict.fromkeys(re.findall("[A-Z]", second.text)):
        taken = first.text + "".join(letters.values())
        letters[letter] = next((each for each in LETTERS[KIND_OF[letter]] if each not in taken), "")
    if not all(letters.values()) or max(len(each.text) for each in both) > LONGEST_JOINED:
        return None
    text = _bare(first) + random.choice(_JOINTS) + second.text.translate(str.maketrans(letters))
    line = (*first.line[:-1], *(letters.get(word, word) for word in second.line))
    return Sentence(text, ("danger", END) if "danger" in line else line)
