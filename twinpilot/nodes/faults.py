"""Under ROS the simulator's node keeps the faults' times, and tells the others which are active."""

from __future__ import annotations

from collections.abc import Sequence

from twinpilot.nodes.base import TwinpilotNode
from twinpilot.runtime.wire import WireError
from twinpilot.sim.faults.processes import Wires
from twinpilot.sim.faults.settings import Fault


def announce_faults(node: TwinpilotNode, active: Sequence[Fault]) -> None:
    """The episode, and then the place of each in the scenario's list."""
    places = map(node.run.scenario.settings.faults.index, active)
    node.send("faults", " ".join(map(str, [node.episode, *places])))


class FaultInbox:
    """Keeps `wires` up to date. A scenario with no faults does not even listen."""

    def __init__(self, node: TwinpilotNode) -> None:
        self._node, self._faults = node, node.run.scenario.settings.faults
        self._heard: tuple[int, list[Fault]] = (node.episode, [])
        self.wires = Wires(node.domain)
        if self._faults:
            node.listen("faults", self._on_line)

    def begin(self, episode: int) -> None:
        self.wires = Wires(self._node.domain, self._node.run.seed + max(episode, 0))
        self._apply()

    def _on_line(self, line: str) -> None:
        try:
            episode, *places = map(int, line.split())
            self._heard = episode, [self._faults[place] for place in places]
        except (ValueError, IndexError):
            raise WireError("not a list of the scenario's faults") from None
        self._apply()

    def _apply(self) -> None:
        episode, active = self._heard
        self.wires.active = active if episode == self._node.episode else ()
