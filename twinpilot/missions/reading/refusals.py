"""Words the refusal of a sentence: it quotes the words that found no use, and says what to do."""

from __future__ import annotations

import re
from collections.abc import Sequence

from twinpilot.missions.program import Names
from twinpilot.missions.reading.line import OBJECTIONS
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.polarity import Span
from twinpilot.missions.replies import says_clear

MOST_QUOTED = 3
_KINDS = ("places", "skills", "events")
_BREAK = re.compile(r"[,.;:?!]|\b(?:and|then|but)\b| - ")
_ADVICE = {
    r"\b(?:slow|gently|carefully)": "give a top speed with a unit, like 1 m/s",
    r"\blane\b": "a mission holds one lane to keep to, so say which",
    r"\b(?:away|from)\b.*\bm\b|\bm\b.*\b(?:away|from)\b": "a mission holds no distance, and the "
    "room round a place to avoid is the scenario's domain.keep_clear",
    r"(?:^|\bat |\bspeed )[\d.,]+(?: tops| max)?$": "give a number with a unit, like 2 m/s or 10 m",
    r"\b(?:if|when|whenever|once|until|unless)\b": "{events}",
    r"\b(?:take|grab|collect|photo|picture|sample)": "{skills}",
    r"^(?:go|fly|drive|head) to (?:the )?\w+(?: \w+)?$": "that place is unknown; {places}",
}


def cannot_account(spans: Sequence[Span], masked: Masked, names: Names, objection: str = "") -> str:
    """Quote the clauses of the words. The model's `objection` can tell what kind they are of."""
    clauses = list(
        dict.fromkeys(masked.unmasked(*_clause_round(each, masked.text)).strip() for each in spans)
    )
    quoted = " and ".join(f"'{clause}'" for clause in clauses[:MOST_QUOTED])
    return f"it cannot account for {quoted}; {_advice(clauses[0], names, objection)}"


def _clause_round(span: Span, text: str) -> Span:
    breaks = [each.span() for each in _BREAK.finditer(text)]
    start = max((end for _, end in breaks if end <= span[0]), default=0)
    return start, min((start for start, _ in breaks if start >= span[1]), default=len(text))


def _advice(clause: str, names: Names, objection: str) -> str:
    if says_clear(clause.removeprefix("can you ")):
        return "to end an emergency stop, tell the vehicle 'clear' by itself, with no question mark"
    if objection:
        return objection
    for sign, advice in _ADVICE.items():
        if re.search(sign, clause):
            return advice.format_map({kind: names.known(kind) for kind in _KINDS})
    return OBJECTIONS["other"]
