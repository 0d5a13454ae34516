"""The ROS messages of a simulated rover, car or drone, which are those that a real one has."""

from __future__ import annotations

import math
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import (
    Point,
    Pose,
    Quaternion,
    Transform,
    TransformStamped,
    TwistStamped,
    Vector3,
)
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import BatteryState, LaserScan, Range
from std_msgs.msg import Header

from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    action_of,
    body_from,
    drive_of,
    velocity_of,
)
from twinpilot.domains.navigation.robot.ranges import VERTICAL_TOPICS
from twinpilot.domains.navigation.ros import cameras
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, TILT, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import SiteMap
from twinpilot.nodes.messages import SimulatedMessages, Values, header
from twinpilot.runtime import thrust_and_rates
from twinpilot.runtime.standard_readings import BATTERY, BODY_RATES, SITE
from twinpilot.runtime.types import FloatArray, Readings, Setpoint
from twinpilot.vehicles.frames import levelling
from twinpilot.vehicles.topics.battery import BATTERY_TOPIC
from twinpilot.vehicles.topics.messages import BODY_FRAME, SITE_FRAME, WORLD_FRAME

SCAN_FRAME = "laser"


def messages(settings: NavigationSettings) -> SimulatedMessages:
    return OdometryScan(settings), ThrustAndRates() if settings.by_rates else Twists(settings)


def odometry_of(readings: Readings, stamp_ns: int) -> Odometry:
    """Return the pose, tilt and velocity as `Odometry`, whose twist is in the body's frame."""
    (x_m, y_m, z_m, yaw), (roll, pitch) = readings[POSE].tolist(), readings[TILT].tolist()
    to_body = levelling(roll, pitch).T
    message = Odometry(header=header(stamp_ns), child_frame_id=BODY_FRAME)
    message.pose.pose = pose_at(x_m, y_m, z_m, yaw, roll, pitch)
    message.twist.twist.linear = _vector(to_body @ readings[VELOCITY][:3])
    turning = to_body[:, 2] * readings[VELOCITY][3]
    message.twist.twist.angular = _vector(readings.get(BODY_RATES, turning))
    return message


def pose_at(x: float, y: float, z: float, yaw: float, roll: float = 0, pitch: float = 0) -> Pose:
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    orientation = Quaternion(
        x=sr * cp * cy - cr * sp * sy,
        y=cr * sp * cy + sr * cp * sy,
        z=cr * cp * sy - sr * sp * cy,
        w=cr * cp * cy + sr * sp * sy,
    )
    return Pose(position=Point(x=float(x), y=float(y), z=float(z)), orientation=orientation)


def _vector(values: FloatArray) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)


def transform_of(parent: str, child: str, pose: Pose, stamp_ns: int) -> TransformStamped:
    at = pose.position
    transform = Transform(translation=Vector3(x=at.x, y=at.y, z=at.z), rotation=pose.orientation)
    stamped = header(stamp_ns, parent)
    return TransformStamped(header=stamped, child_frame_id=child, transform=transform)


def grid_of(site_map: SiteMap, stamped: Header) -> OccupancyGrid:
    (x_m, y_m, yaw), cells = site_map.origin, site_map.explored
    grid = OccupancyGrid(header=stamped, data=array("b", cells.tobytes()))
    grid.info.height, grid.info.width = cells.shape
    grid.info.resolution = float(site_map.resolution_m)
    grid.info.origin = pose_at(x_m, y_m, 0.0, yaw)
    return grid


def laser_scan_of(readings: Readings, stamp_ns: int) -> LaserScan:
    first, step, nearest_m, farthest_m = readings[GEOMETRY].tolist()
    return LaserScan(
        header=header(stamp_ns, SCAN_FRAME),
        angle_min=first,
        angle_max=first + step * (len(readings[SCAN]) - 1),
        angle_increment=step,
        range_min=nearest_m,
        range_max=farthest_m,
        ranges=array("f", readings[SCAN].astype(np.float32).tobytes()),
    )


def range_of(range_m: float, farthest_m: float, frame: str, stamp_ns: int) -> Range:
    return Range(
        header=header(stamp_ns, frame),
        radiation_type=Range.INFRARED,
        max_range=float(farthest_m),
        range=float(range_m),
    )


def battery_state_of(share: float, stamp_ns: int) -> BatteryState:
    unmeasured = ("voltage", "temperature", "current", "charge", "capacity", "design_capacity")
    return BatteryState(
        header=header(stamp_ns, BODY_FRAME),
        percentage=float(share),
        power_supply_status=BatteryState.POWER_SUPPLY_STATUS_DISCHARGING,
        present=True,
        **dict.fromkeys(unmeasured, math.nan),
    )


class Twists:
    """Carries a setpoint as a `TwistStamped`, level with the ground and along the heading."""

    topic = "command"
    message_type: type = TwistStamped

    def __init__(self, settings: NavigationSettings) -> None:
        self._body = body_from(settings)

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any:
        forward, left, up, turn = velocity_of(self._body, drive_of(setpoint))
        message = TwistStamped(header=header(stamp_ns, BODY_FRAME))
        linear = message.twist.linear
        linear.x, linear.y, linear.z, message.twist.angular.z = forward, left, up, turn
        return message

    def decode(self, message: Any) -> Setpoint:
        linear, turn = message.twist.linear, message.twist.angular.z
        if not all(map(math.isfinite, (linear.x, linear.y, linear.z, turn))):
            return ()
        if self._body.kind == ACKERMANN:
            turn = math.atan(turn * self._body.wheelbase_m / linear.x) if linear.x else 0.0
        return action_of(self._body, (linear.x, linear.y, linear.z, turn))


class ThrustAndRates(Values):
    """Carries thrust and body rates by name, and `hold`, which is 1 to ask for the autopilot's."""

    def __init__(self) -> None:
        super().__init__(*thrust_and_rates.NAMES, "hold")

    def encode(self, setpoint: Setpoint, stamp_ns: int) -> Any:
        is_hold = setpoint == thrust_and_rates.HOLD
        return super().encode(setpoint if is_hold else (*setpoint, 0.0), stamp_ns)

    def decode(self, message: Any) -> Setpoint:
        values = super().decode(message)
        return thrust_and_rates.HOLD if values and values[-1] else values[:-1]


class OdometryScan:
    """Shows a simulator's state as the messages that a robot's drivers would give."""

    def __init__(self, settings: NavigationSettings) -> None:
        self.topics = {"odom": Odometry, "scan": LaserScan}
        self._settings, self._vertical_range_m = settings, settings.vertical_range
        if settings.vertical_range:
            self.topics |= dict.fromkeys(VERTICAL_TOPICS, Range)
        self.topics[BATTERY_TOPIC] = BatteryState
        if settings.camera:
            self.topics |= cameras.topics_of(settings.camera)

    def encode(self, readings: Readings, stamp_ns: int) -> Mapping[str, Any]:
        sent = {
            "odom": odometry_of(readings, stamp_ns),
            "scan": laser_scan_of(readings, stamp_ns),
        }
        if self._vertical_range_m:
            for topic, range_m in zip(VERTICAL_TOPICS, readings[VERTICAL], strict=True):
                sent[topic] = range_of(range_m, self._vertical_range_m, topic, stamp_ns)
        if BATTERY in readings:
            sent[BATTERY_TOPIC] = battery_state_of(readings[BATTERY][0], stamp_ns)
        return sent | cameras.messages_of(readings, stamp_ns)

    def transforms(self, readings: Readings, stamp_ns: int) -> list[TransformStamped]:
        pose = pose_at(*readings[POSE].tolist(), *readings[TILT].tolist())
        body = transform_of(WORLD_FRAME, BODY_FRAME, pose, stamp_ns)
        if SITE not in readings:
            return [body]
        x_m, y_m, yaw = readings[SITE].tolist()
        origin = pose_at(x_m, y_m, 0.0, yaw)
        return [transform_of(self.site_frame(readings), WORLD_FRAME, origin, stamp_ns), body]

    def mounts(self, stamp_ns: int) -> list[TransformStamped]:
        scan, middle_m = self._settings.scan, self._settings.height / 2
        x_m, y_m, yaw = scan.mount
        poses = {SCAN_FRAME: pose_at(x_m, y_m, middle_m, yaw, math.pi * scan.upside_down)}
        if self._vertical_range_m:
            for frame, pitch in zip(VERTICAL_TOPICS, (math.pi / 2, -math.pi / 2), strict=True):
                poses[frame] = pose_at(0.0, 0.0, middle_m, 0.0, pitch=pitch)
        if camera := self._settings.camera:
            x_m, y_m, z_m, roll, pitch, yaw = camera.mount
            poses[cameras.HOUSING_FRAME] = pose_at(x_m, y_m, z_m, yaw, roll, pitch)
        links = [transform_of(BODY_FRAME, frame, pose, stamp_ns) for frame, pose in poses.items()]
        if camera:
            optical = pose_at(0.0, 0.0, 0.0, -math.pi / 2, -math.pi / 2)
            links.append(transform_of(cameras.HOUSING_FRAME, cameras.FRAME, optical, stamp_ns))
        return links

    def site_frame(self, readings: Readings) -> str:
        return (self._settings.frame or SITE_FRAME) if SITE in readings else WORLD_FRAME

    def grid(self, site_map: SiteMap, frame: str, stamp_ns: int) -> OccupancyGrid:
        return grid_of(site_map, header(stamp_ns, frame))
