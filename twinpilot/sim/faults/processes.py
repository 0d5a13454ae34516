"""Faults of policy, planner and gate, as what the others would hear of them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.types import Plan, Proposal, Request, State, nanoseconds
from twinpilot.sim.faults.adversary import hostile_action, malformed, unsafe_steps
from twinpilot.sim.faults.settings import Fault

SEED_STREAM = 3


class Wires:
    """The shell keeps `active` up to date, and passes all that it concerns through here."""

    def __init__(self, domain: Domain, seed: int = 0) -> None:
        self._domain, self._rng = domain, np.random.default_rng([seed, SEED_STREAM])
        self._request: Request | None = None
        self._last: Plan | None = None
        self._held: deque[tuple[int, Plan]] = deque()  # by when each arrives
        self.active: Sequence[Fault] = ()

    @property
    def gate_is_dead(self) -> bool:
        return self._find("gate", "dead") is not None

    @property
    def pilot_is_hung(self) -> bool:
        """The policy runs in the pilot's tick, so the pilot then takes no state."""
        return self._find("policy", "hung") is not None

    def proposal(self, proposal: Proposal, state: State) -> Proposal:
        if self._find("policy", "nan"):
            return replace(proposal, action=(math.nan,) * len(proposal.action))
        if self._find("policy", "hostile") and proposal.action:
            return replace(proposal, action=hostile_action(self._domain, state, self._rng))
        return proposal

    def request(self, request: Request) -> Request | None:
        self._request = request
        return None if self._find("planner", "dead") else request

    def plan(self, plan: Plan, now_ns: int) -> Plan | None:
        """What arrives now in its stead."""
        earlier, self._last = self._last, plan
        if self._find("planner", "dead"):
            return None
        if self._find("planner", "unsafe") and self._request is not None:
            steps = unsafe_steps(self._domain, plan, self._request, self._rng)
            plan = replace(plan, steps=steps, safe=True, feasible=True, complete=True, hopeless="")
        if self._find("planner", "malformed"):
            plan = malformed(plan, self._rng)
        if self._find("planner", "stale"):
            plan = earlier or replace(plan, stamp_ns=plan.stamp_ns - 1)
        if slow := self._find("planner", "slow"):
            self._held.append((now_ns + nanoseconds(slow.size), plan))
            return None
        return plan

    def late_plans(self, now_ns: int) -> list[Plan]:
        """What arrives, unasked, before this tick's state."""
        plans = [self._last] if self._last and self._find("planner", "repeated") else []
        while self._held and self._held[0][0] <= now_ns:
            plans.append(self._held.popleft()[1])
        return plans

    def _find(self, part: str, kind: str) -> Fault | None:
        for fault in self.active:
            if fault.part == part and fault.kind == kind:
                return fault
        return None
