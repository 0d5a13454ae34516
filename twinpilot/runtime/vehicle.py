"""What a shell asks of a simulated vehicle."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from twinpilot.runtime.types import Readings, Setpoint

LARGEST_SEED = 2**32 - 1


class Transition(NamedTuple):
    readings: Readings
    reward: float
    speed_mps: float
    done: bool
    crashed: bool
    success: bool


class Simulator(Protocol):
    def reset(self, seed: int) -> Readings: ...

    def step(self, setpoint: Setpoint) -> Transition:
        """Run for one period. With an empty setpoint, no command came: begin to stop."""

    def close(self) -> None: ...
