"""The gate's node: the only publisher of commands."""

from __future__ import annotations

import itertools
import math

from rclpy.duration import Duration
from std_srvs.srv import Trigger

from twinpilot.assembly.building import build_gate
from twinpilot.nodes.base import ERROR, LATEST, OK, WARN, TwinpilotNode, now_ns
from twinpilot.nodes.goals import GoalInbox
from twinpilot.nodes.interface import interface
from twinpilot.nodes.operator import Operator
from twinpilot.runtime import wire
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import JournaledGate
from twinpilot.runtime.readiness import Readiness
from twinpilot.runtime.types import (
    NO_EPISODE,
    Command,
    Proposal,
    Reason,
    Reset,
    Shutdown,
    Source,
    State,
    Timer,
)

WATCH_PERIOD_S = 0.01  # adds to the timeouts, at most
FAREWELL_S = 0.3


class GateNode(TwinpilotNode):
    name = "gate"

    def __init__(self) -> None:
        super().__init__()
        domain = self.domain
        self._gate = JournaledGate(build_gate(self.run.scenario, domain), self.journal)
        self._states, self._sink = interface(self.run.scenario, domain)
        self._commands = self.create_publisher(
            self._sink.message_type, self.topic(self._sink.topic), LATEST
        )
        self._last: Command | None = None
        self.offer("sent", "journal")
        self._goals = GoalInbox(self, self._states, self._handle, refuses_aloud=False)
        self._operator = Operator(self, self._handle)
        if self.run.scenario.simulated:
            self.follow_episodes(self._begin)
        else:
            self._engagements = itertools.count()
            self.offer("episode")
            self.create_service(Trigger, "engage", self._engage)
            self.create_service(Trigger, "disengage", self._disengage)
            service = self.resolve_service_name("engage")
            self.get_logger().info(
                f"standing by; to begin: ros2 service call {service} std_srvs/srv/Trigger"
            )
        self._readiness = Readiness(domain, self.run.scenario.settings.gate)
        self.listen_for_states(self._states, self._on_state)
        self.listen_for("proposal", Proposal, self._handle)
        self.every(WATCH_PERIOD_S, self._watch)

    def connected(self) -> bool:
        heard = self.heard("sent", "journal", "orders") and self._operator.ready
        return heard and bool(self._commands.get_subscription_count())

    def health(self) -> tuple[bytes, str, dict[str, object]]:
        last = self._last
        if last is None or self._gate.due_ns == math.inf:
            return OK, "not engaged", {}
        failed = last.source is Source.BACKUP and last.reason is not Reason.STOPPED
        level = ERROR if failed else OK if last.reason is Reason.PASSED else WARN
        return level, str(last.reason), {"source": last.source, "risk": last.risk}

    def close(self) -> None:
        self._handle(Shutdown())
        self.flush_journal()
        self._commands.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _engage(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        """On a real robot nothing is sent until a person asks. Each engagement is an episode."""
        if self.episode != NO_EPISODE:
            response.message = "already engaged"
        elif not self.heard("sent"):
            response.message = "the pilot is still starting, or has ended"
        elif not self._operator.ready:
            response.message = "the planner, which has a mission to read, is still starting"
        elif objection := self._states.problem or self._readiness.objection(now_ns()):
            response.message = objection
        else:
            self._announce(next(self._engagements))
            self._operator.say_opening()
            response.success = True
        return response

    def _disengage(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._handle(Shutdown())
        self._announce(NO_EPISODE)
        response.success = True
        return response

    def _announce(self, episode: int) -> None:
        self.episode = episode
        self.send("episode", str(episode))
        self._begin(episode)

    def _begin(self, episode: int) -> None:
        self._handle(Reset(episode))
        self._operator.begin(episode)
        self._goals.deliver()

    def _on_state(self, state: State) -> None:
        self._handle(state)
        self._operator.readings = state.readings
        self._readiness.note(state, now_ns())

    def _watch(self) -> None:
        if now_ns() >= self._gate.due_ns:
            self._handle(Timer())

    def _handle(self, event: GateEvent) -> None:
        command = self._gate.handle(event, now_ns())
        if command is None:
            return
        if command.setpoint:
            # A robot's controller may refuse an old stamp, and a backup answers an old state.
            simulated = self.run.scenario.simulated
            stamp_ns = command.stamp_ns if simulated else self.get_clock().now().nanoseconds
            self._commands.publish(self._sink.encode(command.setpoint, stamp_ns))
        self.send("sent", wire.encode(command))
        news = self._last is None or self._last.reason is not command.reason
        if command.source is Source.BACKUP and command.reason is not Reason.STOPPED and news:
            detail = self._states.problem or command.detail
            self.get_logger().warning(f"backup manoeuvre: {command.reason} {detail}")
        self._last = command
