"""A gate's host on the small track, with a vehicle that notes its calls, and a clock to step."""

import math

from support import at

from safety import track
from twinpilot.missions.intake import MissionIntake
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.gate_alone import GateAlone, GateAloneHost
from twinpilot.runtime.gate_host import NO_PILOT, GateHost, GatePorts, HostSettings
from twinpilot.runtime.journal import JournaledGate
from twinpilot.runtime.messages import Heartbeat
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import State
from twinpilot.runtime.vehicle import Status

STEP_NS, PERIOD_NS = at(0.01), at(0.1)
GO, STOP = (3.0, track.LANE), (0.0, track.LANE)


class Link:
    """It grants control as soon as it is asked, unless its status has an objection."""

    senses, period_s = True, math.inf

    def __init__(self):
        self.status, self.calls, self.asked = Status(), [], False

    def poll(self, now_ns):
        status, self.status = self.status, self.status._replace(state=None, news=())
        return status._replace(in_control=self.asked and not status.objection)

    def engage(self, now_ns):
        self.asked = True
        self.calls.append(("engage",))

    def send(self, setpoint, now_ns):
        self.calls.append(("send", setpoint))

    def release(self, stop, now_ns):
        self.asked = False
        self.calls.append(("release", stop))

    def report(self, **changes):
        self.status = self.status._replace(**changes)


class Bench:
    """A state comes each period while there are `readings`, and the pilot proposes `gear`.

    A gate that is `alone` hears no pilot. The other keywords are the host's, or else the domain's.
    """

    def __init__(self, link=None, handover_s=2.0, intake=None, alone=False, **domain):
        own = {name: domain.pop(name) for name in HostSettings._fields if name in domain}
        own = HostSettings(handover_s, **own)
        self.domain, self.link, settings = track.build(**domain), link or Link(), GateSettings()
        self.entries, self.told, self.now_ns, self._is_alone = [], [], at(100), alone
        self.readings, self.gear, self._has_deadman = track.seen(), 3.0, bool(own.deadman_s)
        self.heartbeat = None if alone else Heartbeat("pilot", 0)
        gate = GateAlone(self.domain, settings, "it") if alone else Gate(self.domain, settings)
        gate = JournaledGate(gate, self.entries.append)
        intake = MissionIntake(self.domain, **(intake or {"to_confirm": "Confirm it."}))
        ports = GatePorts(self.told.append, self.told.append, self.entries.append)
        host = GateAloneHost if alone else GateHost
        self.host = host(self.domain, gate, intake, self.link, ports, settings, own)
        assert self.host.pilot_objection(self.now_ns) == ("" if alone else NO_PILOT)
        self.host.receive(self.heartbeat, self.now_ns)

    def run(self, seconds):
        """Gives the calls that the vehicle got meanwhile."""
        before = len(self.link.calls)
        for _ in range(at(seconds) // STEP_NS):
            self.now_ns += STEP_NS
            senses = self.readings is not None and self.now_ns % PERIOD_NS == 0
            if senses and self._is_alone:  # as a ROS robot's states come
                self.host.receive(State(99, self.now_ns, self.readings), self.now_ns)
            elif senses:
                self.link.report(state=State(99, self.now_ns, self.readings))
            self.host.receive(self.heartbeat, self.now_ns)
            self.host.poll(self.now_ns)
            if senses and self.gear is not None:
                proposal = track.proposal((self.gear,), self.now_ns, self.host.episode)
                self.host.receive(proposal, self.now_ns)
        return self.link.calls[before:]

    def press(self, button):
        return self.host.press(Cause(button), self.now_ns)

    def ready(self):
        self.run(2)
        return self

    def driving(self):
        self.ready()
        if self._has_deadman:
            self.host.hold(True, self.now_ns)
        assert (self.press("engage"), self.host.mode) == ("", Mode.ENGAGED)
        assert self.run(0.1)[-1] == ("send", GO)
        self.link.calls.clear()
        return self

    def heard(self, kind):
        return [news for news in self.told if isinstance(news, kind)]

    def changes(self):
        return list(map(str, self.heard(ModeChange)))
