"""Retells a journal as episodes of frames: what was seen, who was in control, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from twinpilot.records.following import PlanFollower
from twinpilot.records.pictures import Pictures, Shapes, rounded
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Entry, Event, Notice, Result, Scenery
from twinpilot.runtime.mission import answer
from twinpilot.runtime.types import (
    NO_EPISODE,
    UNKNOWN_RISK,
    Action,
    Briefing,
    Command,
    Exchange,
    Fate,
    Goal,
    GoalChange,
    Mission,
    Orders,
    Plan,
    PlanChange,
    Point,
    Proposal,
    Readings,
    Reason,
    Request,
    Source,
    State,
    Step,
    Swap,
)
from twinpilot.runtime.vehicle import Incident

MOST_NAMED_VALUES = 4
LONGEST_QUOTE = 200

_BY_SOURCE = {
    Source.POLICY: "The policy chose this",
    Source.GUIDANCE: "The policy chose this under guidance",
    Source.PLAN: "This is the committed plan's step",
    Source.SUBGOAL: "The policy chose this on its way to a plan's subgoal",
    Source.MANOEUVRE: "This is a fixed manoeuvre",
}
_PROPOSERS = {Source.PLAN: "plan", Source.MANOEUVRE: "manoeuvre"}
_BY_REASON = {
    Reason.PASSED: "{chose}, and the gate passed it.",
    Reason.UNCHECKED: "{chose}; the gate's checks are off.",
    Reason.UNSAFE: "The {proposer} proposed '{proposed}', which was outside the envelope. "
    "This is the nearest safe action.",
    Reason.NOTHING_SAFE: "No action was sure to be safe. The {proposer} proposed '{proposed}'; "
    "this is the least harmful.",
    Reason.MISSION_LIMIT: "The {proposer} proposed '{proposed}', which the mission does not allow.",
    Reason.STOPPED: "The operator said to stop.",
    Reason.INVALID_STATE: "Backup manoeuvre: {detail}.",
    Reason.INVALID_PROPOSAL: "Backup manoeuvre: {detail}.",
    Reason.STATE_TIMEOUT: "Backup manoeuvre: no new state came in time. {detail}",
    Reason.PROPOSAL_TIMEOUT: "Backup manoeuvre: the pilot did not answer in time.",
    Reason.ENVELOPE_ERROR: "Backup manoeuvre: the envelope failed with {detail}.",
    Reason.SHUTDOWN: "Backup manoeuvre: the gate was letting go of the vehicle.",
}


@dataclass
class _Tick:
    """All that names one state. Under ROS the streams reach the record in any order."""

    state: State | None = None
    proposal: Proposal | None = None
    result: Result | None = None
    steps: Sequence[Step] = ()  # what is left of the plan in use
    goal: Point = ()
    arrivals: Shapes = field(default_factory=list)  # the plans that were taken or rejected
    commands: list[tuple[int, Command]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Story:
    def __init__(self, domain: Domain, entries: Iterable[Entry]) -> None:
        self._domain, self._pictures, self._plans = domain, Pictures(domain), PlanFollower(domain)
        self._ticks: dict[int, dict[int, _Tick]] = defaultdict(lambda: defaultdict(_Tick))
        self._endings: dict[int, Ending] = {}
        self._sceneries: dict[int, Readings] = {}
        self._missions: dict[int, list[Mission]] = defaultdict(list)
        self._latest = _Tick()  # the pilot's
        self._next_notes: list[str] = []
        self.notices: list[str] = []
        for entry in entries:
            self._plans(entry)
            self._take(entry)
            if entry.stream == "pilot":
                self._take_from_pilot(entry.event)
            elif isinstance(entry.event, ModeChange | Incident):
                notes = self._latest.notes if self._latest.state else self._next_notes
                notes.append(f"{_words(str(entry.event))}.")

    def episodes(self) -> list[dict[str, Any]]:
        told = (self._episode(index, ticks) for index, ticks in sorted(self._ticks.items()))
        return [episode for episode in told if episode["frames"] and episode["index"] != NO_EPISODE]

    def _take(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, State):
            self._ticks[event.episode][event.stamp_ns].state = event
        elif isinstance(event, Proposal):
            self._ticks[event.episode][event.stamp_ns].proposal = event
        elif isinstance(event, Command) and entry.stream == "gate":
            self._ticks[event.episode][event.stamp_ns].commands.append((entry.now_ns, event))
        elif isinstance(event, Result):
            self._ticks[event.episode][event.stamp_ns].result = event
        elif isinstance(event, Ending):
            self._endings[event.episode] = event
        elif isinstance(event, Scenery):
            self._sceneries[event.episode] = event.parts
        elif isinstance(event, Briefing):
            self._next_notes.append(f"Told “{event.text}”. {answer(event.mission, event.refusal)}")
        elif isinstance(event, Orders) and entry.stream == "gate":
            self._missions[event.episode].append(event.mission)
        elif isinstance(event, Notice) and event.code != "ready":
            self.notices.append(event.text)

    def _take_from_pilot(self, event: Event) -> None:
        if isinstance(event, State):
            tick = self._latest = self._ticks[event.episode][event.stamp_ns]
            tick.steps, tick.goal = self._plans.steps, self._plans.goal
            tick.notes, self._next_notes = tick.notes + self._next_notes, []
        elif isinstance(event, Goal):
            place = ", ".join(f"{value:.2f}" for value in event.position)
            self._next_notes.append(f"New goal: ({place}).")
        elif isinstance(event, GoalChange):
            self._latest.notes.append(f"{_words(event.fate).capitalize()}.")
        elif isinstance(event, Swap):
            self._latest.notes.append(f"The policy was then swapped for {event.file}.")
        elif isinstance(event, Request):
            self._latest.notes.append(f"Plan requested: {_words(event.trigger)}.")
        elif isinstance(event, Plan):
            self._next_notes += [_quoted(each) for each in event.exchanges if each.outcome]
        elif isinstance(event, PlanChange):
            self._change_plan(event)

    def _change_plan(self, change: PlanChange) -> None:
        tick, plan = self._latest, self._plans.plan_of(change)
        tick.steps, reason = self._plans.steps, change.reason
        if plan and tick.state and change.fate not in (Fate.DROPPED, Fate.FINISHED):
            taken = change.fate is not Fate.REJECTED
            tick.arrivals += self._pictures.plan(tick.state.readings, plan, taken=taken)
            reason = _words(plan.hopeless or reason)
        if reason != "replaced":  # its successor's note says as much
            tick.notes.append(f"Plan {change.fate}{f' ({reason})' if reason else ''}.")

    def _episode(self, index: int, ticks: dict[int, _Tick]) -> dict[str, Any]:
        first_ns, period_s = min(ticks), self._domain.period_s
        timed = [((stamp_ns - first_ns) * 1e-9, tick) for stamp_ns, tick in sorted(ticks.items())]
        ending = self._endings.get(index)
        frames = [frame for time_s, tick in timed for frame in self._frames(time_s, tick, ending)]
        if ending is not None and frames:
            frames.append(self._last_frame(frames[-1]["t"] + period_s, ending, timed[-1][1].goal))
        results = [(time_s, tick.result) for time_s, tick in timed if tick.result]
        return {
            "index": index,
            "outcome": _outcome(ending),
            "success": bool(ending and ending.success),
            "reason": _words(ending.reason) if ending else "",
            "return": rounded(sum(result.reward for _, result in results)),
            "backdrop": self._pictures.backdrop(
                self._sceneries.get(index, {}), self._missions[index]
            ),
            "plans": [{"t": rounded(t), "shapes": k.arrivals} for t, k in timed if k.arrivals],
            "frames": frames,
            # The simulator reports a tick's speed at its end.
            "speeds": [[rounded(t + period_s), rounded(each.speed_mps)] for t, each in results],
        }

    def _frames(self, time_s: float, tick: _Tick, ending: Ending | None) -> list[dict[str, Any]]:
        state = tick.state
        picture = self._pictures.state(state.readings, tick.steps, tick.goal) if state else {}
        if state is not None and not tick.commands:
            silence = {"source": "none", "why": "No command came from the gate."}
            return [{"t": rounded(time_s), **silence, "notes": tick.notes, **picture}]
        return [
            self._frame(time_s + (now_ns - tick.commands[0][0]) * 1e-9, tick, command) | picture
            for now_ns, command in tick.commands
            if command.reason is not Reason.SHUTDOWN or ending is None
        ]

    def _last_frame(self, time_s: float, ending: Ending, goal: Point) -> dict[str, Any]:
        why = ": ".join(filter(None, ["The episode is over", _words(ending.reason)]))
        picture = self._pictures.state(ending.readings, (), goal)
        return {"t": rounded(time_s), "source": _outcome(ending), "why": f"{why}.", **picture}

    def _frame(self, time_s: float, tick: _Tick, command: Command) -> dict[str, Any]:
        proposal, drawing = tick.proposal, self._domain.drawing
        doing = self._name(command.action)
        target = drawing.describe(command.setpoint) if drawing else ""
        if target and isinstance(self._domain.actions, Continuous):
            doing, target = target, ""  # it says it better, and changes too often to be an event
        why = _BY_REASON[command.reason].format(
            chose=_BY_SOURCE.get(command.source),
            proposer=_PROPOSERS.get(proposal.source, "policy") if proposal else "policy",
            proposed=self._name(proposal.action if proposal else ()),
            detail=command.detail,
        )
        return {
            "t": rounded(time_s),
            "source": command.source,
            "reason": command.reason,
            "why": why,
            "action": doing,
            "setpoint": target,
            "values": () if drawing else command.setpoint,
            "phase": proposal.phase if proposal else None,
            "uncertainty": rounded(proposal.uncertainty) if proposal else None,
            "risk": None if command.risk == UNKNOWN_RISK else rounded(command.risk),
            "notes": tick.notes,
        }

    def _name(self, action: Action) -> str:
        actions = self._domain.actions
        if not actions.contains(action):
            return "nothing"
        if isinstance(actions, Continuous) and len(action) <= MOST_NAMED_VALUES:
            named = zip(actions.names, action, strict=True)
            return ", ".join(f"{_words(name)} {value:.3g}" for name, value in named)
        return actions.describe(action)


def _quoted(exchange: Exchange) -> str:
    reply = exchange.reply[:LONGEST_QUOTE]
    return f"The model answered “{reply}” in {exchange.latency_s:.2f} s: {exchange.outcome}."


def _outcome(ending: Ending | None) -> str:
    return "unfinished" if ending is None else "crash" if ending.crashed else "finished"


def _words(code: str) -> str:
    return code.replace("_", " ")
