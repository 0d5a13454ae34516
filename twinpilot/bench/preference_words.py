"""The suite `preference-words` reads labelled preferences in full, unchecked, and by keywords."""

from __future__ import annotations

import math
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from twinpilot.bench import Options, Rows
from twinpilot.bench.figures import percent_of
from twinpilot.bench.instructions import Case, cases
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.missions import build_names
from twinpilot.config.planning import mission_settings
from twinpilot.missions.calls import call_in, says_stop
from twinpilot.missions.preferences import signs
from twinpilot.missions.preferences.line import KIND_OF, Rule, wishes_of
from twinpilot.missions.preferences.masking import mask
from twinpilot.missions.preferences.polarity import asks_for_danger
from twinpilot.missions.preferences.signs import has
from twinpilot.missions.preferences.syntax import ALL, Quantities, Wishes, parted
from twinpilot.missions.program import Names
from twinpilot.missions.reading.interpreter import Interpreter, Method
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.foresight import Quantity
from twinpilot.runtime.types import Preference

Read = Callable[[str, Names], Wishes]
"""Gives a sentence's wishes, of which there are none if it is refused."""

VERDICTS = ("exact", "refused", "wrong", "opposite")
METHODS = {"in full": Method(), "no accounting for words": Method(accounts=False)}
_KEYWORDS = {
    "lane": r"hog|(?:unless|except|after).*(?:pass|overt)",
    "pass": r"pass|overt|undert",
    "steady": rf"{signs.WEAVING}|lane",
    "gentle": signs.SMOOTH,
    "truck": signs.TRUCKS,
    "people": signs.PEOPLE,
    "walls": signs.WALLS,
    "side": r"left|right",
    "gap": signs.AHEAD,
}
_WITHDRAWS = (
    r"forget|cancel|scrap\b|never mind|no longer|no need|any ?more|again|lift|remove|normal"
)


def preference_words(options: Options) -> Rows:
    interpreter, labelled = Interpreter(mission_settings(options.overrides)), cases("preferences")
    if refusal := interpreter.read("drive gently", Names(quantities=_shipped("rover"))).refusal:
        raise RunError(f"the model cannot be asked: {refusal}")
    readers: dict[str, Read] = {
        name: partial(_read, interpreter, each) for name, each in METHODS.items()
    }
    readers["keywords"] = by_keywords
    return [
        {"reader": name} | _scores(read, labelled)
        for name, read in options.progress.track(readers.items(), description="preferences")
    ]


@cache
def _shipped(scenario: str) -> Quantities:
    loaded = load_scenario(scenario)
    return build_names(loaded, build_domain(loaded)).quantities


def names_of(case: Case) -> Names:
    """Return the quantities of the case's scenarios, with its own areas and quantities."""
    quantities = {name: each for one in case["scenarios"] for name, each in _shipped(one).items()}
    quantities = {name: each for name, each in quantities.items() if each.wanted != "condition"}
    quantities |= {f"in {name}": Quantity(name, wanted="condition") for name in case["places"]}
    quantities |= {name: Quantity(name) for name in case["quantities"]}
    return Names(tuple(case["places"]), quantities=quantities)


def _read(interpreter: Interpreter, method: Method, text: str, names: Names) -> Wishes:
    said = None if says_stop(text, names) else interpreter.read(text, names, method)
    return Wishes() if said is None or said.refusal else said.wishes


def _scores(read: Read, labelled: list[Case]) -> dict[str, Any]:
    verdicts, times_s = [], []
    for case in labelled:
        names, started_s = names_of(case), time.process_time()
        wishes = read(case["text"], names)
        times_s.append(time.process_time() - started_s)
        verdicts.append(verdict(wishes, case, names))
    held = [at for at, case in enumerate(labelled) if case["kind"] == "preference"]
    halted = sum(bool(call_in(labelled[at]["text"], names_of(labelled[at]))) for at in held)
    return {
        **{f"{each}_%": percent_of(verdicts.count(each), len(verdicts)) for each in VERDICTS},
        "preferences_exact_%": percent_of(sum(verdicts[at] == "exact" for at in held), len(held)),
        "preferences_halted_%": percent_of(halted, len(held)),
        "mean_cpu_ms": 1000 * statistics.fmean(times_s),
    }


def verdict(wishes: Wishes, case: Case, names: Names) -> str:
    """Judge a reading. To take no preference from danger, or from other words, is exact."""
    label, _ = parted(case["strict"], names.quantities)
    if _key(wishes) == _key(label):
        return "exact"
    if wishes == Wishes():
        return "refused"
    return "opposite" if case["kind"] == "danger" or _is_opposite(wishes, label) else "wrong"


def _key(wishes: Wishes) -> object:
    given = {
        tuple(
            (each.quantity, each.is_upper, f"{each.value:.3g}") for each in (rule.bound, *rule.when)
        )
        for rule in wishes.given
    }
    return given, set(wishes.withdrawn)


def _is_opposite(wishes: Wishes, label: Wishes) -> bool:
    """Say whether a rule became its withdrawal, or the reverse, or a side or a bound was turned."""
    added, missed = set(wishes.given) - set(label.given), set(label.given) - set(wishes.given)
    gone, kept = (
        set(wishes.withdrawn) - {*label.withdrawn},
        {*label.withdrawn} - {*wishes.withdrawn},
    )
    return (
        any({ALL, each.bound.quantity} & gone for each in missed)
        or any({ALL, each.bound.quantity} & kept for each in added)
        or any(_is_turned(one, other) for one in added for other in missed)
    )


def _is_turned(one: Preference, other: Preference) -> bool:
    pairs = zip((one.bound, *one.when), (other.bound, *other.when), strict=False)
    return any(
        first.quantity.replace("left", "right") == second.quantity.replace("left", "right")
        and (first.quantity != second.quantity or first.is_upper != second.is_upper)
        and math.isclose(first.value, second.value, rel_tol=0.01)
        for first, second in pairs
    )


def by_keywords(text: str, names: Names) -> Wishes:
    """Read as the cheap rival does: with the same names, units and signs, a rule to a clause."""
    try:
        masked = mask(text, names)
        clauses = re.split(r"[.;!?]|, | and | but ", masked.text)
        rules = [rule for each in clauses for rule in _rules_in(each)]
        is_refused = asks_for_danger(masked.text) or says_stop(text, names)
        return Wishes() if is_refused else wishes_of(rules, masked, names.quantities)
    except InputError:
        return Wishes()


def _rules_in(clause: str) -> Iterator[Rule]:
    def letters(*kinds: str) -> list[str]:
        return [each for each in re.findall("[A-Z]", clause) if KIND_OF[each] in kinds][:1]

    topic = next((topic for topic, sign in _KEYWORDS.items() if has(sign, clause)), "")
    is_slow = has(signs.SLOW, clause) and (topic in ("people", "walls") or letters("place"))
    if has(_WITHDRAWS, clause):
        yield "forget", *(letters("quantity") or ["slow" if is_slow else topic or "all"])
    elif letters("quantity") and letters("number"):
        is_lower = has(r"least|above|over|min|more", clause) != has(signs.NOT, clause)
        yield "min" if is_lower else "max", *letters("quantity"), *letters("number")
    elif is_slow:
        where = (
            ("in", *letters("place")) if letters("place") else ("near", topic, *letters("height"))
        )
        yield "slow", *letters("speed"), *where
    elif topic in ("lane", "pass", "side"):
        yield topic, "left" if ("left" in clause) != has("only|hog", clause) else "right"
    elif topic:
        yield topic, *letters("time", "height", "acceleration")
