"""Finds phrases that pass for orders, but that their neighbours show may be something else."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from twinpilot.missions.reading.phrases import Kind, Phrase

SIGNS_OF_A_TRIP = (Kind.THEN, Kind.FIRST, Kind.VIA, Kind.LIMIT, Kind.LAND)


def in_doubt(phrases: list[Phrase]) -> list[Phrase]:
    return [*_no_orders(phrases), *_exclaimed(phrases)]


def _no_orders(phrases: list[Phrase]) -> Iterator[Phrase]:
    """Modal verbs and questions that do not tell the vehicle what to do."""
    for phrase, sequel in pairwise(phrases):
        if phrase.places and sequel.kind in (Kind.MODAL, Kind.DUTY):
            yield sequel  # "A can wait"
        is_a_statement = not {"is", "'s", "are", "has"}.isdisjoint(phrase.words)
        if phrase.places and is_a_statement and sequel.words == ("?",):
            yield phrase  # "A is closed? Go to B" sets a condition
        if phrase.words in (("can",), ("may",)) and sequel.kind is Kind.GO:
            yield phrase  # "you may go to A"


def _exclaimed(phrases: list[Phrase]) -> Iterator[Phrase]:
    """Names that stand alone as a warning or a question may, as in "heads up, the crane"."""
    words = [each for each in phrases if each.kind is not Kind.FILLER and not _is_a_pause(each)]
    for at, (name, sequel) in enumerate(pairwise(words)):
        if name.kind is not Kind.PLACE or name.is_led or len(name.places) > 1:
            continue
        previous = words[at - 1] if at else name
        is_pointed_at = previous.kind is Kind.ASIDE or previous.words == ("however",)
        is_questioned = previous.kind is Kind.FULL_STOP and sequel.words in (("?",), ("though",))
        if is_questioned or (is_pointed_at and sequel.kind not in SIGNS_OF_A_TRIP):
            yield name


def _is_a_pause(phrase: Phrase) -> bool:
    return phrase.words in ((",",), (":",), ("-",))
