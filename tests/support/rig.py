"""A real vehicle's two hosts on a clock that the test steps, with a peer at the link's far end.

The link is the real one, sockets and all. A peer stands in for the vehicle, and has:

    scenario        loaded, with the address at which the peer can be reached
    advance(now_ns) runs the vehicle up to that time, and gives a `State` if ROS would have
    heard           one entry for each setpoint received: True if it asked for motion
    take_over()     a person takes the vehicle; `hand_back()` leaves it ready to be engaged again
    close()

If it has `vehicle(context)`, that builds the link, in the stead of the scenario's entry point.
"""

from collections import deque

from support import at
from twinpilot.config.building import build_domain
from twinpilot.config.hosts import build_gate_host, build_pilot_host
from twinpilot.config.planning import build_parts
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.planners.protocols import Watcher, never_stale
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.gate_host import GatePorts
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.pilot_host import PilotPorts
from twinpilot.runtime.types import Instruction, Request, State

STEP_NS = at(0.0125)


class Rig:
    def __init__(self, peer):
        self.peer, self.entries, self.told, self.now_ns = peer, [], [], at(1000)
        scenario = self.scenario = peer.scenario
        self.domain = build_domain(scenario)
        self.context = vehicle_context(scenario, self.domain)
        build = getattr(peer, "vehicle", lambda context: build_vehicle(scenario, context))
        self.vehicle, self.pilot_hangs = build(self.context), False
        self._for_gate, self._for_pilot, self._plans = deque(), deque(), deque()
        note, tell = self.entries.append, self.told.append
        ports = GatePorts(self._for_pilot.append, tell, note)
        self.host = build_gate_host(scenario, self.domain, self.vehicle, ports, "Confirm it.")
        ports = PilotPorts(self._for_gate.append, self._to_planner, tell, note)
        self._pilot = build_pilot_host(scenario, self.domain, 0, ports)
        self._planner = build_parts(scenario, print, lambda: False)
        self._pilot.from_planner(Notice("ready", self._planner.proposer), self.now_ns)
        self.vehicle.open()

    def step(self):
        self.now_ns += STEP_NS
        if (state := self.peer.advance(self.now_ns)) is not None:
            self.host.receive(state, self.now_ns)
        self.host.poll(self.now_ns)
        while self._plans and self._plans[0][0] <= self.now_ns:
            self._pilot.from_planner(self._plans.popleft()[1], self.now_ns)
        if not self.pilot_hangs:
            self._pilot.poll(self.now_ns)
        self._deliver()

    def run(self, seconds):
        for _ in range(at(seconds) // STEP_NS):
            self.step()

    def until(self, condition, seconds=10):
        give_up_ns = self.now_ns + at(seconds)
        while not condition():
            assert self.now_ns < give_up_ns, self.events(ModeChange)
            self.step()

    def press(self, button):
        return self.host.press(Cause(button), self.now_ns)

    def engage(self):
        self.until(lambda: not self.press("engage"))
        self.until(lambda: self.host.mode is Mode.ENGAGED)
        self.step()

    def head_for(self, *position):
        self.host.head_for(position, self.now_ns)
        self._deliver()

    def say(self, text):
        """A mission in the strict syntax, confirmed at once."""
        self.host.hear(text, self.now_ns)
        self._deliver()
        assert self.host.confirm(self.now_ns) == "", self.told[-1]
        self._deliver()

    def events(self, kind, stream="vehicle"):
        return [e.event for e in self.entries if e.stream == stream and isinstance(e.event, kind)]

    def leave(self):
        """As on Ctrl-C. The peer then gets time to hear the last words."""
        self.host.close(self.now_ns)
        self.gate_dies(seconds=0.25)

    def gate_dies(self, seconds):
        """The vehicle goes on alone for this long."""
        for _ in range(at(seconds) // STEP_NS):
            self.now_ns += STEP_NS
            self.peer.advance(self.now_ns)

    def close(self):
        self.vehicle.close()
        self.peer.close()

    def _deliver(self):
        while self._for_gate or self._for_pilot:
            if self._for_gate:
                self.host.receive(self._for_gate.popleft(), self.now_ns)
            elif (message := self._for_pilot.popleft()) and not self.pilot_hangs:
                self._pilot.from_gate(message, self.now_ns)

    def _to_planner(self, message):
        """The planner runs in this process, and its plans arrive after `planner.delay`."""
        planner = self._planner.planner
        if isinstance(message, State) and isinstance(planner, Watcher):
            planner.observe(message)
        elif isinstance(message, Request):
            due_ns = self.now_ns + at(self.scenario.settings.planner.delay)
            planner = self._planner.reviewer if message.preferences else planner
            self._plans.append((due_ns, planner.plan(message, never_stale)))
        elif isinstance(message, Instruction):
            self._pilot.from_planner(self._planner.briefer(message)(), self.now_ns)
        return True
