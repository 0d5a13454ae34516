"""Checks that preferences account for every clause, condition and number, and add nothing.

People have many words for a manner, so one that `words.txt` lacks may stand in a clause that has a
rule's signs, or in a reason. It may not say when or where, since that would be a condition.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

from twinpilot.missions.preferences import signs
from twinpilot.missions.preferences.line import KIND_OF, Rule
from twinpilot.missions.preferences.polarity import goes_against
from twinpilot.missions.preferences.signs import any_of, has
from twinpilot.missions.reading.accounting import SHORTEST_MISTYPED
from twinpilot.missions.reading.places import is_typo
from twinpilot.missions.reading.polarity import Span
from twinpilot.missions.reading.remarks import reasons_in
from twinpilot.missions.reading.skills_and_events import stem

_SIGNS = {
    "gap": any_of(signs.AHEAD, "[ST] seconds"),
    "truck": signs.TRUCKS,
    "pass": signs.PASSING,
    "lane": any_of(
        signs.HOGGING,
        r"lanes?|unless|except\w*|apart|bar|when\w*|after|not \w+ing|only (?:\w+ ){0,2}to|back"
        r"|otherwise|between|default",
    ),
    "steady": any_of(signs.WEAVING, "lanes?|line"),
    "gentle": any_of(signs.SMOOTH, r"eas[ey]|stead\w+|stops?|starts?|gas|launch\w*|light\w*|even"),
    "people": signs.PEOPLE,
    "walls": signs.WALLS,
    "side": any_of(signs.SIDE, r"sides?|width|middle|half"),
    "slow": signs.SLOW,
    "all": any_of(
        signs.RULES,
        r"all|every\w+|that|what\w*|lot|norm\w+|usual|defaults?|you|your|before|start|slate|reset",
    ),
}
# Words that go on about a rule, and cannot show one by themselves.
_LOOSER = {
    signs.ROOM: "gap truck people walls",
    signs.AHEAD: "truck",
    signs.PASSING: "lane steady people walls",
    signs.SLOW: "gentle",
    signs.SIDE: "pass lane",
    signs.WITHDRAWAL: "forget",
}
# Words that ask for something, with the words of a line that can account for them.
_NEEDS = {
    signs.TRUCKS: "truck pass",
    signs.CROWDS: "people gap truck pass lane steady side gentle",
    any_of(r"walls?|shel[fv]\w*|rack\w*|obstacles?"): "walls side",
    any_of(r"tail-?gat\w+|headway"): "gap truck",
    any_of(r"undert[ao]k\w+"): "pass",
    any_of(r"overt[ao]k\w+"): "pass lane steady",
    any_of(r"(?:don'?t|not|never) pass"): "pass lane people walls steady",
    any_of(r"zoom\w*|whizz\w*|rac(?:e|ing)|speeding|(?:so|too) fast"): "slow gentle pass steady",
    any_of(r"(?:left|right)(?:-hand)? side"): "side lane pass",
    any_of(r"(?<!aim )(?<!go )for [ST] seconds(?! (?:gap|behind|of|rule|follow\w*|headway))"): "",
    any_of(r"hog\w*"): "lane",
    any_of(r"weav\w+|zig-?zag\w*|lane chang\w+|chang\w+ lanes?"): "steady side",
    any_of(r"gentl\w+|smooth\w*|jerk\w*"): "gentle slow",
    any_of(r"slowly|slow down|(?:go|be|it|drive|and) slow(?:er)?|crawl"): "slow gentle",
    any_of(r"(?:keep|stay|stick)(?: to| on)?(?: the)? (?:left|right)"): "side lane pass",
    any_of(r"turn (?:left|right|a?round)"): "",
    any_of(r"room|space|berth|clearance"): "gap truck people walls",
}
_ANY_SIGN = any_of(*_SIGNS.values(), *_LOOSER)
_A_LIMIT, _A_PLACE_TO_SLOW = any_of("limits?|caps?"), any_of("[A-D]", signs.PEOPLE, signs.WALLS)
_CLAUSE = re.compile(r"(?:(?! - | (?:and|but|so|plus|because|since) )[^,.;:!?]|(?<=\d)[.,](?=\d))+")
_JOINING = re.compile(r"\s*(?:(?:-|and|but|so|plus|also|then|because|since) )*")
_CONDITION = re.compile(
    r"(?<!\bas )(?<!even )(?<!grateful )(?<!appreciate it )(?<!prefer it )"
    + any_of(r"if|when\w*|while|whilst|unless|until|till|during|after|before|except|once|provided")
    + r"|\bas long as\b|\bin case\b"
)
_NO_CONDITION = any_of(
    r"possible|(?:you|u) (?:\w+ )?(?:can|could|please|would|will|must|have to|need|don'?t mind)"
    r"|you'd",
    r"safe|necessary|essential|unavoidable|practical|practicable|feasible|kind|needed|need|free"
    r"|clear|otherwise|further notice|done|driving|drive|moving|flying",
    r"(?:that|it)'?s (?:ok|okay|all right|alright)|(?:i|you're) (?:say|tell|told)|at once|a while",
)
_CIRCUMSTANCE = re.compile(
    any_of(r"in|on|at|inside|outside|near|a?round|through|over|under|with|without|along|across")
    + r"(?: (?!(?:to|from|of|is|are|you|i|we|please|as|like|than|that)\b)[\w'-]+){1,3}"
    r"|\bbehind (?:the |an? )?\w+(?= (?:car|vehicle|van)s?\b)"
)
_STATEMENT = re.compile(
    r"(?:i|i'?m|i'?ve|we|we'?re|we'?ve|it|it'?s|he|he'?s|she|she'?s|they|they'?re|there|there'?s"
    r"|that'?s"
    r"|this|those|these|my|our|his|her|their|the|nobody|you'?re|ur|you'?ve|you'?ll|you were|as"
    r"|like|however|(?:you|u) \w+ed)\b"
    r"(?! (?:\w+ )?(?:want|need|like|prefer|rather|must|should|shall|wish)\b)(?!'d)"
)
_SET_ASIDE = (
    r"\b(?:instead of|rather than|not|every) {0}|\bfrom {0} \w+ to [G-Z]"
    r"|{0} \w+(?: \w+)?,? (?:sorry|actually|no,|won'?t|isn'?t)"
)
_ANYTHING = any_of(signs.PEOPLE, signs.WALLS, signs.TRUCKS, "[A-D]")
# Exceptions, steps up from the present bound, other units, and what is behind or beside.
_NO_RULE = re.compile(
    any_of(
        rf"(?:except|apart from|other than|but not|(?:every|any)\w+ but|(?<=, )not|(?<=and )not)"
        rf"(?: (?:for|near|in|behind|from|a?round|at|the|when))* {_ANYTHING}",
        r"(?:increase|raise|widen|extend|lengthen)\w* (?:\w+ ){0,4}by [G-Z]",
        r"(?:add|another|an extra|an additional) [G-Z]|[G-Z] \w+ (?:more|further|extra)(?! than)",
        r"(?:car|truck|vehicle)[ -]?lengths?",
        r"ahead of (?:\w+ ){1,3}behind|tail-?gat\w+ (?:you|us|me)",
        rf"(?:next to|alongside|beside) (?:the |an? )?{signs.TRUCKS}",
    )
)
_NUMBER = re.compile(r"(?<!rule )(?<!clause )(?<![\w.])\d[\d.]*(?![\d.]*[ -]?wheeler| the )")


def unknown_words(text: str) -> list[Span]:
    """Return the words that no reading could account for."""
    spans = [each.span() for each in (*_NUMBER.finditer(text), *_NO_RULE.finditer(text))]
    for start, clause in _orders(text):
        limits = [each.span() for each in _CIRCUMSTANCE.finditer(clause)]
        limits += [(each.start(), len(clause)) for each in _CONDITION.finditer(clause)]
        limits += [] if has(_ANY_SIGN, _respelt(clause)) else [(0, len(clause))]
        for word in re.finditer(r"[a-z][a-z']+", clause):
            must_be_known = any(first <= word.start() < last for first, last in limits)
            if _is_beyond(word[0]) or (must_be_known and not _is_known(word[0])):
                spans.append((start + word.start(), start + word.end()))
    return sorted(spans)


def unaccounted(text: str, rules: Sequence[Rule]) -> list[Span]:
    """Return the words that rules leave out or go against, or all if they add any."""
    said, whole = _respelt(text), [(0, len(text))]
    clauses = [clause for _, clause in _clauses(said)]
    for rule in rules:
        own = [each for each in clauses if has(any_of(*_signs_of(rule)), each)]
        own = (
            clauses
            if rule[0] in ("pass", "lane") and not has(signs.SIDE + "|undert", " ".join(own))
            else own
        )
        if not all(has(sign, said) for sign in _signs_of(rule)) or goes_against(rule, own, said):
            return whole
    if ("forget", "slow") in rules and has(_A_LIMIT, said) and not has(_A_PLACE_TO_SLOW, said):
        return whole  # since a mission's limit cannot be lifted
    return sorted([*_letters_left(text, rules), *_clauses_left(text, rules)])


def _signs_of(rule: Rule) -> list[str]:
    """Return the signs that a rule needs, all of them."""
    return [_SIGNS.get(word, word) for word in rule if word in _SIGNS or word in KIND_OF]


def _letters_left(text: str, rules: Sequence[Rule]) -> Iterator[Span]:
    used = {word for rule in rules for word in rule}
    for start, clause in _clauses(text):
        is_withdrawn = any(
            rule[0] == "forget" and has(_signs_of(rule)[0], clause) for rule in rules
        )
        is_withdrawn &= has(signs.WITHDRAWAL, clause) or all(rule[0] == "forget" for rule in rules)
        for letter in re.finditer("[A-Z]", clause):
            is_a_number = KIND_OF[letter[0]] not in ("place", "quantity")
            is_set_aside = is_a_number and has(_SET_ASIDE.format(letter[0]), text)
            if not (letter[0] in used or is_withdrawn or is_set_aside):
                yield start + letter.start(), start + letter.end()


def _clauses_left(text: str, rules: Sequence[Rule]) -> Iterator[Span]:
    used = {word for rule in rules for word in rule}
    used |= {"people", "walls"} if ("forget", "slow") in rules else set()
    any_sign = any_of(*(sign for rule in rules for sign in _signs_of(rule)), *_looser_signs(used))
    for start, written in _orders(text):
        clause = _respelt(written)
        needs = (topics.split() for words, topics in _NEEDS.items() if has(words, clause))
        is_left = "all" not in used and any(map(used.isdisjoint, needs))
        if not has(any_sign, clause):
            is_left |= not all(map(_is_known, re.findall(r"[a-z][a-z']+", clause)))
        for found in _CONDITION.finditer(clause):
            is_left |= not _holds_it(rules, clause[found.end() :])
        if is_left:
            yield start, start + len(written)


def _holds_it(rules: Sequence[Rule], condition: str) -> bool:
    """Say whether a condition is one that the rules have, or none at all, as "if you can" is."""
    own = [sign for rule in rules for sign in _signs_of(rule)]
    own += _looser_signs({word for rule in rules for word in rule} - {"forget"})
    return not condition.strip() or has(any_of(_NO_CONDITION, *own), condition)


def _looser_signs(used: set[str]) -> list[str]:
    return [sign for sign, topics in _LOOSER.items() if not used.isdisjoint(topics.split())]


def _clauses(text: str) -> Iterator[tuple[int, str]]:
    for found in _CLAUSE.finditer(text):
        joining = _JOINING.match(text, found.start())
        start = joining.end() if joining else found.start()
        if start < found.end():
            yield start, text[start : found.end()]


def _orders(text: str) -> Iterator[tuple[int, str]]:
    """Yield the clauses that are more than a reason or a remark. A lone clause always is."""
    clauses, reasons = list(_clauses(text)), list(reasons_in(text))
    for start, clause in clauses:
        is_a_reason = (
            _STATEMENT.match(clause)
            or text[:start].endswith(("because ", "since "))
            or has(r"^,? so ", text[start + len(clause) :])
            or any(first <= start < last for first, last in reasons)
        )
        is_a_reason = is_a_reason and not (
            text.startswith(":", start + len(clause)) and _is_beyond(clause)
        )
        if not (is_a_reason and clauses[1:]) or _CONDITION.match(clause) or has("[G-Z]", clause):
            yield start, clause


def _respelt(text: str) -> str:
    """Mend the slips in words that are signs."""
    return re.sub(r"[a-z]{4,}", lambda word: _meant(word[0]), text)


def _meant(word: str) -> str:
    if stem(word) in _listed("known"):
        return word
    is_short = len(word) < SHORTEST_MISTYPED
    alike = (each for each in _words("often") if not is_short or sorted(each) == sorted(word))
    return next((each for each in alike if is_typo(word, each, alone=True)), word)


def _is_beyond(words: str) -> bool:
    return any({each, each.removesuffix("s")} & {*_words("beyond")} for each in words.split())


def _is_known(word: str) -> bool:
    word = _meant(word.removesuffix("'s").replace("'", ""))
    return stem(word) in _listed("known") or has(_ANY_SIGN, word)


@cache
def _words(heading: str) -> list[str]:
    text = re.sub(r"(?m)^#.*", "", files(__package__).joinpath("words.txt").read_text("utf-8"))
    _, *sections = re.split(r"(?m)^\[(.+)\]$", text)
    pairs = zip(sections[::2], sections[1::2], strict=True)
    return [word for names, words in pairs if heading in names.split() for word in words.split()]


@cache
def _listed(heading: str) -> frozenset[str]:
    return frozenset(map(stem, _words(heading)))
