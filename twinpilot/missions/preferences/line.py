"""Defines the line that the model writes for preferences, and turns one into wishes.

`gap S pass right slow X near people M max P N when Q above K forget walls .`

Each word is one token. A line is a row of rules, each of which has one of the `FORMS`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

from twinpilot.missions.preferences.consistency import DANGER
from twinpilot.missions.preferences.syntax import ALL, Quantities, Wishes, usual
from twinpilot.missions.reading.line import END, BeyondError, MalformedError
from twinpilot.missions.reading.masking import Masked
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Bound, Preference

Rule = tuple[str, ...]

LETTERS = {
    "place": "ABCD",
    "quantity": "PQR",
    "number": "NKJ",
    "speed": "XYZ",
    "time": "ST",
    "height": "MOL",  # which is any length
    "acceleration": "GH",
}
KIND_OF = {letter: kind for kind, letters in LETTERS.items() for letter in letters}
# Each topic's quantities. Of two, the second is for a length or for the left.
TOPICS = {
    "gap": ("time_gap", "distance_ahead"),
    "truck": ("truck_time_gap", "truck_distance"),
    "pass": ("passing_on_right", "passing_on_left"),
    "lane": ("free_lanes_right", "free_lanes_left"),
    "steady": ("changing_lane",),
    "gentle": ("acceleration",),
    "people": ("room_people",),
    "walls": ("room_walls",),
    "side": ("side_right", "side_left"),
    "slow": ("speed",),
}
TOPIC_OF = {name: topic for topic, names in TOPICS.items() for name in names}
NEAR_M = {"people": 2.0, "walls": 1.0}
OBJECTIONS = ("danger", "other")
LACKING = "and this domain has no such quantity"
MOST_RULES = 6
# A bar parts the choices, of which one may be empty. A kind stands for any of its letters.
_FORMS = (
    "gap|truck time|height|",
    "pass|lane|side right|left",
    "steady",
    "gentle acceleration|",
    "people|walls height|",
    "slow speed| near people|walls height|",
    "slow speed| in place",
    "max|min quantity number",
    "max|min quantity number when quantity above|below number",
    f"forget all|quantity|{'|'.join(TOPICS)}",
)
FORMS = tuple(
    tuple(filter(None, words))
    for form in _FORMS
    for words in product(*(choices.split("|") for choices in form.split()))
)
_OWN_WORDS = dict.fromkeys(word for form in FORMS for word in form if word not in LETTERS)
WORDS = (*OBJECTIONS, *_OWN_WORDS, *KIND_OF, END)
_OPENINGS = {form[:length] for form in FORMS for length in range(1, len(form) + 1)}


def rules_in(words: Sequence[str]) -> list[Rule]:
    """Part a line into its rules. Each is as long as a form lets it be."""
    rules: list[Rule] = []
    for word in words:
        if rules and _form((*rules[-1], word)) in _OPENINGS:
            rules[-1] += (word,)
        elif word != END:
            rules.append((word,))
    return rules


def allowed_after(words: Sequence[str], masked: Masked) -> list[str]:
    """Return the words that may come next."""
    if set(words) & set(OBJECTIONS):
        return [END]
    rules = rules_in(words)
    sayable = [word for word in WORDS if word in masked.letters or word not in KIND_OF]
    allowed = [word for word in sayable if rules and _form((*rules[-1], word)) in _OPENINGS]
    if rules and _form(rules[-1]) not in FORMS:
        return allowed
    openings = [word for word in sayable if (word,) in _OPENINGS and len(rules) < MOST_RULES]
    return [*allowed, *openings, *([END] if rules else OBJECTIONS)]


def checked_rules(words: Sequence[str]) -> list[Rule]:
    """Return a line's rules. One that objects to its sentence raises `InputError`."""
    if words[0] == "other":
        raise BeyondError
    if words[0] == "danger":
        raise InputError(DANGER)
    rules = rules_in(words)
    if not all(_form(rule) in FORMS for rule in rules):
        raise MalformedError
    return rules


def wishes_of(rules: Sequence[Rule], masked: Masked, quantities: Quantities) -> Wishes:
    """Turn rules into wishes, or raise `InputError` if the domain cannot hold them."""
    meaning = _Meaning(masked, quantities)
    given = [meaning.preference(rule) for rule in rules if rule[0] != "forget"]
    withdrawn = [name for rule in rules if rule[0] == "forget" for name in meaning.named(rule[1])]
    return Wishes(tuple(dict.fromkeys(given)), tuple(dict.fromkeys(withdrawn)))


def _form(rule: Rule) -> Rule:
    return tuple(KIND_OF.get(word, word) for word in rule)


class _Meaning:
    """Looks up what the words of a line stand for."""

    def __init__(self, masked: Masked, quantities: Quantities) -> None:
        self._masked, self._quantities = masked, quantities

    def preference(self, rule: Rule) -> Preference:
        match rule:
            case ("max" | "min" as side, name, number, *condition):
                bound = self._bound(self._name(name), side == "max", number)
                if not condition:
                    return Preference(bound)
                _, other, sense, limit = condition
                return Preference(bound, (self._bound(self._name(other), sense == "below", limit),))
            case ("slow", *speed, "in", area):
                inside = self._bound(f"in {self._name(area)}", False)
                return Preference(self._bound("speed", True, *speed), (inside,))
            case ("slow", *rest):
                at = rest.index("near")
                topic, within = rest[at + 1], rest[at + 2 :]
                near_m = self._number(*within) if within else NEAR_M[topic]
                near = Bound(self._known(*TOPICS[topic]), True, near_m)
                return Preference(self._bound("speed", True, *rest[:at]), (near,))
        topic, *details = rule
        name = TOPICS[topic][-1 if {"left", "height"} & {*_form(rule)} else 0]
        numbers = [word for word in details if word in KIND_OF]
        return Preference(self._bound(name, topic == "gentle", *numbers))

    def named(self, word: str) -> tuple[str, ...]:
        """Return the quantities that a withdrawal names."""
        if word in TOPICS:
            return tuple(map(self._known, TOPICS[word]))
        return (ALL if word == "all" else self._name(word),)

    def _bound(self, name: str, is_upper: bool, letter: str = "") -> Bound:
        if letter:
            return Bound(self._known(name), is_upper, self._number(letter))
        return usual(self._known(name), self._quantities)

    def _known(self, name: str) -> str:
        if name not in self._quantities:
            raise InputError(f"that is a preference on '{name}', {LACKING}")
        return name

    def _name(self, letter: str) -> str:
        names = self._masked.letters[letter].meaning
        assert isinstance(names, tuple)
        if names[1:]:
            raise InputError(f"'{self._masked.originals[letter]}' could be {' or '.join(names)}")
        return names[0]

    def _number(self, letter: str) -> float:
        value = self._masked.letters[letter].meaning
        if isinstance(value, tuple) or not math.isfinite(value):
            raise InputError(f"'{self._masked.originals[letter]}' is no sure number; use figures")
        return float(f"{value:.6g}")
