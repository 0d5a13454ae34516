"""The planner's node: it passes messages to and from a child process, which it can restart."""

from __future__ import annotations

from functools import partial

from nav_msgs.msg import OccupancyGrid

from twinpilot.config.building import has_planner
from twinpilot.config.hosts import needs_planner, start_planner
from twinpilot.maps import map_in
from twinpilot.nodes.base import LATCHED, OK, WARN, Health, TwinpilotNode
from twinpilot.nodes.interface import serves_actions
from twinpilot.nodes.isolation import MAP_TOPIC
from twinpilot.planners.process import PlannerProcess
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Damage, GivenMap, Message
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import Instruction, Request
from twinpilot.vehicles.topics.keep_out import KEEP_OUT_TOPIC
from twinpilot.vehicles.topics.transforms import plain

POLL_PERIOD_S = 0.02


class PlannerNode(TwinpilotNode):
    """With no planner in the scenario, the first instruction or review starts the process.

    In a domain that has a site, it also passes on Nav2's map and keep-out mask, and serves Nav2's
    actions.
    """

    name = "planner"

    def __init__(self) -> None:
        super().__init__()
        self._proposer, self._said = "", set[str]()
        self.offer("from_planner", "notices")
        self.listen("to_planner", self._from_pilot)
        self._planner: PlannerProcess | None = None
        if needs_planner(self.scenario):
            self._planner = start_planner(self.scenario, self._on_notice)
        if has_planner(self.scenario) and SITE in self.domain.readings:
            for topic in (MAP_TOPIC, KEEP_OUT_TOPIC):
                on_grid = partial(self._on_grid, topic)
                self.create_subscription(OccupancyGrid, self.topic(topic), on_grid, LATCHED)
        self._navigator = None
        if serves_actions(self.domain):
            from twinpilot.nodes.navigator import Navigator

            self._navigator = Navigator(self)
        self.every(POLL_PERIOD_S, self._poll)

    def health(self) -> Health:
        if self._planner is None:
            return OK, "waiting for an instruction", {}
        if not self._planner.ready:
            return WARN, "starting", {}
        return OK, "ready", {"proposer": self._proposer, "pid": self._planner.pid}

    def wind_up(self) -> bool:
        return self._navigator is None or self._navigator.wind_up()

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

    def _on_grid(self, topic: str, message: OccupancyGrid) -> None:
        assert self._planner is not None
        try:
            cells, resolution_m, origin, _ = map_in(message)
        except InputError as error:
            if topic not in self._said:
                self._said.add(topic)
                self._on_notice(Notice("warning", f"{self.topic(topic)} is left out: {error}"))
        else:
            is_mask, frame = topic == KEEP_OUT_TOPIC, plain(message.header.frame_id)
            self._planner.send(GivenMap(is_mask, frame, cells, resolution_m, origin))

    def _poll(self) -> None:
        for answer in self._planner.receive() if self._planner else ():
            self.send("from_planner", answer)

    def _on_notice(self, notice: Notice) -> None:
        self.send("notices", notice)
        if notice.code == "ready":
            self._proposer = notice.text
