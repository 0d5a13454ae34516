"""From records to examples: what followed each tick, and what other actions would have led to."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.predictor import hazards_of
from twinpilot.records.reader import Record
from twinpilot.run.replay_parts import Parts
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Action, FloatArray
from twinpilot.training.predictor.frames import Frame, Frames
from twinpilot.training.predictor.rollouts import Rollouts

MOST_EXAMPLES = 5_000_000
QUIET_SHARE = 0.15  # of the frames before which nothing went wrong, so many are rolled out too


class Examples(NamedTuple):
    """`collided` is a share of `trials`. A recorded row has one trial, which really happened."""

    features: NDArray[np.float32]
    collided: FloatArray
    trials: FloatArray
    recorded: NDArray[np.bool_]
    seeds: NDArray[np.int64]

    def where(self, chosen: NDArray[np.bool_]) -> Examples:
        return Examples._make(column[chosen] for column in self)


class Collector:
    def __init__(
        self, horizon_s: float, rollouts: int, seed: int, on_episode: Callable[[], None]
    ) -> None:
        self._count, self._rng = rollouts, np.random.default_rng(seed)
        self._horizon_s, self._on_episode = horizon_s, on_episode
        self._rows: list[tuple[NDArray[np.float32], float, float, bool, int]] = []
        self.episodes: dict[tuple[Record, int], bool] = {}

    def add(self, record: Record, parts: Parts) -> None:
        scenario, domain, hazards = parts.scenario, parts.domain, hazards_of(parts.domain)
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
