"""Feeds a record's inputs to a new pilot and gate.

`verify` finds the first output that differs from the recorded one, and `what_if` says what other
settings would have done in each recorded state.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from itertools import zip_longest
from typing import Any, TypeVar

import msgspec
import numpy as np

from twinpilot.records.encoding import reading_bytes
from twinpilot.records.following import Turn, turns
from twinpilot.records.reader import Record
from twinpilot.run.header import versions
from twinpilot.run.replay_setup import ReplaySetup
from twinpilot.runtime import codec
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Proposal,
    Request,
    Reset,
    Source,
    State,
    Swap,
)

_PROSE = ("detail", "fault")  # for people; it may quote an address or a path
_COMPUTING = ("twinpilot", "machine", "numpy", "numba", "onnxruntime")

FIRST_MOMENTS = 10
LONGEST_LAG = 2000  # in turns, by which one process's entries may trail another's
LARGEST_LAG_BYTES = 256 << 20  # of the readings in those turns
TOLERANCE = 1e-4  # far above rounding on another machine, far below what a vehicle feels
NO_COMMAND = "none"
_NOT_REPLAYED = ("sim", "record", "mission", "planner", "faults")
_READ_BY_THE_PILOT = ("planner.proposer", "mission.events", "mission.policies")

Output = TypeVar("Output")


class Replay:
    """One pass over a record. `notes` collects all that limits what the result says."""

    def __init__(
        self, record: Record, overrides: Mapping[str, Any] | None = None, *, trusted: bool = False
    ) -> None:
        self.record = record
        self.notes: list[str] = []
        self.parts = ReplaySetup(record, overrides or {}, self.notes.append, trusted=trusted)
        self._skipped = 0
        self._episodes = {"pilot": NO_EPISODE, "gate": NO_EPISODE}
        self._began_ns: dict[str, int] = {}

    def answered(self) -> Iterator[tuple[Turn, list[Event]]]:
        """Yield each turn that can be replayed, with the outputs that it has in the replay."""
        return ((turn, self.parts.answer(turn.cause)) for turn in self.replayable_turns())

    def replayable_turns(self) -> Iterator[Turn]:
        """Yield the turns, but none from a missing input until the next episode."""
        states = 0
        for turn in turns(self.record.entries()):
            if turn.replayable:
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
        """Return a turn's episode, and the time since its first state. Call it for every turn."""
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
    """Replay up to the first `difference`, and count the outputs that were the same."""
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


def as_json(event: Event | None) -> dict[str, Any] | None:
    """Turn an output into JSON's values, with no readings, and with NaN or infinity as text."""
    if event is None:
        return None
    values = {e.name: getattr(event, e.name) for e in fields(event) if e.name != "readings"}
    plain = msgspec.to_builtins(values, enc_hook=lambda number: number.tolist())
    return {"kind": codec.KINDS[type(event)], **_finite(plain)}


def _first_difference(turn: Turn, outputs: list[Event]) -> dict[str, Any] | None:
    for recorded, replayed in zip_longest(turn.outputs, outputs):
        if recorded is None and not turn.closed:
            break  # the record ends between an input and its output
        names = differing_fields(recorded, replayed) if type(recorded) is type(replayed) else None
        if names != []:
            return {
                "fields": names or [],
                "recorded": as_json(recorded),
                "replayed": as_json(replayed),
            }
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


def what_if(replay: Replay, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Say what other settings would have done in each recorded state, with the loop open.

    The recorded states follow from what was really sent. So after every turn, pilot and gate are
    told that the recorded command went out, whatever they chose, and each answer stands alone.
    """
    differences = _Differences()
    for turn in _with_new_proposals(replay, differences):
        differences.note_command(replay.moment(turn), *_open_loop_answer(replay, turn))
    for key in overrides:
        if key.partition(".")[0] in _NOT_REPLAYED and not key.startswith(_READ_BY_THE_PILOT):
            replay.notes.append(f"{key}: states, missions and plans stay as they were recorded.")
    if differences.unanswered:
        replay.notes.append(
            f"{differences.unanswered:,} requests for a plan had no answer: no planner runs, "
            "and the recorded plans answer the recorded requests alone."
        )
    return replay.outcome(**differences.figures())


class _Differences:
    """Counts how the commands and proposals would have differed."""

    def __init__(self) -> None:
        self.unanswered = self._proposals = self._proposals_differing = 0
        self._before: Counter[str] = Counter()
        self._after: Counter[str] = Counter()
        self._changes: Counter[tuple[str, str]] = Counter()
        self._first: list[dict[str, Any]] = []

    def note_proposal(self, before: Proposal, after: Proposal) -> None:
        self._proposals += 1
        self._proposals_differing += not _close(before.action, after.action)

    def note_command(
        self, moment: dict[str, Any], before: Command | None, after: Command | None
    ) -> None:
        was, now = (str(each.reason) if each else NO_COMMAND for each in (before, after))
        self._before[was] += before is not None
        self._after[now] += after is not None
        if was != now or (before and after and not _close(before.setpoint, after.setpoint)):
            self._changes[was, now] += 1
            if len(self._first) < FIRST_MOMENTS:
                self._first.append(moment | {"before": as_json(before), "after": as_json(after)})

    def figures(self) -> dict[str, Any]:
        changes = self._changes.most_common()
        return {
            "commands": self._before.total(),
            "commands_differing": self._changes.total(),
            "proposals": self._proposals,
            "proposals_differing": self._proposals_differing,
            "reasons_before": dict((+self._before).most_common()),
            "reasons_after": dict((+self._after).most_common()),
            "changes": [{"before": was, "after": now, "commands": n} for (was, now), n in changes],
            "first_differences": self._first,
        }


def _with_new_proposals(replay: Replay, differences: _Differences) -> Iterator[Turn]:
    """Yield the gate's turns, each after the pilot's, which may have been logged later."""
    answers: dict[tuple[int, int], tuple[Proposal, Proposal]] = {}
    waiting: deque[Turn] = deque()
    waiting_bytes = 0
    for turn in replay.replayable_turns():
        if turn.cause.stream == "gate":
            waiting.append(turn)
            waiting_bytes += reading_bytes(turn.cause)
        elif pair := _pilots_answer(replay, turn, differences):
            answers[pair[0].episode, pair[0].stamp_ns] = pair
            if len(answers) > LONGEST_LAG:
                del answers[next(iter(answers))]
        while waiting and (
            len(waiting) > LONGEST_LAG
            or waiting_bytes > LARGEST_LAG_BYTES
            or _is_ready(waiting[0].cause, answers)
        ):
            waiting_bytes -= reading_bytes(waiting[0].cause)
            yield _substituted(waiting.popleft(), answers)
    yield from (_substituted(turn, answers) for turn in waiting)


def _pilots_answer(
    replay: Replay, turn: Turn, differences: _Differences
) -> tuple[Proposal, Proposal] | None:
    outputs = replay.parts.answer(turn.cause)
    differences.unanswered += _asks_for_a_plan(outputs) and not _asks_for_a_plan(turn.outputs)
    before, after = _first(Proposal, turn.outputs), _first(Proposal, outputs)
    if before is None or after is None:
        return None
    differences.note_proposal(before, after)
    return before, after


def _asks_for_a_plan(outputs: list[Event]) -> bool:
    return any(isinstance(each, Request) and not each.preferences for each in outputs)


def _is_ready(cause: Entry, answers: Mapping[tuple[int, int], Any]) -> bool:
    event = cause.event
    if not isinstance(event, Proposal) or event.source is Source.EXTERNAL:
        return True
    return (event.episode, event.stamp_ns) in answers


def _substituted(turn: Turn, answers: Mapping[tuple[int, int], tuple[Proposal, Proposal]]) -> Turn:
    """Give the gate the new proposal, unless an injected fault had changed the recorded one."""
    got = turn.cause.event
    pair = answers.get((got.episode, got.stamp_ns)) if isinstance(got, Proposal) else None
    if pair is None or differing_fields(pair[0], got):
        return turn
    return replace(turn, cause=replace(turn.cause, event=pair[1]))


def _open_loop_answer(replay: Replay, turn: Turn) -> tuple[Command | None, Command | None]:
    """Return the command that was sent, and the one that would have been."""
    parts, sent = replay.parts, _first(Command, turn.outputs)
    # Nothing but a replay may tell the gate what it sent, so it has no method for this.
    gate = parts.gate
    setpoint, history = gate._setpoint, gate._sent.copy()
    chosen = _first(Command, parts.answer(turn.cause))
    if sent is None:
        if chosen is not None:
            gate._setpoint, gate._sent = setpoint, history
        return None, chosen if turn.closed else None  # or the record ends before the output
    gate._setpoint = sent.setpoint
    if chosen is not None and chosen.setpoint:
        gate._sent.pop()
    if sent.setpoint:
        gate._sent.append((gate._validator.seconds(turn.cause.now_ns), sent.setpoint))
    return sent, chosen


def _first(kind: type[Output], outputs: list[Event]) -> Output | None:
    return next((each for each in outputs if isinstance(each, kind)), None)


def _close(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and all(
        math.isclose(a, b, abs_tol=TOLERANCE) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(first, second, strict=True)
    )
