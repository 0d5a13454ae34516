"""The pilot: answers each state with a proposal, and calls the planner when it needs help."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.guidance import Phases, Triggers
from twinpilot.runtime.plans import Plans
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import (
    NO_EPISODE,
    Action,
    Command,
    Plan,
    PlanChange,
    Proposal,
    Reason,
    Request,
    Reset,
    Setpoint,
    Situation,
    Source,
    State,
)

PilotEvent = Reset | State | Command | Plan
PilotOutput = Proposal | Request | PlanChange


class PolicyOutput(NamedTuple):
    """`logits` may be the policy's own buffer, good until it next runs."""

    logits: NDArray[Any]
    uncertainty: float


class PilotPolicy(Protocol):
    def reset(self, episode: int) -> None: ...

    def evaluate(self, situation: Situation) -> PolicyOutput: ...


class _Tick(NamedTuple):
    """A state that has had its proposal and is waiting to hear what the gate made of it."""

    situation: Situation
    received_ns: int


class Pilot:
    """A deterministic function of its events. Whatever goes wrong, a state gets its proposal."""

    def __init__(
        self, domain: Domain, policy: PilotPolicy, settings: PilotSettings, *, planning: bool
    ) -> None:
        self._domain, self._policy, self._settings = domain, policy, settings
        self._course = domain.course if planning else None
        self._begin(NO_EPISODE)

    def handle(self, event: PilotEvent, now_ns: int) -> list[PilotOutput]:
        outputs: list[PilotOutput] = []
        if isinstance(event, Reset):
            self._begin(event.episode)
            if event.episode != NO_EPISODE:
                self._policy.reset(event.episode)
        elif event.episode != self._episode or event.episode == NO_EPISODE:
            pass
        elif isinstance(event, State):
            outputs += self._on_state(event, now_ns)
        elif isinstance(event, Command):
            outputs += self._on_command(event, now_ns)
        elif self._plans is not None:
            self._plans.receive(event)
        if self._plans is not None and self._plans.changes:
            outputs += self._plans.changes
            self._plans.changes.clear()
        return outputs

    def _begin(self, episode: int) -> None:
        self._episode = episode
        self._setpoint: Setpoint = ()
        self._stamp_ns = -1
        self._tick: _Tick | None = None
        self._triggers = Triggers(self._settings.triggers)
        self._phases = Phases(self._settings.guidance)
        self._plans = Plans(self._course, self._settings) if self._course else None

    def _on_state(self, state: State, now_ns: int) -> list[Proposal]:
        if state.stamp_ns <= self._stamp_ns:
            return []
        self._stamp_ns, self._tick = state.stamp_ns, None
        try:
            return [self._propose(state, now_ns)]
        except Exception as error:
            return [self._give_up(state, repr(error))]

    def _propose(self, state: State, now_ns: int) -> Proposal:
        if fault := self._domain.sensors.fault(state.readings):
            return self._give_up(state, fault)
        setpoint = self._setpoint or self._domain.envelope.holding(state.readings)
        situation = Situation(state.readings, setpoint)
        logits, uncertainty = self._policy.evaluate(situation)
        if not math.isfinite(sum(logits.tolist()) + uncertainty):
            return self._give_up(state, "the policy's output is not finite")

        stalled = self._course is not None and self._course.stalled(situation)
        self._triggers.note_tick(uncertainty, stalled, now_ns)
        self._phases.update(self._triggers.active is not None, now_ns)
        action, source = self._choose(situation, logits, now_ns)
        self._tick = _Tick(situation, now_ns)
        return Proposal(
            self._episode, state.stamp_ns, action, source, self._phases.phase, uncertainty
        )

    def _choose(
        self, situation: Situation, logits: NDArray[Any], now_ns: int
    ) -> tuple[Action, Source]:
        actions = self._domain.actions
        advice = self._plans.advise(situation, now_ns) if self._plans else None
        if advice is not None:
            if advice.binding:
                return advice.action, Source.PLAN
            strength = self._settings.guidance.strength * advice.confidence * self._phases.weight
            if strength > 0:
                return actions.pick(logits + actions.bias(advice.action, strength)), Source.GUIDANCE
        return actions.pick(logits), Source.POLICY

    def _give_up(self, state: State, fault: str) -> Proposal:
        if self._plans is not None:
            self._plans.drop("fault")
        return Proposal(
            self._episode, state.stamp_ns, (), Source.POLICY, self._phases.phase, 0.0, fault
        )

    def _on_command(self, command: Command, now_ns: int) -> list[Request]:
        """Ask only now, so that the plan can start from what was really sent."""
        self._setpoint = command.setpoint
        tick = self._tick
        if tick is None or command.stamp_ns != self._stamp_ns:
            return []
        self._tick = None
        self._triggers.note_command(command.reason in (Reason.UNSAFE, Reason.NOTHING_SAFE))
        trigger = self._triggers.active
        if trigger is None or self._plans is None or not self._plans.may_ask(now_ns):
            return []
        self._plans.note_request(command.stamp_ns, tick.received_ns)
        return [Request(self._episode, command.stamp_ns, *tick.situation, command.action, trigger)]
