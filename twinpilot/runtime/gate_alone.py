"""The gate alone: it guards somebody else's controller, and has no pilot and no planner.

Such a controller keeps its own pace, and says nothing while it has nothing to do. So its command is
judged as it comes, on the newest state, and again on each later state for as long as it stands.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol, runtime_checkable

from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.domain import Domain, Envelope, Timing
from twinpilot.runtime.engagement import DRIVING, Cause
from twinpilot.runtime.gate import Gate, GateEvent, safest
from twinpilot.runtime.gate_host import GateHost
from twinpilot.runtime.messages import Message
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import (
    Action,
    Command,
    Goal,
    Halt,
    Orders,
    Phase,
    Point,
    Proposal,
    Reason,
    Reset,
    Situation,
    Source,
    State,
    Yield,
    nanoseconds,
)

STOPS_FOR_NS = nanoseconds(0.5)  # so that a lost stop is followed by another
AT_REST_NS = nanoseconds(1.0)
FROZEN_NS, BACKLOG_NS = nanoseconds(0.5), nanoseconds(0.05)  # in which a queue is read to its end
ROUNDING = 1e-6  # of a float32, as some messages and most Gymnasium actions are
RUNS_ALONE = "the gate runs alone, with no pilot to take a goal or a mission"
HELD_UP = "the gate was held up, so the controller's command may be an old one"
PAST_LIMITS = (
    "{} asks for more than the body's limits, and is held to them. Give both the same limits"
)


def proposal_of(episode: int, stamp_ns: int, action: Action, fault: str = "") -> Proposal:
    """Make a controller's proposal. One that names a state yet to come waits for that state."""
    return Proposal(episode, stamp_ns, action, Source.EXTERNAL, Phase.NORMAL, 0.0, fault)


@runtime_checkable
class Accommodating(Protocol):
    """An envelope that has other remedies for a controller than for the pilot."""

    def for_controller(self) -> Envelope: ...


class GateAlone(Gate):
    """The gate behind a controller, which its messages call `controller`.

    A command stands for one period and `proposal_timeout`. Then the vehicle is stopped, and after
    that the gate is idle: it sends nothing, and does not mind if someone else moves the vehicle.
    """

    def __init__(self, domain: Domain, settings: GateSettings, controller: str) -> None:
        if isinstance(domain.envelope, Accommodating):
            domain = replace(domain, envelope=domain.envelope.for_controller())
            example = domain.example()  # judged now, so that nothing is compiled in mid-drive
            stop, _ = domain.envelope.backup(example.setpoint)
            safest(domain.envelope, example, stop, Timing(0.0, domain.period_s))
        super().__init__(domain, settings)
        self._controller, self._stands_ns = controller, self._period_ns + self._proposal_timeout_ns
        self._silence = f"{controller} has been silent for {self._stands_ns * 1e-9:.3g} s"

    @property
    def due_ns(self) -> float:
        return min(self._state_due_ns, self._lapses_ns)

    def _begin(self, reset: Reset) -> None:
        super()._begin(reset)
        self._newest: Situation | None = None  # unless there is none to drive on
        self._standing: Proposal | None = None
        self._lapses_ns, self._stops_until_ns, self._is_idle = math.inf, -math.inf, True

    @property
    def _keeps_hands_off(self) -> bool:
        return self._is_idle or self._yields

    def _decide(self, event: GateEvent, now_ns: int) -> Command | None:
        if self._standing is None and now_ns >= self._stops_until_ns:
            self._is_idle = self._has_stopped()
        return super()._decide(event, now_ns)

    def _on_operator(self, event: Goal | Orders | Halt | Yield, now_ns: int) -> Command | None:
        self._newest = None  # so that no command slips through before the next state
        return super()._on_operator(event, now_ns)

    def _on_state(self, state: State, now_ns: int) -> Command | None:
        if (command := super()._on_state(state, now_ns)) is not None:
            self._newest = None
        elif self._waiting is not None:
            self._drop_if_lapsed(now_ns)  # a host that was held up has not run its timer yet
            self._newest, command = self._waiting, self._judge(self._waiting, now_ns)
        return command

    def _on_proposal(self, proposal: Proposal, now_ns: int) -> Command | None:
        if proposal.episode != self._episode:
            return None
        self._standing, self._lapses_ns, self._is_idle = proposal, now_ns + self._stands_ns, False
        if proposal.stamp_ns > self._validator.stamp_ns:
            return None
        return self._judge_anew(now_ns)

    def _on_timer(self, now_ns: int) -> Command | None:
        if now_ns < self.due_ns:
            return None
        self._drop_if_lapsed(now_ns)
        return self._judge_anew(now_ns)

    def _drop_if_lapsed(self, now_ns: int) -> None:
        if now_ns >= self._lapses_ns:
            self._standing, self._lapses_ns, self._is_idle = None, math.inf, self._has_stopped()
            self._stops_until_ns = now_ns + STOPS_FOR_NS

    def _judge_anew(self, now_ns: int) -> Command | None:
        """Judge on the newest state, however many commands have answered it, until it is stale."""
        if now_ns >= self._state_due_ns:
            self._newest = None
            return super()._on_timer(now_ns)
        return None if self._newest is None else self._judge(self._newest, now_ns)

    def _judge(self, situation: Situation, now_ns: int) -> Command:
        # All that was sent since these readings came is still to show in them.
        self._since_ns = min(self._since_ns, self._validator.read_ns)
        if self._is_idle:
            return self._stand_by(Reason.IDLE)
        if (proposal := self._standing) is None:
            return self._backup(situation, now_ns, Reason.PROPOSAL_TIMEOUT, self._silence)
        if not self._domain.actions.contains(proposal.action):
            fault = proposal.fault or f"{self._controller} gave {proposal.action}, not an action"
            return self._backup(situation, now_ns, Reason.INVALID_PROPOSAL, fault)
        return self._answer(situation, lambda here: self._screen(here, proposal, now_ns))

    def _screen(self, situation: Situation, proposal: Proposal, now_ns: int) -> Command:
        """Screen it, and say so if the body's limits change it, so that `passed` is untouched."""
        actions, wanted = self._domain.actions, proposal.action
        if isinstance(actions, Continuous) and _differ(actions.clipped(wanted), wanted):
            self._notices.add(PAST_LIMITS.format(self._controller))
        command = super()._screen(situation, proposal, now_ns)
        if command.reason is Reason.PASSED and _differ(command.action, wanted):
            return replace(command, source=Source.GATE, reason=Reason.LIMITED)
        return command

    def _rests(self, situation: Situation, proposal: Proposal) -> bool:
        """A controller that says to stop is never overruled for a dodge, however it steers.

        No thrust and rates say that: those of a hover also keep up a cruise.
        """
        stop, _ = self._envelope.backup(situation.setpoint)
        if self._recovering or proposal.action[0] != stop[0]:
            return False
        return (
            proposal.action == stop or self._envelope.setpoint(situation, proposal.action) == stop
        )

    def _has_stopped(self) -> bool:
        return self._setpoint in ((), self._domain.standstill(self._setpoint))


def _differ(first: Action, second: Action) -> bool:
    return math.dist(first, second) > ROUNDING


class GateAloneHost(GateHost):
    """The host of the gate alone, which needs no pilot and takes no goal.

    With `auto_engage` it engages itself, once, unless a person has pressed a button first. It waits
    until the controller has asked for no motion for a second, so its start sets nothing off.
    """

    no_pilot = RUNS_ALONE
    _is_left_to_itself, _stamp_ns = True, -1
    _urged_ns = _awake_ns = _thawed_ns = -math.inf

    def propose(self, action: Action, now_ns: int, fault: str = "") -> None:
        """Take the controller's command, as it comes. With a `fault` there is no action."""
        self._note_awake(now_ns)
        if now_ns - self._thawed_ns < BACKLOG_NS:
            action, fault = (), HELD_UP
        self._ask_gate(proposal_of(self.episode, self._stamp_ns, action, fault), now_ns)

    def poll(self, now_ns: int) -> None:
        self._note_awake(now_ns)
        super().poll(now_ns)

    def _note_awake(self, now_ns: int) -> None:
        """Notice a freeze, since a command does not say how long it has waited in a queue."""
        if now_ns - self._awake_ns > FROZEN_NS:
            self._thawed_ns = now_ns
        self._awake_ns = now_ns

    def note_urged(self, now_ns: int) -> None:
        """Note that the controller asks for motion, or may be doing so unheard."""
        self._urged_ns = now_ns

    def receive(self, message: Message, now_ns: int) -> None:
        super().receive(message, now_ns)
        if isinstance(message, State):
            self._stamp_ns = message.stamp_ns
            if self.is_about_to_engage and not self.reason_to_wait(now_ns):
                self.press(Cause.ENGAGE, now_ns)

    @property
    def is_about_to_engage(self) -> bool:
        return self._settings.auto_engage and self._is_left_to_itself

    def reason_to_wait(self, now_ns: int) -> str:
        """Say why it does not engage itself now."""
        if now_ns - self._urged_ns < AT_REST_NS:
            return self.preflight(now_ns) or "the controller is not at rest; stop it, or engage"
        return self.preflight(now_ns)

    def press(self, button: Cause, now_ns: int) -> str:
        if button is Cause.ENGAGE and self.mode in DRIVING:
            return ""  # a caller cannot know whether it has just engaged itself
        refusal = super().press(button, now_ns)
        self._is_left_to_itself &= bool(refusal)
        return refusal

    def hear(self, text: str, now_ns: int) -> None:
        if self.is_about_to_engage and self.intake.call_in(text):
            self.press(Cause.DISENGAGE, now_ns)  # or it would engage itself in a moment
        super().hear(text, now_ns)

    def pilot_objection(self, now_ns: int) -> str:
        return ""

    def head_for(self, position: Point, now_ns: int) -> str:
        return RUNS_ALONE
