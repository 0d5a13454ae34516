"""The least that a plug-in vehicle can be: a rover that obeys at once, and senses."""

import math

import numpy as np

from support import at
from twinpilot.config.loading import load_scenario
from twinpilot.plugin import State, Status, VehicleSettings

SETTINGS = {"vehicle": {"name": "support.peers.plain:Rover", "real": True}, "policy": "straight"}
SETTINGS |= {"planner.proposer": "none", "mission.model": None}


class Rover:
    senses, period_s = True, math.inf

    def __init__(self, context):
        VehicleSettings(**context.block)
        self._open_space = context.domain.sensors.example()
        self._open_space["scan"][:] = math.inf
        self._x_m, self._speed_mps, self._due_ns, self._asked = 0.0, 0.0, 0, False
        self.heard, self.status = [], Status()

    def open(self):
        pass

    def poll(self, now_ns):
        state = None
        if now_ns >= self._due_ns:
            self._due_ns = max(self._due_ns + at(0.05), now_ns + at(0.025))
            self._x_m += 0.05 * self._speed_mps
            moving = {"pose": [self._x_m, 0, 0, 0], "velocity": [self._speed_mps, 0, 0, 0]}
            readings = {name: np.array(values, float) for name, values in moving.items()}
            state = State(0, now_ns, self._open_space | readings)
        return self.status._replace(
            in_control=self._asked and not self.status.objection, state=state
        )

    def engage(self, now_ns):
        self._asked = True

    def send(self, setpoint, now_ns):
        self._speed_mps = setpoint[0]
        self.heard.append(any(setpoint))

    def release(self, stop, now_ns):
        self._asked = False
        if stop:
            self.send(stop, now_ns)

    def close(self):
        pass


class Peer:
    def __init__(self, **settings):
        self.scenario = load_scenario("rover", SETTINGS | settings)

    def vehicle(self, context):
        self.rover = Rover(context)
        self.heard = self.rover.heard
        return self.rover

    def advance(self, now_ns):
        pass

    def take_over(self):
        self.rover.status = Status(takeover="a hand on the stick")

    def hand_back(self):
        self.rover.status = Status()

    def close(self):
        pass


def peer(kind):
    return Peer()
