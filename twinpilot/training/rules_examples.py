"""Turns records into examples for rules: which named actions would have been right on a tick."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.config.building import build_policy
from twinpilot.config.scenario import Scenario
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.rules import named_actions
from twinpilot.records.finding import naming, readable
from twinpilot.records.following import BEFORE_A_CRASH_S, PilotFollower
from twinpilot.records.reader import GAP, Record
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.types import (
    Action,
    Command,
    FloatArray,
    Reason,
    Reset,
    Situation,
    Source,
    nanoseconds,
)

APART_S = 0.2  # ticks that are closer say nearly the same
_MENDED = (Reason.UNSAFE, Reason.PREDICTED_COLLISION)


class Example(NamedTuple):
    """A tick, with one flag for each named action, and a last one for the policy's own.

    An action is `right` if it comes to the same as what was done. `done` numbers the named action
    that is nearest to that.
    """

    quantities: FloatArray
    right: tuple[bool, ...]
    done: int

    @property
    def overruled(self) -> bool:
        return not self.right[-1]


def examples_in(records: Sequence[Record], scenario: Scenario, domain: Domain) -> list[Example]:
    """Return the ticks that a verified plan drove, or that the gate passed or mended."""
    reader, examples = _Reader(scenario, domain), list[Example]()
    for record in records:
        with naming(record):
            examples += reader.examples(readable(record))
    return examples


class _Reader:
    """Runs the policy over a record, which does not say what it wanted while a plan drove."""

    def __init__(self, scenario: Scenario, domain: Domain) -> None:
        self._domain = domain
        self._policy, self._measure = build_policy(scenario, domain), quantities_of(domain).measure
        self._named = list(named_actions(domain).values())

    def examples(self, entries: Iterable[Entry]) -> Iterator[Example]:
        follower, episode = PilotFollower(self._domain), list[tuple[int, Example]]()
        for entry in entries:
            event, tick = entry.event, follower.follow(entry)
            if tick is not None and isinstance(event, Command):
                aimed = follower.aimed(tick.known)
                own = self._domain.actions.pick(self._policy.evaluate(aimed).values)
                due = not episode or event.stamp_ns - episode[-1][0] >= nanoseconds(APART_S)
                unaided = event.source is Source.POLICY and event.reason is Reason.PASSED
                if due and (unaided or tick.verified or event.reason in _MENDED):
                    own = event.action if unaided else own
                    episode.append((event.stamp_ns, self._example(aimed, own, event.action)))
            elif entry.stream == "pilot" and isinstance(event, Reset):
                self._policy.reset(max(event.episode, 0))
                yield from _flushed(episode, crashed=False)
            elif isinstance(event, Ending):
                yield from _flushed(episode, crashed=event.crashed)
            elif event is GAP:  # which may hide a crash
                yield from _flushed(episode, crashed=True)
        yield from _flushed(episode, crashed=False)

    def _example(self, situation: Situation, own: Action, done: Action) -> Example:
        effect = self._effect(situation, done)
        right = tuple(self._effect(situation, each) == effect for each in [*self._named, own])
        return Example(np.array(self._measure(situation), np.float64), right, self._nearest(done))

    def _effect(self, situation: Situation, action: Action) -> object:
        """Return what is equal for like actions, such as `faster` and `keep` at top speed."""
        if isinstance(self._domain.actions, Continuous):
            return self._nearest(action)
        return self._domain.envelope.setpoint(situation, action)

    def _nearest(self, action: Action) -> int:
        actions = self._domain.actions
        if not isinstance(actions, Continuous):
            return int(action[0])
        ranges = np.maximum(np.subtract(actions.high, actions.low), 1e-9)
        return int(np.square(np.subtract(self._named, action) / ranges).sum(axis=1).argmin())


def _flushed(episode: list[tuple[int, Example]], *, crashed: bool) -> list[Example]:
    """Empty the list, and return its examples, but none that may have led to a crash."""
    last_ns = episode[-1][0] if episode else 0
    until_ns = last_ns - (nanoseconds(BEFORE_A_CRASH_S) if crashed else 0)
    kept = [example for stamp_ns, example in episode if stamp_ns <= until_ns]
    episode.clear()
    return kept
