"""The link to the user's simulator: the proof that it is one, its true pose, and the sticks."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from twinpilot.acceptance.frames import Frame, Sender, Splitter, dialect, id_of
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.vehicles.frames import angles, wrapped
from twinpilot.vehicles.mavlink.transport import Transport

WIND_MPS = 5.0
_ARDUPILOT, _PX4 = 3, 12  # of MAV_AUTOPILOT
_GROUND_ROVER = 10  # of MAV_TYPE
_AUX_FUNCTION, _GPS_DISABLE = 218, 65  # ArduPilot's command for a switch, and that switch
_INJECT_FAILURE, _GPS = 420, 4  # PX4's command, and its unit
_RELEASES = {0: "-dev", 64: "-alpha", 128: "-beta", 192: "-rc"}


class FlightMode(NamedTuple):
    """Names a mode. `shown` is a heartbeat's `custom_mode`, and `request` asks for it."""

    name: str
    shown: int
    request: tuple[int, ...]


class Firmware(NamedTuple):
    """Describes one firmware's simulator, for the pilot and for the judge.

    `truth` is the message with the true pose. In either of the `manual` modes, the vehicle stops
    when the sticks are let go. Throttles run to 1000, and `rudder` is the stick that turns.
    `gps_off` and `gps_on` are commands with their numbers. The parameter `camera` turns a camera
    on, which then sends `photo` for each. `draining` has those that run the battery down.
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
    camera: str = "CAM1_TYPE"
    photo: str = "180"  # CAMERA_FEEDBACK, of ArduPilot's own dialect
    draining: tuple[str, ...] = ()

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
    camera="TRIG_MODE",
    photo="CAMERA_TRIGGER",
    draining=("SIM_BAT_MIN_PCT", "SIM_BAT_DRAIN"),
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
    """Tell the firmware from a heartbeat. Whether its airframe fits is left to the doctor."""
    if heartbeat.autopilot == _PX4:
        return PX4
    if heartbeat.autopilot == _ARDUPILOT:
        return ARDUROVER if heartbeat.type == _GROUND_ROVER else ARDUCOPTER
    raise InputError("the autopilot is neither PX4 nor ArduPilot; start a simulator of theirs")


def version_of(firmware: Firmware, report: Any) -> str:
    """Read an AUTOPILOT_VERSION. PX4 sends its commit as a number, and ArduPilot as text."""
    major, minor, patch, release = report.flight_sw_version.to_bytes(4, "big")
    custom = bytes(report.flight_custom_version)
    commit = custom[::-1].hex()[:8] if firmware is PX4 else custom.decode(errors="replace")
    version = f"{firmware.name} {major}.{minor}.{patch}{_RELEASES.get(release, '')}"
    return f"{version} ({commit})" if commit.isalnum() else version


OUR_SYSTEM, OUR_COMPONENT = 255, 190  # ArduPilot takes sticks from this system alone
TRUTH_HZ = 25
POLL_S, ASK_AGAIN_S, SILENT_S = 0.004, 0.5, 5.0
HEARTBEAT_WITHIN_S, PROOF_WITHIN_S = 15.0, 10.0
EVERYONE_HEARD_S = 1.5  # in which any other autopilot on the link has sent a heartbeat
EARTH_RADIUS_M = 6_375_000  # between the two firmwares' own

# PX4 on a computer has the serial number "SIMULATIONID", of which this much is sent.
_PX4_SIMULATED_UID = int.from_bytes(b"ONIDLATI", "little")
_ONLY_IN_ARDUPILOT_SITL = "SIM_SHIP_ENABLE"


class Pose(NamedTuple):
    """Holds a true pose, east, north and up of where it was first seen, with yaw from the east."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0
    lean: float = 0.0
    speed_mps: float = 0.0


class Simulator:
    """Talks to a vehicle that has proved to be simulated, and cannot be made for any other.

    Until the proof the vehicle is asked for its version, its true pose and one parameter, and is
    sent nothing else. `photos` counts those that the firmware has reported, and `place` is the
    true latitude and longitude.
    """

    def __init__(self, transport: Transport, url: str) -> None:
        self._transport, self._address = transport, None
        self._splitter, self._sender = Splitter(), Sender(OUR_SYSTEM, OUR_COMPONENT)
        self._latest: dict[str, Frame] = {}
        self._origin: tuple[float, float, float] | None = None
        self._truth_s = self._asked_s = self._estimate_s = time.monotonic()
        self.parameters: dict[str, float] = {}
        self.pose, self.photos, self.place = Pose(), 0, (0.0, 0.0)
        heartbeat = self._first_heartbeat(url)
        self.system, self.component = heartbeat.system, heartbeat.component
        self.firmware = firmware_of(heartbeat.message())
        self._latest["HEARTBEAT"] = heartbeat
        self._demand_proof()
        self.version = version_of(self.firmware, self.latest("AUTOPILOT_VERSION"))

    @property
    def mode(self) -> int:
        return int(self.latest("HEARTBEAT").custom_mode)

    @property
    def armed(self) -> bool:
        return bool(self.latest("HEARTBEAT").base_mode & dialect.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def can_arm(self) -> bool:
        status, check = self.latest("SYS_STATUS"), dialect.MAV_SYS_STATUS_PREARM_CHECK
        located = "LOCAL_POSITION_NED" in self._latest
        return bool(located and status and status.onboard_control_sensors_health & check)

    @property
    def battery_percent(self) -> int:
        return int(self.latest("SYS_STATUS").battery_remaining)

    @property
    def boot_ms(self) -> int:
        """The autopilot's clock, carried on from its last estimate."""
        estimate = self.latest("LOCAL_POSITION_NED")
        since_ms = round(1000 * (time.monotonic() - self._estimate_s))
        return since_ms + (estimate.time_boot_ms if estimate else 0)

    def latest(self, name: str) -> Any:
        """Return the autopilot's last message of that name, or None."""
        return self._latest[name].message() if name in self._latest else None

    def receive(self) -> list[Frame]:
        frames = self._read()
        if (silent_s := time.monotonic() - self._truth_s) > SILENT_S:
            raise RunError(f"the simulator has sent no true pose for {SILENT_S:g} s")
        if silent_s > ASK_AGAIN_S and time.monotonic() - self._asked_s > ASK_AGAIN_S:
            self._asked_s = time.monotonic()
            self.stream(self.firmware.truth, TRUTH_HZ)
        return frames

    def write(self, raw: bytes) -> None:
        self._transport.write(raw, self._address)

    def send(self, name: str, *fields: Any, **named: Any) -> None:
        self.write(self._sender.frame(name, *fields, **named).raw)

    def command(self, command: int, *numbers: float) -> None:
        padded = (*numbers, *[0] * (7 - len(numbers)))
        self.send("COMMAND_LONG", self.system, self.component, command, 0, *padded)

    def stream(self, name: str, rate_hz: float) -> None:
        self.command(dialect.MAV_CMD_SET_MESSAGE_INTERVAL, id_of(name), 1e6 / rate_hz)

    def ask_parameter(self, name: str) -> None:
        self.send("PARAM_REQUEST_READ", self.system, self.component, name.encode(), -1)

    def set_parameter(self, name: str, value: float) -> None:
        kind = dialect.MAV_PARAM_TYPE_REAL32
        self.send("PARAM_SET", self.system, self.component, name.encode(), value, kind)

    def _first_heartbeat(self, url: str) -> Frame:
        deadline_s = time.monotonic() + HEARTBEAT_WITHIN_S
        while time.monotonic() < deadline_s:
            # At a udpout address, nothing comes until something has gone.
            self.send("PING", 0, 0, 0, 0)
            time.sleep(ASK_AGAIN_S / 10)
            while pieces := self._transport.read(time.monotonic_ns()):
                for data, sender in pieces:
                    for frame in filter(_is_autopilots_heartbeat, self._splitter.frames(data)):
                        self._address = sender
                        return frame
        raise RunError(
            f"no autopilot's heartbeat came at {url} in {HEARTBEAT_WITHIN_S:g} s; "
            "start the simulator, and check its address"
        )

    def _demand_proof(self) -> None:
        self._listen(EVERYONE_HEARD_S, lambda: False)
        self._listen(PROOF_WITHIN_S, lambda: not self._lacking_proof(), self._ask_for_proof)
        if lacking := self._lacking_proof():
            raise _refusal(lacking)

    def _listen(
        self, seconds: float, done: Callable[[], bool], ask: Callable[[], None] = lambda: None
    ) -> None:
        deadline_s, due_s = time.monotonic() + seconds, 0.0
        while not done() and time.monotonic() < deadline_s:
            if time.monotonic() > due_s:
                due_s = time.monotonic() + ASK_AGAIN_S
                ask()
            time.sleep(POLL_S)
            self._read()

    def _ask_for_proof(self) -> None:
        self.command(dialect.MAV_CMD_REQUEST_MESSAGE, id_of("AUTOPILOT_VERSION"))
        if "AUTOPILOT_VERSION" in self._latest:
            self.stream(self.firmware.truth, TRUTH_HZ)
            if self.firmware is not PX4:
                self.ask_parameter(_ONLY_IN_ARDUPILOT_SITL)

    def _lacking_proof(self) -> str:
        if "AUTOPILOT_VERSION" not in self._latest:
            return "it does not say what it runs on"
        if self._origin is None:
            return f"it sends no true pose ({self.firmware.truth})"
        if self.firmware is not PX4 and _ONLY_IN_ARDUPILOT_SITL not in self.parameters:
            return "it lacks the parameters of ArduPilot's simulator"
        return ""

    def _read(self) -> list[Frame]:
        frames = []
        for data, sender in self._transport.read(time.monotonic_ns()):
            if sender == self._address:
                frames += self._splitter.frames(data)
            elif any(map(_is_autopilots_heartbeat, Splitter().frames(data))):
                raise _refusal("a second autopilot sends to the same address")
        for frame in frames:
            if (frame.system, frame.component) == (self.system, self.component):
                self._note(frame)
            elif _is_autopilots_heartbeat(frame):
                raise _refusal(f"system {frame.system} is a second autopilot on the same link")
        return frames

    def _note(self, frame: Frame) -> None:
        if frame.name == "LOCAL_POSITION_NED":
            self._estimate_s = time.monotonic()
        elif frame.name == self.firmware.photo:
            self.photos += 1
        elif frame.name in (self.firmware.truth, "HEARTBEAT", "PARAM_VALUE", "AUTOPILOT_VERSION"):
            if (message := frame.message()) is None:
                return
            if frame.name == self.firmware.truth:
                self.pose, self._truth_s = self._true_pose(message), time.monotonic()
            elif frame.name == "PARAM_VALUE":
                self.parameters[message.param_id] = message.param_value
            elif frame.name == "AUTOPILOT_VERSION" and self._is_board(message):
                raise _refusal("it runs on a flight controller, which may have motors")
        self._latest[frame.name] = frame

    def _is_board(self, version: Any) -> bool:
        """Whether it runs on a real board, where either firmware can also send a true pose."""
        if self.firmware is PX4:
            return bool(version.uid != _PX4_SIMULATED_UID + self.system - 1)
        return bool(version.board_version or version.vendor_id)

    def _true_pose(self, state: Any) -> Pose:
        if self.firmware is PX4:
            w, x, y, z = state.attitude_quaternion
            place = state.lat / 1e7, state.lon / 1e7, state.alt / 1e3
            speed_mps = math.hypot(state.vx, state.vy, state.vz) / 100
        else:
            w, x, y, z = state.q1, state.q2, state.q3, state.q4
            place = state.lat_int / 1e7, state.lon_int / 1e7, state.alt
            speed_mps = math.hypot(state.vn, state.ve, state.vd)
        if self._origin is None and not any(place):
            return self.pose  # the simulation has not taken its first step
        self.place = place[:2]
        latitude, longitude, altitude_m = self._origin = self._origin or place
        north_m = EARTH_RADIUS_M * math.radians(place[0] - latitude)
        east_m = EARTH_RADIUS_M * wrapped(math.radians(place[1] - longitude))
        roll, pitch, heading = angles((x, y, z, w))
        return Pose(
            east_m * math.cos(math.radians(latitude)),
            north_m,
            place[2] - altitude_m,
            wrapped(math.pi / 2 - heading),
            math.hypot(roll, pitch),
            speed_mps,
        )


def _is_autopilots_heartbeat(frame: Frame) -> bool:
    heartbeat = frame.message() if frame.name == "HEARTBEAT" else None
    return (
        heartbeat is not None
        and heartbeat.autopilot != dialect.MAV_AUTOPILOT_INVALID
        and heartbeat.type != dialect.MAV_TYPE_GCS
    )


def _refusal(why: str) -> InputError:
    return InputError(
        f"the vehicle may not be a simulated one: {why}; "
        "give the address of one simulator that runs on a computer"
    )


STICKS_EVERY_S = 0.04
FULL = 1000


class Transmitter:
    """Plays the pilot's transmitter, whose own radio is spared by a cut in twinpilot's link.

    `sticks` has those that are not let go, by their names in MANUAL_CONTROL.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._due_s = simulator, 0.0
        self.sticks: dict[str, int] = {}

    def tick(self) -> None:
        if time.monotonic() < self._due_s:
            return
        self._due_s = time.monotonic() + STICKS_EVERY_S
        simulator, firmware = self._simulator, self._simulator.firmware
        throttle = firmware.neutral_throttle if simulator.armed else firmware.arming_throttle
        sticks = {"x": 0, "y": 0, "z": throttle, "r": 0} | self.sticks
        simulator.send("MANUAL_CONTROL", target=simulator.system, buttons=0, **sticks)

    def switch_to(self, mode: FlightMode) -> None:
        """Ask for a mode by command, since no stock switch has two in which the vehicle stands."""
        custom = dialect.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        self._simulator.command(dialect.MAV_CMD_DO_SET_MODE, custom, *mode.request)

    def disarm(self) -> None:
        self._simulator.command(dialect.MAV_CMD_COMPONENT_ARM_DISARM, 0)
