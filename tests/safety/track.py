"""A domain so small that a test can say what is safe, and ways to drive a gate by hand.

An action is a gear from 0 to 4, and the backup is gear 0. A setpoint is a gear and a lane, which
never changes. The state lists each gear's risk.
"""

from dataclasses import replace

import numpy as np
from support import at

from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Monitor
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.settings import GateSettings, Settings
from twinpilot.runtime.types import Phase, Proposal, Reset, Source, State

GEARS, LANE = 5, 7.0


def seen(*risks, gear=2.0):
    return {"risks": np.array(risks or [0.0] * GEARS, float), "motion": np.array([gear, LANE])}


def showing(**more):
    return seen() | {name: np.array(value) for name, value in more.items()}


class Sensors:
    def fault(self, readings):
        return "" if "risks" in readings else "blind"


class Memory:
    def __init__(self):
        self._stamps_s = []

    def forget(self):
        self._stamps_s = []

    def recall(self, readings, stamp_s):
        self._stamps_s.append(stamp_s)
        return {**readings, "stamps": np.array(self._stamps_s)}


class SensorMonitor:
    patience_s = 0.5

    def doubt(self, readings, setpoint, stamp_s):
        return str(readings.get("doubt", ""))


class Gauge(Monitor):
    """It finds what the state says there is to find, and the one figure is the delay."""

    def check(self, readings, sent, stamp_s, now_s):
        self.findings = tuple(map(str, readings.get("findings", ())))
        if "delay" in readings:
            self.delay_s = float(readings["delay"])
            self.measured = (self.delay_s,)
        return str(readings.get("contradiction", ""))


class Envelope:
    promise = "envelope"

    def __init__(self):
        self.asked = []

    def holding(self, readings):
        return tuple(readings["motion"].tolist())

    def setpoint(self, situation, action):
        return action[0], situation.setpoint[1]

    def risk(self, situation, action, timing):
        self.asked.append(action[0])
        self.situation, self.timing = situation, timing
        return situation.readings["risks"][int(action[0])]

    def alternatives(self, situation, action):
        others = [(float(gear),) for gear in range(GEARS) if gear != action[0]]
        return sorted(others, key=lambda other: abs(other[0] - action[0]))

    def backup(self, setpoint):
        return (0.0,), (0.0, setpoint[1] if setpoint else 0.0)


class Missions:
    """The speed limit is the highest gear."""

    places = ()

    def confined(self, readings, mission):
        return {**readings, "limit": np.array([mission.max_speed_mps])}

    def obeying(self, situation, mission, action):
        return (min(action[0], mission.max_speed_mps),)


def build(**changes):
    actions = Discrete(tuple(map(str, range(GEARS))))
    domain = Domain("track", Settings(), 0.1, actions, Sensors(), {}, Envelope())
    return replace(domain, memory=Memory, missions=Missions(), **changes)


def new_gate(domain, predictor=None, **settings):
    gate = Gate(domain, GateSettings(**settings), predictor)
    gate.handle(Reset(0), 0)
    return gate


def proposal(action, stamp=0, episode=0):
    return Proposal(episode, stamp, action, Source.POLICY, Phase.NORMAL, 0.0)


def tick(gate, readings, action, seconds=0):
    assert gate.handle(State(0, at(seconds), readings), at(seconds)) is None
    return gate.handle(proposal(action, at(seconds)), at(seconds))
