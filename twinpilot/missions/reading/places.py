"""Finds the places that a sentence names, in full, misspelt, shortened or as a group.

A miss costs a refusal and a false match a wrong mission, so "the tower" is the north tower and
"the south tower" is not.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from twinpilot.missions.program import Names
from twinpilot.missions.quantities import NUMBER_WORDS
from twinpilot.missions.reading.letters import ANY_OF, EACH_OF, Mention
from twinpilot.runtime.errors import InputError

Words = tuple[str, ...]


def _words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ARTICLES = _words_of("the teh that this our your")
# What may stand before a name without being part of another place's name.
_LEADS = _ARTICLES | _words_of(
    "to at on in into onto by via of from for over past near around round through thru towards "
    "toward with up off out and then than or but not next first last lastly finally after before "
    "also plus is it do go goto visit check inspect survey scan hit avoid avoiding skip forget mean"
)
# What tells one place from its like.
_QUALIFIERS = _words_of(
    "north south east west northern southern eastern western northeast northwest southeast "
    "southwest upper lower front rear side main old new left right top bottom inner outer other "
    "second third fourth upstairs downstairs red green blue yellow black white"
)
_ALSO_ORDER_WORDS = _words_of("second third fourth left right")
# What is more often an order than half of a name, as in "car park".
_ORDERS = _words_of(
    "park parking land landing stop lane way point drop check hold car speed route room"
)
_ORDINALS = {
    "first": "1st", "second": "2nd", "third": "3rd", "fourth": "4th", "fifth": "5th",
    "sixth": "6th", "seventh": "7th", "eighth": "8th", "ninth": "9th", "tenth": "10th",
}  # fmt: skip
_PHONETIC_ALPHABET = "alpha bravo charlie delta echo foxtrot golf hotel"
_LABELS = {word: word[0] for word in _PHONETIC_ALPHABET.split()} | {
    w: str(n) for w, n in NUMBER_WORDS.items()
}
_COMPOUNDS = {
    f"{tens}{gap}{ones}": str(high + low)
    for (tens, high), (ones, low) in product(NUMBER_WORDS.items(), repeat=2)
    for gap in " -"
    if high >= 20 and 0 < low < 10
}
_LABELS |= _COMPOUNDS
# Neither "twenty-one" nor "1.2" nor "1-3" may be taken apart, or it would name another place.
_TOKEN = re.compile(rf"(?:{'|'.join(_COMPOUNDS)})\b|[^\W\d_]+|\d+(?:[./-]\d+)*", re.IGNORECASE)
_SO_MANY = r"(?:(?:two|three|four|five|six|\d) )?"
_THE = rf"(?:the|our|my) {_SO_MANY}"
_ALL_OF = rf"(?:each and every|each|every|all|both) (?:one )?(?:of )?(?:the |our |my )?{_SO_MANY}"
_ONE_OF = r"(?:any one|any|either|one|(?:the )?(?:nearest|closest)) (?:of )?(?:the |our |my )?"
_NO_LABEL = r"(?! (?:\d+|[b-h]|one|two|three)\b(?! (?:at a|after|by|time|more)))"
_WITHIN_A_NAME = re.compile(r"[ _#'&/-]*")
_AND_ANOTHER = re.compile(r"(?:[ ,&/]|\b(?:and|or|then)\b)+")


_VERBS = ("dock", "park", "land")  # each may also be a place
_STARTS_A_CLAUSE = re.compile(r"(?:^|[,.;]|\b(?:and|then|please)) *$", re.IGNORECASE)
_LEADS_TO_A_PLACE = re.compile(r" (?:at|on|in|by) (?:the )?", re.IGNORECASE)
_THERE = re.compile(r" (?:there|here)\b", re.IGNORECASE)
_AFTER_A_GOAL = re.compile(r"\bto (?:the )?@,? (?:and|then|and then) $", re.IGNORECASE)


def find_places(text: str, names: Names) -> list[Mention]:
    """Return the mentions of places, in the order of the text."""
    spellings = {alias: name for alias, name in names.aliases.items() if name in names.places}
    spellings |= {name: name for name in names.places}
    return [
        Mention(start, end, "place", tuple(dict.fromkeys(map(spellings.__getitem__, said))))
        for start, end, said in _without_verbs(text, _Sentence(text, list(spellings)).mentions())
    ]


def find_groups(text: str, names: Names) -> Iterator[Mention]:
    """Yield the mentions of several places at once, as "each tower" and "any of the pads" are."""
    kinds = {*names.groups, *(word for place in names.places for word in _name_words(place))}
    for kind in sorted(kinds - _QUALIFIERS - _LEADS, key=lambda each: (-len(each), each)):
        members, stem = (
            names.members(kind),
            re.sub("y$", "(?:y|i)", re.escape(kind.removesuffix("s"))),
        )
        if len(members) < (1 if kind in names.groups else 2) or _is_label(kind):
            continue
        others = "|".join(re.escape(each) for each in _shared_words(members) if each != kind)
        name = rf"(?:(?:{others or '(?!)'}) )*{stem}"
        whole = (
            rf"\b(?:({_ONE_OF}){name}(?:e?s)?|{_ALL_OF}{name}(?:e?s)?|{_THE}{name}e?s)\b{_NO_LABEL}"
        )
        for found in re.finditer(whole, text, re.IGNORECASE):
            # "Both pad A and the dock" are not both pads.
            from_kind = text[found.start() :].casefold().partition(" ")[2]
            if not from_kind.startswith(tuple(f"{each.casefold()} and " for each in members)):
                yield Mention(*found.span(), "place", members, ANY_OF if found[1] else EACH_OF)


def _shared_words(places: Sequence[str]) -> list[str]:
    return [
        word for word in _name_words(places[0]) if all(word in _name_words(each) for each in places)
    ]


class _Found(NamedTuple):
    """A stretch of text that names a place. With several `places`, it could be any of them."""

    start: int
    end: int
    places: tuple[str, ...]


def _without_verbs(text: str, mentions: list[_Found]) -> Iterator[_Found]:
    """Drop the mentions that are verbs, such as "park at the gate" on a site with a park."""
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


def _ends_a_trip(text: str, goal: _Found, word: _Found) -> bool:
    """Say whether the word directly follows a goal, as in "go to the charger and dock"."""
    before = f"{text[: goal.start]}@{text[goal.end : word.start]}"
    return _AFTER_A_GOAL.search(before) is not None


def _name_words(name: str) -> Words:
    words = tuple(word.casefold() for word in _TOKEN.findall(name))
    return words[1:] if words[:1] == ("the",) and words[1:] else words


def _labelled(words: Words) -> Words:
    """Normalise a name's labels, so that "pad bravo" is "pad b" and "bay number two" is "bay 2"."""
    rest = [_LABELS.get(word, word.lstrip("0") or "0") for word in words[1:]]
    return (*words[:1], *(word for word in rest[:-1] if word != "number"), *rest[-1:])


def _run_together(words: Words) -> str:
    """Join words, so that "pumphouse" is the pump house, while "bay 1 2" is not bay 12."""
    spelt = (_ORDINALS.get(word, word) for word in _labelled(words))
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(spelt))


def _is_label(word: str) -> bool:
    return word[0].isdigit() or len(word) == 1 or word in _LABELS


def is_typo(typed: str, meant: str, *, alone: bool) -> bool:
    """Say whether `typed` is `meant` with one key wrong.

    A word that stands `alone` has no other to confirm it, so there "crate" is not "crane".
    """
    if typed in _QUALIFIERS | _LEADS | _ORDERS or _is_label(typed) or _is_label(meant):
        return False
    if meant.startswith(typed):  # "plat 2" is platform 2, but to "charge" is no charger
        return not alone and len(typed) >= min(3, len(meant) - 1)
    if alone and typed[0] != meant[0]:
        return False
    if not alone and typed == re.sub("[aeiou]", "", meant):  # "control rm"
        return True
    fork = next(at for at in range(len(typed)) if typed[at] != meant[at : at + 1])
    rest, wanted = typed[fork:], meant[fork:]
    if rest == wanted[1::-1] + wanted[2:]:
        return True
    if rest == wanted[1:] or rest[1:] == wanted:
        return len(meant) >= (5 if alone else 3)
    return rest[1:] == wanted[1:] and len(meant) >= (7 if alone else 5)


def _is_misspelt(said: Words, name: Words) -> bool:
    return len(said) == len(name) and all(
        typed == meant or is_typo(typed, meant, alone=len(name) == 1)
        for typed, meant in zip(said, name, strict=True)
    )


class _Sentence:
    def __init__(self, text: str, places: Sequence[str]) -> None:
        self._text, self._tokens = text, list(_TOKEN.finditer(text))
        self._words = tuple(token[0].casefold() for token in self._tokens)
        self._names = {place: words for place in places if (words := _name_words(place))}
        self._found: dict[range, tuple[str, ...]] = {}

    def mentions(self) -> list[_Found]:
        ways: list[Callable[[range, Words], bool]] = [
            self._in_full, self._misspelt, self._continued, self._by_its_end, self._by_its_start,
            self._by_its_qualifier,
        ]  # fmt: skip
        for way in ways:
            for span in self._free_spans():
                if places := [place for place, name in self._names.items() if way(span, name)]:
                    self._found[span] = self._narrowed(span, places)
        tokens = self._tokens
        return sorted(
            _Found(tokens[span[0]].start(), tokens[span[-1]].end(), places)
            for span, places in self._found.items()
        )

    def _free_spans(self) -> Iterator[range]:
        """Yield spans of words, longest first, that overlap no mention found so far."""
        for length in range(max(map(len, self._names.values()), default=-1) + 1, 0, -1):
            for start in range(len(self._words) - length + 1):
                span = range(start, start + length)
                if all(map(self._joins_on, span[1:])) and not any(map(self._is_taken, span)):
                    yield span

    def _narrowed(self, span: range, places: list[str]) -> tuple[str, ...]:
        """Prefer a place named earlier: after "the north tower", "the tower" is that one.

        A plural such as "the towers" stays ambiguous.
        """
        earlier = [found for where, found in self._found.items() if where[0] < span[0]]
        word = self._words[span[-1]]
        named = [each for each in places if (each,) in earlier and word in self._names[each]]
        return tuple(named if len(named) == 1 else places)

    def _in_full(self, span: range, name: Words) -> bool:
        same = _run_together(self._said(span)) == _run_together(name)
        return same and not self._is_another(span, name)

    def _misspelt(self, span: range, name: Words) -> bool:
        said, whole = _labelled(self._said(span)), _labelled(name)
        confirmed = len(span) > 1 or self._is_led(span)
        return confirmed and _is_misspelt(said, whole) and not self._is_another(span, name)

    def _continued(self, span: range, name: Words) -> bool:
        """Match a label that continues an earlier name, such as the 2 of "bays 1 and 2"."""
        token = self._tokens[span[0]]
        if len(span) > 1 or token[0] in ("a", "I") or not _is_label(self._words[span[0]]):
            return False
        return any(
            _labelled((*self._names[places[0]][:-1], *self._said(span))) == _labelled(name)
            and _AND_ANOTHER.fullmatch(
                self._text[self._tokens[found[-1]].end() : token.start()].lower()
            )
            for found, places in self._found.items()
            if found[-1] < span[0] and len(name) > 1
        )

    def _by_its_end(self, span: range, name: Words) -> bool:
        said = self._said(span)
        return self._is_short_for(span, name) and _is_misspelt(said, name[-len(said) :])

    def _by_its_start(self, span: range, name: Words) -> bool:
        """Match the start of a name, if only a joining word follows, as it may be a word itself."""
        after = self._after(span)
        ends = not after or after in _LEADS or _is_label(name[-1])
        return (
            ends
            and self._is_short_for(span, name)
            and _is_misspelt(self._said(span), name[: len(span)])
        )

    def _by_its_qualifier(self, span: range, name: Words) -> bool:
        """Match the "red" of "the red or blue room", and of "the blue room but not the red"."""
        if len(name) < 2 or _run_together(self._said(span)) != _run_together(name[:-1]):
            return False
        kind, after = name[-1], self._after(span)
        has_its_kind = any(word in (kind, f"{kind}s") for word in self._words)
        is_listed = self._before(span) == "the" or not self._joins_on(span.start)
        is_whole = not after or after in _LEADS - _ARTICLES or after in ("one", "nor")
        goes_on_a_list = f"{kind}s" in self._words and self._is_taken(span.start - 1)
        is_led = self._before(span) == "the" or goes_on_a_list
        is_first_of_all = self._words[span[0]] in _ORDINALS and not is_led
        return has_its_kind and is_listed and is_whole and not is_first_of_all

    def _is_short_for(self, span: range, name: Words) -> bool:
        said = self._said(span)
        if set(said) <= _QUALIFIERS | _LEADS or len(said[0]) < 3 or said[0] in NUMBER_WORDS:
            return False
        if set(said) <= _ORDERS and self._before(span) not in _ARTICLES:
            return False
        return len(said) < len(name) and self._is_led(span) and not self._is_another(span, name)

    def _is_another(self, span: range, name: Words) -> bool:
        """Say whether the words name some other place, like "south charger" or "charger 2"."""
        before, after = self._before(span), self._after(span)
        has_article = self._before(range(span.start - 1, span.stop)) in _ARTICLES
        if before in _QUALIFIERS and (has_article or before not in _ALSO_ORDER_WORDS):
            return True
        if after and self._tokens[span[-1]].end() == self._tokens[span.stop].start():
            return True  # "pad B1"
        if _is_label(self._words[span[-1]]) or not after or not _is_label(after):
            return False
        mark = self._text[self._tokens[span.stop].end() :][:1]
        if mark == ")" and "(" not in self._text:
            return False  # "1) crane 2) charger"
        if mark == "." and re.search(r"(?:^|: )1\. ", self._text):
            return False  # "1. crane 2. charger"
        return after not in ("a", "i", "s", "one") or (_is_label(name[-1]) and after != "s")

    def _is_led(self, span: range) -> bool:
        before = self._before(span)
        return not before or before in _LEADS or self._is_taken(span[0] - 1)

    def _said(self, span: range) -> Words:
        return self._words[span.start : span.stop]

    def _before(self, span: range) -> str:
        return self._words[span.start - 1] if self._joins_on(span.start) else ""

    def _after(self, span: range) -> str:
        return self._words[span.stop] if self._joins_on(span.stop) else ""

    def _joins_on(self, index: int) -> bool:
        """Say whether this word follows the one before with no punctuation between them."""
        if not 0 < index < len(self._tokens):
            return False
        gap = self._text[self._tokens[index - 1].end() : self._tokens[index].start()]
        return gap != " - " and _WITHIN_A_NAME.fullmatch(gap) is not None

    def _is_taken(self, index: int) -> bool:
        return any(index in span for span in self._found)
