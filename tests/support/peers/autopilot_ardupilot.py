"""ArduCopter and Rover, as release 4.6.2 was seen to behave."""

import cmath
import math

from support.peers import autopilot_telemetry as telemetry
from support.peers.autopilot_estimator import EKF3
from support.peers.autopilot_firmware import (
    ACCELERATION,
    ACCEPTED,
    BODY,
    BODY_OFFSET,
    CRITICAL,
    DENIED,
    FAILED,
    FORCE,
    IN_AIR,
    INFO,
    LANDING,
    LOCAL,
    LOCAL_OFFSET,
    ON_GROUND,
    POSITION,
    TAKE_OFF,
    TAKING_OFF,
    VELOCITY,
    WARNING,
    YAW,
    YAW_RATE,
    Drone,
    Firmware,
)
from support.peers.autopilot_motion import (
    TICK_S,
    CopterLoops,
    RoverLoops,
    Target,
    approach,
    limited,
)
from support.peers.autopilot_parameters import COPTER, ROVER
from support.peers.autopilot_rates import COPTER_HANDLING

FRAMES = LOCAL, LOCAL_OFFSET, BODY, BODY_OFFSET
# The messages of each of REQUEST_DATA_STREAM's groups. ATTITUDE_QUATERNION is in none.
GROUPS = {2: (1, 24), 6: (32, 33), 10: (30, 178), 12: (132, 147, 193)}
PROXIMITY_BIT, RANGER_BIT, BATTERY_BIT = 1 << 26, 1 << 8, 1 << 25


class ArduPilot(Firmware):
    """It sends nothing unasked but its heartbeat, and that also on each change of mode."""

    autopilot, version, habits = 3, 0x040602FF, EKF3
    gps_with_fix, gps_without_fix = (6, 10, 121, 200, 300), (1, 3, 121, 200, 300)
    usual_rates_hz, unreported = {0: 1}, frozenset({36, 65, 74, 87})

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._mode, self._long_texts, self.charge_state = self.pilots_mode, 0, 1
        self._blind_s, self._weak_s, self._was_glitching = 0.0, 0.0, False

    @property
    def mode(self):
        return self._mode

    @mode.setter
    def mode(self, mode):
        if mode != self._mode:
            self._mode, self.wanted = mode, Target()
            self.enter_mode()
            self.send("HEARTBEAT", **self.heartbeat())

    def move_sticks(self):
        """Only the mode switch takes over."""

    def say(self, severity, text):
        self._long_texts += len(text) > 50
        self.send_text(severity, text, self._long_texts if len(text) > 50 else 0)

    # What it is asked

    def receive(self, message):
        if message.kind == "REQUEST_DATA_STREAM":
            self.set_group(message.stream, message.rate_hz * message.start)
        super().receive(message)

    def set_group(self, asked, rate_hz):
        """Group 0 is all of them."""
        for group, numbers in GROUPS.items():
            if asked in (0, group):
                self.rates_hz |= dict.fromkeys(numbers, rate_hz)

    def set_interval(self, number, interval_us):
        if number not in self.streams:
            self.say(INFO, f"No ap_message for mavlink id ({number})")
            return DENIED
        if 0 < interval_us // 1000 < 1250 // self.parameters["SCHED_LOOP_RATE"]:
            too_fast = f"Requested rate for message ID {number} too fast"
            self.say(INFO, f"{too_fast}. Increase SCHED_LOOP_RATE")
            return DENIED
        return self.set_rate(number, interval_us)

    def request(self, number):
        self.report(number)
        return ACCEPTED if number in self.streams else FAILED

    def mode_parts(self, mode):
        return mode, 0

    def set_mode(self, p):
        mode = int(p[1])
        if not int(p[0]) & 1:
            return DENIED
        if mode not in self.modes:
            self.say(WARNING, f"No such mode {mode}")
            return FAILED
        if refusal := self.refusal_of(mode):
            self.say(WARNING, refusal)
            return FAILED
        self.mode = mode
        return ACCEPTED

    def arm(self):
        if self.armed:
            return ACCEPTED
        if objection := self._objection():
            self.say(CRITICAL, f"Arm: {objection}")
            return FAILED
        self.armed = True
        self.say(INFO, self.arming_text)
        return ACCEPTED

    def disarm(self):
        if self.armed and self.landed:
            self.armed = False
            self.say(INFO, self.disarming_text)
        return FAILED if self.armed else ACCEPTED

    def control_camera(self, shoots):
        """It accepts the command even if it has no camera."""
        if shoots and self.parameters["CAM1_TYPE"]:
            self.photos += 1
            self.send("CAMERA_FEEDBACK", us=self.ms * 1000, index=self.photos)
        return ACCEPTED

    def run_checks(self):
        if objection := self._objection():
            self.say(CRITICAL, f"PreArm: {objection}")
        return ACCEPTED

    def _objection(self):
        if not self.armable:
            return "Compass not calibrated"
        if self.charge_state > 1:
            return "Battery 1 low voltage failsafe"
        if self.mode not in self.blind_modes and not self.estimator.valid:
            return "Need Position Estimate"
        return self.objection_to_mode()

    # What it does by itself

    def watch(self):
        self._watch_estimator()
        self._watch_battery()
        lost_now = (
            self.radio_timeout_s <= self.without_transmitter_s < self.radio_timeout_s + TICK_S
        )
        if lost_now and self.parameters["FS_THR_ENABLE"]:
            self.without_transmitter()

    def _watch_estimator(self):
        if self.estimator.glitching != self._was_glitching:
            self._was_glitching = self.estimator.glitching
            self.say(
                CRITICAL, "GPS Glitch or Compass error" if self._was_glitching else "Glitch cleared"
            )
        self._blind_s = 0.0 if self.estimator.valid else self._blind_s + TICK_S
        if self.armed and 0.85 <= self._blind_s < 0.85 + TICK_S:
            self.say(CRITICAL, "EKF variance")
            if self.mode not in self.blind_modes and self.parameters["FS_EKF_ACTION"]:
                self.without_position()

    def _watch_battery(self):
        """It goes by the voltage, whatever share is left."""
        p = self.parameters
        self._weak_s = self._weak_s + TICK_S if self.volts < p["BATT_LOW_VOLT"] else 0.0
        if self._weak_s > p["BATT_LOW_TIMER"] and self.charge_state == 1:
            self.charge_state = 2
            self.say(WARNING, f"Battery 1 is low {self.volts:.2f}V used 0 mAh")
            if self.armed and p["BATT_FS_LOW_ACT"]:
                self.with_low_battery(p["BATT_FS_LOW_ACT"])

    @property
    def is_stale(self):
        return self.now_s - self.wanted_s > self.parameters.get("GUID_TIMEOUT", 3)

    def avoiding(self, velocity, braking):
        """It slows for what its proximity sensor sees, and backs out of AVOID_MARGIN."""
        p, backing = self.parameters, 0j
        if not (self.sensors.proximity and p["AVOID_ENABLE"] & 2):
            return velocity
        for sector, range_m in enumerate(self.sensors.proximity.sectors_m()):
            way = cmath.rect(1, self.estimator.heading + sector * math.tau / 8)
            room_m = min(range_m, 100) - p["AVOID_MARGIN"]
            excess = (velocity / way).real - approach(max(room_m, 0), 1, braking)
            velocity -= way * max(excess, 0)
            backing += way * approach(min(room_m, 0), 1, 0.4 * braking)
        return velocity + limited(backing, p["AVOID_BACKUP_SPD"])

    # What it tells

    def heartbeat(self):
        failing = self.armed and (self._blind_s >= 0.85 or self.charge_state > 1)
        kind = {"type": self.type, "autopilot": self.autopilot, "version": 3}
        flags = self.base_mode | 8 * (self.mode not in self.blind_modes) | 128 * self.armed
        status = 5 if failing else 4 if self.is_active else 3
        return {"mode": self.mode, "base_mode": flags, "status": status, **kind}

    @property
    def volts(self):
        return 9.9 + 2.7 * self.battery

    @property
    def sensor_bits(self):
        """The GPS stays healthy without a fix, and Copter calls a missing proximity sensor so."""
        present, enabled, healthy = self.usual_sensor_bits
        proximity, added = self.sensors.proximity, RANGER_BIT * ("down" in self.sensors.rangers)
        if proximity:
            added |= self.proximity_bit
        healthy |= added
        if proximity and proximity.silent:
            healthy &= ~self.proximity_bit
        if self.charge_state > 1:
            healthy &= ~BATTERY_BIT
        return present | added, enabled | added, healthy

    def own_reports(self, simulated):
        reports = {"EKF_STATUS_REPORT": ArduPilot._estimator_status, "AHRS2": ArduPilot._spare}
        return reports | ({"SIM_STATE": ArduPilot._truth} if simulated else {})

    def _estimator_status(self):
        estimator = self.estimator
        flags = (831 if estimator.valid else self.blind_flags) | estimator.glitching << 15
        return {"ratios": (0.01, estimator.disagreement + 0.01, 0.01, 0.01, 0), "flags": flags}

    def _spare(self):
        return {"angles": (*telemetry.attitude(self)["angles"], 0)}

    def _truth(self):
        angles, (*place, mm), velocity = telemetry.truth(self)
        rough = {"rough_place": (*place, mm / 1000), "q": telemetry.quaternion(*angles)}
        return {"angles": angles, "place": place, "velocity": velocity, **rough}


class Copter(Drone, ArduPilot):
    type, stock, drag, base_mode, blind_flags, radio_timeout_s = 2, COPTER, 0.4, 81, 37, 1.0
    pilots_mode, our_mode, hold_mode, land_mode, return_mode = 5, 4, 17, 9, 6
    modes = {0: "STABILIZE", 2: "ALT_HOLD", 3: "AUTO", 4: "GUIDED", 5: "LOITER"}  # noqa: RUF012
    modes |= {6: "RTL", 9: "LAND", 16: "POSHOLD", 17: "BRAKE"}
    blind_modes, arming_text, disarming_text = (0, 2), "Arming motors", "Disarming motors"
    usual_sensor_bits, proximity_bit = (0x5271FC2F, 0x5261FC2F, 0x5671FC2F), PROXIMITY_BIT
    _loops, _take_off, _lifts_s, _idle_s, _sinks_s, _drifts = None, None, 0.0, 0.0, 0.0, False
    handling = COPTER_HANDLING

    def command(self, number, p):
        """A take-off begins no sooner than the motors are up, 2 s after arming."""
        if number != TAKE_OFF:
            return super().command(number, p)
        height = self.home_height + p[6] - self.estimator.rise
        ready = self.armed and self.landed and self.mode == self.our_mode
        if not (ready and height > self.estimator.height):
            return FAILED
        self._take_off = Target(height=height)
        self._lifts_s = max((self.armed_s or self.now_s) + 2.15, self.now_s) + 1.1
        return ACCEPTED

    def setpoint(self, setpoint):
        """One bit ignores all three of its kind. Any setpoint ends a take-off."""
        mask, estimator = setpoint.mask, self.estimator
        placed, moving = not mask & POSITION, not mask & VELOCITY
        used = [setpoint.position if placed else (), setpoint.velocity if moving else ()]
        sound = all(abs(value) < 1000 for values in used for value in values)
        partial = any(mask & kind not in (0, kind) for kind in (POSITION, VELOCITY))
        if not (used and sound and setpoint.frame in FRAMES) or partial or mask & FORCE:
            self.breaches.append(setpoint)
        elif self.mode == self.our_mode:
            target = Target(turn=0.0 if mask & YAW_RATE else setpoint.yaw_rate)
            turned = estimator.heading if setpoint.frame in (BODY, BODY_OFFSET) else 0.0
            if not mask & YAW:
                target = target._replace(heading=setpoint.yaw + turned)
            if moving:
                velocity, climb = self.level_velocity(setpoint), -setpoint.velocity[2]
                target = target._replace(velocity=velocity, climb=climb)
            if placed:
                target = self._placed(target, setpoint, turned)
            self.wanted, self.wanted_s, self._take_off, self.rates = target, self.now_s, None, None

    def attitude_target(self, target):
        """Without its option, it would take the thrust for a climb rate."""
        if not self.parameters["GUID_OPTIONS"] & 8:
            self.breaches.append(target)
        elif self.mode == self.our_mode:
            self.rates, self.wanted_s = target, self.now_s

    def own_reports(self, simulated):
        return super().own_reports(simulated) | {"ATTITUDE_TARGET": Copter._own_target}

    def _own_target(self):
        """Its throttle is that before the boost."""
        thrust = self.rates.thrust if self._rate_loops else self.lifting_throttle
        return {"ms": self.ms, "thrust": thrust}

    def _placed(self, target, setpoint, turned):
        estimator, (x, y, down) = self.estimator, setpoint.position
        local = setpoint.frame == LOCAL
        start = (
            (-estimator.shift, -estimator.rise) if local else (estimator.position, estimator.height)
        )
        position = start[0] + complex(x, y) * cmath.rect(1, turned)
        return target._replace(position=position, height=start[1] - down)

    def refusal_of(self, mode):
        blind = mode in self.blind_modes or mode == self.land_mode
        if self.armed and not (blind or self.estimator.valid):
            return f"Mode change to {self.modes[mode]} failed: requires position"
        return ""

    def objection_to_mode(self):
        if self.mode == 3:
            return "Mode requires mission"
        return f"{self.modes[self.mode]} mode not armable" if self.mode in (6, 9, 17) else ""

    def enter_mode(self):
        self._take_off, self._sinks_s, self._drifts = None, 0.0, not self.estimator.valid
        self.rates = None
        self.hold_here(coasting_s=1.5 if self.mode == self.hold_mode else 0.7)

    def without_position(self):
        self.say(CRITICAL, "EKF Failsafe: changed to LAND Mode")
        self._fail(self.land_mode)

    def with_low_battery(self, action):
        self.say(WARNING, "Battery Failsafe")
        self._fail(self.land_mode if action == 1 else self.return_mode)

    def without_transmitter(self):
        if not (self.mode == self.our_mode and self.parameters["FS_OPTIONS"] & 4):
            self.say(WARNING, "Radio Failsafe")
            self._fail(self.return_mode)

    def _fail(self, mode):
        """A failsafe's landing begins with a pause."""
        if self.landed:
            self.disarm()
        else:
            self.mode, self._sinks_s = mode, self.now_s + 4

    def move(self):
        """No velocity gets it off the ground."""
        if self.armed and self.rates and not self.is_stale:
            self.follow_rates(boosts=self.parameters["ATC_ANGLE_BOOST"])
            return
        self.leave_rates(CopterLoops)
        if self.armed and self.landed and self._take_off and self.now_s >= self._lifts_s:
            self.landed, self._loops = False, CopterLoops(self.parameters, self.estimator)
            self._loops.up.velocity = 0.25
        if self.armed and self._loops and not self.landed:
            self._idle_s = 0.0
            self.fly(*self._loops.step(self._target()), patience_s=1.5)
            return
        self.airframe.fly()
        self._loops, self.landed = None, self.airframe.height == 0
        self._idle_s = self._idle_s + TICK_S if self.armed and not self._take_off else 0.0
        if (
            0
            < (0.5 if self.mode == self.land_mode else self.parameters["DISARM_DELAY"])
            < self._idle_s
        ):
            self.disarm()

    def _target(self):
        sink_mps = self.parameters["LAND_SPEED"] / 100
        if self.mode == self.our_mode:
            return self._take_off or self._guided()
        if self.mode == self.land_mode:
            climb = -sink_mps if self.now_s >= self._sinks_s else 0.0
            return Target(None if self._drifts else 0j, climb)
        if self.mode == self.return_mode:
            return self.go_home(self.parameters["RTL_ALT"] / 100, sink_mps)
        if self.mode == self.hold_mode:  # Brake is slower than a stop in Guided
            return Target(0.64 * self._loops.level.velocity)
        velocity = None if self.mode in self.blind_modes else self.avoiding(0j, 2.5)
        return Target(velocity, self.stick_climb)

    def _guided(self):
        """A position moves on with its velocity, and is flown to with no avoidance.

        When rates stop, it only levels out and keeps its height.
        """
        if self.rates:
            return Target(None)
        if self.is_stale:
            self.wanted = self.wanted._replace(velocity=0j, climb=0.0, turn=0.0)
        wanted = self.wanted
        if wanted.position is None:
            braking = self.parameters["WPNAV_ACCEL"] / 100
            return wanted._replace(velocity=self.avoiding(wanted.velocity, braking))
        position = wanted.position + wanted.velocity * TICK_S
        self.wanted = wanted._replace(
            position=position, height=wanted.height + wanted.climb * TICK_S
        )
        return self.wanted

    @property
    def is_active(self):
        return not self.landed

    @property
    def landed_state(self):
        if self.landed:
            return ON_GROUND
        if self._take_off and self._loops.up.position < self._take_off.height - 0.03:
            return TAKING_OFF
        return LANDING if self.mode == self.land_mode else IN_AIR


class Rover(ArduPilot):
    """In any of the modes `setting_off` it drives away as soon as it is armed."""

    type, stock, drag, base_mode, blind_flags, radio_timeout_s = 10, ROVER, 0.0, 1, 39, 1.5
    pilots_mode, our_mode, hold_mode, land_mode, landed_state = 4, 15, 4, None, 0
    modes, setting_off = (0, 1, 3, 4, 5, 6, 8, 9, 10, 11, 12, 15), (6, 8, 9, 10, 11, 12)
    blind_modes, arming_text, disarming_text = (0, 4), "Throttle armed", "Throttle disarmed"
    usual_sensor_bits, proximity_bit = (0x1231DC2F, 0x1221DC2F, 0x1231DD2F), RANGER_BIT

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._loops = RoverLoops(self.parameters)

    def setpoint(self, setpoint):
        """With a turn rate, a velocity is a speed in any frame. A position would be a waypoint."""
        (x, y, _), ignored = setpoint.velocity, POSITION | ACCELERATION | YAW
        sound = setpoint.mask & (ignored | VELOCITY & ~32 | FORCE | YAW_RATE) == ignored
        if not (sound and setpoint.frame in FRAMES and math.isfinite(x + y + setpoint.yaw_rate)):
            self.breaches.append(setpoint)
        elif self.mode == self.our_mode:
            speed = min(math.hypot(x, y), self.parameters["WP_SPEED"])
            self.wanted = Target(-speed if x < 0 else speed, turn=setpoint.yaw_rate)
            self.wanted_s = self.now_s

    def refusal_of(self, mode):
        """It has no mission, no leader and no dock."""
        blind = self.armed and not (self.estimator.valid or mode in self.blind_modes)
        return "Flight mode change failed" if blind or mode in (6, 8, 10) else ""

    def objection_to_mode(self):
        return "Mode not armable" if self.mode in (11, 12) else ""

    def enter_mode(self):
        """It has nothing to prepare."""

    def without_position(self):
        self.say(CRITICAL, "EKF failsafe")
        self.mode = self.hold_mode

    def with_low_battery(self, action):
        self.mode = 11 if action == 1 else self.hold_mode

    def without_transmitter(self):
        self.mode = self.hold_mode

    def move(self):
        speed = turn = 0.0
        if self.armed and self.mode in self.setting_off:
            speed = self.parameters["WP_SPEED"]
        elif self.armed and self.mode == self.our_mode and not self.is_stale:
            nose = cmath.rect(1, self.estimator.heading)
            velocity = self.avoiding(self.wanted.velocity * nose, self.parameters["ATC_ACCEL_MAX"])
            speed, turn = (velocity / nose).real, self.wanted.turn
        self.airframe.roll(*self._loops.step(speed, turn))

    @property
    def is_active(self):
        return self.mode != self.hold_mode
