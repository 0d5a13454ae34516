"""An episode's frames and their captions.

There is a frame for each command, one for each tick with none, and one for the end.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from twinpilot.missions.replies import answer_to
from twinpilot.records.episodes import (
    EpisodeLog,
    Latencies,
    PlanEvent,
    Sent,
    Snapshot,
    Tick,
    Timeline,
    TimelineItem,
)
from twinpilot.records.pictures import Picture, Pictures, advanced, rounded
from twinpilot.records.preferences import Remark
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Injection, Notice, Result
from twinpilot.runtime.types import (
    UNKNOWN_RISK,
    Action,
    Briefing,
    Command,
    Exchange,
    Goal,
    GoalChange,
    Plan,
    Progress,
    Proposal,
    Reason,
    Request,
    Signal,
    SkillResult,
    Source,
    Swap,
    nanoseconds,
)
from twinpilot.runtime.vehicle import Incident

MOST_NAMED_VALUES = 4
LONGEST_QUOTE = 200
LONGEST_CAPTION = 1000
NO_COMMAND = "No command came from the gate."
NO_STATE = "No state came, and no command."
UNDELIVERED = "The command did not reach the vehicle in this tick."

_BY_SOURCE = {
    Source.POLICY: "The policy chose this",
    Source.GUIDANCE: "The policy chose this under guidance",
    Source.PLAN: "This is the committed plan's step",
    Source.SUBGOAL: "The policy chose this on its way to a plan's subgoal",
    Source.MANOEUVRE: "This is a fixed manoeuvre",
    Source.EXTERNAL: "The controller chose this",
}
_PROPOSERS = {Source.PLAN: "plan", Source.MANOEUVRE: "manoeuvre", Source.EXTERNAL: "controller"}
_BY_REASON = {
    Reason.PASSED: "{chose}, and the gate passed it.",
    Reason.UNCHECKED: "{chose}; the gate's checks are off.",
    Reason.UNSAFE: "The {proposer} proposed '{proposed}', which was outside the envelope. "
    "The gate sent the nearest safe action.",
    Reason.NOTHING_SAFE: "No action was sure to be safe. The {proposer} proposed '{proposed}'; "
    "the gate sent the least harmful.",
    Reason.PREDICTED_COLLISION: "The {proposer} proposed '{proposed}'. "
    "The predictor found a safe action that was less likely to end in a collision.",
    Reason.MISSION_LIMIT: "The {proposer} proposed '{proposed}', which the mission does not allow.",
    Reason.LIMITED: "The {proposer} proposed '{proposed}', which is past the body's limits.",
    Reason.STOPPED: "The operator said to stop.",
    Reason.IDLE: "The controller is silent, so nothing was sent.",
    Reason.YIELDED: "A person is driving, so nothing was sent.",
    Reason.STATE_TIMEOUT: "Backup manoeuvre: no new state came in time{aside}.",
    Reason.PROPOSAL_TIMEOUT: "Backup manoeuvre: {silence}.",
    Reason.ENVELOPE_ERROR: "Backup manoeuvre: the envelope failed with {detail}.",
    Reason.SHUTDOWN: "Backup manoeuvre: the gate was letting go of the vehicle.",
}


def command_caption(
    domain: Domain, command: Command, proposal: Proposal | None, heeded: str = ""
) -> str:
    """Say who chose a command, for which preferences, and what the gate made of it."""
    chose = _BY_SOURCE.get(command.source, "The pilot chose this")
    caption = _BY_REASON.get(command.reason, "Backup manoeuvre: {detail}.").format(
        chose=f"Guidance chose this for {heeded}" if heeded else chose,
        proposer=_PROPOSERS.get(proposal.source, "policy") if proposal else "policy",
        proposed=action_name(domain, proposal.action if proposal else ()),
        detail=command.detail or words(command.reason),
        silence=command.detail or "the pilot did not answer in time",
        aside=f"; {command.detail}" if command.detail else "",
    )
    return clipped(caption.replace("?.", "?"))


def action_name(domain: Domain, action: Action) -> str:
    actions = domain.actions
    if not actions.contains(action):
        return "nothing"
    if isinstance(actions, Continuous) and len(action) <= MOST_NAMED_VALUES:
        named = zip(actions.names, action, strict=True)
        return ", ".join(f"{words(name)} {round(value, 3) + 0:.3g}" for name, value in named)
    return actions.describe(action)


def event_caption(item: TimelineItem) -> str:
    """Describe an item of the timeline, or return nothing if it needs no remark."""
    return clipped(_of_the_pilot(item) or _of_a_mission(item) or _of_others(item))


def _of_the_pilot(event: TimelineItem) -> str:
    if isinstance(event, Goal):
        return f"New goal: ({', '.join(f'{value:.2f}' for value in event.position)})."
    if isinstance(event, GoalChange):
        return f"{words(event.fate).capitalize()}."
    if isinstance(event, Remark):
        return event.text
    if isinstance(event, Swap):
        return f"The policy was swapped for {event.file}."
    if isinstance(event, Request):
        return f"Plan requested: {words(event.trigger)}."
    if isinstance(event, Plan):
        return " ".join(_quoted(each) for each in event.exchanges if each.outcome)
    if isinstance(event, PlanEvent) and event.change.reason != "replaced":  # its successor says so
        reason = words((event.plan and event.plan.hopeless) or event.change.reason)
        return f"Plan {event.change.fate}{f' ({reason})' if reason else ''}."
    return ""


def _of_a_mission(event: TimelineItem) -> str:
    if isinstance(event, Briefing):
        return answer_to(event) if event.repairs else f"Told “{event.text}”. {answer_to(event)}"
    if isinstance(event, Progress):
        return _sentence(str(event))
    if isinstance(event, SkillResult):
        answer = f", and answered “{event.text}”" if event.text else ""
        return f"The skill {'succeeded' if event.success else 'failed'}{answer}."
    if isinstance(event, Signal):
        return f"'{event.event}' {'holds' if event.holds else 'no longer holds'}."
    if isinstance(event, Snapshot):
        return f"A photo was taken for '{event.skill}'{'' if event.jpeg else '; it is not shown'}."
    return ""


def _of_others(event: TimelineItem) -> str:
    if isinstance(event, ModeChange):
        cause = ": ".join(filter(None, [words(event.cause), event.detail]))
        return f"Mode: {words(event.mode)} ({cause})."
    if isinstance(event, Incident):
        return f"{words(event.code).capitalize()}: {event.text}."
    if isinstance(event, Injection):
        return f"Injected fault {'begins' if event.active else 'ends'}: {fault_name(event)}."
    if isinstance(event, Notice) and event.code in ("restart", "wait_ran_out"):
        return _sentence(event.text)
    return ""


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def fault_name(injection: Injection) -> str:
    return clipped(f"{injection.part} {words(injection.kind)}", LONGEST_QUOTE)


def ending_caption(ending: Ending) -> str:
    reason = words(ending.reason) or ("a crash" if ending.crashed else "")
    return clipped(": ".join(filter(None, ["The episode is over", reason])) + ".")


def _quoted(exchange: Exchange) -> str:
    reply = clipped(exchange.reply, LONGEST_QUOTE)
    return f"The model answered “{reply}” in {exchange.latency_s:.2f} s: {exchange.outcome}."


def clipped(text: str, longest: int = LONGEST_CAPTION) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def words(code: str) -> str:
    return code.replace("_", " ")


@dataclass(slots=True)
class Frame:
    """One moment of playback. `shown` goes to the page, and `tick` has its new, valid state."""

    now_ns: int
    shown: dict[str, Any]
    tick: Tick | None = None
    command: Command | None = None
    missed: bool = False  # whether the vehicle had to do without a command


class Frames:
    """Makes the frames of an episode."""

    def __init__(self, domain: Domain, pictures: Pictures, latencies: Latencies) -> None:
        self._domain, self._pictures, self._latencies_ms = domain, pictures, latencies.by_state_ms
        self._period_ns = nanoseconds(domain.period_s)

    def of(self, log: EpisodeLog, timeline: Timeline) -> list[Frame]:
        over = log.ending is not None
        sent = [s for s in log.sent if not (over and s.command.reason is Reason.SHUTDOWN)]
        frames = self._with_unanswered(_in_order([*map(self._commanded, sent)]), timeline)
        frames = self._with_unseen(frames, timeline)
        self._illustrate(frames)
        if frames and log.ending is not None:
            frames.append(self._last(frames[-1], log.ending, log.last_picture))
        return frames

    def _commanded(self, sent: Sent) -> Frame:
        """Make a command's frame, at its state's receipt if it has one, so that ticks stay even."""
        command, tick, shown = sent.command, sent.tick, self._shown(sent)
        if tick is None or tick.received_ns is None:
            return Frame(sent.now_ns, shown, None, command)
        latency_ms = self._latencies_ms.get((command.episode, tick.received_ns), math.nan)
        shown["latency"] = rounded(latency_ms, 2)
        valid = command.reason is not Reason.INVALID_STATE
        return Frame(tick.received_ns, shown, tick if valid else None, command)

    def _shown(self, sent: Sent) -> dict[str, Any]:
        command = sent.command
        proposal = sent.proposal or (sent.tick.proposal if sent.tick else None)
        pilots = proposal if proposal and proposal.source is not Source.EXTERNAL else None
        heeded = sent.tick.heeded if sent.tick else ""
        doing = action_name(self._domain, command.action)
        target = self._pictures.describe(command.setpoint)
        if target and isinstance(self._domain.actions, Continuous):
            doing, target = target, ""  # it says it better, and changes too often to be an event
        return {
            "source": command.source,
            "reason": command.reason,
            "why": command_caption(self._domain, command, proposal, heeded),
            "action": doing,
            "setpoint": target,
            "values": [] if self._domain.drawing else [*map(rounded, command.setpoint)],
            "phase": pilots.phase if pilots else None,
            "uncertainty": rounded(pilots.uncertainty) if pilots and pilots.action else None,
            "risk": _if_checked(command.risk),
            "probability": _if_checked(command.probability),
        }

    def _with_unanswered(self, frames: list[Frame], timeline: Timeline) -> list[Frame]:
        """Add the states that the gate did not take, or was no longer there for."""
        more = {
            id(tick): Frame(now_ns, {"source": "none", "why": NO_COMMAND}, tick)
            for now_ns, tick in timeline
            if isinstance(tick, Tick) and not tick.answered and not self._near(frames, now_ns)
        }
        # One alone at the very end may only have been cut off from its command.
        after = [each for each in more.values() if not frames or each.now_ns > frames[-1].now_ns]
        for frame in after:
            frame.missed = len(after) > 1
        return _in_order([*frames, *more.values()])

    def _with_unseen(self, frames: list[Frame], timeline: Timeline) -> list[Frame]:
        """Add the ticks that only the simulator knows of, and mark those that had no command."""
        more = []
        # With no gate to tie the clocks together, a late state may be far from its result.
        silent = {f.tick.stamp_ns: f for f in frames if f.tick and not f.command}
        for now_ns, result in timeline:
            if isinstance(result, Result):
                frame = self._near(frames, now_ns) or silent.pop(result.stamp_ns, None)
                if frame is None:
                    frame = Frame(now_ns, {"source": "none", "why": NO_STATE})
                    more.append(frame)
                if frame.command and not (result.commanded or frame.missed):
                    frame.shown["notes"] = [UNDELIVERED]
                frame.missed |= not result.commanded
        return _in_order(frames + more)

    def _near(self, frames: list[Frame], now_ns: int) -> Frame | None:
        half_ns = self._period_ns // 2
        at = bisect_left(frames, now_ns - half_ns, key=lambda frame: frame.now_ns)
        return frames[at] if at < len(frames) and frames[at].now_ns < now_ns + half_ns else None

    def _illustrate(self, frames: list[Frame]) -> None:
        """Add the pictures. A frame with none keeps the one before, and says that it is `held`."""
        picture: dict[str, Any] = {}
        for frame in frames:
            fresh = frame.tick.picture if frame.tick else {}
            picture = fresh or picture
            frame.shown |= picture | ({"held": True} if picture and not fresh else {})

    def _last(self, before: Frame, ending: Ending, picture: Picture) -> Frame:
        shown = {"source": "crash" if ending.crashed else "finished"}
        goal = {"goal": before.shown["goal"]} if picture and "goal" in before.shown else {}
        shown |= {"why": ending_caption(ending)} | picture | goal
        if picture:  # an ending has no stamp to track by, so what moved goes on for one period
            tracks = [each for each in before.shown.get("shapes", []) if each[0] == "track"]
            movers = [advanced(each, self._domain.period_s) for each in tracks]
            shown["shapes"] = movers + picture["shapes"]
        return Frame(before.now_ns + self._period_ns, shown)


def _in_order(frames: list[Frame]) -> list[Frame]:
    return sorted(frames, key=lambda frame: frame.now_ns)


def _if_checked(risk: float) -> float | None:
    return None if risk == UNKNOWN_RISK else rounded(risk)
