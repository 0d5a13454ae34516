"""Parses a plain trip with no model, working out what each phrase adds to the mission.

A place gets its role from the words that govern it, and from nothing else. A phrase that finds no
use, such as "slowly" with no speed or "before A" with nowhere to go, is reported as unused. So is
one that passes for an order, but that its neighbours show may be something else.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from twinpilot.missions.reading.itinerary import POSITIONS, RELATIONS, Itinerary
from twinpilot.missions.reading.line import END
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


class Parse(NamedTuple):
    """A sentence's phrases and their meaning. `line` is complete only if nothing is `unused`."""

    line: tuple[str, ...]
    unused: list[Phrase]
    phrases: list[Phrase]


def parse_sentence(masked: Masked) -> Parse:
    """Parse the sentence into a line, as the model would write one."""
    phrases, parser = phrases_of(masked.text), _Parser()
    for phrase in phrases:
        parser.add(phrase)
    line = parser.close()
    unused = {*parser.unused, *_ambiguous_phrases(phrases)}
    return Parse(line, [each for each in phrases if each in unused], phrases)


def undone_tasks(parse: Parse, masked: Masked) -> str:
    """Return a sentence that names each task taken for a mere visit, or "" if there is none."""
    tasks = [
        f"'{masked.unmasked(each.start, each.end)}'"
        for each in parse.phrases
        if each.kind is Kind.GO and _PURPOSE.fullmatch(" ".join(each.words))
    ]
    return f"Of {' and '.join(tasks)}, only the visit is done." if tasks else ""


class _Parser:
    """Takes a sentence's phrases from left to right, and collects the mission that they make."""

    def __init__(self) -> None:
        self.unused: list[Phrase] = []
        self._trip = Itinerary(self.unused)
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

    def close(self) -> tuple[str, ...]:
        self._close_sentence()
        visit = self._trip.visit()
        self.unused += [each for each in self._said if not self._is_met(each, visit)]
        self.unused += self._limits[1:]  # a mission has one limit, and not one for each leg
        placed = [leg.phrase for leg in self._trip.legs if leg.position is not None]
        self.unused += [each for each in self._unplaced if each not in placed]
        if self._correction:
            self.unused.append(self._correction)
        speeds = [speed for each in self._limits for speed in each.speeds]
        order = "any" if self._of(Kind.ANY_ORDER) else "go"
        words = [order, *visit] if visit else []
        words += ["land"] if self._lands else []
        words += ["avoid", *self._avoided] if self._avoided else []
        words += [word for speed in speeds for word in ("max", speed)]
        return (*words, *dict.fromkeys(map(side_of, self._lanes)), END)

    # ---- What each phrase adds

    def _avoid(self, phrase: Phrase) -> None:
        self._avoided += self._places_of(phrase)
        if self._correction or not self._places_of(phrase):
            self.unused.append(phrase)

    def _go(self, phrase: Phrase) -> None:
        trip, places = self._trip, self._places_of(phrase)
        is_still_negated = phrase.words[0] == "then" and self._is_negated()
        if is_still_negated or (not phrase.places and len(set(places)) != 1):
            self.unused.append(phrase)
        elif not phrase.places and trip.main and self._topic in _newest(trip):
            if self._lands:
                self.unused.append(phrase)  # "land at A and get going"
        else:
            if phrase.kind is Kind.PLACE and self._could_come_sooner():
                self._unplaced.append(phrase)
            if phrase.kind is Kind.PLACE and not self._after_then and self._trailing():
                self.unused.append(phrase)  # in "go to A, after B, C", C may belong with B
            if self._correction:
                trip.take_back(phrase)
            trip.add(phrase, places, after_then=self._after_then)
            waiting, self._waiting = self._waiting, []
            self._correction, self._after_then = None, False
            for each in waiting:
                trip.qualify(each)

    def _then(self, then: Phrase) -> None:
        """Handle "then". In "go to A, via B, then C", nothing is said of the way to C."""
        if self._is_negated():
            self.unused.append(then)
        self._after_then = True
        self._drop_the_way_of_rules()
        for phrase in self._trailing():
            self._waiting.remove(phrase)
            self._trip.qualify(phrase)

    def _drop_the_way_of_rules(self) -> None:
        """Drop an "on the way" that only opens a rule, as in "on the way, avoid A"."""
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
            self.unused.append(phrase)  # "avoid A before B" holds only for a while
        else:
            self._waiting.append(phrase)

    def _end(self, phrase: Phrase) -> None:
        if self._correction:
            self.unused.append(phrase)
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
        """Apply the waiting phrases to the leg before them, as in "go to A, via B"."""
        self._drop_the_way_of_rules()
        waiting, self._waiting = self._waiting, []
        for phrase in waiting:
            if phrase.kind in RELATIONS and self._trails(phrase):
                self._trip.qualify(phrase)
            elif phrase.kind is Kind.TOWARD:
                self._go(phrase)
            elif phrase.kind is not Kind.FINALLY:
                self.unused.append(phrase)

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
                return bool(self._lanes) and side_of(phrase) not in map(side_of, self._lanes)
            case Kind.INSTEAD:
                rivals = self._of(Kind.CORRECTION, Kind.DISMISS, Kind.AVOID, Kind.OTHER_LANE)
                return bool(rivals) or len(self._of(*_GOING)) < 2
            case Kind.ANY_ORDER:
                kinds = (Kind.THEN, Kind.LAND_AT, Kind.HOLD_AT, *_ORDERING, *RELATIONS)
                return len(visit) > 1 and not self._of(*kinds)
            case Kind.THROUGHOUT:
                return bool(self._of(*_RULES))
            case Kind.PACE:
                return bool(self._limits)
        return phrase.kind is not Kind.UNKNOWN and self._is_in_its_turn(phrase)

    def _is_in_its_turn(self, phrase: Phrase) -> bool:
        """Check that a take-off comes only at the start, and a landing or wait only at the end."""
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
        """Say whether the mission heeds a remark.

        Its places have to be avoided, left behind or gone to next, and a warning needs a place to
        avoid.
        """
        places = set(remark.places).difference(self._avoided)
        if warns(remark.words):
            return not places and (bool(self._avoided) or not self._trip.legs)
        goals = (leg.places for leg in self._trip.main if leg.phrase.start > remark.start)
        return places <= {*next(goals, []), *re.findall(r"from (\w)\b", " ".join(remark.words))}

    def _is_plainly_a_goal(self, name: Phrase) -> bool:
        """Say whether a name with no verb can only be a place to go to."""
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
        is_ambiguous = sequel.words == ("?",) or bool(self._of(Kind.REMARK))
        return not is_ambiguous or bool(self._of(*_SIGNS_OF_A_TRIP))

    def _is_no_zone(self, name: Phrase, zone: Phrase, previous: Phrase, sequel: Phrase) -> bool:
        """Say whether a name that follows a place to avoid is a goal, and not another to avoid.

        It is true of B in "Avoid A. B first" and "go round A to B", and not in "Avoid A. B too".
        """
        if previous == zone:
            return name.is_led and not {"round", "around"}.isdisjoint(zone.words[:2])
        if previous.kind is Kind.ALSO or not self._has_ended(zone, name):
            return False
        return name.is_led or previous.kind is Kind.FIRST or sequel.kind in _SIGNS_OF_A_TRIP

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
        """Return the phrase's own places, or those that its "it" stands for."""
        return phrase.places or (self._topic.places if self._topic else [])

    def _has_ended(self, phrase: Phrase, before: Phrase) -> bool:
        return any(phrase.start < each.start <= before.start for each in self._of(Kind.FULL_STOP))

    def _trails(self, phrase: Phrase) -> bool:
        """Say whether the phrase can only be about the newest leg, whose sentence it is in."""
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
        """Say whether a negation may still apply, as to B in "never go to A and then go to B"."""
        said = [each for each in self._said if each.words != ("and",)]
        is_a_ban = bool(said) and said[-1].kind is Kind.AVOID
        return is_a_ban and not {"not", "never"}.isdisjoint(said[-1].words)

    def _could_come_sooner(self) -> bool:
        """Say whether the next name's turn is ambiguous, as C's is in "A after B and then C"."""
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


def side_of(lane: Phrase) -> str:
    return next(_SIDES[word] for word in lane.words if word in _SIDES)


def _newest(trip: Itinerary) -> tuple[Phrase, Phrase]:
    return trip.main[-1].phrase, trip.legs[-1].phrase


def _moves_a_place(verb: Phrase, name: Phrase) -> bool:
    """Say whether the verb may have a place as its object, as in "drive A to B"."""
    has_an_object = verb.kind is Kind.GO and len(verb.words) == 2 and verb.words[0] != "go"
    return has_an_object and "followed" not in name.words


def _is_for_the_end(ending: Phrase) -> bool:
    """Say whether an ending applies to the last place visited, as "land at the end" does."""
    return not {"end", "last"}.isdisjoint(ending.words[1:])


_SIGNS_OF_A_TRIP = (Kind.THEN, Kind.FIRST, Kind.VIA, Kind.LIMIT, Kind.LAND)


def _ambiguous_phrases(phrases: list[Phrase]) -> list[Phrase]:
    return [*_no_orders(phrases), *_exclaimed(phrases)]


def _no_orders(phrases: list[Phrase]) -> Iterator[Phrase]:
    """Yield modal verbs and questions that do not tell the vehicle what to do."""
    for phrase, sequel in pairwise(phrases):
        if phrase.places and sequel.kind in (Kind.MODAL, Kind.DUTY):
            yield sequel  # "A can wait"
        is_a_statement = not {"is", "'s", "are", "has"}.isdisjoint(phrase.words)
        if phrase.places and is_a_statement and sequel.words == ("?",):
            yield phrase  # "A is closed? Go to B" sets a condition
        if phrase.words in (("can",), ("may",)) and sequel.kind is Kind.GO:
            yield phrase  # "you may go to A"


def _exclaimed(phrases: list[Phrase]) -> Iterator[Phrase]:
    """Yield lone names that may be a warning or a question, as in "heads up, the crane"."""
    words = [each for each in phrases if each.kind is not Kind.FILLER and not _is_a_pause(each)]
    for at, (name, sequel) in enumerate(pairwise(words)):
        if name.kind is not Kind.PLACE or name.is_led or len(name.places) > 1:
            continue
        previous = words[at - 1] if at else name
        is_pointed_at = previous.kind is Kind.ASIDE or previous.words == ("however",)
        is_questioned = previous.kind is Kind.FULL_STOP and sequel.words in (("?",), ("though",))
        if is_questioned or (is_pointed_at and sequel.kind not in _SIGNS_OF_A_TRIP):
            yield name


def _is_a_pause(phrase: Phrase) -> bool:
    return phrase.words in ((",",), (":",), ("-",))
