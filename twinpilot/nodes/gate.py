"""The gate's node: the only publisher of commands."""

from __future__ import annotations

import math

from rclpy.duration import Duration

from twinpilot.assembly.building import build_domain, build_gate
from twinpilot.nodes.base import ERROR, LATEST, OK, WARN, TwinpilotNode, now_ns
from twinpilot.nodes.messages import COMMAND_MESSAGES
from twinpilot.runtime import wire
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import JournaledGate
from twinpilot.runtime.types import Command, Proposal, Reason, Reset, Shutdown, Source, State, Timer

WATCH_PERIOD_S = 0.01  # adds to the timeouts, at most
FAREWELL_S = 0.3


class GateNode(TwinpilotNode):
    name = "gate"

    def __init__(self) -> None:
        super().__init__()
        domain = build_domain(self.run.scenario)
        self._gate = JournaledGate(build_gate(self.run.scenario, domain), self.journal)
        self._messages = COMMAND_MESSAGES[domain.command_kind]
        self._commands = self.create_publisher(self._messages.message_type, "command", LATEST)
        self._last: Command | None = None
        self.offer("sent", "journal")
        self.follow_episodes(lambda episode: self._handle(Reset(episode)))
        self.listen_for_states(domain, lambda *state: self._handle(State(self.episode, *state)))
        self.listen_for("proposal", Proposal, self._handle)
        self.every(WATCH_PERIOD_S, self._watch)

    def connected(self) -> bool:
        return bool(self._commands.get_subscription_count()) and self.heard("sent", "journal")

    def health(self) -> tuple[bytes, str, dict[str, object]]:
        last = self._last
        if last is None or self._gate.due_ns == math.inf:
            return OK, "not engaged", {}
        level = (
            ERROR if last.source is Source.BACKUP else OK if last.reason is Reason.PASSED else WARN
        )
        return level, str(last.reason), {"source": last.source, "risk": last.risk}

    def close(self) -> None:
        self._handle(Shutdown())
        self.flush_journal()
        self._commands.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _watch(self) -> None:
        if now_ns() >= self._gate.due_ns:
            self._handle(Timer())

    def _handle(self, event: GateEvent) -> None:
        command = self._gate.handle(event, now_ns())
        if command is None:
            return
        if command.setpoint:
            self._commands.publish(self._messages.encode(command.setpoint, command.stamp_ns))
        self.send("sent", wire.encode(command))
        news = self._last is None or self._last.reason is not command.reason
        if command.source is Source.BACKUP and news:
            self.get_logger().warning(f"backup manoeuvre: {command.reason} {command.detail}")
        self._last = command
