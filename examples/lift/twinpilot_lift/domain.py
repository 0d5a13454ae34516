"""What the lift senses, which of its actions are safe, and how it is planned for."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from twinpilot import plugin
from twinpilot.plugin import Action, Futures, Readings, Setpoint, Situation, Step
from twinpilot_lift.missions import Goals, Missions
from twinpilot_lift.shaft import ACTIONS, PERIOD_S, SPEEDS_MPS, LiftSettings, height_of, speed_of

JUMP_M = 0.5  # further than the car can have gone


class Sensors:
    def read(self, observation: Any) -> Readings:
        if np.shape(observation) != (2,):
            raise plugin.InputError("the lift's observation is (height, speed)")
        return {"car": np.array(observation, np.float64)}

    def fault(self, readings: Readings) -> str:
        return "" if np.isfinite(readings["car"]).all() else "a reading is not finite"

    def example(self) -> Readings:
        return self.read([2, 0])


class SensorMonitor:
    """Doubts a height that the car cannot have reached from the last one that was believed."""

    patience_s = 0.5

    def __init__(self) -> None:
        self._believed: tuple[float, float] | None = None

    def doubt(self, readings: Readings, setpoint: Setpoint, stamp_s: float) -> str:
        height_m = height_of(readings)
        last_m, last_s = self._believed or (height_m, stamp_s)
        if abs(height_m - last_m) > SPEEDS_MPS["fast_up"] * (stamp_s - last_s) + JUMP_M:
            return "the height jumped"
        self._believed = height_m, stamp_s
        return ""


class Envelope:
    """The lift stops at once, so an action is safe if it ends clear of both ends of the shaft."""

    promise: Literal["envelope"] = "envelope"

    def __init__(self, settings: LiftSettings) -> None:
        self._settings = settings

    def holding(self, readings: Readings) -> Setpoint:
        return (0.0,)

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return (speed_of(action),)

    def risk(self, situation: Situation, action: Action, timing: plugin.Timing) -> float:
        rise_m = situation.setpoint[0] * timing.delay_s + speed_of(action) * timing.hold_s
        return 0.0 if self._settings.is_clear(height_of(situation.readings) + rise_m) else 1.0

    def alternatives(self, situation: Situation, action: Action) -> list[Action]:
        others = [other for other in ACTIONS.values() if other != action]
        return sorted(others, key=lambda other: abs(speed_of(other) - speed_of(action)))

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        return ACTIONS[0], (0.0,)


class Model:
    """A row is (height, speed, the goal's height). The nearer the goal, the higher the reward."""

    def __init__(self, settings: LiftSettings) -> None:
        self._shaft_m = settings.shaft

    def imagine(self, situation: Situation) -> Futures:
        goal_m = situation.goal[2] if situation.goal else height_of(situation.readings)
        return np.array([[*situation.readings["car"], goal_m]])

    def advance(self, futures: Futures, actions: Any) -> plugin.Outcome:
        speeds = np.array(list(SPEEDS_MPS.values()))[actions]
        heights, goals = futures[:, 0] + speeds * PERIOD_S, futures[:, 2]
        return plugin.Outcome(
            futures=np.column_stack([heights, speeds, goals]),
            rewards=-abs(goals - heights),
            collided=(heights <= 0) | (heights >= self._shaft_m),
            cells=np.round(heights * 10).astype(np.int64),
        )

    def situation(self, future: Futures) -> Situation:
        return Situation({"car": future[:2].copy()}, self.step(future), (0.0, 0.0, future[2]))

    def step(self, future: Futures) -> Step:
        return (float(future[1]),)


class Course:
    """A plan has one speed for each tick."""

    def __init__(self, settings: LiftSettings) -> None:
        self._shaft_m = settings.shaft

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        return round(age_s / PERIOD_S)

    def action(self, situation: Situation, step: Step) -> Action | None:
        return ACTIONS.get(step[0])

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        heights = height_of(situation.readings) + np.cumsum(steps) * PERIOD_S
        return bool(((heights > 0) & (heights < self._shaft_m)).all())

    def stalled(self, situation: Situation) -> bool:
        """The example's policy never finds a floor, so it needs help whenever there is a goal."""
        return bool(situation.goal)


def build(block: Mapping[str, Any]) -> plugin.Domain:
    settings = LiftSettings.model_validate(block)
    return plugin.Domain(
        name="lift",
        settings=settings,
        period_s=PERIOD_S,
        actions=plugin.Discrete(tuple(SPEEDS_MPS)),
        sensors=Sensors(),
        features={"car": plugin.Computed((2,), lambda readings: readings["car"])},
        envelope=Envelope(settings),
        # The rest is optional.
        readings={"car": plugin.Reading((2,), "float64", "m, m/s")},
        sensor_monitor=SensorMonitor,
        model=Model(settings),
        course=Course(settings),
        goals=Goals(settings),
        missions=Missions(settings),
    )
