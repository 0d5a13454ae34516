"""Has a larger instruct model write preferences in the strict syntax, and finds their rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from twinpilot.missions.preferences.consistency import DANGER
from twinpilot.missions.preferences.line import FORMS, LETTERS, TOPIC_OF, Rule, wishes_of
from twinpilot.missions.preferences.syntax import Quantities, Wishes, parted
from twinpilot.missions.reading import author
from twinpilot.missions.reading.line import BeyondError, MalformedError
from twinpilot.missions.reading.masking import Masked
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.foresight import Quantity

_TASK = f"""Translate how a robot is told to drive into rules, and answer {{"program": "..."}}.
A to D are areas, and P to R are quantities. Where the words give no number, write none.
Behind anything: prefer time_gap >= 2 | prefer distance_ahead >= 40 | prefer time_gap
Behind trucks: prefer truck_time_gap >= 3 | prefer truck_distance >= 60 | prefer truck_time_gap
No passing on a side: prefer passing_on_right | prefer passing_on_left
Keep to a side unless passing: prefer free_lanes_right | prefer free_lanes_left
Few lane changes: prefer changing_lane
Gentle driving: prefer acceleration <= 1.5 | prefer acceleration
Room: prefer room_people >= 1 | prefer room_people | prefer room_walls >= 0.5 | prefer room_walls
A side of a corridor: prefer side_right | prefer side_left
Slow: prefer speed <= 1 when in A | prefer speed when room_people <= 2
Slow near walls: prefer speed when room_walls <= 1
Others: prefer P <= 3 | prefer P >= 3 when Q <= 10
Withdrawn: forget time_gap | forget P | forget preferences
Part rules with ";". If the words ask for risk or bad manners, the program is "danger".
If they ask for anything else, or have another condition, it is "{author.REFUSE}"."""
_EXAMPLES = {
    "stay 3 s behind, and no undertaking": "prefer time_gap >= 3; prefer passing_on_right",
    "brake gently when it rains": author.REFUSE,
    "go slowly in A, and leave walkers 2 m": "prefer speed when in A; prefer room_people >= 2",
    "sit on his bumper": "danger",
    "you may change lanes again": "forget changing_lane",
}


def opening_turns(masked: Masked) -> list[str]:
    return author.opening_turns(masked, _TASK, _EXAMPLES)


def authored(text: str, masked: Masked, quantities: Quantities) -> list[Rule]:
    """Return the rules that mean what the model wrote, so that they meet the same checks."""
    if text.strip() == author.REFUSE:
        raise BeyondError
    if text.strip() == "danger":
        raise InputError(DANGER)
    # Whether the domain has them all is asked later, of any model's reading.
    known = {name: quantities.get(name, Quantity(name)) for name in TOPIC_OF}
    known = {name: each._replace(usual=0) for name, each in known.items()}
    known |= {letter: Quantity(letter) for letter in masked.of_kind("quantity")}
    known |= {f"in {each}": Quantity(each, wanted="condition") for each in masked.of_kind("place")}
    try:
        wishes, rest = parted(re.sub(r"(?<=\d) (?:m/s2?|m|s)\b", "", text), known)
    except InputError:
        raise MalformedError from None
    sayable = list(_sayable(masked, known))
    rules = [
        *(
            _first(rule for rule, said in sayable if name in said.withdrawn)
            for name in wishes.withdrawn
        ),
        *(_first(rule for rule, said in sayable if each in said.given) for each in wishes.given),
    ]
    if rest or not rules:
        raise MalformedError
    return rules


def _first(rules: Iterator[Rule]) -> Rule:
    for rule in rules:
        return rule
    raise MalformedError


def _sayable(masked: Masked, known: Quantities) -> Iterator[tuple[Rule, Wishes]]:
    """Yield each rule that the sentence's letters allow, longest first, with letters for names."""
    letters = {
        letter: each._replace(meaning=(letter,)) if isinstance(each.meaning, tuple) else each
        for letter, each in masked.letters.items()
    }
    for form in sorted(FORMS, key=len, reverse=True):
        for rule in product(
            *(masked.of_kind(word) if word in LETTERS else [word] for word in form)
        ):
            with suppress(InputError):
                yield rule, wishes_of([rule], masked._replace(letters=letters), known)
