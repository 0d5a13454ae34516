"""What PX4 and ArduPilot do alike. This is no firmware, and shares nothing with the link under
test. Times are seconds since boot."""

import cmath
import math
import random
import struct

from support.peers import autopilot_telemetry as telemetry
from support.peers.autopilot_estimator import Estimator
from support.peers.autopilot_motion import GRAVITY_MPS2, TICK_S, Target, limited
from support.peers.autopilot_rates import RateLoops, is_sound
from support.peers.autopilot_wire import MESSAGES, NAMES

ACCEPTED, TRY_LATER, DENIED, UNSUPPORTED, FAILED, IN_PROGRESS = range(6)
TAKE_OFF, SET_MODE, ARM, RUN_CHECKS, SET_INTERVAL, REQUEST = 22, 176, 400, 401, 511, 512
FLIGHT_COMMANDS, DIGICAM = {TAKE_OFF, SET_MODE, ARM, RUN_CHECKS, SET_INTERVAL, REQUEST}, 203
ON_GROUND, IN_AIR, TAKING_OFF, LANDING = 1, 2, 3, 4
CRITICAL, WARNING, NOTICE, INFO = 2, 4, 5, 6
POSITION, VELOCITY, ACCELERATION, FORCE, YAW, YAW_RATE = 7, 56, 448, 512, 1024, 2048
LOCAL, LOCAL_OFFSET, BODY, BODY_OFFSET = 1, 7, 8, 9
SIMULATED_UID = 5283920058631409231 + 6  # PX4's, which counts up with the system's id
GROUND_STATION, REAL32, INT32 = 6, 9, 6


class Firmware:
    """Tests may set these:

    mode         as by the transmitter's switch
    armed        as from the transmitter, with no checks
    armable      if false, the compass fails the checks for arming
    transmitter  whether one is heard. Losing it while armed is a failsafe
    stick_climb  what the pilot asks for in the pilot's mode, in m/s
    battery      the share that is left. It does not drain by itself
    parameters   by name
    streams      the ids of the messages that it has, and `rates_hz` of those that it sends

    `breaches` lists what a real one would have ignored or misread. `photos` counts those taken.
    """

    def __init__(self, airframe, sensors, origin, uptime_s, *, simulated, **parameters):
        self.parameters = {k: v for k, v in (self.stock | parameters).items() if v is not None}
        self.airframe, self.sensors, self.now_s = airframe, sensors, uptime_s
        self.estimator = Estimator(airframe, self.habits, *origin)
        self.uid = SIMULATED_UID if simulated else 7
        self.reports = telemetry.SHARED | self.own_reports(simulated)
        self.streams = {MESSAGES[kind][0] for kind in self.reports} | self.unreported | {132}
        self.rates_hz, self._due_s = dict(self.usual_rates_hz), {}
        self.armed, self.armable, self.transmitter, self.battery = False, True, True, 1.0
        self.landed, self.stick_climb, self.breaches, self.outbox = True, 0.0, [], []
        self.home, self.home_height = self.estimator.reported
        self.armed_s, self.ground_station_s = None, -math.inf
        self.wanted, self.wanted_s = Target(), -math.inf
        self.photos = 0
        self._transmitter_s, self._random = None, random.Random(0)

    @property
    def ms(self):
        return round(self.now_s * 1000)

    @property
    def without_transmitter_s(self):
        """For how long one has been missed that was there at some time since arming."""
        return 0.0 if self._transmitter_s is None else self.now_s - self._transmitter_s

    def noise(self, spread):
        return self._random.gauss(0, spread)

    def send(self, kind, **fields):
        self.outbox.append((kind, fields))

    def send_text(self, severity, text, number):
        for chunk, at in enumerate(range(0, len(text), 50)):
            piece = text[at : at + 50].encode()
            self.send("STATUSTEXT", severity=severity, text=piece, id=number, chunk=chunk)

    def step(self):
        self.now_s += TICK_S
        if self.armed and self.armed_s is None:
            self.armed_s, (self.home, self.home_height) = self.now_s, self.estimator.reported
        if not self.armed:
            self.armed_s = self._transmitter_s = None
        elif self.transmitter:
            self._transmitter_s = self.now_s
        self.estimator.step()
        self.watch()
        self.move()

    def stream(self):
        for number, rate_hz in self.rates_hz.items():
            due_s = self._due_s.get(number, 0.0)
            if rate_hz and due_s < self.now_s + 1e-6 and self.report(number):
                late = self.now_s - due_s >= TICK_S
                self._due_s[number] = (self.now_s if late else due_s) + 1 / rate_hz

    def report(self, number):
        """Sends that message, if it has anything to say in it."""
        if number not in self.streams:
            return False
        if number == 132:
            for fields in self.sensors.read(px4=self.autopilot == 12):
                self.send("DISTANCE_SENSOR", ms=self.ms, **fields)
            return True
        kind = NAMES.get(number)
        fields = self.reports[kind](self) if kind in self.reports else None
        if fields:
            self.outbox.append((kind, fields))
        return bool(fields)

    def receive(self, message):
        """Anything but a command."""
        name = getattr(message, "name", b"").rstrip(b"\0").decode()
        if message.kind == "HEARTBEAT" and message.type == GROUND_STATION:
            self.ground_station_s = self.now_s
        elif message.kind == "SETPOINT":
            self.setpoint(message)
        elif message.kind == "SET_ATTITUDE_TARGET" and is_sound(message):
            self.attitude_target(message)
        elif message.kind == "SET_ATTITUDE_TARGET":
            self.breaches.append(message)
        elif message.kind == "SET_MODE":
            self.set_mode((message.base_mode, *self.mode_parts(message.mode)))
        elif message.kind == "PARAM_REQUEST_LIST":
            for each in self.parameters:
                self._send_parameter(each)
        elif message.kind in ("PARAM_REQUEST_READ", "PARAM_SET"):
            self._answer_parameter(name, message)

    def command(self, number, p):
        """Gives the result, or None for no answer. A repeat is obeyed like a new command."""
        if number == DIGICAM:
            return self.control_camera(shoots=p[4] == 1)
        if number == SET_INTERVAL:
            return self.set_interval(int(p[0]), p[1])
        if number == REQUEST:
            return self.request(int(p[0]))
        if number == SET_MODE:
            return self.set_mode(p)
        if number == RUN_CHECKS:
            return self.run_checks()
        if number != ARM:
            return UNSUPPORTED
        if p[1]:
            self.breaches.append("it was armed or disarmed by force")
        return self.arm() if p[0] else self.disarm()

    def set_rate(self, number, interval_us):
        usual_hz = self.usual_rates_hz.get(number, 0)
        self.rates_hz[number] = max(1e6 / interval_us, 0) if interval_us else usual_hz
        self._due_s.pop(number, None)
        return ACCEPTED

    def wire_value(self, value):
        return struct.pack("<f", value)

    def lacks_parameter(self, message):
        """Most say nothing."""

    def level_velocity(self, setpoint):
        """A body's frame is turned by the heading when the setpoint comes, and not again."""
        turned = self.estimator.heading if setpoint.frame in (BODY, BODY_OFFSET) else 0.0
        return complex(*setpoint.velocity[:2]) * cmath.rect(1, turned)

    def _answer_parameter(self, name, message):
        if name not in self.parameters:
            self.lacks_parameter(message)
            return
        if message.kind == "PARAM_SET":
            whole = isinstance(self.parameters[name], int)
            value = struct.unpack("<i" if whole and self.autopilot == 12 else "<f", message.value)
            self.parameters[name] = type(self.parameters[name])(*value)
        self._send_parameter(name)

    def _send_parameter(self, name):
        value = type(self.stock.get(name, self.parameters[name]))(self.parameters[name])
        kind = REAL32 if isinstance(value, float) else INT32
        fields = {"name": name.encode(), "count": len(self.parameters), "index": 65535}
        self.send("PARAM_VALUE", value=self.wire_value(value), type=kind, **fields)


class Drone:
    """What the two multirotors share, beside their firmware: holding, going home and touching down.

    `held` is where the present mode keeps it. `rates` is the last attitude target, and tests may
    set `handling`, as if the load had changed.
    """

    held, homing, _touching_s = Target(), None, 0.0
    rates = _rate_loops = None

    @property
    def lifting_throttle(self):
        """The upward part of the throttle, while its own loops fly it."""
        return self.handling.hover * (1 + self.airframe.lift / GRAVITY_MPS2)

    def follow_rates(self, *, boosts=False):
        """With a boost it raises the throttle by what the tilt takes from it."""
        loops = self._rate_loops = self._rate_loops or RateLoops(self.handling, self.airframe)
        boost = 1 / max(loops.uprightness, 0.1) if boosts else 1
        loops.step(self.handling, self.rates.rates, min(boost * self.rates.thrust, 1))

    def leave_rates(self, loops):
        """Its own loops begin anew, from the present tilt."""
        if self._rate_loops:
            self._rate_loops = None
            self._loops = loops(self.parameters, self.estimator, self.airframe.push)

    def hold_here(self, coasting_s):
        estimator = self.estimator
        position = estimator.position + coasting_s * estimator.velocity
        self.held, self.homing = Target(position=position, height=estimator.height), None

    def piloted(self):
        if self.stick_climb:
            self.held = self.held._replace(height=self.estimator.height)
            return self.held._replace(height=None, climb=self.stick_climb)
        return self.held

    def go_home(self, height_m, sink_mps):
        """It climbs to that height, flies home over whatever is in the way, and lands."""
        estimator, home = self.estimator, self.home - self.estimator.shift
        if self.homing is None:
            self.homing = max(self.home_height + height_m, estimator.height)
        if abs(home - estimator.position) < 0.5:
            self.held = Target(position=home)
            return self.held._replace(climb=-sink_mps)
        if estimator.height < self.homing - 1:
            return self.held._replace(height=self.homing)
        ahead = limited(home - estimator.position, 3.0)
        self.held = Target(position=estimator.position + ahead, height=self.homing)
        return self.held

    def fly(self, push, lift, turn, patience_s):
        """It has landed once it has pressed on the ground for `patience_s`."""
        self.airframe.fly(push * cmath.rect(1, -self.estimator.heading_error), lift, turn)
        pressing = self.airframe.height == 0 and lift < -0.5
        self._touching_s = self._touching_s + TICK_S if pressing else 0.0
        self.landed |= self._touching_s > patience_s
