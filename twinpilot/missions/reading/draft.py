"""A mission being put together, from plain words or the strict syntax, and all that is wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from twinpilot.runtime.types import Mission

LANES = ("left", "middle", "right")
MOST_LISTED = 12


@dataclass
class Draft:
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
        if speed_mps is not None and 0 < speed_mps < math.inf:
            self.speeds_mps.append(speed_mps)
        else:
            self.objections.append("a speed limit is a positive number with a unit, like 2 m/s")

    @property
    def mission(self) -> Mission:
        """Of several speed limits, the lowest meets them all."""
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
