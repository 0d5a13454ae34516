"""How the firmwares' simulators differ, for the pilot and for the judge."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from twinpilot.runtime.errors import InputError

WIND_MPS = 5.0
_ARDUPILOT, _PX4 = 3, 12  # of MAV_AUTOPILOT
_GROUND_ROVER = 10  # of MAV_TYPE
_AUX_FUNCTION, _GPS_DISABLE = 218, 65  # ArduPilot's command for a switch, and that switch
_INJECT_FAILURE, _GPS = 420, 4  # PX4's command, and its unit
_RELEASES = {0: "-dev", 64: "-alpha", 128: "-beta", 192: "-rc"}


class FlightMode(NamedTuple):
    """`shown` is a heartbeat's `custom_mode`, and `request` the numbers that ask for it."""

    name: str
    shown: int
    request: tuple[int, ...]


class Firmware(NamedTuple):
    """`truth` is the message with the true pose. In either of the `manual` modes, the vehicle
    stops when the sticks are let go. Throttles run to 1000, and `rudder` is the stick that turns.
    `gps_off` and `gps_on` are commands with their numbers.
    """

    name: str
    truth: str
    manual: tuple[FlightMode, FlightMode]
    land: FlightMode | None
    wind: Mapping[str, float]
    arming_throttle: int
    neutral_throttle: int
    rudder: str = "r"
    gps_off: tuple[int, ...] = (_AUX_FUNCTION, _GPS_DISABLE, 2)
    gps_on: tuple[int, ...] = (_AUX_FUNCTION, _GPS_DISABLE, 0)

    @property
    def flies(self) -> bool:
        return self.land is not None


def _px4(name: str, main: int, sub: int = 0) -> FlightMode:
    return FlightMode(name, main << 16 | sub << 24, (main, sub))


def _ardupilot(name: str, number: int) -> FlightMode:
    return FlightMode(name, number, (number,))


PX4 = Firmware(
    "PX4",
    "HIL_STATE_QUATERNION",
    manual=(_px4("Position", 3), _px4("Altitude", 2)),
    land=_px4("Land", 4, 6),
    wind={"SIH_WIND_N": WIND_MPS, "SIH_WIND_E": 0},
    arming_throttle=500,
    neutral_throttle=500,
    gps_off=(_INJECT_FAILURE, _GPS, 1),
    gps_on=(_INJECT_FAILURE, _GPS, 0),
)
ARDUCOPTER = Firmware(
    "ArduCopter",
    "SIM_STATE",
    manual=(_ardupilot("Loiter", 5), _ardupilot("PosHold", 16)),
    land=_ardupilot("Land", 9),
    # Unless its type is 1, the wind has only a seventh of its speed at a drone's height.
    wind={"SIM_WIND_T": 1, "SIM_WIND_SPD": WIND_MPS},
    arming_throttle=0,
    neutral_throttle=500,
)
ARDUROVER = Firmware(
    "ArduPilot Rover",
    "SIM_STATE",
    manual=(_ardupilot("Manual", 0), _ardupilot("Hold", 4)),
    land=None,
    wind={},
    arming_throttle=0,
    neutral_throttle=0,
    rudder="y",
)


def firmware_of(heartbeat: Any) -> Firmware:
    """Whether twinpilot can drive its airframe is left to the doctor."""
    if heartbeat.autopilot == _PX4:
        return PX4
    if heartbeat.autopilot == _ARDUPILOT:
        return ARDUROVER if heartbeat.type == _GROUND_ROVER else ARDUCOPTER
    raise InputError("the autopilot is neither PX4 nor ArduPilot; start a simulator of theirs")


def version_of(firmware: Firmware, report: Any) -> str:
    """From an AUTOPILOT_VERSION. PX4 sends its commit as a number, and ArduPilot as text."""
    major, minor, patch, release = report.flight_sw_version.to_bytes(4, "big")
    custom = bytes(report.flight_custom_version)
    commit = custom[::-1].hex()[:8] if firmware is PX4 else custom.decode(errors="replace")
    version = f"{firmware.name} {major}.{minor}.{patch}{_RELEASES.get(release, '')}"
    return f"{version} ({commit})" if commit.isalnum() else version
