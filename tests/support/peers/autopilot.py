"""A test autopilot: a firmware's behaviour round a drone or a rover, at the end of a link.

It follows the real firmware, and tests/unit/vehicles/test_mavlink_logs.py holds it to logs of that.
"""

import cmath
import math
import random

import numpy as np

from support.peers.autopilot_firmware import FLIGHT_COMMANDS, REQUEST, SET_INTERVAL, TAKE_OFF
from support.peers.autopilot_links import Udp
from support.peers.autopilot_motion import TICK_S, Airframe
from support.peers.autopilot_rangers import Sensors
from support.peers.autopilot_rules import ADVISED, FIRMWARES, UNDER_RATES
from support.peers.autopilot_telemetry import tilt
from support.peers.autopilot_wire import Speaker, parse
from support.peers.autopilot_world import Surroundings
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario

SYSTEM, LIDAR, LIDAR_M = 7, 196, 10.0
GROUND_M = 3.2  # above the estimator's origin, as after a barometer has drifted
PLAIN = {"sim.world": "empty", "policy": "straight", "planner.proposer": "none"}


def asks_for_motion(setpoint):
    """By a velocity or a turn rate. A position alone is a hold."""
    rates = zip((3, 4, 5, 11), (*setpoint.velocity, setpoint.yaw_rate), strict=True)
    return any(abs(rate) > 0 for bit, rate in rates if not setpoint.mask >> bit & 1)


class Peer:
    """Its parameters are the firmware's stock, but for those `given`, where None removes one.

    ranges      `lidar` for OBSTACLE_DISTANCE, `sectors` for ArduPilot's proximity sensor, or None
    rangers     which of `down` and `up` a drone has; `peer.rangers` has each one's knobs
    open_field  there is nothing round it, not even the arena's walls
    drag        per second. PX4's simulator has 1, which is a lot; 0.15 is like a real drone
    simulated   it can send the true position, as SIM_STATE or HIL_STATE_QUATERNION
    firmware    another class than the scenario's, such as `OldPx4`

    These can be set at any time, as can those of `firmware`, `estimator` and `proximity`:

    loss, cut       the link loses that share each way, or all; and the next `acks_to_lose`
    wind            the air's velocity, east and north
    ground_station  one is on the link, and both ends hear its heartbeat
    payloads        by component, a function that answers its commands in the firmware's stead
    mavproxy        it is between the two, and sets ArduPilot's streams to 4 Hz every 15 s

    It keeps the `setpoints`, `attitude_targets`, `heartbeats`, `requests` for messages and other
    `commands` that came.
    """

    def __init__(
        self,
        name,
        settings=(),
        *,
        link=None,
        seed=0,
        key=None,
        ranges="lidar",
        rangers=("down", "up"),
        open_field=False,
        drag=None,
        simulated=False,
        firmware=None,
        **given,
    ):
        self.link, self._kind = link or Udp(), firmware or (FIRMWARES | UNDER_RATES)[name]
        settings = {"vehicle.url": self.link.url, "mission.model": None, **dict(settings)}
        self.scenario = load_scenario(name, settings)
        domain, sim = build_domain(self.scenario).settings, self.scenario.settings.sim
        self.simulator = Surroundings(domain, sim, seed, open_field)
        east, north, yaw = self.simulator.start
        self.airframe = Airframe(complex(north, east), math.pi / 2 - yaw)
        self.airframe.drag = self._kind.drag if drag is None else drag
        sectors = ranges == "sectors"
        self._sensors = Sensors(self.simulator, rangers if domain.body == "uav" else (), sectors)
        self.rangers, self.proximity = self._sensors.rangers, self._sensors.proximity
        self._options = {"simulated": simulated} | ({"PRX1_TYPE": 16} if sectors else {}) | given
        self.ranges, self._key, self.random = ranges, key, random.Random(seed)
        self.heard, self.setpoints, self.attitude_targets, self.heartbeats = [], [], [], []
        self.commands, self.requests, self._breaches = [], [], []
        self.loss, self.cut, self.acks_to_lose, self.wind = 0.0, False, 0, (0.0, 0.0)
        self.ground_station = self.mavproxy = False
        self.payloads = {}
        self._due_ns, self._ticks, self._proxied_ticks = None, 0, 0
        self._station = Speaker(255, 190, key)
        self._boot((0j, -GROUND_M), uptime_s=100)

    @property
    def place(self):
        """The true one: east, north and up."""
        airframe = self.airframe
        return [airframe.position.imag, airframe.position.real, airframe.height]

    @property
    def speed_mps(self):
        return math.hypot(abs(self.airframe.velocity), self.airframe.climb)

    @property
    def closest_m(self):
        return self.simulator.closest_m

    @property
    def crashed(self):
        return self.closest_m == 0 or self.airframe.hit_the_ground

    @property
    def estimator(self):
        return self.firmware.estimator

    @property
    def readings(self):
        """The truth, as one of twinpilot's simulators would give it."""
        airframe, (roll, pitch) = self.airframe, tilt(self.airframe)
        velocity = airframe.velocity * cmath.rect(1, -airframe.heading)
        return {
            "pose": np.array([*self.place, self._yaw]),
            "tilt": np.array([roll, -pitch]),
            "velocity": np.array([velocity.real, -velocity.imag, airframe.climb, -airframe.turn]),
            "scan": np.roll(self.simulator.ring_m(LIDAR_M)[::-1], 37),
            "scan_geometry": np.array([-math.pi, math.tau / 72, 0.0, LIDAR_M]),
            "vertical": np.array(self.simulator.vertical_m),
        }

    def slow_heartbeat(self):
        """ArduPilot's stays at 1 Hz, whatever is asked. PX4's always does."""
        grant = self.firmware.set_interval
        self.firmware.set_interval = lambda number, us: grant(number, us if number else 1e6)
        self.firmware.rates_hz[0] = 1

    def reboot(self, uptime_s=4):
        """It is disarmed, so a drone falls. Its origin is now where it is, and for a moment it has
        no position. The real moment is 4 s on PX4 and 40 s on ArduPilot."""
        self._boot((self.airframe.position, self.airframe.height), uptime_s)
        self.estimator.align()

    def advance(self, now_ns):
        for frame in self.link.read():
            if self._gets_through() and (message := parse(frame, self._key)):
                self._receive(message)
        self._due_ns = self._due_ns or now_ns
        while self._due_ns <= now_ns:
            self._due_ns += round(TICK_S * 1e9)
            self._tick()
        for kind, fields in self.firmware.outbox:
            self.send(self.speak(kind, **fields))
        self.firmware.outbox.clear()

    def take_over(self, climb_mps=0.0):
        """With the mode switch. The pilot then keeps it still, or climbs or sinks."""
        self.firmware.mode, self.firmware.stick_climb = self.firmware.pilots_mode, climb_mps

    def move_sticks(self):
        self.firmware.move_sticks()

    def hand_back(self):
        """The mode switch stays where it is."""
        self.firmware.stick_climb = 0.0

    def close(self):
        self.link.close()
        assert self._breaches == []

    def send(self, frame):
        if self._gets_through():
            self.link.write(frame)

    @property
    def _yaw(self):
        return math.remainder(math.pi / 2 - self.airframe.heading, math.tau)

    def _boot(self, origin, uptime_s):
        self.firmware = self._kind(self.airframe, self._sensors, origin, uptime_s, **self._options)
        self.firmware.breaches = self._breaches
        self.speak, self._lidar = (Speaker(SYSTEM, each, self._key) for each in (1, LIDAR))

    def _gets_through(self):
        return not self.cut and self.random.random() >= self.loss

    def _receive(self, message):
        self.speak.time = self._lidar.time = max(self.speak.time, self._lidar.time, message.time)
        target = getattr(message, "system", 0), getattr(message, "component", 0)
        if self._is_for_a_payload(message):
            self.commands.append(message)
            self.payloads[target[1]](message)
        elif target[0] not in (0, SYSTEM) or target[1] not in (0, 1):
            self._breaches.append(message)
        elif message.kind == "COMMAND_LONG":
            self._obey(message)
        elif message.kind == "COMMAND_INT":
            message.p = (*message.p, *message.place, message.z)
            self._obey(message)
        else:
            if message.kind == "HEARTBEAT":
                self.heartbeats.append(message)
            elif message.kind == "SETPOINT":
                self.setpoints.append(message)
                self.heard.append(asks_for_motion(message))
            elif message.kind == "SET_ATTITUDE_TARGET":
                self.attitude_targets.append(message)
                self.heard.append(True)
            self.firmware.receive(message)

    def _is_for_a_payload(self, message):
        if message.kind != "COMMAND_LONG" or message.command in FLIGHT_COMMANDS:
            return False
        return message.system == SYSTEM and message.component in self.payloads

    def _obey(self, message):
        result = self.firmware.command(message.command, message.p)
        asks_for_news = message.command in (SET_INTERVAL, REQUEST)
        (self.requests if asks_for_news else self.commands).append(message)
        if message.command == TAKE_OFF:
            self.heard.append(True)
        if result is None:
            return
        if self.acks_to_lose and not asks_for_news:
            self.acks_to_lose -= 1
            return
        system, component = message.sender
        ack = {"command": message.command, "result": result}
        self.firmware.send("COMMAND_ACK", system=system, component=component, **ack)

    def _tick(self):
        self.airframe.wind = complex(*reversed(self.wind))
        self.firmware.step()
        self.simulator.move(self.place, self._yaw, self._ticks * TICK_S)
        if self.ranges == "lidar" and self._ticks % 2 == 0:  # a component of its own
            self.send(self._scan())
        self._play_ground_stations()
        self.firmware.stream()
        self._ticks += 1

    def _play_ground_stations(self):
        if (self.ground_station or self.mavproxy) and self._ticks % 40 == 0:
            self.firmware.ground_station_s = self.firmware.now_s
            if self.ground_station:
                self.send(self._station("HEARTBEAT", type=6, autopilot=8, version=3))
        if self.mavproxy:
            if self._proxied_ticks % round(15 / TICK_S) == 0:
                asked = self._station("REQUEST_DATA_STREAM", rate_hz=4, start=1)
                self.firmware.receive(parse(asked))
            self._proxied_ticks += 1

    def _scan(self):
        cm = (self.simulator.ring_m(LIDAR_M) * 100).round().clip(0, 1001).astype(int).tolist()
        ring = {"least": 10, "most": 1000, "fine_step": 5.0, "frame": 12}
        return self._lidar("OBSTACLE_DISTANCE", us=self.firmware.ms * 1000, cm=cm, **ring)


def advised(name, settings=(), **options):
    """With the parameters that the doctor asks for."""
    return Peer(name, settings, **ADVISED[name] | options)


def armed(name, settings=(), **options):
    """With those parameters, and armed as if from the transmitter."""
    made = advised(name, settings, **options)
    made.firmware.armed = True
    return made


def peer(kind):
    return armed(kind, PLAIN)
