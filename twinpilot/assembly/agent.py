"""The whole loop behind one call, for a Gymnasium loop of the user's own."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from twinpilot.assembly.faults import refuse_faults
from twinpilot.assembly.loading import load_scenario
from twinpilot.assembly.loop import Loop, logger
from twinpilot.runtime.actions import Continuous
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.mission import STOPPING, answer
from twinpilot.runtime.types import NO_EPISODE, Briefing, Readings, Setpoint, nanoseconds


@dataclass(frozen=True)
class Decision:
    """The action to apply, who chose it, and why the gate sent it.

    `setpoint` is the absolute command that the gate checked, and that the action leads to.
    """

    action: Any
    source: str
    reason: str
    setpoint: Setpoint = field(default=(), compare=False)


@dataclass(frozen=True)
class Reply:
    """Whether an instruction is now in force, and in words what was understood or why it is not."""

    accepted: bool
    text: str


class Agent:
    """Policy, planner and gate. It assumes that each action is applied, and has no watchdog.

    `scenario` is a shipped name or a YAML path, and `settings` overrides any of its keys.
    """

    def __init__(
        self, scenario: str | os.PathLike[str], settings: Mapping[str, Any] | None = None
    ) -> None:
        loaded = load_scenario(scenario, settings)
        refuse_faults(loaded, "an Agent")
        self._loop, self._opening = Loop(loaded), loaded.settings.mission.say
        self._readings: Readings = {}
        self._close = weakref.finalize(self, self._loop.close)

    @property
    def period(self) -> float:
        """The seconds between steps."""
        return self._loop.domain.period_s

    def reset(self) -> None:
        """Begin an episode. Call it whenever the environment is reset."""
        self._loop.reset()
        self._readings = {}

    def say(self, text: str) -> Reply:
        """Give an instruction, and wait until it is read. It is checked against the last step."""
        self._check_open()
        if not isinstance(text, str):
            raise InputError(f"an instruction is text, not {text!r:.60}")
        outputs = self._loop.say(text, self._readings)
        briefing = next((each for each in outputs if isinstance(each, Briefing)), None)
        if briefing is None:
            return Reply(True, STOPPING)
        return Reply(not briefing.refusal, answer(briefing.mission, briefing.refusal))

    def head_for(self, goal: Sequence[float]) -> None:
        """Set the goal, as x, y and perhaps z, in a domain that has goals. A reset clears it."""
        loop = self._loop
        if loop.domain.goals is None:
            raise InputError(f"the domain '{loop.domain.name}' has no goals")
        try:
            position = tuple(float(each) for each in goal)
        except (TypeError, ValueError):
            position = ()
        if isinstance(goal, str) or len(position) not in (2, 3) or not math.isfinite(sum(position)):
            raise InputError(f"a goal is x, y and perhaps z, not {goal!r:.60}")
        if loop.episode == NO_EPISODE:
            loop.reset()
        loop.head_for(position)

    @property
    def goal_fate(self) -> str | None:
        """Why the goal is no longer pursued, such as `goal_reached`; None while it is."""
        return self._loop.goal_fate and self._loop.goal_fate.value

    def step(self, observation: Any, now: float | None = None) -> Decision:
        """Decide one tick.

        Without `now`, ticks are one period apart and the call waits for any plan that is due, so
        runs repeat exactly. With `now`, in seconds on a monotonic clock, it never waits, except
        that an episode's first step waits for the scenario's `mission.say` to be read.
        """
        loop = self._loop
        self._check_open()
        if now is not None and not math.isfinite(now):
            raise InputError(f"now should be a time in seconds, not {now}")
        readings = loop.domain.sensors.read(observation)
        if loop.episode == NO_EPISODE:
            loop.reset()
        if not self._readings and self._opening is not None:
            self._say_opening(self._opening, readings)
        self._readings = readings
        if now is None:
            command = loop.tick_stepped(readings)
        else:
            now_ns = nanoseconds(now)
            command = loop.tick_realtime(readings, lambda: now_ns)
        actions, setpoint = loop.domain.actions, command.setpoint
        action = actions.for_gymnasium(command.action)
        if isinstance(actions, Continuous) and setpoint == command.action:
            setpoint = tuple(action.tolist())  # so that they are equal to the last digit
        return Decision(action, command.source.value, command.reason.value, setpoint)

    def close(self) -> None:
        """End the planner's process."""
        self._close()

    def _say_opening(self, text: str, readings: Readings) -> None:
        """Like any vehicle, it must not set off without the limits that it was started with."""
        for output in self._loop.say(text, readings):
            if isinstance(output, Briefing) and output.refusal:
                refusal = answer(output.mission, output.refusal)
                logger.warning("mission.say: %s %s", refusal, STOPPING)
                self._loop.say("stop", readings)

    def _check_open(self) -> None:
        if not self._close.alive:
            raise InputError("this agent is closed; make a new one")

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
