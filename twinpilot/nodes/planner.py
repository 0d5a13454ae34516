"""The planner's node: it passes messages to and from a child process, which it can restart."""

from __future__ import annotations

from twinpilot.config.hosts import needs_planner, start_planner
from twinpilot.nodes.base import OK, WARN, Health, TwinpilotNode
from twinpilot.planners.process import PlannerProcess
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Damage, Message
from twinpilot.runtime.types import Instruction, Request

POLL_PERIOD_S = 0.02


class PlannerNode(TwinpilotNode):
    """With no planner in the scenario, the first instruction or review starts the process."""

    name = "planner"

    def __init__(self) -> None:
        super().__init__()
        self._proposer = ""
        self.offer("from_planner", "notices")
        self.listen("to_planner", self._from_pilot)
        self._planner: PlannerProcess | None = None
        if needs_planner(self.scenario):
            self._planner = start_planner(self.scenario, self._on_notice)
        self.every(POLL_PERIOD_S, self._poll)

    def health(self) -> Health:
        if self._planner is None:
            return OK, "waiting for an instruction", {}
        if not self._planner.ready:
            return WARN, "starting", {}
        return OK, "ready", {"proposer": self._proposer, "pid": self._planner.pid}

    def close(self) -> None:
        if self._planner is not None:
            self._planner.close()

    def _from_pilot(self, message: Message) -> None:
        if self._planner is None and isinstance(message, Instruction | Request):
            self._planner = start_planner(self.scenario, self._on_notice)
        if isinstance(message, Damage):
            self.send("from_planner", message)
        elif self._planner is not None:
            self._planner.send(message)

    def _poll(self) -> None:
        for answer in self._planner.receive() if self._planner else ():
            self.send("from_planner", answer)

    def _on_notice(self, notice: Notice) -> None:
        self.send("notices", notice)
        if notice.code == "ready":
            self._proposer = notice.text
