"""The gate: the only way to the vehicle.

It denies by default. No state is answered twice, and neither a state nor a period without one waits
longer than its timeout for a command. A proposal becomes the command only if the envelope finds no
risk in it, judged on the newest state, and the predictor sees no better way. Where the domain's
monitor measures the vehicle to be worse than declared, the gate goes by that.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from twinpilot.runtime.actions import Continuous, same
from twinpilot.runtime.domain import Dodging, Domain, Envelope, Monitor, Recovering, Timing
from twinpilot.runtime.legs import Legs
from twinpilot.runtime.notices import Notices
from twinpilot.runtime.prediction import Predictor, second_opinion
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.state_validator import StateValidator
from twinpilot.runtime.types import (
    NO_EPISODE,
    REFUSALS,
    UNKNOWN_RISK,
    Action,
    Command,
    Goal,
    Halt,
    Orders,
    Proposal,
    Reason,
    Reset,
    Setpoint,
    Shutdown,
    Situation,
    Source,
    State,
    Timer,
    Yield,
    nanoseconds,
    with_measured,
)

GateEvent = Reset | Goal | Orders | Halt | Yield | State | Proposal | Timer | Shutdown

SENT_KEPT_S = 4.0  # more than the longest delay, and a sensor monitor's patience


def safest(
    envelope: Envelope, situation: Situation, wanted: Action, timing: Timing, *, dodges: bool = True
) -> tuple[Action, float]:
    """Choose `wanted` if it is safe, else the nearest action that is, else the least harmful."""
    if isinstance(envelope, Dodging):
        best, least_risk = envelope.safest(situation, wanted, timing, dodges=dodges)
        return best, _checked(least_risk)
    best, least_risk = wanted, _checked(envelope.risk(situation, wanted, timing))
    if least_risk > 0:
        for action in envelope.alternatives(situation, wanted):
            if (risk := _checked(envelope.risk(situation, action, timing))) < least_risk:
                best, least_risk = action, risk
            if least_risk == 0:
                break
    return best, least_risk


def _checked(risk: float) -> float:
    if not 0 <= risk <= 1:
        raise ValueError(f"the envelope gave the risk {risk}")
    return risk


class Gate:
    """A deterministic function of its events. Its host sends a `Timer` once `due_ns` is past."""

    def __init__(
        self, domain: Domain, settings: GateSettings, predictor: Predictor | None = None
    ) -> None:
        self._domain, self._envelope, self._settings = domain, domain.envelope, settings
        self._predictor = predictor
        self._recovering = self._envelope if isinstance(self._envelope, Recovering) else None
        self._period_ns = nanoseconds(domain.period_s)
        self._state_timeout_ns = nanoseconds(settings.state_timeout)
        self._proposal_timeout_ns = nanoseconds(settings.proposal_timeout)
        self._hold_s = settings.hold_s(domain.period_s)
        self._last_resort, _ = domain.envelope.backup(())
        self._begin(Reset(NO_EPISODE))

    @property
    def due_ns(self) -> float:
        """The time at which the next input is overdue, or never before an episode's first state."""
        if self._waiting is not None:
            return self._unanswered_since_ns + self._proposal_timeout_ns
        return self._state_due_ns

    def handle(self, event: GateEvent, now_ns: int) -> Command | None:
        command = self._decide(event, now_ns)
        if command is not None and command.setpoint:
            self._sent.append((self._validator.seconds(now_ns), command.setpoint))
            while self._sent[-1][0] - self._sent[0][0] > SENT_KEPT_S:
                self._sent.popleft()
            # Readings that may yet stand in for later ones need every command since they came.
            self._since_ns = (
                self._validator.read_ns if self._validator.may_stand_in(now_ns) else now_ns
            )
        return command

    def _decide(self, event: GateEvent, now_ns: int) -> Command | None:
        if isinstance(event, State):
            return self._on_state(event, now_ns)
        if isinstance(event, Proposal):
            return self._on_proposal(event, now_ns)
        if isinstance(event, Timer):
            return self._on_timer(now_ns)
        if isinstance(event, Goal | Orders | Halt | Yield):
            return self._on_operator(event, now_ns) if event.episode == self._episode else None
        if isinstance(event, Reset):
            self._begin(event)
            return None
        command = self._blind_backup(Reason.SHUTDOWN) if self.due_ns < math.inf else None
        self._begin(Reset(NO_EPISODE))
        return command

    def _begin(self, reset: Reset) -> None:
        self._episode, self._shadow = reset.episode, reset.shadow
        monitor = self._domain.monitor if self._settings.enabled else Monitor
        self._monitor = monitor(self._settings.actuation_delay, reset.measured)
        self._contradiction = ""
        self._notices = Notices(self._domain)
        self._setpoint: Setpoint = ()
        self._legs = Legs(self._domain)
        self._halted = self._yields = self._stepped_in = False
        self._validator = StateValidator(self._domain)
        self._sent: deque[tuple[float, Setpoint]] = deque()  # by when, in seconds
        self._since_ns = 0
        self._answered_stamp_ns = -1
        self._unanswered_since_ns = 0
        self._state_due_ns = math.inf
        self._waiting: Situation | None = None
        self._early: Proposal | None = None

    @property
    def _keeps_hands_off(self) -> bool:
        return self._yields

    def _on_operator(self, event: Goal | Orders | Halt | Yield, now_ns: int) -> Command | None:
        if isinstance(event, Yield):
            self._yields = event.begins
            return None
        self._legs.obey(event)
        if isinstance(event, Goal):  # any program may send one, so it lifts no halt
            return None
        self._halted = isinstance(event, Halt)
        if self._halted and self._waiting is not None:
            return self._backup(self._waiting, now_ns, Reason.STOPPED)
        return None

    def _on_state(self, state: State, now_ns: int) -> Command | None:
        if state.episode != self._episode or self._episode == NO_EPISODE:
            return None
        if not self._validator.admits(state.stamp_ns, now_ns):
            return None
        # This changes nothing unless the vehicle's clock was set back.
        self._answered_stamp_ns = min(self._answered_stamp_ns, state.stamp_ns - 1)
        # States that come faster than the timeout must not put off the wait for a proposal.
        if self._waiting is None:
            self._unanswered_since_ns = now_ns
        self._waiting = None
        self._state_due_ns = now_ns + self._period_ns + self._state_timeout_ns
        try:
            if fault := self._take(state, now_ns):
                return self._on_fault(state, fault, now_ns)
            readings = with_measured(self._validator.readings, self._monitor.measured)
            self._setpoint = self._setpoint or self._envelope.holding(readings)
            self._waiting = self._legs.situation(readings, self._setpoint)
        except Exception as error:
            return self._blind_backup(Reason.INVALID_STATE, repr(error))
        early, self._early = self._early, None
        if self._yields:
            return self._stand_by(Reason.YIELDED)
        if self._halted:
            return self._backup(self._waiting, now_ns, Reason.STOPPED)
        return self._on_proposal(early, now_ns) if early else None

    def _on_fault(self, state: State, fault: str, now_ns: int) -> Command:
        """Answer an unfit state. The last command was passed on the strength of the recovery."""
        if self._recovering:
            readings = with_measured(state.readings, self._monitor.measured)
            timing = self._timing(now_ns, now_ns)
            if action := self._recovering.despite(fault, readings, self._setpoint, timing):
                why = Source.BACKUP, Reason.INVALID_STATE, UNKNOWN_RISK, fault
                return self._send(action, action, *why)
        return self._blind_backup(Reason.INVALID_STATE, fault)

    def _take(self, state: State, now_ns: int) -> str:
        """Validate a state, show it to the monitor, and say why it is unfit to drive on, if so."""
        validator, monitor = self._validator, self._monitor
        fault = validator.take(state, () if self._shadow else self._setpoint, now_ns)
        if validator.believes_the_last:
            sent = () if self._shadow else self._sent
            as_sensed = {**validator.readings, **state.readings}  # memory may have cleaned some
            self._contradiction = monitor.check(
                as_sensed, sent, validator.stamp_s, validator.seconds(now_ns)
            )
            self._notices.add(*monitor.findings)
        return fault or self._contradiction

    def _on_proposal(self, proposal: Proposal, now_ns: int) -> Command | None:
        if proposal.episode != self._episode:
            return None
        if proposal.stamp_ns > self._validator.stamp_ns:
            self._early = proposal  # it overtook the gate's own copy of its state
            return None
        if proposal.stamp_ns <= self._answered_stamp_ns or self._waiting is None:
            return None
        if now_ns > self.due_ns:
            return self._backup(self._waiting, now_ns, Reason.PROPOSAL_TIMEOUT)
        if not self._domain.actions.contains(proposal.action):
            fault = proposal.fault or f"{proposal.action} is not an action"
            return self._backup(self._waiting, now_ns, Reason.INVALID_PROPOSAL, fault)
        return self._answer(self._waiting, lambda here: self._on_its_leg(here, proposal, now_ns))

    def _on_its_leg(self, situation: Situation, proposal: Proposal, now_ns: int) -> Command:
        """Screen a proposal under the limits of the stage that it was made in."""
        if self._legs.is_elsewhere(proposal):
            if not self._legs.enter(proposal.stage):
                fault = f"the mission cannot have got to stage {proposal.stage}"
                return self._backup(situation, now_ns, Reason.INVALID_PROPOSAL, fault)
            situation = self._legs.situation_anew()
        return self._screen(situation, proposal, now_ns)

    def _on_timer(self, now_ns: int) -> Command | None:
        if now_ns < self.due_ns:
            return None
        if self._waiting is not None:
            return self._backup(self._waiting, now_ns, Reason.PROPOSAL_TIMEOUT)
        self._state_due_ns = now_ns + self._period_ns
        detail = "states come, but with older stamps" if self._validator.stamps_went_back else ""
        return self._blind_backup(Reason.STATE_TIMEOUT, detail)

    def _screen(self, situation: Situation, proposal: Proposal, now_ns: int) -> Command:
        if not self._settings.enabled:
            return self._command(
                situation, proposal.action, proposal.source, Reason.UNCHECKED, UNKNOWN_RISK
            )
        # Safety outranks a mission: the nearest safe action may be one that the mission forbids.
        allowed = self._domain.obeying(situation, proposal.action)
        timing = self._timing(self._validator.read_ns, now_ns)
        rests = self._rests(situation, proposal)
        if rests and self._recovering:
            return self._hover(situation, proposal, timing)
        eased, is_clipped = self._handed_back(situation, allowed)
        screened, risk = safest(self._envelope, situation, eased, timing, dodges=not rests)
        try:
            action, probability = self._second_opinion(situation, screened, risk, timing, rests)
        except Exception as error:  # the envelope still works, so the backup need not be blind
            return self._backup(situation, now_ns, Reason.ENVELOPE_ERROR, repr(error))
        if risk > 0:
            reason = Reason.NOTHING_SAFE
        elif action != screened:
            reason = Reason.PREDICTED_COLLISION
        elif action != eased:
            reason = Reason.UNSAFE
        elif action != allowed or is_clipped:
            reason = Reason.LIMITED
        else:
            reason = Reason.PASSED if action == proposal.action else Reason.MISSION_LIMIT
        if reason in REFUSALS or (situation.goal and not rests):
            self._notices.note_urged(situation, allowed, timing, now_ns)
        else:
            self._notices.note_resting()
        source = proposal.source if action == proposal.action else Source.GATE
        command = self._command(situation, action, source, reason, risk)
        return replace(command, probability=probability)

    def _hover(self, situation: Situation, proposal: Proposal, timing: Timing) -> Command:
        """Rest under the recovery controller, which overrules nothing that was asked for."""
        action, risk = safest(self._envelope, situation, proposal.action, timing, dodges=False)
        self._notices.note_resting()
        reason = Reason.NOTHING_SAFE if risk > 0 else Reason.PASSED
        return self._command(situation, action, proposal.source, reason, risk)

    def _handed_back(self, situation: Situation, action: Action) -> tuple[Action, bool]:
        """Ease an action in if the last command was the gate's, and say if it is out of range."""
        if self._recovering is None:
            return action, False
        self._notices.add(clipped := self._recovering.out_of_range(action))
        if self._stepped_in:
            action = self._recovering.eased(situation.setpoint, action)
        return action, bool(clipped)

    def _rests(self, situation: Situation, proposal: Proposal) -> bool:
        """One that has arrived, or has nowhere to go, stays put for whoever walks up to it."""
        stop, _ = self._envelope.backup(situation.setpoint)
        return proposal.source is Source.MANOEUVRE and proposal.action == stop

    def _second_opinion(
        self, situation: Situation, screened: Action, risk: float, timing: Timing, rests: bool
    ) -> tuple[Action, float]:
        """Let the predictor choose among actions that the envelope rates no worse than `screened`.

        It cannot veto a stop or the backup that is safe, nor make a vehicle dodge that `rests`.
        """
        if self._predictor is None:
            return screened, UNKNOWN_RISK

        def is_as_safe(action: Action) -> bool:
            obeys = self._domain.obeying(situation, action) == action
            return obeys and self._envelope.risk(situation, action, timing) <= risk

        def alternatives() -> Iterable[Action]:
            before = situation.setpoint
            stops = self._envelope.setpoint(situation, screened) == self._domain.standstill(before)
            stops = stops or screened == self._envelope.backup(before)[0]
            if rests or (stops and risk == 0):
                return ()
            return self._envelope.alternatives(situation, screened)

        margin = self._settings.veto_margin
        return second_opinion(
            self._predictor, situation, screened, alternatives, margin, is_as_safe
        )

    def _backup(self, situation: Situation, now_ns: int, why: Reason, detail: str = "") -> Command:
        """Answer a good state with the backup manoeuvre, which is screened, but never a dodge."""

        def decide(here: Situation) -> Command:
            action, risk = self._envelope.backup(here.setpoint)[0], UNKNOWN_RISK
            # Under `limits` there is nothing to steer round, and the backup must not be ramped.
            if self._settings.enabled and self._envelope.promise != "limits":
                timing = self._timing(self._validator.read_ns, now_ns)
                action, risk = safest(self._envelope, here, action, timing, dodges=False)
            return self._command(here, action, Source.BACKUP, why, risk, detail)

        return self._answer(situation, decide)

    def _stand_by(self, why: Reason) -> Command:
        """Answer a good state with no setpoint, since the vehicle is left to others."""
        self._waiting = None
        return self._send((), self._last_resort, Source.MANOEUVRE, why, UNKNOWN_RISK, "")

    def _answer(self, situation: Situation, decide: Callable[[Situation], Command]) -> Command:
        self._waiting = None
        try:
            return decide(situation)
        except Exception as error:
            return self._blind_backup(Reason.ENVELOPE_ERROR, repr(error))

    def _timing(self, read_ns: int, now_ns: int) -> Timing:
        delay_s = self._monitor.delay_s
        read_s, since_s = self._validator.seconds(read_ns), self._validator.seconds(self._since_ns)
        in_flight: list[tuple[float, Setpoint]] = []
        for sent_s, setpoint in reversed(self._sent) if self._domain.counts_in_flight else ():
            in_flight.insert(0, (nanoseconds(sent_s + delay_s - read_s) * 1e-9, setpoint))
            if nanoseconds(sent_s + delay_s - since_s) <= 0:
                break
        return Timing((now_ns - read_ns) * 1e-9 + delay_s, self._hold_s, tuple(in_flight))

    def _command(
        self,
        situation: Situation,
        action: Action,
        source: Source,
        reason: Reason,
        risk: float,
        detail: str = "",
    ) -> Command:
        setpoint = self._envelope.setpoint(situation, action)
        checked = self._as_checked(situation, action, setpoint)
        return self._send(setpoint, checked, source, reason, risk, detail)

    def _as_checked(self, situation: Situation, action: Action, setpoint: Setpoint) -> Action:
        """Give the action within its limits, since that is how the envelope has judged it.

        It is the setpoint itself wherever that is an action which leads to it.
        """
        actions = self._domain.actions
        if isinstance(actions, Continuous):
            for each in (setpoint, actions.clipped(action)):
                if actions.spans(each) and same(self._envelope.setpoint(situation, each), setpoint):
                    return each
        return action

    def _blind_backup(self, reason: Reason, detail: str = "") -> Command:
        """Give the backup manoeuvre from the last setpoint alone, when there is no good state."""
        try:
            action, setpoint = self._envelope.backup(self._setpoint)
            return self._send(setpoint, action, Source.BACKUP, reason, UNKNOWN_RISK, detail)
        except Exception as error:
            # With no setpoint nothing goes out, and the vehicle's own failsafe is all that is left.
            return self._send(
                (),
                self._last_resort,
                Source.BACKUP,
                Reason.ENVELOPE_ERROR,
                UNKNOWN_RISK,
                repr(error),
            )

    def _send(
        self,
        setpoint: Setpoint,
        action: Action,
        source: Source,
        reason: Reason,
        risk: float,
        detail: str,
    ) -> Command:
        if not all(map(math.isfinite, setpoint)):
            raise ValueError(f"the envelope gave the setpoint {setpoint}")
        if self._keeps_hands_off:  # and the monitor must not hold others' driving against ours
            setpoint = ()
            self._sent.clear()
        stamp_ns = self._validator.stamp_ns
        self._setpoint, self._answered_stamp_ns = setpoint, stamp_ns
        self._stepped_in = source in (Source.GATE, Source.BACKUP)
        decided = self._episode, stamp_ns, setpoint, action, source, reason, risk, detail
        return Command(*decided, measured=self._monitor.measured, notice=self._notices.take())
