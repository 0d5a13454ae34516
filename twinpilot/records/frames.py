"""An episode's frames: one for each command, one for each tick with none, and one for the end."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from twinpilot.records import captions
from twinpilot.records.chapters import Chapter, Sent, Tick, Timeline
from twinpilot.records.latency import Latencies
from twinpilot.records.pictures import Pictures, rounded
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.journal import Ending, Result
from twinpilot.runtime.types import UNKNOWN_RISK, Command, Reason, nanoseconds


@dataclass(slots=True)
class Frame:
    """`shown` goes to the page. `tick` has the state to draw, if there is a new and sound one."""

    now_ns: int
    shown: dict[str, Any]
    tick: Tick | None = None
    command: Command | None = None
    missed: bool = False  # whether the vehicle had to do without a command


class Frames:
    def __init__(self, domain: Domain, pictures: Pictures, latencies: Latencies) -> None:
        self._domain, self._pictures, self._latencies_ms = domain, pictures, latencies.by_state_ms
        self._period_ns = nanoseconds(domain.period_s)

    def of(self, chapter: Chapter, timeline: Timeline) -> list[Frame]:
        over = chapter.ending is not None
        sent = [s for s in chapter.sent if not (over and s.command.reason is Reason.SHUTDOWN)]
        frames = self._with_unanswered(_in_order([*map(self._commanded, sent)]), timeline)
        frames = self._with_unseen(frames, timeline)
        self._illustrate(frames)
        if frames and chapter.ending is not None:
            frames.append(self._last(frames[-1], chapter.ending))
        return frames

    def _commanded(self, sent: Sent) -> Frame:
        """The answer to a state is shown from the state's receipt, so that ticks stay even."""
        command, tick, shown = sent.command, sent.tick, self._shown(sent)
        if tick is None or tick.received_ns is None:
            return Frame(sent.now_ns, shown, None, command)
        latency_ms = self._latencies_ms.get((command.episode, tick.received_ns), math.nan)
        shown["latency"] = rounded(latency_ms, 2)
        sound = command.reason is not Reason.INVALID_STATE
        return Frame(tick.received_ns, shown, tick if sound else None, command)

    def _shown(self, sent: Sent) -> dict[str, Any]:
        command = sent.command
        proposal = sent.proposal or (sent.tick.proposal if sent.tick else None)
        doing = captions.action_name(self._domain, command.action)
        target = self._pictures.describe(command.setpoint)
        if target and isinstance(self._domain.actions, Continuous):
            doing, target = target, ""  # it says it better, and changes too often to be an event
        return {
            "source": command.source,
            "reason": command.reason,
            "why": captions.why(self._domain, command, proposal),
            "action": doing,
            "setpoint": target,
            "values": [] if self._domain.drawing else [*map(rounded, command.setpoint)],
            "phase": proposal.phase if proposal else None,
            "uncertainty": rounded(proposal.uncertainty) if proposal and proposal.action else None,
            "risk": _if_checked(command.risk),
            "probability": _if_checked(command.probability),
        }

    def _with_unanswered(self, frames: list[Frame], timeline: Timeline) -> list[Frame]:
        """Add the states that the gate did not take, or was no longer there for."""
        more = {
            id(tick): Frame(now_ns, {"source": "none", "why": captions.NO_COMMAND}, tick)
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
        silent = {f.tick.state.stamp_ns: f for f in frames if f.tick and not f.command}
        for now_ns, result in timeline:
            if isinstance(result, Result):
                frame = self._near(frames, now_ns) or silent.pop(result.stamp_ns, None)
                if frame is None:
                    frame = Frame(now_ns, {"source": "none", "why": captions.NO_STATE})
                    more.append(frame)
                if frame.command and not (result.commanded or frame.missed):
                    frame.shown["notes"] = [captions.UNDELIVERED]
                frame.missed |= not result.commanded
        return _in_order(frames + more)

    def _near(self, frames: list[Frame], now_ns: int) -> Frame | None:
        half_ns = self._period_ns // 2
        at = bisect_left(frames, now_ns - half_ns, key=lambda frame: frame.now_ns)
        return frames[at] if at < len(frames) and frames[at].now_ns < now_ns + half_ns else None

    def _illustrate(self, frames: list[Frame]) -> None:
        """A frame with nothing to draw keeps the picture before it, and says that it is `held`."""
        picture: dict[str, Any] = {}
        for frame in frames:
            tick, fresh = frame.tick, {}
            if tick is not None and not tick.state.fault:
                fresh = self._pictures.state(tick.state.readings, tick.steps, tick.goal)
            picture = fresh or picture
            frame.shown |= picture | ({"held": True} if picture and not fresh else {})

    def _last(self, before: Frame, ending: Ending) -> Frame:
        shown = {"source": "crash" if ending.crashed else "finished"}
        picture = self._pictures.state(ending.readings, (), ())
        goal = {"goal": before.shown["goal"]} if picture and "goal" in before.shown else {}
        shown |= {"why": captions.farewell(ending)} | picture | goal
        return Frame(before.now_ns + self._period_ns, shown)


def _in_order(frames: list[Frame]) -> list[Frame]:
    return sorted(frames, key=lambda frame: frame.now_ns)


def _if_checked(risk: float) -> float | None:
    return None if risk == UNKNOWN_RISK else rounded(risk)
