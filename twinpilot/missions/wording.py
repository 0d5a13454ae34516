"""Writes a program out: in the strict syntax, and in plain words to be read back."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator

from twinpilot.missions.program import (
    HOME,
    Do,
    Go,
    If,
    Land,
    Names,
    Program,
    Repeat,
    Step,
    Steps,
    Wait,
)
from twinpilot.missions.syntax import PLAIN_NAME, parse, quoted
from twinpilot.runtime.types import Condition, Mission

MOST_TOLD, TOLD_AT_EACH_END = 100, 12  # sentences; only a plan has more
_ORDERS = {"listed": "", "any": "any order ", "either": "either "}


def spelt(program: Program, names: Names | None = None) -> str:
    """Write a program in the strict syntax, which parses back to the same program.

    To be sure of that it needs the `names`, since there may be both "ready" and "not ready".
    """
    exact = _with_quoted_names(program)
    plain = _unquoted(exact)
    return exact if names and parse(plain, names) != parse(exact, names) else plain


def _with_quoted_names(program: Program) -> str:
    limits, clauses = program.limits, [_clause(step) for step in program.steps]
    clauses += [
        f"whenever {_event(each.condition)} {_block(each.steps)}" for each in program.handlers
    ]
    clauses += [f"avoid {_names(limits.avoid)}"] * bool(limits.avoid)
    clauses += [f"avoid {quoted(ban.place)} {ban.when} {quoted(ban.visit)}" for ban in program.bans]
    clauses += [f"stay in {quoted(area)}" for area in limits.within]
    clauses += [f"max {_number(limits.max_speed_mps)} m/s"] * (limits.max_speed_mps < math.inf)
    clauses += [f"max {_number(limits.max_height_m)} m"] * (limits.max_height_m < math.inf)
    clauses += [f"min {_number(limits.min_height_m)} m"] * (limits.min_height_m > 0)
    return "; ".join(clauses + [f"lane {limits.lane}"] * bool(limits.lane))


def _heading_of(step: Step) -> str:
    """Write a step in the strict syntax, without the steps inside it."""
    match step:
        case Go():
            return f"go {_ORDERS[step.order]}{_names(step.places)}{''.join(_qualifiers(step))}"
        case Wait(seconds, None):
            return f"wait {_number(seconds)} s"
        case Wait(seconds, Condition() as until):
            return f"wait for {_event(until)}" + f" within {_number(seconds)} s" * (
                seconds < math.inf
            )
        case Do(skill):
            return f"do {quoted(skill)}"
        case Repeat(_, times, until):
            how_long = f"until {_event(until)}" if until else times
            return f"repeat {'forever' if how_long is None else how_long}"
        case If(condition):
            return f"if {_event(condition) if condition else 'failed'}"
    return "land" if isinstance(step, Land) else "resume"


def named(step: Step) -> str:
    """Name a step for the operator, by its number and its text."""
    return f"step {step.number} ({_unquoted(_heading_of(step))})"


def _clause(step: Step) -> str:
    match step:
        case Go(at_each=(_, *_) as steps) | Repeat(steps):
            return f"{_heading_of(step)} {_block(steps)}"
        case If(_, then, otherwise):
            return f"{_heading_of(step)} {_block(then)}" + f" else {_block(otherwise)}" * bool(
                otherwise
            )
    return _heading_of(step)


def _block(steps: Steps) -> str:
    return f"{{ {'; '.join(map(_clause, steps))} }}" if steps else "{ }"


def _qualifiers(go: Go) -> Iterator[str]:
    if go.height_m is not None:
        yield f" at {_number(go.height_m)} m"
    if go.max_speed_mps < math.inf:
        yield f" at {_number(go.max_speed_mps)} m/s"
    if go.heading_deg is not None:
        yield f" facing {_number(go.heading_deg)} deg"
    if go.avoiding:
        yield f" avoiding {_names(go.avoiding)}"
    if go.policy:
        yield f" using {quoted(go.policy)}"


def _event(condition: Condition) -> str:
    return "not " * (not condition.holds) + quoted(condition.event)


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def _unquoted(text: str) -> str:
    """Take the quotes off the names that do not need them."""

    def plain(found: re.Match[str]) -> str:
        name = json.loads(found[0])
        return name if PLAIN_NAME.fullmatch(name) and name.isprintable() else found[0]

    return re.sub(r'"(?:[^"\\]|\\.)*"', plain, text)


def _number(value: float) -> str:
    return f"{value:.4f}".rstrip("0").rstrip(".")


# Plain words.


def read_back(program: Program) -> str:
    """Put a program into words, or into none if it asks for nothing."""
    sentences = [f"{text[0].upper()}{text[1:]}." for text in _sentences(program.steps)]
    if len(sentences) > MOST_TOLD:
        untold = len(sentences) - 2 * TOLD_AT_EACH_END
        sentences[TOLD_AT_EACH_END:-TOLD_AT_EACH_END] = [f"Then {untold} more steps."]
    for each in program.handlers:
        doing = "" if each.resumes else "drop the rest and "
        sentences.append(f"Whenever '{each.condition}', {doing}{_told(each.steps)}.")
    for ban in program.bans:
        when = "until" if ban.when == "until" else "once"
        sentences.append(f"Keep clear of {ban.place} {when} {ban.visit} has been visited.")
    return " ".join([*sentences, read_limits(program.limits)]).strip()


def read_limits(limits: Mission) -> str:
    sentences = [f"Keep clear of {' and '.join(limits.avoid)}."] * bool(limits.avoid)
    sentences += [f"Stay in {area}." for area in limits.within]
    sentences += [f"Keep to the {limits.lane} lane."] * bool(limits.lane)
    if (speed_mps := limits.max_speed_mps) < math.inf:
        sentences.append(f"Go no faster than {speed_mps:.3g} m/s ({3.6 * speed_mps:.3g} km/h).")
    sentences += [f"Fly no higher than {limits.max_height_m:g} m."] * (
        limits.max_height_m < math.inf
    )
    sentences += [f"Fly no lower than {limits.min_height_m:g} m."] * (limits.min_height_m > 0)
    return " ".join(sentences)


def _sentences(steps: Steps) -> list[str]:
    match steps:
        case (Go(at_each=()) as go,):
            return [f"{_tell(go)}, and hold there"]
        case (Go(at_each=()) as go, Land()):
            return [f"{_tell(go)}, and land or park there"]
        case (Land(),):
            return ["land or park here"]
    return ["then " * bool(at) + _tell(step) for at, step in enumerate(steps)]


def _told(steps: Steps) -> str:
    told = ", then ".join(map(_tell, steps)) or "carry on"
    return f"({told})" if len(steps) > 1 else told


def _tell(step: Step) -> str:
    match step:
        case Go(places, _, at_each=(_, *_) as steps):
            return f"{_tell_leg(step)}, and {'at each' if places[1:] else 'there'} {_told(steps)}"
        case Go():
            return _tell_leg(step)
        case Wait(seconds, Condition() as until):
            return f"wait for '{until}'" + f", for at most {seconds:g} s" * (seconds < math.inf)
        case Do(skill):
            return f"do '{skill}'"
        case Repeat(steps, None, None):
            return f"again and again until cancelled, {_told(steps)}"
        case Repeat(steps, times, until):
            return (
                f"until '{until}', {_told(steps)}"
                if until
                else f"{times} times in all, {_told(steps)}"
            )
        case If(condition, then, otherwise):
            test = f"'{condition}'" if condition else "that fails"
            return f"if {test}, {_told(then)}" + f", and otherwise {_told(otherwise)}" * bool(
                otherwise
            )
        case Wait():
            return _heading_of(step)
    return "land or park" if isinstance(step, Land) else "carry on"


def _tell_leg(go: Go) -> str:
    places = {
        "listed": ", then ".join(go.places),
        "any": " and ".join(go.places) + " in any order" * bool(go.places[1:]),
        "either": " or else ".join(go.places),
    }[go.order]
    how = _unquoted("".join(_qualifiers(go)))
    return ("go home" if go.places == (HOME,) else f"go to {places}") + how
