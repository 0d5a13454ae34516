"""Finds where a reading turns its words round: a ban into a goal, or a floor into a ceiling."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from twinpilot.missions.program import Go, Program
from twinpilot.missions.reading.letters import EACH_OF, KIND_OF
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.parser import side_of
from twinpilot.missions.reading.phrases import Kind, Phrase
from twinpilot.missions.reading.remarks import reasons_in

Span = tuple[int, int]

_NEGATION = r"\bnot|n't|\bdont|\bcant|cannot|\bnever|without"
_BAN = (
    rf"(?:{_NEGATION}|avoid\w*|\bnor|neither|except|refrain from|nowhere|forbidden|prohibited"
    r"|(?:away|clear|out|back) (?:from|of)|(?:keep|stay)\w* off|(?:any|every)where but)"
)
_PLACES = r"[A-H](?:(?:,| or| and| nor|, or|, and) [A-H](?! first| then| is))*"
_BANNED = re.compile(rf"{_BAN}((?: [a-z']+){{0,5}}?) ({_PLACES})")
_BAN_LIFTED = re.compile(
    r"\b(?:stop|cease|quit|forget|fail|until|till|before|unless|less|fewer|if|leave|leaving|outside"
    r"|it|there|and|so|matter|care|mind|land|park|exceed|faster|above|below|higher|lower|more|miss|skip|get|reach)\b"
)
_SENT_TO = re.compile(r"(?:^|[.;] )(?:please |first )?(?:visit|(?:go|fly|drive|head) to) ([A-H])")
_EXCEPTED = re.compile(
    r"\b(?:except|but|not|skip\w*|apart|other than|exclud\w+|omit|(?:leave|miss) out)"
    r"(?: for| from)? ([A-H](?:,? (?:and |or )?[A-H])*)"
)
_BEFORE_LEAVING = re.compile(r"\bbefore (?:leaving|departing|you leave|you depart) ([A-H])")
_POINTS_THERE = re.compile(r"\b(?:it|there|them|that)\b|^[^A-H]*(?:\bgo|look|check|[P-R])[^A-H]*$")
_NAMES_A_GOAL = re.compile(
    r"\b(?:stop|destination|targets?|goal|route|order|first|next|last|finish|start|you|visit\w*|go\w*"
    r"|course|plan|run|rounds?|loop|lap|patrol|places|list|path|need\w*|one|fine|after|choice|backup)\b"
)
_BOUND = re.compile(
    r"\b(?:(below|under|beneath|slower than|lower than|less than)"
    r"|above|over|beyond|faster than|higher than|more than|at least|minimum(?: \w+)?(?: of)?)"
    r" ([MOX-Z]) \w+"
)
_DENIED = re.compile(rf"(?:{_NEGATION}|\bno|nothing|avoid\w*)\b(?:(?! and | then )[^,.;])*$")


def gone_against(masked: Masked, program: Program, phrases: Sequence[Phrase]) -> Iterator[Span]:
    """Yield the words whose sense the reading turns round."""
    legs = [step for step in program.all_steps() if isinstance(step, Go)]
    goals = {name for leg in legs for name in leg.places}
    barred = {*program.limits.avoid, *(ban.place for ban in program.bans)}
    barred |= {name for leg in legs for name in leg.avoiding}
    yield from _bans_on(goals - barred, masked)
    yield from _naming(_SENT_TO, {ban.visit for ban in program.bans} - goals, masked)
    yield from _naming(_EXCEPTED, (goals - barred) & _grouped(masked), masked)
    yield from _naming(_BEFORE_LEAVING, goals - _acted_at(program), masked)
    yield from _remarks_on(goals, masked, phrases)
    yield from _bounds_turned(masked, program)
    yield from _lanes_turned(program.limits.lane, phrases)


def _naming(words: re.Pattern[str], places: set[str], masked: Masked) -> Iterator[Span]:
    """Yield each match of the words whose letter stands for one of the places."""
    found = words.finditer(masked.text)
    return (each.span() for each in found if _names_any(each[1], places, masked))


def _grouped(masked: Masked) -> set[str]:
    """Return the places that are named as members of a group."""
    groups = (each.meaning for each in masked.letters.values() if each.shown == EACH_OF)
    return {name for names in groups if isinstance(names, tuple) for name in names}


def _acted_at(program: Program) -> set[str]:
    """Return the places at which the program does something other than going on."""
    places = set[str]()
    for step, after in pairwise([*program.all_steps(), None]):
        if isinstance(step, Go) and (step.at_each or not isinstance(after, Go | None)):
            places.update(step.places if step.at_each else step.places[-1:])
    return places


def _bans_on(goals: set[str], masked: Masked) -> Iterator[Span]:
    """Yield each ban on a list of places that has one of these, unless it is no ban after all."""
    text = masked.text
    for ban in _BANNED.finditer(text):
        is_a_correction = not ban[1] and "," in ban[2]  # "not A, B"
        is_a_test = re.search(r"\b(?:if|case|should)\b[^,.;]*$", text[: ban.start()])
        is_put_off = re.match(r" (?:until|till|before|unless|less|fewer|if)\b", text[ban.end() :])
        is_lifted = _BAN_LIFTED.search(ban[1]) or is_a_correction or is_a_test or is_put_off
        if not is_lifted and _names_any(ban[2], goals, masked):
            yield ban.span()


def _remarks_on(goals: set[str], masked: Masked, phrases: Sequence[Phrase]) -> Iterator[Span]:
    """Yield each remark whose place is one of these, though nothing else points to it."""
    text = masked.text
    remarks = [(each.start, each.end) for each in phrases if each.kind is Kind.REMARK]
    for start, end in (*remarks, *reasons_in(text)):
        rest, said = text[:start] + text[end:], text[start:end]
        only_there = "".join(letter for letter in said if letter not in rest)
        is_meant = _POINTS_THERE.search(rest) or _NAMES_A_GOAL.search(said)
        if not is_meant and _names_any(only_there, goals, masked):
            yield start, end


def _bounds_turned(masked: Masked, program: Program) -> Iterator[Span]:
    """Yield each lower bound that the reading takes for an upper one, and the reverse."""
    limits = program.limits
    for bound in _BOUND.finditer(masked.text):
        is_upper = bool(bound[1]) != bool(_DENIED.search(masked.text[: bound.start()]))
        value, is_a_speed = masked.letters[bound[2]].meaning, KIND_OF[bound[2]] == "speed"
        turned = limits.min_height_m if is_upper else limits.max_height_m
        if (is_a_speed and not is_upper) or (not is_a_speed and turned == value):
            yield bound.span()


def _lanes_turned(lane: str, phrases: Sequence[Phrase]) -> Iterator[Span]:
    """Yield the whole sentence, if the reading has a lane that no phrase plainly asks for."""
    if lane and lane not in (side_of(each) for each in phrases if each.kind is Kind.LANE):
        yield phrases[0].start, phrases[-1].end


def _names_any(text: str, places: set[str], masked: Masked) -> bool:
    meanings = (masked.letters[letter].meaning for letter in re.findall("[A-H]", text))
    return any(isinstance(names, tuple) and not places.isdisjoint(names) for names in meanings)
