"""The pilot's node: it carries the pilot's host's messages, and has the `policy` parameter."""

from __future__ import annotations

from dataclasses import replace

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter

from twinpilot.config.hosts import build_pilot_host
from twinpilot.config.vehicles import pilot_reads_sensors, vehicle_context
from twinpilot.nodes.base import ERROR, OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.interface import robot_states
from twinpilot.run.policy_loader import PolicyLoader
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Message
from twinpilot.runtime.pilot_host import PilotNews, PilotPorts
from twinpilot.runtime.progress import receipt_for
from twinpilot.runtime.types import NO_EPISODE, Proposal, State
from twinpilot.vehicles.topics.site import overhearing

POLICY = "policy"
POLL_PERIOD_S = 0.05


class PilotNode(TwinpilotNode):
    name = "pilot"

    def __init__(self) -> None:
        super().__init__()
        scenario = self.scenario
        self.offer("proposal", "from_pilot", "to_planner", "journal")
        ports = PilotPorts(self._to_gate, self._to_planner, self._tell, self.journal)
        faults = self.follow_faults() if scenario.simulated else None
        self._host = build_pilot_host(scenario, self.domain, self.run.seed, ports, faults)
        self._last: Proposal | None = None
        self._overhear = overhearing(None)
        if pilot_reads_sensors(scenario):
            states = robot_states(scenario, vehicle_context(scenario, self.domain))
            self._overhear = overhearing(states)
            self.listen_for_states(states, self._on_robot_state)
        else:
            self.listen("state", self._from_gate)
        self.listen("from_gate", self._from_gate)
        self.listen("from_planner", self._from_planner)
        self.listen("notices", self._from_planner)
        self._loader = PolicyLoader(scenario, self._host)
        self._refusal, self._restoring = "", False
        self.declare_parameter(POLICY, self._loader.file, ignore_override=True)
        self.add_on_set_parameters_callback(self._on_parameters)
        self.every(POLL_PERIOD_S, self._poll)

    def health(self) -> Health:
        values: dict[str, object] = {"policy": self._loader.file}
        last = self._last
        if last is not None:
            values |= {"source": last.source, "uncertainty": last.uncertainty}
            if last.fault:
                return ERROR, last.fault, values
        if self._refusal:
            return WARN, self._refusal, values
        return OK, str(last.phase) if last else "waiting for a state", values

    def _from_gate(self, message: Message) -> None:
        self._overhear(message)
        if receipt := receipt_for(message):
            self._to_gate(receipt)
        self._host.from_gate(message, now_ns())

    def _on_robot_state(self, state: State) -> None:
        self._from_gate(replace(state, episode=self._host.episode))

    def _from_planner(self, message: Message) -> None:
        self._host.from_planner(message, now_ns())

    def _to_gate(self, message: Message) -> None:
        if isinstance(message, Proposal):
            self.send("proposal", message)
            self._last = message
        else:
            self._overhear(message)
            self.send("from_pilot", message)

    def _to_planner(self, message: Message) -> bool:
        self.send("to_planner", message)
        return self.heard("to_planner")

    def _tell(self, news: PilotNews) -> None:
        if isinstance(news, Notice):
            self.get_logger().warning(news.text)
        else:
            self.get_logger().info(str(news))

    def _poll(self) -> None:
        # A simulation waits for its recorder to start with. Nothing else needs one.
        starting = self.scenario.simulated and self._host.episode == NO_EPISODE
        if self.heard("proposal") and (self.heard("journal") or not starting):
            self._host.poll(now_ns(), planner_in_reach=self.heard("to_planner"))
        if (reply := self._loader.poll(now_ns())) is None:
            return
        self._refusal = "" if reply.accepted else reply.text
        if reply.accepted:
            self.get_logger().info(reply.text)
            return
        self.get_logger().error(reply.text)
        self._restoring = True
        self.set_parameters([Parameter(POLICY, value=self._loader.file)])
        self._restoring = False

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        """Answer at once. If the file then fails its checks, the old value comes back."""
        for each in () if self._restoring else parameters:
            if each.name == POLICY and (refusal := self._loader.load(str(each.value))):
                return SetParametersResult(reason=refusal)
        return SetParametersResult(successful=True)
