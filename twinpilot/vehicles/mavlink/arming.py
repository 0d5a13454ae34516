"""A person's request to arm, and the autopilot's warnings and reasons for denying it.

The reasons come from its texts and from PX4's numbered events. PX4 sends texts only on a link that
has a ground station, which twinpilot does not pose as.
"""

from __future__ import annotations

import struct
from typing import Any

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.codec import Event, Incidents
from twinpilot.vehicles.mavlink.commands import (
    ARM,
    REPORT_CHECKS,
    Commands,
    Request,
    failure_code,
)
from twinpilot.vehicles.mavlink.firmware import Firmware

ANSWER_AWAITED_S, REASONS_AWAITED_S = 2.0, 0.5
MOST_REASONS = 4
_ARM_WITH_CHECKS = (1, 0)


class Arming:
    """Asks to arm, and reports a denial together with what the autopilot says about it.

    The request is sent once, so a denied one can never take effect later.
    """

    def __init__(self, firmware: Firmware, commands: Commands, incidents: Incidents) -> None:
        self._firmware, self._commands, self._incidents = firmware, commands, incidents
        self._request: Request | None = None
        self._reasons: dict[str, None] = {}
        self._tell_ns: int | None = None

    def ask(self, mode: int, now_ns: int) -> str:
        """Ask to arm, or return the reason why that cannot be asked."""
        if mode not in self._firmware.waiting_modes:
            name = self._firmware.mode_name(mode)
            return f"armed in {name}, it would set off by itself; change the mode first"
        if self._request is not None:
            return "the last request to arm has not been answered yet"
        request = Request(
            "to arm", ARM, _ARM_WITH_CHECKS, most_tries=1, awaited_s=ANSWER_AWAITED_S, quiet=True
        )
        self._request, self._reasons = self._commands.ask(request, now_ns), {}
        return ""

    def withdraw(self, why: str) -> None:
        """Withdraw the request, unless it has gone out already."""
        if self._request is not None and not self._request.tries:
            self._commands.cancel(ARM)
            self._request = None
            self._incidents.tell("command_withdrawn", f"the request to arm was not sent: {why}")

    def on_armed(self) -> None:
        """Let a heartbeat answer a request whose acknowledgement was lost."""
        self.withdraw("somebody else has armed it")
        self._commands.cancel(ARM)

    def takes(self, reason: str) -> bool:
        """Whether these words of the autopilot's answer a request, and will be told with it."""
        if answers := self._request is not None and self._request.tries > 0:
            self._reasons[reason] = None
        return answers

    def tick(self, now_ns: int) -> None:
        request = self._request
        if request is None or self._commands.is_open(ARM):
            return
        if not request.failure:
            self._request = None
            for warning in self._reasons:
                self._incidents.note("autopilot_says", warning, now_ns)
        elif self._tell_ns is None:
            self._tell_ns = now_ns + nanoseconds(REASONS_AWAITED_S)
            if self._firmware.is_px4:  # it reports its checks only when they change, or on request
                self._commands.write(REPORT_CHECKS, now_ns)
        elif now_ns >= self._tell_ns:
            reasons = "; ".join(list(self._reasons)[:MOST_REASONS])
            text = f"{request.failure}: {reasons}" if reasons else request.failure
            self._incidents.tell(failure_code(request), text)
            self._request = self._tell_ns = None


ERROR, WARNING = 3, 4  # of MAV_SEVERITY
CHUNK_LETTERS, MOST_LETTERS, NEXT_CHUNK_S = 50, 400, 0.3

# The bit that stands for each mode, in the modes that a check applies to.
_MODE_BITS = {"Manual": 0, "Altitude": 1, "Position": 2, "Hold": 4, "Position Slow": 6}
_MODE_BITS |= {"Acro": 10, "Offboard": 14, "Stabilized": 15, "Land": 18}
_PARTS = {1: "barometer", 3: "GPS", 4: "optical flow", 5: "vision", 6: "ranger", 7: "transmitter"}
_PARTS |= {8: "motors", 11: "battery", 12: "links", 16: "attitude estimate", 18: "mission"}
_PARTS |= {17: "position estimate", 20: "system", 24: "global position estimate", 25: "storage"}
_PARTS |= {26: "parachute", 27: "compass", 28: "accelerometer", 29: "gyro", 30: "remote ID"}
_NO_SETPOINTS = "it is in Offboard with no setpoints coming, so select another mode"
_CHECKS = {
    "check_modes_offboard_signal": _NO_SETPOINTS,
    "check_modes_offboard_signal_lost": _NO_SETPOINTS,
    "check_modes_cannot_takeoff": "it cannot be armed in this mode",
    "check_modes_manual_control": "this mode needs a transmitter",
    "check_modes_local_pos": "it has no position estimate",
    "check_modes_global_pos": "it has no global position estimate",
    "check_modes_home_position": "it has no home position",
    "check_rc_dl_no_dllink": "it wants a ground station, as NAV_DLL_ACT is not 0",
    "check_man_control_kill_engaged": "the kill switch is on",
    "check_man_control_rtl_engaged": "the return switch is on",
    "check_armable_configuration": "COM_ARMABLE forbids arming",
    "check_system_safety_button": "its safety button has not been pressed",
    "check_system_usb_connected": "USB is plugged in",
    "check_system_flight_term_active": "the flight was terminated; restart it",
    "check_cpuload_too_high": "its processor is overloaded",
    "check_gf_violation_custom_gf": "it is outside its geofence",
    "check_failure_detector_roll": "it is not level",
    "check_failure_detector_pitch": "it is not level",
    "check_accel_not_calibrated": "the accelerometer is not calibrated",
    "check_gyro_not_calibrated": "the gyro is not calibrated",
    "check_mag_not_calibrated": "the compass is not calibrated",
    "check_estimator_mag_interference": "something disturbs the compass",
    "check_estimator_heading_not_stable": "its heading has not settled",
    "check_battery_missing": "it finds no battery",
    "check_battery_low": "the battery is low",
    "check_battery_critical": "the battery is nearly empty",
    "check_battery_emergency": "the battery is empty",
}
_DENIALS = {
    "commander_arm_denied_calibrating": "it is being calibrated",
    "commander_arm_denied_throttle_unsafe": "the throttle stick is too high",
}


def _event_id(name: str) -> int:
    """PX4 numbers an event by the low 24 bits of its name's FNV-1a hash, under its component."""
    hashed = 0x811C9DC5
    for byte in name.encode():
        hashed = (hashed ^ byte) * 0x01000193 % 2**32
    return 1 << 24 | hashed & 0xFFFFFF


_FIRST_OF_REPORT = _event_id("commander_arming_check_summary")
_LAST_OF_REPORT = _event_id("commander_health_summary")
_NO_TRANSMITTER = _event_id("check_modes_manual_control")
_NEEDS_NO_TRANSMITTER = ("Hold", "Offboard", "Land")
_WORDS = {_event_id(name): words for name, words in (_CHECKS | _DENIALS).items()}


class CheckReport:
    """Reads PX4's report, which lists the checks that fail in any mode between two summaries."""

    def __init__(self) -> None:
        self._within = False

    def read(self, event: Event, mode_name: str) -> str:
        """Give the event in words if it prevents arming in this mode, or else an empty string."""
        if event.id in (_FIRST_OF_REPORT, _LAST_OF_REPORT):
            self._within = event.id == _FIRST_OF_REPORT
            return ""
        if not self._within:
            return _WORDS.get(event.id, "")
        modes, part = struct.unpack_from("<IB", event.arguments)
        applies = mode_name not in _MODE_BITS or modes >> _MODE_BITS[mode_name] & 1
        if event.id == _NO_TRANSMITTER:  # which PX4 reports for all modes, even if it is optional
            applies &= mode_name not in _NEEDS_NO_TRANSMITTER
        if not applies or event.severity > (WARNING if event.id in _WORDS else ERROR):
            return ""
        return _WORDS.get(event.id, f"a check of its {_PARTS.get(part, 'equipment')} fails")


class Texts:
    """Joins the chunks of a long STATUSTEXT, which share an id. The last of them is not full."""

    def __init__(self) -> None:
        self._whole: list[str] = []
        self._begun, self._id, self._due_ns = "", 0, 0

    def on_text(self, message: Any, now_ns: int) -> None:
        if message.severity > WARNING:
            return
        if message.id != self._id or not message.chunk_seq:
            self._end()
        self._begun, self._id = (self._begun + message.text)[:MOST_LETTERS], message.id
        self._due_ns = now_ns + nanoseconds(NEXT_CHUNK_S)
        if len(message.text) < CHUNK_LETTERS:
            self._end()

    def take(self, now_ns: int) -> list[str]:
        if now_ns >= self._due_ns:
            self._end()
        whole, self._whole = self._whole, []
        return whole

    def _end(self) -> None:
        if text := "".join(filter(str.isprintable, self._begun)).strip():
            self._whole.append(text)
        self._begun = ""
