"""The straight road, the moves, and the setpoints that they lead to.

x runs along the road and y to the left (REP 103). Lane 0 is the leftmost, with its centre at y = 0,
so the other lanes lie at negative y. A setpoint is a lane and a speed.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

from twinpilot.domains.compiled import inlined
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.runtime.types import MEASURED, Readings, Setpoint

MOVE_NAMES = ("left", "keep", "right", "faster", "slower", "brake")
LEFT, KEEP, RIGHT, FASTER, SLOWER, BRAKE = range(6)
ACTION_NAMES = MOVE_NAMES[:BRAKE]  # highway-env's five
# What to try in a move's place, gentlest first.
NEAREST_MOVES = {
    LEFT: (KEEP, SLOWER, BRAKE, FASTER, RIGHT),
    KEEP: (SLOWER, BRAKE, RIGHT, LEFT, FASTER),
    RIGHT: (KEEP, SLOWER, BRAKE, FASTER, LEFT),
    FASTER: (KEEP, SLOWER, BRAKE, RIGHT, LEFT),
    SLOWER: (BRAKE, KEEP, RIGHT, LEFT, FASTER),
    BRAKE: (SLOWER, RIGHT, LEFT, KEEP, FASTER),
}

# What is assumed of the other drivers. Each motion model says what these mean in it.
LIKELY, RESTLESS, SQUEEZE, SLOWING = range(4)
HYPOTHESES = 4

LANE_WIDTH_M = 4.0
CAR_LENGTH_M = 5.0
CAR_WIDTH_M = 2.0
SPEED_LAG_S = 0.6
TRACKING_ERROR_M = 3.0  # more margin; the quarter that counts sideways covers the tracker's error

# Guidance is shown a few numbers, for the lane that the car is heading for. Distances are bumper to
# bumper, and a lane that is not there has no gap and no room.

LONGEST_GAP_M = 60.0
QUANTITY_NAMES = (
    "speed", "lane",
    "gap_ahead", "closing_speed",
    "gap_left", "room_left",
    "gap_right", "room_right",
)  # fmt: skip


class Speeds(Protocol):
    """The car's speeds, which rise in equal steps."""

    @property
    def min_speed_mps(self) -> float: ...

    @property
    def max_speed_mps(self) -> float: ...

    @property
    def speed_step_mps(self) -> float: ...


def speed_step_mps(settings: HighwaySettings) -> float:
    return (settings.speeds[-1] - settings.speeds[0]) / (len(settings.speeds) - 1)


class Road(NamedTuple):
    """Holds the settings as plain numbers, which compiled code can take."""

    lanes: int
    min_speed_mps: float
    max_speed_mps: float
    speed_step_mps: float
    period_s: float
    traffic_low_mps: float
    traffic_high_mps: float
    horizon_s: float
    margin_m: float
    grip_mps2: float  # 0 for a car that steers as highway-env's do
    in_jams: bool
    crawl_mps: float  # a car that is no faster than this is not counted on to speed up
    speed_lag_s: float
    length_m: float
    width_m: float


def road_from(settings: HighwaySettings) -> Road:
    slowest, fastest = settings.speeds[0], settings.speeds[-1]
    can_crawl = slowest <= settings.traffic_speeds[1] / 2
    return Road(
        settings.lanes,
        slowest,
        fastest,
        speed_step_mps(settings),
        settings.period,
        *settings.traffic_speeds,
        settings.horizon,
        settings.margin + (TRACKING_ERROR_M if settings.grip else 0.0),
        settings.grip or 0.0,
        can_crawl if settings.jams is None else settings.jams,
        settings.traffic_speeds[0] / 2,
        SPEED_LAG_S,
        settings.length,
        settings.width,
    )


def as_measured(road: Road, readings: Readings) -> Road:
    """Return the road with any figures that the gate's monitor has found to be worse."""
    if MEASURED not in readings:
        return road
    crawl_mps, speed_lag_s, grip_mps2, _ = readings[MEASURED].tolist()
    margin_m = road.margin_m + (TRACKING_ERROR_M if grip_mps2 and not road.grip_mps2 else 0.0)
    return road._replace(
        crawl_mps=crawl_mps, speed_lag_s=speed_lag_s, grip_mps2=grip_mps2, margin_m=margin_m
    )


def lateness_s(readings: Readings) -> float:
    """Return how much later than declared the gate's monitor has lately seen the car obey."""
    return float(readings[MEASURED][-1]) if MEASURED in readings else 0.0


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def lane_centre(lane: float) -> float:
    return -lane * LANE_WIDTH_M


@inlined
def nearest_lane(road: Road, y_m: float) -> int:
    return min(max(math.floor(0.5 - y_m / LANE_WIDTH_M), 0), road.lanes - 1)


@inlined
def nearest_speed(road: Speeds, speed_mps: float, steps_up: int) -> float:
    """Return the allowed speed that lies `steps_up` above the one nearest to `speed_mps`."""
    top = round((road.max_speed_mps - road.min_speed_mps) / road.speed_step_mps)
    index = min(max(round((speed_mps - road.min_speed_mps) / road.speed_step_mps), 0), top)
    return road.min_speed_mps + min(max(index + steps_up, 0), top) * road.speed_step_mps


@inlined
def setpoint_after(
    road: Road, lane: float, target_mps: float, speed_mps: float, action: int
) -> tuple[float, float]:
    """Return the lane and speed that an action leads to.

    As in highway-env, lanes step from the last target but speeds from the present speed.
    """
    if action == LEFT:
        return max(lane - 1.0, 0.0), target_mps
    if action == RIGHT:
        return min(lane + 1.0, road.lanes - 1.0), target_mps
    if action == KEEP:
        return lane, target_mps
    return lane, nearest_speed(road, speed_mps, 1 if action == FASTER else -1)


@inlined
def action_toward(road: Speeds, present: Setpoint, speed_mps: float, wanted: Setpoint) -> int:
    """Return the action that takes the setpoint closest to the wanted one, lanes first."""
    if wanted[0] != present[0]:
        return LEFT if wanted[0] < present[0] else RIGHT
    best, smallest_miss = KEEP, abs(wanted[1] - present[1])
    for action, steps_up in ((SLOWER, -1), (FASTER, 1)):
        miss = abs(wanted[1] - nearest_speed(road, speed_mps, steps_up))
        if miss < smallest_miss:
            best, smallest_miss = action, miss
    return best
