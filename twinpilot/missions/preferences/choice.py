"""Judges a model's readings of preferences, and joins the one that stands to a mission."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from twinpilot.missions import wording
from twinpilot.missions.preferences.accounting import unaccounted, unknown_words
from twinpilot.missions.preferences.consistency import DANGER
from twinpilot.missions.preferences.line import Rule, wishes_of
from twinpilot.missions.preferences.syntax import Wishes, read_back, spelt, usual
from twinpilot.missions.program import Names, Program
from twinpilot.missions.reading.choice import Choice, Understanding, refused
from twinpilot.missions.reading.polarity import Span
from twinpilot.missions.reading.refusals import cannot_account
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Preference

BEYOND = "a preference holds only bounds on the domain's quantities, and no other condition"


class AmongRules(Choice[list[Rule]]):
    def unknown(self) -> list[Span]:
        return unknown_words(self.masked.text)

    def unaccounted(self, reading: list[Rule]) -> list[Span]:
        return unaccounted(self.masked.text, reading)

    def quoting(self, spans: Sequence[Span], objection: str = "") -> str:
        if objection == DANGER:
            return DANGER
        return cannot_account(spans, self.masked, self.names, objection or BEYOND)

    def understood(self, reading: list[Rule]) -> tuple[Understanding, object]:
        try:
            wishes = wishes_of(reading, self.masked, self.names.quantities)
        except InputError as error:
            return refused(str(error)), None
        return Understanding(Program(), wishes=wishes), tuple(map(frozenset, wishes))

    def worded(self, said: Understanding) -> tuple[str, str]:
        return told(said.wishes, self.names), _strictly(said, self.names)


def told(wishes: Wishes, names: Names) -> str:
    """Read wishes back, with no word of what rollouts would say of them."""
    given = (f"Where it is safe, {read_back(each, names.quantities)}." for each in wishes.given)
    gone = [f"Forget {' and '.join(wishes.withdrawn)}."] if wishes.withdrawn else []
    return " ".join((*gone, *given))


def together(first: Understanding, second: Understanding, names: Names) -> Understanding:
    """Join one part's preferences to the rest of an instruction. Either's refusal is of all."""
    if first.refusal and second.refusal:
        return second._replace(
            choices=(), refusal=first.refusal if second.choices else second.refusal
        )
    asking, other = (first, second) if first.refusal else (second, first)
    choices = ("; ".join(filter(None, (each, _strictly(other, names)))) for each in asking.choices)
    given, withdrawn = first.wishes
    wishes = Wishes(given + second.wishes.given, withdrawn + second.wishes.withdrawn)
    return second._replace(
        refusal=asking.refusal,
        confidence=min(first.confidence, second.confidence),
        exchanges=first.exchanges + second.exchanges,
        choices=tuple(choices),
        wishes=Wishes() if asking.refusal else wishes,
    )


def with_a_side_for_a_lane(said: Understanding, text: str, names: Names) -> Understanding:
    """Take "keep right" for a side of the way, in a domain that has sides and no lanes."""
    limits = said.program.limits
    side = f"side_{limits.lane}"
    has_lanes = "free_lanes_right" in names.quantities
    if said.refusal or has_lanes or side not in names.quantities or "lane" in text:
        return said
    return said._replace(
        program=replace(said.program, limits=replace(limits, lane="")),
        wishes=Wishes((Preference(usual(side, names.quantities)),)),
    )


def _strictly(said: Understanding, names: Names) -> str:
    gone = (f"forget {name}" for name in said.wishes.withdrawn)
    clauses = wording.spelt(said.program, names), *gone, *map(spelt, said.wishes.given)
    return "; ".join(filter(None, clauses))
