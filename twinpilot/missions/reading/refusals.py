"""Says which words of a sentence could not be accounted for, and what to do about them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile, groupby

from twinpilot.missions.reading.account import Account
from twinpilot.missions.reading.draft import Draft
from twinpilot.missions.reading.line import OBJECTIONS
from twinpilot.missions.reading.masking import Masked
from twinpilot.missions.reading.phrases import Kind, Phrase
from twinpilot.missions.reading.remarks import warns
from twinpilot.missions.replies import says_clear, says_resume

MOST_QUOTED = 3
_HOMEWARD = re.compile(r"\b(?:(?:come|go|head|fly|and) back|^back|return|home|rt[bhl]|the start)\b")
_DISTANCE = re.compile(r"\d ?(?:[ck]?m|ft)\b(?!/)|\b(?:met(?:er|re)s?|feet|yards?)\b(?! per| a)")
_BARE_SPEED = re.compile(r"^(?:at )?(?:speed )?[\d.,]+(?: tops| max)?$")
_STATES = re.compile(r" (?:is|are) |'s ")
_ADVICE = {
    Kind.PACE: "give a top speed with a unit, like 1 m/s",
    Kind.OTHER_LANE: "a mission holds one lane to keep to, so say which",
    Kind.HOLD: "a mission can wait only at its last place",
    Kind.LAND: "a mission can land or park only at its last place",
    Kind.REMARK: "say whether to go there or to avoid it",
    Kind.PLACE: "say whether to go there or to avoid it",
}


def refusal_of(account: Account, masked: Masked, draft: Draft, objections: Sequence[str]) -> str:
    """`objections` are the model's, which can tell an unknown place from an unknown request."""
    if not account.left_over:
        return draft.refusal
    parts = _parts(account, masked)
    quoted = " and ".join(f"'{part}'" for part in parts[:MOST_QUOTED])
    return f"it cannot account for {quoted}; {_advice(account, parts, draft, objections)}"


def _parts(account: Account, masked: Masked) -> list[str]:
    """Each clause from its first word that is left over. Unknown words are the likeliest cause."""

    def is_a_break(phrase: Phrase) -> bool:
        return phrase.kind in (Kind.JOINT, Kind.FULL_STOP, Kind.THEN)

    causes = _causes(account)
    parts = []
    for _, clause in groupby(account.phrases, is_a_break):
        if rest := list(dropwhile(lambda phrase: phrase not in causes, clause)):
            start = rest[0].start
            if rest[0].kind is Kind.UNKNOWN:
                start = _with_its_verb(account.phrases, rest[0]).start
            parts.append(masked.unmasked(start, rest[-1].end))
    return parts


def _causes(account: Account) -> list[Phrase]:
    return [each for each in account.left_over if each.kind is Kind.UNKNOWN] or account.left_over


def _with_its_verb(phrases: list[Phrase], unknown: Phrase) -> Phrase:
    """The "wait" of "wait 10 seconds" is a phrase by itself."""
    at = phrases.index(unknown)
    return phrases[at - 1] if at and phrases[at - 1].kind in (Kind.HOLD, Kind.LAND) else unknown


def _advice(account: Account, parts: list[str], draft: Draft, objections: Sequence[str]) -> str:
    if advice := _ADVICE.get(_causes(account)[0].kind):
        return advice
    if says_resume(parts[0]):
        return "to end a stop, tell the vehicle 'resume' by itself, with no question mark"
    if says_clear(parts[0]):
        return "to end an emergency stop, tell the vehicle 'clear' by itself, with no question mark"
    if _STATES.search(parts[0]) and warns(parts[0].split()):
        return f"leave the warning out, or say which place to avoid; {draft.known_places}"
    if _HOMEWARD.search(parts[0]) and "if" not in " ".join(parts).split():
        return f"say where to; {draft.known_places}"
    if _DISTANCE.search(parts[0]):
        return (
            "a mission holds no distance or height, and the room round a place to avoid is the "
            "scenario's domain.keep_clear"
        )
    if _BARE_SPEED.search(parts[0]):
        return "give a speed with a unit, like 2 m/s"
    return objections[0] if objections else OBJECTIONS["other"]
