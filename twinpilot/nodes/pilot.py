"""The pilot's node."""

from __future__ import annotations

from twinpilot.config.building import build_pilot, has_planner
from twinpilot.nodes.base import ERROR, OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.faults import FaultInbox
from twinpilot.nodes.goals import GoalInbox
from twinpilot.nodes.interface import state_source
from twinpilot.nodes.swapping import PolicyParameter
from twinpilot.runtime import wire
from twinpilot.runtime.journal import JournaledPilot
from twinpilot.runtime.pilot import PilotEvent, PilotPolicy
from twinpilot.runtime.types import (
    Briefing,
    Command,
    GoalChange,
    Halt,
    Orders,
    Plan,
    Proposal,
    Request,
    Reset,
    State,
    Swap,
)


class PilotNode(TwinpilotNode):
    name = "pilot"

    def __init__(self) -> None:
        super().__init__()
        scenario, domain = self.run.scenario, self.domain
        self._pilot = JournaledPilot(build_pilot(scenario, domain, self.run.seed), self.journal)
        self._last: Proposal | None = None
        self.offer("proposal", "request", "fate", "journal")
        states = state_source(scenario, domain)
        self._goals = GoalInbox(self, states, self._handle, refuses_aloud=True)
        self._faults = FaultInbox(self)
        self.follow_episodes(self._begin)
        self.listen_for_states(states, self._on_state)
        self._policy = PolicyParameter(self, self._swap_in)
        self.listen_for("sent", Command, self._handle)
        self.listen_for("orders", Orders | Halt | Briefing, self._on_orders)
        if has_planner(scenario):
            self.listen_for("plan", Plan, self._on_plan)

    def keep_time(self) -> None:
        super().keep_time()
        self.say_warm()

    def connected(self) -> bool:
        return self.heard("proposal", "journal")

    def health(self) -> Health:
        values: dict[str, object] = {"policy": self._policy.file}
        last = self._last
        if last is not None:
            values |= {"source": last.source, "uncertainty": last.uncertainty}
            if last.fault:
                return ERROR, last.fault, values
        if self._policy.refusal:
            return WARN, self._policy.refusal, values
        return OK, str(last.phase) if last else "waiting for a state", values

    def _begin(self, episode: int) -> None:
        self._faults.begin(episode)
        self._handle(Reset(episode))
        self._goals.deliver()

    def _on_state(self, state: State) -> None:
        wires = self._faults.wires
        for plan in wires.late_plans(now_ns()):
            self._handle(plan)
        if not wires.pilot_is_hung:
            self._handle(state)

    def _on_plan(self, plan: Plan) -> None:
        if arrived := self._faults.wires.plan(plan, now_ns()):
            self._handle(arrived)

    def _on_orders(self, event: Orders | Halt | Briefing) -> None:
        if not isinstance(event, Briefing):
            self._handle(event)

    def _swap_in(self, swap: Swap, policy: PilotPolicy) -> None:
        self._pilot.offer(swap, policy)
        self._handle(swap)

    def _handle(self, event: PilotEvent) -> None:
        wires = self._faults.wires
        for output in self._pilot.handle(event, now_ns()):
            if isinstance(output, Proposal) and isinstance(event, State):
                self.send("proposal", wire.encode(wires.proposal(output, event)))
                self._last = output
            elif isinstance(output, Request) and wires.request(output):
                self.send("request", wire.encode(output))
            elif isinstance(output, GoalChange):
                self.send("fate", wire.encode(output))
                self.get_logger().info(output.fate.replace("_", " "))
