"""The operator's topics and service. They are the gate node's, so "stop" goes straight there."""

from __future__ import annotations

from collections.abc import Callable

from rclpy.qos import QoSProfile
from std_msgs.msg import String

from twinpilot.missions.intake import DeskOutput, MissionIntake
from twinpilot.missions.stop_words import StopCall
from twinpilot.nodes.base import LATCHED, TwinpilotNode, now_ns
from twinpilot.runtime import wire
from twinpilot.runtime.helm import Helm
from twinpilot.runtime.journal import Journal
from twinpilot.runtime.operator import Operator, Wires
from twinpilot.runtime.types import Briefing, Goal, Halt, Instruction, Orders, Readings, State

EARLY_PERIOD_S = 0.1


class OperatorTopics:
    def __init__(
        self,
        node: TwinpilotNode,
        order: Callable[[Goal | Orders | Halt], None],
        helm: Helm | None = None,
    ) -> None:
        self._node, self._order = node, order
        simulated = node.run.scenario.simulated
        self._desk = MissionIntake(node.domain, confirming=not simulated)
        operator = self._operator = Operator(
            self._desk,
            Journal("operator", node.journal),
            Wires(self._ask, self._pass_on, self._tell),
            helm,
        )
        self._opening = node.run.scenario.settings.mission.say
        self._answers = node.create_publisher(String, "mission", LATCHED)
        self.readings: Readings = {}
        self._early: list[str] = []
        node.offer("instruction", "orders")
        node.listen_for("briefing", Briefing, self._on_briefing)
        node.create_subscription(
            String, "instruction", lambda message: self._hear(message.data), QoSProfile(depth=10)
        )
        if simulated:
            node.listen_for("start", State, self._on_start)
            node.every(EARLY_PERIOD_S, self._hear_early_words)
        else:
            node.serve("confirm_mission", lambda: operator.confirm(now_ns()), lambda: "confirmed")

    @property
    def ready(self) -> bool:
        return self._opening is None or self._node.heard("instruction")

    def begin(self, episode: int) -> None:
        self._operator.begin(episode, now_ns())

    def pass_goal_on(self, goal: Goal) -> None:
        self._order(goal)
        self._operator.note_goal()

    def say_opening(self) -> None:
        if self._opening is not None:
            self._operator.open_with(self._opening, self.readings, now_ns())

    def _on_start(self, start: State) -> None:
        """A simulator shows where the vehicle stands, and holds still until it hears the answer."""
        if start.episode == self._node.episode:
            self.readings = start.readings
            self.say_opening()

    def _hear(self, text: str) -> None:
        """`ros2 topic pub` speaks as soon as it is heard, which is before a simulator has begun."""
        call = self._desk.call_in(text)
        waits = self._node.run.scenario.simulated and (self._early or not self.readings)
        if waits and call < StopCall.CERTAIN:
            self._early.append(text)
            if call is StopCall.POSSIBLE:
                self._operator.hold_still(now_ns())
            return
        while self._early:  # or they would set the vehicle off again
            self._tell(f"Dropped for the stop that followed: {self._early.pop(0)}")
        self._operator.hear(text, self.readings, now_ns())

    def _on_briefing(self, briefing: Briefing) -> None:
        self._operator.receive(briefing, now_ns())
        self._hear_early_words()

    def _hear_early_words(self) -> None:
        """The vehicle waits while they are read, or its own task could take it where they bar."""
        while self._early and self.readings and not self._desk.is_reading(now_ns()):
            if self._opening is None and not self._desk.halted:
                self._pass_on(Halt(self._node.episode))
                self._operator.open_with(self._early.pop(0), self.readings, now_ns())
            else:
                self._operator.hear(self._early.pop(0), self.readings, now_ns())

    def _pass_on(self, output: DeskOutput) -> None:
        if isinstance(output, Orders | Halt):
            self._order(output)  # the gate holds the limits before the pilot knows the way
        self._node.send("orders", wire.encode(output))

    def _ask(self, instruction: Instruction) -> bool:
        self._node.send("instruction", wire.encode(instruction))
        return self._node.heard("instruction")

    def _tell(self, text: str) -> None:
        self._answers.publish(String(data=text))
        self._node.get_logger().info(text)
