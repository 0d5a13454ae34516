"""Parses the strict syntax, which needs no model and can say all that a program can.

go each tower at 10 m { wait 5 s; do photo }; go home; land; whenever battery low { go home; land }
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple

from twinpilot.missions.program import (
    HOME,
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
    trip_steps,
)
from twinpilot.missions.quantities import COMPASS_DEG, find_quantities
from twinpilot.runtime.earth import SPELT
from twinpilot.runtime.types import Condition, Mission

EXAMPLE = "go PLACE, PLACE; wait 5 s; do SKILL; avoid PLACE; max 2 m/s; land"
DEEPEST_NESTING = 6
PLAIN_NAME = re.compile(r'(?=\s*\S)[^;,{}"]+')  # any other has to be in quotes
_QUOTED = r'"(?:[^"\\]|\\["\\])*"'
_AFTER_A_NAME = r"(?=\s*(?:[;,{}]|$)|\s+(?:at|facing|avoiding|using|until|after|within)\s)"
_POSITION = re.compile(rf'\s*"?({SPELT.pattern})"?{_AFTER_A_NAME}', SPELT.flags)
_EXAMPLES = {"speed": "2 m/s", "height": "10 m", "time": "5 s", "heading": "90 deg"}


class Parsed(NamedTuple):
    """A program, and the first reason to refuse it. With one, the program is only partial."""

    program: Program
    objection: str


def parse(text: str, names: Names) -> Parsed | None:
    """Parse the strict syntax, or return None if the text does not have its form.

    Names have to be exact, but for their case.
    """
    parser = _Parser(text, names)
    try:
        steps = parser.steps(depth=0)
        parser.expect("$")
    except _OtherWordsError:
        return None
    except _TooDeepError:
        return Parsed(Program(), f"blocks may be nested {DEEPEST_NESTING} deep")
    program = Program(_merged_legs(steps), parser.limits, parser.bans, parser.handlers)
    numbers = (at for at, step in enumerate(program.all_steps(), 1) if step is parser.at_fault)
    where = "".join(f", in step {number}" for number in numbers)
    return Parsed(program, next(iter(parser.objections), "") + where)


def _merged_legs(steps: Steps) -> Steps:
    """Join the clauses of a mere list of places, whose `land` may stand anywhere."""
    legs = [each for each in steps if isinstance(each, Go) and each == Go(each.places)]
    if len(legs) + steps.count(Land()) < len(steps):
        return steps
    places = tuple(place for place, _ in groupby(place for leg in legs for place in leg.places))
    return trip_steps(places, lands=Land() in steps)


class _OtherWordsError(Exception):
    """The text is not in the strict syntax."""


class _TooDeepError(Exception):
    """Blocks are nested past the limit."""


class _Spellings:
    """Has the names of one kind by their words, so that few of a large site's need be tried."""

    def __init__(self, names: Names, kind: str) -> None:
        known = self.names = {name: name for name in getattr(names, kind)}
        spellings = {HOME: HOME} if kind == "places" else {}
        spellings |= {alias: name for alias, name in names.aliases.items() if name in known}
        self._by_words: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for spelling, name in (spellings | known).items():
            for words in {tuple(_words(spelling)), tuple(_words(quoted(spelling)))}:
                self._by_words.setdefault(words, []).append((spelling, name))
        self._most_words = max(map(len, self._by_words), default=0)

    def beginning(self, text: str) -> Iterator[tuple[str, str]]:
        """Yield each spelling with whose words the text begins, and the name that it stands for."""
        words = tuple(islice(_words(text), self._most_words))
        for count in range(len(words) + 1):
            yield from self._by_words.get(words[:count], ())


def _words(text: str) -> Iterator[str]:
    return (each[0].casefold() for each in re.finditer(r"\w+", text))


class _Parser:
    def __init__(self, text: str, names: Names) -> None:
        self._rest, self._names = text, names
        self._spellings: dict[str, _Spellings] = {}
        self.limits = Mission()
        self.bans: tuple[Ban, ...] = ()
        self.handlers: tuple[Whenever, ...] = ()
        self.objections: list[str] = []
        self.at_fault: Step | None = None  # the innermost step round the first objection

    def steps(self, depth: int) -> Steps:
        """Parse clauses up to the end of the text or block. Those that are rules are kept aside."""
        steps: list[Step] = []
        while not self._take(r"(?=\}|$)"):
            if self._take(";"):
                continue
            was_sound = not self.objections
            if step := self._step(depth):
                steps.append(step)
                if was_sound and self.objections and self.at_fault is None:
                    self.at_fault = step
                continue
            self._rule(depth)
            if depth:
                self.objections.append("a rule holds throughout, so it cannot stand in a block")
        return tuple(steps)

    def expect(self, pattern: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise _OtherWordsError

    def _step(self, depth: int) -> Step | None:
        if self._take(r"go\b"):
            return self._go(depth)
        if self._take(r"wait\b"):
            return self._wait()
        if self._take(r"do\b"):
            return self._ended(Do(self._name("skills")))
        if self._take(r"repeat\b"):
            return self._repeat(depth)
        if self._take(r"if\b"):
            condition = None if self._take(r"(failed|blocked)(?=\s*\{)") else self._condition()
            then = self._block(depth)
            return If(condition, then, self._block(depth) if self._take(r";?\s*else\b") else ())
        if self._take(r"(land|park)\b"):
            return self._ended(Land())
        return self._ended(Resume()) if self._take(r"resume\b") else None

    def _go(self, depth: int) -> Go:
        if self._knows("places"):
            go = Go(self._list())
        elif self._take(r"each\b"):
            go = Go(self._group(), "any")
        elif self._take(r"any order\b"):
            go = Go(self._list(), "any")
        else:
            go = Go(self._list(), "either") if self._take(r"either\b") else Go(self._list())
        said: set[str] = set()
        while changes := self._qualifier():
            if not said.isdisjoint(changes):
                self.objections.append("a leg takes one height, speed, heading, list and policy")
            go, said = replace(go, **changes), said.union(changes)
        if self._take(r"(?=\{)"):
            return replace(go, at_each=self._block(depth))
        self._ended(go)
        return go

    def _qualifier(self) -> dict[str, Any]:
        if self._take(r"at\b"):
            kind, value = self._quantity("height", "speed")
            return {"height_m" if kind == "height" else "max_speed_mps": value}
        if self._take(r"facing\b"):
            point = self._take(rf"({'|'.join(COMPASS_DEG)})\b")
            degrees = COMPASS_DEG[point[1].lower()] if point else self._quantity("heading")[1]
            return {"heading_deg": degrees % 360}
        if self._take(r"avoiding\b"):
            return {"avoiding": self._list()}
        return {"policy": self._name("policies")} if self._take(r"using\b") else {}

    def _wait(self) -> Step:
        if not self._take(r"for\b"):
            return self._ended(Wait(self._quantity("time")[1]))
        until = self._condition()
        seconds = self._quantity("time")[1] if self._take(r"within\b") else math.inf
        return self._ended(Wait(seconds, until))

    def _repeat(self, depth: int) -> Repeat:
        if self._take(r"until\b"):
            until = self._condition()
            return Repeat(self._block(depth), until=until)
        times = self.expect(r"(\d{1,9})(\s+times)?\b|forever\b")[1]
        return Repeat(self._block(depth), int(times) if times else None)

    def _rule(self, depth: int) -> None:
        limits = self.limits
        if self._take(r"whenever\b"):
            condition = self._condition()
            steps = self._block(depth)
            self.handlers += (Whenever(condition, steps),)
            return
        if self._take(r"avoid\b"):
            self._avoid(self._list())
        elif self._take(r"stay in\b"):
            self.limits = limits.tightened(Mission(within=self._list()))
        elif self._take(r"max\b"):
            kind, most = self._quantity("speed", "height")
            limit = Mission(max_speed_mps=most) if kind == "speed" else Mission(max_height_m=most)
            self.limits = limits.tightened(limit)
        elif self._take(r"min\b"):
            self.limits = limits.tightened(Mission(min_height_m=self._quantity("height")[1]))
        else:
            lane: Any = self.expect(r"lane\s+(left|middle|right)\b")[1].lower()
            if limits.lane not in ("", lane):
                self.objections.append("it names more than one lane")
            self.limits = replace(limits, lane=limits.lane or lane)
        self.expect(r"(?=[;}]|$)")

    def _avoid(self, places: tuple[str, ...]) -> None:
        if found := self._take(r"(until|after)\b"):
            when: Any = found[1].lower()
            visit = self._name("places")
            self.bans += tuple(Ban(place, when, visit) for place in places if visit)
        else:
            self.limits = self.limits.tightened(Mission(avoid=places))

    def _block(self, depth: int) -> Steps:
        self.expect(r"\{")
        if depth >= DEEPEST_NESTING:
            raise _TooDeepError
        steps = self.steps(depth + 1)
        self.expect(r"\}")
        return steps

    def _ended(self, step: Step) -> Step:
        self.expect(r"(?=[;}]|$)")
        return step

    # Names and numbers. One that is wrong is objected to, and the parsing goes on.

    def _condition(self) -> Condition:
        holds = bool(self._knows("events")) or not self._take(r"not\b")
        return Condition(self._name("events"), holds)

    def _list(self) -> tuple[str, ...]:
        places = [self._name("places")]
        while self._take(","):
            places.append(self._name("places"))
        return tuple(filter(None, places))

    def _group(self) -> tuple[str, ...]:
        said = self._any_name()
        if not (members := self._names.members(said)):
            self.objections.append(f"no place is a '{said}'; {self._names.known('places')}")
        return members

    def _name(self, kind: str) -> str:
        if known := self._knows(kind):
            name, self._rest = known[0], self._rest[known[1] :]
            return name
        self.objections.append(f"'{self._any_name()}' is unknown; {self._names.known(kind)}")
        return ""

    def _any_name(self) -> str:
        said = self.expect(rf"{_QUOTED}|[^;,{{}}]*?{_AFTER_A_NAME}")[0].strip()
        return str(json.loads(said, strict=False)) if re.fullmatch(_QUOTED, said) else said

    def _knows(self, kind: str) -> tuple[str, int] | None:
        """Return the name of this kind that comes next, if any does, and where it ends."""
        if kind not in self._spellings:
            self._spellings[kind] = _Spellings(self._names, kind)
        known = self._spellings[kind]
        found = [
            (match.end(), match[1] in (spelling, quoted(spelling)), spelling in known.names, name)
            for spelling, name in known.beginning(self._rest)
            if (match := _pattern_of(spelling).match(self._rest))
        ]
        if not found and kind == "places" and (position := _POSITION.match(self._rest)):
            return position[1], position.end()
        return (max(found)[-1], max(found)[0]) if found else None

    def _quantity(self, *kinds: str) -> tuple[str, float]:
        said = self.expect(r"[^;{}]*?(?=\s*(?:[;{}]|$)|\s+(?:at|facing|avoiding|using)\s)")
        text = said[0].strip()
        for start, end, kind, value in find_quantities(text):
            is_usable = math.isfinite(value) and (value > 0 or kind == "heading")
            if (start, end) == (0, len(text)) and kind in kinds and is_usable:
                return kind, value
        example = " or ".join(_EXAMPLES[kind] for kind in kinds)
        self.objections.append(
            f"'{text:.40}' should be a positive number with a unit, like {example}"
        )
        return kinds[0], 0.0 if kinds[0] == "heading" else math.inf

    def _take(self, pattern: str) -> re.Match[str] | None:
        rest = self._rest.lstrip()
        if found := re.match(pattern, rest, re.IGNORECASE):
            self._rest = rest[found.end() :]
        return found


def quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


@lru_cache(maxsize=8192)  # `re` keeps too few for a large site
def _pattern_of(name: str) -> re.Pattern[str]:
    plain = r"\s+".join(map(re.escape, name.split())) if PLAIN_NAME.fullmatch(name) else "(?!)"
    return re.compile(rf"\s*({re.escape(quoted(name))}|{plain}){_AFTER_A_NAME}", re.IGNORECASE)
