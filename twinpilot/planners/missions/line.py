"""The line that the model writes, like `go B A avoid C max X land .`: its grammar and meaning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from twinpilot.planners.missions.draft import LANES, Draft
from twinpilot.planners.missions.masking import PLACE_LETTERS, SPEED_LETTERS, Masked

END = "."
UNKNOWN = "?"  # a place that the site does not have, or a speed with no unit
MOST_WORDS = 24
OBJECTIONS = {
    "unsafe": "an instruction can only tighten the limits",
    "conflict": "it contradicts itself",
    "other": "a mission holds only places in order, places to avoid, a top speed, a lane, and "
    "landing or parking at the end",
}
KEYWORDS = ("go", "avoid", "max", *LANES, "land", *OBJECTIONS, END)  # in this order, once each
WORDS = (*KEYWORDS, *PLACE_LETTERS, *SPEED_LETTERS, UNKNOWN)


class Line(NamedTuple):
    words: tuple[str, ...]
    confidence: float


def prompt(masked: Masked) -> str:
    return f"> {masked.text} =>"


def allowed_after(words: Sequence[str], masked: Masked) -> list[str]:
    keyword = next((word for word in reversed(words) if word in KEYWORDS), None)
    if keyword is None:
        return list(KEYWORDS)
    if len(words) >= MOST_WORDS:
        return [END]
    later = list(KEYWORDS[KEYWORDS.index(keyword) + 1 :])
    if keyword not in ("go", "avoid", "max"):
        return later
    values = [*(masked.speeds_mps if keyword == "max" else masked.places), UNKNOWN]
    return values if words[-1] == keyword else values + later


def meaning(words: Sequence[str], masked: Masked, places: Sequence[str]) -> Draft:
    draft, keyword = Draft(places), END
    for word in words:
        keyword = word if word in KEYWORDS else keyword
        if word in OBJECTIONS:
            draft.objections.insert(0, OBJECTIONS[word])
        elif word in LANES:
            draft.lanes.append(word)
        elif word == "land":
            draft.lands = True
        elif word != keyword and keyword == "max":
            draft.limit(masked.speeds_mps.get(word))
        elif word != keyword:
            draft.name(masked.places.get(word, ()), avoided=keyword == "avoid")
    return draft
