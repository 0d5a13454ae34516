"""Retells a journal as episodes of frames: what was seen, who was in control, and why."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any

from twinpilot.records import captions
from twinpilot.records.chapters import Arrival, Chapter, Chapters, Timeline
from twinpilot.records.frames import Frame, Frames
from twinpilot.records.incidents import (
    Sighting,
    Spell,
    in_frame,
    joined,
    kind_of_ending,
    kind_of_news,
)
from twinpilot.records.latency import Latencies
from twinpilot.records.pictures import Pictures, rounded
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.journal import Entry, Injection, Result
from twinpilot.runtime.types import Fate, nanoseconds


class Story:
    """`latencies` are looked at only once all the entries have been read."""

    def __init__(
        self, domain: Domain, entries: Iterable[Entry], latencies: Latencies | None = None
    ) -> None:
        self.pictures = Pictures(domain)
        self._episodes: list[dict[str, Any]] = []
        self._spells: list[tuple[int | None, Spell]] = []
        chapters = Chapters(domain, entries)
        frames = Frames(domain, self.pictures, latencies or Latencies(realtime=True))
        unplaced = chapters.unplaced
        for index in sorted(chapters.by_episode):
            chapter = chapters.by_episode.pop(index)  # its readings are most of the memory
            timeline = chapter.timeline()
            if timed_frames := frames.of(chapter, timeline):
                episode = _Episode(domain, self.pictures, chapter, timeline, timed_frames)
                self._episodes.append({"index": index, **episode.told()})
                self._spells += [(index, spell) for spell in episode.spells()]
            else:
                unplaced += timeline
        self._spells += [(None, each) for each in joined(_sightings(unplaced, 0), domain.period_s)]

    def episodes(self) -> list[dict[str, Any]]:
        return self._episodes

    def incidents(self) -> list[dict[str, Any]]:
        """Of all episodes, the gravest first."""
        return [
            {
                "kind": spell.kind,
                "episode": index,
                "t": rounded(spell.from_s),
                "until": rounded(spell.until_s),
                "count": spell.count,
                "risk": rounded(spell.risk),
                "text": spell.text,
            }
            for index, spell in sorted(self._spells, key=lambda pair: pair[1].mildness)
        ]


class _Episode:
    """Time runs from the first frame."""

    def __init__(
        self,
        domain: Domain,
        pictures: Pictures,
        chapter: Chapter,
        timeline: Timeline,
        frames: list[Frame],
    ) -> None:
        self._period_s, self._pictures, self._chapter = domain.period_s, pictures, chapter
        self._timeline, self._frames, self._start_ns = timeline, frames, frames[0].now_ns
        self._shadow = any(
            isinstance(event, ModeChange) and event.mode is Mode.SHADOW for _, event in timeline
        )
        self._faults = self._injected()

    def told(self) -> dict[str, Any]:
        chapter, ending = self._chapter, self._chapter.ending
        results = [(now_ns, each) for now_ns, each in self._timeline if isinstance(each, Result)]
        period_ns = nanoseconds(self._period_s)
        return {
            "outcome": "unfinished" if ending is None else self._frames[-1].shown["source"],
            "success": bool(ending and ending.success),
            "reason": captions.clipped(captions.words(ending.reason), 60) if ending else "",
            "shadow": self._shadow,
            "return": rounded(sum(result.reward for _, result in results), 1),
            "backdrop": self._pictures.backdrop(chapter.scenery, chapter.missions),
            "labels": self._pictures.labels(chapter.missions),
            "plans": self._plans(),
            "faults": [[f.text, rounded(f.from_s), rounded(f.until_s)] for f in self._faults],
            "frames": self._annotated(),
            # The simulator reports a tick's speed at its end.
            "speeds": [[self._t(at + period_ns), rounded(each.speed_mps)] for at, each in results],
        }

    def spells(self) -> list[Spell]:
        sightings = _sightings(self._timeline, self._start_ns)
        for frame in self._frames:
            sightings += in_frame(frame, self._seconds(frame.now_ns))
        ending = self._chapter.ending
        if ending is not None and (kind := kind_of_ending(ending, shadow=self._shadow)):
            time_s = self._seconds(self._frames[-1].now_ns)
            sightings.append(Sighting(time_s, kind, "", self._last_words()))
        return joined(sightings, self._period_s) + self._faults

    def _last_words(self) -> str:
        """The ending, with the gate's word on the tick before it."""
        *before, last = self._frames
        lead_up = f" The tick before: {before[-1].shown['why']}" if before else ""
        return f"{last.shown['why']}{lead_up}"

    def _annotated(self) -> list[dict[str, Any]]:
        """Each note goes with the frame that was in force at its time."""
        times_ns = [frame.now_ns for frame in self._frames]
        shown = [{"t": self._t(frame.now_ns), **frame.shown} for frame in self._frames]
        for now_ns, happening in self._timeline:
            if note := captions.note(happening):
                # A fault is injected as its tick begins, which may be just before the frame.
                early = isinstance(happening, Injection)
                at = bisect_left(times_ns, now_ns) if early else bisect_right(times_ns, now_ns) - 1
                shown[min(max(at, 0), len(shown) - 1)].setdefault("notes", []).append(note)
        return shown

    def _plans(self) -> list[dict[str, Any]]:
        plans = []
        for now_ns, arrival in self._timeline:
            if not (isinstance(arrival, Arrival) and arrival.plan and arrival.state):
                continue
            if (fate := arrival.change.fate) not in (Fate.DROPPED, Fate.FINISHED):
                taken = fate is not Fate.REJECTED
                if shapes := self._pictures.plan(arrival.state.readings, arrival.plan, taken=taken):
                    plans.append({"t": self._t(now_ns), "shapes": shapes})
        return plans

    def _injected(self) -> list[Spell]:
        """A fault that does not end lasts to the last frame."""
        end_s = self._seconds(self._frames[-1].now_ns)
        spells: list[Spell] = []
        active: dict[str, Spell] = {}
        for now_ns, event in self._timeline:
            if isinstance(event, Injection):
                name, time_s = captions.fault_name(event), max(self._seconds(now_ns), 0)
                if event.active and name not in active:
                    active[name] = Spell("injected fault", name, time_s, max(end_s, time_s), 1)
                    spells.append(active[name])
                elif not event.active and name in active:
                    active.pop(name).until_s = time_s
        return spells

    def _seconds(self, now_ns: int) -> float:
        return (now_ns - self._start_ns) * 1e-9

    def _t(self, now_ns: int) -> float | None:
        return rounded(self._seconds(now_ns))


def _sightings(timeline: Timeline, start_ns: int) -> list[Sighting]:
    return [
        Sighting((now_ns - start_ns) * 1e-9, kind, text := captions.note(happening), text)
        for now_ns, happening in timeline
        if (kind := kind_of_news(happening))
    ]
