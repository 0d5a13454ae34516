"""Injected faults of policy, planner and gate. They wrap pilot and gate, unknown to the hosts."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.gate import Gate, GateEvent
from twinpilot.runtime.journal import JournaledGate, JournaledPilot, Listener
from twinpilot.runtime.pilot import Pilot, PilotEvent, PilotOutput
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Plan,
    Proposal,
    Request,
    Reset,
    State,
    nanoseconds,
)
from twinpilot.sim.faults.adversary import hostile_action, malformed, unsafe_steps
from twinpilot.sim.faults.settings import Fault

SEED_STREAM = 3


class ProcessFaults:
    """The faults that are active, which the simulator's transport keeps up to date."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self._episode = NO_EPISODE
        self._active: Sequence[Fault] = ()

    def inject(self, episode: int, active: Sequence[Fault]) -> None:
        self._episode, self._active = episode, active

    def find(self, episode: int, part: str, kind: str) -> Fault | None:
        for fault in self._active if episode == self._episode else ():
            if fault.part == part and fault.kind == kind:
                return fault
        return None


class FaultyGate(JournaledGate):
    """A gate that takes nothing in while it is dead, until the next episode begins."""

    def __init__(self, gate: Gate, listener: Listener | None, faults: ProcessFaults) -> None:
        super().__init__(gate, listener)
        self._faults, self._episode = faults, NO_EPISODE

    @property
    def due_ns(self) -> float:
        return math.inf if self._is_dead() else super().due_ns

    def handle(self, event: GateEvent, now_ns: int) -> Command | None:
        if isinstance(event, Reset):
            self._episode = event.episode
        elif self._is_dead():
            return None
        return super().handle(event, now_ns)

    def _is_dead(self) -> bool:
        return self._faults.find(self._episode, "gate", "dead") is not None


class FaultyPilot(JournaledPilot):
    """A pilot whose proposals, requests and plans are spoilt on their way out and in."""

    def __init__(
        self, pilot: Pilot, listener: Listener | None, faults: ProcessFaults, first_seed: int
    ) -> None:
        super().__init__(pilot, listener)
        self._faults, self._first_seed = faults, first_seed
        self._begin(NO_EPISODE)

    def handle(self, event: PilotEvent, now_ns: int) -> list[PilotOutput]:
        if isinstance(event, State):
            return self._on_state(event, now_ns)
        if isinstance(event, Plan):
            arrived = self._spoilt_plan(event, now_ns)
            return super().handle(arrived, now_ns) if arrived else []
        if isinstance(event, Reset):
            self._begin(event.episode)
        return [each for each in super().handle(event, now_ns) if self._gets_through(each)]

    def _begin(self, episode: int) -> None:
        self._episode = episode
        self._rng = np.random.default_rng([self._first_seed + max(episode, 0), SEED_STREAM])
        self._request: Request | None = None
        self._last: Plan | None = None
        self._held: deque[tuple[int, Plan]] = deque()  # by when each arrives

    def _on_state(self, state: State, now_ns: int) -> list[PilotOutput]:
        for plan in self._late_plans(now_ns):
            super().handle(plan, now_ns)
        if self._find("policy", "hung"):  # it runs in the pilot's tick, which then takes no state
            return []
        return [
            self._spoilt_proposal(each, state) if isinstance(each, Proposal) else each
            for each in super().handle(state, now_ns)
        ]

    def _spoilt_proposal(self, proposal: Proposal, state: State) -> Proposal:
        if self._find("policy", "nan"):
            return replace(proposal, action=(math.nan,) * len(proposal.action))
        if self._find("policy", "hostile") and proposal.action:
            return replace(proposal, action=hostile_action(self._faults.domain, state, self._rng))
        return proposal

    def _gets_through(self, output: PilotOutput) -> bool:
        if not isinstance(output, Request):
            return True
        if not output.preferences:
            self._request = output
        return not self._find("planner", "dead")

    def _spoilt_plan(self, plan: Plan, now_ns: int) -> Plan | None:
        plan = self._spoilt_review(plan) if plan.strengths else self._spoilt_steps(plan)
        if self._find("planner", "dead"):
            return None
        if slow := self._find("planner", "slow"):
            self._held.append((now_ns + nanoseconds(slow.size), plan))
            return None
        return plan

    def _spoilt_review(self, review: Plan) -> Plan:
        if self._find("planner", "malformed"):
            review = replace(review, strengths=(math.nan,) * len(review.strengths))
        if self._find("planner", "stale"):
            review = replace(review, stamp_ns=review.stamp_ns - 1)
        return review

    def _spoilt_steps(self, plan: Plan) -> Plan:
        earlier, self._last = self._last, plan
        if self._find("planner", "dead"):  # so that a lost plan draws no random numbers
            return plan
        if self._find("planner", "unsafe") and self._request is not None:
            steps = unsafe_steps(self._faults.domain, plan, self._request, self._rng)
            plan = replace(plan, steps=steps, safe=True, feasible=True, complete=True, hopeless="")
        if self._find("planner", "malformed"):
            plan = malformed(plan, self._rng)
        if self._find("planner", "stale"):
            plan = earlier or replace(plan, stamp_ns=plan.stamp_ns - 1)
        return plan

    def _late_plans(self, now_ns: int) -> list[Plan]:
        plans = [self._last] if self._last and self._find("planner", "repeated") else []
        while self._held and self._held[0][0] <= now_ns:
            plans.append(self._held.popleft()[1])
        return plans

    def _find(self, part: str, kind: str) -> Fault | None:
        return self._faults.find(self._episode, part, kind)
