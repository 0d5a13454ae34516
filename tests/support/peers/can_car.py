"""The pybullet race car behind a drive unit, on python-can's virtual bus."""

import uuid

import can

from support import ROOT, at
from support.peers.can_ecu import Ecu
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.types import State
from twinpilot.sim.bullet import BulletSimulator

EXAMPLE = ROOT / "examples" / "can" / "car.yaml"
IN_THE_OPEN = {"policy": "straight", "planner.proposer": "none", "sim.world": "empty"}
IN_THE_OPEN |= {"domain.scan.beams": 90}


class Peer:
    def __init__(self, settings, seed=0, bus=None):
        channel = uuid.uuid4().hex
        usual = {"vehicle.interface": "virtual", "vehicle.channel": channel, "mission.model": None}
        self.scenario = load_scenario(EXAMPLE, usual | settings)
        self.ecu = Ecu(bus or can.Bus(channel, "virtual"))
        self.heard, self.last, self._due_ns = self.ecu.heard, None, 0
        domain = build_domain(self.scenario)
        self.simulator = BulletSimulator(domain, self.scenario.settings.sim, render=False)
        self.simulator.reset(seed)

    def advance(self, now_ns):
        self.ecu.advance(now_ns)
        if now_ns < self._due_ns:
            return None
        self._due_ns = now_ns + at(0.05)
        self.last = self.simulator.step(self.ecu.setpoint)
        return State(0, now_ns, self.last.readings)

    def take_over(self):
        self.ecu.braking = True

    def hand_back(self):
        self.ecu.braking = False

    def close(self):
        self.simulator.close()
        self.ecu.bus.shutdown()


def peer(kind):
    return Peer(IN_THE_OPEN)
