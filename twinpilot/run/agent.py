"""Pilot, planner and gate behind one call, for a Gymnasium loop of the user's own."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twinpilot.config.building import build_domain, refuse_faults, refuse_flaw
from twinpilot.config.hosts import load_swap, policy_file
from twinpilot.config.loading import load_scenario
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.run.loop import GoalFollower, Loop, logger
from twinpilot.runtime.actions import ActionSpace, Continuous
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate_alone import RUNS_ALONE
from twinpilot.runtime.types import (
    NO_EPISODE,
    NUMERIC_KINDS,
    Action,
    Command,
    Readings,
    Reply,
    Setpoint,
    nanoseconds,
)

OVERTAKEN = Reply(False, "Refused: a stop or a reset came while it was being read.")


@dataclass(frozen=True)
class Decision:
    """The action to apply, who chose it, and why the gate sent it.

    `setpoint` is the absolute command that the gate checked, and that the action leads to.
    """

    action: Any
    source: str
    reason: str
    setpoint: Setpoint = field(default=(), compare=False)


def _action_in(proposal: Any, actions: ActionSpace) -> Action:
    """Read the caller's action. Its values are the gate's to judge, and may be NaN."""
    if isinstance(actions, Continuous):
        count, form = len(actions.names), f"the numbers {', '.join(actions.names)}"
    else:
        count, form = 1, f"the index of one of {', '.join(actions.names)}"
    try:
        values = np.asarray(proposal)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.size != count or values.dtype.kind not in NUMERIC_KINDS:
        raise InputError(f"a proposal is {form}, not {proposal!r:.60}")
    return tuple(map(float, values.ravel()))


def _as_given(action: Action, actions: ActionSpace, proposal: Any) -> Any:
    """Give an action as precisely as it was proposed, so that one which passes is unchanged."""
    is_precise = proposal is not None and np.asarray(proposal).dtype != np.float32
    if is_precise and isinstance(actions, Continuous):
        return np.array(action)
    return actions.for_gymnasium(action)


class Agent:
    """Policy, planner and gate. It assumes that each action is applied, and has no watchdog.

    `scenario` is a shipped name or a YAML path, and `settings` overrides any of its keys. With
    `policy: external` it is the gate alone, which judges the caller's own actions.
    """

    def __init__(
        self, scenario: str | os.PathLike[str], settings: Mapping[str, Any] | None = None
    ) -> None:
        loaded = load_scenario(scenario, settings)
        refuse_faults(loaded, "an Agent")
        refuse_flaw(loaded, build_domain(loaded))
        refuse_unused(loaded, unread=["record", "training"], exempt=["vehicle"])
        self._loop = Loop(loaded, has_simulator=False, has_topics=False)
        self._opening = None if loaded.gate_alone else loaded.settings.mission.say
        self._readings: Readings = {}
        self._scenario, self._goal = loaded, GoalFollower()
        self._loop.overhear = self._goal.overhear
        self._close = weakref.finalize(self, self._loop.close)

    @property
    def period(self) -> float:
        """The seconds between steps."""
        return self._loop.domain.period_s

    def reset(self) -> None:
        """Begin an episode. Call it whenever the environment is reset.

        A stop ends with its episode, but an emergency stop holds until the operator clears it.
        """
        with self._loop.lock:
            self._loop.reset()
            self._readings = {}
        if (intake := self._loop.gate.intake).halted:
            logger.warning("a reset does not lift this stop. %s", intake.hold)

    def say(self, text: str) -> Reply:
        """Give an instruction, and wait until it is read. It is checked against the last step.

        A call to stop takes effect at once, and may come from any thread.
        """
        self._check_open()
        if not isinstance(text, str):
            raise InputError(f"an instruction is text, not {text!r:.60}")
        return self._loop.say(text, self._readings) or OVERTAKEN

    def head_for(self, goal: Sequence[float]) -> Reply:
        """Set the goal, as x, y and perhaps z and yaw, in a domain with goals. A reset clears it.

        During a stop the goal is kept for "resume", and the reply says so.
        """
        loop = self._loop
        self._check_pilot()
        if loop.domain.goals is None:
            raise InputError(f"the domain '{loop.domain.name}' has no goals")
        try:
            position = tuple(float(each) for each in goal)
        except (TypeError, ValueError):
            position = ()
        if isinstance(goal, str) or not (2 <= len(position) <= 4 and math.isfinite(sum(position))):
            raise InputError(f"a goal is x, y and perhaps z and yaw, not {goal!r:.60}")
        with loop.lock:
            if loop.episode == NO_EPISODE:
                loop.reset()
            loop.head_for(position)
            return loop.gate.intake.goal_reply()

    def signal(self, event: str, holds: bool = True) -> None:
        """Report whether one of the scenario's events holds. That stands until the next report."""
        events = self._scenario.settings.mission.events
        free = [name for name, each in events.items() if each.when is None]
        if event not in free:
            known = ", ".join(free) or "none; declare one under mission.events"
            raise InputError(f"{event!r:.60} is no event to signal; there are {known}")
        with self._loop.lock:
            self._loop.gate.signal(event, bool(holds))

    def swap_policy(self, file: str | os.PathLike[str]) -> None:
        """Drive with another policy file from the next step on. The planner follows suit.

        A file that fails its checks raises `InputError`, and the old policy stays.
        """
        self._check_open()
        self._check_pilot()
        swap, policy = load_swap(self._scenario, policy_file(file))
        with self._loop.lock:
            self._loop.pilot.swap_policy(swap, policy, self._loop.now_ns)

    @property
    def goal_fate(self) -> str | None:
        """Why the goal is no longer pursued, such as `goal_reached`; None while it is."""
        return self._goal.fate and self._goal.fate.value

    @property
    def progress(self) -> str | None:
        """The step that the mission has got to, in words; None before any mission."""
        return self._goal.progress

    def step(self, observation: Any, now: float | None = None, *, proposal: Any = None) -> Decision:
        """Decide one tick. With `policy: external`, and only then, give the action to judge.

        Without `now`, ticks are one period apart and the call waits for the planner's answers, so
        runs repeat exactly. With `now`, in seconds on a monotonic clock, it never waits, except
        that an episode's first step waits for the scenario's `mission.say` to be read.
        """
        loop = self._loop
        self._check_open()
        if now is not None and not math.isfinite(now):
            raise InputError(f"now should be a time in seconds, not {now}")
        readings, proposed = loop.domain.sensors.read(observation), self._proposed(proposal)
        with loop.lock:
            if loop.episode == NO_EPISODE:
                loop.reset()
        if not self._readings and self._opening is not None:
            self._say_opening(self._opening, readings)
        with loop.lock:
            self._readings = readings
            if proposed:
                loop.propose(proposed)
            command = self._tick(readings, now)
        actions, setpoint = loop.domain.actions, command.setpoint
        action = _as_given(command.action, actions, proposal)
        if isinstance(actions, Continuous) and setpoint == command.action:
            setpoint = tuple(action.tolist())  # so that they are equal to the last digit
        return Decision(action, command.source.value, command.reason.value, setpoint)

    def close(self) -> None:
        """End the planner's process."""
        self._close()

    def _proposed(self, proposal: Any) -> Action:
        if proposal is None and self._scenario.gate_alone:
            raise InputError(
                "with the policy 'external', each step needs the action to judge: "
                "step(observation, proposal=action)"
            )
        if proposal is not None and not self._scenario.gate_alone:
            raise InputError(
                "this agent's own policy proposes; to have your action judged, make it with "
                "the setting {'policy': 'external'}"
            )
        return () if proposal is None else _action_in(proposal, self._loop.domain.actions)

    def _check_pilot(self) -> None:
        if self._scenario.gate_alone:
            raise InputError(f"with the policy 'external', {RUNS_ALONE}")

    def _tick(self, readings: Readings, now: float | None) -> Command:
        if now is None:
            return self._loop.tick_stepped(readings)
        now_ns = nanoseconds(now)
        return self._loop.tick_realtime(readings, lambda: now_ns)

    def _say_opening(self, text: str, readings: Readings) -> None:
        reply = self._loop.say(text, readings, opening=True)
        if reply is not None and self._loop.gate.intake.halted:
            logger.warning("mission.say: %s", reply.text)

    def _check_open(self) -> None:
        if not self._close.alive:
            raise InputError("this agent is closed; make a new one")

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
