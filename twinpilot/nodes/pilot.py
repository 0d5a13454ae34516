"""The pilot's node."""

from __future__ import annotations

from twinpilot.assembly.building import build_domain, build_pilot, has_planner
from twinpilot.nodes.base import ERROR, OK, TwinpilotNode, now_ns
from twinpilot.runtime import wire
from twinpilot.runtime.journal import JournaledPilot
from twinpilot.runtime.pilot import PilotEvent
from twinpilot.runtime.types import Command, Plan, Proposal, Request, Reset, State


class PilotNode(TwinpilotNode):
    name = "pilot"

    def __init__(self) -> None:
        super().__init__()
        scenario = self.run.scenario
        domain = build_domain(scenario)
        self._pilot = JournaledPilot(build_pilot(scenario, domain, self.run.seed), self.journal)
        self._last: Proposal | None = None
        self.offer("proposal", "request", "journal")
        self.follow_episodes(lambda episode: self._handle(Reset(episode)))
        self.listen_for_states(domain, lambda *state: self._handle(State(self.episode, *state)))
        self.listen_for("sent", Command, self._handle)
        if has_planner(scenario):
            self.listen_for("plan", Plan, self._handle)

    def connected(self) -> bool:
        return self.heard("proposal", "journal")

    def health(self) -> tuple[bytes, str, dict[str, object]]:
        last = self._last
        if last is None:
            return OK, "waiting for a state", {}
        values: dict[str, object] = {"source": last.source, "uncertainty": last.uncertainty}
        return ERROR if last.fault else OK, last.fault or str(last.phase), values

    def _handle(self, event: PilotEvent) -> None:
        for output in self._pilot.handle(event, now_ns()):
            if isinstance(output, Proposal):
                self.send("proposal", wire.encode(output))
                self._last = output
            elif isinstance(output, Request):
                self.send("request", wire.encode(output))
