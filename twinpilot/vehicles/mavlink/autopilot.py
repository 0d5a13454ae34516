"""The conversation with one autopilot, from its first heartbeat on."""

from __future__ import annotations

from typing import Any

from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.types import nanoseconds
from twinpilot.runtime.vehicle import Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.frames import turning
from twinpilot.vehicles.fusion import Fusion
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.codec import Codec, Frame
from twinpilot.vehicles.mavlink.commands import ARM, Commands, Request
from twinpilot.vehicles.mavlink.control import Control
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.incidents import Incidents
from twinpilot.vehicles.mavlink.parameters import Parameters
from twinpilot.vehicles.mavlink.ranges import Rangers
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.mavlink.streams import Streams
from twinpilot.vehicles.mavlink.telemetry import Telemetry
from twinpilot.vehicles.mavlink.uptime import Uptime

AUTOPILOT, ARMED, WARNING = 1, 128, 4
LOCAL_NED, BODY_NED = 1, 8
VELOCITY_AND_YAW_RATE, SPEED_AND_YAW_RATE = 1479, 1511  # a set bit means ignore
NO_HEARTBEAT_S = 5.0
MODE_UNKNOWN_AFTER_S = 0.5  # of silence, in which the pilot may have taken over
FAREWELLS = 5  # of the last stop, which nothing acknowledges


def wanted_rates_hz(domain: NavigationSettings, settings: MavlinkSettings) -> dict[int, float]:
    """Twice the domain's rate rides out losses, and a takeover shows only in a heartbeat."""
    rate_hz = 1 / domain.period
    wanted = {ids.POSITION: 2 * rate_hz, ids.ATTITUDE: 2 * rate_hz, ids.HEARTBEAT: 5.0}
    if domain.body == "uav":
        wanted[ids.LANDED_STATE] = 10.0
    if settings.ranges == "vehicle":
        wanted[ids.DISTANCE_SENSOR] = rate_hz
        if settings.ranger == AUTOPILOT:
            wanted[ids.OBSTACLE_DISTANCE] = rate_hz
    return wanted


class Autopilot:
    """`target` is its system and component. There is a `control` from engaging until release."""

    def __init__(
        self,
        firmware: Firmware,
        target: tuple[int, int],
        context: VehicleContext,
        settings: MavlinkSettings,
        fusion: Fusion,
        codec: Codec,
        incidents: Incidents,
        now_ns: int,
    ) -> None:
        assert isinstance(context.domain.settings, NavigationSettings)
        self.firmware, self.target, self._domain = firmware, target, context.domain.settings
        self._settings, self._fusion, self._codec = settings, fusion, codec
        self._incidents, self._began_ns = incidents, now_ns
        self.allowed_s = context.gate.hold_s(context.domain.period_s)
        self._commands = Commands(codec, target, incidents)
        self.streams = Streams(wanted_rates_hz(self._domain, settings), self._commands, now_ns)
        self.parameters = Parameters(firmware, codec, target, incidents)
        self._uptime = Uptime(context.gate.state_timeout, incidents)
        self._scan_time = Uptime(context.gate.state_timeout, incidents)
        self._telemetry = Telemetry(flies=firmware.flies, oldest_s=context.oldest_s)
        self.rangers = Rangers(fusion, context.oldest_s)
        self.mode, self.armed, self._heartbeat_ns = 0, False, now_ns
        self._heard_ns, self._mode_known = now_ns, True
        self.control: Control | None = None

    def receive(self, frame: Frame, now_ns: int) -> None:
        """From any component of the vehicle."""
        source = self._settings.ranger if frame.id == ids.OBSTACLE_DISTANCE else self.target[1]
        if frame.component != source:
            return
        message = frame.message
        self.streams.count(frame.id)
        if now_ns - self._heard_ns > nanoseconds(MODE_UNKNOWN_AFTER_S):
            self._mode_known = False
        self._heard_ns = now_ns
        if frame.id == ids.HEARTBEAT:
            self._on_heartbeat(message, now_ns)
        elif frame.id in (ids.POSITION, ids.ATTITUDE):
            self._on_odometry(frame, now_ns)
        elif frame.id in (ids.DISTANCE_SENSOR, ids.OBSTACLE_DISTANCE):
            self._on_ranges(frame, now_ns)
        elif frame.id == ids.LANDED_STATE:
            self._telemetry.on_landed_state(message, now_ns)
        elif frame.id == ids.PARAM_VALUE:
            self.parameters.on_value(message)
        elif frame.id == ids.COMMAND_ACK:
            to_us = message.target_system in (0, self.target[0])
            if to_us and message.target_component in (0, self._settings.component):
                self._commands.on_acknowledgement(message, now_ns)
        elif frame.id == ids.STATUSTEXT and message.severity <= WARNING:
            text = "".join(filter(str.isprintable, message.text))
            self._incidents.note("autopilot_says", text, now_ns)

    def poll(self, now_ns: int, *, lost: bool) -> Status:
        control = self.control
        if lost:  # whatever is asked now might reach a vehicle that has since rebooted
            self._drop_requests()
            self.parameters.ask_again()
        else:
            if control is not None:
                control.tick(now_ns)
            self.streams.tick(now_ns)
            self.parameters.tick(now_ns)
            self._commands.tick(now_ns)
        self.rangers.join_sectors(now_ns)
        landed = self._telemetry.is_landed(now_ns)
        grounded = control.touched_down if control and control.granted else landed
        odometry = self._telemetry.odometry(now_ns, grounded=grounded)
        state = self._fusion.note_odometry(now_ns, odometry) if odometry else None
        deaf = now_ns - self._heartbeat_ns > nanoseconds(NO_HEARTBEAT_S) or not self._mode_known
        fault = "no heartbeat comes, so a takeover would go unnoticed" * deaf
        if control is None:
            return Status(self._objection(now_ns), fault=fault, state=state)
        ended = control.takeover, control.finished
        return Status(control.objection, control.granted, *ended, fault or control.fault, state)

    def arm(self) -> str:
        if self.armed:
            return "the vehicle is armed already"
        if self.firmware.sets_off_in(self.mode):
            mode = self.firmware.mode_name(self.mode)
            return f"armed in {mode}, it would set off by itself; change the mode first"
        self._commands.ask(Request("to arm", ARM, (1, 0)))  # the 0 keeps the autopilot's checks
        return ""

    def engage(self, now_ns: int) -> None:
        parts = self.firmware, self._domain, self._commands, self._telemetry
        self.control = Control(*parts, self.mode, now_ns)

    def send(self, motion: Motion, now_ns: int) -> None:
        if self.control is not None and (steered := self.control.steer(motion, now_ns)):
            self._write_setpoint(steered, now_ns)

    def release(self, now_ns: int, *, stopping: bool) -> None:
        self._drop_requests()
        self.control = None
        for _ in range(FAREWELLS * stopping):
            self._write_setpoint(Motion(), now_ns)

    def _objection(self, now_ns: int) -> str:
        unarmed = "the vehicle is not armed; arm it from the transmitter, or with `arm`"
        return (
            self.parameters.objection(self.allowed_s)
            or self._telemetry.lack(now_ns)
            or unarmed * (not self.armed)
        )

    def _drop_requests(self) -> None:
        self._commands.cancel(ARM)
        if self.control is not None:
            self.control.drop_requests()

    def _on_heartbeat(self, heartbeat: Any, now_ns: int) -> None:
        armed = bool(heartbeat.base_mode & ARMED)
        self._mode_known = True
        self._commands.on_heartbeat()
        if armed != self.armed or heartbeat.custom_mode != self.mode:
            self._commands.cancel(ARM)
        if armed != self.armed:
            self._incidents.note("armed" if armed else "disarmed", "by its heartbeat", now_ns)
        self.mode, self.armed, self._heartbeat_ns = heartbeat.custom_mode, armed, now_ns
        if self.control is not None:
            self.control.on_heartbeat(self.mode, now_ns, armed=armed)

    def _on_odometry(self, frame: Frame, now_ns: int) -> None:
        stamp_ms, telemetry = frame.message.time_boot_ms, self._telemetry
        if self._uptime.went_back(frame.id, stamp_ms):
            self._on_reboot(now_ns)
        note = telemetry.on_position if frame.id == ids.POSITION else telemetry.on_attitude
        if self._uptime.is_news(frame.id, stamp_ms, now_ns) and not note(frame.message, now_ns):
            self._incidents.note("bad_telemetry", f"{ids.NAMES[frame.id]} makes no sense", now_ns)

    def _on_ranges(self, frame: Frame, now_ns: int) -> None:
        message = frame.message
        if self._settings.ranges != "vehicle":
            return
        if frame.id == ids.DISTANCE_SENSOR:
            sensor = message.id, message.orientation
            if self._uptime.is_news(sensor, message.time_boot_ms, now_ns):
                self.rangers.on_distance(message, now_ns)
        # Its stamp may be on any clock, and one that is 0 says nothing.
        elif not message.time_usec or self._scan_time.is_news(0, message.time_usec // 1000, now_ns):
            self.rangers.on_obstacles(message, self._telemetry.yaw, now_ns)

    def _on_reboot(self, now_ns: int) -> None:
        self._incidents.note("reboot", "the autopilot has restarted", now_ns)
        self._drop_requests()
        self._uptime.forget()
        self._scan_time.forget()
        self.streams.ask_again()
        self.parameters.ask_again()
        if self.control is not None:
            self.control.seize("the autopilot has restarted")

    def _write_setpoint(self, motion: Motion, now_ns: int) -> None:
        if self.firmware.flies:
            level = motion.forward_mps, motion.left_mps, motion.up_mps
            east, north, up = (turning(self._telemetry.yaw) @ level).tolist()
            form, velocity = (LOCAL_NED, VELOCITY_AND_YAW_RATE), (north, east, -up)
        else:
            form, velocity = (BODY_NED, SPEED_AND_YAW_RATE), (motion.forward_mps, 0.0, 0.0)
        stamp_ms, unused = (now_ns - self._began_ns) // 10**6 % 2**32, (0.0, 0.0, 0.0)
        fields = (stamp_ms, *self.target, *form, *unused, *velocity, *unused, 0.0, -motion.yaw_rate)
        self._codec.write("set_position_target_local_ned", now_ns, *fields)
