"""A real vehicle's whole stack on a clock that the test steps, with a peer at the link's far end.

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
from twinpilot.config.building import build_domain, build_pilot, has_planner
from twinpilot.config.missions import build_mission_verifier
from twinpilot.config.planning import build_planner
from twinpilot.config.vehicles import build_helm, build_vehicle, vehicle_context
from twinpilot.planners.protocols import Watcher, never_stale
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.journal import JournaledPilot
from twinpilot.runtime.types import (
    Command,
    Goal,
    Instruction,
    Mission,
    Orders,
    Proposal,
    Request,
    Reset,
    State,
)

STEP_NS = at(0.0125)


class Rig:
    def __init__(self, peer):
        self.peer, self.entries, self.now_ns = peer, [], at(1000)
        scenario = self.scenario = peer.scenario
        self.domain = build_domain(scenario)
        self.context = vehicle_context(scenario, self.domain)
        build = getattr(peer, "vehicle", lambda context: build_vehicle(scenario, context))
        self.vehicle, self._news, self._plans = build(self.context), deque(), deque()
        note = self.entries.append
        self.helm = build_helm(scenario, self.domain, self.vehicle, note, self._news.append)
        self._pilot = JournaledPilot(build_pilot(scenario, self.domain, 0), note)
        self._planner = build_planner(scenario, print)[0] if has_planner(scenario) else None
        self._shown_ns, self.pilot_hangs = 0, False
        self.vehicle.open()

    def step(self):
        self.now_ns += STEP_NS
        if (state := self.peer.advance(self.now_ns)) is not None:
            self.helm.sense(state, self.now_ns)
        self.helm.poll(self.now_ns)
        while self._plans and self._plans[0][0] <= self.now_ns:
            self._to_pilot(self._plans.popleft()[1])
        while self._news:
            news = self._news.popleft()
            if isinstance(news, Reset | State | Command) and not self.pilot_hangs:
                self._to_pilot(news)

    def run(self, seconds):
        for _ in range(at(seconds) // STEP_NS):
            self.step()

    def until(self, condition, seconds=10):
        give_up_ns = self.now_ns + at(seconds)
        while not condition():
            assert self.now_ns < give_up_ns, self.events(ModeChange)
            self.step()

    def press(self, button):
        return self.helm.press(Cause(button), self.now_ns)

    def engage(self):
        self.until(lambda: not self.press("engage"))
        self.until(lambda: self.helm.mode is Mode.ENGAGED)
        self.step()

    def head_for(self, *position):
        self._order(Goal(self.helm.episode, position))

    def say(self, text):
        """A mission in the strict syntax, confirmed at once."""
        briefer = build_mission_verifier(self.scenario, self.domain, self._planner)
        instruction = Instruction(self.helm.episode, 1, text, Mission(), self.helm.readings)
        briefing = briefer.verify(instruction, briefer.read(text))
        assert briefing.refusal == ""
        self._order(Orders(self.helm.episode, briefing.mission, briefing.stops))

    def events(self, kind, stream="vehicle"):
        return [e.event for e in self.entries if e.stream == stream and isinstance(e.event, kind)]

    def leave(self):
        """As on Ctrl-C. The peer then gets time to hear the last words."""
        self.helm.close(self.now_ns)
        self.gate_dies(seconds=0.25)

    def gate_dies(self, seconds):
        """The vehicle goes on alone for this long."""
        for _ in range(at(seconds) // STEP_NS):
            self.now_ns += STEP_NS
            self.peer.advance(self.now_ns)

    def close(self):
        self.vehicle.close()
        self.peer.close()

    def _order(self, event):
        self.helm.handle(event, self.now_ns)
        self._to_pilot(event)

    def _to_pilot(self, event):
        planner = self.scenario.settings.planner
        watched = isinstance(event, State) and isinstance(self._planner, Watcher)
        if watched and self.now_ns - self._shown_ns >= at(planner.state_period):
            self._planner.observe(event)
            self._shown_ns = self.now_ns
        for output in self._pilot.handle(event, self.now_ns):
            if isinstance(output, Proposal):
                self.helm.handle(output, self.now_ns)
            elif isinstance(output, Request):
                plan = self._planner.plan(output, never_stale)
                self._plans.append((self.now_ns + at(planner.delay), plan))
