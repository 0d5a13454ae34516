"""The documented rules of PX4, ArduCopter and Rover. This is no firmware, and shares nothing with
the code under test. Times are seconds since boot; a heading is clockwise from north."""

import math
import struct

ACCEPTED, TRY_LATER, DENIED, UNSUPPORTED, FAILED = range(5)
ON_GROUND, IN_AIR, TAKING_OFF, LANDING = 1, 2, 3, 4
VX, VY, VZ, ACCELERATION, YAW, YAW_RATE = 8, 16, 32, 448, 1024, 2048
HOVER = (0.0, 0.0, 0.0, 0.0)  # north, east, down, clockwise


class Firmware:
    """`breaches` lists what a real one would have ignored or misread."""

    streams = frozenset({0, 31, 32, 132, 245})
    usual_rates_hz = ((0, 1),)

    def __init__(self, **parameters):
        self.parameters = {k: v for k, v in (self.usual | parameters).items() if v is not None}
        self.mode, self.armed, self.landed, self.armable = self.pilots_mode, False, True, True
        self.rates_hz, self.breaches, self.texts = dict(self.usual_rates_hz), [], []
        self.now_s, self.heading, self.height_m = 0.0, 0.0, 0.0
        self._wanted, self._wanted_s, self._idle_s, self._touching_s = HOVER, -math.inf, 0.0, 0.0

    def value_of(self, name):
        value = self.parameters[name]
        return struct.pack("<f", value), 9 if isinstance(value, float) else 6

    def command(self, number, p):
        if number == 511 and p[0] in self.streams:
            self.rates_hz[int(p[0])] = 1e6 / p[1]
            return ACCEPTED
        if number == 176 and p[0] == 1:
            return self.set_mode(p)
        if number == 400:
            assert p[:2] == (1, 0), "it may only arm, and never by force"
            self.armed |= self.armable and self.mode != self.land_mode
            self.texts += ["PreArm: Compass not calibrated"] * (not self.armable)
            return ACCEPTED if self.armed else FAILED
        return DENIED if number == 511 else UNSUPPORTED

    def step(self, now_s, heading, height_m):
        """Gives forward, right, down and clockwise, for the airframe."""
        self.now_s, self.heading, self.height_m = now_s, heading, height_m
        north, east, down, turn = self.fly() if self.armed else HOVER
        self.landed &= not (down < 0 and self.armed)
        if height_m > 0.03 or down <= 0:
            self._touching_s = now_s
        self.landed |= now_s - self._touching_s > 0.5
        if not (self.armed and self.landed):
            self._idle_s = now_s
        patience_s = self.disarm_after_landing_s if self.mode == self.land_mode else self.disarm_s
        self.armed &= now_s - self._idle_s <= patience_s
        cos, sin = math.cos(heading), math.sin(heading)
        moving = cos * north + sin * east, cos * east - sin * north, down, turn
        return HOVER if self.landed else moving

    @property
    def landed_state(self):
        return ON_GROUND if self.landed else LANDING if self.mode == self.land_mode else IN_AIR

    def accept(self, setpoint):
        """A body's frame is turned by the heading when the setpoint comes, and not again."""
        x, y, down = setpoint.velocity
        turned = self.heading if setpoint.frame in (8, 9) else 0.0
        cos, sin = math.cos(turned), math.sin(turned)
        turn = 0.0 if setpoint.mask & YAW_RATE else setpoint.yaw_rate
        self._wanted, self._wanted_s = (
            (cos * x - sin * y, sin * x + cos * y, down, turn),
            self.now_s,
        )

    def is_sound(self, setpoint, frames, needed):
        ignored = 7 | ACCELERATION | YAW
        sound = setpoint.frame in frames and setpoint.mask & (needed | ignored | 512) == ignored
        sound &= all(abs(value) < 1000 for value in (*setpoint.velocity, setpoint.yaw_rate))
        self.breaches += [setpoint] * (not sound)
        return sound


class Px4(Firmware):
    autopilot, type = 12, 2
    pilots_mode, our_mode, land_mode = 3 << 16, 393216, 4 << 16 | 6 << 24
    disarm_after_landing_s = 2.0
    usual = dict(COM_OF_LOSS_T=1.0, COM_OBL_RC_ACT=0, COM_RC_OVERRIDE=3, COM_DISARM_PRFLT=30.0)  # noqa: C408, RUF012
    _streaming_s = math.inf

    @property
    def disarm_s(self):
        return self.parameters["COM_DISARM_PRFLT"]

    def value_of(self, name):
        value = self.parameters[name]
        return (struct.pack("<i", value), 6) if isinstance(value, int) else super().value_of(name)

    def set_mode(self, p):
        mode = int(p[1]) << 16 | int(p[2]) << 24
        if mode not in (self.our_mode, self.land_mode):
            return DENIED
        flowing = self.now_s - self._wanted_s < 0.5 and self.now_s - self._streaming_s >= 1
        if mode == self.our_mode and not flowing:
            return TRY_LATER
        self.mode = mode
        return ACCEPTED

    def setpoint(self, setpoint):
        if self.is_sound(setpoint, (1, 8), VX | VY | VZ):
            if self.now_s - self._wanted_s > 0.5:
                self._streaming_s = self.now_s
            self.accept(setpoint)

    def fly(self):
        lost = self.now_s - self._wanted_s > self.parameters.get("COM_OF_LOSS_T", 1)
        if self.mode == self.our_mode and lost:
            self.mode = self.pilots_mode
        if self.mode == self.land_mode:
            return 0.0, 0.0, 0.3, 0.0
        return self._wanted if self.mode == self.our_mode else HOVER


class ArduPilot(Firmware):
    autopilot = 3

    def set_mode(self, p):
        if p[1] not in (self.our_mode, self.land_mode):
            return FAILED
        if p[1] != self.mode:
            self.mode, self._wanted = int(p[1]), HOVER
        return ACCEPTED

    @property
    def guided(self):
        fresh = self.now_s - self._wanted_s <= self.parameters.get("GUID_TIMEOUT", 3)
        return self._wanted if fresh and self.mode == self.our_mode else HOVER


class Copter(ArduPilot):
    type, pilots_mode, our_mode, land_mode = 2, 5, 4, 9
    disarm_after_landing_s = 0.0
    usual = dict(GUID_TIMEOUT=1.0, FS_GCS_ENABLE=0, DISARM_DELAY=30)  # noqa: C408, RUF012
    _take_off_m, _spooled_s = None, 0.0

    @property
    def disarm_s(self):
        return self.parameters["DISARM_DELAY"]

    @property
    def landed_state(self):
        climbing = self._take_off_m and not self.landed and self.height_m < 0.9 * self._take_off_m
        return TAKING_OFF if climbing else super().landed_state

    def command(self, number, p):
        if number != 22:
            return super().command(number, p)
        if not (self.armed and self.landed and self.mode == self.our_mode and p[6] > self.height_m):
            return FAILED
        self._take_off_m, self._spooled_s = p[6], self.now_s + 0.5
        return ACCEPTED

    def setpoint(self, setpoint):
        if self.is_sound(setpoint, (1, 7, 8, 9), VX | VY | VZ) and self.mode == self.our_mode:
            self._take_off_m = None
            self.accept(setpoint)

    def fly(self):
        if self.mode == self.land_mode:
            return 0.0, 0.0, 0.5, 0.0
        if self.mode == self.our_mode and self._take_off_m and self.now_s > self._spooled_s:
            return 0.0, 0.0, max(2 * (self.height_m - self._take_off_m), -0.7), 0.0
        return HOVER if self.landed else self.guided  # no velocity gets it off the ground


class Rover(ArduPilot):
    type, pilots_mode, our_mode, land_mode = 10, 4, 15, None
    usual = dict(GUID_TIMEOUT=1.0, FS_GCS_ENABLE=0)  # noqa: C408, RUF012

    def setpoint(self, setpoint):
        sound = self.is_sound(setpoint, (1, 7, 8, 9), VX | VY | YAW_RATE)
        if sound and self.mode == self.our_mode:
            x, y, _ = setpoint.velocity
            speed = -math.hypot(x, y) if x < 0 else math.hypot(x, y)  # in any frame
            self._wanted, self._wanted_s = (speed, 0.0, 0.0, setpoint.yaw_rate), self.now_s

    def step(self, now_s, heading, height_m):
        self.now_s = now_s
        return self.guided if self.armed else HOVER


FIRMWARES = {"px4": Px4, "ardupilot": Copter, "ardupilot-rover": Rover}
