"""The body's outline: Nav2's footprint if that is published, and otherwise a roomy guess."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from twinpilot.doctor.draft.lines import Line, guess, named
from twinpilot.doctor.draft.pose import Robot
from twinpilot.doctor.draft.sample import POLYGON, Topic
from twinpilot.doctor.draft.sensors import Sensor
from twinpilot.runtime.standard_readings import POSE
from twinpilot.vehicles.topics.messages import stamp_ns_of
from twinpilot.vehicles.track import PoseTrack

ROOMY_M = 0.7
SENSOR_M = 0.05  # from a sensor's middle to its edge
CAR_CENTRE_M = 0.15  # a car's pose is that of its rear axle
MOST_FOOTPRINTS = 25
MOST_CORNERS = 64  # that `domain.footprint` takes

Corners = NDArray[np.complex128]
"""Places on the body: ahead, and to the left."""


def size_lines(robot: Robot, body: str, sensors: list[Sensor]) -> Iterator[Line]:
    footprints = [each for each in robot.sample.heard(POLYGON) if "footprint" in each.leaf]
    # The local costmap's is in the odometry's frame, which no correction moves.
    for topic in sorted(footprints, key=lambda each: each.frame != robot.frame):
        if body != "uav" and (corners := _on_body(robot, topic)) is not None:
            pairs = [(each.real, each.imag) for each in corners]
            yield Line("domain.footprint", pairs, f"from {named([topic.name])}")
            return
    centre_m = CAR_CENTRE_M if body == "racecar" else 0.0
    places = [(each.mount.x_m - centre_m, each.mount.y_m) for each in sensors if each.mount]
    length_m, width_m = 2 * (np.abs([(0, 0), *places]).max(axis=0) + SENSOR_M)
    yield guess("domain.length", max(length_m, ROOMY_M), "m from end to end, with a tape")
    yield guess("domain.width", max(width_m, ROOMY_M), "m from side to side")
    if body == "uav":
        yield guess("domain.height", 0.3, "m from its feet to its top")
    else:
        yield guess(
            "domain.centre", centre_m, f"m that its middle is ahead of {named([robot.body])}"
        )


def _on_body(robot: Robot, topic: Topic) -> Corners | None:
    """Carry a footprint back onto the body, since Nav2 publishes it where the robot then stood."""
    count = len(topic.messages[-1].polygon.points)
    alike = [each for each in topic.messages if len(each.polygon.points) == count]
    poses = robot.tf.poses(robot.body, topic.frame)
    track = PoseTrack()
    for _, fix in poses or (robot.poses if topic.frame == robot.frame else ()):
        track.poses.append((fix.stamp_ns, fix.readings[POSE]))
    outlines = []
    for message in alike[:: len(alike) // MOST_FOOTPRINTS + 1]:
        corners = np.array([complex(each.x, each.y) for each in message.polygon.points])
        if topic.frame == robot.body:
            outlines.append(corners)
        elif track.poses and track.covers(stamp_ns := stamp_ns_of(message)):
            x_m, y_m, _, yaw = track.at(stamp_ns)
            outlines.append((corners - complex(x_m, y_m)) * np.exp(-1j * yaw))
    sound = [each for each in outlines if np.isfinite(each).all()]
    if not (sound and 3 <= count <= MOST_CORNERS):
        return None
    return np.asarray(np.median(np.real(sound), axis=0) + 1j * np.median(np.imag(sound), axis=0))
