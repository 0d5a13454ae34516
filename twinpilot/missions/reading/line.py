"""Defines the line that the model writes for a sentence, and turns one into the strict syntax.

`repeat N go A B at M each wait S do P end end whenever U go home end avoid C max X skip D .`

Each word is one token. `end` closes a block, and `skip` lists the letters that ask for nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from twinpilot.missions.program import (
    HOME,
    LANES,
    MOST_LISTED,
    Ban,
    Do,
    Go,
    If,
    Land,
    Names,
    Program,
    Repeat,
    Resume,
    Step,
    Steps,
    Wait,
    Whenever,
    nested,
    with_blocks,
)
from twinpilot.missions.reading.letters import ANY_OF, EACH_OF, KIND_OF
from twinpilot.missions.reading.masking import Masked
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Condition, Mission

END = "."
UNKNOWN = "?"  # a place that the site does not have, or a speed with no unit
MOST_WORDS = 60
OBJECTIONS = {
    "unsafe": "an instruction can only tighten the limits",
    "conflict": "it contradicts itself",
    "other": "a mission holds only places, waits, the scenario's skills and events, loops, "
    "branches, limits, and landing or parking at the end",
}
QUALIFIERS = ("at", "facing", "without", "using", "each", "until", "after")
_STEPS = ("go", "any", "either", "wait", "do", "repeat", "if", "else", "land", "resume", "end")
_RULES = ("whenever", "avoid", "inside", "once", "strict", "max", "min", *LANES, "skip")
_OPERANDS = ("home", "not", "failed", "twice")
WORDS = (*OBJECTIONS, *_STEPS, *_RULES, *QUALIFIERS, *_OPERANDS, *KIND_OF, UNKNOWN, END)

# What has to follow a word: other words, and letters by their kind.
_PLACE, _CONDITION = ("place", "home", UNKNOWN), ("event", "not")
_NEEDS = {
    **dict.fromkeys(("go", "any", "either", "without", "avoid", "inside", "after"), _PLACE),
    "until": (*_PLACE, *_CONDITION),
    "wait": ("time", *_CONDITION),
    "if": (*_CONDITION, "failed"),
    "whenever": _CONDITION,
    "not": ("event",),
    "do": ("skill",),
    "using": ("policy",),
    "facing": ("heading",),
    "at": ("height", "speed"),
    "max": ("height", "speed", UNKNOWN),
    "min": ("height",),
}


class BeyondError(InputError):
    """The model finds that a sentence asks for something that no program holds."""


class MalformedError(Exception):
    """The words are no line."""


def prompt(text: str) -> str:
    return f"> {text} =>"


def allowed_after(words: Sequence[str], masked: Masked) -> list[str]:
    """Return the words that may come next.

    Every letter has to be used, if only to skip it, so that no zone is lost by oversight.
    """
    if len(words) >= MOST_WORDS or set(words) & set(OBJECTIONS):
        return [END]
    unused = [letter for letter in masked.letters if letter not in words]
    if "skip" in words:
        return unused or [END]
    sayable = [word for word in WORDS if word in masked.letters or word not in KIND_OF]
    if words and words[-1] in _NEEDS:
        return [word for word in sayable if KIND_OF.get(word, word) in _NEEDS[words[-1]]]
    ruled_out = {END if unused else "skip", *(OBJECTIONS if words else ())}
    return [word for word in sayable if word not in ruled_out]


def meaning(words: Sequence[str], masked: Masked, names: Names) -> Program:
    """Turn a line into a program, with what its letters stand for.

    A line that objects to its sentence, or has a name that is not certain, raises `InputError`.
    """
    if words[0] == "other":
        raise BeyondError
    if words[0] in OBJECTIONS:
        raise InputError(OBJECTIONS[words[0]])
    return _Reading(words, masked, names).program()


class _Reading:
    def __init__(self, words: Sequence[str], masked: Masked, names: Names) -> None:
        self._words, self._masked, self._names = list(words), masked, names
        self._has_one_speed = len(set(masked.of_kind("speed")) & set(words[: _skip_at(words)])) < 2
        self._limits, self._bans, self._handlers = Mission(), list[Ban](), list[Whenever]()

    def program(self) -> Program:
        steps = self._steps()
        while self._words[0] not in ("skip", END):
            self._rule(self._words.pop(0), steps)
        visited = {place for step in nested(steps) if isinstance(step, Go) for place in step.places}
        steps = self._with_zones_widened(steps, visited)
        return Program(steps, self._limits, tuple(dict.fromkeys(self._bans)), tuple(self._handlers))

    def _steps(self) -> Steps:
        steps: list[Step] = []
        while self._words[0] in _STEPS and self._words[0] not in ("else", "end"):
            steps += self._step(self._words.pop(0))
        return tuple(steps)

    def _block(self) -> Steps:
        steps = self._steps()
        self._take("end")
        return steps

    def _step(self, word: str) -> list[Step]:
        match word:
            case "wait" if self._is_next("time"):
                return [Wait(self._number("time"))]
            case "wait":
                until = self._condition()
                return [
                    Wait(self._number("time"), until)
                    if self._is_next("time")
                    else Wait(until=until)
                ]
            case "do":
                return [Do(self._name("skill"))]
            case "repeat" if self._take("until"):
                until = self._condition()
                return [Repeat(self._block(), until=until)]
            case "repeat":
                times = self._times()
                return [Repeat(self._block(), times)]
            case "if":
                condition, then = None if self._take("failed") else self._condition(), self._steps()
                otherwise = self._steps() if self._take("else") else ()
                self._take("end")
                return [If(condition, then, otherwise)]
            case "land":
                return [Land()]
            case "resume":
                return [Resume()]
        return self._legs(word)

    def _legs(self, word: str) -> list[Step]:
        """Read a list of places. In one that is in order, a group is a step of its own."""
        said, how = self._mentions(choosing=word == "either"), self._qualifiers()
        if word != "go":
            order: Any = word
            return [Go(tuple(dict.fromkeys(sum((names for names, _ in said), ()))), order, **how)]
        legs: list[Step] = []
        for order, alike in groupby(said, lambda mention: mention[1]):
            lists = [names for names, _ in alike]
            for places in [sum(lists, ())] if order == "listed" else lists:
                legs.append(Go(tuple(place for place, _ in groupby(places)), order, **how))
        return legs

    def _qualifiers(self) -> dict[str, Any]:
        how: dict[str, Any] = {}
        while self._words[0] in ("at", "facing", "without", "using"):
            word = self._words.pop(0)
            if word == "without":
                how["avoiding"] = self._places()
            elif word == "using":
                how["policy"] = self._name("policy")
            elif word == "facing":
                how["heading_deg"] = self._number("heading") % 360
            elif self._is_next("height"):
                how["height_m"] = self._number("height")
            elif self._has_one_speed:  # it holds throughout, though it was said of one leg
                self._rule("max", ())
            else:
                how["max_speed_mps"] = self._number("speed")
        return how | {"at_each": self._block()} if self._take("each") else how

    def _rule(self, word: str, steps: Steps) -> None:
        limits = self._limits
        if word == "whenever":
            condition = self._condition()
            self._handlers.append(Whenever(condition, self._block()))
        elif word == "avoid":
            self._avoid(self._places())
        elif word == "inside":
            self._limits = limits.tightened(Mission(within=self._places()))
        elif word == "max" and self._is_next("height"):
            self._limits = limits.tightened(Mission(max_height_m=self._number("height")))
        elif word == "max":
            self._limits = limits.tightened(Mission(max_speed_mps=self._number("speed")))
        elif word == "min":
            self._limits = limits.tightened(Mission(min_height_m=self._number("height")))
        elif word in LANES:
            if limits.lane:
                raise InputError("it names more than one lane")
            lane: Any = word
            self._limits = replace(limits, lane=lane)
        elif word in ("once", "strict"):
            self._bans += _bans_on(steps, once=word == "once")
        else:
            raise MalformedError

    def _avoid(self, places: tuple[str, ...]) -> None:
        if self._words[0] in ("until", "after"):
            when: Any = self._words.pop(0)
            self._bans += [Ban(place, when, visit) for visit in self._places() for place in places]
        else:
            self._limits = self._limits.tightened(Mission(avoid=places))

    def _with_zones_widened(self, steps: Steps, visited: set[str]) -> Steps:
        """Bar throughout any place that was barred on one leg, and is visited on no other."""
        widened = []
        for step in steps:
            if isinstance(step, Go):
                never = tuple(place for place in step.avoiding if place not in visited)
                self._limits = self._limits.tightened(Mission(avoid=never))
                step = replace(
                    step, avoiding=tuple(each for each in step.avoiding if each in visited)
                )
            widened.append(
                with_blocks(step, lambda block: self._with_zones_widened(block, visited))
            )
        return tuple(widened)

    # What the letters stand for.

    def _places(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sum((names for names, _ in self._mentions()), ())))

    def _mentions(self, *, choosing: bool = False) -> list[tuple[tuple[str, ...], Any]]:
        """Read a list of places, and give each one's names with the order to take them in."""
        said: list[tuple[tuple[str, ...], Any]] = []
        while self._is_next("place") or self._words[0] in ("home", UNKNOWN):
            if self._take(UNKNOWN):
                raise InputError(f"a place in it is unknown; {self._names.known('places')}")
            if self._take("home"):
                homes = [each for each in self._names.places if each.casefold() == HOME]
                said.append(((*homes, HOME)[:1], "listed"))
                continue
            mention = self._masked.letters[self._words[0]]
            order = {EACH_OF: "any", ANY_OF: "either"}.get(mention.shown, "listed")
            is_one = order == "listed" and not choosing
            said.append(((self._name("place"),) if is_one else self._meaning("place"), order))
        if not said:
            raise MalformedError
        return said

    def _condition(self) -> Condition:
        holds = not self._take("not")
        return Condition(self._name("event"), holds)

    def _times(self) -> int | None:
        if not self._is_next("count"):
            return 2 if self._take("twice") else None
        if not (times := self._number("count")).is_integer():
            raise InputError("a loop is done a whole number of times")
        return int(times)

    def _name(self, kind: str) -> str:
        said, names = self._masked.originals.get(self._words[0]), self._meaning(kind)
        if names[1:]:
            raise InputError(f"'{said}' could be {' or '.join(names[:MOST_LISTED])}")
        return str(names[0])

    def _number(self, kind: str) -> float:
        if self._take(UNKNOWN):
            raise InputError("give a speed with a unit, like 2 m/s")
        said, value = self._masked.originals.get(self._words[0]), float(self._meaning(kind))
        if not (0 < value < 1e9 or (kind, value) == ("heading", 0)):
            raise InputError(f"'{said}' cannot be read for certain as a positive number")
        return value

    def _meaning(self, kind: str) -> Any:
        if not self._is_next(kind):
            raise MalformedError
        return self._masked.letters[self._words.pop(0)].meaning

    def _is_next(self, kind: str) -> bool:
        return KIND_OF.get(self._words[0]) == kind

    def _take(self, word: str) -> bool:
        return self._words[0] == word and bool(self._words.pop(0))


def _skip_at(words: Sequence[str]) -> int:
    return words.index("skip") if "skip" in words else len(words)


def _bans_on(steps: Steps, *, once: bool) -> list[Ban]:
    """Return the bans by which each place is visited only `once`, or else none early."""
    places = [place for step in steps if isinstance(step, Go) for place in step.places]
    if once:
        return [Ban(place, "after", place) for place in places[:-1]]
    return [Ban(later, "until", earlier) for earlier, later in pairwise(places)]
