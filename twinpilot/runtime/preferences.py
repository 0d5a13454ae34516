"""Leads the policy to keep the preferences, by a bias on its actions.

Each action is foreseen for a few seconds. Its bias is minus the sum, over the preferences, of the
strength times a shortfall from 0 to 1. While the policy's own action has no shortfall, it stands.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twinpilot.runtime.actions import Output, same
from twinpilot.runtime.domain import Dodging, Domain, Timing
from twinpilot.runtime.foresight import Foresight, Quantity
from twinpilot.runtime.types import (
    Action,
    Command,
    FloatArray,
    Plan,
    Preference,
    Setpoint,
    Situation,
    nanoseconds,
)

CREEP_MPS = 0.25  # a vehicle that gets on more slowly is being held up, unless it has to be slow
SPEED = "speed"  # the quantity, in a domain that has one
MOST_TRIES = 2  # of other actions against the envelope, in one tick
ROUNDING = 1e-9


class Steer(NamedTuple):
    """The action to take. Preferences are counted from 0, as in a `Proposal`.

    It `is_strained` if the policy's own action was about to break any.
    """

    action: Action
    broken: tuple[int, ...] = ()
    heeded: tuple[int, ...] = ()
    is_strained: bool = False


class Shortfalls:
    """Measures foreseen values against preferences. The values are those of `names`, in order.

    Times and preferences share one axis, since NumPy is slow over short ones.
    """

    def __init__(self, foresight: Foresight, preferences: Sequence[Preference]) -> None:
        bounds, times_s = [each.bound for each in preferences], foresight.times_s
        self._conditions = [(at, when) for at, each in enumerate(preferences) for when in each.when]
        self.bounded = tuple(bound.quantity for bound in bounds)
        self.names = self.bounded + tuple(when.quantity for _, when in self._conditions)
        quantities = [foresight.quantities[name] for name in self.bounded]
        signs = [1.0 if each.is_upper else -1.0 for each in bounds]
        self._bounds = [
            (sign, bound.value, quantity.scale)
            for sign, bound, quantity in zip(signs, bounds, quantities, strict=True)
        ]
        sign, value, scale = np.tile(np.array(self._bounds).T, len(times_s))
        margin = np.tile([each.margin for each in quantities], len(times_s))
        self._slope, self._offset = sign / scale, (margin - sign * value) / scale
        from_s, to_s = np.array([each.window_s for each in quantities]).T
        heeded = (times_s[:, None] > 0) & (from_s <= times_s[:, None]) & (times_s[:, None] <= to_s)
        self._weights = (heeded / heeded.sum(axis=0))[:, :, None] * np.eye(len(bounds))

    def of_own(self, values: FloatArray) -> tuple[list[float], FloatArray, FloatArray]:
        """Return how far each is broken now, from 0 to 1, each time's weight, and its shortfall.

        Conditions are those on this course, or guidance would shun an area to be fast outside it.
        """
        count, weights = len(self.bounded), self._weights
        present = zip(values[0].tolist(), self._bounds, strict=False)
        misses = [sign * (value - limit) / scale for value, (sign, limit, scale) in present]
        depths = [1 - 1 / (miss + 1) if miss > ROUNDING else 0.0 for miss in misses]
        if self._conditions:
            weights = weights.copy()
        for column, (at, when) in enumerate(self._conditions, count):
            then = values[:, column]
            holds = then <= when.value if when.is_upper else then >= when.value
            weights[:, at, at] *= holds
            depths[at] *= bool(holds[0])
        weights = weights.reshape(-1, count)
        return depths, weights, self.of(values[:, :count].ravel(), weights)

    def of(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the shortfalls of a row of values, or of each row. These are `bounded` alone."""
        missed = np.fmax(self._slope * values + self._offset, 0.0)
        shortfalls: FloatArray = (1 - 1 / (missed + 1)) @ weights
        return shortfalls


class Bias:
    """Keeps preferences through one episode.

    Once they have held the vehicle up for `patience_s` they begin to give way, and after as long
    again they weigh nothing, until it has made up for that.
    """

    def __init__(
        self,
        domain: Domain,
        foresight: Foresight,
        preferences: Sequence[Preference],
        timing: Timing,
        patience_s: float,
    ) -> None:
        self._domain, self._foresight, self._timing = domain, foresight, timing
        self.shortfalls, self._patience_s = Shortfalls(foresight, preferences), patience_s
        self._preferences = tuple(preferences)
        self.strengths = np.array([each.strength for each in preferences])
        self.depths = [0.0] * len(preferences)  # how far the last state broke each
        self._before: Setpoint = ()
        self._held_s = 0.0
        top_mps = foresight.quantities.get(SPEED, Quantity("")).span[1]
        slow = (each.bound for each in preferences if each.bound.quantity == SPEED)
        halves_mps = (bound.value / 2 for bound in slow if bound.is_upper and bound.value > 0)
        self._creep_mps = min(CREEP_MPS, top_mps / 4, *halves_mps)

    @property
    def preferences(self) -> tuple[Preference, ...]:
        pairs = zip(self._preferences, self.strengths.tolist(), strict=True)
        return tuple(replace(each, strength=strength) for each, strength in pairs)

    def steer(
        self, situation: Situation, output: Output, own: Action, *, may_change: bool = True
    ) -> Steer:
        """Choose an action for a policy that gave this `output`, and would take its `own`."""
        before, self._before = self._before or situation.setpoint, situation.setpoint
        obeyed, names = self._domain.obeying(situation, own), self.shortfalls.names
        ahead = self._foresight.foresee(situation, before, np.array([obeyed]), names)
        self.depths, weights, short = self.shortfalls.of_own(ahead.values[0])
        broken = tuple(at for at, each in enumerate(self.depths) if each)
        is_strained = may_change and any(short.tolist())
        firmness = self._firmness(situation, is_strained=is_strained)
        if not is_strained:
            return Steer(own, broken)
        names = self.shortfalls.bounded
        others = self._foresight.alternatives(situation, obeyed, names)
        values, blocked = self._foresight.foresee(situation, before, others, names)
        gains = short - self.shortfalls.of(values.reshape(len(others), -1), weights)
        worth = firmness * gains.dot(self.strengths) * (blocked == 0)
        worth -= self._domain.actions.regrets(output, obeyed, others)
        for _ in range(MOST_TRIES):
            if not worth[best := worth.argmax()] > 0:
                break
            if self._would_pass(situation, action := tuple(others[best].tolist())):
                heeded = tuple(at for at, gain in enumerate(gains[best].tolist()) if gain > 0)
                return Steer(action, broken, heeded, is_strained=True)
            worth[best] = 0.0
        return Steer(own, broken, is_strained=True)

    def _firmness(self, situation: Situation, *, is_strained: bool) -> float:
        if not (is_strained or self._held_s):
            return 1.0
        limit_mps = situation.mission.max_speed_mps if situation.mission else math.inf
        lag = 1 - self._foresight.pace_mps(situation) / min(self._creep_mps, limit_mps / 4)
        # A vehicle that is slow for reasons of its own is not being held up.
        lost_s = self._domain.period_s * (lag if is_strained else min(lag, -1.0))
        self._held_s = min(max(self._held_s + lost_s, 0.0), 2 * self._patience_s)
        return min(2 - self._held_s / self._patience_s, 1.0)

    def _would_pass(self, situation: Situation, action: Action) -> bool:
        """Say whether the gate would send the action, or else one that is close to it."""
        envelope = self._domain.envelope
        if not same(self._domain.obeying(situation, action), action):
            return False
        return isinstance(envelope, Dodging) or envelope.risk(situation, action, self._timing) == 0


class Reviews:
    """Has the planner check the strengths again, at most once in `period_s`."""

    def __init__(self, period_s: float | None) -> None:
        self._period_ns = nanoseconds(period_s or 0)
        self._due_ns = -math.inf if period_s else math.inf
        self._asked_stamp_ns: int | None = None

    def ask(self, command: Command, now_ns: int) -> bool:
        """Say whether a review is due, and if so take it as asked for with this command."""
        if now_ns < self._due_ns:
            return False
        self._due_ns, self._asked_stamp_ns = now_ns + self._period_ns, command.stamp_ns
        return True

    def receive(self, answer: Plan, bias: Bias) -> None:
        if answers(answer, self._asked_stamp_ns, len(bias.strengths)):
            bias.strengths = np.array(answer.strengths)


def answers(plan: Plan, stamp_ns: int | None, count: int) -> bool:
    """Say whether this soundly answers the review of `count` preferences that has that stamp."""
    is_sound = len(plan.strengths) == count and all(0 <= each < math.inf for each in plan.strengths)
    return is_sound and plan.stamp_ns == stamp_ns
