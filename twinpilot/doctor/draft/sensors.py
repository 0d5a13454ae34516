"""Chooses the robot's range sensors, and reads their conventions from their messages."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinpilot.doctor.draft.lines import Line, alternatives, guess, named
from twinpilot.doctor.draft.pose import Robot
from twinpilot.doctor.draft.sample import CLOUD, RANGE, SCAN, Topic
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import FloatArray
from twinpilot.vehicles.settings import MOST_SCANNERS
from twinpilot.vehicles.topics.battery import BATTERY_TOPIC, BATTERY_TYPE
from twinpilot.vehicles.topics.images import (
    IMAGE_TYPES,
    INFO_TOPIC,
    INFO_TYPE,
    RAW_TYPE,
    read_depth,
    read_intrinsics,
)
from twinpilot.vehicles.topics.messages import BODY_FRAME, SITE_FRAME, cloud_rows
from twinpilot.vehicles.topics.mounts import Mount, carrier_of, is_optical, mount_of

_TOPICS = {SCAN: "scan", **dict.fromkeys(IMAGE_TYPES, "depth"), CLOUD: "points"}  # the best first
RING, NARROW = 6.283, 2.0  # rad; a narrow sensor cannot see the room that the body sets off in


class Sensor(NamedTuple):
    """Holds a range sensor's topic, and its mount if TF has that."""

    topic: Topic
    mount: Mount | None


def find_sensors(robot: Robot) -> list[Sensor]:
    """Choose one range sensor, or all the lidars that TF places apart. With none, raise."""
    sensors, flaws = [], []
    for topic in (each for kind in _TOPICS for each in robot.sample.of(kind)):
        try:
            sensors.append(_sensor(robot, topic))
        except InputError as error:
            flaws.append(f"{named([topic.name])} is of no use: {error}")
    if not sensors:
        needed = f"a scenario needs a {SCAN}, a {RAW_TYPE} of depth, or a {CLOUD}"
        raise InputError(f"no range sensor came; {flaws[0] if flaws else needed}")
    placed: dict[str, Sensor] = {}
    for each in sensors:
        if each.mount and each.topic.kind == sensors[0].topic.kind:
            placed.setdefault(each.topic.frame, each)  # a filtered copy is no second lidar
    most = MOST_SCANNERS if sensors[0].topic.kind == SCAN else 1
    return list(placed.values())[:most] or sensors[:1]


def sensor_lines(robot: Robot, sensors: list[Sensor], *, flies: bool) -> Iterator[Line]:
    topics = [each.topic for each in sensors]
    first, names = topics[0], [each.name for each in topics]
    others = [each.name for each in robot.sample.of(*_TOPICS) if each not in topics]
    value = names if len(names) > 1 else names[0]
    yield Line(f"vehicle.topics.{_TOPICS[first.kind]}", value, alternatives(others))
    if first.kind == SCAN:
        lines = list(_lidar_lines(topics))
    else:
        lines = list(
            _cloud_lines(first) if first.kind == CLOUD else _depth_lines(robot, sensors[0])
        )
    yield from lines
    if flies or first.kind != SCAN:
        yield guess("domain.scan.height", 0.1, "m; the thickness of the level slice that it covers")
    if first.kind in IMAGE_TYPES:
        yield from _camera_mount_lines(sensors[0])
    elif sensors[0].mount is None and first.frame == robot.body:
        yield Line("domain.scan.mount", [0, 0, 0], "its frame is the body's")
    elif sensors[0].mount is None:
        how = f"x, y and yaw on the body; or delete this, once TF has {named([first.frame])}"
        yield guess("domain.scan.mount", [0, 0, 0], how)
    if len(topics) == 1 and any(x.key.endswith(".fov") and x.value < NARROW for x in lines):
        how = "a clear area to set off in, like {centre: [0, 0], radius: 1}"
        yield guess("domain.surveyed", None, how)
    if flies:
        yield from _vertical_lines(robot)
    if batteries := [each.name for each in robot.sample.of(BATTERY_TYPE)]:
        yield Line(f"vehicle.topics.{BATTERY_TOPIC}", batteries[0], alternatives(batteries[1:]))


def _sensor(robot: Robot, topic: Topic) -> Sensor:
    if len(topic.stamps_ns) < 2:
        raise InputError("it is silent")
    if topic.kind in IMAGE_TYPES:
        read_depth(topic.messages[-1])
    if topic.frame in (robot.frame, SITE_FRAME):
        raise InputError("its frame is not on the body")
    body = carrier_of(robot.tree, topic.frame, robot.body, BODY_FRAME)
    return Sensor(
        topic, mount_of(robot.tree, topic.frame, body, _TOPICS[topic.kind]) if body else None
    )


# A lidar, and what its driver writes for a beam that meets nothing.

FARTHEST_M, WIDEST_BLIND_M = 100.0, 0.5
CODES_UNDER_M = 0.02  # a range under this is 0 or an error code, and so a blank
FADES_FROM = 0.8  # of its reach
FEWEST_BEAMS, FEWEST_SCANS, MANY_BLANKS = 3, 5, 0.05


def _lidar_lines(topics: list[Topic]) -> Iterator[Line]:
    scan = topics[0].messages[-1]
    beams, step = len(scan.ranges), abs(scan.angle_increment)
    is_ring = step * (beams + 1) >= RING
    yield Line("domain.scan.beams", beams)
    yield Line("domain.scan.fov", RING if is_ring else step * (beams - 1))
    yield Line("domain.scan.range", min(scan.range_max, FARTHEST_M))
    yield Line("domain.scan.min_range", min(scan.range_min, WIDEST_BLIND_M))
    # They share the setting, so a blank clears the way only if it does for all.
    yield min(map(_blank_line, topics), key=lambda x: (x.value != "unknown", not x.is_guess))


def _blank_line(topic: Topic) -> Line:
    key, reach_m = "domain.scan.blank", topic.messages[-1].range_max
    scans = [np.asarray(each.ranges, np.float64) for each in topic.messages]
    if any((each >= reach_m).any() for each in scans):
        return Line(key, "unknown", "what a 0 or NaN means, since open space reads as out of range")
    if sum(_fades_out(each, reach_m) for each in scans) >= FEWEST_SCANS:
        return Line(key, "no_return", "it writes 0 or NaN where a surface recedes out of reach")
    if np.concatenate([_blanks(each) for each in scans]).mean() > MANY_BLANKS:
        return guess(key, "unknown", "no_return, if it writes 0 or NaN when it faces open space")
    return Line(key, "unknown", "what a 0 or NaN means; it had few")


def _blanks(ranges_m: FloatArray) -> NDArray[np.bool_]:
    return np.asarray(~(ranges_m >= CODES_UNDER_M) & ~np.isneginf(ranges_m))


def _fades_out(ranges_m: FloatArray, reach_m: float) -> bool:
    """Say whether some run of blanks has returns that are almost out of reach on both sides."""
    returns = np.flatnonzero(~_blanks(ranges_m))
    is_far = ranges_m[returns] > FADES_FROM * reach_m
    return bool((is_far[:-1] & is_far[1:] & (np.diff(returns) > FEWEST_BEAMS)).any())


# What stands in for a lidar.

BEAM = math.radians(1)
_HOW_FAR = "m; as far as it is sure to see an obstacle"


def _depth_lines(robot: Robot, sensor: Sensor) -> Iterator[Line]:
    rows, columns = shape = read_depth(sensor.topic.messages[-1]).shape
    yield from (Line("domain.camera.width", columns), Line("domain.camera.height", rows))
    fov = guess("domain.camera.fov", 1.0, "rad; the image's width, since no camera_info came")
    for info in robot.sample.heard(INFO_TYPE):
        if info.frame == sensor.topic.frame and (focal := _focal_length(info, shape)):
            fov = Line(fov.key, 2 * math.atan(columns / 2 / focal))
            yield Line(f"vehicle.topics.{INFO_TOPIC}", info.name)
            break
    yield from (fov, Line("domain.scan.source", "depth"))
    yield Line("domain.scan.beams", round(fov.value / BEAM))
    yield guess("domain.scan.range", 3, _HOW_FAR)


def _focal_length(info: Topic, shape: tuple[int, ...]) -> float | None:
    with suppress(InputError):  # it is of another image
        if (intrinsics := read_intrinsics(info.messages[-1], shape)) is not None:
            return float(intrinsics[0])
    return None


def _camera_mount_lines(sensor: Sensor) -> Iterator[Line]:
    if sensor.mount is None:
        frame = named([sensor.topic.frame])
        how = f"x, y, z, roll, pitch and yaw on the body; or delete this, once TF has {frame}"
        yield guess("domain.camera.mount", [0] * 6, how)


def _cloud_lines(topic: Topic) -> Iterator[Line]:
    points = cloud_rows(topic.messages[-1], ("z", "x") if is_optical(topic.frame) else ("x", "y"))
    ahead, aside = points[np.isfinite(points).all(axis=1) & points.any(axis=1)].T
    fov = max(2 * float(np.abs(np.arctan2(aside, ahead)).max(initial=0)), 10 * BEAM)
    yield Line("domain.scan.source", "cloud")
    yield Line("domain.scan.beams", round(fov / BEAM))
    if fov > RING - 10 * BEAM:
        yield Line("domain.scan.fov", RING)
    else:
        yield guess("domain.scan.fov", fov, "rad; its points spanned this much")
    yield guess("domain.scan.range", 3, _HOW_FAR)


# A drone's rangers.

_VERTICALS = {"range_down": "down|bottom|ground", "range_up": r"(\b|_)(up|upward|top)(\b|_)"}
UPRIGHT = 0.95  # the cosine of a ranger's angle to the vertical


def _vertical_lines(robot: Robot) -> Iterator[Line]:
    rangers: dict[str, Topic] = {}
    for topic in robot.sample.heard(RANGE):
        if ours := _direction(robot, topic):
            rangers.setdefault(ours, topic)
    yield from (Line(f"vehicle.topics.{ours}", each.name) for ours, each in rangers.items())
    reaches_m = [min(each.messages[-1].max_range, FARTHEST_M) for each in rangers.values()]
    note = "" if rangers else "no ranger looks up or down"
    yield Line("domain.vertical_range", min(reaches_m, default=None), note)
    if "range_up" not in rangers:
        yield guess("domain.headroom", None, "m that are clear over the place of take-off")


def _direction(robot: Robot, topic: Topic) -> str | None:
    """Say which way a ranger looks, by TF or else by its name."""
    with suppress(InputError):
        rise = robot.tree.lookup(topic.frame, robot.body).turned((1, 0, 0))[2]
        return None if abs(rise) < UPRIGHT else "range_up" if rise > 0 else "range_down"
    return next((ours for ours, words in _VERTICALS.items() if re.search(words, topic.name)), None)
