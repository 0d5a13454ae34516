"""How the firmwares differ in their modes, and in what they do with a setpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

ARDUPILOT, PX4 = 3, 12
_MULTIROTORS = (2, 13, 14, 15, 29, 35, 43)  # by MAV_TYPE
_GROUND_ROVER = 10


class Firmware(NamedTuple):
    """Describes one firmware. A mode is a heartbeat's `custom_mode`.

    In the `waiting_modes` an armed vehicle stays where it is until it is told to move. In
    `hold_mode` the autopilot keeps it in place whatever the sticks say. With no `land_mode`, it
    does not fly. `timeout` names the parameter that says how long a setpoint stands.
    """

    name: str
    waiting_modes: Mapping[int, str]
    other_modes: Mapping[int, str]
    our_mode: int
    hold_mode: int
    land_mode: int | None
    timeout: str
    usual_timeout_s: float = 3.0
    is_px4: bool = False
    prestream_s: float = 0.0
    needs_take_off: bool = False

    @property
    def flies(self) -> bool:
        return self.land_mode is not None

    def mode_name(self, mode: int) -> str:
        return self.waiting_modes.get(mode) or self.other_modes.get(mode, f"mode {mode}")

    def mode_request(self, mode: int) -> tuple[int, ...]:
        """Give the parameters of the command that asks for a mode."""
        return (1, mode >> 16 & 0xFF, mode >> 24) if self.is_px4 else (1, mode)


def _px4(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


PX4_COPTER = Firmware(
    "PX4",
    {_px4(1): "Manual", _px4(2): "Altitude", _px4(3): "Position", _px4(3, 2): "Position Slow"}
    | {_px4(5): "Acro", _px4(6): "Offboard", _px4(7): "Stabilized"}
    | {_px4(4, 3): "Hold", _px4(4, 6): "Land"},
    {_px4(4, 2): "Takeoff", _px4(4, 4): "Mission", _px4(4, 5): "Return", _px4(4, 8): "Follow"},
    our_mode=_px4(6),
    hold_mode=_px4(4, 3),
    land_mode=_px4(4, 6),
    timeout="COM_OF_LOSS_T",
    usual_timeout_s=1.0,
    is_px4=True,
    prestream_s=1.2,
)
ARDUCOPTER = Firmware(
    "ArduCopter",
    {0: "Stabilize", 1: "Acro", 2: "AltHold", 4: "Guided", 5: "Loiter", 9: "Land", 11: "Drift"}
    | {13: "Sport", 16: "PosHold", 17: "Brake", 20: "Guided_NoGPS", 22: "FlowHold"},
    {3: "Auto", 6: "RTL", 7: "Circle", 18: "Throw", 21: "SmartRTL", 23: "Follow", 27: "Auto RTL"},
    our_mode=4,
    hold_mode=17,
    land_mode=9,
    timeout="GUID_TIMEOUT",
    needs_take_off=True,
)
ARDUROVER = Firmware(
    "ArduPilot Rover",
    {0: "Manual", 1: "Acro", 3: "Steering", 4: "Hold", 5: "Loiter", 7: "Simple", 15: "Guided"},
    {6: "Follow", 8: "Dock", 9: "Circle", 10: "Auto", 11: "RTL", 12: "SmartRTL"}
    | {16: "Initialising"},
    our_mode=15,
    hold_mode=4,
    land_mode=None,
    timeout="GUID_TIMEOUT",
)


class UnfitError(ValueError):
    """This autopilot cannot be driven, or not as this body."""


def firmware_for(autopilot: int, vehicle_type: int, body: str) -> Firmware:
    """Tell the firmware from a heartbeat's `autopilot` and `type`, or raise `UnfitError`."""
    if autopilot not in (ARDUPILOT, PX4):
        raise UnfitError(f"the autopilot is neither PX4 nor ArduPilot (MAV_AUTOPILOT {autopilot})")
    if vehicle_type in _MULTIROTORS:
        firmware = PX4_COPTER if autopilot == PX4 else ARDUCOPTER
    elif vehicle_type != _GROUND_ROVER:
        what = "a fixed wing" if vehicle_type == 1 else f"of MAV_TYPE {vehicle_type}"
        raise UnfitError(f"the vehicle is {what}, and only multirotors and rovers can be driven")
    elif autopilot == PX4:
        raise UnfitError("a PX4 rover ignores the yaw rate, so the gate cannot tell where it goes")
    else:
        firmware = ARDUROVER
    if firmware.flies != (body == "uav"):
        fitting = "uav" if firmware.flies else "rover or racecar"
        raise UnfitError(f"the autopilot is {firmware.name}, so domain.body should be {fitting}")
    return firmware
