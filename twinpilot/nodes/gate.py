"""The gate's node: the only source of commands."""

from __future__ import annotations

import math

from rclpy.duration import Duration

from twinpilot.config.building import build_gate
from twinpilot.nodes.base import LATEST, Health, TwinpilotNode, command_health, now_ns
from twinpilot.nodes.cockpit import Cockpit
from twinpilot.nodes.faults import FaultInbox
from twinpilot.nodes.goals import GoalInbox
from twinpilot.nodes.interface import simulated_interface
from twinpilot.nodes.operator import OperatorTopics
from twinpilot.nodes.robot import FAREWELL_S
from twinpilot.runtime import wire
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import JournaledGate
from twinpilot.runtime.types import Command, Proposal, Reset, Shutdown, State, Timer

WATCH_PERIOD_S = 0.01  # adds to the timeouts, at most


class GateNode(TwinpilotNode):
    name = "gate"

    def __init__(self) -> None:
        super().__init__()
        self.offer("sent", "journal")
        self._inside = _SimulationGate(self) if self.run.scenario.simulated else Cockpit(self)

    def health(self) -> Health:
        return self._inside.health()

    def connected(self) -> bool:
        return isinstance(self._inside, _SimulationGate) and self._inside.connected()

    def close(self) -> None:
        self._inside.close()


class _SimulationGate:
    """The simulator begins each episode, and nobody has to engage it."""

    def __init__(self, node: TwinpilotNode) -> None:
        self._node = node
        self._gate = JournaledGate(build_gate(node.run.scenario, node.domain), node.journal)
        states, self._sink = simulated_interface(node.domain)
        self._commands = node.create_publisher(self._sink.message_type, self._sink.topic, LATEST)
        self._last: Command | None = None
        self._faults = FaultInbox(node)
        self._operator = OperatorTopics(node, self._handle)
        self._goals = GoalInbox(node, states, self._operator.pass_goal_on, refuses_aloud=False)
        node.follow_episodes(self._begin)
        node.listen_for_states(states, self._on_state)
        node.listen_for("proposal", Proposal, self._handle)
        node.every(WATCH_PERIOD_S, self._watch)

    def connected(self) -> bool:
        heard = self._node.heard("sent", "journal", "orders") and self._operator.ready
        return heard and bool(self._commands.get_subscription_count())

    def health(self) -> Health:
        return command_health(self._last if self._gate.due_ns < math.inf else None)

    def close(self) -> None:
        self._handle(Shutdown())
        self._node.flush_journal()
        self._commands.wait_for_all_acked(Duration(seconds=FAREWELL_S))

    def _begin(self, episode: int) -> None:
        self._faults.begin(episode)
        self._handle(Reset(episode))
        self._operator.begin(episode)
        self._goals.deliver()

    def _on_state(self, state: State) -> None:
        self._handle(state)
        self._operator.readings = state.readings

    def _watch(self) -> None:
        if now_ns() >= self._gate.due_ns:
            self._handle(Timer())

    def _handle(self, event: GateEvent) -> None:
        if self._faults.wires.gate_is_dead:
            return
        command = self._gate.handle(event, now_ns())
        if command is None:
            return
        if command.setpoint:
            self._commands.publish(self._sink.encode(command.setpoint, command.stamp_ns))
        self._node.send("sent", wire.encode(command))
        news = self._last is None or _cause(self._last) != _cause(command)
        if command.answers_a_fault and news:
            self._node.get_logger().warning(f"backup manoeuvre: {command.reason} {command.detail}")
        if command.notice:
            self._node.get_logger().warning(command.notice)
        self._last = command


def _cause(command: Command) -> tuple[str, str]:
    return command.reason, command.detail
