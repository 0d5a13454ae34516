"""Reads the autopilot's parameters, and holds them against what the gate's promise needs.

None is ever written.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2
from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.mavlink.codec import Codec
from twinpilot.vehicles.mavlink.firmware import ARDUCOPTER, Firmware
from twinpilot.vehicles.mavlink.throttle import ANGLE_BOOST
from twinpilot.vehicles.robot import BodySpec, RateLimits

PLAY = 1.05
TILTING_S = 0.15  # before a multirotor's braking begins
_THRUST_CURVE = "the motors' curve, which has to be right for thrust to follow the throttle"


class Requirement(NamedTuple):
    """Says what some parameters have to be. `is_met` takes the values of those in `names`.

    In `cure`, `{0}` is the first name as this firmware spells it. An unmet requirement fails the
    doctor, and a `vital` one also prevents engaging. Only some versions have a `rare` one's names.
    """

    names: tuple[str, ...]
    meaning: str
    is_met: Callable[..., bool] = lambda *values: True
    cure: str = ""
    vital: bool = False
    rare: bool = False


def requirements(firmware: Firmware, body: BodySpec, delay_s: float) -> list[Requirement]:
    if body.rates and firmware.is_px4:
        return [*_px4_rates(), *_px4_failsafes()]
    if body.rates:
        return [*_copter_rates(body, body.rates), *_ardupilot(), *_copter_failsafes()]
    if firmware.is_px4:
        return [*_px4_failsafes(), *_px4_limits(body, delay_s)]
    if firmware == ARDUCOPTER:
        return [*_ardupilot(), *_copter_failsafes(), *_copter_limits(body, delay_s)]
    return [*_ardupilot(), *_rover_limits(body)]


def stopping_m(speed_mps: float, delay_s: float, braking_mps2: float, response_s: float) -> float:
    """Return the way to a stop: a delay, full braking, and easing off with `response_s`."""
    easing_mps = min(speed_mps, braking_mps2 * response_s)
    braking_m = (speed_mps**2 - easing_mps**2) / (2 * braking_mps2)
    return speed_mps * delay_s + braking_m + easing_mps * response_s


def _stops_in_time(
    body: BodySpec, declared_s: float, delay_s: float, braking_mps2: float, gain: float
) -> bool:
    """Whether a velocity loop with this limit and gain stops within what the gate allows for."""
    if min(braking_mps2, gain) <= 0:
        return False
    allowed_m = stopping_m(body.max_speed_mps, declared_s, body.braking_mps2, body.response_s)
    return stopping_m(body.max_speed_mps, delay_s, braking_mps2, 1 / gain) <= PLAY * allowed_m


def _at_least(name: str, meaning: str, key: str, least: float) -> Requirement:
    """Require a parameter to be `least` or more in its own unit, or 0 for no limit."""
    return Requirement(
        (name,),
        meaning,
        lambda value: value == 0 or PLAY * value >= least,
        f"lower {key} to what {{0}} allows, or raise {{0}}",
        vital=True,
    )


def _braking_tilt_degrees(body: BodySpec) -> float:
    return math.degrees(math.atan(body.braking_mps2 / GRAVITY_MPS2))


def _disarm_delay(name: str) -> Requirement:
    return Requirement(
        (name,),
        "seconds from arming until it disarms by itself on the ground",
        lambda seconds: not 0 < seconds < 20,
        "set {0} to 30, which leaves time to engage and to give a goal",
    )


def _battery_failsafe(name: str, land: int) -> Requirement:
    return Requirement(
        (name,),
        "what it does on a low battery",
        lambda action: action != 0,
        f"set {{0}} to {land} (Land), or a drone that is left alone hovers until it falls",
    )


def _px4_failsafes() -> Iterator[Requirement]:
    lost = ("COM_OBL_RC_ACT",), "what it does when setpoints stop"
    yield Requirement(
        *lost,
        lambda action: action in (0, 3, 4, 5),
        "set {0} to 5 (Hold); with this value it drifts or falls",
        vital=True,
    )
    yield Requirement(
        *lost,
        lambda action: action in (4, 5),
        "set {0} to 5 (Hold); in Position it sinks with the throttle stick, and with no "
        "transmitter or in Return it flies home blind",
    )
    yield Requirement(
        ("COM_RC_OVERRIDE",),
        "the modes in which the sticks take over",
        lambda bits: bool(int(bits) & 2),
        "set {0} to 3, or in Offboard only the mode switch takes over",
        rare=True,
    )
    yield Requirement(
        ("MAN_OVERRIDE_SPD",),
        "how fast a stick has to move to take over",
        lambda speed: speed >= 0,
        "set {0} to 1, or only the mode switch takes over",
        rare=True,
    )
    yield _disarm_delay("COM_DISARM_PRFLT")
    yield _battery_failsafe("COM_LOW_BAT_ACT", land=2)


def _px4_limits(body: BodySpec, delay_s: float) -> Iterator[Requirement]:
    yield Requirement(
        ("MPC_XY_VEL_P_ACC",),
        "how hard it brakes for each m/s",
        lambda gain: _stops_in_time(body, delay_s, TILTING_S, GRAVITY_MPS2, gain),
        "with so low a {0} it stops later than declared; raise domain.response",
        vital=True,
    )
    yield Requirement(
        ("MPC_XY_P",),
        "how hard it holds a position",
        lambda gain: gain > 0,
        "set {0} to 0.95, or a stop holds no position",
        vital=True,
    )
    tilt_degrees = _braking_tilt_degrees(body)
    yield _at_least("MPC_TILTMAX_AIR", "its most tilt", "domain.braking", tilt_degrees)
    yield _at_least("MPC_ACC_HOR", "its braking in Hold", "domain.braking", body.braking_mps2)


def _px4_rates() -> Iterator[Requirement]:
    """PX4 limits neither the rates that it is sent, nor how fast they change."""
    yield Requirement(
        ("COM_OBL_RC_ACT",),
        "what it does when setpoints stop",
        lambda action: action == 5,
        "set {0} to 5 (Hold), which is the last resort under thrust and rates",
        vital=True,
    )
    yield Requirement(("THR_MDL_FAC",), _THRUST_CURVE)


def _ardupilot() -> Iterator[Requirement]:
    yield Requirement(
        ("AVOID_ENABLE", "PRX1_TYPE"),
        "whether it steers round what its proximity sensor sees",
        lambda bits, sensor: not (int(bits) & 2 and sensor),
        "set {0} to 0, or the autopilot backs away from obstacles behind the gate's back",
        vital=True,
    )
    yield Requirement(
        ("AVOID_ENABLE", "FENCE_ENABLE"),
        "whether it steers away from its own fence",
        lambda bits, fence: not (int(bits) & 1 and fence),
        "set {0} to 0, or near its fence the autopilot moves the vehicle behind the gate's back; "
        "the fence's own failsafe stays",
    )
    yield Requirement(
        ("FS_GCS_ENABLE",),
        "the failsafe for a lost ground station, which twinpilot does not count as",
    )


def _copter_failsafes() -> Iterator[Requirement]:
    yield _disarm_delay("DISARM_DELAY")
    yield _battery_failsafe("BATT_FS_LOW_ACT", land=1)
    yield Requirement(
        ("GUID_OPTIONS",),
        "whether it holds position in Guided",
        lambda bits: not int(bits) & (16 | 32),
        "clear bits 4 and 5 of {0}, or a stop drifts with the wind",
        vital=True,
    )


def _copter_limits(body: BodySpec, delay_s: float) -> Iterator[Requirement]:
    def stops_in_time(cm_per_s2: float, jerk_mps3: float) -> bool:
        """The braking takes its limit over the jerk to build up, and as long to ease off."""
        if min(cm_per_s2, jerk_mps3) <= 0:
            return False
        ramp_s = cm_per_s2 / 100 / jerk_mps3
        return _stops_in_time(body, delay_s, ramp_s / 2, cm_per_s2 / 100, 1 / ramp_s)

    yield Requirement(
        ("WPNAV_ACCEL", "PSC_JERK_XY"),
        "how hard it brakes, and how soon",
        stops_in_time,
        "with these it stops later than declared; set them back to 2.5 m/s² and 5 m/s³, or "
        "declare what `twinpilot doctor --from` measures",
        vital=True,
    )
    key, least = "domain.climb_acceleration", 100 * body.climb_mps2
    yield _at_least("WPNAV_ACCEL_Z", "how fast its climb changes", key, least)
    centidegrees = 100 * _braking_tilt_degrees(body)
    yield _at_least("ANGLE_MAX", "its most tilt", "domain.braking", centidegrees)


def _copter_rates(body: BodySpec, limits: RateLimits) -> Iterator[Requirement]:
    yield Requirement(
        ("GUID_OPTIONS",),
        "whether it takes thrust as thrust, and holds position in Guided",
        lambda bits: bool(int(bits) & 8),
        "set bit 3 of {0}, which adds 8, or it takes the thrust for a climb rate",
        vital=True,
    )
    yield Requirement(
        ("PILOT_THR_FILT",),
        "the filter on the throttle, in Hz",
        lambda cutoff_hz: cutoff_hz == 0,
        "set {0} to 0, or the thrust comes later than declared",
        vital=True,
    )
    yield Requirement((ANGLE_BOOST,), "whether it adds throttle in a tilt, which is allowed for")
    yield Requirement(("MOT_THST_EXPO",), _THRUST_CURVE)
    key, least = "domain.rates.max_rate", math.degrees(limits.tilt_rate)
    yield _at_least("ATC_RATE_R_MAX", "its fastest roll", key, least)
    yield _at_least("ATC_RATE_P_MAX", "its fastest pitch", key, least)
    key, least = "domain.rates.rate_acceleration", 100 * math.degrees(limits.tilt_acceleration)
    yield _at_least("ATC_ACCEL_R_MAX", "how fast its roll rate changes", key, least)
    yield _at_least("ATC_ACCEL_P_MAX", "how fast its pitch rate changes", key, least)
    key, least = "domain.max_turn_rate", math.degrees(body.max_turn_rate)
    yield _at_least("ATC_RATE_Y_MAX", "its fastest turn", key, least)


def _rover_limits(body: BodySpec) -> Iterator[Requirement]:
    yield Requirement(
        ("ATC_ACCEL_MAX", "ATC_DECEL_MAX"),
        "how hard it brakes",
        lambda both, braking: not 0 < PLAY * (braking or both) < body.braking_mps2,
        "lower domain.braking to what these allow, or raise ATC_DECEL_MAX",
        vital=True,
    )
    yield Requirement(
        ("ATC_BRAKE",),
        "whether it brakes with its motors",
        lambda brakes: brakes != 0,
        "set {0} to 1, or it only coasts to a stop",
    )
    if body.kind == "rover":
        key, least = "domain.turn_acceleration", math.degrees(body.turn_acceleration)
        yield _at_least("ATC_STR_ACC_MAX", "how fast its turn changes", key, least)
        key, least = "domain.max_turn_rate", math.degrees(body.max_turn_rate)
        yield _at_least("ATC_STR_RAT_MAX", "its fastest turn", key, least)


RETRY_S, MOST_TRIES = 0.3, 7
REFRESH_S, SLOW_TRIES = 5.0, 6  # which outlast a ground station's download of all parameters
AT_ONCE, BATCH_S = 4, 0.02  # an autopilot queues only a few requests
INT32 = 6
_UNREAD = "the autopilot's parameters are still being read"
# ArduPilot 4.7's names, each with the earlier one and the factor to that one's unit.
_RENAMED = {
    "WP_ACC": ("WPNAV_ACCEL", 100),
    "WP_ACC_Z": ("WPNAV_ACCEL_Z", 100),
    "PSC_NE_JERK": ("PSC_JERK_XY", 1),
    "ATC_ANGLE_MAX": ("ANGLE_MAX", 100),
    "ATC_ACC_R_MAX": ("ATC_ACCEL_R_MAX", 100),
    "ATC_ACC_P_MAX": ("ATC_ACCEL_P_MAX", 100),
}


class Parameters:
    """Reads parameters, and goes on asking, so that a value which someone changes is noticed.

    `values` are by the names and in the units of before ArduPilot 4.7.
    """

    def __init__(
        self, firmware: Firmware, names: Iterable[str], codec: Codec, target: tuple[int, int]
    ) -> None:
        self._is_px4, self._codec, self._target = firmware.is_px4, codec, target
        wanted = dict.fromkeys(names)
        self._meant = {name: (name, 1) for name in wanted}
        self._meant |= {new: old for new, old in _RENAMED.items() if old[0] in wanted}
        self.values: dict[str, float] = {}
        self.as_sent: dict[str, tuple[str, float]] = {}
        self._to_ask: list[str] = []
        self._rounds = self._due_ns = 0
        self.are_read = False

    def ask_again(self) -> None:
        self._rounds = self._due_ns = 0

    def on_value(self, message: Any) -> None:
        value = message.param_value
        if self._is_px4 and message.param_type == INT32:  # as bytes, in the float's place
            value = struct.unpack("<i", struct.pack("<f", value))[0]
        if message.param_id in self._meant and math.isfinite(value):
            name, factor = self._meant[message.param_id]
            self.values[name] = round(value * factor, 4)
            self.as_sent[name] = message.param_id, round(value, 4)

    def tick(self, now_ns: int) -> None:
        if now_ns < self._due_ns:
            return
        if not self._to_ask:
            self._to_ask = self._next_round()
        for name in self._to_ask[:AT_ONCE]:
            self._codec.write("param_request_read", now_ns, *self._target, name.encode(), -1)
        del self._to_ask[:AT_ONCE]
        between_rounds_s = RETRY_S if self._rounds <= MOST_TRIES else REFRESH_S
        self._due_ns = now_ns + nanoseconds(BATCH_S if self._to_ask else between_rounds_s)

    def _next_round(self) -> list[str]:
        """Ask for all at first and from time to time, and in between for what has not come.

        Until something has come, silence does not show that the autopilot lacks a parameter.
        """
        self._rounds = self._rounds + 1 if self.values else 1
        missing = [sent for sent, (name, _) in self._meant.items() if name not in self.values]
        self.are_read |= not missing or self._rounds > MOST_TRIES
        if self._rounds > MOST_TRIES + SLOW_TRIES:  # PX4 logs an error for each name that it lacks
            return [sent for sent, _ in self.as_sent.values()]
        return missing if 1 < self._rounds <= MOST_TRIES else list(self._meant)


class Setup:
    """Judges the parameters. The gate allows for a setpoint that stands up to `allowed_s`.

    If that `is_longest`, the scenario cannot raise it.
    """

    def __init__(
        self,
        firmware: Firmware,
        requirements: Sequence[Requirement],
        parameters: Parameters,
        allowed_s: float,
        *,
        is_longest: bool,
    ) -> None:
        self._firmware, self._requirements = firmware, requirements
        self._parameters, self._allowed_s, self._is_longest = parameters, allowed_s, is_longest

    @property
    def stands_s(self) -> float:
        """For how long the autopilot keeps a setpoint."""
        return self._parameters.values.get(self._firmware.timeout, self._firmware.usual_timeout_s)

    @property
    def objection(self) -> str:
        return self.fault if self._parameters.are_read else self._vital_cure() or _UNREAD

    @property
    def fault(self) -> str:
        """The cure for a parameter that breaks the gate's promise, if one does."""
        return self._vital_cure() or self._timeout_cure()

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for each set of parameters, with the first unmet requirement's cure."""
        timeout, values = self._firmware.timeout, self._parameters.values
        if not values:
            yield Finding(
                "parameters", "none has come", "see that the link also carries what is sent"
            )
        stands = f"{values[timeout]:g}" if timeout in values else "unread"
        found = f"{stands}: seconds for which a setpoint stands"
        yield Finding(timeout, found, self._timeout_cure())
        for names in dict.fromkeys(each.names for each in self._requirements):
            first, *others = (each for each in self._requirements if each.names == names)
            if all(name in values for name in names):
                yield self._finding(first, others)
            elif not first.rare:
                yield Finding(names[0], f"warning: it could not be read; check {first.meaning}")

    def _finding(self, first: Requirement, others: list[Requirement]) -> Finding:
        (name, value), *more = (self._parameters.as_sent[each] for each in first.names)
        beside = "".join(f", with {other} {its_value:g}" for other, its_value in more)
        cure = next(filter(None, map(self._cure, [first, *others])), "")
        return Finding(name, f"{value:g}{beside}: {first.meaning}", cure)

    def _cure(self, requirement: Requirement) -> str:
        values = [self._parameters.values.get(name) for name in requirement.names]
        if None in values or requirement.is_met(*values):
            return ""
        return requirement.cure.format(self._parameters.as_sent[requirement.names[0]][0])

    def _vital_cure(self) -> str:
        cures = (self._cure(each) for each in self._requirements if each.vital)
        return next(filter(None, cures), "")

    def _timeout_cure(self) -> str:
        name, usual_s = self._firmware.timeout, self._firmware.usual_timeout_s
        stands_s = self._parameters.values.get(name)
        if stands_s is None and usual_s > self._allowed_s:
            cure = "" if self._is_longest else f", so set vehicle.command_timeout to {usual_s:g}"
            return f"{name} cannot be read{cure}"
        if stands_s is None or stands_s <= self._allowed_s:
            return ""
        instead = "" if self._is_longest else ", or raise vehicle.command_timeout"
        return (
            f"{name} is {stands_s:g} s, longer than the {self._allowed_s:g} s that the gate allows "
            f"for; set it to {self._allowed_s:g}{instead}"
        )
