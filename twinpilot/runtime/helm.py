"""The gate, the engagement and a real vehicle, joined. Nothing else ever sends it a setpoint."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import DRIVING, Cause, Engagement, Mode, ModeChange
from twinpilot.runtime.gate import Gate, GateEvent
from twinpilot.runtime.journal import Journal, JournaledGate, Listener
from twinpilot.runtime.readiness import Readiness
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Readings,
    Reason,
    Reset,
    Setpoint,
    Shutdown,
    State,
    Timer,
    nanoseconds,
)
from twinpilot.runtime.vehicle import GATE_NOTICE, Armable, Incident, Manual, Status, Vehicle

STOPS_EVERY_S = 0.05
HelmNews = Reset | State | Command | ModeChange | Incident


class Helm:
    """Each spell of driving or shadowing is an episode. `tell` hears all that the shell passes on.

    The shell calls `poll` every few milliseconds. With a `deadman_s`, it also calls `hold`.
    """

    def __init__(
        self,
        domain: Domain,
        gate: Gate,
        settings: GateSettings,
        vehicle: Vehicle,
        listener: Listener | None,
        tell: Callable[[HelmNews], None],
        handover_s: float,
        deadman_s: float | None = None,
    ) -> None:
        self._domain, self._vehicle, self._tell = domain, vehicle, tell
        self._gate, self._journal = JournaledGate(gate, listener), Journal("vehicle", listener)
        self._engagement = Engagement(max(handover_s, 2 * domain.period_s))
        self._readiness = Readiness(domain, settings)
        self._deadman_s, self._held_until_ns = deadman_s, -math.inf if deadman_s else math.inf
        self._episodes = itertools.count()
        self._status = Status(objection="the vehicle has not been heard yet")
        self._setpoint: Setpoint = ()
        self._last_resort = domain.standstill(())
        self._sent_ns, self._trouble, self._send_error = -math.inf, "", ""
        self._measured: tuple[float, ...] = ()
        self._answered = False  # whether the gate has given a command in this episode
        self.episode = NO_EPISODE
        self.readings: Readings = {}

    @property
    def mode(self) -> Mode:
        return self._engagement.mode

    def press(self, button: Cause, now_ns: int, unready: str = "") -> str:
        """Gives the reason if it is refused. `unready` is the shell's own reason not to begin."""
        refusal = self._engagement.refusal(button)
        if button is Cause.ENGAGE:
            refusal = refusal or unready or self.preflight(now_ns)
        elif button is Cause.SHADOW:
            refusal = refusal or unready or self._readiness.objection(now_ns)
        if refusal:
            return refusal
        self._change(button, now_ns)
        self.poll(now_ns)
        return ""

    def arm(self, now_ns: int) -> str:
        if not isinstance(self._vehicle, Armable):
            return "this vehicle needs no arming"
        return self._engagement.refusal(Cause.ENGAGE) or self._vehicle.arm(now_ns)

    def hold(self, held: bool, now_ns: int) -> None:
        """The deadman switch's position. Silence counts as letting go."""
        self._held_until_ns = now_ns + nanoseconds(self._deadman_s or 0) if held else -math.inf

    def sense(self, state: State, now_ns: int) -> None:
        fault = state.fault or self._send_error or self._status.fault
        state = replace(state, episode=self.episode, fault=fault)
        self.readings = state.readings
        self._readiness.note(state, now_ns)
        self._tell(state)
        self.handle(state, now_ns)

    def handle(self, event: GateEvent, now_ns: int) -> None:
        if self.episode == NO_EPISODE or (command := self._gate.handle(event, now_ns)) is None:
            return
        if self.mode in DRIVING:
            self._send(command.setpoint, now_ns)
            self._answered = True
        self._measured = command.measured
        self._tell(command)
        if command.notice:
            self._tell(Incident(GATE_NOTICE, command.notice))
        if command.answers_a_fault:
            self._fault(f"{command.reason} {self._status.fault or command.detail}".strip(), now_ns)
        else:
            self._change(Cause.RECOVERED, now_ns)

    def poll(self, now_ns: int) -> None:
        status = self._status = self._ask_vehicle(now_ns)
        for news in status.news:
            self._note(news, now_ns)
        self._follow(status, now_ns)
        if status.state is not None:
            self.sense(status.state, now_ns)
        if now_ns >= self._gate.due_ns:
            self.handle(Timer(), now_ns)
        elif self._gate.due_ns == math.inf and self._readiness.is_silent(now_ns):
            self._fault(str(Reason.STATE_TIMEOUT), now_ns)  # the gate waits for a first state
        self._keep_sending(now_ns)

    def close(self, now_ns: int) -> None:
        """A takeover that has come but was not yet read still counts."""
        self._follow(self._ask_vehicle(now_ns)._replace(in_control=False), now_ns)
        self._change(Cause.SHUTDOWN, now_ns)

    def preflight(self, now_ns: int) -> str:
        """Why it could not be engaged now, or an empty string."""
        status = self._status
        objection = status.objection or status.takeover or status.fault
        unheld = "the deadman switch is not held" * (now_ns > self._held_until_ns)
        return objection or self._readiness.objection(now_ns) or unheld

    def _follow(self, status: Status, now_ns: int) -> None:
        if status.takeover:
            self._change(Cause.TAKEOVER, now_ns, status.takeover)
        if status.finished:
            self._change(Cause.FINISHED, now_ns, status.finished)
        if now_ns > self._held_until_ns:
            self._change(Cause.DEADMAN, now_ns)
        if status.in_control:
            self._change(Cause.GRANTED, now_ns)
        if cause := self._engagement.overdue(now_ns):
            detail = status.objection if cause is Cause.NOT_GRANTED else self._trouble
            self._change(cause, now_ns, detail)

    def _fault(self, trouble: str, now_ns: int) -> None:
        self._trouble = trouble
        self._change(Cause.FAULT, now_ns, trouble)

    def _change(self, cause: Cause, now_ns: int, detail: str = "") -> None:
        engagement = self._engagement
        had_it = engagement.commanding
        if (change := engagement.handle(cause, now_ns, detail)) is None:
            return
        withdrawn = cause in (Cause.STOP, Cause.DISENGAGE)  # which also ends a request to arm
        if (had_it or withdrawn) and not engagement.commanding:
            stop = self._stop() if had_it and cause is not Cause.TAKEOVER else ()
            self._guarded(lambda: self._vehicle.release(stop, now_ns), now_ns)
            self._send_error = ""
        elif cause is Cause.ENGAGE:
            self._guarded(lambda: self._engage(now_ns), now_ns)
        elif cause is Cause.STOP and had_it:
            self._send(self._stop(), now_ns)
        if cause not in (Cause.FAULT, Cause.RECOVERED):
            self._next_episode(now_ns)
        self._note(change, now_ns)

    def _engage(self, now_ns: int) -> None:
        self._setpoint, self._sent_ns = self._domain.envelope.holding(self.readings), -math.inf
        self._vehicle.engage(now_ns)

    def _next_episode(self, now_ns: int) -> None:
        running, self._answered = self.mode in (Mode.SHADOW, Mode.ENGAGED), False
        if running or self.episode != NO_EPISODE:
            self._gate.handle(Shutdown(), now_ns)
            self.episode = next(self._episodes) if running else NO_EPISODE
            self._gate.handle(Reset(self.episode, self.mode is Mode.SHADOW, self._measured), now_ns)
            self._tell(Reset(self.episode))

    def _keep_sending(self, now_ns: int) -> None:
        silent_s = (now_ns - self._sent_ns) * 1e-9
        period_s = self._vehicle.period_s
        if self.mode in DRIVING and self._answered:
            if silent_s >= period_s:
                self._send(self._setpoint, now_ns)
        elif self.mode in DRIVING and silent_s == math.inf:
            pass  # it needed no stops to be engaged, and may be moving; the gate speaks first
        elif self._engagement.commanding and silent_s >= min(period_s, STOPS_EVERY_S):
            self._send(self._stop(), now_ns)

    def _stop(self) -> Setpoint:
        try:
            return self._domain.standstill(self._setpoint)
        except Exception:
            return self._last_resort

    def _send(self, setpoint: Setpoint, now_ns: int) -> None:
        self._setpoint, self._sent_ns = setpoint, now_ns
        if setpoint:
            self._send_error = self._guarded(lambda: self._vehicle.send(setpoint, now_ns), now_ns)

    def _ask_vehicle(self, now_ns: int) -> Status:
        try:
            return self._vehicle.poll(now_ns)
        except Exception as error:
            news = (Incident("vehicle_error", repr(error)),) * (repr(error) != self._status.fault)
            return Status(fault=repr(error), news=news)

    def _guarded(self, call: Callable[[], None], now_ns: int) -> str:
        """A vehicle that raises must not take the gate with it."""
        try:
            call()
        except Exception as error:
            if repr(error) != self._send_error:
                self._note(Incident("vehicle_error", repr(error)), now_ns)
            return repr(error)
        return ""

    def _note(self, news: ModeChange | Incident | Manual, now_ns: int) -> None:
        self._journal.note(now_ns, news)
        if not isinstance(news, Manual):
            self._tell(news)
