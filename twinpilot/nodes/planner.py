"""The planner's node. The thinking is done in a child process, which it can restart."""

from __future__ import annotations

from twinpilot.config.building import has_planner, start_planner
from twinpilot.nodes.base import OK, WARN, Health, TwinpilotNode, now_ns
from twinpilot.nodes.interface import state_source
from twinpilot.runtime import wire
from twinpilot.runtime.journal import Journal, Notice
from twinpilot.runtime.types import Instruction, Request

POLL_PERIOD_S = 0.02


class PlannerNode(TwinpilotNode):
    name = "planner"

    def __init__(self) -> None:
        super().__init__()
        self._journal = Journal("planner", self.journal)
        self._proposer = ""
        self.offer("plan", "briefing", "journal")
        self._planner = start_planner(self.run.scenario, self._on_notice)
        self.follow_episodes(lambda _: self._planner.ask(None))
        self.listen_for("request", Request, self._planner.ask)
        self.listen_for("instruction", Instruction, self._planner.tell)
        if self.run.scenario.settings.planner.state_period:
            states = state_source(self.run.scenario, self.domain)
            self.listen_for_states(states, self._planner.show)
        self.every(POLL_PERIOD_S, self._poll)

    def connected(self) -> bool:
        plans = ["plan"] * has_planner(self.run.scenario)
        return self._planner.ready and self.heard(*plans, "briefing", "journal")

    def health(self) -> Health:
        if not self._planner.ready:
            return WARN, "starting", {}
        return OK, "ready", {"proposer": self._proposer, "pid": self._planner.pid}

    def close(self) -> None:
        self._planner.close()

    def _poll(self) -> None:
        if plan := self._planner.poll():
            self.send("plan", wire.encode(plan))
        if briefing := self._planner.take_briefing():
            self.send("briefing", wire.encode(briefing))

    def _on_notice(self, notice: Notice) -> None:
        self._journal.note(now_ns(), notice)
        if notice.code == "ready":
            if not self._proposer:
                self.say_warm()
            self._proposer = notice.text
        else:
            self.get_logger().warning(notice.text)
