"""Works out, with no model, what each phrase of a sentence adds to the mission.

A place gets its role from the words that govern it, and from nothing else. A phrase that finds no
use, such as "slowly" with no speed or "before A" with nowhere to go, is left over.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from twinpilot.missions.reading.doubts import SIGNS_OF_A_TRIP, in_doubt
from twinpilot.missions.reading.itinerary import POSITIONS, RELATIONS, Itinerary
from twinpilot.missions.reading.line import line_of
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.phrases import Kind, Phrase, phrases_of
from twinpilot.missions.reading.remarks import warns

_SIDES = {
    "left": "left", "leftmost": "left", "fast": "left", "passing": "left", "overtaking": "left",
    "middle": "middle", "centre": "middle", "center": "middle", "central": "middle",
    "right": "right", "rightmost": "right", "slow": "right",
}  # fmt: skip
_GOING = (Kind.GO, Kind.PLACE, Kind.LAND_AT, Kind.HOLD_AT, Kind.START_AT, Kind.END_AT)
_RULES = (Kind.AVOID, Kind.LIMIT, Kind.LANE)
_ROLES = (Kind.AVOID, Kind.DISMISS, Kind.TOWARD, *_GOING)
_ENDINGS = (Kind.LAND, Kind.HOLD)
# The phrasebook's ways to say what a visit is for.
_PURPOSE = re.compile(
    r"(check|inspect|scout|survey) .* for \w+|(an? )?(?!an? )\w+ (check|inspection) (at|on|of) .*"
    r"|deliver .*|\w+ (this|these) (\w+ )*to [A-H].*"
)
_ORDERING = (Kind.EARLIER, Kind.ON_THE_WAY, Kind.AGAIN, *POSITIONS)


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
    left_over = {*reading.left_over, *in_doubt(phrases)}
    return Account(line, [each for each in phrases if each in left_over], phrases)


def undone_of(account: Account, masked: Masked) -> str:
    """Names each task that is taken for a mere visit. It is empty if there is none."""
    tasks = [
        f"'{masked.unmasked(each.start, each.end)}'"
        for each in account.phrases
        if each.kind is Kind.GO and _PURPOSE.fullmatch(" ".join(each.words))
    ]
    return f"Of {' and '.join(tasks)}, only the visit is done." if tasks else ""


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
        self._unplaced: list[Phrase] = []  # names that need a position, like "last", to be certain
        self._topic: Phrase | None = None  # what "it" and "there" stand for
        self._correction: Phrase | None = None
        self._after_then = False
        self._has_duty = False

    def add(self, phrase: Phrase) -> None:
        if phrase.kind in (Kind.FILLER, Kind.ASIDE, Kind.MODAL, Kind.DUTY):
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
        placed = [leg.phrase for leg in self._trip.legs if leg.position is not None]
        self.left_over += [each for each in self._unplaced if each not in placed]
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
        is_still_negated = phrase.words[0] == "then" and self._is_negated()
        if is_still_negated or (not phrase.places and len(set(places)) != 1):
            self.left_over.append(phrase)
        elif not phrase.places and trip.main and self._topic in _newest(trip):
            if self._lands:
                self.left_over.append(phrase)  # "land at A and get going"
        else:
            if phrase.kind is Kind.PLACE and self._could_come_sooner():
                self._unplaced.append(phrase)
            if phrase.kind is Kind.PLACE and not self._after_then and self._trailing():
                self.left_over.append(phrase)  # in "go to A, after B, C", C may belong with B
            if self._correction:
                trip.take_back(phrase)
            trip.add(phrase, places, after_then=self._after_then)
            waiting, self._waiting = self._waiting, []
            self._correction, self._after_then = None, False
            for each in waiting:
                trip.qualify(each)

    def _then(self, then: Phrase) -> None:
        """In "go to A, via B, then C", nothing is said of the way to C."""
        if self._is_negated():
            self.left_over.append(then)
        self._after_then = True
        self._drop_the_way_of_rules()
        for phrase in self._trailing():
            self._waiting.remove(phrase)
            self._trip.qualify(phrase)

    def _drop_the_way_of_rules(self) -> None:
        """The opening of "on the way, avoid A" puts no places in order."""
        rules_at = max((each.start for each in self._of(*_RULES)), default=0)
        self._waiting = [
            each
            for each in self._waiting
            if each.kind is not Kind.ON_THE_WAY or each.start > rules_at
        ]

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
        elif self._trip.main and not _is_for_the_end(phrase):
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
        self._drop_the_way_of_rules()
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
            case Kind.AVOID if re.match("(fly|drive) a?round", " ".join(phrase.words)):
                return bool(visit)  # with nowhere to go, it may ask for a circle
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
            case Kind.THROUGHOUT:
                return bool(self._of(*_RULES))
            case Kind.PACE:
                return bool(self._limits)
        return phrase.kind is not Kind.UNKNOWN and self._is_in_its_turn(phrase)

    def _is_in_its_turn(self, phrase: Phrase) -> bool:
        """A mission takes off only at its start, and lands or waits only at its end."""
        match phrase.kind:
            case Kind.TAKE_OFF:
                return all(each.start > phrase.start for each in self._of(*_GOING, *_ENDINGS))
            case Kind.ALOFT:
                return not self._lands
            case Kind.HOLD | Kind.HOLD_AT if self._lands_after(phrase):
                return False
            case Kind.LAND | Kind.HOLD if self._trip.main:
                leg = self._trip.main[-1 if _is_for_the_end(phrase) else 0]
                return leg.phrase.start < phrase.start
            case Kind.LAND | Kind.HOLD:
                return phrase.kind is Kind.LAND and "there" not in phrase.words
        return True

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
        if name.is_led:
            return not (earlier and _moves_a_place(earlier[-1], name))
        if earlier and earlier[-1].kind in (*_GOING, *RELATIONS):
            return False  # "the kitchen door" is not two goals
        if earlier and earlier[-1].words == ("but",):
            return sequel.kind in _ORDERING
        if roles:
            return True
        if sequel.kind is Kind.AVOID and sequel.words[0] in sequel.places:
            return False  # "A and B is closed"
        is_in_doubt = sequel.words == ("?",) or bool(self._of(Kind.REMARK))
        return not is_in_doubt or bool(self._of(*SIGNS_OF_A_TRIP))

    def _is_no_zone(self, name: Phrase, zone: Phrase, previous: Phrase, sequel: Phrase) -> bool:
        """True of B in "Avoid A. B first" and "go round A to B", and not in "Avoid A. B too"."""
        if previous == zone:
            return name.is_led and not {"round", "around"}.isdisjoint(zone.words[:2])
        if previous.kind is Kind.ALSO or not self._has_ended(zone, name):
            return False
        return name.is_led or previous.kind is Kind.FIRST or sequel.kind in SIGNS_OF_A_TRIP

    # ---- What has been said

    @property
    def _lands(self) -> bool:
        return bool(self._of(Kind.LAND, Kind.LAND_AT, Kind.BEFORE_LANDING))

    def _lands_after(self, phrase: Phrase) -> bool:
        return any(each.start > phrase.start for each in self._of(Kind.LAND))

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
        is_a_new_leg = any(leg.start < each.start < phrase.start for each in self._of(Kind.THEN))
        if is_a_new_leg or self._has_ended(leg, phrase):
            return False
        return phrase.kind is Kind.VIA or not has_rule

    def _trailing(self) -> list[Phrase]:
        sooner = (each for each in self._waiting if each.kind in (Kind.AFTER, Kind.VIA))
        return [each for each in sooner if self._trails(each)]

    def _is_negated(self) -> bool:
        """In "never go to A and then go to B", the "never" may reach as far as B."""
        said = [each for each in self._said if each.words != ("and",)]
        is_a_ban = bool(said) and said[-1].kind is Kind.AVOID
        return is_a_ban and not {"not", "never"}.isdisjoint(said[-1].words)

    def _could_come_sooner(self) -> bool:
        """In "A after B and then C", C may come before A or after it."""
        if not self._trip.legs:
            return False
        newest = self._trip.legs[-1].phrase
        if (
            newest.kind in (Kind.BEFORE, Kind.TOWARD)
            and newest.start < self._trip.main[-1].phrase.start
        ):
            return not self._has_ended(newest, self._said[-1])  # "before A, visit B and then C"
        if not self._trip.has_overtaken():
            return False
        is_closed = newest.kind is Kind.VIA and self._said[-2].words == (",",)  # "via B, then"
        return not (is_closed or self._has_ended(newest, self._said[-1]))


def _side(lane: Phrase) -> str:
    return next(_SIDES[word] for word in lane.words if word in _SIDES)


def _newest(trip: Itinerary) -> tuple[Phrase, Phrase]:
    return trip.main[-1].phrase, trip.legs[-1].phrase


def _moves_a_place(verb: Phrase, name: Phrase) -> bool:
    """As "drive A to B" may."""
    has_an_object = verb.kind is Kind.GO and len(verb.words) == 2 and verb.words[0] != "go"
    return has_an_object and "followed" not in name.words


def _is_for_the_end(ending: Phrase) -> bool:
    """As "land at the end" is, whichever place was named last."""
    return not {"end", "last"}.isdisjoint(ending.words[1:])
