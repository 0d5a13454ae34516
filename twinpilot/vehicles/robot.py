"""What a domain supplies so that a real vehicle can be read, driven and examined."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from twinpilot.runtime.types import Point, Readings, Setpoint, State
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Drivetrain, Motion, MotionLimits
from twinpilot.vehicles.settings import VehicleSettings
from twinpilot.vehicles.topics.messages import StateSource

DOWN, UP = 0, 1  # the directions of the vertical rangers


class Robot(Protocol):
    """The side of a domain that faces a real vehicle. It needs no ROS installation."""

    def drivetrain(self, vehicle: VehicleSettings) -> Drivetrain: ...

    def motion_limits(self, vehicle: VehicleSettings) -> MotionLimits: ...

    def states(self, context: VehicleContext) -> StateSource:
        """Make a source of states from the robot's ROS messages, whether live or in a bag."""

    def speed_mps(self, readings: Readings) -> float: ...

    def differences(self, setpoint: Setpoint, motion: Motion, driven: Readings) -> dict[str, float]:
        """Measure how far a command in shadow mode is from what the driver did, by name."""


class RateLimits(NamedTuple):
    """Holds the most that a drone which is flown by thrust and body rates is asked for."""

    thrust_mps2: float
    tilt_rate: float
    tilt_acceleration: float


class BodySpec(NamedTuple):
    """Holds what a scenario declares of a rover, a small car or a drone, and of its site.

    `turn_acceleration` and `max_turn_rate` are in radians. Under `lowest_flight_m` the gate lets a
    drone sink only to land. `scan_mount` is the range sensor's x, y and yaw on the body, as
    the scenario has it. `has_marks` says that a fence, an area or a place is tied to the site's
    frame, which TF calls `site_frame` if the scenario says so. With `rates`, its setpoints are
    thrust and body rates.
    """

    kind: Literal["rover", "racecar", "uav"]
    period_s: float
    max_speed_mps: float
    max_turn_rate: float
    braking_mps2: float
    climb_mps2: float
    turn_acceleration: float
    response_s: float
    lowest_flight_m: float
    cruise_height_m: float
    scan_mount: tuple[float, float, float]
    scan_upside_down: bool
    has_scan: bool
    has_vertical_rangers: bool
    has_headroom: bool
    has_surveyed_area: bool
    has_marks: bool
    site_frame: str | None = None
    rates: RateLimits | None = None

    @property
    def flies(self) -> bool:
        return self.kind == "uav"


class SensorFusion(Protocol):
    """Joins odometry and ranges, which each keep their own pace, into states."""

    def note_scan(self, stamp_ns: int, read: Callable[[], Readings]) -> None:
        """Take a scan. `read` gives its readings, and is called only if they are used."""

    def note_vertical(self, direction: int, stamp_ns: int, range_m: float) -> None:
        """Take a range that is measured `DOWN` or `UP`."""

    def note_odometry(self, stamp_ns: int, odometry: Readings) -> State | None:
        """Take a pose, a tilt and a velocity, and return a state if it is time for one."""


class RangeSensors(Protocol):
    """Feeds the messages of a robot's range sensors to a fusion. `types` has their topics."""

    types: dict[str, str]

    @property
    def fusion(self) -> SensorFusion: ...

    def receive(self, topic: str, message: Any, stamp_ns: int) -> None: ...


@runtime_checkable
class RangingRobot(Robot, Protocol):
    """A robot that finds its way by odometry and range sensors, as those with an autopilot do."""

    body: BodySpec

    def range_sensors(self, context: VehicleContext) -> RangeSensors: ...

    def goal_at(self, position: Point, yaw: float | None = None) -> Point:
        """Return the goal that the x, y and z of a goal pose stand for, with any heading."""


@runtime_checkable
class TakesRanges(Protocol):
    """What a vehicle that senses adds, to take its ranges from ROS with `vehicle.ranges: ros`."""

    ranges: RangeSensors
