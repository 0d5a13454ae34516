"""Runs a slow or chunked policy on a thread beside the tick.

A run's actions take effect a declared latency after the state that it answers, however soon it
ends. So which action a state gets depends on the stamps alone, and not on the machine. The one
exception is a run that is late in real time, and the pilot hears of that as an event.
"""

from __future__ import annotations

import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.policies.description import Description
from twinpilot.policies.driving import FilePolicy
from twinpilot.policies.settings import PolicySettings
from twinpilot.runtime.pilot import NOT_FINITE, PolicyOutput, SlowPolicy
from twinpilot.runtime.types import Situation, nanoseconds


def declared_latency_s(
    settings: PolicySettings, description: Description, period_s: float
) -> float:
    """Return `policy.latency` in whole periods. By default a chunk gets one, and all else none."""
    if settings.latency is None:
        return period_s if description.chunk > 1 else 0.0
    return math.ceil(round(settings.latency / period_s, 6)) * period_s


class _Chunk(NamedTuple):
    """Holds a row for each action. The first is meant for the state `stamp_ns`."""

    stamp_ns: int
    actions: NDArray[Any]
    uncertainty: float


class _Run(NamedTuple):
    stamp_ns: int
    chunk: Future[_Chunk]


class SlowFilePolicy(SlowPolicy):
    """Keeps one run of a policy file under way at a time. Lengths and ages are in ticks."""

    def __init__(self, file: FilePolicy, latency_s: float, period_s: float) -> None:
        self._file, self._period_ns = file, nanoseconds(period_s)
        self._latency_s, self._latency = latency_s, round(latency_s / period_s)
        each, count = file.ticks_per_action, file.network.description.chunk
        lead = math.ceil(self._latency / each)
        # If the chunk is long enough, a run may take twice its time before the actions run out.
        self._interval = each * max(count - 2 * lead, lead, 1)
        # If it is too short, its last action is held until the next run is a tick late.
        self._lifetime = max(each * count, self._interval + self._latency + 1)
        # The thread starts at the first run, and so does not get the pilot's real-time priority.
        self._thread = ThreadPoolExecutor(1, "policy")
        self._run: _Run | None = None
        self.reset(0)

    def reset(self, episode: int) -> None:
        """Abandon any run. The network is reset before the next, so nothing is waited for."""
        if self._run is not None:
            self._run.chunk.cancel()
        self._run, self._is_fresh, self._fault = None, True, ""
        self._chunk: _Chunk | None = None
        self._given: tuple[int, int] | None = None

    def is_overdue(self, stamp_ns: int) -> bool:
        return (
            self._run is not None
            and self._is_due(self._run, stamp_ns)
            and not self._run.chunk.done()
        )

    def finish_run(self) -> None:
        if self._run is not None:
            wait([self._run.chunk])

    def act(
        self, situation: Situation, stamp_ns: int, *, overdue: bool
    ) -> PolicyOutput | str | None:
        if not overdue:
            self._collect(stamp_ns)
        if self._run is None and not self._is_younger(self._chunk, self._interval, stamp_ns):
            self._ask(situation, stamp_ns)
            self._collect(stamp_ns)  # with no latency, it is due at once
        if self._chunk is not None and self._is_younger(self._chunk, self._lifetime, stamp_ns):
            return self._action(self._chunk, stamp_ns)
        if overdue:
            return f"the policy's run is late; raise policy.latency, which is {self._latency_s:g} s"
        if self._chunk is not None:
            return (
                "the policy's actions are too old: states were missing, or policy.latency is short"
            )
        return self._fault or None

    def _ask(self, situation: Situation, stamp_ns: int) -> None:
        # In buffers of its own, since an abandoned run may still be reading the network's.
        inputs = {name: np.empty_like(each) for name, each in self._file.network.inputs.items()}
        self._file.fill(situation, inputs, starting=self._is_fresh)
        chunk = self._thread.submit(self._infer, inputs, stamp_ns, self._is_fresh)
        self._run, self._is_fresh = _Run(stamp_ns, chunk), False

    def _infer(self, inputs: dict[str, NDArray[Any]], stamp_ns: int, is_fresh: bool) -> _Chunk:
        network = self._file.network
        if is_fresh:
            network.reset()
        for name, values in inputs.items():
            network.inputs[name][...] = values
        return _Chunk(stamp_ns, self._file.run().copy(), network.uncertainty.item())

    def _collect(self, stamp_ns: int) -> None:
        if (run := self._run) is None or not self._is_due(run, stamp_ns):
            return
        self._run = self._chunk = None
        if (error := run.chunk.exception()) is not None:
            self._fault = f"the policy's run failed: {error!r}"
        elif np.isfinite((chunk := run.chunk.result()).actions + chunk.uncertainty).all():
            self._chunk = chunk
        else:
            self._fault = NOT_FINITE
        self._is_fresh = self._chunk is None  # or a NaN would live on in its recurrent state

    def _action(self, chunk: _Chunk, stamp_ns: int) -> PolicyOutput:
        index = self._age(chunk, stamp_ns) // self._file.ticks_per_action
        index = min(index, len(chunk.actions) - 1)
        is_repeated, self._given = self._given == (chunk.stamp_ns, index), (chunk.stamp_ns, index)
        if is_repeated and self._file.idle is not None:
            return PolicyOutput(self._file.idle, chunk.uncertainty)
        return PolicyOutput(self._file.output_map.apply(chunk.actions[index]), chunk.uncertainty)

    def _is_due(self, run: _Run, stamp_ns: int) -> bool:
        return not self._is_younger(run, self._latency, stamp_ns)

    def _is_younger(self, answer: _Run | _Chunk | None, ticks: int, stamp_ns: int) -> bool:
        """One from the future, as it is after a clock was set back, counts as old."""
        return answer is not None and 0 <= self._age(answer, stamp_ns) < ticks

    def _age(self, answer: _Run | _Chunk, stamp_ns: int) -> int:
        return round((stamp_ns - answer.stamp_ns) / self._period_ns)
