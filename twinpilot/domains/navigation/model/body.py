"""The three bodies and their motion model, as the plain numbers that compiled code needs.

Velocities ramp toward the setpoint, within the body's limits.
"""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compilable, compiled, inlined
from twinpilot.domains.navigation.footprint import MOST_CORNERS, hull
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.types import Action, FloatArray

DIFFERENTIAL, ACKERMANN, MULTIROTOR = range(3)
_KINDS = {"rover": DIFFERENTIAL, "racecar": ACKERMANN, "uav": MULTIROTOR}
STEERING_LOOK_AHEAD_S = 0.3

Drive = tuple[float, float, float, float]
"""Any body's setpoint: forward, leftward, upward, and turn. An Ackermann car's turn is its steering
angle, and any other's its yaw rate."""

Places = NDArray[np.complex128]
# numba passes a record by its address. An array's references would be counted in every hot loop.
_POLYGON = np.dtype([("corners", np.complex128, (MOST_CORNERS,))])


class Body(NamedTuple):
    """Holds a body's outline, limits and response.

    Its box is a rectangle grown by `radius_m`, so a drone's disc is one of no length or width.
    The middle is `centre_m` ahead of the point that odometry follows: for a car, the rear axle.
    That box is the outline, unless it only encloses a base that `is_round`, or a convex `polygon`.
    This has `corner_count` corners, anticlockwise, of which the farthest is `corner_m` away.
    A drone that `holds_course` keeps a command's direction in the world, however it yaws meanwhile.
    """

    kind: int
    half_length_m: float
    half_width_m: float
    radius_m: float
    centre_m: float
    half_height_m: float
    max_speed_mps: float
    max_reverse_mps: float
    max_climb_mps: float
    max_turn: float
    acceleration_mps2: float
    braking_mps2: float
    turn_change_per_s: float
    period_s: float
    wheelbase_m: float
    grip_mps2: float
    response_s: float
    climb_mps2: float
    holds_course: bool
    is_round: bool
    corner_count: int
    corner_m: float
    polygon: np.void


def _box_m(settings: NavigationSettings, corners: list[complex]) -> tuple[float, float, float]:
    """Return the half length, half width and centre of a wheeled body's box."""
    if corners:
        tail_m, *_, nose_m = sorted(each.real for each in corners)
        return (nose_m - tail_m) / 2, max(abs(each.imag) for each in corners), (nose_m + tail_m) / 2
    if settings.robot_radius and settings.outline_key:
        return settings.robot_radius, settings.robot_radius, 0.0
    return settings.length / 2, settings.width / 2, settings.centre


def body_from(settings: NavigationSettings) -> Body:
    kind = _KINDS[settings.body]
    flies, steers = kind == MULTIROTOR, kind == ACKERMANN
    corners = hull(settings.footprint) if settings.footprint and not flies else []
    half_length_m, half_width_m, centre_m = (0.0,) * 3 if flies else _box_m(settings, corners)
    polygon = np.zeros(1, _POLYGON)[0]
    polygon["corners"][: len(corners)] = corners
    return Body(
        kind,
        half_length_m,
        half_width_m,
        max(settings.length, settings.width) / 2 if flies else 0.0,
        centre_m,
        settings.height / 2,
        settings.max_speed,
        settings.max_speed if flies else settings.max_reverse,
        settings.max_climb if flies else 0.0,
        settings.max_steering if steers else settings.max_turn_rate,
        settings.acceleration,
        settings.braking,
        settings.steering_rate if steers else settings.turn_acceleration,
        settings.period,
        settings.wheelbase,
        settings.grip,
        settings.response,
        settings.climb_acceleration or settings.acceleration,
        flies and settings.holds_course,
        settings.outline_key == "robot_radius",
        len(corners),
        max(map(abs, corners), default=0.0),
        polygon,
    )


def actions_of(body: Body) -> Continuous:
    high = action_of(
        body, (body.max_speed_mps, body.max_speed_mps, body.max_climb_mps, body.max_turn)
    )
    low = (-body.max_reverse_mps, *(-each for each in high[1:]))
    names = {
        DIFFERENTIAL: ("speed", "yaw_rate"),
        ACKERMANN: ("speed", "steering"),
        MULTIROTOR: ("forward", "left", "up", "yaw_rate"),
    }
    return Continuous(names[body.kind], low, high)


def drive_of(action: Action) -> Drive:
    if len(action) == 2:
        return float(action[0]), 0.0, 0.0, float(action[1])
    return float(action[0]), float(action[1]), float(action[2]), float(action[3])


def velocity_of(body: Body, drive: Drive) -> Drive:
    """Return the velocity that a drive asks for, with a yaw rate in place of a car's steering."""
    forward, left, up, turn = drive
    if body.kind == ACKERMANN:
        turn = forward * math.tan(turn) / body.wheelbase_m
    return forward, left, up, turn


def action_of(body: Body, drive: Drive) -> Action:
    return drive if body.kind == MULTIROTOR else (drive[0], drive[3])


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def swing_m(body: Body) -> float:
    """Return how far the farthest corner goes for each radian turned. A disc has no corner."""
    if body.is_round or body.corner_count:
        return body.corner_m
    length_m = body.half_length_m + abs(body.centre_m)
    return math.sqrt(length_m**2 + body.half_width_m**2)


@inlined
def extent_m(body: Body) -> float:
    """Return the distance from the point that odometry follows to the outline's farthest."""
    return body.half_width_m if body.is_round else swing_m(body) + body.radius_m


@inlined
def gap_m(body: Body, ahead_m: float, left_m: float) -> float:
    """Return the distance from the outline to a point in the body's frame, negative inside."""
    if body.corner_count:
        return _polygon_gap_m(body.polygon, body.corner_count, complex(ahead_m, left_m))
    if body.is_round:
        return math.sqrt(ahead_m * ahead_m + left_m * left_m) - body.half_width_m
    return box_gap_m(body, ahead_m, left_m)


@compiled
def _polygon_gap_m(polygon: np.void, count: int, place: complex) -> float:
    corners, nearest_m2, is_inside = polygon["corners"], math.inf, True
    before = corners[count - 1]
    for i in range(count):
        edge, way = corners[i] - before, place - before
        along = way * edge.conjugate()
        miss = way - edge * min(max(along.real / (edge.real**2 + edge.imag**2 + 1e-18), 0.0), 1.0)
        nearest_m2, before = min(nearest_m2, miss.real**2 + miss.imag**2), corners[i]
        is_inside &= along.imag > 0
    return math.sqrt(nearest_m2) * (-1.0 if is_inside else 1.0)


@inlined
def box_gap_m(body: Body, ahead_m: float, left_m: float) -> float:
    """Return the same distance from the body's box, which is never more, and quicker to find."""
    along, across = (
        abs(ahead_m - body.centre_m) - body.half_length_m,
        abs(left_m) - body.half_width_m,
    )
    if along > 0 and across > 0:
        return math.sqrt(along * along + across * across) - body.radius_m
    return max(along, across) - body.radius_m


def gaps_m(body: Body, places: Places) -> FloatArray:
    """Return how far outside the outline some places on the body are. Inside, that is 0 or less."""
    if body.is_round:
        return np.abs(places) - body.half_width_m
    if body.corner_count:
        corners = np.array(corners_of(body))
        edges, ways = np.roll(corners, -1) - corners, places[..., None] - corners
        along = ways / edges
        apart_m = np.abs(ways - edges * along.real.clip(0.0, 1.0)).min(axis=-1)
        return np.where((along.imag > 0).all(axis=-1), 0.0, apart_m)
    along_m = np.maximum(np.abs(places.real - body.centre_m) - body.half_length_m, 0.0)
    across_m = np.maximum(np.abs(places.imag) - body.half_width_m, 0.0)
    return np.asarray(np.sqrt(along_m**2 + across_m**2) - body.radius_m)


@compilable
def corners_of(body: Body) -> list[complex]:
    """Return the corners of the polygon, or else of the box, anticlockwise."""
    if body.corner_count:
        return [complex(body.polygon["corners"][i]) for i in range(body.corner_count)]
    front = complex(body.half_length_m, body.half_width_m)
    return [body.centre_m + each for each in (front, -front.conjugate(), -front, front.conjugate())]


@compilable
def rim_of(body: Body, step_m: float) -> list[complex]:
    """Return points round the outline, at most a step apart, with its corners among them."""
    if radius_m := body.half_width_m if body.is_round else body.radius_m:
        count = math.ceil(math.tau * radius_m / step_m)
        return [cmath.rect(radius_m, i * math.tau / count) for i in range(count)]
    corners, points = corners_of(body), []
    for i, corner in enumerate(corners):
        edge = corners[i - 1] - corner
        count = math.ceil(abs(edge) / step_m)
        for step in range(count - 1, -1, -1):
            points.append(corner + edge * (step / count))
    return points


@inlined
def _steering(body: Body, wanted: float, before: float, from_mps: float, to_mps: float) -> float:
    """Limit a steering angle to what the tyres hold, and to how fast the wheels turn.

    The last setpoint then says where the wheels are, which no sensor does.
    """
    if to_mps == 0:
        return before
    soon_mps = abs(from_mps) + body.acceleration_mps2 * STEERING_LOOK_AHEAD_S
    fastest_mps = max(abs(from_mps), min(abs(to_mps), soon_mps), 0.1)
    held = clip(wanted, math.atan(body.grip_mps2 * body.wheelbase_m / fastest_mps**2))
    return before + clip(held - before, body.turn_change_per_s * body.period_s)


@compiled
def limited(body: Body, drive: Drive, speed_mps: float, turn_before: float) -> Drive:
    """Return the nearest setpoint within the body's limits."""
    forward, left, up, turn = drive
    top_mps = body.max_speed_mps if forward >= 0 else body.max_reverse_mps
    share = min(top_mps / max(math.hypot(forward, left), 1e-9), 1.0)
    turn = clip(turn, body.max_turn)
    if body.kind == ACKERMANN:
        turn = _steering(body, turn, turn_before, speed_mps, forward * share)
    return forward * share, left * share, clip(up, body.max_climb_mps), turn


LEAST_REACH_M = 8.0
SLOWEST_REACTION_S = 1.0
VERTICAL_MARGIN_M = 0.1
LEAST_PLAY_M = 0.05


class Rules(NamedTuple):
    """Holds the scenario's limits and assumptions, and the range sensor's mounting.

    Past `reach_m` everything counts as unseen. `play_m` is how far a drone may rise or sink and
    still be within the slice that its scan covers. Rangers that are not declared have an endless
    `vertical_range_m`.
    """

    margin_m: float
    memory_s: float
    obstacle_speed_mps: float
    reach_m: float
    play_m: float
    lowest_m: float
    highest_m: float
    vertical_range_m: float
    mount_x_m: float
    mount_y_m: float
    mount_yaw: float
    spin: float


def rules_from(settings: NavigationSettings, body: Body) -> Rules:
    speed_mps, scan = max(body.max_speed_mps, body.max_reverse_mps), settings.scan
    stopping_m = speed_mps**2 / (2 * body.braking_mps2) + speed_mps * SLOWEST_REACTION_S
    return Rules(
        settings.margin,
        math.inf if settings.memory is None else settings.memory,
        settings.obstacle_speed,
        max(LEAST_REACH_M, stopping_m + extent_m(body) + settings.margin),
        max(scan.height / 2 - body.half_height_m - VERTICAL_MARGIN_M, LEAST_PLAY_M),
        *settings.height_band,
        settings.vertical_range or math.inf,
        *scan.mount,
        -1.0 if scan.upside_down else 1.0,
    )


STILL = 0.06  # m/s and rad/s; less than this is taken for the odometry's noise
STEERING_SHOWS_MPS = 1.0


class Motion(NamedTuple):
    """Holds a pose, and velocities along and across the heading. `turn` is as in a `Drive`."""

    x: float
    y: float
    z: float
    yaw: float
    forward: float
    left: float
    up: float
    turn: float


@inlined
def _beyond_noise(rate: float) -> float:
    return rate if abs(rate) > STILL else 0.0


@compiled
def measured(body: Body, pose: FloatArray, velocity: FloatArray, steering: float) -> Motion:
    """Return the motion that the odometry shows, less its noise.

    A car's yaw rate shows its steering only at speed. Below that, the last command does.
    """
    forward, turn = _beyond_noise(velocity[0]), _beyond_noise(velocity[3])
    left, up = _beyond_noise(velocity[1]), _beyond_noise(velocity[2])
    if body.kind != MULTIROTOR:
        left = up = 0.0
    if body.kind == ACKERMANN:
        shows = abs(forward) > STEERING_SHOWS_MPS
        turn = math.atan(velocity[3] * body.wheelbase_m / forward) if shows else steering
    return Motion(pose[0], pose[1], pose[2], pose[3], forward, left, up, turn)


@inlined
def yaw_rate(body: Body, motion: Motion) -> float:
    if body.kind == ACKERMANN:
        return motion.forward * math.tan(motion.turn) / body.wheelbase_m
    return motion.turn


@compilable
def standing(body: Body, drive: Drive, turned: float) -> Drive:
    """Return what a drive asks of a body that has `turned` since the state that it answered."""
    if not body.holds_course:
        return drive
    cos, sin = math.cos(turned), math.sin(turned)
    return cos * drive[0] + sin * drive[1], cos * drive[1] - sin * drive[0], drive[2], drive[3]


@inlined
def _velocities(body: Body, motion: Motion, drive: Drive, dt_s: float) -> Drive:
    forward, left, up = drive[0] - motion.forward, drive[1] - motion.left, drive[2] - motion.up
    slowing = forward * motion.forward + left * motion.left < 0
    most_mps = (body.braking_mps2 if slowing else body.acceleration_mps2) * dt_s
    eased = dt_s / max(body.response_s, dt_s)
    share = min(eased, most_mps / max(math.sqrt(forward * forward + left * left), 1e-9))
    # A Twist cannot ask a car at rest to steer, so a stop leaves the wheels as they are.
    held = body.kind == ACKERMANN and drive[0] == 0
    turn = 0.0 if held else clip(drive[3] - motion.turn, body.turn_change_per_s * dt_s)
    return (
        motion.forward + share * forward,
        motion.left + share * left,
        motion.up + clip(eased * up, body.climb_mps2 * dt_s),
        motion.turn + turn,
    )


@inlined
def advance(body: Body, motion: Motion, drive: Drive, dt_s: float) -> Motion:
    """Return the motion after following a drive for `dt_s`."""
    forward, left, up, turn = _velocities(body, motion, drive, dt_s)
    after = Motion(motion.x, motion.y, motion.z, motion.yaw, forward, left, up, turn)
    turned = (yaw_rate(body, motion) + yaw_rate(body, after)) / 2 * dt_s
    ahead_m, left_m = (motion.forward + forward) / 2 * dt_s, (motion.left + left) / 2 * dt_s
    heading = motion.yaw + turned / 2
    if body.kind == MULTIROTOR:  # it turns about its velocity, where wheels take theirs along
        heading, cos, sin = motion.yaw, math.cos(turned), math.sin(turned)
        forward, left = cos * forward + sin * left, cos * left - sin * forward
    cos, sin = math.cos(heading), math.sin(heading)
    return Motion(
        motion.x + cos * ahead_m - sin * left_m,
        motion.y + sin * ahead_m + cos * left_m,
        motion.z + (motion.up + up) / 2 * dt_s,
        motion.yaw + turned,
        forward,
        left,
        up,
        turn,
    )
