"""The operator's topics and service. They are the gate node's, so "stop" goes straight there."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rclpy.qos import QoSProfile
from std_msgs.msg import String
from std_srvs.srv import Trigger

from twinpilot.nodes.base import LATCHED, TwinpilotNode, now_ns
from twinpilot.runtime import wire
from twinpilot.runtime.desk import CONFIRM_WITHIN_S, Desk, DeskOutput
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.mission import STOPPING, answer
from twinpilot.runtime.types import Briefing, Halt, Instruction, Orders, Readings, State

NO_READER = "no planner node is running to read it"


class Operator:
    def __init__(self, node: TwinpilotNode, order: Callable[[Orders | Halt], None]) -> None:
        self._node, self._order = node, order
        self._confirming = not node.run.scenario.simulated
        self._desk = Desk(node.domain, confirming=self._confirming)
        self._journal = Journal("operator", node.journal)
        self._opening = node.run.scenario.settings.mission.say
        self._answers = node.create_publisher(String, "mission", LATCHED)
        self.readings: Readings = {}
        node.offer("instruction", "orders")
        node.listen_for("briefing", Briefing, self._on_briefing)
        node.create_subscription(
            String, "instruction", lambda message: self._hear(message.data), QoSProfile(depth=10)
        )
        if self._confirming:
            node.create_service(Trigger, "confirm_mission", self._confirm)
        else:
            node.listen_for("start", State, self._on_start)

    @property
    def ready(self) -> bool:
        return self._opening is None or self._node.heard("instruction")

    def begin(self, episode: int) -> None:
        self._desk.begin(episode)

    def say_opening(self) -> None:
        if self._opening is not None:
            self._hear(self._opening)

    def _on_start(self, start: State) -> None:
        """A simulator shows where the vehicle stands, and holds still until it hears the answer."""
        if start.episode == self._node.episode:
            self.readings = start.readings
            self.say_opening()

    def _hear(self, text: str) -> None:
        self._carry_out(self._desk.hear(text, self.readings, now_ns()))

    def _on_briefing(self, briefing: Briefing) -> None:
        self._carry_out(self._desk.receive(briefing, now_ns()))

    def _confirm(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if orders := self._desk.confirm(now_ns()):
            self._carry_out([orders])
            response.success, response.message = True, answer(orders.mission, "")
            self._tell(f"Confirmed. {response.message}")
        else:
            response.message = f"no mission was read back in the last {CONFIRM_WITHIN_S:g} s"
        return response

    def _carry_out(self, outputs: Sequence[DeskOutput]) -> None:
        if outputs:
            self._journal.note(now_ns(), *outputs)
        for output in outputs:
            if isinstance(output, Instruction):
                self._ask(output)
                continue
            if isinstance(output, Orders | Halt):
                self._order(output)  # the gate holds the limits before the pilot knows the way
            self._node.send("orders", wire.encode(output))
            if isinstance(output, Halt):
                self._tell(STOPPING)
            elif isinstance(output, Briefing):
                waits = self._confirming and not output.refusal
                hint = " To start, call confirm_mission." * waits
                self._tell(answer(output.mission, output.refusal) + hint)

    def _ask(self, instruction: Instruction) -> None:
        if self._node.heard("instruction"):
            self._node.send("instruction", wire.encode(instruction))
        else:
            self._on_briefing(Briefing.of(instruction, refusal=NO_READER))

    def _tell(self, text: str) -> None:
        self._answers.publish(String(data=text))
        self._node.get_logger().info(text)
