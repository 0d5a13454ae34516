"""The parts that make a domain. The rest of the runtime knows a domain through these alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from twinpilot.runtime.actions import ActionSpace
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.prediction import Hazards
from twinpilot.runtime.settings import Settings
from twinpilot.runtime.topic_map import TopicMap
from twinpilot.runtime.training_world import (
    SIMULATOR_TERMS,
    CameraWorld,
    OpenTrainingWorld,
    RewardTerm,
)
from twinpilot.runtime.types import (
    Action,
    FloatArray,
    Mission,
    Point,
    Readings,
    Setpoint,
    Situation,
    Step,
)

if TYPE_CHECKING:
    from twinpilot.runtime.foresight import Foresight
    from twinpilot.vehicles.robot import Robot

Sent = Sequence[tuple[float, Setpoint]]
"""The gate's recent commands, oldest first, each with the episode's time when it went out."""


class Reading(NamedTuple):
    """Declares one reading: its largest shape, the NumPy type of its values, and their unit.

    A state without it is a fault, unless it is `optional`.
    """

    shape: tuple[int, ...]
    dtype: str = "float64"
    unit: str = ""
    optional: bool = False


class Sensors(Protocol):
    def read(self, observation: Any) -> Readings:
        """Convert a Gymnasium observation. One of the wrong form raises `InputError`."""

    def fault(self, readings: Readings) -> str:
        """Say why these readings cannot be trusted, or return an empty string."""

    def example(self) -> Readings:
        """Give valid readings, for compiling and warming up before anything moves."""


class Memory(Protocol):
    """What was sensed moments ago. Pilot and gate each get a new one for every episode."""

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        """Take in valid readings, and add to them what is remembered, until the next call."""

    def forget(self) -> None:
        """The pose or the clock has leapt. Drop what lay at a place or a time, and no more."""


class NoMemory:
    def forget(self) -> None:
        pass

    def recall(self, readings: Readings, stamp_s: float) -> Readings:
        return readings


class SensorMonitor(Protocol):
    """Catches sensors that fail with fresh stamps. Pilot and gate each get one for every episode.

    For up to `patience_s`, the last readings that were not in doubt stand in for those that are,
    and the envelope is told their age. After that the gate gives the backup manoeuvre.
    """

    @property
    def patience_s(self) -> float: ...

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        """Say why valid readings cannot be true after those before, or return an empty string.

        `setpoint` is the one in force, and may be empty.
        """


class NoSensorMonitor:
    patience_s = 0.0

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        return ""


class Monitor:
    """Holds what the gate assumes against what the readings show. This one checks nothing.

    The gate gets a new one for every episode, with the declared delay and what was `measured`
    before. That is empty while all is as declared, and otherwise the domain's own figures, which
    envelope, pilot and planner find among their readings. The gate counts with `delay_s`, and tells
    the operator each of the `findings` once.
    """

    def __init__(self, delay_s: float, measured: tuple[float, ...]) -> None:
        self.delay_s, self.measured = delay_s, measured
        self.findings: tuple[str, ...] = ()

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        """Say how believed readings contradict each other or the commands, if they do.

        `sent` is empty while the vehicle does not get the gate's commands.
        """
        return ""


class FeatureSet(Protocol):
    """One way to turn a situation into a policy's input."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def fill(self, situation: Situation, out: NDArray[np.float32]) -> None: ...


@runtime_checkable
class Extension(Protocol):
    """What a feature set adds if its first values are another's, so that weights carry over."""

    @property
    def begins_with(self) -> str: ...


class Computed(NamedTuple):
    """A feature set that is a plain function of the readings."""

    shape: tuple[int, ...]
    function: Callable[[Readings], ArrayLike]

    def fill(self, situation: Situation, out: NDArray[np.float32]) -> None:
        out[...] = self.function(situation.readings)


class Quantities(NamedTuple):
    """A few numbers that sum a situation up. Rules test them, and replay compares cases by them."""

    names: tuple[str, ...]
    measure: Callable[[Situation], ArrayLike]


class Timing(NamedTuple):
    """An action takes effect `delay_s` after the state was read, and stands for `hold_s`.

    Until then the vehicle follows `in_flight`: earlier setpoints, oldest first, each with the time
    at which it takes effect. With none, it follows the setpoint in force.
    """

    delay_s: float
    hold_s: float
    in_flight: tuple[tuple[float, Setpoint], ...] = ()


class Envelope(Protocol):
    """What the gate asks of a domain."""

    @property
    def promise(self) -> Literal["envelope", "risk", "limits"]: ...

    def holding(self, readings: Readings) -> Setpoint:
        """The setpoint that carries on as measured, for when none has been sent yet."""

    def setpoint(self, situation: Situation, action: Action) -> Setpoint: ...

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        """Zero if the backup manoeuvre still works after `action`; up to 1 as the harm grows."""

    def alternatives(self, situation: Situation, action: Action) -> Iterable[Action]:
        """The other actions worth trying, nearest first."""

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        """The backup manoeuvre's next move from the last setpoint alone, which may be empty."""


class Dodging(ABC):
    """What an envelope adds if it has too many alternatives for the gate to rate one by one."""

    @abstractmethod
    def safest(
        self, situation: Situation, wanted: Action, timing: Timing, *, dodges: bool
    ) -> tuple[Action, float]:
        """Give the first action of least risk, among `wanted` and its alternatives, and the risk.

        Unless it `dodges`, the vehicle does not move to get out of anything's way.
        """


class Recovering(Dodging):
    """What an envelope adds if the vehicle needs a controller even to stay where it is.

    `safest` gives that controller's action whenever it is not to dodge.
    """

    @abstractmethod
    def despite(
        self, fault: str, readings: Readings, setpoint: Setpoint, timing: Timing
    ) -> Action | None:
        """Give that controller's action if it has work to do, and the fault spares its readings."""

    @abstractmethod
    def eased(self, setpoint: Setpoint, wanted: Action) -> Action:
        """Give a step from the last setpoint toward `wanted`, to hand back smoothly."""

    @abstractmethod
    def out_of_range(self, action: Action) -> str:
        """Name what has to be clipped in an action, or return an empty string."""


class Course(Protocol):
    """What the steps of a plan mean, for the pilot that follows them."""

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        """How many leading steps are behind us, `age_s` after the state that they answered."""

    def action(self, situation: Situation, step: Step) -> Action | None:
        """The action that carries out `step`, or None if it is out of reach from here."""

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        """Check, in bounded time, that `steps` still make sense from here."""

    def stalled(self, situation: Situation) -> bool:
        """Whether the vehicle is failing to make progress right now."""


class Goals(Protocol):
    """How a domain heads for places. With no motion model, its plans' steps are subgoals."""

    @property
    def needed(self) -> bool:
        """Whether the vehicle stays at rest until it is given a goal."""

    def allows(self, goal: Point) -> bool: ...

    def position(self, situation: Situation) -> Point: ...

    def reached(self, situation: Situation) -> bool: ...

    def aim(self, situation: Situation, subgoal: Step) -> Point:
        """The place for the policy to head for: toward `subgoal`, or with none the goal."""

    def manoeuvre(self, situation: Situation, aim: Point, timing: Timing) -> Action | None:
        """The action of a fixed manoeuvre, such as a take-off, if one is called for."""

    def trimmed(self, situation: Situation, aim: Point, action: Action, timing: Timing) -> Action:
        """The policy's action, with its corrections cut to what the gate can pass."""


class Missions(Protocol):
    """What a mission means in a domain. Pilot, gate and planner each hold themselves to it."""

    @property
    def places(self) -> tuple[str, ...]:
        """The names that an operator may use."""

    def stops(self, mission: Mission, readings: Readings) -> tuple[Point, ...]:
        """The goals to head for, in order. A mission that cannot be done raises `InputError`."""

    def confined(self, readings: Readings, mission: Mission) -> Readings:
        """The readings, with anything that policy and envelope must see of the mission's limits."""

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        """`action` if it keeps to the mission, else the nearest one that does."""

    def marks(self, mission: Mission) -> list[Shape]:
        """What it adds to a chart."""


class Target(NamedTuple):
    """A place to go to, by name or as a point, and how to arrive there."""

    place: str | Point
    height_m: float | None = None
    heading_deg: float | None = None
    lands: bool = False


@runtime_checkable
class Site(Protocol):
    """What a domain's `Missions` add to take whole programs, and not only lists of places."""

    @property
    def arrival_m(self) -> float:
        """The distance within which the gate believes that a place was visited."""

    def goal(self, target: Target, limits: Mission) -> Point:
        """Give the goal for a target, or raise `InputError` if the limits rule it out."""

    def check(self, what: str, position: Point, limits: Mission) -> None:
        """Raise `InputError` unless the vehicle may be at the position, under these limits."""

    def clear_m(self, place: str) -> float:
        """Give the distance from a place's goal at which the vehicle is surely out of its zone."""


Futures = NDArray[Any]
"""Imagined worlds, one per row. Only the motion model knows what is in a row."""


class Outcome(NamedTuple):
    """One tick later, for each row.

    `collided` is about the likeliest hypothesis; collisions under the others lower the reward. Rows
    with equal `cells` are too alike to search twice.
    """

    futures: Futures
    rewards: FloatArray
    collided: NDArray[np.bool_]
    cells: NDArray[np.int64]


class MotionModel(Protocol):
    """The project's own picture of how the world moves, built from readings alone."""

    def imagine(self, situation: Situation) -> Futures:
        """Make a single row: the present."""

    def advance(self, futures: Futures, actions: NDArray[np.int64]) -> Outcome:
        """Roll every row one tick on under its own action, leaving `futures` as it was."""

    def situation(self, future: Futures) -> Situation:
        """What the sensors would most likely report in one row."""

    def step(self, future: Futures) -> Step:
        """The plan step that led to one row."""


class Wording(Protocol):
    """How a situation and the actions are put to a language model."""

    @property
    def instructions(self) -> str: ...

    @property
    def words(self) -> tuple[str, ...]:
        """One word for each action, in order."""

    def describe(self, situation: Situation) -> str: ...


@runtime_checkable
class Moves(Protocol):
    """What a wording adds where actions are continuous: the action that each word stands for."""

    @property
    def actions(self) -> tuple[Action, ...]: ...


class Shape(NamedTuple):
    """A mark in a picture from above.

    A box or a disc is (x, y, yaw, length, width), and perhaps vx and vy, by which it is followed
    from frame to frame. A line or an area is x-y pairs. A fan is x, y, the bearings of its first
    and last rays, and each ray's length, or 0 if it met nothing. A track is x, y, vx, vy and a
    radius.
    """

    kind: Literal["box", "disc", "line", "area", "fan", "track"]
    role: Literal[
        "vehicle", "obstacle", "passable", "boundary", "marking", "forbidden", "sensed", "goal",
        "plan", "rejected", "mover", "bystander",
    ]  # fmt: skip
    numbers: tuple[float, ...]


class Drawing(Protocol):
    def view(self, readings: Readings) -> tuple[float, float, float, float]:
        """The part of the world to show: centre x and y, width and height, in metres."""

    def scene(self, readings: Readings) -> list[Shape]: ...

    def route(self, readings: Readings, steps: Sequence[Step]) -> list[Shape]: ...

    def describe(self, setpoint: Setpoint) -> str: ...


@runtime_checkable
class Chart(Protocol):
    """What a drawing adds if an episode can be seen whole, with its path and all its plans."""

    def backdrop(self, scenery: Readings) -> list[Shape]:
        """What stands still. A real robot's `scenery` is empty."""

    def goal(self, position: Point) -> list[Shape]: ...

    def gauges(self, readings: Readings) -> dict[str, float]:
        """What cannot be seen from above, by label, to be plotted over time."""


@runtime_checkable
class DrawsMovers(Protocol):
    """What a drawing adds if it shows what moves, which only the domain's memory can tell."""

    def movers(self, remembered: Readings) -> list[Shape]: ...


@dataclass(frozen=True)
class Domain:
    """What states and actions mean for one kind of job. A planner needs `course` and `model`.

    An envelope that `counts_in_flight` reads `Timing.in_flight`, and may be told of delays longer
    than a period. `halted` gives the setpoint that stops the vehicle, from the last one sent or an
    empty one, where the backup manoeuvre does not.

    `readings` declares what a state may hold, and a reading past that gets the backup manoeuvre.
    With `goals` the vehicle can be sent to places, and with `missions` it takes an operator's
    words. `memory` and `sensor_monitor` are called to make a new one for each episode. Guidance
    and preferences go by the `quantities`, or with none by the values of the feature sets.

    The fields after `quantities` are internal: the shipped domains use them, and they may change.
    A new predictor is trained on `hazards`, and a stored one may ask for one of `other_hazards`.
    `foresight` looks ahead for preferences, in place of the slower `model`.
    `hindrance` says what keeps a vehicle at rest from an action, and the cure.
    `stopping` answers a call to stop, where the vehicle does something else, or may.
    A `flaw` is why its settings can only end in a crash, unless a simulator shows otherwise.
    `inlined` has settings that stand in for files, so that a record opens without those.
    `scripts` are hand-written policies to compare with. `cautions` about its settings are shown to
    the user before anything moves.

    A real vehicle is read and driven through `robot`, or else by the fields in `topic_map`.
    `ros_messages` and `ros_displays` are written `module:name`, so that only a node imports them.
    The first is called with the settings, and gives the messages of a simulator's states and
    commands. The second is called with the recorder's node, and gives a listener to the journal.
    """

    name: str
    settings: Settings
    period_s: float
    actions: ActionSpace
    sensors: Sensors
    features: Mapping[str, FeatureSet]
    envelope: Envelope
    _: KW_ONLY
    readings: Mapping[str, Reading] = field(default_factory=dict)
    course: Course | None = None
    model: MotionModel | None = None
    wording: Wording | None = None
    drawing: Drawing | None = None
    counts_in_flight: bool = False
    halted: Callable[[Setpoint], Setpoint] | None = None
    memory: Callable[[], Memory] = NoMemory
    sensor_monitor: Callable[[], SensorMonitor] = NoSensorMonitor
    goals: Goals | None = None
    missions: Missions | None = None
    quantities: Quantities | None = None

    monitor: Callable[[float, tuple[float, ...]], Monitor] = Monitor
    hindrance: Callable[[Situation, Action, Timing], str] | None = None
    foresight: Foresight | None = None
    hazards: Hazards | None = None
    other_hazards: tuple[Hazards, ...] = ()
    scripts: Mapping[str, Callable[[Situation], Action]] = field(default_factory=dict)
    training_world: OpenTrainingWorld | None = None
    camera_world: Callable[[int, int], CameraWorld] | None = None  # from episodes and a seed
    reward_terms: tuple[RewardTerm, ...] = SIMULATOR_TERMS
    cautions: tuple[str, ...] = ()
    stopping: str = ""
    flaw: SettingError | None = None
    inlined: Mapping[str, Any] = field(default_factory=dict)
    robot: Robot | None = None
    topic_map: TopicMap | None = None
    ros_messages: str | None = None
    ros_displays: str | None = None

    def standstill(self, setpoint: Setpoint) -> Setpoint:
        """What stops a real vehicle that was last sent `setpoint`."""
        return self.halted(setpoint) if self.halted else self.envelope.backup(setpoint)[1]

    def confined(self, situation: Situation) -> Situation:
        if situation.mission is None or self.missions is None:
            return situation
        readings = self.missions.confined(situation.readings, situation.mission)
        return situation._replace(readings=readings)

    def obeying(self, situation: Situation, action: Action) -> Action:
        if situation.mission is None or self.missions is None:
            return action
        return self.missions.obeying(situation, situation.mission, action)

    def example(self) -> Situation:
        readings = self.memory().recall(self.sensors.example(), 0.0)
        return Situation(readings, self.envelope.holding(readings))
