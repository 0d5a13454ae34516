"""A body that follows the motion model behind a real gate, with whatever is wrong with it."""

import math
from collections import deque

import numpy as np

from support import at
from support.rooms import Room, wall
from twinpilot.domains.navigation.model.body import Motion, advance, body_from, drive_of, yaw_rate
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import Phase, Proposal, Reset, Source, State

PERIOD_S = 0.05
SIDES = [(0, y, 0, 60, 0.1, 0, 4) for y in (-4, 4)]
HALL = [*SIDES, wall(-4), wall(7)]


class Drive:
    """`late` counts ticks, `real` are the body's true limits, and `spoil` changes its readings."""

    def __init__(
        self, body="rover", things=HALL, *, late=0, real=(), yaw=0.0, reset=None, beams=48
    ):
        self.room = Room(body, things, scan={"beams": beams}, obstacle_speed=0)
        self.body = body_from(self.room.domain.settings)._replace(**dict(real))
        self.motion = Motion(0.0, 0.0, 1.2 * self.room.flies, yaw, 0.0, 0.0, 0.0, 0.0)
        self.gate = Gate(self.room.domain, GateSettings(command_timeout=0.15))
        self.gate.handle(reset or Reset(0), 0)
        self.link = deque([(0.0,) * 4] * late)
        self.commands, self.noise = [], np.random.default_rng(0)

    def readings(self):
        x, y, z, yaw, forward, left, up, _ = self.motion
        velocity = forward, left, up, yaw_rate(self.body, self.motion)
        sound = self.room.readings(x, y, yaw, z, velocity=velocity)
        spreads = {"scan": 0.005, "pose": 0.002, "velocity": 0.01}
        return sound | {
            name: sound[name] + self.noise.normal(0, spread, sound[name].shape)
            for name, spread in spreads.items()
        }

    def run(self, seconds, action=(2.0, 0.0), spoil=lambda readings: {}, obey=drive_of):
        """Gives the commands of this stretch."""
        for _ in range(ticks := round(seconds / PERIOD_S)):
            now_ns, readings = at(len(self.commands) * PERIOD_S), self.readings()
            command = self.gate.handle(State(0, now_ns, readings | spoil(readings)), now_ns)
            proposal = Proposal(0, now_ns, action, Source.POLICY, Phase.NORMAL, 0.0)
            self.commands.append(command or self.gate.handle(proposal, now_ns))
            self.link.append(obey(self.commands[-1].setpoint))
            self.motion = advance(self.body, self.motion, self.link.popleft(), PERIOD_S)
        return self.commands[-ticks:]

    @property
    def speed(self):
        return math.hypot(self.motion.forward, self.motion.left)

    @property
    def causes(self):
        return list(dict.fromkeys(each.detail for each in self.commands if each.detail))

    @property
    def notices(self):
        return [each.notice for each in self.commands if each.notice]
