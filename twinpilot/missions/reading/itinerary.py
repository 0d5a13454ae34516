"""Puts the places to visit in the order that the words about them allow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from twinpilot.missions.reading.phrases import Kind, Phrase

LAST = -1
POSITIONS = {
    Kind.START_AT: 0, Kind.FIRST: 0, Kind.SECOND: 1, Kind.THIRD: 2, Kind.FOURTH: 3, Kind.FIFTH: 4,
    Kind.END_AT: LAST, Kind.LAST: LAST, Kind.FINALLY: LAST,
}  # fmt: skip
_SOONER = (Kind.AFTER, Kind.ON_REACHING, Kind.VIA)
RELATIONS = (*_SOONER, Kind.BEFORE, Kind.BEFORE_LANDING, Kind.TOWARD)


@dataclass(eq=False)
class Leg:
    """Places that one phrase named together. `position` is an index into the whole visit."""

    phrase: Phrase
    places: list[str]
    follows: list[Leg] = field(default_factory=list)
    after_then: bool = False
    position: int | None = None
    final_by: Phrase | None = None  # the words that make it the last, such as "land"


class Itinerary:
    """Orders a mission's legs as they were spoken, unless a word says otherwise.

    A phrase that contradicts the rest, or could mean two orders, is added to `unused`.
    """

    def __init__(self, unused: list[Phrase]) -> None:
        self.unused = unused
        self.legs: list[Leg] = []
        self.main: list[Leg] = []  # all but those of clauses like "after A" and "via A"

    def add(self, phrase: Phrase, places: list[str], *, after_then: bool) -> None:
        leg = Leg(phrase, places, after_then=after_then, position=POSITIONS.get(phrase.kind))
        if phrase.kind in (Kind.LAND_AT, Kind.HOLD_AT, Kind.END_AT):
            leg.final_by = phrase
        named = places
        if self.legs:
            # In "land at A after B and then C", C follows B, and not A.
            previous = self.legs[-1] if phrase.kind is Kind.PLACE else self.main[-1]
            if after_then or (previous.position != LAST and leg.position != 0):
                leg.follows.append(previous)
            if after_then and not leg.final_by:
                named = [previous.places[-1], *places]
        if _without_repeats(named) != named:
            self.unused.append(phrase)  # two visits in a row would merge into one
        self.legs.append(leg)
        self.main.append(leg)

    def take_back(self, replacement: Phrase) -> None:
        """Drop all legs for a correction, which is clear only if one place has been named."""
        endings = {leg.final_by.kind for leg in self.legs if leg.final_by}
        if len(_places(self.legs)) > 1 or endings - {replacement.kind}:
            self.unused.append(replacement)
        self.legs.clear()
        self.main.clear()

    def has_overtaken(self) -> bool:
        """Say whether the newest leg was put before one that need not be the last."""
        *earlier, newest = self.legs
        overtaken = (leg for leg in earlier if newest in leg.follows or newest.position == 0)
        return any(not leg.final_by for leg in overtaken)

    def qualify(self, phrase: Phrase) -> None:
        """Apply a word of order, or a clause like "after A", to the newest main leg."""
        leg = self.main[-1]
        if phrase.kind in RELATIONS:
            fits = self._relate(leg, phrase)
        elif phrase.kind in POSITIONS:
            fits = self._position(leg, phrase)
        elif phrase.kind in (Kind.EARLIER, Kind.ON_THE_WAY):
            fits = self._swap(leg)
        elif phrase.kind is Kind.AGAIN:
            fits = _places(self.legs).count(leg.places[-1]) > 1
        else:
            fits = False
        if not fits:
            self.unused.append(phrase)

    def visit(self) -> list[str]:
        """Return the places in the order in which they are to be visited."""
        ordered: list[Leg] = []
        for leg in sorted(self.legs, key=lambda leg: (bool(leg.final_by), leg.position != 0)):
            ordered += dict.fromkeys(each for each in self._up_to(leg) if each not in ordered)
        for at, leg in enumerate(ordered):
            if leg.final_by and _places(ordered[at:]) != _places([leg]):
                self.unused.append(leg.final_by)
            if leg.position not in (None, LAST, len(_places(ordered[:at]))):
                self.unused.append(leg.phrase)
        return _places(ordered)

    def _up_to(self, leg: Leg, later: tuple[Leg, ...] = ()) -> Iterator[Leg]:
        if leg in later:
            self.unused.append(leg.phrase)
            return
        for earlier in leg.follows:
            yield from self._up_to(earlier, (*later, leg))
        yield leg

    def _is_a_return(self, leg: Leg) -> bool:
        """Say whether the leg revisits a place, so that words about it could mean either visit."""
        return any(leg.places[-1] in other.places for other in self.legs if other is not leg)

    def _relate(self, leg: Leg, phrase: Phrase) -> bool:
        if self._is_a_return(leg) or len(leg.follows) > 1:
            return False
        named = [each for each in self.legs if set(phrase.places) <= set(each.places)]
        earlier = [each for each in self.legs if each is not leg]
        if not named and phrase.kind is Kind.AFTER and {*phrase.places} <= {*_places(earlier)}:
            leg.follows += [each for each in earlier if {*each.places} & {*phrase.places}]
            return True  # "A, then B, and C after A and B" visits each once
        is_new = not named or phrase.kind is Kind.VIA
        other = Leg(phrase, phrase.places) if is_new else named[-1]
        if is_new:
            self.legs.append(other)
        if phrase.kind is Kind.BEFORE_LANDING:
            other.final_by = phrase
        if phrase.kind not in _SOONER:
            other.follows.append(leg)
        elif is_new:
            other.follows, leg.follows = leg.follows, [other]
        elif other not in leg.follows:
            leg.follows.append(other)
        return not (is_new and phrase.kind is Kind.ON_REACHING)

    def _position(self, leg: Leg, phrase: Phrase) -> bool:
        leg.position = POSITIONS[phrase.kind]
        if leg.position == LAST:
            leg.final_by = phrase
        elif self._is_a_return(leg):
            first = self.main[0]
            if leg is first or (leg.position, leg.places) != (0, first.places[:1]):
                return False
            self.legs.remove(leg)  # "from A to B, A first" says nothing new
            self.main.remove(leg)
        elif not leg.after_then:
            leg.follows = [each for each in leg.follows if each not in self.main]
        return True

    def _swap(self, leg: Leg) -> bool:
        """Put the leg before the previous one, as in "go to A, but to B before that"."""
        if len(self.main) < 2:
            return False
        later = self.main[-2]
        leg.follows, later.follows = later.follows, [leg]
        return True


def _without_repeats(places: list[str]) -> list[str]:
    return [place for place, _ in groupby(places)]


def _places(legs: list[Leg]) -> list[str]:
    return _without_repeats([place for leg in legs for place in leg.places])
