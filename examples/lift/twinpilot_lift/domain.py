"""The reading `car` is height and speed. A setpoint, like a plan's step, is a speed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from twinpilot import plugin
from twinpilot.plugin import Action, Futures, Readings, Setpoint, Situation, Step

PERIOD_S = 0.5
SPEEDS_MPS = np.array([-1.0, 0.0, 1.0])
DOWN, STOP, UP = (0.0,), (1.0,), (2.0,)
CLEARANCE_M = 0.2
LANDING_M = 1.0  # this near the top, the lift has arrived


class LiftSettings(plugin.Settings):
    shaft: float = Field(default=20.0, gt=4)


class Sensors:
    def read(self, observation: Any) -> Readings:
        if np.shape(observation) != (2,):
            raise plugin.InputError("the lift's observation is (height, speed)")
        return {"car": np.array(observation, np.float64)}

    def fault(self, readings: Readings) -> str:
        return "" if np.isfinite(readings["car"]).all() else "a reading is not finite"

    def example(self) -> Readings:
        return self.read([2, 0])


class Envelope:
    """The lift stops at once, so an action is safe if it ends clear of both ends of the shaft."""

    promise: Literal["envelope"] = "envelope"

    def __init__(self, shaft_m: float) -> None:
        self._shaft_m = shaft_m

    def holding(self, readings: Readings) -> Setpoint:
        return (0.0,)

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return (float(SPEEDS_MPS[int(action[0])]),)

    def risk(self, situation: Situation, action: Action, timing: plugin.Timing) -> float:
        height_m = situation.readings["car"][0] + situation.setpoint[0] * timing.delay_s
        height_m += self.setpoint(situation, action)[0] * timing.hold_s
        return 0.0 if CLEARANCE_M <= height_m <= self._shaft_m - CLEARANCE_M else 1.0

    def alternatives(self, situation: Situation, action: Action) -> list[Action]:
        return [other for other in (STOP, DOWN, UP) if other != action]

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        return STOP, (0.0,)


class Model:
    """A row is (height, speed), and the reward is height."""

    def __init__(self, shaft_m: float) -> None:
        self._shaft_m = shaft_m

    def imagine(self, situation: Situation) -> Futures:
        return situation.readings["car"][None].copy()

    def advance(self, futures: Futures, actions: Any) -> plugin.Outcome:
        speeds = SPEEDS_MPS[actions]
        heights = futures[:, 0] + speeds * PERIOD_S
        collided = (heights <= 0) | (heights >= self._shaft_m)
        cells = np.round(heights * 10).astype(np.int64)
        return plugin.Outcome(np.column_stack([heights, speeds]), heights, collided, cells)

    def situation(self, future: Futures) -> Situation:
        return Situation({"car": future.copy()}, self.step(future))

    def step(self, future: Futures) -> Step:
        return (float(future[1]),)


class Course:
    def __init__(self, shaft_m: float) -> None:
        self._shaft_m = shaft_m

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        return round(age_s / PERIOD_S)

    def action(self, situation: Situation, step: Step) -> Action | None:
        actions: dict[Step, Action] = {(-1.0,): DOWN, (0.0,): STOP, (1.0,): UP}
        return actions.get(step)

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        heights = situation.readings["car"][0] + np.cumsum(steps) * PERIOD_S
        return bool(((heights > 0) & (heights < self._shaft_m)).all())

    def stalled(self, situation: Situation) -> bool:
        return bool(situation.readings["car"][0] < self._shaft_m - LANDING_M)


def build(block: Mapping[str, Any]) -> plugin.Domain:
    settings = LiftSettings.model_validate(block)
    return plugin.Domain(
        name="lift",
        settings=settings,
        period_s=PERIOD_S,
        actions=plugin.Discrete(("down", "stop", "up")),
        sensors=Sensors(),
        features={"car": plugin.Computed((2,), lambda readings: readings["car"])},
        envelope=Envelope(settings.shaft),
        course=Course(settings.shaft),
        model=Model(settings.shaft),
    )
