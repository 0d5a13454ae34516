"""The messages that keep hosts, simulator and planner in step. No record has them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.types import Point, Readings, Request, Step


@dataclass(frozen=True, slots=True)
class Start:
    """A simulator begins an episode or, with `NO_EPISODE`, has none left.

    `opening` is a mission to read before the vehicle moves, and is checked against `readings`. In
    `shadow` the vehicle gets no command. With `same_vehicle`, what the gate has measured holds on.
    """

    episode: int
    readings: Readings = field(default_factory=dict)
    goal: Point = ()
    opening: str | None = None
    shadow: bool = False
    same_vehicle: bool = False


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A part is alive and in this episode. An `objection` says why driving cannot begin yet.

    The pilot's has the subgoals that are left of its `route`.
    """

    part: str
    episode: int
    objection: str = ""
    route: tuple[Step, ...] = ()


@dataclass(frozen=True, slots=True)
class Damage:
    """A message could not be sent or read, and this stands in its place."""

    text: str


@dataclass(frozen=True, slots=True)
class Text:
    """A line that an operator typed or is told, or the scenario that a planner starts with."""

    text: str


@dataclass(frozen=True, slots=True)
class Withdrawal:
    """The open request for a plan is void. The planner answers a stale request with this too."""


@dataclass(frozen=True, slots=True)
class SteppedRequest:
    """A request for a plan that the world waits for, so that it must not depend on the load."""

    request: Request


@dataclass(frozen=True, slots=True)
class ActiveFaults:
    """The injected faults that are active, by their places in the scenario's list."""

    episode: int
    places: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class GivenMap:
    """A map of the site, or a keep-out mask, that came on a topic and is for the planner.

    It replaces the one before. Its last three fields are those of a `SiteMap`.
    """

    is_mask: bool
    frame: str
    cells: NDArray[np.int8]
    resolution_m: float
    origin: tuple[float, float, float]


@dataclass(frozen=True, slots=True)
class Receipt:
    """The pilot has been given the goals or the mission that end at `goal`."""

    episode: int
    goal: Point


@dataclass(frozen=True, slots=True)
class FramedPose:
    """A position and a quaternion in a frame of TF's, as a `PoseStamped` has them."""

    frame: str
    position: tuple[float, float, float]
    orientation: tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class GoalRequest:
    """An action's client asks to go through these poses. The `ticket` names its goal."""

    ticket: str
    poses: tuple[FramedPose, ...]


@dataclass(frozen=True, slots=True)
class GoalCancel:
    """An action's goal is to be dropped, if it is still in force."""

    ticket: str


@dataclass(frozen=True, slots=True)
class GoalReport:
    """An action's goal is under way or, with an `outcome`, has ended for this `reason`.

    `pose` is the vehicle's x, y, z and yaw in `frame`, and is empty while there is no sound state.
    """

    ticket: str
    outcome: str = ""
    reason: str = ""
    visited: int = 0
    stamp_ns: int = 0
    frame: str = ""
    pose: Point = ()
    speed_mps: float = 0.0
    left_m: float = 0.0


Message = (
    Event
    | Entry
    | Start
    | Heartbeat
    | Damage
    | Text
    | Withdrawal
    | SteppedRequest
    | ActiveFaults
    | GivenMap
    | Receipt
    | GoalRequest
    | GoalCancel
    | GoalReport
)
