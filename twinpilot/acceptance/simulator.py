"""The link to the user's simulator: the proof that it is one, and its true pose."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from twinpilot.acceptance.firmwares import PX4, firmware_of, version_of
from twinpilot.acceptance.frames import Frame, Sender, Splitter, dialect, id_of
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.vehicles.frames import angles, wrapped
from twinpilot.vehicles.mavlink.transport import Transport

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
    """It is east, north and up of where the vehicle was first seen, with yaw from the east."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0
    lean: float = 0.0
    speed_mps: float = 0.0


class Simulator:
    """It exists only once the vehicle has proved to be simulated. Until then the vehicle is asked
    for its version, its true pose and one parameter, and is sent nothing else."""

    def __init__(self, transport: Transport, url: str) -> None:
        self._transport, self._address = transport, None
        self._splitter, self._sender = Splitter(), Sender(OUR_SYSTEM, OUR_COMPONENT)
        self._latest: dict[str, Frame] = {}
        self._origin: tuple[float, float, float] | None = None
        self._truth_s = self._asked_s = self._estimate_s = time.monotonic()
        self.parameters: dict[str, float] = {}
        self.pose = Pose()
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
    def boot_ms(self) -> int:
        """The autopilot's clock, carried on from its last estimate."""
        estimate = self.latest("LOCAL_POSITION_NED")
        since_ms = round(1000 * (time.monotonic() - self._estimate_s))
        return since_ms + (estimate.time_boot_ms if estimate else 0)

    def latest(self, name: str) -> Any:
        """The autopilot's last message of that name, or None."""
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
        """Either firmware can also simulate on a real board, and then sends a true pose too."""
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
