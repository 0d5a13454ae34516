"""Feeds a record's inputs to a new pilot and gate, and finds the first output that differs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import fields
from itertools import zip_longest
from typing import Any

import numpy as np

from twinpilot.records import json_lines
from twinpilot.records.reader import Record
from twinpilot.records.turns import Turn, turns
from twinpilot.run.header import versions
from twinpilot.run.replay_parts import Parts
from twinpilot.runtime import codec
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Event
from twinpilot.runtime.types import NO_EPISODE, Command, Proposal, Reset, State, Swap

_PROSE = ("detail", "fault")  # for people; it may quote an address or a path
_COMPUTING = ("twinpilot", "machine", "numpy", "numba", "onnxruntime")


class Replay:
    """`notes` has all that limits what the result says."""

    def __init__(
        self, record: Record, overrides: Mapping[str, Any] | None = None, *, trusted: bool = False
    ) -> None:
        self.record = record
        self.notes: list[str] = []
        self.parts = Parts(record, overrides or {}, self.notes.append, trusted=trusted)
        self._skipped = 0
        self._episodes = {"pilot": NO_EPISODE, "gate": NO_EPISODE}
        self._began_ns: dict[str, int] = {}

    def answered(self) -> Iterator[tuple[Turn, list[Event]]]:
        """Each turn that can be replayed, with the outputs that it has now."""
        return ((turn, self.parts.answer(turn.cause)) for turn in self.sound_turns())

    def sound_turns(self) -> Iterator[Turn]:
        """What pilot and gate had in mind is lost with an input, until the next episode."""
        states = 0
        for turn in turns(self.record.entries()):
            if turn.sound:
                states += isinstance(turn.cause.event, State)
                yield turn
            elif isinstance(turn.cause.event, Swap):
                self.parts.answer(turn.cause)
            else:
                self._skipped += 1
        if not states:
            why = "its first parts are gone, and no episode begins in the rest"
            why = why if self.record.begins_late else "it holds no state of a whole episode"
            raise InputError(f"{self.record.path}: there is nothing to replay: {why}")

    def moment(self, turn: Turn) -> dict[str, Any]:
        """Call it for each turn, in order. Time runs from the episode's first state."""
        stream, event, now_ns = turn.cause.stream, turn.cause.event, turn.cause.now_ns
        if isinstance(event, Reset):
            self._episodes[stream] = event.episode
            self._began_ns.pop(stream, None)
        elif isinstance(event, State):
            self._began_ns.setdefault(stream, now_ns)
        time_s = (now_ns - self._began_ns.get(stream, now_ns)) * 1e-9
        return {"episode": self._episodes[stream], "time_s": round(time_s, 3)}

    def outcome(self, **figures: Any) -> dict[str, Any]:
        record, notes = self.record, list(dict.fromkeys(self.notes))
        notes += record.losses()
        if self._skipped:
            notes.append(
                f"{self._skipped:,} inputs are left out, since entries before them in their "
                "episode are missing."
            )
        cut_off = record.damaged or record.ends_early
        limits = {"inputs_skipped": self._skipped, "cut_off": cut_off, "notes": notes}
        return {"record": str(record.path), **figures, **limits}


def verify(replay: Replay) -> dict[str, Any]:
    """The counts are of outputs that were the same, up to the first `difference`."""
    counts: Counter[type] = Counter()
    difference = None
    for turn, outputs in replay.answered():
        moment = replay.moment(turn)
        if difference := _first_difference(turn, outputs):
            cause = turn.cause
            place = {"part": cause.stream, "input": codec.KINDS[type(cause.event)]}
            difference = moment | place | {"number": cause.number} | difference
            replay.notes += _other_versions(replay.parts.header.versions)
            break
        counts.update(map(type, turn.outputs))
    return replay.outcome(
        same=difference is None,
        commands=counts[Command],
        proposals=counts[Proposal],
        difference=difference,
    )


def differing_fields(first: Event, second: Event) -> list[str]:
    names = [each.name for each in fields(first) if each.name not in _PROSE]
    return [name for name in names if not _same(getattr(first, name), getattr(second, name))]


def shown(event: Event | None) -> dict[str, Any] | None:
    """For JSON, which has no NaN and no infinity."""
    if event is None:
        return None
    plain = {
        name: value for name, value in json_lines.to_plain(event).items() if name != "readings"
    }
    return {"kind": codec.KINDS[type(event)], **_finite(plain)}


def _first_difference(turn: Turn, outputs: list[Event]) -> dict[str, Any] | None:
    for recorded, replayed in zip_longest(turn.outputs, outputs):
        if recorded is None and not turn.closed:
            break  # the record ends between an input and its output
        names = differing_fields(recorded, replayed) if type(recorded) is type(replayed) else None
        if names != []:
            return {"fields": names or [], "recorded": shown(recorded), "replayed": shown(replayed)}
    return None


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(
            np.array_equal(first[name], second[name], equal_nan=True) for name in first
        )
    return bool(first == second) or repr(first) == repr(second)  # a NaN is not equal to itself


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, tuple | list):
        return [_finite(each) for each in value]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _other_versions(recorded: Mapping[str, str | None]) -> list[str]:
    return [
        f"It was recorded with {name} {recorded[name]!s:.40}, and this is {present}."
        for name, present in versions().items()
        if name in _COMPUTING and recorded.get(name, present) != present
    ]
