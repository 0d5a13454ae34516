"""Takes control of the vehicle, steers it, and hands it back to the autopilot's own hold."""

from __future__ import annotations

import math

from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.mavlink.commands import SET_MODE, TAKE_OFF, Commands, Heartbeats, Request
from twinpilot.vehicles.mavlink.firmware import Firmware
from twinpilot.vehicles.mavlink.telemetry import IN_AIR, LANDING, ON_GROUND, Telemetry, velocity_mps
from twinpilot.vehicles.mavlink.throttle import Rates
from twinpilot.vehicles.robot import BodySpec

CLIMBING_MPS = 0.05
TAKE_OFF_M, TAKE_OFF_S = 0.5, 10.0
AWAITED_S = 5.0  # for a mode, through every retry and the heartbeat after the last
TOUCHING_M = 0.1
GENTLE_MPS = 1.0  # within which a drone that sinks under rates means to land
SETTLING_S = 0.5  # on the ground, in which the pilot sees that it has arrived


class Control:
    """Follows one spell of control, from asking for the mode until letting go.

    Each spell has an object of its own, so that nothing of one can outlive it. Any change of mode
    that it did not ask for is a takeover.
    """

    def __init__(
        self,
        firmware: Firmware,
        body: BodySpec,
        commands: Commands,
        telemetry: Telemetry,
        mode: int,
        now_ns: int,
    ) -> None:
        self._firmware, self._commands, self._telemetry = firmware, commands, telemetry
        self._lowest_m = body.lowest_flight_m
        self._take_off_m = min(TAKE_OFF_M, body.cruise_height_m)
        self._mode, self._asked_mode = mode, mode
        self._streamed_ns = now_ns + nanoseconds(firmware.prestream_s)
        self._awaited_until_ns = 0
        self._mode_request: Request | None = None
        self._take_off: Request | None = None
        self._take_off_ns, self._flown, self._down_ns = 0, False, math.inf
        self.granted = self.launched = self._sinking = False
        self.takeover = self.finished = self.fault = ""

    @property
    def touched_down(self) -> bool:
        return self._down_ns < math.inf

    @property
    def objection(self) -> str:
        failure = self._mode_request.failure if self._mode_request else ""
        name = self._firmware.mode_name(self._firmware.our_mode)
        return "" if self.granted else failure or f"no heartbeat has confirmed {name}"

    def on_heartbeat(self, mode: int, now_ns: int, *, armed: bool) -> None:
        firmware, before = self._firmware, self._mode
        self._mode = mode
        landing = self.granted and self._asked_mode == firmware.land_mode
        # PX4 leaves its failsafe for Offboard by itself, as soon as setpoints come again.
        resumed = mode == firmware.our_mode and not self.granted
        if not armed and (landing or self.touched_down):
            self._touch_down(now_ns)  # on disarming, PX4 may go back to an earlier mode
        elif mode not in (before, self._asked_mode) and not resumed:
            self.seize(f"the mode changed to {firmware.mode_name(mode)}")
        elif not armed:
            self.drop_requests()
            self.finished = "the vehicle has disarmed"
        elif mode == self._asked_mode or resumed:
            self._asked_mode = mode
            self._commands.cancel(SET_MODE)
            self.granted |= mode == firmware.our_mode and now_ns >= self._streamed_ns

    def seize(self, why: str) -> None:
        self.drop_requests()
        self.takeover = self.takeover or why

    def drop_requests(self) -> None:
        self._commands.cancel(SET_MODE, TAKE_OFF)

    def tick(self, now_ns: int) -> None:
        if self.takeover or self.finished:
            return
        ours, landed_state = self._firmware.our_mode, self._telemetry.landed_state
        unasked = not self.granted and self._mode_request is None and self._mode != ours
        if unasked and now_ns >= self._streamed_ns:
            self._ask_for(ours, now_ns)
        if self.granted and self._mode == ours and now_ns > self._awaited_until_ns:
            self._asked_mode = ours  # a Land that comes after this is somebody else's
        self._flown |= self._firmware.flies and landed_state in (IN_AIR, LANDING)
        if self._flown and landed_state == ON_GROUND:
            self._touch_down(now_ns)
        if now_ns - self._down_ns >= nanoseconds(SETTLING_S):
            self.finished = "the vehicle has landed"

    def steer(self, command: Motion | Rates, now_ns: int) -> Motion | Rates | None:
        """Return what to send for the command that the gate has passed, if anything."""
        firmware = self._firmware
        if self.takeover or self.finished:
            return None
        if not self.granted or self.touched_down:
            return Motion()
        motion = command if isinstance(command, Motion) else self._gentle_descent()
        self.launched |= self._flown or motion.up_mps > CLIMBING_MPS
        if firmware.land_mode is not None:
            self._land_if_low(motion, firmware.land_mode, now_ns)
        if firmware.needs_take_off and self._takes_off(motion, now_ns):
            return None  # any setpoint would end the take-off
        return command if self._mode == firmware.our_mode else None

    def _gentle_descent(self) -> Motion:
        """Rates do not say where the drone is meant to go, so go by what it does."""
        velocity = velocity_mps(self._telemetry.position)
        return Motion(up_mps=min(velocity[2], 0.0) if math.hypot(*velocity) < GENTLE_MPS else 0.0)

    def _ask_for(self, mode: int, now_ns: int) -> None:
        what = f"for {self._firmware.mode_name(mode)}"
        request = Request(what, SET_MODE, self._firmware.mode_request(mode))
        self._asked_mode, self._mode_request = mode, self._commands.ask(request, now_ns)
        self._awaited_until_ns = now_ns + nanoseconds(AWAITED_S)

    def _land_if_low(self, motion: Motion, land_mode: int, now_ns: int) -> None:
        """Ask to land when it sinks below its band, which the gate allows only for a landing."""
        low = self._flown and self._telemetry.height_m < self._lowest_m
        sinking = low and motion.up_mps < -CLIMBING_MPS
        if sinking and not self._sinking and self._mode != land_mode:
            self._ask_for(land_mode, now_ns)
        elif not sinking and self._telemetry.height_m > TOUCHING_M:
            self._commands.cancel(SET_MODE)  # it may still arrive, but is not sent again
        self._sinking = sinking

    def _takes_off(self, motion: Motion, now_ns: int) -> bool:
        state, height_m = self._telemetry.landed_state, self._telemetry.height_m
        if state != ON_GROUND:
            self._commands.cancel(TAKE_OFF)
        aloft = state == IN_AIR or (state != ON_GROUND and height_m > self._take_off_m / 2)
        if aloft or motion.up_mps < CLIMBING_MPS:
            self._commands.cancel(TAKE_OFF)
            self._take_off = None
        elif self._take_off is not None:
            overdue = now_ns - self._take_off_ns > nanoseconds(TAKE_OFF_S)
            self.fault = self._take_off.failure or ("it did not take off" if overdue else "")
        elif state == ON_GROUND:
            parameters = (*[0.0] * 6, max(height_m, 0.0) + self._take_off_m)
            self._take_off = self._commands.ask(
                Request("to take off", TAKE_OFF, parameters), now_ns
            )
            self._take_off_ns = now_ns
        return self._take_off is not None

    def _touch_down(self, now_ns: int) -> None:
        self.drop_requests()
        self._down_ns = min(self._down_ns, now_ns)


AT_REST_MPS = 0.2
LONGEST_STOP_S = 3.0
BEFORE_FAILSAFE_S = 0.3  # by which PX4 is asked for its hold, before it gives up on the stop


class HandOver:
    """Leaves a vehicle that twinpilot has let go of in the autopilot's own hold.

    It lets the stop take effect first, since the hold brakes later than the gate allows for.
    """

    def __init__(
        self, firmware: Firmware, commands: Commands, news: Heartbeats, telemetry: Telemetry
    ) -> None:
        self._firmware, self._commands = firmware, commands
        self._news, self._telemetry = news, telemetry
        self._latest_ns: int | None = None
        self._request: Request | None = None

    @property
    def _is_in_our_mode(self) -> bool:
        return self._news.armed and self._news.mode == self._firmware.our_mode

    def begin(self, stands_s: float, now_ns: int) -> None:
        """Begin after the last stop, which PX4 keeps for `stands_s`."""
        landed = self._firmware.flies and self._telemetry.is_landed(now_ns)
        if self._is_in_our_mode and not landed:
            on_px4_s = min(stands_s, self._firmware.usual_timeout_s) - BEFORE_FAILSAFE_S
            waits_s = on_px4_s if self._firmware.is_px4 else LONGEST_STOP_S
            self._latest_ns, self._request = now_ns + nanoseconds(waits_s), None

    def call_off(self) -> None:
        if self._latest_ns is not None:
            self._commands.cancel(SET_MODE)
        self._latest_ns = None

    def is_under_way(self, now_ns: int) -> bool:
        """Whether the hold has just been asked for, and no heartbeat has shown it yet."""
        request = self._request
        return request is not None and request.tries > 0 and now_ns < request.due_ns

    def on_heartbeat(self) -> None:
        if not self._is_in_our_mode:
            self.call_off()
            self._request = None

    def tick(self, now_ns: int, *, leaving: bool = False) -> None:
        """Ask for the hold once it is due.

        ArduPilot keeps a stop for good, so a vehicle that still moves as we leave is better left
        so.
        """
        if self._latest_ns is None or self._request is not None:
            return
        at_rest = math.hypot(*velocity_mps(self._telemetry.position)) < AT_REST_MPS
        firmware = self._firmware
        if at_rest or now_ns >= self._latest_ns or (leaving and firmware.is_px4):
            what = f"for {firmware.mode_name(firmware.hold_mode)}"
            request = Request(what, SET_MODE, firmware.mode_request(firmware.hold_mode))
            self._request = self._commands.ask(request, now_ns)
