"""A PX4 multirotor, as its main branch of August 2026 was seen to behave."""

import math
import struct

from support.peers import autopilot_telemetry as telemetry
from support.peers.autopilot_estimator import EKF2
from support.peers.autopilot_firmware import (
    ACCEPTED,
    BODY,
    CRITICAL,
    DENIED,
    FAILED,
    FORCE,
    IN_AIR,
    INFO,
    LANDING,
    LOCAL,
    ON_GROUND,
    REQUEST,
    SET_INTERVAL,
    TRY_LATER,
    VELOCITY,
    Drone,
    Firmware,
)
from support.peers.autopilot_motion import GRAVITY_MPS2, TICK_S, Px4Loops, Target
from support.peers.autopilot_parameters import OLD_PX4, PX4
from support.peers.autopilot_rates import PX4_HANDLING

MANUAL, ALTITUDE, POSITION, ACRO, OFFBOARD, STABILIZED = (n << 16 for n in (1, 2, 3, 5, 6, 7))
TAKE_OFF, HOLD, MISSION, RETURN, LAND, DESCEND = (4 << 16 | n << 24 for n in (2, 3, 4, 5, 6, 20))
TERMINATION = 10 << 16
BLIND_MODES = {MANUAL, ALTITUDE, ACRO, STABILIZED}
PILOTED_MODES = BLIND_MODES | {POSITION}
# Each mode's bit in the masks of the checks for arming.
BITS = {MANUAL: 0, ALTITUDE: 1, POSITION: 2, MISSION: 3, HOLD: 4, RETURN: 5, ACRO: 10}
BITS |= {OFFBOARD: 14, STABILIZED: 15, TAKE_OFF: 17, LAND: 18}
EVERY_MODE, OFFBOARD_ONLY = 0xFFFFFFFF, 1 << BITS[OFFBOARD]
STANDARD_MODES = {POSITION: 1, ALTITUDE: 4, RETURN: 5, MISSION: 6, LAND: 7, TAKE_OFF: 8}
WITHOUT_SETPOINTS = POSITION, ALTITUDE, STABILIZED, RETURN, LAND, HOLD, TERMINATION, TERMINATION
WITHOUT_TRANSMITTER = {1: HOLD, 2: RETURN, 3: LAND, 5: TERMINATION, 6: TERMINATION}
# The parameters that each command may use. It is denied if any other is set.
USED = {176: 3, 400: 2}


def event_id(name):
    """The autopilot's component, and 24 bits of the name's FNV-1a hash."""
    hashed = 0x811C9DC5
    for byte in name.encode():
        hashed = (hashed ^ byte) * 0x1000193 & 0xFFFFFFFF
    return 1 << 24 | hashed & 0xFFFFFF


class Px4(Drone, Firmware):
    """`mode` is the one in force, and `intended` the last that was chosen. They differ during a
    failsafe, and when that ends the intended mode comes back by itself."""

    autopilot, type, version, habits, stock, drag = 12, 2, 0x01120000, EKF2, PX4, 1.0
    handling = PX4_HANDLING
    pilots_mode, our_mode, hold_mode, land_mode = POSITION, OFFBOARD, HOLD, LAND
    gps_with_fix, gps_without_fix = (3, 10, 70, 110, 900), (0, 0, 10000, 10000, 100000)
    unreported = frozenset({36, 65, 74, 85, 87, 105, 111, 141, 231, 290, 291, 330})
    # Of an onboard link. ATTITUDE and GLOBAL_POSITION_INT are left out until asked for.
    usual_rates_hz = {0: 1, 1: 5, 24: 8, 31: 50, 32: 30, 132: 10, 147: 0.5, 230: 1}  # noqa: RUF012
    usual_rates_hz |= {242: 0.5, 245: 5, 331: 30, 436: 0.5}

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.intended = self._mode = self._after_disarming = POSITION
        self._loops, self._ramp_s, self._idle_s, self._has_flown = None, 0.0, 0.0, False
        self._status, self._status_s, self._status_is_new = None, 0.0, True
        self._events, self._sequence_s, self._texts, self._text_count = [], self.now_s, [], 0
        self._checks, self._checks_s = None, -math.inf
        self._alarm, self._alarm_s, self._overruled = None, 0.0, None
        self._is_sent_rates = self._runs_on_rates = False
        self._throttle = {}

    @property
    def mode(self):
        return self._mode

    @mode.setter
    def mode(self, mode):
        self.intended, self._overruled = mode, self._alarm
        if mode not in (LAND, RETURN, TAKE_OFF):
            self._after_disarming = mode
        self._settle_mode()

    def move_sticks(self):
        """The pilot stirs the sticks, without touching the mode switch."""
        if self.armed and self.mode not in PILOTED_MODES and self._sticks_count():
            self.mode = POSITION
            self._tell("commander_rc_override", 0x66, text="Pilot took over using sticks")

    # What it is asked

    def command(self, number, p):
        if any(each and not math.isnan(each) for each in p[USED.get(number, 7) :]):
            return DENIED
        if number not in (REQUEST, SET_INTERVAL):  # which never reach its commander
            self._status = None
        return super().command(number, p)

    def control_camera(self, shoots):
        """Only the trigger's driver answers, and that is not started while TRIG_MODE is 0."""
        if not self.parameters["TRIG_MODE"]:
            return None
        if shoots:
            self.send("CAMERA_TRIGGER", us=self.ms * 1000, sequence=self.photos)
            self.photos += 1
        return ACCEPTED

    def receive(self, message):
        if message.kind == "REQUEST_EVENT":
            self.outbox += [("EVENT", e) for e in self._events[message.first : message.last + 1]]
        super().receive(message)

    def set_interval(self, number, interval_us):
        return self.set_rate(number, interval_us) if number in self.streams - {0} else FAILED

    def request(self, number):
        return ACCEPTED if self.report(number) else DENIED

    def mode_parts(self, mode):
        return mode >> 16 & 255, mode >> 24

    def set_mode(self, p):
        """On the ground any mode is granted, and Land is always."""
        mode = int(p[1]) << 16 | int(p[2]) << 24
        if not int(p[0]) & 1 or mode not in BITS:
            self._tell("commander_unsupported_main_mode", 0x33, text="Unsupported main mode")
            return TRY_LATER
        if self.armed and mode != LAND and not self._can_run(mode):
            return TRY_LATER
        self.mode = mode
        return ACCEPTED

    def arm(self):
        """A denial gives no reason. That was told when the checks last changed."""
        if self.armed:
            return ACCEPTED
        if not self._can_arm():
            text = "Arming denied: Resolve system health failures first"
            self._tell("commander_arm_denied_resolve_failures", 0x62, text=text)
            return TRY_LATER
        self.armed = True
        self._tell("commander_armed_by", 0x66, b"\4", "Armed by external command")
        return ACCEPTED

    def disarm(self, reason=b"\4", by="external command"):
        if not self.landed:
            self._tell(
                "commander_disarm_denied_not_landed", 0x62, text="Disarming denied: not landed"
            )
            return TRY_LATER
        if self.armed:
            self.armed, self.mode = False, self._after_disarming
            self._tell("commander_disarmed_by", 0x66, reason, f"Disarmed by {by}")
        return ACCEPTED

    def run_checks(self):
        self._report_checks()
        return ACCEPTED

    def setpoint(self, setpoint):
        """Each field is ignored by its own bit or by a NaN, but north and east come in pairs."""
        fields = *setpoint.position, *setpoint.velocity, *setpoint.force, 0, setpoint.yaw
        x, y, z, vx, vy, vz, ax, ay, _, _, yaw, turn = (
            None if setpoint.mask >> bit & 1 or math.isnan(value) else value
            for bit, value in enumerate((*fields, setpoint.yaw_rate))
        )
        paired = all((a is None) == (b is None) for a, b in ((x, y), (vx, vy), (ax, ay)))
        whole = (x, vx) != (None, None) and (z, vz) != (None, None)
        turned = setpoint.frame == BODY and not setpoint.mask & VELOCITY and x is z is None
        if not (paired and whole and (setpoint.frame == LOCAL or turned)) or setpoint.mask & FORCE:
            self.breaches.append(setpoint)
            return
        self._is_sent_rates = False
        self.wanted_s, self.wanted = (
            self.now_s,
            Target(
                0j if vx is None else self.level_velocity(setpoint),
                -(vz or 0.0),
                turn or 0.0,
                None if x is None else complex(x, y) - self.estimator.shift,
                None if z is None else -z - self.estimator.rise,
                yaw,
                0j if ax is None else complex(ax, ay),
            ),
        )

    def attitude_target(self, target):
        self.rates, self.wanted_s, self._is_sent_rates = target, self.now_s, True

    def wire_value(self, value):
        """A whole number goes byte for byte in the float's place."""
        return struct.pack("<i" if isinstance(value, int) else "<f", value)

    def lacks_parameter(self, message):
        system, component = message.sender
        self.send("PARAM_ERROR", name=message.name, error=1, system=system, component=component)

    # What it does by itself

    def watch(self):
        self._watch_alarms()
        self._settle_mode()
        self._disarm_if_idle()
        status = self.mode, self.intended, self.armed
        if status != self._status or self.now_s >= self._status_s + 0.5:
            self._status, self._status_s, self._status_is_new = status, self.now_s, True
            # Only with a new status does it change between its controllers.
            self._runs_on_rates = self.armed and self.mode == OFFBOARD and self._is_sent_rates
        checks = self._failed_checks()
        if self._checks is None:
            self._checks = checks
        if checks != self._checks and self.now_s >= self._checks_s + 2:
            self._report_checks()
        self._send_texts()
        if self.now_s >= self._sequence_s + 3:
            self._sequence_s = self.now_s
            self.send("CURRENT_EVENT_SEQUENCE", sequence=(len(self._events) - 1) % 65536)

    def move(self):
        """A take-off waits for the motors, and then raises the limit on the climb from below zero.
        So it is said to be in the air well before it is."""
        if self._runs_on_rates:
            self.follow_rates()
            return
        self.leave_rates(Px4Loops)
        p, target = self.parameters, self._target()
        if not self.armed or self.mode == TERMINATION:
            self._loops, self.landed = None, self.airframe.height == 0
        elif self._loops is None and self._wants_to_rise(target):
            self._loops, self._ramp_s = Px4Loops(p, self.estimator), 0.0
        if self._loops is None:
            self.airframe.fly()
            return
        self._ramp_s += TICK_S
        least, ramp = -GRAVITY_MPS2 / p["MPC_Z_VEL_P_ACC"], self._ramp_s / p["MPC_TKO_RAMP_T"]
        most_climb = least + (p["MPC_Z_VEL_MAX_UP"] - least) * min(ramp, 1)
        self.landed = ramp < 0.28
        self.fly(*self._loops.step(target, most_climb), patience_s=2.0 if ramp > 1 else math.inf)
        if self.landed and ramp > 1:
            self._loops = None

    def _wants_to_rise(self, target):
        higher = target.height is not None and target.height > self.estimator.height + 0.01
        ready = self.now_s - self.armed_s >= self.parameters["COM_SPOOLUP_TIME"]
        return (
            ready and (higher or target.climb > 0) and self.mode in (OFFBOARD, TAKE_OFF, POSITION)
        )

    def _target(self):
        p, mode = self.parameters, self.mode
        if mode == OFFBOARD:
            return self.wanted
        if mode == LAND:
            crawling = self.airframe.height < 1
            return self.held._replace(
                height=None, climb=-p["MPC_LAND_CRWL" if crawling else "MPC_LAND_SPEED"]
            )
        if mode == DESCEND:
            return Target(None, -p["MPC_LAND_SPEED"])
        if mode == RETURN:
            away_m = abs(self.home - self.estimator.reported[0])
            return self.go_home(min(p["RTL_RETURN_ALT"], 1.7 * away_m), p["MPC_LAND_SPEED"])
        if mode == TAKE_OFF:
            return self.held._replace(height=self.home_height + 2.5)
        if mode in BLIND_MODES:
            return self.piloted()._replace(velocity=None)
        return self.piloted() if mode == POSITION else self.held

    def _settle_mode(self):
        mode = self._failsafe() if self.armed else self.intended
        if mode != self._mode:
            self._mode = mode
            self.hold_here(coasting_s=0.7)

    def _failsafe(self):
        p, mode = self.parameters, self.intended
        if mode == OFFBOARD and not self._can_run(OFFBOARD):
            mode = WITHOUT_SETPOINTS[p["COM_OBL_RC_ACT"]]
            if mode in PILOTED_MODES and not self.transmitter:
                mode = WITHOUT_TRANSMITTER.get(p["NAV_RCL_ACT"], HOLD)
        if self._alarm and self._alarm != self._overruled and mode != LAND:
            mode = HOLD if self.now_s - self._alarm_s < p["COM_FAIL_ACT_T"] else self._alarm
        if self.estimator.valid or mode in BLIND_MODES or mode == TERMINATION:
            return mode
        return ALTITUDE if mode == POSITION and self.transmitter else DESCEND

    def _watch_alarms(self):
        """A weak battery and a lost transmitter bring Hold for a while, and then their action."""
        p, alarm = self.parameters, None
        excused = self.intended == OFFBOARD and p["COM_RCL_EXCEPT"] & 4
        if self.without_transmitter_s > p["COM_RC_LOSS_T"] and not excused:
            alarm = WITHOUT_TRANSMITTER.get(p["NAV_RCL_ACT"])
        if self.armed and self.charge_state >= 3 and p["COM_LOW_BAT_ACT"]:
            returns = p["COM_LOW_BAT_ACT"] != 2 and self.charge_state == 3
            alarm = RETURN if returns else LAND
        if alarm and not self._alarm:
            self._alarm_s, self._overruled = self.now_s, None
        self._alarm = alarm

    def _disarm_if_idle(self):
        p = self.parameters
        self._has_flown = self.armed and (self._has_flown or not self.landed)
        self._idle_s = self._idle_s + TICK_S if self.armed and self.landed else 0.0
        if self._has_flown and 0 < p["COM_DISARM_LAND"] < self._idle_s:
            self.disarm(b"\6", "landing")
        elif 0 < p["COM_DISARM_PRFLT"] < self._idle_s - p["COM_SPOOLUP_TIME"]:
            self.disarm(b"\7", "auto preflight disarming")

    def _sticks_count(self):
        return self.parameters["MAN_OVERRIDE_SPD"] > 0

    # Its checks

    @property
    def _has_setpoints(self):
        return self.now_s - self.wanted_s < self.parameters["COM_OF_LOSS_T"]

    @property
    def _has_ground_station(self):
        return self.now_s - self.ground_station_s < 2.5

    def _can_run(self, mode):
        if mode in PILOTED_MODES and not self.transmitter:
            return False
        located = self.estimator.valid or mode in BLIND_MODES
        return located and mode != MISSION and (mode != OFFBOARD or self._has_setpoints)

    def _can_arm(self):
        lonely = self.parameters["NAV_DLL_ACT"] and not self._has_ground_station
        healthy = self.armable and self.charge_state < 3 and not lonely
        return healthy and self._can_run(self.mode) and self.mode not in (LAND, RETURN)

    def _failed_checks(self):
        """Each has its name, its levels, the modes that it concerns, and the part at fault."""
        blind, needed = not self.estimator.valid, self.parameters["NAV_DLL_ACT"]
        battery = {2: "low", 3: "critical", 4: "emergency"}.get(self.charge_state)
        checks = [
            (not self.armable, ("check_mag_not_calibrated", 0x33, EVERY_MODE, 27)),
            (blind, ("check_modes_offboard_no_local_velocity", 0x33, OFFBOARD_ONLY, 20)),
            (blind, ("check_modes_local_pos", 0x33, 0x7E00FC, 17)),
            (
                not (blind or self._has_setpoints),
                ("check_modes_offboard_signal_lost", 0x33, OFFBOARD_ONLY, 20),
            ),
            (True, ("check_modes_mission", 0x66, 1 << BITS[MISSION], 20)),
            (not self.transmitter, ("check_modes_manual_control", 0x44, EVERY_MODE, 7)),
            (battery, (f"check_battery_{battery}", 0x22, EVERY_MODE, 11)),
            (
                not self._has_ground_station,
                ("check_rc_dl_no_dllink", 0x33 if needed else 0x66, EVERY_MODE, 12),
            ),
        ]
        return [check for failed, check in checks if failed]

    def _report_checks(self):
        self._checks, self._checks_s = self._failed_checks(), self.now_s
        errors = sum({1 << part for _, levels, _, part in self._checks if levels < 0x44})
        runnable = sum(1 << bit for mode, bit in BITS.items() if self._can_run(mode))
        armable = runnable if self.armable and self.charge_state < 3 else 0
        summary = struct.pack("<B4I", 0, errors, 0, armable, runnable)
        self._tell("commander_arming_check_summary", 0x88, summary)
        for name, levels, modes, part in self._checks:
            self._tell(name, levels, struct.pack("<IB", modes, part))
        self._tell("commander_health_summary", 0x88)

    # What it tells

    def _tell(self, name, levels, arguments=b"", text=None):
        event = {"id": event_id(name), "ms": self.ms, "sequence": len(self._events)}
        self._events.append(event | {"levels": levels, "arguments": arguments})
        self.send("EVENT", **self._events[-1])
        if text:
            self._texts.append((self.now_s, INFO if levels & 15 == INFO else CRITICAL, text + "\t"))

    def _send_texts(self):
        """Only to a ground station, which on arriving gets those of the last five seconds."""
        while self._texts and self._has_ground_station:
            told_s, severity, text = self._texts.pop(0)
            if self.now_s - told_s < 5:
                self.send_text(severity, text, self._text_count)
                self._text_count += 1

    def heartbeat(self):
        flags = 17 if self.mode == OFFBOARD else 81 if self.mode in PILOTED_MODES else 29
        status = 3 if self._can_arm() else 0
        if self.armed:
            flags, status = flags | 128, 4 if self.mode == self.intended else 5
        kind = {"type": self.type, "autopilot": self.autopilot, "version": 3}
        return {"mode": self.shown(self.mode), "base_mode": flags, "status": status, **kind}

    def shown(self, mode):
        return mode

    @property
    def landed_state(self):
        return ON_GROUND if self.landed else LANDING if self.mode == LAND else IN_AIR

    @property
    def volts(self):
        return 4 * (3.6 + 0.45 * self.battery)

    @property
    def charge_state(self):
        levels = "BAT_LOW_THR", "BAT_CRIT_THR", "BAT_EMERGEN_THR"
        return 1 + sum(self.battery < self.parameters[name] for name in levels)

    @property
    def sensor_bits(self):
        """The GPS stays healthy without a fix."""
        receiver = self.transmitter << 16
        healthy = 0x120883F | receiver | self.estimator.valid << 14
        healthy |= (self.charge_state == 1) << 25 | self._can_arm() << 28
        return 0x200C02F | receiver, 0x201C02F, healthy

    def own_reports(self, simulated):
        reports = {
            "ESTIMATOR_STATUS": Px4._estimator_status,
            "ODOMETRY": Px4._odometry,
            "ATTITUDE_TARGET": Px4._own_target,
            "CURRENT_MODE": Px4._current_mode,
        }
        return reports | ({"HIL_STATE_QUATERNION": Px4._truth} if simulated else {})

    def _own_target(self):
        """Under rates it repeats the last one of its position controller, stamp and all."""
        if not self._runs_on_rates:
            roll, pitch = telemetry.tilt(self.airframe)
            throttle = self.lifting_throttle / math.cos(roll) / math.cos(pitch)
            self._throttle = {"ms": self.ms, "thrust": throttle}
        return self._throttle

    def _current_mode(self):
        """Only when the status is new: twice a second, and on a change."""
        if not self._status_is_new:
            return None
        self._status_is_new, standard = False, STANDARD_MODES.get(self.mode, 0)
        return {"mode": self.mode, "intended": self.intended, "standard": standard}

    def _estimator_status(self):
        estimator = self.estimator
        flags = 895 if estimator.valid else 869 if estimator.blind_s < 7.3 else 101
        flags |= self.landed << 7 | estimator.glitching << 10
        level = (math.nan,) * 2 if flags == 101 else (0.02, min(estimator.disagreement + 0.01, 2))
        within_m = 0.29 + 0.06 * estimator.blind_s + 0.03 * estimator.blind_s**2, 0.3
        ratios = *level, 0.01, 0.02, 0.01, math.nan
        return {"us": self.ms * 1000, "ratios": ratios, "within_m": within_m, "flags": flags}

    def _odometry(self):
        fields = telemetry.local_position(self) | telemetry.attitude_quaternion(self)
        kind = {"frame": LOCAL, "child_frame": LOCAL, "estimator": 8}
        return {
            "us": fields.pop("ms") * 1000,
            "resets": self.estimator.resets % 256,
            **kind,
        } | fields

    def _truth(self):
        angles, place, velocity = telemetry.truth(self)
        q, velocity = telemetry.quaternion(*angles), telemetry.in_cm(velocity)
        return {"us": self.ms * 1000, "q": q, "place": place, "velocity": velocity}


class OldPx4(Px4):
    """This earlier release was not flown. It has no CURRENT_MODE, PARAM_ERROR or Descend."""

    version, stock = 0x010E00FF, OLD_PX4

    def own_reports(self, simulated):
        reports = super().own_reports(simulated)
        del reports["CURRENT_MODE"]
        return reports

    def lacks_parameter(self, message):
        """It says nothing."""

    def shown(self, mode):
        return LAND if mode == DESCEND else mode

    def _sticks_count(self):
        return self.parameters["COM_RC_OVERRIDE"] & (2 if self.mode == OFFBOARD else 1)
