"""Defines the line that the model writes for a sentence, such as `go B A avoid C max X land .`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from twinpilot.missions.reading.draft import LANES, Draft
from twinpilot.missions.reading.masking import PLACE_LETTERS, SPEED_LETTERS, Masked

END = "."
UNKNOWN = "?"  # a place that the site does not have, or a speed with no unit
MOST_WORDS = 24
OBJECTIONS = {
    "unsafe": "an instruction can only tighten the limits",
    "conflict": "it contradicts itself",
    "other": "a mission holds only places in order, places to avoid, a top speed, a lane, and "
    "landing or parking at the end",
}
LISTS = ("go", "avoid", "max", "skip")
KEYWORDS = (*LISTS, *LANES, "land", END)  # in this order, once each
WORDS = (*OBJECTIONS, *KEYWORDS, *PLACE_LETTERS, *SPEED_LETTERS, UNKNOWN)


class Line(NamedTuple):
    """The words of a line, and the probability that the model gives it."""

    words: tuple[str, ...]
    confidence: float


def prompt(masked: Masked) -> str:
    return f"> {masked.text} =>"


def allowed_after(words: Sequence[str], masked: Masked) -> list[str]:
    """Return the words that the line's grammar allows next.

    Every letter has to be used, if only to skip it, so that no zone is lost by oversight.
    """
    if len(words) >= MOST_WORDS or set(words) & set(OBJECTIONS):
        return [END]
    keyword = next((word for word in reversed(words) if word in KEYWORDS), "")
    later = list(KEYWORDS[KEYWORDS.index(keyword) + 1 :] if keyword else (*KEYWORDS, *OBJECTIONS))
    if unused := [each for each in (*masked.places, *masked.speeds_mps) if each not in words]:
        later = [word for word in later if word in (*LISTS, *OBJECTIONS)]
    elif "skip" in later:
        later.remove("skip")
    if keyword not in LISTS:
        return later
    letters = masked.speeds_mps if keyword == "max" else masked.places
    values = unused if keyword == "skip" else [*letters, UNKNOWN]
    return values if words[-1] == keyword else values + later


def meaning(words: Sequence[str], masked: Masked, places: Sequence[str]) -> Draft:
    """Turn a line into a draft mission, with the places and speeds that its letters stand for."""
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
        elif word != keyword and keyword != "skip":
            draft.name(masked.places.get(word, ()), avoided=keyword == "avoid")
    return draft


def line_of(
    masked: Masked,
    visit: Sequence[str],
    avoid: Sequence[str],
    speeds: Sequence[str],
    lanes: Sequence[str],
    *,
    lands: bool,
) -> tuple[str, ...]:
    """Write the line for a mission's parts. It skips the sentence's other letters."""
    used = {*visit, *avoid, *speeds}
    skipped = [each for each in (*masked.places, *masked.speeds_mps) if each not in used]
    words: list[str] = []
    for keyword, values in zip(LISTS, (visit, dict.fromkeys(avoid), speeds, skipped), strict=True):
        if values:
            words += [keyword, *values]
    words += [lane for lane in LANES if lane in lanes]
    return (*words, "land", END) if lands else (*words, END)
