"""Tells a rover, a car and a drone apart, and guesses at limits, by how the robot moved."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from twinpilot.doctor.draft.commands import Commands
from twinpilot.doctor.draft.lines import Line, guess
from twinpilot.doctor.draft.pose import Robot
from twinpilot.doctor.draft.sample import COMMANDS
from twinpilot.doctor.stops import Drive, stops_in
from twinpilot.runtime.standard_readings import VELOCITY
from twinpilot.runtime.types import FloatArray
from twinpilot.vehicles.topics.messages import COMMAND_FORMS

HELD_S = 0.25  # what lasts less in all is noise
MOVING_MPS, TURNING = 0.1, 0.2
TIGHTEST_CAR_M = 0.25  # the radius of a turn
BRAKING_MPS2, DELAY_S = 0.5, 0.2
SLOWEST_STOP_MPS = 0.15
_BY_THE_DOCTOR = "`twinpilot doctor --from` a bag of hard stops"
_STEERED = re.compile(r"steering|ackermann|bicycle|tricycle")


class Motion:
    """Holds the velocities that the robot reported: `forward`, `left`, `up` and `turn`."""

    def __init__(self, robot: Robot) -> None:
        rows = np.array([fix.readings[VELOCITY] for _, fix in robot.poses])
        self.forward, self.left, self.up, self.turn = np.nan_to_num(rows, posinf=0, neginf=0).T
        self.level, self._gap_s = np.hypot(self.forward, self.left), robot.gap_s

    def most(self, values: FloatArray) -> float:
        """Return the largest of some values that was held for a while, or 0."""
        held = math.ceil(HELD_S / self._gap_s)
        return max(float(np.sort(values)[-held]), 0.0) if len(values) >= held else 0.0

    @property
    def has_flown(self) -> bool:
        """Whether it rose or sank more steeply than any ramp."""
        return self.most(np.abs(self.up) - self.level / 2) > MOVING_MPS

    @property
    def has_spun(self) -> bool:
        return self.most(np.abs(self.turn) - self.level / TIGHTEST_CAR_M) > TURNING

    @property
    def turned(self) -> float:
        """This is the angle of all its turns together."""
        return float(np.abs(self.turn[np.abs(self.turn) > TURNING]).sum() * self._gap_s)


def body_line(motion: Motion, commands: Commands) -> Line:
    key, again = "domain.body", "if wrong, start again with --body"
    if commands.form == "ackermann" or (commands.base and _STEERED.search(commands.base.name)):
        return Line(key, "racecar", "its commands are a car's")
    if motion.has_flown:
        return Line(key, "uav", "it flew")
    if motion.has_spun:
        return Line(key, "rover", "it turned on the spot")
    if motion.turned > math.pi:
        return guess(key, "racecar", f"it only drove arcs; {again}")
    return guess(key, "rover", f"it hardly turned; {again}")


def limit_lines(body: str, motion: Motion, commands: Commands) -> Iterator[Line]:
    """Guess at limits that are fit for a first run, and no higher than the robot was seen to go."""
    ahead_mps = motion.most(motion.level if body == "uav" else motion.forward)
    yield _limit("max_speed", "m/s", ahead_mps, 0.2, 1.0)
    if body == "uav":
        yield _limit("max_climb", "m/s", motion.most(np.abs(motion.up)), 0.3, 0.7)
    else:
        yield _limit("max_reverse", "m/s", motion.most(-motion.forward), 0.1, 0.3)
    if body == "racecar":
        sent = [each for topic in commands.topics for each in topic.messages]
        angles = [abs(each.drive.steering_angle) for each in sent if hasattr(each, "drive")]
        yield _limit(
            "max_steering", "rad", max(filter(math.isfinite, angles), default=0), 0.25, 0.4
        )
        yield guess("domain.wheelbase", 0.33, "m between the axles")
    else:
        yield _limit("max_turn_rate", "rad/s", motion.most(np.abs(motion.turn)), 0.8, 1.5)
    yield guess("domain.acceleration", 3, "m/s²; no less than it really speeds up at")


def _limit(name: str, unit: str, seen: float, unseen: float, most: float) -> Line:
    if seen < unseen / 2:
        return guess(f"domain.{name}", unseen, f"{unit}; from its data sheet or its controller")
    value = min(math.floor(seen * 100 + 0.5) / 100, most)
    return guess(f"domain.{name}", value, f"{unit}; it was seen to reach {seen:.2f}")


def stop_lines(robot: Robot, commands: Commands, *, flies: bool) -> Iterator[Line]:
    """Guess at weak braking and a long delay, or at worse if a commanded stop showed it."""
    drive = Drive([], [], flies)
    for at_ns, fix in robot.poses:
        drive.note_speed(at_ns * 1e-9, fix.readings)
    if base := commands.base:
        form = COMMAND_FORMS[COMMANDS[base.kind]]
        sent = zip(base.arrivals_ns, base.messages, strict=True)
        drive.commands.extend((at_ns * 1e-9, form.speed_of(each)) for at_ns, each in sent)
    stops = [each for each in stops_in(drive, SLOWEST_STOP_MPS) if not math.isnan(each.delay_s)]
    braking_mps2 = min([BRAKING_MPS2, *(math.floor(x.braking_mps2 * 20) / 20 for x in stops)])
    delay_s = max([DELAY_S, *(math.ceil(x.delay_s * 100) / 100 for x in stops)])
    yield guess("domain.braking", max(braking_mps2, 0.1), f"m/s²; by {_BY_THE_DOCTOR}")
    yield guess("gate.actuation_delay", min(delay_s, 2), f"s; by {_BY_THE_DOCTOR}")
