"""Tells a remark, like "the floor is wet", from an order.

A remark is the one place where unknown words are let pass. So it needs the shape of a statement,
and no word that could make it an order, a rule or a condition.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from twinpilot.missions.quantities import NUMBER_WORDS
from twinpilot.missions.reading.letters import KIND_OF, LETTERS

_NEGATIONS = "no not never none nobody nothing nowhere neither nor without except unless hardly"
_CONDITIONS = (
    "if when whenever once until till while before after afterwards then provided providing "
    "assuming assume suppose supposing case event whether otherwise else or only depending moment "
    "soon later first last next instead"
)
_DUTIES = (
    "must should shall ought needed wanted like required require requires "
    "expected supposed allowed permitted mandatory necessary essential important better best "
    "sure ensure yourself task job goal plan idea rule optional"
)
_COUNTS_AND_TIMES = (
    "again twice thrice times every each always forever repeat repeated repeating repeatedly loop "
    "endless endlessly infinite infinitely continuous continuously daily hourly hundred "
    "noon midnight dawn dusk sunrise sunset tonight tomorrow deadline clock hour hours minute "
    "minutes seconds monday tuesday wednesday thursday friday saturday sunday"
)
_DRIVING = (
    "lane lanes left right middle speed limit slow slowly slower fast faster quickly minimum min "
    "least lowest lower height altitude reverse reversed opposite backwards go come return land "
    "landing park stop wait stay keep avoid"
)
_RETRACTIONS = (
    "cancel cancelled canceled abort abandon halt quit suspend postpone delay defer skip omit "
    "ignore joke joking kidding mistake wrong"
)
_TASK_WORDS = (
    "photo photos photograph picture pictures pic pics video footage film record scan sample "
    "take bring fetch get grab pick put give carry deliver collect find search look check see "
    "tell say ask call report send show verify confirm count measure read turn switch follow let"
)
_LISTS = (_NEGATIONS, _CONDITIONS, _DUTIES, _COUNTS_AND_TIMES, _DRIVING, _RETRACTIONS, _TASK_WORDS)
SIGNIFICANT_WORDS = frozenset(
    {*" ".join(_LISTS).split(), *NUMBER_WORDS, *KIND_OF} - {*LETTERS["place"]}
)
WARNINGS = frozenset(
    ["forbidden", "prohibited", "restricted", "banned", "barred", "limits", "bounds", "closed",
     "dangerous", "danger", "unsafe", "hazardous", "deadly", "illegal", "blocked", "bad"]
)  # fmt: skip

_BREAKS = (",", ".", ";", ":", "?", "-", "so", "but")
_REASONS = ("because", "since")
_ARTICLE = "(?:the|a|an|my|our|your|its|their|this|that|these|those|some|lots of|a lot of) "
_PRONOUN = "(?:i|we|it|he|she|they|there) "
_LINK = "(?:me|us|them|you|to|is|are|as|since|where|what|which|who|how|and|but) "
_SUBJECT = rf"(?:{_ARTICLE})?(?:(?!{_ARTICLE}|{_PRONOUN}|{_LINK})\w+ ){{1,3}}"
_VERB = "(?:is|are|am|was|were|has|have|had|will|looks|seems|feel|feels|went|reported|found) "
# What shows the 's of "the road's icy" to be a verb, unlike that of "John's office".
_STATE = rf"(?:{_ARTICLE}|(?:\w+(?:ing|ed|y)|been|over|under|asleep|on|wet|fine) )"
_STATEMENT = (
    rf"(?:because |since |as )?"
    rf"(?:(?:{_PRONOUN}|this |that )(?:{_VERB}|'s )|{_SUBJECT}(?:{_VERB}|'s (?={_STATE})))"
    r"(?!to |.*\b(?:you |need|want|and (?![A-H] ))).*"
)
_SIGHTINGS = (  # they have no verb
    r"(?:lots of )?(?:\w+[^s]s|people|children|traffic) (?:ahead|about|around) (?:today )?",
    rf"(?:got )?{_SUBJECT}(?:at|in|on|near|by|for) [A-H] ",
    rf"{_SUBJECT}(?:risk|hazard) ",
    "(?:windy|gusty|foggy|icy|wet|dark|busy) (?:up top|out|today|here|there) ",
)
_REMARK = re.compile("|".join([_STATEMENT, *_SIGHTINGS]))


def clause_end(words: Sequence[str], start: int) -> int:
    """Return the index after the clause that begins at `start`. A break is a clause by itself."""
    if words[start] in _BREAKS:
        return start + 1
    for at in range(start + 1, len(words)):
        if words[at] in (*_BREAKS, *_REASONS) or list(words[at : at + 2]) == ["and", "you"]:
            return at
    return len(words)


def is_remark(words: Sequence[str], start: int, end: int) -> bool:
    clause, following = words[start:end], list(words[end : end + 2])
    is_whole = start == 0 or words[start - 1] in _BREAKS or clause[0] in _REASONS
    is_plain = all(
        word.removeprefix("'").isalpha() and word not in SIGNIFICANT_WORDS for word in clause
    )
    if not (is_whole and is_plain) or following[:1] in (["?"], [":"]):
        return False
    text = " ".join(clause) + " "
    is_a_purpose = start > 0 and words[start - 1] == "so"  # "honk, so people are warned"
    if is_a_purpose or re.search(r"\b(?:(?:need|want)s? you |your (?!battery ))", text):
        return False
    is_a_reason = following[:1] == ["so"] or following == [",", "so"]
    return is_a_reason or _REMARK.fullmatch(text) is not None


def warns(remark: Sequence[str]) -> bool:
    """Say whether a remark is a warning, so that its places can only be ones to avoid."""
    return not WARNINGS.isdisjoint(remark)


_BETWEEN_CLAUSES = re.compile(
    r"[,.;:!?] ?| - | (?=(?:so|because|since|while (?:i|we|they|he|she)) )"
)
_REASON = re.compile(
    r"while (?:i|we|they|he|she)\b|"
    r"(?:so that|so|because|since|as) (?:i|we|it|they|he|she|there|everyone|nobody|people|the)\b"
    rf"|(?:{_ARTICLE}(?:\w+ )?)?\w+(?: \w+)?"
    r"(?:'s|'re|'ve| is| are| was| were| has| have| had| said| says)\b(?! (?:to|for|got to)\b)"
)
_PURPOSE = re.compile(r"(?<=[STL] seconds )(?:for (?:the \w+|it) to|to let (?:the \w+|it)) [a-z]+")
_TITLE = re.compile(
    r"(?!no\b|not\b|\w+ly\b)[a-z]+(?: [a-z]+){1,2}(?=: )"
)  # as in "change of shift: ..."
_TRIGGERS = "if when whenever until till unless"
_NO_REASON = frozenset(f"{_DUTIES} {_TASK_WORDS} {_COUNTS_AND_TIMES} {_TRIGGERS}".split())
_GOES_ON = re.compile(r"[I-Z]|\band (?![A-H]|i\b|we\b)|\bthen\b")


def reasons_in(text: str) -> Iterator[tuple[int, int]]:
    """Yield the clauses that only give a reason, such as "so that the driver can find you".

    These are looser than remarks, so they serve only where a model has read the sentence too.
    """
    for clause in _BETWEEN_CLAUSES.split(text):
        is_plain = all(
            each.isalpha() and each not in _NO_REASON for each in re.findall(r"\w+", clause)
        )
        if _REASON.match(clause) and is_plain and not _GOES_ON.search(clause):
            yield text.index(clause), text.index(clause) + len(clause)
    if (title := _TITLE.match(text)) and _NO_REASON.isdisjoint(title[0].split()):
        yield title.span()
    yield from (each.span() for each in _PURPOSE.finditer(text))
