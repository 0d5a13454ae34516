"""TF's messages, and a rover among a few things whose lidars TF places. They need no ROS."""

import cmath
import math

import numpy as np

from support import at
from support.bags import header, make, odometry, scan
from support.rooms import Room
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.plugin import Status

UNMARKED = {"vehicle.name": "ros", "domain.places": {}, "mission.model": None}


def quaternion(yaw=0.0, pitch=0.0, roll=0.0):
    (cy, sy), (cp, sp), (cr, sr) = ((math.cos(a / 2), math.sin(a / 2)) for a in (yaw, pitch, roll))
    x, y = sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy
    z, w = cr * cp * sy - sr * sp * cy, cr * cp * cy + sr * sp * sy
    return make("geometry_msgs/Quaternion", x, y, z, w)


def link(parent, child, x=0.0, y=0.0, yaw=0.0, *, z=0.0, time_s=0.0, **tilt):
    place = make("geometry_msgs/Vector3", x, y, z)
    transform = make("geometry_msgs/Transform", place, quaternion(yaw, **tilt))
    stamped = make("geometry_msgs/TransformStamped", header(time_s, parent), child, transform)
    return make("tf2_msgs/TFMessage", [stamped])


def source_for(settings, name="rover"):
    scenario = load_scenario(name, UNMARKED | settings)
    domain = build_domain(scenario)
    return domain, domain.robot.states(vehicle_context(scenario, domain))


class Lidar:
    """A true sensor, whose mount the scenario is not told."""

    def __init__(self, frame, things, mount, upside_down=False, **more):
        own = {"beams": 541, "fov": 1.5 * math.pi, "range": 10, "min_range": 0.05}
        own |= {"mount": mount, "upside_down": upside_down}
        self.frame, self._room = frame, Room(things=things, scan=own | more)
        self.link = link("base_link", frame, *mount, roll=math.pi * upside_down)

    def scan(self, time_s, *pose):
        readings = self._room.readings(*pose)
        readings["scan"][readings["scan"] >= readings["scan_geometry"][3]] = math.inf
        message = scan(time_s, readings)
        message.header.frame_id = self.frame
        return message


class Rover:
    """A peer for the rig, and its link. Its odometry drifts, and a localiser corrects it in steps.

    `pose` is the truth, on the map.
    """

    senses, period_s = False, math.inf

    def __init__(self, settings, lidars, drift=0.0):
        self.scenario = load_scenario("rover", UNMARKED | settings)
        self._lidars, self._drift, self._rng = lidars, drift, np.random.default_rng(0)
        self._place, self._yaw, self._odom, self._odom_yaw = 0j, 0.0, 5 - 3j, 1.0
        self._speeds, self._setpoint, self._ticks = np.zeros(2), (0.0, 0.0), 0
        self._due_ns, self._engaged, self.trail = 0, False, []

    @property
    def pose(self):
        return self._place.real, self._place.imag, self._yaw

    def vehicle(self, context):
        self.source = context.domain.robot.states(context)
        for lidar in self._lidars.values():
            self.source.receive("/tf_static", lidar.link, 0)
        return self

    def advance(self, now_ns):
        if now_ns < self._due_ns:
            return None
        self._due_ns, time_s = now_ns + at(0.05), 0.05 * self._ticks
        self._move()
        if self._ticks % 40 == 0:
            turn = self._yaw - self._odom_yaw
            origin = self._place - self._odom * cmath.rect(1, turn)
            self._correction = origin.real, origin.imag, turn
        self.source.receive("/tf", link("map", "odom", *self._correction, time_s=time_s + 1), 0)
        for number, (topic, lidar) in enumerate(self._lidars.items()):
            if self._ticks % 2 == number:
                message = lidar.scan(time_s, *self.pose)
                message.ranges[:] += self._rng.normal(0, 0.005, len(message.ranges))
                self.source.receive(topic, message, 0)
        self._ticks += 1
        motion = self._odom.real, self._odom.imag, self._odom_yaw, *self._speeds
        return self.source.receive("odom", odometry(time_s, *motion), now_ns)

    def _move(self):
        self._speeds += np.clip(self._setpoint - self._speeds, [-0.2, -0.6], [0.2, 0.6])
        way_m, turned = 0.05 * self._speeds
        self._place += cmath.rect(way_m, self._yaw + turned / 2)
        self._odom += cmath.rect(way_m, self._odom_yaw + turned / 2)
        self._yaw += turned
        self._odom_yaw += turned + self._drift * way_m
        self.trail.append(self.pose)

    def poll(self, now_ns):
        return Status(in_control=self._engaged)

    def engage(self, now_ns):
        self._engaged = True

    def send(self, setpoint, now_ns):
        self._setpoint = setpoint

    def release(self, stop, now_ns):
        self._engaged, self._setpoint = False, (0.0, 0.0)

    def open(self):
        pass

    def close(self):
        pass
