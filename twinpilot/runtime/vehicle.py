"""What a shell asks of a simulated vehicle."""

from __future__ import annotations

from typing import NamedTuple, Protocol, runtime_checkable

from twinpilot.runtime.types import Orders, Point, Readings, Setpoint

LARGEST_SEED = 2**32 - 1


class Transition(NamedTuple):
    """Once `done`, `reason` may say why, and `figures` hold the episode's measurements by name."""

    readings: Readings
    reward: float
    speed_mps: float
    done: bool
    crashed: bool
    success: bool
    reason: str = ""
    figures: Readings | None = None


class Simulator(Protocol):
    def reset(self, seed: int) -> Readings: ...

    def step(self, setpoint: Setpoint) -> Transition:
        """Run for one period. With an empty setpoint, no command came: begin to stop."""

    def close(self) -> None: ...


@runtime_checkable
class Taskmaster(Protocol):
    """What a simulator adds if its episodes have goals."""

    @property
    def goal(self) -> Point:
        """Where the vehicle should go. It may change with any step."""

    @property
    def scenery(self) -> Readings:
        """The world, in the form that the domain's drawing takes."""

    def give_up(self, reason: str) -> None:
        """The pilot has: end the episode with this reason once the vehicle is at rest."""


@runtime_checkable
class Umpire(Protocol):
    """What a simulator adds to judge an episode by the operator's mission, and not its own task."""

    def assign(self, orders: Orders) -> None: ...
