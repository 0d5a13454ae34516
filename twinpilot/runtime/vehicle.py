"""What the gate's host asks of a vehicle, simulated or real."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from twinpilot.runtime.types import Orders, Point, Progress, Readings, Setpoint, State

LARGEST_SEED = 2**32 - 1
STRUCK = "struck"  # the ending of a crash in which something else ran into the vehicle
TIMEOUT = "timeout"  # the ending at a simulator's time limit


class Transition(NamedTuple):
    """The outcome of a simulator's step. Once `done`, `reason` may say why, and `figures` hold
    the episode's measurements by name.

    `truncated` says that the episode was only cut short, as the reason `timeout` also does.
    """

    readings: Readings
    reward: float
    speed_mps: float
    done: bool
    crashed: bool
    success: bool
    reason: str = ""
    figures: Readings | None = None
    truncated: bool = False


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
        """The world, in the form that the domain's drawing takes. It may be empty."""

    def give_up(self, reason: str) -> None:
        """End the episode with this reason once at rest, since the pilot has given up."""


@runtime_checkable
class ServesOperators(Protocol):
    """What a simulator adds if it can drop its own task for an operator's goals."""

    def serve_operator(self) -> None:
        """End this episode neither at a goal nor when one is given up."""


@runtime_checkable
class MissionJudge(Protocol):
    """What a simulator adds to judge an episode by the operator's mission, and not its own task."""

    def assign(self, orders: Orders) -> None: ...


@runtime_checkable
class ProgramJudge(MissionJudge, Protocol):
    """What a simulator adds to judge a mission with branches, stage by stage."""

    def follow(self, progress: Progress) -> None: ...

    def note_repair(self) -> None:
        """Take it that the mission leaves something undone, and so is no success."""


@runtime_checkable
class Camera(Protocol):
    """What a simulator adds to take the photos that a skill asks for."""

    def photo(self) -> NDArray[Any]:
        """Return what the vehicle sees, as rows of bytes for red, green and blue."""


@runtime_checkable
class Playlist(Protocol):
    """What a simulator adds if an episode's world depends on its number, and not on its seed."""

    def cue(self, episode: int) -> None: ...


GATE_NOTICE = "gate"
"""The code under which a command's notice is shown among the incidents."""


@dataclass(frozen=True, slots=True)
class Incident:
    """Something that happened on a vehicle's link. `code` is a short name, like `link_lost`."""

    code: str
    text: str

    def __str__(self) -> str:
        return f"{self.code}: {self.text}"


@dataclass(frozen=True, slots=True)
class Manual:
    """The speed that a person is commanding, from which `twinpilot doctor` learns the delay."""

    speed_mps: float


class Status(NamedTuple):
    """What a real vehicle says of itself. Each text is empty, or a reason that a person can read.

    objection   why it cannot be engaged now or, once asked, why it is not yet `in_control`
    takeover    a person or a failsafe has it; this latches
    finished    it no longer needs commands, as after landing
    fault       it cannot be trusted now; this gives the backup manoeuvre
    state       a new one, if the vehicle `senses`; its episode is ignored
    """

    objection: str = ""
    in_control: bool = False
    takeover: str = ""
    finished: str = ""
    fault: str = ""
    state: State | None = None
    news: tuple[Incident | Manual, ...] = ()


class Vehicle(Protocol):
    """The link to a real vehicle. No method may block, and nothing may be sent from a thread.

    Building one only checks its settings. If it `senses`, it gives the states, and otherwise ROS
    topics do. A setpoint is sent again if `period_s` passes with no new one.
    """

    senses: bool
    period_s: float

    def open(self) -> None:
        """Open the link, or raise `InputError` or `RunError` with the fix."""

    def poll(self, now_ns: int) -> Status:
        """Read the link, and send no motion. It is called every few milliseconds, in any mode."""

    def engage(self, now_ns: int) -> None:
        """Begin to ask for control. Stops are sent until it is `in_control`."""

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        """Send a setpoint. It is called only between `engage` and `release`."""

    def release(self, stop: Setpoint, now_ns: int) -> None:
        """Send `stop` unless it is empty, give up control, and withdraw any request to arm."""

    def close(self) -> None: ...


class SimulatorLink:
    """The link to a simulator, which is always willing, and whose states come as messages."""

    senses, period_s = True, math.inf

    def __init__(self, deliver: Callable[[Setpoint], None]) -> None:
        self._deliver = deliver

    def open(self) -> None:
        pass

    def poll(self, now_ns: int) -> Status:
        return Status(in_control=True)

    def engage(self, now_ns: int) -> None:
        pass

    def send(self, setpoint: Setpoint, now_ns: int) -> None:
        self._deliver(setpoint)

    def release(self, stop: Setpoint, now_ns: int) -> None:
        if stop:
            self._deliver(stop)

    def close(self) -> None:
        pass


@runtime_checkable
class Armable(Protocol):
    def arm(self, now_ns: int) -> str:
        """Ask the vehicle to arm, at a person's word, or give the reason why not."""


class Finding(NamedTuple):
    """One line of `twinpilot doctor`. It passes unless there is a `fix`."""

    check: str
    found: str
    fix: str = ""


@runtime_checkable
class Examinable(Protocol):
    def findings(self, now_ns: int) -> list[Finding]:
        """Report on the link and its failsafes, after some seconds of polling."""
