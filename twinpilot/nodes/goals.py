"""Goals for the pilot's and the gate's nodes, from the simulator and from a person."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from twinpilot.domains.navigation.robot.goals import GoalSource, goal_in, goal_source
from twinpilot.nodes.base import LATEST, TwinpilotNode
from twinpilot.nodes.messages import message_class
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import NO_EPISODE, Goal
from twinpilot.vehicles.topics.fields import StateSource


class GoalInbox:
    """Both nodes hear every goal. Only one of them `refuses_aloud`, so that it is said once."""

    def __init__(
        self,
        node: TwinpilotNode,
        states: StateSource,
        handle: Callable[[Goal], None],
        *,
        refuses_aloud: bool,
    ) -> None:
        self._node, self._states, self._handle = node, states, handle
        self._refuses_aloud = refuses_aloud
        self._held: Goal | None = None
        simulated = node.run.scenario.simulated
        if simulated:
            node.listen_for("goal", Goal, self._hold)
        if source := goal_source(node.domain):
            kind = message_class(source.message_type, "domain.name")
            names = {node.resolve_topic_name(node.topic(source.topic))}
            # RViz cannot guess a simulation's namespace. Real robots must not share one goal.
            for name in names | ({f"/{source.topic}"} if simulated else set()):
                callback = partial(self._on_message, source)
                node.create_subscription(kind, name, callback, LATEST)

    def deliver(self) -> None:
        """Call when an episode begins, since its goal may have overtaken the announcement."""
        if self._held is not None and self._held.episode == self._node.episode:
            goal, self._held = self._held, None
            self._handle(goal)

    def _hold(self, goal: Goal) -> None:
        self._held = goal
        self.deliver()

    def _on_message(self, source: GoalSource, message: Any) -> None:
        try:
            if self._node.episode == NO_EPISODE:
                raise InputError("the vehicle is not engaged")
            position = goal_in(self._states, source, message)
        except InputError as error:
            if self._refuses_aloud:
                self._node.get_logger().warning(f"goal refused: {error}")
        else:
            self._handle(Goal(self._node.episode, position))
