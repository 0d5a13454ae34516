"""Turns a journal into what a report plays back: episodes of frames, and a list of incidents."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from twinpilot.records.episodes import (
    EpisodeLog,
    EpisodeLogs,
    Latencies,
    PlanEvent,
    Timeline,
    TimelineItem,
)
from twinpilot.records.frames import (
    UNDELIVERED,
    Frame,
    Frames,
    clipped,
    event_caption,
    fault_name,
    words,
)
from twinpilot.records.pictures import Pictures, rounded
from twinpilot.records.progress import legs_of, news_of
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import LATCHED_MODES, Cause, Mode, ModeChange
from twinpilot.runtime.journal import Ending, Entry, Injection, Notice, Result
from twinpilot.runtime.types import (
    Briefing,
    Fate,
    GoalChange,
    GoalFate,
    Progress,
    Reason,
    Source,
    nanoseconds,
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
    "repair",
    "branch",
    "veto",
    "override",
    "injected fault",
    "dropped plan",
    "rejected plan",
    "refused mission",
    "mode change",
)
"""The kinds of incident, the gravest first."""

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


class Occurrence(NamedTuple):
    """One tick's share of an incident. Those of the same `kind` and `cause` are alike."""

    time_s: float
    kind: str
    cause: str
    text: str
    risk: float = 0.0


@dataclass(slots=True)
class Span:
    """An incident, made of like occurrences with no long gap. Its text is that of the first."""

    kind: str
    text: str
    from_s: float
    until_s: float
    count: int = 0
    risk: float = 0.0

    @property
    def rank(self) -> tuple[int, float, int]:
        return KINDS.index(self.kind), -self.risk, -self.count


def in_frame(frame: Frame, time_s: float) -> Iterator[Occurrence]:
    """Yield the occurrences that a frame's command, or its lack of one, amounts to."""
    command, kind = frame.command, ""
    if command and (kind := _BY_REASON.get(command.reason, _BY_SOURCE.get(command.source, ""))):
        risk = command.risk if 0 < command.risk <= 1 else 0.0
        yield Occurrence(time_s, kind, command.reason, frame.shown["why"], risk)
    if frame.missed and kind != "missed deadline":
        text = UNDELIVERED if command else frame.shown["why"]
        yield Occurrence(time_s, "missed deadline", text, text)


def kind_of_ending(ending: Ending, *, shadow: bool) -> str:
    if ending.crashed:
        return "crash"
    return "" if ending.success or shadow else "failure"


def kind_of_event(event: TimelineItem) -> str:
    if isinstance(event, PlanEvent) and event.change.reason not in _ROUTINE_DROPS:
        return _BY_FATE.get(event.change.fate, "")
    if isinstance(event, ModeChange):
        seized = event.mode in (*LATCHED_MODES, Mode.YIELDING) or event.cause is Cause.DEADMAN
        return "takeover" if seized else "mode change"
    if isinstance(event, GoalChange) and event.fate not in (GoalFate.VISITED, GoalFate.REACHED):
        return "failure"
    if isinstance(event, Notice) and event.code in ("restart", "wait_ran_out"):
        return "planner"
    if isinstance(event, Incident):
        return "warning" if event.code == GATE_NOTICE else "link"
    return _kind_in_a_mission(event)


def _kind_in_a_mission(event: TimelineItem) -> str:
    if isinstance(event, Progress):
        return "failure" if event.failure else "branch" if event.cause else ""
    if isinstance(event, Briefing):
        return "repair" if event.repairs else "refused mission" if event.refusal else ""
    return ""


def joined(occurrences: Iterable[Occurrence], period_s: float) -> list[Span]:
    """Join like occurrences that are close in time into incidents."""
    gap_s = max(JOINED_WITHIN_S, 1.5 * period_s)
    spans: list[Span] = []
    latest: dict[tuple[str, str], Span] = {}
    for time_s, kind, cause, text, risk in sorted(occurrences, key=lambda each: each.time_s):
        span = latest.get((kind, cause))
        if span is None or time_s - span.until_s > gap_s:
            span = latest[kind, cause] = Span(kind, text, time_s, time_s)
            spans.append(span)
        span.until_s, span.count, span.risk = time_s, span.count + 1, max(span.risk, risk)
    return spans


class Playback:
    """A journal's episodes and incidents, as plain data for the page and the animation.

    `latencies` are looked at only once all the entries have been read.
    """

    def __init__(
        self, domain: Domain, entries: Iterable[Entry], latencies: Latencies | None = None
    ) -> None:
        self.pictures = Pictures(domain)
        self._episodes: list[dict[str, Any]] = []
        self._spans: list[tuple[int | None, Span]] = []
        logs = EpisodeLogs(domain, self.pictures, entries)
        frames = Frames(domain, self.pictures, latencies or Latencies(realtime=True))
        unplaced = logs.unplaced
        for index in sorted(logs.by_episode):
            log = logs.by_episode.pop(index)
            timeline = log.timeline()
            if timed_frames := frames.of(log, timeline):
                episode = _Episode(domain, self.pictures, log, timeline, timed_frames)
                self._episodes.append({"index": index, **episode.page_data()})
                self._spans += [(index, span) for span in episode.spans()]
            else:
                unplaced += timeline
        self._spans += [(None, each) for each in joined(_occurrences(unplaced, 0), domain.period_s)]

    def episodes(self) -> list[dict[str, Any]]:
        return self._episodes

    def incidents(self) -> list[dict[str, Any]]:
        """List the incidents of all episodes, the gravest first."""
        return [
            {
                "kind": span.kind,
                "episode": index,
                "t": rounded(span.from_s),
                "until": rounded(span.until_s),
                "count": span.count,
                "risk": rounded(span.risk),
                "text": span.text,
            }
            for index, span in sorted(self._spans, key=lambda pair: pair[1].rank)
        ]


class _Episode:
    """One episode's playback. Its time runs from the first frame."""

    def __init__(
        self,
        domain: Domain,
        pictures: Pictures,
        log: EpisodeLog,
        timeline: Timeline,
        frames: list[Frame],
    ) -> None:
        self._period_s, self._pictures, self._log = domain.period_s, pictures, log
        self._timeline, self._frames, self._start_ns = timeline, frames, frames[0].now_ns
        self._shadow = any(
            isinstance(event, ModeChange) and event.mode is Mode.SHADOW for _, event in timeline
        )
        self._faults = self._injected()

    def page_data(self) -> dict[str, Any]:
        log, ending = self._log, self._log.ending
        results = [(now_ns, each) for now_ns, each in self._timeline if isinstance(each, Result)]
        period_ns = nanoseconds(self._period_s)
        return {
            "outcome": "unfinished" if ending is None else self._frames[-1].shown["source"],
            "success": bool(ending and ending.success),
            "reason": clipped(words(ending.reason), 60) if ending else "",
            "shadow": self._shadow,
            "return": rounded(sum(result.reward for _, result in results), 1),
            "backdrop": self._pictures.backdrop(log.scenery, log.missions),
            "labels": self._pictures.labels(log.missions),
            **legs_of(self._timeline, self._pictures, self._t),
            "news": news_of(self._timeline, self._t),
            "plans": self._plans(),
            "faults": [[f.text, rounded(f.from_s), rounded(f.until_s)] for f in self._faults],
            "frames": self._annotated(),
            # The simulator reports a tick's speed at its end.
            "speeds": [[self._t(at + period_ns), rounded(each.speed_mps)] for at, each in results],
        }

    def spans(self) -> list[Span]:
        occurrences = _occurrences(self._timeline, self._start_ns)
        for frame in self._frames:
            occurrences += in_frame(frame, self._seconds(frame.now_ns))
        ending = self._log.ending
        if ending is not None and (kind := kind_of_ending(ending, shadow=self._shadow)):
            time_s = self._seconds(self._frames[-1].now_ns)
            occurrences.append(Occurrence(time_s, kind, "", self._ending_text()))
        return joined(occurrences, self._period_s) + self._faults

    def _ending_text(self) -> str:
        """Describe the ending, with the gate's reason on the tick before it."""
        *before, last = self._frames
        lead_up = f" The tick before: {before[-1].shown['why']}" if before else ""
        return f"{last.shown['why']}{lead_up}"

    def _annotated(self) -> list[dict[str, Any]]:
        """Return the frames, with each event's caption on the frame in force at its time."""
        times_ns = [frame.now_ns for frame in self._frames]
        shown = [{"t": self._t(frame.now_ns), **frame.shown} for frame in self._frames]
        for now_ns, item in self._timeline:
            if note := event_caption(item):
                # A fault is injected as its tick begins, which may be just before the frame.
                early = isinstance(item, Injection)
                at = bisect_left(times_ns, now_ns) if early else bisect_right(times_ns, now_ns) - 1
                shown[min(max(at, 0), len(shown) - 1)].setdefault("notes", []).append(note)
        return shown

    def _plans(self) -> list[dict[str, Any]]:
        return [
            {"t": self._t(now_ns), "shapes": item.shapes}
            for now_ns, item in self._timeline
            if isinstance(item, PlanEvent) and item.shapes
        ]

    def _injected(self) -> list[Span]:
        """Return the injected faults. One that does not end lasts to the last frame."""
        end_s = self._seconds(self._frames[-1].now_ns)
        spans: list[Span] = []
        active: dict[str, Span] = {}
        for now_ns, event in self._timeline:
            if isinstance(event, Injection):
                name, time_s = fault_name(event), max(self._seconds(now_ns), 0)
                if event.active and name not in active:
                    active[name] = Span("injected fault", name, time_s, max(end_s, time_s), 1)
                    spans.append(active[name])
                elif not event.active and name in active:
                    active.pop(name).until_s = time_s
        return spans

    def _seconds(self, now_ns: int) -> float:
        return (now_ns - self._start_ns) * 1e-9

    def _t(self, now_ns: int) -> float | None:
        return rounded(self._seconds(now_ns))


def _occurrences(timeline: Timeline, start_ns: int) -> list[Occurrence]:
    return [
        Occurrence((now_ns - start_ns) * 1e-9, kind, text := event_caption(item), text)
        for now_ns, item in timeline
        if (kind := kind_of_event(item))
    ]
