"""From rest, no sequence of proposals takes a body on the motion model into what stands still."""

import math
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safety.track import new_gate, proposal
from support import at
from support.rooms import Room, pole, wall

from properties import examples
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

    def _readings(self):
        x, y, z, yaw, *speeds, _ = self.motion
        velocity = (*speeds, yaw_rate(self.body, self.motion))
        return self.room.readings(x, y, yaw, z, velocity=velocity, vertical=(z, CEILING_M - z))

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
        for centre, radius in self.poles:
            seen = self._seen(centre) - body.centre_m
            beyond = abs(seen.real) - body.half_length_m, abs(seen.imag) - body.half_width_m
            gaps.append(math.hypot(*(max(each, 0) for each in beyond)) - radius)
        vertical_m = min(z, CEILING_M - z) - body.half_height_m if self.room.flies else math.inf
        return min(min(gaps) - body.radius_m, vertical_m)


angles = st.floats(-math.pi, math.pi)
poles = st.builds(
    lambda gap_m, bearing, radius: ((gap_m + radius) * complex(np.exp(1j * bearing)), radius),
    st.floats(0.6, 2.5),
    angles,
    st.floats(0.1, 0.5),
)
numbers = st.floats(-5, 5) | st.sampled_from([-9.0, 0.0, 9.0])
wishes = st.one_of(
    st.just("ram"),
    st.tuples(st.floats(1, 5), numbers, numbers, numbers),
    st.tuples(numbers, numbers, numbers, numbers),
    st.sampled_from(["no states", "no proposals", (math.nan,) * 4, (1e308,) * 4]),
)
legs = st.lists(st.tuples(wishes, st.sampled_from([0.5, 0.05, 0.2, 1.5])), min_size=4, max_size=10)


@pytest.mark.parametrize("body", BODIES)
@examples(25)
@given(st.lists(poles, min_size=1, max_size=6), angles, st.integers(0, 8), legs)
def test_no_sequence_of_proposals_ends_in_a_collision(body, poles, yaw, delay_steps, legs):
    drive = Drive(body, poles, yaw, delay_steps)
    for wish, seconds in [*legs, ("no states", 1.2)]:
        drive.follow(wish, seconds)
    assert drive.least_m > 0


@examples(15)
@given(st.lists(poles, min_size=1, max_size=6), angles, st.integers(0, 12), legs)
def test_nor_does_a_link_that_fails_in_a_turn_of_a_drone_that_holds_its_course(
    poles, yaw, delay_steps, legs
):
    drive = Drive("uav", poles, yaw, delay_steps, holds_course=True)
    for wish, seconds in [*legs, ((9.0, 0.0, 0.0, 9.0), 0.5), ("no link", 2.5)]:
        drive.follow(wish, seconds)
    assert drive.least_m > 0


@pytest.mark.parametrize("body", BODIES)
def test_it_is_the_gate_that_keeps_them_apart_and_it_lets_them_come_near(body):
    drives = [Drive(body, [(2 + 0j, 0.3)], enabled=enabled) for enabled in (False, True)]
    for drive in drives:
        drive.follow("ram", 3)
    assert drives[0].least_m < 0 < drives[1].least_m < 0.3
