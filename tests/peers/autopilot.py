"""A test autopilot: a firmware's rules round the pybullet drone or rover, at the end of a link."""

import math
import random

import numpy as np

from peers.autopilot_links import Udp
from peers.autopilot_rules import FIRMWARES
from peers.autopilot_wire import Speaker, parse
from twinpilot.assembly.building import build_domain, build_simulator
from twinpilot.assembly.loading import load_scenario

TICK_S = 0.025
SYSTEM, LIDAR = 7, 196
GROUND_M = 3.2  # above the estimator's origin, as after a barometer has drifted
PLAIN = {"sim.world": "empty", "policy": "straight", "planner.proposer": "none"}


def quaternion(roll, pitch, yaw):
    """w, x, y and z."""
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def centimetres(range_m, most):
    return round(min(max(range_m * 100, 0), most + 1))


class Peer:
    """`ranges` is `lidar` for OBSTACLE_DISTANCE, `sectors` for ArduPilot's eight, or None.

    The link loses the share `loss` each way, all while `cut`, and the next `acks_to_lose`.
    """

    def __init__(self, name, settings=(), *, link=None, seed=0, ranges="lidar", key=None, **given):
        self.link, self._name, self._parameters = link or Udp(), name, given
        settings = {"vehicle.url": self.link.url, "mission.model": None, **dict(settings)}
        self.scenario = load_scenario(name, settings)
        physical = {k: v for k, v in settings.items() if k.startswith(("sim.", "domain."))}
        physical |= {"vehicle": "pybullet", "domain.period": TICK_S, "sim.time_limit": 1e6}
        simulated = load_scenario(name, physical)
        self.simulator = build_simulator(simulated, build_domain(simulated))
        self.readings = self.simulator.reset(seed)
        self.ranges, self._key, self.random = ranges, key, random.Random(seed)
        self.heard, self.commands, self.heartbeats, self.crashed = [], [], [], False
        self.loss, self.cut, self.acks_to_lose = 0.0, False, 0
        self._due_ns = None
        self.reboot(uptime_s=100)

    @property
    def place(self):
        return self.readings["pose"][:3].tolist()

    @property
    def speed_mps(self):
        return math.hypot(*self.readings["velocity"][:3])

    @property
    def closest_m(self):
        return self.simulator._physics.scene.closest_m

    def slow_heartbeat(self):
        """It stays at 1 Hz, whatever is asked."""
        self.firmware.streams -= {0}

    def reboot(self, uptime_s=4):
        self.firmware, self._ticks = FIRMWARES[self._name](**self._parameters), 0
        self._booted_ms = uptime_s * 1000
        self.speak, self._lidar = (Speaker(SYSTEM, each, self._key) for each in (1, LIDAR))

    def advance(self, now_ns):
        for frame in self.link.read():
            if self._gets_through() and (message := parse(frame, self._key)):
                self._receive(message)
        self._due_ns = self._due_ns or now_ns
        while self._due_ns <= now_ns:
            self._due_ns += round(TICK_S * 1e9)
            self._move()
            self._report()

    def take_over(self):
        self.firmware.mode = self.firmware.pilots_mode

    def hand_back(self):
        """The mode switch stays where it is."""

    def close(self):
        self.simulator.close()
        self.link.close()
        assert self.firmware.breaches == []

    def send(self, frame):
        if self._gets_through():
            self.link.write(frame)

    def _gets_through(self):
        return not self.cut and self.random.random() >= self.loss

    def _receive(self, message):
        self.speak.time = self._lidar.time = max(self.speak.time, self._lidar.time, message.time)
        if message.kind == "HEARTBEAT":
            self.heartbeats.append(message)
            return
        assert (message.system, message.component, message.sender) == (SYSTEM, 1, (SYSTEM, 191))
        if message.kind == "SETPOINT":
            self.heard.append(any((*message.velocity, message.yaw_rate)))
            self.firmware.setpoint(message)
        elif message.kind == "COMMAND_LONG":
            self._obey(message)
        elif (name := message.name.rstrip(b"\0").decode()) in self.firmware.parameters:
            value, kind = self.firmware.value_of(name)
            self.send(self.speak("PARAM_VALUE", value=value, name=message.name, type=kind))

    def _obey(self, message):
        result = self.firmware.command(message.command, message.p)
        self.heard += [True] * (message.command == 22)
        if message.command != 511:
            self.commands.append(message)
        ack = self.speak(
            "COMMAND_ACK", command=message.command, result=result, system=SYSTEM, component=191
        )
        if self.acks_to_lose and message.command != 511:
            self.acks_to_lose -= 1
        else:
            self.send(ack)

    def _move(self):
        self._ticks += 1
        _, _, height_m, yaw = self.readings["pose"].tolist()
        forward, right, down, turn = self.firmware.step(
            self._ticks * TICK_S, math.pi / 2 - yaw, height_m
        )
        drive = (forward, -turn) if self.firmware.type == 10 else (forward, -right, -down, -turn)
        transition = self.simulator.step(drive)
        self.readings = transition.readings
        self.crashed |= transition.crashed

    def _is_due(self, rate_hz):
        return rate_hz and (self._ticks - 1) % max(round(1 / (rate_hz * TICK_S)), 1) == 0

    def _report(self):
        firmware, speak = self.firmware, self.speak
        due = {number for number, rate_hz in firmware.rates_hz.items() if self._is_due(rate_hz)}
        ms = self._booted_ms + round(self._ticks * TICK_S * 1000)
        frames = [speak("STATUSTEXT", severity=2, text=text.encode()) for text in firmware.texts]
        firmware.texts.clear()
        if 0 in due:
            kind = {"type": firmware.type, "autopilot": firmware.autopilot, "version": 3}
            base_mode = 1 | 128 * firmware.armed
            frames.append(speak("HEARTBEAT", mode=firmware.mode, base_mode=base_mode, **kind))
            frames += [speak("AHRS2") for _ in range(firmware.autopilot == 3)]
        if 245 in due:
            frames.append(speak("EXTENDED_SYS_STATE", landed=firmware.landed_state))
        if 132 in due:
            frames += self._distances(ms)
        if self.ranges == "lidar" and self._is_due(20):  # a component of its own, routed through
            frames.append(self._scan(ms))
        for frame in frames + self._odometry(ms, due):
            self.send(frame)

    def _odometry(self, ms, due):
        east, north, up, yaw = self.readings["pose"].tolist()
        forward, left, climb, turn = self.readings["velocity"].tolist()
        heading, (roll, nose_down) = math.pi / 2 - yaw, self.readings["tilt"].tolist()
        cos, sin, pitch, frames = math.cos(heading), math.sin(heading), -nose_down, []
        if 31 in due:
            level = math.cos(pitch)
            axis = -math.sin(pitch), math.sin(roll) * level, math.cos(roll) * level
            q, rates = quaternion(roll, pitch, heading), [-turn * each for each in axis]
            frames.append(self.speak("ATTITUDE_QUATERNION", ms=ms, q=q, rates=rates))
        if 32 in due:
            position = north, east, -up - GROUND_M
            velocity = cos * forward + sin * left, sin * forward - cos * left, -climb
            frames.append(
                self.speak("LOCAL_POSITION_NED", ms=ms, position=position, velocity=velocity)
            )
        return frames

    def _clockwise_m(self):
        """The simulator's ring begins behind and runs anticlockwise. This one begins ahead."""
        return np.roll(self.readings["scan"][::-1], 37)

    def _scan(self, ms):
        cm = (self._clockwise_m() * 100).round().clip(0, 1001).astype(int).tolist()
        ring = {"least": 10, "most": 1000, "fine_step": 5.0, "frame": 12}
        return self._lidar("OBSTACLE_DISTANCE", us=ms * 1000, cm=cm, **ring)

    def _distances(self, ms):
        sensors = []  # id, facing, reach in cm, and range
        if self.firmware.type != 10:
            down_m, up_m = self.readings["vertical"].tolist()
            sensors += [(0, 25, 400, down_m), (1, 24, 400, up_m)]
        if self.ranges == "sectors":
            nearest_m = np.roll(self._clockwise_m(), 4).reshape(8, 9).min(axis=1).tolist()
            sensors += [(10 + i, i, 1000, range_m) for i, range_m in enumerate(nearest_m)]
        return [
            self.speak(
                "DISTANCE_SENSOR",
                ms=ms,
                least=2,
                most=most,
                cm=centimetres(m, most),
                id=i,
                facing=to,
            )
            for i, to, most, m in sensors
        ]


def armed(name, settings=(), **options):
    """As if from the transmitter."""
    made = Peer(name, settings, **options)
    made.firmware.armed = True
    return made


def peer(kind):
    return armed(kind, PLAIN)
