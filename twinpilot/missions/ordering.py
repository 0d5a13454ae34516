"""Chooses the order of the places that a program leaves free: the shortest that its bans allow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, permutations

from twinpilot.missions.program import Ban, Go, Program, Step, Steps, with_blocks

MOST_TRIED = 7  # places of which every order is tried; of more, the nearest always comes next

Distance = Callable[[str, str], float]
"""The length of the way between two places. The place "" is where the vehicle is."""


def ordered(program: Program, distance: Distance | None = None) -> Program:
    """Put every free list in order. With no `distance`, only bans change the order as said."""
    arrange = partial(_arranged, bans=program.bans, distance=distance)
    handlers = tuple(each._replace(steps=arrange(each.steps, "")) for each in program.handlers)
    return replace(program, steps=arrange(program.steps, ""), handlers=handlers)


def _arranged(steps: Steps, at: str, bans: Sequence[Ban], distance: Distance | None) -> Steps:
    arranged: list[Step] = []
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if isinstance(step, Go) and step.order == "either" and distance:
            step = replace(step, places=_nearest_first(step.places, partial(distance, at)))
        elif isinstance(step, Go) and step.order == "any":
            is_fixed = isinstance(following, Go) and following.order == "listed"
            then = following.places[:1] if isinstance(following, Go) and is_fixed else ()
            places = _tour(at, tuple(dict.fromkeys(step.places)), then, bans, distance)
            step = replace(step, places=places, order="listed" if distance else "any")
        if isinstance(step, Go):
            at = step.places[0 if step.order == "either" else -1]
        arranged.append(with_blocks(step, partial(_arranged, at=at, bans=bans, distance=distance)))
    return tuple(arranged)


def _nearest_first(places: Sequence[str], away_m: Callable[[str], float]) -> tuple[str, ...]:
    """Sort choices by distance, and drop those that there is no way to, unless that is all."""
    open_ones = [place for place in places if away_m(place) < math.inf]
    return tuple(sorted(open_ones or places, key=away_m))


def _tour(
    start: str,
    places: tuple[str, ...],
    then: tuple[str, ...],
    bans: Sequence[Ban],
    distance: Distance | None,
) -> tuple[str, ...]:
    def may_lead(place: str, later: Sequence[str]) -> bool:
        early = any(Ban(place, "until", other) in bans for other in later)
        return not (early or any(Ban(other, "after", place) in bans for other in later))

    if distance and len(places) <= MOST_TRIED:
        allowed = [
            order
            for order in permutations(places)
            if all(may_lead(place, order[at + 1 :]) for at, place in enumerate(order))
        ]
        return min(
            allowed or [places],
            key=lambda order: sum(distance(*leg) for leg in pairwise((start, *order, *then))),
        )
    tour, left = [start], list(places)
    while left:
        free = [each for each in left if may_lead(each, [o for o in left if o != each])] or left
        tour.append(min(free, key=partial(distance, tour[-1])) if distance else free[0])
        left.remove(tour[-1])
    return tuple(tour[1:])
