"""The real gate in closed loop with a body on the motion model, among poles or among people."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from safety.track import new_gate, proposal
from support import at
from support.rooms import Room, pole, wall

from twinpilot.domains.navigation.model.body import (
    Motion,
    action_of,
    advance,
    body_from,
    drive_of,
    standing,
    yaw_rate,
)
from twinpilot.runtime.types import State, Timer

BODIES = ["rover", "racecar", "uav"]
HALF_SIDE_M, CEILING_M, STEP_S, COMMAND_TIMEOUT_S = 3.0, 2.5, 0.025, 0.15
PERSON_M = 0.25
WALLS = [wall(x) for x in (HALF_SIDE_M, -HALF_SIDE_M - 0.1)]
WALLS += [wall(-0.05, side * (HALF_SIDE_M + 0.05), yaw=0) for side in (-1, 1)]


class Drive:
    """A body in a square room with poles. It obeys late, and stops if commands cease."""

    def __init__(self, body, poles, yaw=0.0, delay_steps=2, holds_course=False, **gate):
        things = [*WALLS, *(pole(z.real, z.imag, r) for z, r in poles)]
        self.room = Room(body, things, holds_course=holds_course)
        self.timeout_s, self.told_at = 1.0 if holds_course else COMMAND_TIMEOUT_S, yaw
        self.body, self.poles = body_from(self.room.domain.settings), poles
        self.motion = Motion(0.0, 0.0, 1.2 * self.room.flies, yaw, 0.0, 0.0, 0.0, 0.0)
        timing = {"actuation_delay": delay_steps * STEP_S, "command_timeout": self.timeout_s}
        self.gate = new_gate(self.room.domain, **timing, **gate)
        self.on_the_wire, self.steps = deque([(None, yaw)] * delay_steps), 0
        self.drive, self.obeyed_s, self.least_m = (0.0,) * 4, 0.0, math.inf

    def follow(self, wish, seconds):
        for _ in range(round(seconds / STEP_S)):
            self.on_the_wire.append((self._command(wish, at(self.steps * STEP_S)), self.motion.yaw))
            command, yaw = self.on_the_wire.popleft()
            if command:
                self.drive, self.obeyed_s, self.told_at = drive_of(command.setpoint), 0.0, yaw
            if self.obeyed_s > self.timeout_s - STEP_S / 2:
                self.drive = (0.0,) * 4
            acting = standing(self.body, self.drive, self.motion.yaw - self.told_at)
            self.motion = advance(self.body, self.motion, acting, STEP_S)
            self.steps, self.obeyed_s = self.steps + 1, self.obeyed_s + STEP_S
            self.least_m = min(self.least_m, self._clearance_m())

    def _command(self, wish, now_ns):
        command = None
        if wish == "no link":
            return None
        if self.steps % 2 == 0 and wish != "no states":
            command = self.gate.handle(State(0, now_ns, self._readings()), now_ns)
            if wish != "no proposals":
                command = self.gate.handle(proposal(self._action(wish), now_ns), now_ns) or command
        return command or self.gate.handle(Timer(), now_ns)

    def _readings(self, **more):
        x, y, z, yaw, *speeds, _ = self.motion
        velocity = (*speeds, yaw_rate(self.body, self.motion))
        vertical = z, CEILING_M - z
        return self.room.readings(x, y, yaw, z, velocity=velocity, vertical=vertical, **more)

    def _action(self, wish):
        if wish != "ram":
            return action_of(self.body, wish)
        nearest = min((self._seen(centre) for centre, _ in self.poles), key=abs)
        way = 9 * nearest / abs(nearest) if self.room.flies else 9.0
        return action_of(self.body, (way.real, way.imag, 0.0, 3 * float(np.angle(nearest))))

    def _seen(self, place):
        x, y, _, yaw = self.motion[:4]
        return (place - complex(x, y)) * complex(math.cos(yaw), -math.sin(yaw))

    def _clearance_m(self):
        """Worked out here from the true shapes, with none of the gate's geometry."""
        body, (x, y, z, yaw) = self.body, self.motion[:4]
        cos, sin, gaps = math.cos(yaw), math.sin(yaw), []
        for middle, along, across in ((x, cos, sin), (y, sin, cos)):
            half_m = abs(along) * body.half_length_m + abs(across) * body.half_width_m
            gaps.append(HALF_SIDE_M - abs(middle + body.centre_m * along) - half_m)
        to_poles = [self._gap_m(centre) - radius for centre, radius in self.poles]
        vertical_m = min(z, CEILING_M - z) - body.half_height_m if self.room.flies else math.inf
        return min(min(gaps) - body.radius_m, vertical_m, *to_poles)

    def _gap_m(self, place):
        body, seen = self.body, self._seen(place) - self.body.centre_m
        beyond = abs(seen.real) - body.half_length_m, abs(seen.imag) - body.half_width_m
        return math.hypot(*(max(each, 0) for each in beyond)) - body.radius_m


class Person(NamedTuple):
    """Walks in a straight line whatever happens, and is at `place` at `time_s`."""

    place: complex
    velocity: complex
    time_s: float = 0.0

    def at(self, time_s):
        return self.place + self.velocity * (time_s - self.time_s)


class Crossing(Drive):
    """A body among people, and boxes that are each given by two corners.

    `least_m` is how near it has come to a box or the fence, and `nearest_m` to a person.
    """

    def __init__(self, body, people=(), boxes=(), yaw=0.0, tracks=None, **settings):
        super().__init__(body, [], yaw)
        self.room, self.people, self.boxes = Room(body, **settings), people, boxes
        self.timeout_s, self.tracks = self.room.domain.period_s, tracks
        self.gate = new_gate(self.room.domain, actuation_delay=len(self.on_the_wire) * STEP_S)
        self.commands, self.nearest_m = [], math.inf

    @property
    def place(self):
        return complex(self.motion.x, self.motion.y)

    @property
    def time_s(self):
        return self.steps * STEP_S

    @property
    def reasons(self):
        return {command.reason.value for command in self.commands}

    def _places(self):
        return [person.at(self.time_s) for person in self.people]

    def _command(self, wish, now_ns):
        if command := super()._command(wish, now_ns):
            self.commands.append(command)
        return command

    def _readings(self):
        middles = [((a + b) / 2, b - a) for a, b in self.boxes]
        boxes = [(at.real, at.imag, 0.0, size.real, size.imag, 0.0, 4.0) for at, size in middles]
        self.room.things = boxes + [pole(z.real, z.imag, PERSON_M) for z in self._places()]
        return super()._readings(**({"tracks": self.tracks(self)} if self.tracks else {}))

    def _action(self, wish):
        self.poles = [(place, PERSON_M) for place in self._places()]
        return super()._action(wish)

    def _clearance_m(self):
        body, yaw = self.body, self.motion.yaw
        for place in self._places():
            self.nearest_m = min(self.nearest_m, self._gap_m(place) - PERSON_M)
        corners = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
        corners = (
            body.centre_m
            + corners.real * body.half_length_m
            + 1j * corners.imag * body.half_width_m
        )
        corners, gaps = self.place + corners * np.exp(1j * yaw), [math.inf]
        for a, b in self.boxes:
            within = corners.real.clip(a.real, b.real) + 1j * corners.imag.clip(a.imag, b.imag)
            gaps.append(np.abs(corners - within).min() - body.radius_m)
            gaps += [self._gap_m(complex(x, y)) for x in (a.real, b.real) for y in (a.imag, b.imag)]
        if fence := self.room.domain.settings.fence:
            places = np.column_stack([corners.real, corners.imag])
            inside_m = min((places - fence.box[0]).min(), (fence.box[1] - places).min())
            gaps.append(inside_m - body.radius_m)
        return min(gaps)
