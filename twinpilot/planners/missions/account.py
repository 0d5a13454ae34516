"""Works out, with no model, what each phrase of a sentence adds to the mission.

A place gets its role from the words that govern it, and from nothing else. A phrase that finds no
use, such as "slowly" with no speed or "before A" with nowhere to go, is left over.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from twinpilot.planners.missions.itinerary import POSITIONS, RELATIONS, Itinerary
from twinpilot.planners.missions.line import line_of
from twinpilot.planners.missions.masking import Masked
from twinpilot.planners.missions.phrases import Kind, Phrase, phrases_of
from twinpilot.planners.missions.remarks import warns

_SIDES = {
    "left": "left", "leftmost": "left", "fast": "left", "passing": "left", "overtaking": "left",
    "middle": "middle", "centre": "middle", "center": "middle", "central": "middle",
    "right": "right", "rightmost": "right", "slow": "right",
}  # fmt: skip
_GOING = (Kind.GO, Kind.PLACE, Kind.LAND_AT, Kind.HOLD_AT, Kind.START_AT, Kind.END_AT)
_RULES = (Kind.AVOID, Kind.LIMIT, Kind.LANE)
_ROLES = (Kind.AVOID, Kind.DISMISS, Kind.TOWARD, *_GOING)
_ENDINGS = (Kind.LAND, Kind.HOLD)
_ORDERING = (Kind.EARLIER, Kind.ON_THE_WAY, Kind.AGAIN, *POSITIONS)
_SIGNS_OF_A_TRIP = (Kind.THEN, Kind.FIRST, Kind.VIA, Kind.LIMIT, Kind.LAND)


class Account(NamedTuple):
    """`line` is what the words bear out. It is a whole reading only if nothing is `left_over`."""

    line: tuple[str, ...]
    left_over: list[Phrase]
    phrases: list[Phrase]


def account_for(masked: Masked) -> Account:
    phrases, reading = phrases_of(masked.text), _Reading()
    for phrase in phrases:
        reading.add(phrase)
    line = reading.close(masked)
    left_over = {*reading.left_over, *_no_orders(phrases)}
    return Account(line, [each for each in phrases if each in left_over], phrases)


def _no_orders(phrases: list[Phrase]) -> Iterator[Phrase]:
    """Modal verbs that do not tell the vehicle what to do."""
    for phrase, sequel in pairwise(phrases):
        if phrase.places and sequel.kind in (Kind.MODAL, Kind.DUTY):
            yield sequel  # "A can wait"
        if phrase.words in (("can",), ("may",)) and sequel.kind is Kind.GO:
            yield phrase  # "you may go to A"


class _Reading:
    """Takes a sentence's phrases from left to right."""

    def __init__(self) -> None:
        self.left_over: list[Phrase] = []
        self._trip = Itinerary(self.left_over)
        self._said: list[Phrase] = []  # all so far, but for fillers
        self._avoided: list[str] = []
        self._limits: list[Phrase] = []
        self._lanes: list[Phrase] = []
        self._waiting: list[Phrase] = []  # for the next place to go to, like "first" or "after A"
        self._topic: Phrase | None = None  # what "it" and "there" stand for
        self._correction: Phrase | None = None
        self._after_then = False
        self._has_duty = False

    def add(self, phrase: Phrase) -> None:
        if phrase.kind in (Kind.FILLER, Kind.MODAL, Kind.DUTY):
            self._has_duty |= phrase.kind is Kind.DUTY
            return
        handlers = {
            **dict.fromkeys(_ORDERING, self._order),
            **dict.fromkeys(RELATIONS, self._relate),
            **dict.fromkeys(_GOING, self._go),
            **dict.fromkeys(_ENDINGS, self._end),
            Kind.AVOID: self._avoid,
            Kind.LIMIT: self._set,
            Kind.LANE: self._set,
            Kind.THEN: self._then,
            Kind.CORRECTION: self._correct,
        }
        if phrase.kind in handlers:
            handlers[phrase.kind](phrase)
        elif phrase.kind is Kind.FULL_STOP:
            self._close_sentence()
        if phrase.places or (phrase.kind is Kind.REMARK and phrase.words[0] not in ("it", "they")):
            self._topic = phrase
        self._said.append(phrase)

    def close(self, masked: Masked) -> tuple[str, ...]:
        self._close_sentence()
        visit = self._trip.visit()
        self.left_over += [each for each in self._said if not self._is_met(each, visit)]
        self.left_over += self._limits[1:]  # a mission has one limit, and not one for each leg
        if self._correction:
            self.left_over.append(self._correction)
        speeds = [speed for each in self._limits for speed in each.speeds]
        lanes = [_side(each) for each in self._lanes]
        return line_of(masked, visit, self._avoided, speeds, lanes, lands=self._lands)

    # ---- What each phrase adds

    def _avoid(self, phrase: Phrase) -> None:
        self._avoided += self._places_of(phrase)
        if self._correction or not self._places_of(phrase):
            self.left_over.append(phrase)

    def _go(self, phrase: Phrase) -> None:
        trip, places = self._trip, self._places_of(phrase)
        if not phrase.places and len(set(places)) != 1:
            self.left_over.append(phrase)
        elif phrase.places or not trip.main or trip.main[-1].phrase != self._topic:
            if phrase.kind is Kind.PLACE and self._could_come_sooner():
                self.left_over.append(phrase)
            if self._correction:
                trip.take_back(phrase)
            trip.add(phrase, places, after_then=self._after_then)
            waiting, self._waiting = self._waiting, []
            self._correction, self._after_then = None, False
            for each in waiting:
                trip.qualify(each)

    def _then(self, _: Phrase) -> None:
        """In "go to A, via B, then C", nothing is said of the way to C."""
        self._after_then = True
        for phrase in [each for each in self._waiting if each.kind in (Kind.AFTER, Kind.VIA)]:
            if self._trails(phrase):
                self._waiting.remove(phrase)
                self._trip.qualify(phrase)

    def _order(self, phrase: Phrase) -> None:
        if self._trip.main and self._follows(*_GOING) and phrase.kind is not Kind.FINALLY:
            self._trip.qualify(phrase)
        elif phrase.kind is Kind.FIRST and self._follows(Kind.VIA, Kind.ON_THE_WAY):
            return  # "via A first"
        elif not (phrase.kind is Kind.ON_THE_WAY and self._follows(Kind.VIA, *_RULES)):
            self._waiting.append(phrase)

    def _relate(self, phrase: Phrase) -> None:
        if self._trip.main and self._follows(*_GOING, Kind.FIRST, Kind.LAST, Kind.LAND):
            self._trip.qualify(phrase)
        elif phrase.kind is Kind.TOWARD and self._follows(*_RULES):
            self._go(phrase)
        elif self._follows(*_RULES, *RELATIONS):
            self.left_over.append(phrase)  # "avoid A before B" holds only for a while
        else:
            self._waiting.append(phrase)

    def _end(self, phrase: Phrase) -> None:
        if self._correction:
            self.left_over.append(phrase)
        elif self._trip.main:
            self._trip.main[-1].final_by = phrase

    def _set(self, phrase: Phrase) -> None:
        settings = self._limits if phrase.kind is Kind.LIMIT else self._lanes
        if self._correction and settings:
            settings.pop()
            self._correction = None
        settings.append(phrase)

    def _correct(self, phrase: Phrase) -> None:
        if self._of(*_GOING, *_RULES, *_ENDINGS):
            self._correction = phrase

    def _close_sentence(self) -> None:
        """What still waits is about the leg before it, as in "go to A, via B"."""
        waiting, self._waiting = self._waiting, []
        for phrase in waiting:
            if phrase.kind in RELATIONS and self._trails(phrase):
                self._trip.qualify(phrase)
            elif phrase.kind is Kind.TOWARD:
                self._go(phrase)
            elif phrase.kind is not Kind.FINALLY:
                self.left_over.append(phrase)

    # ---- What each phrase asks of the rest

    def _is_met(self, phrase: Phrase, visit: list[str]) -> bool:
        match phrase.kind:
            case Kind.REMARK:
                return self._is_heeded(phrase)
            case Kind.PLACE:
                return self._is_plainly_a_goal(phrase)
            case Kind.DISMISS:
                return bool(visit) and set(phrase.places).isdisjoint(visit)
            case Kind.AFTER if self._has_duty:
                # "After you reach A you must go to B" is a rule, which sends nobody to A.
                return all(leg.phrase != phrase for leg in self._trip.legs)
            case Kind.OTHER_LANE:
                return bool(self._lanes) and _side(phrase) not in map(_side, self._lanes)
            case Kind.INSTEAD:
                rivals = self._of(Kind.CORRECTION, Kind.DISMISS, Kind.AVOID, Kind.OTHER_LANE)
                return bool(rivals) or len(self._of(*_GOING)) < 2
            case Kind.PACE:
                return bool(self._limits)
            case Kind.ALOFT:
                return not self._lands
            case Kind.LAND | Kind.HOLD if visit:
                return self._trip.main[0].phrase.start < phrase.start
            case Kind.LAND | Kind.HOLD:
                return phrase.kind is Kind.LAND and "there" not in phrase.words
        return phrase.kind is not Kind.UNKNOWN

    def _is_heeded(self, remark: Phrase) -> bool:
        """Its places are avoided, left behind or gone to next, and its warning has its zone."""
        places = set(remark.places).difference(self._avoided)
        if warns(remark.words):
            return not places and (bool(self._avoided) or not self._trip.legs)
        goals = (leg.places for leg in self._trip.main if leg.phrase.start > remark.start)
        return places <= {*next(goals, []), *re.findall(r"from (\w)\b", " ".join(remark.words))}

    def _is_plainly_a_goal(self, name: Phrase) -> bool:
        """A name with no verb may be meant in many ways."""
        at = self._said.index(name)
        earlier, later = self._said[:at], self._said[at + 1 :]
        sequel = next((each for each in later if each.kind is not Kind.JOINT), name)
        roles = [each for each in earlier if each.kind in _ROLES]
        if roles and roles[-1].kind is Kind.AVOID:
            return self._is_no_zone(name, roles[-1], earlier[-1], sequel)
        if _is_led(name):
            return True
        if earlier and earlier[-1].kind in (*_GOING, *RELATIONS):
            return False  # "the kitchen door" is not two goals
        if earlier and earlier[-1].words == ("but",):
            return sequel.kind in _ORDERING
        if roles:
            return True
        if sequel.kind is Kind.AVOID and sequel.words[0] in sequel.places:
            return False  # "A and B is closed"
        is_in_doubt = sequel.words == ("?",) or bool(self._of(Kind.REMARK))
        return not is_in_doubt or bool(self._of(*_SIGNS_OF_A_TRIP))

    def _is_no_zone(self, name: Phrase, zone: Phrase, previous: Phrase, sequel: Phrase) -> bool:
        """True of B in "Avoid A. B first" and "go round A to B", and not in "Avoid A. B too"."""
        if previous == zone:
            return _is_led(name) and not {"round", "around"}.isdisjoint(zone.words[:2])
        if previous.kind is Kind.ALSO or not self._has_ended(zone, name):
            return False
        return _is_led(name) or previous.kind is Kind.FIRST or sequel.kind in _SIGNS_OF_A_TRIP

    # ---- What has been said

    @property
    def _lands(self) -> bool:
        return bool(self._of(Kind.LAND, Kind.LAND_AT, Kind.BEFORE_LANDING))

    def _of(self, *kinds: Kind) -> list[Phrase]:
        return [each for each in self._said if each.kind in kinds]

    def _follows(self, *kinds: Kind) -> bool:
        return bool(self._said) and self._said[-1].kind in kinds

    def _places_of(self, phrase: Phrase) -> list[str]:
        """Its own, or those that its "it" stands for."""
        return phrase.places or (self._topic.places if self._topic else [])

    def _has_ended(self, phrase: Phrase, before: Phrase) -> bool:
        return any(phrase.start < each.start <= before.start for each in self._of(Kind.FULL_STOP))

    def _trails(self, phrase: Phrase) -> bool:
        """Whether it can only be about the newest leg, being in its sentence with no rule."""
        if not self._trip.main:
            return False
        leg = self._trip.main[-1].phrase
        has_rule = any(each.start > leg.start for each in self._of(*_RULES))
        return not self._has_ended(leg, phrase) and (phrase.kind is Kind.VIA or not has_rule)

    def _could_come_sooner(self) -> bool:
        """In "A after B and then C", C may come before A or after it."""
        if not (self._trip.legs and self._trip.has_overtaken()):
            return False
        newest = self._trip.legs[-1].phrase
        is_closed = newest.kind is Kind.VIA and self._said[-2].words == (",",)  # "via B, then"
        return not (is_closed or self._has_ended(newest, self._said[-1]))


def _side(lane: Phrase) -> str:
    return next(_SIDES[word] for word in lane.words if word in _SIDES)


def _is_led(name: Phrase) -> bool:
    """By a word of motion, as in "on to A"."""
    return not {"to", "into", "through", "followed"}.isdisjoint(name.words)
