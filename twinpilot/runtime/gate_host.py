"""The gate's host: it joins the gate, the engagement and the operator's words to a vehicle.

Nothing else ever sends a vehicle a setpoint, be it simulated or real. The host does no I/O. Its
transport gives it the time and each message, and carries away what it has for the pilot's host and
for the operator.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from twinpilot.runtime import thrust_and_rates
from twinpilot.runtime.braking import Braking
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.engagement import (
    DRIVING,
    WITHIN_AN_EPISODE,
    Cause,
    Engagement,
    Mode,
    ModeChange,
)
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import Journal, JournaledGate, Listener
from twinpilot.runtime.messages import Damage, Heartbeat, Message, Start
from twinpilot.runtime.readiness import Readiness
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.skills import Skills
from twinpilot.runtime.state_validator import sendable
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    Goal,
    Halt,
    Instruction,
    Orders,
    Point,
    Progress,
    Proposal,
    Readings,
    Reason,
    Reply,
    Reset,
    Setpoint,
    Shutdown,
    Signal,
    SkillCall,
    State,
    Timer,
    Yield,
    nanoseconds,
)
from twinpilot.runtime.vehicle import (
    GATE_NOTICE,
    Armable,
    Incident,
    Manual,
    SimulatorLink,
    Status,
    Vehicle,
)

if TYPE_CHECKING:
    from twinpilot.missions.intake import MissionIntake, Outcome

STOPS_EVERY_S = 0.05
PILOT_SILENT_S = 2.0  # several heartbeats, after which the pilot is taken to be gone
NO_PILOT = "the pilot is still starting, or has ended"
TOO_LONG = "the takeover was not a short one"

OperatorNews = Reply | ModeChange | Incident


class GatePorts(NamedTuple):
    """Where the gate's host puts what it has for others. None of these may block."""

    to_pilot: Callable[[Message], None]
    to_operator: Callable[[OperatorNews], None]
    journal: Listener | None = None


class HostSettings(NamedTuple):
    """What a real vehicle's host needs beside the gate's settings.

    A backup manoeuvre that lasts `handover_s` hands the vehicle over. With `deadman_s`, a switch
    has to be reported as held that often. `opening` is a mission that each episode begins with.
    A takeover that is over within `yields_s` is handed back. `auto_engage` is for the gate alone.
    """

    handover_s: float = math.inf
    deadman_s: float | None = None
    opening: str | None = None
    yields_s: float = 0.0
    auto_engage: bool = False


def _ends_the_task(event: object) -> bool:
    """Say whether the vehicle drops what it was doing, and with it any skill that is under way."""
    if isinstance(event, Orders):
        return event.has_steps
    return event.cancels if isinstance(event, Halt) else isinstance(event, Goal)


class GateHost:
    """The gate, with the engagement, the operator's words and the one link to the vehicle.

    Call `poll` every few milliseconds. Each spell of driving or shadowing is an episode. A person
    engages a real vehicle, and a simulator engages itself with a `Start` for each episode.
    """

    no_pilot = NO_PILOT

    def __init__(
        self,
        domain: Domain,
        gate: JournaledGate,
        intake: MissionIntake,
        vehicle: Vehicle,
        ports: GatePorts,
        gate_settings: GateSettings,
        settings: HostSettings,
    ) -> None:
        self._domain, self._gate, self.intake, self._vehicle = domain, gate, intake, vehicle
        self._to_pilot, self._to_operator = ports.to_pilot, ports.to_operator
        self._settings, self.skills = settings, Skills()
        self._signals: dict[str, bool] = {}
        self._vehicle_journal = Journal("vehicle", ports.journal)
        self._operator_journal = Journal("operator", ports.journal)
        self._is_real = not isinstance(vehicle, SimulatorLink)
        handover_s = max(settings.handover_s, 2 * domain.period_s)
        self._engagement = Engagement(handover_s, settings.yields_s)
        by_rates = tuple(domain.actions.names) == thrust_and_rates.NAMES
        self._braking = Braking(applies=self._is_real and by_rates)
        self._readiness = Readiness(domain, gate_settings)
        self._held_until_ns = -math.inf if settings.deadman_s else math.inf
        self._episodes = itertools.count()
        self._status = Status(objection="the vehicle has not been heard yet")
        self._pilot_objection, self._pilot_heard_ns = NO_PILOT, -math.inf
        self._setpoint: Setpoint = ()
        self._last_resort = domain.standstill(())
        self._sent_ns, self._trouble, self._send_error = -math.inf, "", ""
        self._damage = ""  # a fault of each state, until the backup manoeuvre has answered it
        self._damage_told = ""  # so that damage which lasts is one incident
        self._measured: tuple[float, ...] = ()
        self._answered = False  # whether the gate has given a command in this episode
        self.episode = NO_EPISODE
        self.readings: Readings = {}

    @property
    def mode(self) -> Mode:
        return self._engagement.mode

    @property
    def due_ns(self) -> float:
        """The time at which the gate's next input is overdue, and `poll` has work to do."""
        return self._gate.due_ns

    # From the vehicle and the pilot.

    def receive(self, message: Message, now_ns: int) -> None:
        """Take a message from the pilot's host, a simulator, or a robot's sensors."""
        if isinstance(message, Proposal):
            self._ask_gate(message, now_ns)
        elif isinstance(message, State):
            self._on_state(message, now_ns)
        elif isinstance(message, Heartbeat):
            self._pilot_objection, self._pilot_heard_ns = message.objection, now_ns
        elif isinstance(message, Briefing):
            self._carry_out(self.intake.receive(message, now_ns), now_ns)
            self._hear_early_words(now_ns)  # at once, since they may be a call to stop
        elif isinstance(message, Progress):
            self._carry_out(self.intake.follow(message, self.readings, now_ns), now_ns)
        elif isinstance(message, SkillCall):
            self._on_skill_call(message)
        elif isinstance(message, Goal):
            self.head_for(message.position, now_ns)
        elif isinstance(message, Start):
            self._start(message, now_ns)
        elif isinstance(message, Damage):
            self._on_damage(message.text, now_ns)

    def poll(self, now_ns: int) -> None:
        """Read the vehicle's link, run the timers, and repeat the setpoint if that is due."""
        status = self._status = self._ask_vehicle(now_ns)
        for news in status.news:
            self._report(news, now_ns)
        self._follow(status, now_ns)
        if status.state is not None:
            self._on_state(status.state, now_ns)
        if now_ns >= self._gate.due_ns:
            self._ask_gate(Timer(), now_ns)
        elif self._is_real and self._gate.due_ns == math.inf and self._readiness.is_silent(now_ns):
            self._fault(str(Reason.STATE_TIMEOUT), now_ns)  # the gate waits for a first state
        self._keep_sending(now_ns)
        self._hear_early_words(now_ns)

    def winds_down(self, now_ns: int) -> bool:
        """Call this in place of `poll` before `close`, for as long as the gate has to brake."""
        if brakes := self._braking.is_needed(self.mode, self.readings, now_ns):
            self._change(Cause.DISENGAGE, now_ns)
            self.poll(now_ns)
        return brakes

    def close(self, now_ns: int) -> None:
        """Let go of the vehicle. A takeover that has come but was not yet read still counts."""
        self._follow(self._ask_vehicle(now_ns)._replace(in_control=False), now_ns)
        self._change(Cause.SHUTDOWN, now_ns)
        self.skills.cancel()

    # From the operator. Each method that gives text gives the reason for a refusal, or nothing.

    def press(self, button: Cause, now_ns: int) -> str:
        """Press one of the engagement's buttons."""
        refusal = self._engagement.refusal(button)
        if button is Cause.ENGAGE:
            refusal = refusal or self.preflight(now_ns)
        elif button is Cause.SHADOW:
            refusal = refusal or self.pilot_objection(now_ns) or self._readiness.objection(now_ns)
        if refusal:
            return refusal
        self._change(button, now_ns)
        self.poll(now_ns)
        return ""

    def preflight(self, now_ns: int) -> str:
        """Say why the vehicle could not be engaged now."""
        status = self._status
        objection = self.pilot_objection(now_ns) or status.objection or status.takeover
        unheld = "the deadman switch is not held" if now_ns > self._held_until_ns else ""
        return objection or status.fault or self._readiness.objection(now_ns) or unheld

    def pilot_objection(self, now_ns: int) -> str:
        """Say why pilot and planner are not ready to drive."""
        return self._pilot_objection if self._hears_pilot(now_ns) else NO_PILOT

    def arm(self, now_ns: int) -> str:
        """Ask the vehicle to arm itself."""
        if not isinstance(self._vehicle, Armable):
            return "this vehicle needs no arming"
        return self._engagement.refusal(Cause.ENGAGE) or self._vehicle.arm(now_ns)

    def hold(self, held: bool, now_ns: int) -> None:
        """Report the deadman switch's position. Silence counts as letting go."""
        lasts_ns = nanoseconds(self._settings.deadman_s or 0)
        self._held_until_ns = now_ns + lasts_ns if held else -math.inf

    def hear(self, text: str, now_ns: int) -> None:
        """Take the operator's words. The answer goes to the operator, now or once they are read."""
        engagement = self._engagement if self._is_real else None
        self._carry_out(self.intake.hear(text, self.readings, now_ns, engagement), now_ns)

    def open_with(self, text: str, now_ns: int) -> None:
        """Take the mission that an episode begins with. The vehicle waits until it is read."""
        self._carry_out(self.intake.open_with(text, self.readings, now_ns), now_ns)

    def confirm(self, now_ns: int) -> str:
        """Start the mission that was read back last."""
        outcome = self.intake.confirm(now_ns)
        self._carry_out(outcome, now_ns)
        return outcome.refusal

    def head_for(self, position: Point, now_ns: int) -> str:
        """Give gate and pilot a new goal."""
        outcome = self.intake.take_goal(position)
        self._carry_out(outcome, now_ns)
        return outcome.refusal

    def go_through(self, stops: tuple[Point, ...], now_ns: int) -> None:
        """Give gate and pilot a row of goals, unless the intake has an objection to goals."""
        self._carry_out(self.intake.take_stops(stops), now_ns)

    def drop_goals(self, now_ns: int) -> None:
        """Have the vehicle come to rest, and wait for its next goal."""
        self._carry_out(self.intake.drop_goals(), now_ns)

    def signal(self, event: str, holds: bool) -> None:
        """Report whether an event holds. That stands, also in later episodes, until it changes."""
        if self._signals.get(event, False) != holds:
            self._signals[event] = holds
            self._to_pilot(Signal(self.episode, event, holds))

    # The path from a state to a command.

    def _on_state(self, state: State, now_ns: int) -> None:
        fault = state.fault or self._damage or self._send_error or self._status.fault
        state = sendable(replace(state, episode=self.episode, fault=fault))
        self.readings = state.readings
        self._readiness.note(state, now_ns)
        if self.episode != NO_EPISODE:
            self.intake.note(state)
            # A call that crossed a stop, or a short takeover, waits until that is over.
            if not self.intake.halted and self.mode is not Mode.YIELDING:
                self.skills.start(now_ns)
            for result in self.skills.results(now_ns):
                self._to_pilot(result)
            self._to_pilot(state)
        if self._braking.pending:  # for each state, since any orders would end the halt
            self._ask_gate(Halt(self.episode), now_ns)
        self._ask_gate(state, now_ns)

    def _ask_gate(self, event: GateEvent, now_ns: int) -> None:
        if self.episode == NO_EPISODE or (command := self._gate.handle(event, now_ns)) is None:
            return
        if self.mode in DRIVING:
            self._send(command.setpoint, now_ns)
            self._answered = True
        self._measured = command.measured
        self._to_pilot(command)
        if command.notice:
            self._to_operator(Incident(GATE_NOTICE, command.notice))
        if command.answers_a_fault:
            self._damage = ""
            self._fault(f"{command.reason} {self._status.fault or command.detail}".strip(), now_ns)
        else:
            self._damage_told = ""
            self._change(Cause.RECOVERED, now_ns)

    def _on_skill_call(self, call: SkillCall) -> None:
        """Have a skill done with the next state, but only on a vehicle that is being driven."""
        if call.episode == self.episode and self.mode in (*DRIVING, Mode.YIELDING):
            self.skills.ask(call)
        else:
            self.skills.refuse(call, "the vehicle is not being driven")

    def _on_damage(self, text: str, now_ns: int) -> None:
        if self.episode != NO_EPISODE:
            self._damage = text
        if text != self._damage_told:
            self._damage_told = text
            self._report(Incident("damaged_message", text), now_ns)

    def _send(self, setpoint: Setpoint, now_ns: int) -> None:
        self._setpoint, self._sent_ns = setpoint, now_ns
        if setpoint:
            self._send_error = self._guarded(lambda: self._vehicle.send(setpoint, now_ns), now_ns)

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

    # The operator's words.

    def _carry_out(self, outcome: Outcome, now_ns: int) -> None:
        if outcome.button is not None:
            self.press(outcome.button, now_ns)
        if said := [each for each in outcome.events if not isinstance(each, Goal)]:
            self._operator_journal.note(now_ns, *said)
        for event in outcome.events:
            if _ends_the_task(event):
                self.skills.cancel()
            if isinstance(event, Goal | Orders | Halt):
                self._ask_gate(event, now_ns)  # it holds the limits before the pilot knows the way
            if not isinstance(event, Instruction):
                self._to_pilot(event)
        if outcome.reply is not None:
            self._to_operator(outcome.reply)
        if outcome.instruction is None:
            return
        if self._hears_pilot(now_ns):
            self._to_pilot(replace(outcome.instruction, skills=self.skills.names))
        else:
            self.receive(Briefing.of(outcome.instruction, refusal=self.no_pilot), now_ns)

    def _hear_early_words(self, now_ns: int) -> None:
        if outcome := self.intake.take_early_words(self.readings, now_ns):
            self._carry_out(outcome, now_ns)

    def _hears_pilot(self, now_ns: int) -> bool:
        return now_ns - self._pilot_heard_ns <= nanoseconds(PILOT_SILENT_S)

    # Engagement.

    def _follow(self, status: Status, now_ns: int) -> None:
        if status.takeover:
            if self._settings.yields_s:
                self._change(Cause.SHORT_TAKEOVER, now_ns, status.takeover)
            self._change(Cause.TAKEOVER, now_ns, status.takeover)
        if status.finished:
            self._change(Cause.FINISHED, now_ns, status.finished)
        if self._braking.pending:
            self._change(self._braking.pending, now_ns)
        if now_ns > self._held_until_ns:
            self._change(Cause.DEADMAN, now_ns)
        if status.in_control:
            self._change(Cause.GRANTED, now_ns)
        if cause := self._engagement.overdue(now_ns):
            details = {Cause.NOT_GRANTED: status.objection, Cause.NO_HAND_BACK: TOO_LONG}
            self._change(cause, now_ns, details.get(cause, self._trouble))
        if self.mode is Mode.YIELDING and not status.takeover:
            objection = self.preflight(now_ns)
            self._change(Cause.NO_HAND_BACK if objection else Cause.HAND_BACK, now_ns, objection)

    def _fault(self, trouble: str, now_ns: int) -> None:
        self._trouble = trouble
        self._change(Cause.FAULT, now_ns, trouble)
        self._change(Cause.NO_HAND_BACK, now_ns, trouble)

    def _change(self, cause: Cause, now_ns: int, detail: str = "") -> None:
        if due := self._braking.due(cause, self.mode, self.readings, now_ns):
            self._change_now(due, now_ns, detail)

    def _change_now(self, cause: Cause, now_ns: int, detail: str) -> None:
        engagement = self._engagement
        had_it = engagement.commanding
        if (change := engagement.handle(cause, now_ns, detail)) is None:
            return
        withdrawn = cause in (Cause.STOP, Cause.DISENGAGE)  # which also ends a request to arm
        if (had_it or withdrawn) and not engagement.commanding:
            is_taken = cause in (Cause.TAKEOVER, Cause.SHORT_TAKEOVER)
            stop = self._stop() if had_it and not is_taken else ()
            self._guarded(lambda: self._vehicle.release(stop, now_ns), now_ns)
            self._send_error = ""
        elif cause in (Cause.ENGAGE, Cause.HAND_BACK):
            self._guarded(lambda: self._engage(now_ns), now_ns)
        elif cause is Cause.STOP and had_it:
            self._send(self._stop(), now_ns)
        if cause not in WITHIN_AN_EPISODE:
            self._next_episode(now_ns)
        elif cause in (Cause.SHORT_TAKEOVER, Cause.HAND_BACK):
            self._ask_gate(news := Yield(self.episode, self.mode is Mode.YIELDING), now_ns)
            self._to_pilot(news)
        self._report(change, now_ns)

    def _engage(self, now_ns: int) -> None:
        self._setpoint, self._sent_ns = self._domain.envelope.holding(self.readings), -math.inf
        self._answered = False
        self._vehicle.engage(now_ns)

    def _next_episode(self, now_ns: int) -> None:
        running = self.mode in (Mode.SHADOW, Mode.ENGAGED)
        if running or self.episode != NO_EPISODE:
            self._gate.handle(Shutdown(), now_ns)
            self._begin(next(self._episodes) if running else NO_EPISODE, now_ns)
        if running and self._settings.opening is not None:
            self.open_with(self._settings.opening, now_ns)

    def _start(self, start: Start, now_ns: int) -> None:
        """Engage a simulator, which has nobody to press the buttons, and nothing left to stop."""
        if self._is_real:
            return
        self._engagement.handle(Cause.DISENGAGE, now_ns)
        if start.episode != NO_EPISODE:
            for cause in (Cause.SHADOW,) if start.shadow else (Cause.ENGAGE, Cause.GRANTED):
                self._engagement.handle(cause, now_ns)
        self._sent_ns, self.readings = -math.inf, start.readings
        if not start.same_vehicle:
            self._measured = ()
        self._begin(start.episode, now_ns)
        if start.goal:
            self.head_for(start.goal, now_ns)
        if start.opening is not None:
            self.open_with(start.opening, now_ns)

    def _begin(self, episode: int, now_ns: int) -> None:
        self.episode, self._answered, self._damage = episode, False, ""
        self._gate.handle(Reset(episode, self.mode is Mode.SHADOW, self._measured), now_ns)
        self._to_pilot(Reset(episode))
        self.skills.cancel()
        for event in filter(self._signals.get, self._signals):
            self._to_pilot(Signal(episode, event, True))
        self._carry_out(self.intake.begin(episode), now_ns)

    # A vehicle that raises must not take the gate with it.

    def _ask_vehicle(self, now_ns: int) -> Status:
        try:
            return self._vehicle.poll(now_ns)
        except Exception as error:
            if repr(error) == self._status.fault:
                return Status(fault=repr(error))
            return Status(fault=repr(error), news=(Incident("vehicle_error", repr(error)),))

    def _guarded(self, call: Callable[[], None], now_ns: int) -> str:
        try:
            call()
        except Exception as error:
            if repr(error) != self._send_error:
                self._report(Incident("vehicle_error", repr(error)), now_ns)
            return repr(error)
        return ""

    def _report(self, news: ModeChange | Incident | Manual, now_ns: int) -> None:
        # A simulator's modes say nothing that its episodes and commands do not.
        if self._is_real or not isinstance(news, ModeChange):
            self._vehicle_journal.note(now_ns, news)
        if not isinstance(news, Manual):
            self._to_operator(news)
