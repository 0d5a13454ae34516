"""Turns records into training examples for the collision predictor.

An example says what followed a recorded action, or what another action would have led to in
counterfactual rollouts on the motion model.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.config.building import build_policy, timing_of
from twinpilot.config.scenario import Scenario
from twinpilot.policies.predictor import hazards_of
from twinpilot.records.following import GateFollower, is_shutdown
from twinpilot.records.reader import GAP, Record
from twinpilot.run.replay_setup import ReplaySetup
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate import safest
from twinpilot.runtime.journal import Ending, Entry, Injection
from twinpilot.runtime.types import (
    REFUSALS,
    Action,
    Command,
    FloatArray,
    Reset,
    Situation,
    nanoseconds,
)


class Frame(NamedTuple):
    """A tick, and what followed within the horizon. A near miss is a refused proposal."""

    episode: int
    situation: Situation
    action: Action
    collided: bool
    near_miss: bool


class Frames:
    """A journal listener that passes labelled frames to `take`.

    A tick whose horizon is cut short by a harmless end has no frame. Ticks are taken `hold_s`
    apart, since those in between say nearly the same.
    """

    def __init__(self, domain: Domain, horizon_s: float, take: Callable[[Frame], None]) -> None:
        self._domain, self._take, self._horizon_ns = domain, take, nanoseconds(horizon_s)
        self._apart_ns = nanoseconds(hazards_of(domain).hold_s)
        self._period_ns = nanoseconds(domain.period_s)
        self._open: deque[tuple[int, Frame]] = deque()
        self._gate = GateFollower(domain)
        self._begin()

    def _begin(self) -> None:
        self._next_ns = self._refused_ns = -math.inf
        self._open.clear()

    def __call__(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Ending) and event.crashed:
            self._close(math.inf, collided=True)
        elif isinstance(event, Injection) or event is GAP:  # what follows is not the action's doing
            self._next_ns = math.inf
            self._open.clear()
        elif entry.stream == "gate" and isinstance(event, Reset):
            self._begin()
        elif entry.stream == "gate" and isinstance(event, Command) and not is_shutdown(event):
            self._close(entry.now_ns - self._horizon_ns + self._period_ns / 2, collided=False)
            self._answer(event, entry.now_ns)
        self._gate(entry)  # last, since a frame has the situation before its command

    def _answer(self, command: Command, now_ns: int) -> None:
        if command.reason in REFUSALS:
            self._refused_ns = now_ns
        if (
            self._gate.fresh
            and now_ns >= self._next_ns
            and self._domain.actions.contains(command.action)
        ):
            self._next_ns = now_ns + self._apart_ns - self._period_ns / 2
            frame = Frame(command.episode, self._gate.situation(), command.action, False, False)
            self._open.append((now_ns, frame))

    def _close(self, until_ns: float, *, collided: bool) -> None:
        while self._open and self._open[0][0] <= until_ns:
            at_ns, frame = self._open.popleft()
            self._take(frame._replace(collided=collided, near_miss=self._refused_ns >= at_ns))


MOST_ACTIONS = 5


class Rollouts:
    """Tries an action on the motion model, after which the scenario's policy drives on.

    The policy drives behind the envelope if the scenario has a gate.
    """

    def __init__(
        self, scenario: Scenario, domain: Domain, horizon_s: float, rng: np.random.Generator
    ) -> None:
        self._domain, self._hazards, self._rng = domain, hazards_of(domain), rng
        self._policy, self._timing = build_policy(scenario, domain), timing_of(scenario, domain)
        self._gated = scenario.gate.enabled
        self._held_ticks = max(round(self._hazards.hold_s / domain.period_s), 1)
        self._ticks = max(round(horizon_s / domain.period_s), 1)

    def candidates(self, situation: Situation, taken: Action) -> list[Action]:
        """Return a random few of the actions that the gate would consider here."""
        wanted = self._proposal(situation)
        alternatives = self._domain.envelope.alternatives
        setpoints = {
            self._domain.envelope.setpoint(situation, each): each
            for each in itertools.chain(alternatives(situation, wanted), [wanted, taken])
        }
        actions = list(setpoints.values())
        return [actions[i] for i in self._rng.permutation(len(actions))[:MOST_ACTIONS]]

    def shares(self, situation: Situation, actions: list[Action], count: int) -> list[float]:
        """Return the share of each action's rollouts that collide.

        All actions meet the same random worlds, so that no difference between them is luck.
        """
        seeds = self._rng.integers(2**31, size=count).tolist()
        return [sum(self._collides(situation, a, seed) for seed in seeds) / count for a in actions]

    def _collides(self, situation: Situation, action: Action, seed: int) -> bool:
        envelope = self._domain.envelope
        world = self._hazards.imagine(situation, np.random.default_rng(seed))
        self._policy.reset(seed)
        for tick in range(self._ticks):
            if tick >= self._held_ticks:
                situation = world.situation()
                action = self._proposal(situation)
                if self._gated:
                    action, _ = safest(envelope, situation, action, self._timing)
            if world.collides(envelope.setpoint(situation, action)):
                return True
        return False

    def _proposal(self, situation: Situation) -> Action:
        domain = self._domain
        if domain.goals is not None and situation.goal:
            situation = situation._replace(goal=domain.goals.aim(situation, ()))
        action = domain.actions.pick(self._policy.evaluate(situation).values)
        if domain.actions.contains(action):
            return domain.obeying(situation, action)
        return domain.envelope.backup(situation.setpoint)[0]


MOST_EXAMPLES = 5_000_000
QUIET_SHARE = 0.15  # of the frames before which nothing went wrong, so many are rolled out too


class Examples(NamedTuple):
    """Columns of examples. `collided` is a share of `trials`, and a recorded row has one trial."""

    features: NDArray[np.float32]
    collided: FloatArray
    trials: FloatArray
    recorded: NDArray[np.bool_]
    seeds: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_]) -> Examples:
        return Examples._make(column[chosen] for column in self)


class Collector:
    """Gathers recorded and counterfactual examples from one record after another."""

    def __init__(
        self,
        features: str,
        horizon_s: float,
        rollouts: int,
        seed: int,
        on_episode: Callable[[], None],
    ) -> None:
        self._features = features
        self._count, self._rng = rollouts, np.random.default_rng(seed)
        self._horizon_s, self._on_episode = horizon_s, on_episode
        self._rows: list[tuple[NDArray[np.float32], float, float, bool, int]] = []
        self.episodes: dict[tuple[Record, int], bool] = {}

    def add(self, record: Record, parts: ReplaySetup) -> None:
        scenario, domain = parts.scenario, parts.domain
        hazards = hazards_of(domain, self._features)
        rollouts = Rollouts(scenario, domain, self._horizon_s, self._rng) if self._count else None

        def keep(frame: Frame, actions: list[Action], shares: list[float], real: bool) -> None:
            trials, seed = 1 if real else self._count, parts.header.seed + frame.episode
            for row, share in zip(hazards.features(frame.situation, actions), shares, strict=True):
                self._rows.append((row, share, trials, real, seed))

        def take(frame: Frame) -> None:
            self._count_in(record, frame)
            if scenario.simulated:  # a real vehicle's record does not say that it crashed
                keep(frame, [frame.action], [frame.collided], real=True)
            eventful = frame.collided or frame.near_miss
            if rollouts is not None and (eventful or self._rng.random() < QUIET_SHARE):
                actions = rollouts.candidates(frame.situation, frame.action)
                keep(frame, actions, rollouts.shares(frame.situation, actions, self._count), False)

        frames = Frames(domain, self._horizon_s, take)
        for entry in record.entries():
            frames(entry)
            if len(self._rows) > MOST_EXAMPLES:
                raise InputError(f"the records give over {MOST_EXAMPLES:,} examples; name fewer")

    def examples(self) -> Examples | None:
        return Examples._make(map(np.array, zip(*self._rows, strict=True))) if self._rows else None

    def _count_in(self, record: Record, frame: Frame) -> None:
        if (key := (record, frame.episode)) not in self.episodes:
            self._on_episode()
        self.episodes[key] = frame.collided  # its last frame knows
