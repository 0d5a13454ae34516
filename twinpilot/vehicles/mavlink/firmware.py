"""How the firmwares differ: modes, setpoints, and the parameters of their failsafes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

ARDUPILOT, PX4 = 3, 12
_MULTIROTORS = (2, 13, 14, 15, 29, 35, 43)  # by MAV_TYPE
_GROUND_ROVER = 10
_SETS_OFF_BY_ITSELF = ("Takeoff", "Mission", "Return", "Auto", "RTL", "SmartRTL")


class Parameter(NamedTuple):
    """`fix` is what to do about a value that is not `fit`. A `vital` one prevents engaging."""

    name: str
    meaning: str
    fit: Callable[[float], bool] = lambda value: True
    fix: str = ""
    vital: bool = False


class Firmware(NamedTuple):
    """Modes are a heartbeat's `custom_mode`. `timeout` names the parameter that says how long a
    setpoint stands. With no `land_mode`, it does not fly."""

    name: str
    modes: Mapping[int, str]
    our_mode: int
    land_mode: int | None
    timeout: str
    parameters: tuple[Parameter, ...]
    is_px4: bool = False
    prestream_s: float = 0.0
    needs_take_off: bool = False
    usual_timeout_s: float = 3.0

    @property
    def flies(self) -> bool:
        return self.land_mode is not None

    def mode_name(self, mode: int) -> str:
        return self.modes.get(mode, f"mode {mode}")

    def sets_off_in(self, mode: int) -> bool:
        return self.mode_name(mode) in _SETS_OFF_BY_ITSELF

    def mode_request(self, mode: int) -> tuple[int, ...]:
        """The parameters of the command that asks for it."""
        return (1, mode >> 16 & 0xFF, mode >> 24) if self.is_px4 else (1, mode)


def _px4(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


def _disarm_delay(name: str) -> Parameter:
    return Parameter(
        name,
        "seconds from arming until it disarms by itself on the ground",
        lambda seconds: not 0 < seconds < 20,
        f"set {name} to 30, which leaves time to engage and to give a goal",
    )


_GCS_FAILSAFE = Parameter(
    "FS_GCS_ENABLE", "the failsafe for a lost ground station, which twinpilot does not count as"
)

PX4_COPTER = Firmware(
    "PX4",
    {_px4(1): "Manual", _px4(2): "Altitude", _px4(3): "Position", _px4(5): "Acro"}
    | {_px4(6): "Offboard", _px4(7): "Stabilized", _px4(4, 2): "Takeoff", _px4(4, 3): "Hold"}
    | {_px4(4, 4): "Mission", _px4(4, 5): "Return", _px4(4, 6): "Land"},
    our_mode=_px4(6),
    land_mode=_px4(4, 6),
    timeout="COM_OF_LOSS_T",
    parameters=(
        Parameter(
            "COM_OBL_RC_ACT",
            "what it does when setpoints stop",
            lambda action: action in (0, 3, 4, 5),
            "set COM_OBL_RC_ACT to 5 (Hold) or 0 (Position); with this value it drifts or falls",
            vital=True,
        ),
        Parameter(
            "COM_RC_OVERRIDE",
            "the modes in which the sticks take over",
            lambda bits: bool(int(bits) & 2),
            "set COM_RC_OVERRIDE to 3, or in Offboard only the mode switch takes over",
        ),
        _disarm_delay("COM_DISARM_PRFLT"),
    ),
    is_px4=True,
    prestream_s=1.2,
    usual_timeout_s=1.0,
)
ARDUCOPTER = Firmware(
    "ArduCopter",
    {0: "Stabilize", 2: "AltHold", 3: "Auto", 4: "Guided", 5: "Loiter", 6: "RTL", 9: "Land"}
    | {16: "PosHold", 17: "Brake", 20: "Guided_NoGPS", 21: "SmartRTL"},
    our_mode=4,
    land_mode=9,
    timeout="GUID_TIMEOUT",
    parameters=(_GCS_FAILSAFE, _disarm_delay("DISARM_DELAY")),
    needs_take_off=True,
)
ARDUROVER = Firmware(
    "ArduPilot Rover",
    {0: "Manual", 4: "Hold", 5: "Loiter", 10: "Auto", 11: "RTL", 12: "SmartRTL", 15: "Guided"},
    our_mode=15,
    land_mode=None,
    timeout="GUID_TIMEOUT",
    parameters=(_GCS_FAILSAFE,),
)


class UnfitError(ValueError):
    """This autopilot cannot be driven, or not as this body."""


def firmware_for(autopilot: int, vehicle_type: int, body: str) -> Firmware:
    """By a heartbeat's `autopilot` and `type`."""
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
