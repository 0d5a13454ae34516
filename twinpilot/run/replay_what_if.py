"""What other settings would have done in each recorded state, with the loop open.

The recorded states follow from what was really sent. So after every turn, pilot and gate are told
that the recorded command went out, whatever they chose, and each answer stands alone.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from twinpilot.records.turns import Turn
from twinpilot.run.replay import Replay, differing_fields, shown
from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.types import Command, Proposal, Request

FIRST_MOMENTS = 10
LONGEST_LAG = 2000  # in turns, by which one process's entries may trail another's
TOLERANCE = 1e-4  # far above rounding on another machine, far below what a vehicle feels
NO_COMMAND = "none"
_NOT_REPLAYED = ("sim", "record", "mission", "planner", "faults")

Output = TypeVar("Output")


def what_if(replay: Replay, overrides: Mapping[str, Any]) -> dict[str, Any]:
    account = _Account()
    for turn in _with_new_proposals(replay, account):
        account.note_command(replay.moment(turn), *_anchored_answer(replay, turn))
    for key in overrides:
        if key.partition(".")[0] in _NOT_REPLAYED and key != "planner.proposer":
            replay.notes.append(f"{key}: states, missions and plans stay as they were recorded.")
    if account.unanswered:
        replay.notes.append(
            f"{account.unanswered:,} requests for a plan had no answer: no planner runs, and the "
            "recorded plans answer the recorded requests alone."
        )
    return replay.outcome(**account.figures())


class _Account:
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
                self._first.append(moment | {"before": shown(before), "after": shown(after)})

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


def _with_new_proposals(replay: Replay, account: _Account) -> Iterator[Turn]:
    """The gate's turns. Each waits for the pilot's, which another process may have logged later."""
    answers: dict[tuple[int, int], tuple[Proposal, Proposal]] = {}
    waiting: deque[Turn] = deque()
    for turn in replay.sound_turns():
        if turn.cause.stream == "gate":
            waiting.append(turn)
        elif pair := _pilots_answer(replay, turn, account):
            answers[pair[0].episode, pair[0].stamp_ns] = pair
            if len(answers) > LONGEST_LAG:
                del answers[next(iter(answers))]
        while waiting and (len(waiting) > LONGEST_LAG or _is_ready(waiting[0].cause, answers)):
            yield _substituted(waiting.popleft(), answers)
    yield from (_substituted(turn, answers) for turn in waiting)


def _pilots_answer(
    replay: Replay, turn: Turn, account: _Account
) -> tuple[Proposal, Proposal] | None:
    outputs = replay.parts.answer(turn.cause)
    account.unanswered += bool(_first(Request, outputs) and not _first(Request, turn.outputs))
    before, after = _first(Proposal, turn.outputs), _first(Proposal, outputs)
    if before is None or after is None:
        return None
    account.note_proposal(before, after)
    return before, after


def _is_ready(cause: Entry, answers: Mapping[tuple[int, int], Any]) -> bool:
    event = cause.event
    return not isinstance(event, Proposal) or (event.episode, event.stamp_ns) in answers


def _substituted(turn: Turn, answers: Mapping[tuple[int, int], tuple[Proposal, Proposal]]) -> Turn:
    """A proposal that an injected fault changed on its way stays as the gate got it."""
    got = turn.cause.event
    pair = answers.get((got.episode, got.stamp_ns)) if isinstance(got, Proposal) else None
    if pair is None or differing_fields(pair[0], got):
        return turn
    return replace(turn, cause=replace(turn.cause, event=pair[1]))


def _anchored_answer(replay: Replay, turn: Turn) -> tuple[Command | None, Command | None]:
    """The command that was sent, and the one that would have been."""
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
        gate._sent.append((gate._seen.seconds(turn.cause.now_ns), sent.setpoint))
    return sent, chosen


def _first(kind: type[Output], outputs: list[Event]) -> Output | None:
    return next((each for each in outputs if isinstance(each, kind)), None)


def _close(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and all(
        math.isclose(a, b, abs_tol=TOLERANCE) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(first, second, strict=True)
    )
