"""Tells a call to stop from the waits and aborts of a program, which only may be one.

Both halt the vehicle at once. Only words that may be a call are read as a mission afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain

from twinpilot.missions.preferences.calls import without_preferences
from twinpilot.missions.program import Names
from twinpilot.missions.quantities import Quantity, find_quantities
from twinpilot.missions.reading.letters import Mention
from twinpilot.missions.reading.skills_and_events import (
    find_events,
    find_hinted_events,
    find_scattered,
    find_skills,
)
from twinpilot.missions.replies import LONGEST_INSTRUCTION, says_clear
from twinpilot.missions.stop_words import StopCall, stop_call
from twinpilot.missions.syntax import parse

_CRIED = re.compile(
    r"^\W*(?:stop|halt|abort|freeze|wait)(?: now| please| it)?\s*[,.!]"
    r"|\b(?:stop|halt|wait)(?: now)?!"
    r"|^\W*(?:stop|halt|freeze) (?:at once|(?:right )?now|immediately)"
    r"|^\W*hold on\b(?! (?:until|till|for)\b)",
    re.IGNORECASE,
)
# These match text in which `_outlined` has put EVENT for each event and TIME for each time.
_IF = (
    r"\b(?:if|when(?:ever)?|un(?:til|less)|till?|once|while|as (?:soon|long) as|should|in case"
    r"|(?:any|each|every) ?time|the (?:moment|second|instant)|on|(?:event|sign) of)\b"
)
_CONDITION = re.compile(rf"{_IF}[^,]*EVENT|\b(?:wait|hold|pause|stand by|allow|give)[^,]* EVENT")
_RESTING = r"wait|hold(?: \w+)?|hover|pause|stay(?: \w+)?|remain|sit|stand(?: \w+)?|hang on"
_HALTING = r"stop|halt|abort|freeze|cancel|brake|(?:end|scrub) the \w+|pull over|(?:don't|not) move"
_ON_A_CONDITION = re.compile(rf"\b(?:{_RESTING}|{_HALTING})\b")
_FOR_A_TIME = re.compile(
    rf"(?:\b(?:{_RESTING})|(?<=. )(?:stop|halt|freeze)(?! \w+ing))\b(?=[^,]*TIME)"
    rf"|TIME\S* (?:{_RESTING}|stop)\b|stop(?= for TIME (?:at|by|in) )"
)
_INNOCENT = re.compile(
    r"\b(?:(?:each|every|where you|everywhere you|EVENT to|the \w+ to|let it) stop|get back"
    r"|mind the order|(?:just|then|then,) wait|until i cancel|switch off|(?<=. )stopping"
    rf"|(?:{_RESTING}|keep still)(?= (?:\w+ )?(?:until|till|while|for|out)\b))\b"
)
_IN_A_MISSION = "stop at place"  # what `stop_call` takes for part of one, unless there is danger


def call_in(text: str, names: Names) -> StopCall:
    """Say how surely words are a call to stop."""
    call = StopCall.NONE if says_clear(text) else stop_call(text, names.places)
    if call in (StopCall.NONE, StopCall.EMERGENCY) or len(text) > LONGEST_INSTRUCTION:
        return call
    if (rest := without_preferences(text, names)) != text:
        call = min(call, stop_call(rest, names.places))
    return StopCall.POSSIBLE if call is StopCall.CERTAIN and _is_a_program(rest, names) else call


def _is_a_program(text: str, names: Names) -> bool:
    if _CRIED.search(text):
        return False
    parsed, is_strict = parse(text, names), re.fullmatch(r"go [^.!?]*[;{][^.,!?]*", text)
    if parsed and (not parsed.objection or is_strict):
        return True
    found: list[Mention | Quantity] = [
        *find_events(text, names, []),
        *find_hinted_events(text, names),
        *chain(find_skills(text, names), find_scattered(text, names)),
        *find_quantities(text),
    ]
    kinds, sentences = {each.kind for each in found}, re.split(r"[.;!?] ", _outlined(text, found))
    names_a_place = any(place.casefold() in text.casefold() for place in (*names.places, "home"))
    is_a_task = names_a_place + ("skill" in kinds) + ("time" in kinds) > 1
    if not (is_a_task or any(map(_CONDITION.search, sentences))):
        return False
    # Whatever the waits and conditions do not explain may still be a call to stop.
    rest = ". ".join(
        (_ON_A_CONDITION if _CONDITION.search(each) else _FOR_A_TIME).sub(_IN_A_MISSION, each)
        for each in sentences
    )
    return stop_call(_INNOCENT.sub(_IN_A_MISSION, rest), names.places) < StopCall.CERTAIN


def _outlined(text: str, found: Sequence[Mention | Quantity]) -> str:
    parts, end = [], 0
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if each.kind in ("event", "time") and each.start >= end:
            parts += [text[end : each.start].lower(), each.kind.upper()]
            end = each.end
    return "".join([*parts, text[end:].lower()])


def says_stop(text: str, names: Names) -> bool:
    """True of "There is a child, stop" and "don't move", and not of "stop by pad B"."""
    return call_in(text, names) >= StopCall.CERTAIN
