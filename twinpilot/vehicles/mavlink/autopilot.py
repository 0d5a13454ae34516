"""The conversation with one autopilot, from its first heartbeat on."""

from __future__ import annotations

from typing import Any

from twinpilot.runtime.standard_readings import POSE
from twinpilot.runtime.types import State, nanoseconds
from twinpilot.runtime.vehicle import Status
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.arming import Arming, CheckReport, Texts
from twinpilot.vehicles.mavlink.codec import Codec, Frame, Incidents
from twinpilot.vehicles.mavlink.commands import (
    SEND_MESSAGE,
    Commands,
    Heartbeats,
    Streams,
    wanted_rates_hz,
)
from twinpilot.vehicles.mavlink.control import Control, HandOver
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.parameters import Parameters, Setup, requirements
from twinpilot.vehicles.mavlink.payload import Payload
from twinpilot.vehicles.mavlink.ranges import PROXIMITY_PARAMETERS, Proximity
from twinpilot.vehicles.mavlink.senses import Echo, Senses
from twinpilot.vehicles.mavlink.setpoints import STOCK_GAINS, Setpoints
from twinpilot.vehicles.mavlink.settings import MavlinkSettings
from twinpilot.vehicles.mavlink.throttle import Rates, Throttle
from twinpilot.vehicles.robot import BodySpec, SensorFusion

FAREWELLS = 5  # of the last stop, which nothing acknowledges
ASK_ORIGIN_EVERY_S = 2.0
_RANGES = (ids.DISTANCE_SENSOR, ids.OBSTACLE_DISTANCE)


class Autopilot:
    """Talks to the autopilot whose system and component are `target`.

    There is a `control` from engaging until release.
    """

    def __init__(
        self,
        firmware: Firmware,
        target: tuple[int, int],
        context: VehicleContext,
        body: BodySpec,
        settings: MavlinkSettings,
        fusion: SensorFusion,
        codec: Codec,
        incidents: Incidents,
        now_ns: int,
    ) -> None:
        self.firmware, self._target, self._body = firmware, target, body
        self._settings, self._incidents = settings, incidents
        self._commands = commands = Commands(codec, target, incidents)
        self.heartbeats = Heartbeats(commands, now_ns, is_px4=firmware.is_px4)
        self._arming = Arming(firmware, commands, incidents)
        self._texts, self._checks = Texts(), CheckReport()
        self._echo = Echo(codec)
        self.payload = Payload(context.mavlink_skills, codec, target, settings.camera)

        required = requirements(firmware, body, context.gate.actuation_delay)
        names = [firmware.timeout, *(name for each in required for name in each.names)]
        names += STOCK_GAINS if firmware.is_px4 else PROXIMITY_PARAMETERS
        self._parameters = Parameters(firmware, names, codec, target)
        allowed_s, by_rates = context.gate.hold_s(body.period_s), body.rates is not None
        self.setup = Setup(firmware, required, self._parameters, allowed_s, is_longest=by_rates)

        values = self._parameters.values
        sensor = Proximity(values, flies=firmware.flies)
        self.senses = Senses(context, body, fusion, sensor, incidents)
        wanted_hz = wanted_rates_hz(firmware, body, settings, tied=bool(self.senses.tie.origin))
        self.streams = Streams(wanted_hz, commands, now_ns)
        telemetry = self.senses.telemetry
        self.throttle = throttle = Throttle(body, telemetry, values)
        self._setpoints = Setpoints(firmware, codec, target, commands, telemetry, throttle, values)
        self.control: Control | None = None
        self._hand_over = HandOver(firmware, commands, self.heartbeats, telemetry)
        self._polled_ns = self._origin_due_ns = now_ns

    def receive(self, frame: Frame, now_ns: int) -> None:
        """Take a message from any component of the vehicle."""
        if frame.id == ids.COMMAND_ACK and self._is_for_us(frame.message):
            self.payload.on_acknowledgement(frame.message, frame.component, now_ns)
        source = self._settings.ranger if frame.id == ids.OBSTACLE_DISTANCE else self._target[1]
        if frame.component != source or (frame.id in _RANGES and self._settings.ranges == "ros"):
            return
        self.streams.count(frame.id)
        if frame.component == self._target[1]:
            self.senses.on_gap(self.heartbeats.on_any_message(now_ns))
        self._route(frame, now_ns)

    def poll(self, now_ns: int, *, lost: bool) -> Status:
        self._polled_ns = now_ns
        if lost:  # whatever is asked now might reach a vehicle that has since rebooted
            self._drop_requests("the link is lost")
            self._hand_over.call_off()
            self.streams.ask_again()
            self._parameters.ask_again()
        else:
            self._ask(now_ns)
        for text in self._texts.take(now_ns):
            if not self._arming.takes(text):
                self._incidents.note("autopilot_says", text, now_ns)
        self._arming.tick(now_ns)
        state, control = self._state(now_ns), self.control
        fault = self.senses.fault(now_ns) or self.heartbeats.fault(now_ns)
        if control is None:
            return Status(self._objection(now_ns), fault=fault, state=state)
        ended = control.takeover, control.finished
        fault = fault or control.fault or self.setup.fault
        return Status(control.objection, control.granted, *ended, fault, state)

    def arm(self, now_ns: int) -> str:
        if self.heartbeats.armed:
            return "the vehicle is armed already"
        return self._arming.ask(self.heartbeats.mode, now_ns)

    def engage(self, now_ns: int) -> None:
        self._hand_over.call_off()
        holding = self._hand_over.is_under_way(now_ns)
        mode = self.firmware.hold_mode if holding else self.heartbeats.mode
        parts = self.firmware, self._body, self._commands, self.senses.telemetry
        self.control = Control(*parts, mode, now_ns)
        self._setpoints.begin_anew()

    def send(self, command: Motion | Rates, now_ns: int) -> None:
        if self.control is not None and (steered := self.control.steer(command, now_ns)):
            self._write(steered, now_ns)

    def release(self, now_ns: int, *, stopping: bool) -> None:
        self._drop_requests("it was called off")
        self.control = None
        if stopping:
            for _ in range(FAREWELLS):
                self._write(Motion(), now_ns)
            self._hand_over.begin(self.setup.stands_s, now_ns)

    def leave(self) -> None:
        """Hand over by the last heartbeat, since no further one can be awaited."""
        now_ns = self._polled_ns
        self._drop_requests("twinpilot is leaving")
        self._hand_over.tick(now_ns, leaving=True)
        self._commands.tick(now_ns, fresh_news=self.heartbeats.is_fresh(now_ns))

    def _write(self, command: Motion | Rates, now_ns: int) -> None:
        """Write a setpoint, unless it might take PX4 out of a failsafe that we have not seen."""
        news = self.heartbeats
        if not news.knows_the_mode(now_ns) or news.mode != self.firmware.our_mode:
            self._setpoints.begin_anew()  # somebody else may be moving it
        if news.knows_the_mode(now_ns) or not self.firmware.is_px4:
            self._setpoints.write(command, now_ns)

    def _route(self, frame: Frame, now_ns: int) -> None:
        message = frame.message
        match frame.id:
            case ids.HEARTBEAT:
                self._on_heartbeat(message, now_ns)
            case ids.PARAM_VALUE:
                self._parameters.on_value(message)
            case ids.COMMAND_ACK:
                if self._is_for_us(message):
                    self._commands.on_acknowledgement(message, now_ns)
            case ids.TIMESYNC:
                self.senses.excuse(self._echo.slip_s(message, self.senses.uptime.late_s, now_ns))
            case ids.ATTITUDE_TARGET:
                self.throttle.on_report(message, now_ns)
            case ids.STATUSTEXT:
                self._texts.on_text(message, now_ns)
            case ids.EVENT:
                mode_name = self.firmware.mode_name(self.heartbeats.mode)
                if reason := self._checks.read(message, mode_name):
                    self._arming.takes(reason)
            case ids.POSITION | ids.ATTITUDE:
                if self.senses.uptime.went_back(frame.id, message.time_boot_ms):
                    self._on_reboot(now_ns)
                self.senses.receive(frame, now_ns)
            case _:
                self.senses.receive(frame, now_ns)

    def _ask(self, now_ns: int) -> None:
        if self.control is not None:
            self.control.tick(now_ns)
        self._hand_over.tick(now_ns)
        self._commands.tick(now_ns, fresh_news=self.heartbeats.has_just_come(now_ns))
        is_ours = self.control is not None and not self.control.takeover
        self.payload.tick(now_ns, may_send=is_ours and self.heartbeats.knows_the_mode(now_ns))
        self.heartbeats.tick(now_ns)
        self.streams.tick(now_ns)
        self._echo.tick(self.senses.uptime.late_s, now_ns)
        self._parameters.tick(now_ns)
        if self.senses.site.needs_origin and now_ns >= self._origin_due_ns:
            self._commands.write(SEND_MESSAGE, now_ns, ids.ORIGIN)
            self._origin_due_ns = now_ns + nanoseconds(ASK_ORIGIN_EVERY_S)

    def _state(self, now_ns: int) -> State | None:
        control, senses = self.control, self.senses
        if senses.was_reset:
            self._setpoints.begin_anew()
        under_way = control is not None and control.launched and not control.touched_down
        state = senses.state(now_ns, grounded=senses.telemetry.is_landed(now_ns) and not under_way)
        if state is not None:
            self.throttle.measure(now_ns)
            self._setpoints.checked_yaw = float(state.readings[POSE][3])
        return state

    def _objection(self, now_ns: int) -> str:
        senses = self.senses
        if reason := self.setup.objection or senses.telemetry.lack(now_ns) or senses.site.objection:
            return reason
        if reason := senses.tie.objection(senses.link_s):
            return reason
        if not self.heartbeats.armed:
            return "the vehicle is not armed; arm it from the transmitter, or with `arm`"
        if self.firmware.flies and senses.telemetry.is_landed(now_ns) and senses.battery.is_low:
            return f"the battery is too low to take off ({senses.battery})"
        return self.throttle.objection

    def _drop_requests(self, why: str) -> None:
        self._arming.withdraw(why)
        self.payload.break_off(why)
        if self.control is not None:
            self.control.drop_requests()

    def _is_for_us(self, ack: Any) -> bool:
        to_our_system = ack.target_system in (0, self._target[0])
        return to_our_system and ack.target_component in (0, self._settings.component)

    def _on_heartbeat(self, heartbeat: Any, now_ns: int) -> None:
        news = self.heartbeats
        mode_before, was_armed = news.mode, news.armed
        news.on_heartbeat(heartbeat, self.senses.uptime.newest_sent_ns, now_ns)
        self.senses.site.pinned |= news.armed
        if news.armed != was_armed:
            self._incidents.note("armed" if news.armed else "disarmed", "by its heartbeat", now_ns)
            self._arming.on_armed()
        elif news.mode != mode_before:
            self._arming.withdraw(f"the mode changed to {self.firmware.mode_name(news.mode)}")
        self._hand_over.on_heartbeat()
        if self.control is not None and not self._hand_over.is_under_way(now_ns):
            self.control.on_heartbeat(news.mode, now_ns, armed=news.armed)

    def _on_reboot(self, now_ns: int) -> None:
        why = "the autopilot has restarted"
        self._incidents.note("reboot", why, now_ns)
        self._drop_requests(why)
        self._hand_over.call_off()
        self.senses.on_reboot()
        self.streams.ask_again()
        self._parameters.ask_again()
        if self.control is not None:
            self.control.seize(why)
