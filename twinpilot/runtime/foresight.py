"""What a domain adds to take preferences: its quantities, and where each action would lead them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from twinpilot.runtime.types import (
    Action,
    FloatArray,
    Mission,
    Preference,
    Readings,
    Setpoint,
    Situation,
)


class Quantity(NamedTuple):
    """Describes a number that a preference may bound. Where it is NaN, no bound on it is broken.

    `meaning` completes "keep ... at 2 s or more". With `wanted`, only a bound that asks for `more`,
    or for `less`, is safe; one that is a `condition` may only follow "when". A bound has to lie in
    `span`, and is `usual` where the words give no number. `saying` words a bound of 0 or 1 on
    something that is only true or false.

    Guidance heeds the part of the look ahead that lies in `window_s`. It aims `margin` inside the
    bound, and counts a miss by `scale` as half of the worst.
    """

    meaning: str
    unit: str = ""
    wanted: Literal["more", "less", "either", "condition"] = "either"
    span: tuple[float, float] = (-math.inf, math.inf)
    usual: float = math.nan
    saying: str = ""
    window_s: tuple[float, float] = (0.0, math.inf)
    margin: float = 0.0
    scale: float = 1.0


class Foreseen(NamedTuple):
    """Holds `values` by action, time and quantity. An action that is `blocked` leads nowhere."""

    values: FloatArray
    blocked: FloatArray


class Trial(Protocol):
    """A world on the motion model, which a rollout drives through."""

    def situation(self) -> Situation:
        """Give the present, as the pilot would have it."""

    def step(self, action: Action) -> bool:
        """Go on by one period, and say whether that ends in a collision."""


class Foresight(Protocol):
    """Looks ahead for the pilot on every tick, and stages the planner's rollouts."""

    @property
    def quantities(self) -> Mapping[str, Quantity]: ...

    @property
    def times_s(self) -> FloatArray:
        """The times that it looks at, of which the first is the present."""

    @property
    def trial_s(self) -> float:
        """How long a rollout has to be, to show what a preference does."""

    def alternatives(
        self, situation: Situation, action: Action, names: tuple[str, ...]
    ) -> FloatArray:
        """Give the actions that guidance on these quantities may lead to, one in each row."""

    def foresee(
        self, situation: Situation, before: Setpoint, actions: FloatArray, names: tuple[str, ...]
    ) -> Foreseen:
        """Foresee the named quantities. `before` is the setpoint that was in force a tick ago."""

    def pace_mps(self, situation: Situation) -> float:
        """Say how fast the vehicle is getting on."""

    def objection(
        self, preferences: Sequence[Preference], mission: Mission, readings: Readings
    ) -> str:
        """Say how the preferences contradict each other, the mission or the vehicle, if they do."""

    def scenes(self, preference: Preference) -> list[Situation]:
        """Stage situations that test a preference. With none, it is tried from the present."""

    def trial(self, scene: Situation) -> Trial: ...
