"""What counts as an incident, how grave it is, and which ticks belong to the same one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from twinpilot.records.captions import UNDELIVERED
from twinpilot.records.chapters import Arrival, Happening
from twinpilot.records.frames import Frame
from twinpilot.runtime.engagement import LATCHED_MODES, Cause, ModeChange
from twinpilot.runtime.journal import Ending, Notice
from twinpilot.runtime.types import (
    Briefing,
    Fate,
    GoalChange,
    GoalFate,
    Reason,
    Source,
)
from twinpilot.runtime.vehicle import GATE_NOTICE, Incident

KINDS = (
    "crash",
    "takeover",
    "failure",
    "nothing safe",
    "missed deadline",
    "backup",
    "link",
    "warning",
    "planner",
    "veto",
    "override",
    "injected fault",
    "dropped plan",
    "rejected plan",
    "refused mission",
    "mode change",
)
"""The gravest first."""

JOINED_WITHIN_S = 0.5

_BY_REASON = {
    Reason.NOTHING_SAFE: "nothing safe",
    Reason.PROPOSAL_TIMEOUT: "missed deadline",
    Reason.PREDICTED_COLLISION: "veto",
    Reason.SHUTDOWN: "",
}
_BY_SOURCE = {Source.BACKUP: "backup", Source.GATE: "override"}
_BY_FATE = {Fate.DROPPED: "dropped plan", Fate.REJECTED: "rejected plan"}
_ROUTINE_DROPS = ("replaced", "goal")


class Sighting(NamedTuple):
    """One tick's share of an incident. Those of one `kind` and `cause` are alike."""

    time_s: float
    kind: str
    cause: str
    text: str
    risk: float = 0.0


@dataclass(slots=True)
class Spell:
    """An incident: like sightings with no long gap. Its text is that of the first."""

    kind: str
    text: str
    from_s: float
    until_s: float
    count: int = 0
    risk: float = 0.0

    @property
    def mildness(self) -> tuple[int, float, int]:
        return KINDS.index(self.kind), -self.risk, -self.count


def in_frame(frame: Frame, time_s: float) -> Iterator[Sighting]:
    command, kind = frame.command, ""
    if command and (kind := _BY_REASON.get(command.reason, _BY_SOURCE.get(command.source, ""))):
        risk = command.risk if 0 < command.risk <= 1 else 0.0
        yield Sighting(time_s, kind, command.reason, frame.shown["why"], risk)
    if frame.missed and kind != "missed deadline":
        text = UNDELIVERED if command else frame.shown["why"]
        yield Sighting(time_s, "missed deadline", text, text)


def kind_of_ending(ending: Ending, *, shadow: bool) -> str:
    return "crash" if ending.crashed else "" if ending.success or shadow else "failure"


def kind_of_news(event: Happening) -> str:
    if isinstance(event, Arrival) and event.change.reason not in _ROUTINE_DROPS:
        return _BY_FATE.get(event.change.fate, "")
    if isinstance(event, ModeChange):
        seized = event.mode in LATCHED_MODES or event.cause is Cause.DEADMAN
        return "takeover" if seized else "mode change"
    if isinstance(event, GoalChange) and event.fate not in (GoalFate.VISITED, GoalFate.REACHED):
        return "failure"
    if isinstance(event, Notice) and event.code in ("restart", "wait_ran_out"):
        return "planner"
    if isinstance(event, Briefing) and event.refusal:
        return "refused mission"
    if isinstance(event, Incident):
        return "warning" if event.code == GATE_NOTICE else "link"
    return ""


def joined(sightings: Iterable[Sighting], period_s: float) -> list[Spell]:
    gap_s = max(JOINED_WITHIN_S, 1.5 * period_s)
    spells: list[Spell] = []
    latest: dict[tuple[str, str], Spell] = {}
    for time_s, kind, cause, text, risk in sorted(sightings, key=lambda each: each.time_s):
        spell = latest.get((kind, cause))
        if spell is None or time_s - spell.until_s > gap_s:
            spell = latest[kind, cause] = Spell(kind, text, time_s, time_s)
            spells.append(spell)
        spell.until_s, spell.count, spell.risk = time_s, spell.count + 1, max(spell.risk, risk)
    return spells
