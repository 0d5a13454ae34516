"""Verifies by rollout whether a plan is safe, feasible and complete."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Futures, Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Mission, Request, Step


class Verdict(NamedTuple):
    """Says how many leading steps are safe, and whether every step tried could be taken."""

    safe_steps: int
    feasible: bool


class Verifier:
    """Checks a plan's steps on the motion model.

    A step is safe if the gate would pass it where the steps before it most likely lead. That holds
    each step to the mission and to every one of the envelope's hypotheses, and keeps the planner
    from proposing what the gate would only overrule. A plan is complete with `steps` safe steps.
    """

    def __init__(self, domain: Domain, timing: Timing, steps: int) -> None:
        if (
            domain.model is None
            or domain.course is None
            or not isinstance(domain.actions, Discrete)
        ):
            raise InputError(
                f"the domain '{domain.name}' has no motion model over discrete actions; "
                "set planner.proposer to none"
            )
        self.model, self.steps = domain.model, steps
        self._course, self._envelope, self._timing = domain.course, domain.envelope, timing
        self._domain = domain
        self._mission: Mission | None = None

    def after_lead(self, request: Request) -> Futures:
        """Return where the action already sent leads, which is where every plan starts.

        From now on, steps are also held to the request's mission.
        """
        self._mission = request.situation.mission
        present = self.model.imagine(request.situation)
        return self.model.advance(present, np.array([int(request.lead[0])])).futures

    def risk(self, future: Futures, action: int) -> float:
        """Return the envelope's risk for an action, or 1 if it breaks the mission."""
        situation, wanted = self.model.situation(future), (float(action),)
        if self._mission is not None:
            situation = self._domain.confined(situation._replace(mission=self._mission))
            if self._domain.obeying(situation, wanted) != wanted:
                return 1.0
        return self._envelope.risk(situation, wanted, self._timing)

    def verify(self, futures: Futures, steps: Sequence[Step]) -> Verdict:
        """Roll the steps out, up to the first that is unsafe or cannot be taken."""
        for index, step in enumerate(steps):
            action = self._course.action(self.model.situation(futures[0]), step)
            if action is None:
                return Verdict(index, feasible=False)
            outcome = self.model.advance(futures, np.array([int(action[0])]))
            if outcome.collided[0] or self.risk(futures[0], int(action[0])) > 0:
                return Verdict(index, feasible=True)
            futures = outcome.futures
        return Verdict(len(steps), feasible=True)
