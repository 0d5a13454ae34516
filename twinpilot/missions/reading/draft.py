"""Collects a mission's parts and the objections to it, and parses the strict syntax.

The strict syntax needs no model: `go north tower, pad B; avoid crane; max 2 m/s; land`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from twinpilot.missions.reading.speeds import find_speeds
from twinpilot.runtime.types import Mission

LANES = ("left", "middle", "right")
MOST_LISTED = 12
STRICT_EXAMPLE = "go PLACE, PLACE; avoid PLACE; max 2 m/s; lane right; land"


@dataclass
class Draft:
    """A mission being put together, with all that has been found wrong with it so far."""

    places: Sequence[str]
    visit: list[str] = field(default_factory=list)
    avoid: list[str] = field(default_factory=list)
    speeds_mps: list[float] = field(default_factory=list)
    lanes: list[Any] = field(default_factory=list)
    lands: bool = False
    objections: list[str] = field(default_factory=list)

    def name(self, candidates: Sequence[str], *, avoided: bool, said: str = "") -> None:
        """Add a place, given those that the words could mean."""
        what = f"'{said}'" if said else "a place in it"
        if len(candidates) == 1:
            (self.avoid if avoided else self.visit).append(candidates[0])
        elif candidates:
            self.objections.append(f"{what} could be {' or '.join(candidates[:MOST_LISTED])}")
        else:
            self.objections.append(f"{what} is unknown; {self.known_places}")

    @property
    def known_places(self) -> str:
        more = ["..."] if len(self.places) > MOST_LISTED else []
        listed = ", ".join([*self.places[:MOST_LISTED], *more])
        return f"the places are {listed}" if listed else "there are no named places"

    def limit(self, speed_mps: float | None) -> None:
        """Add a speed limit, or an objection if it is not a positive number."""
        if speed_mps is not None and 0 < speed_mps < math.inf:
            self.speeds_mps.append(speed_mps)
        else:
            self.objections.append("a speed limit is a positive number with a unit, like 2 m/s")

    @property
    def mission(self) -> Mission:
        """The mission so far. Of several speed limits it has the lowest, which meets them all."""
        return Mission(
            visit=tuple(place for place, _ in groupby(self.visit)),
            avoid=tuple(dict.fromkeys(self.avoid)),
            max_speed_mps=min(self.speeds_mps, default=math.inf),
            lane=self.lanes[0] if self.lanes else "",
            finish="stop" if self.lands else "hold",
        )

    @property
    def only_avoids(self) -> bool:
        return self.mission == Mission(avoid=self.mission.avoid)

    @property
    def refusal(self) -> str:
        """The first reason to refuse the mission, or "" if there is none."""
        objections = self.objections + [
            f"it says both to visit and to avoid {place}"
            for place in self.visit
            if place in self.avoid
        ]
        if len(set(self.lanes)) > 1:
            objections.append("it names more than one lane")
        if self.mission == Mission():
            objections.append(
                "it gives no place to go to or avoid, speed limit or lane, in English"
            )
        return objections[0] if objections else ""


def parse_strict(text: str, places: Sequence[str]) -> Draft | None:
    """Parse the strict syntax, or return None unless every clause opens with a keyword.

    Names have to be exact, but for their case.
    """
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
