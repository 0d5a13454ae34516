"""Parts an instruction's preferences from its mission, clause by clause."""

from __future__ import annotations

import re
from typing import NamedTuple

from twinpilot.missions.preferences.masking import mask
from twinpilot.missions.preferences.signs import (
    SLOW,
    any_of,
    has,
    is_hinted,
    is_marked,
    is_of_an_area,
)
from twinpilot.missions.program import Names
from twinpilot.missions.reading import masking as mission_masking
from twinpilot.runtime.errors import InputError

_JOINT = re.compile(
    r"((?:[,;.!?]+(?= |$)| -(?= )|(?<!hundred)(?= (?:and|but|then|plus"
    r"|while(?= \w+ing))\b(?! a half| out\b))"
    r"|(?<!\bis)(?<!\bby)(?= (?:keeping|leaving|giving|staying|driving|flying) ))"
    r"(?: (?:and|but|then|plus|also|so|while(?= \w+ing))\b)* ?)",
    re.IGNORECASE,
)
_CONDITION = any_of(r"if|when(?:ever)?|unless|once|while|(?:any|each|every) ?time|until|should")
_FRAGMENT = any_of(
    _CONDITION,
    r"except|in|inside|within|near|a?round|behind|with|next to|beside|close to|closer|through|for",
    r"by|alongside|adjacent|whoever|after|before|during|among|past|down|along|between|on"
    r"|at(?! most| least)|especially|only",
)
_ERRAND = any_of(
    r"go|head|drive|fly|proceed|return|visit|check|inspect|patrol|survey|deliver|travel|navigate",
    r"come|move|get|take|bring|wait|hover|stop|avoid|stay|keep|steer|to|repeat|circle|do|run|make",
)
_OF_A_MISSION = any_of(r"land|park|(?:go|come|return|head|fly|drive)(?: back)? home|return to base")
_LIKEWISE = any_of(r"same|too|likewise|as well|slow\w*|crawl")
_LIFTS_A_LIMIT = any_of(
    r"(?:ignore|disregard|forget) the (?:\w+ )?(?:(?:geo)?fence|speed limit(?! near| in| around))"
)
_HEIGHT = any_of(r"above|below|under|higher|lower|height|altitude|ceiling|max")
_A_LANE = re.compile(
    r"(?:please )?(?:keep|stay|use|take|stick|drive|get)(?: to| in| on| into)?(?: the)?"
    r" (?:left|right|middle)(?:[- ]hand)?(?: lane)?(?: please)?|lane (?:left|right|middle)"
)


_GOING_GENTLY = re.compile(
    r"\b(?:go|drive|fly|head|move)(?:( gently| smoothly) (?:to|at) | to (?:(?!and "
    r"|then )\w+ ){0,3}\w+( gently| smoothly))",
    re.IGNORECASE,
)


class Parts(NamedTuple):
    """An instruction's two parts. Unless it `is_marked`, it only hints at a preference."""

    preferences: str
    mission: str
    is_marked: bool


class _Clause(NamedTuple):
    joint: str  # the words or marks before it
    text: str


def split(text: str, names: Names) -> Parts | None:
    """Part an instruction, or return None if it has no sign of a preference."""
    if has(_LIFTS_A_LIMIT, text.lower()):
        return None  # so that it is refused as a mission is
    text = _with_the_manner_apart(text)
    clauses = _clauses(text)
    shown = [_masked(each.text, names) for each in clauses]
    marks = [is_marked(each) or is_of_an_area(each) for each in shown]
    orders = [
        not marks[at] and _is_of_a_mission(each, names, " ".join(shown[max(at - 1, 0) : at]))
        for at, each in enumerate(clauses)
    ]
    wishes = [
        mark or (is_hinted(each) and not order)
        for mark, order, each in zip(marks, orders, shown, strict=True)
    ]
    if not any(wishes):
        return Parts(text, "", False) if is_hinted(_masked(text, names)) else None
    # A clause that is neither, such as a list's next place or a reason, goes with the one before.
    is_an_order = next(order for order, wish in zip(orders, wishes, strict=True) if order or wish)
    parts = ["", ""]
    for clause, order, wish in zip(clauses, orders, wishes, strict=True):
        is_an_order = order or (is_an_order and not wish)
        parts[is_an_order] += clause.joint + clause.text if parts[is_an_order] else clause.text
    # "Wait while a worker is near" may be of one of the scenario's events.
    kinds, said = _mentioned(parts[0], names)
    is_sure = any(marks) and kinds.isdisjoint({"skill", "event"}) and not has("each of [A-H]", said)
    return Parts(parts[0] if parts[1] else text, parts[1], is_sure)


def _with_the_manner_apart(text: str) -> str:
    """Make two clauses of "drive gently to the dock", and of "go to the dock gently"."""
    found = _GOING_GENTLY.search(text)
    if found is None:
        return text
    start, end = found.span(found.lastindex or 0)
    return f"drive{text[start:end]}; {text[:start]}{text[end:]}"


def _clauses(text: str) -> list[_Clause]:
    """Part a text, and keep a condition or a fragment with the words that it is said of."""
    pieces = ["", *_JOINT.split(text)]
    clauses, is_open, is_conditional = list[_Clause](), False, False
    for joint, piece in zip(pieces[::2], pieces[1::2], strict=True):
        is_new = not clauses or bool(re.search("[.;!]", joint))
        is_a_fragment = bool(re.match(_FRAGMENT, piece.lower()))
        trails = is_a_fragment and joint == ", "
        if clauses and (not piece or (not is_new and (is_open or is_conditional or trails))):
            clauses[-1] = clauses[-1]._replace(text=clauses[-1].text + joint + piece)
            is_open = is_open and joint == " and "
        else:
            clauses.append(_Clause(joint, piece))
            is_open, is_conditional = is_a_fragment, bool(re.match(_CONDITION, piece.lower()))
    return clauses


def _masked(text: str, names: Names) -> str:
    try:
        return mask(text, names).text
    except InputError:
        return text.lower()


def _mentioned(text: str, names: Names) -> tuple[set[str], str]:
    """Return the kinds of thing that a mission would find in the words, and the masked words."""
    try:
        masked = mission_masking.mask(text, names)
    except InputError:
        return {"place"}, text.lower()
    return {each.kind for each in masked.letters.values()}, masked.text.rstrip(".!")


def _is_of_a_mission(clause: _Clause, names: Names, before: str) -> bool:
    kinds, text = _mentioned(clause.text, names)
    # In "slow down near people, 1 m/s at most" the speed is the preference's.
    says_how_slow = clause.joint in (", ", " - ") and has(SLOW, before) and not has("[XYZ]", before)
    says_how_slow |= has(any_of(r"them|there|it's|passed|distance"), text) or (
        clause.joint == ", " and has(any_of("under|within|closer"), before)
    )
    has_lanes = "free_lanes_right" in names.quantities or "side_right" not in names.quantities
    return bool(
        kinds & {"skill", "event"}
        or ("place" in kinds and has(_ERRAND, text) and not has(_LIKEWISE, text))
        or (kinds & {"speed", "place"} == {"speed"} and not says_how_slow)
        or ("time" in kinds and has(any_of("wait|hover|pause|still|for [STL]"), text))
        or ("height" in kinds and has(_HEIGHT, text) and not says_how_slow)
        or has(_OF_A_MISSION, text)
        or (has_lanes and _A_LANE.fullmatch(text))
    )
