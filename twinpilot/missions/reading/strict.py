"""The syntax that needs no model: `go north tower, pad B; avoid crane; max 2 m/s; land`."""

from __future__ import annotations

from collections.abc import Sequence

from twinpilot.missions.reading.draft import LANES, Draft
from twinpilot.missions.reading.speeds import find_speeds

EXAMPLE = "go PLACE, PLACE; avoid PLACE; max 2 m/s; lane right; land"


def parse(text: str, places: Sequence[str]) -> Draft | None:
    """None unless every clause opens with a keyword. Names are exact but for their case."""
    draft = Draft(places)
    for clause in filter(str.strip, text.split(";")):
        keyword, _, rest = clause.strip().partition(" ")
        keyword = keyword.lower()
        if keyword in ("go", "avoid"):
            for said in map(str.strip, rest.split(",")):
                draft.name(_named(said, places), avoided=keyword == "avoid", said=said)
        elif keyword == "max":
            whole = (each.mps for each in find_speeds(rest) if each[:2] == (0, len(rest)))
            draft.limit(next(whole, None))
        elif keyword == "lane" and rest.lower() in LANES:
            draft.lanes.append(rest.lower())
        elif keyword in ("land", "park") and not rest:
            draft.lands = True
        else:
            return None
    return draft


def _named(said: str, places: Sequence[str]) -> list[str]:
    if said in places:
        return [said]
    return [place for place in places if place.casefold().split() == said.casefold().split()]
