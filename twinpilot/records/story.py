"""Retells a journal as episodes of frames: what was seen, who was in control, and why."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from twinpilot.runtime.domain import Domain, Shape
from twinpilot.runtime.journal import Ending, Entry, Notice, Result
from twinpilot.runtime.types import (
    NO_EPISODE,
    UNKNOWN_RISK,
    Action,
    Command,
    Fate,
    Plan,
    PlanChange,
    Proposal,
    Readings,
    Reason,
    Request,
    Situation,
    Source,
    State,
    Swap,
)

_BY_SOURCE = {
    Source.POLICY: "The policy chose this",
    Source.GUIDANCE: "The policy chose this under guidance from a plan",
    Source.PLAN: "This is the committed plan's step",
}
_BY_REASON = {
    Reason.PASSED: "{chose}, and the gate passed it.",
    Reason.UNCHECKED: "{chose}; the gate's checks are off.",
    Reason.UNSAFE: "The {proposer} proposed '{proposed}', which was outside the envelope. "
    "This is the nearest safe action.",
    Reason.NOTHING_SAFE: "No action was safe under every hypothesis. The {proposer} proposed "
    "'{proposed}'; this is the least harmful.",
    Reason.INVALID_STATE: "Backup manoeuvre: {detail}.",
    Reason.INVALID_PROPOSAL: "Backup manoeuvre: {detail}.",
    Reason.STATE_TIMEOUT: "Backup manoeuvre: no new state came in time. {detail}",
    Reason.PROPOSAL_TIMEOUT: "Backup manoeuvre: the pilot did not answer in time.",
    Reason.ENVELOPE_ERROR: "Backup manoeuvre: the envelope failed with {detail}.",
    Reason.SHUTDOWN: "Backup manoeuvre: the gate was shutting down.",
}


@dataclass
class _Tick:
    """All that names one state. Under ROS the streams reach the record in any order."""

    state: State | None = None
    proposal: Proposal | None = None
    result: Result | None = None
    plan: Plan | None = None  # the one in use
    commands: list[tuple[int, Command]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Story:
    def __init__(self, domain: Domain, entries: Iterable[Entry]) -> None:
        self._domain = domain
        self._ticks: dict[int, dict[int, _Tick]] = defaultdict(lambda: defaultdict(_Tick))
        self._endings: dict[int, Ending] = {}
        self._plans: dict[tuple[int, int], Plan] = {}
        self._in_use: Plan | None = None
        self._latest = _Tick()
        self.notices: list[str] = []
        for entry in entries:
            self._take(entry)

    def episodes(self) -> list[dict[str, Any]]:
        told = (self._episode(index, ticks) for index, ticks in sorted(self._ticks.items()))
        return [episode for episode in told if episode["frames"] and episode["index"] != NO_EPISODE]

    def _take(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, State):
            tick = self._ticks[event.episode][event.stamp_ns]
            tick.state = event
            if entry.stream == "pilot":
                self._latest, tick.plan = tick, self._in_use
        elif isinstance(event, Proposal):
            self._ticks[event.episode][event.stamp_ns].proposal = event
        elif isinstance(event, Command) and entry.stream == "gate":
            self._ticks[event.episode][event.stamp_ns].commands.append((entry.now_ns, event))
        elif isinstance(event, Result):
            self._ticks[event.episode][event.stamp_ns].result = event
        elif isinstance(event, Ending):
            self._endings[event.episode] = event
        elif isinstance(event, Notice) and event.code != "ready":
            self.notices.append(event.text)
        elif isinstance(event, Swap):
            self._latest.notes.append(f"The policy was then swapped for {event.file}.")
        elif isinstance(event, Request):
            self._latest.notes.append(f"Plan requested: {event.trigger.replace('_', ' ')}.")
        elif isinstance(event, Plan):
            self._plans[event.episode, event.stamp_ns] = event
        elif isinstance(event, PlanChange):
            self._change_plan(event)

    def _change_plan(self, change: PlanChange) -> None:
        if change.fate in (Fate.COMMITTED, Fate.GUIDING):
            self._in_use = self._plans.get((change.episode, change.stamp_ns))
        elif change.fate is not Fate.REJECTED:
            self._in_use = None
        self._latest.plan = self._in_use
        if change.reason != "replaced":  # its successor's note says as much
            reason = f" ({change.reason})" if change.reason else ""
            self._latest.notes.append(f"Plan {change.fate}{reason}.")

    def _episode(self, index: int, ticks: dict[int, _Tick]) -> dict[str, Any]:
        frames: list[dict[str, Any]] = []
        first_ns, period_s = min(ticks), self._domain.period_s
        for stamp_ns, tick in sorted(ticks.items()):
            time_s = (stamp_ns - first_ns) * 1e-9
            for now_ns, command in tick.commands:
                if command.reason is not Reason.SHUTDOWN or index not in self._endings:
                    later_s = (now_ns - tick.commands[0][0]) * 1e-9
                    frames.append(self._frame(time_s + later_s, tick, command))
            if not tick.commands and tick.state is not None:
                silence = {"source": "none", "why": "No command came from the gate."}
                frames.append({"t": time_s, **silence, **self._picture(tick.state.readings)})
        ending = self._endings.get(index)
        outcome = "unfinished" if ending is None else "crash" if ending.crashed else "finished"
        if ending is not None and frames:
            end = {"source": outcome, "why": "The episode is over."}
            frames.append(
                {"t": frames[-1]["t"] + period_s, **end, **self._picture(ending.readings)}
            )
        results = [tick.result for _, tick in sorted(ticks.items()) if tick.result]
        return {
            "index": index,
            "outcome": outcome,
            "return": _rounded(sum(result.reward for result in results)),
            "frames": frames,
            # The simulator reports a tick's speed at its end.
            "speeds": [
                {
                    "t": (result.stamp_ns - first_ns) * 1e-9 + period_s,
                    "speed": _rounded(result.speed_mps),
                }
                for result in results
            ],
        }

    def _frame(self, time_s: float, tick: _Tick, command: Command) -> dict[str, Any]:
        proposal, drawing = tick.proposal, self._domain.drawing
        why = _BY_REASON[command.reason].format(
            chose=_BY_SOURCE.get(command.source),
            proposer="plan" if proposal and proposal.source is Source.PLAN else "policy",
            proposed=self._name(proposal.action if proposal else ()),
            detail=command.detail,
        )
        frame = {
            "t": round(time_s, 3),
            "source": command.source,
            "reason": command.reason,
            "why": why,
            "action": self._name(command.action),
            "setpoint": drawing.describe(command.setpoint) if drawing else "",
            "values": command.setpoint,
            "phase": proposal.phase if proposal else None,
            "uncertainty": _rounded(proposal.uncertainty) if proposal else None,
            "risk": None if command.risk == UNKNOWN_RISK else _rounded(command.risk),
            "notes": tick.notes,
        }
        if tick.state is not None:
            frame |= self._picture(tick.state.readings)
            frame["route"] = self._route(tick.state, tick.plan, command) if "view" in frame else []
        return frame

    def _picture(self, readings: Readings) -> dict[str, Any]:
        drawing = self._domain.drawing
        if drawing is None or self._domain.sensors.fault(readings):
            return {}
        return {"view": drawing.view(readings), "shapes": _compact(drawing.scene(readings))}

    def _route(self, state: State, plan: Plan | None, command: Command) -> list[Any]:
        course, drawing = self._domain.course, self._domain.drawing
        if plan is None or plan.episode != state.episode or course is None or drawing is None:
            return []
        age_s = (state.stamp_ns - plan.stamp_ns) * 1e-9
        spent = course.spent(plan.steps, Situation(state.readings, command.setpoint), age_s)
        return _compact(drawing.route(state.readings, plan.steps[spent:]))

    def _name(self, action: Action) -> str:
        actions = self._domain.actions
        return actions.describe(action) if actions.contains(action) else "nothing"


def _rounded(number: float) -> float | None:
    return round(number, 3) if math.isfinite(number) else None


def _compact(shapes: list[Shape]) -> list[Any]:
    return [[shape.kind, shape.role, *map(_rounded, shape.numbers)] for shape in shapes]
