"""A cart whose camera shows the number of each tick, as a simulator and as a real vehicle."""

import math

import numpy as np

from twinpilot.plugin import Plan, State, Status, Transition

TICKS, PERIOD_NS = 6, 250_000_000
PIXELS = np.random.default_rng(0).random(480 * 640)
SCENARIO = """
domain:
  name: generic
  period: 0.25
  readings: {camera: {size: 307200}}
  command: {size: 1, low: -1, high: 1, backup: 0}
vehicle: support.camera:Simulated
policy: random
pilot: {triggers: {refresh: 0.25}}
planner: {name: "support.camera:Looking", proposer: uniform, state_period: 0.25, delay: 0}
gate: {proposal_timeout: 5, state_timeout: 5}  # so that a busy machine causes no backup
"""


def image(tick):
    return PIXELS + tick


def is_whole(pixels):
    return np.array_equal(pixels, image(math.floor(pixels[0])))


class Simulated:
    def __init__(self, domain, block, render=False):
        self._example, self._tick = domain.sensors.example(), 0

    def reset(self, seed):
        return self._example | {"camera": image(0)}

    def step(self, setpoint):
        self._tick += 1
        readings = self._example | {"camera": image(self._tick)}
        return Transition(readings, 0.0, 0.0, self._tick == TICKS, False, True)

    def close(self):
        pass


class Real:
    senses, period_s = True, math.inf

    def __init__(self, context):
        self._example, self._asked, self._tick = context.domain.sensors.example(), False, 0

    def poll(self, now_ns):
        state, tick = None, now_ns // PERIOD_NS
        if tick > self._tick:
            self._tick = tick
            state = State(0, tick * PERIOD_NS, self._example | {"camera": image(tick % 100)})
        return Status(in_control=self._asked, state=state)

    def engage(self, now_ns):
        self._asked = True

    def release(self, stop, now_ns):
        self._asked = False

    def send(self, setpoint, now_ns): ...

    def open(self): ...

    def close(self): ...


class Looking:
    """A planner whose `rollouts` say whether the request's image came whole."""

    def __init__(self, context): ...

    def plan(self, request, is_stale):
        whole = is_whole(request.readings["camera"])
        return Plan(request.episode, request.stamp_ns, (), True, True, True, rollouts=int(whole))
