"""How far the commands of a policy in shadow are from what the driver did next."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np

from twinpilot.domains.highway.road import LANE_WIDTH_M
from twinpilot.domains.highway.sensors import CARS, ego_speed
from twinpilot.domains.navigation.sensors import VELOCITY
from twinpilot.runtime.types import Command, Readings, Setpoint, Source, nanoseconds
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion

Differences = dict[str, float]


def _of_a_body(_: Setpoint, motion: Motion, driven: Readings) -> Differences:
    forward, left, up, yaw_rate = driven[VELOCITY].tolist()
    # A car's steering is judged at the driver's speed, or a slower policy would seem to turn less.
    ours = motion.curvature * forward if motion.curvature else motion.yaw_rate
    return {
        "speed_difference_mps": float(np.linalg.norm(np.subtract(motion[:3], (forward, left, up)))),
        "yaw_rate_difference": abs(ours - yaw_rate),
    }


def _on_a_road(setpoint: Setpoint, _: Motion, driven: Readings) -> Differences:
    return {
        "speed_difference_mps": abs(setpoint[1] - ego_speed(driven)),
        "lane_difference": abs(setpoint[0] - round(-driven[CARS][0, 1] / LANE_WIDTH_M)),
    }


_BY_COMMAND_KIND: dict[str, Callable[[Setpoint, Motion, Readings], Differences]] = {
    "twist": _of_a_body,
    "lane_speed": _on_a_road,
}


class Comparison:
    """A command is held against the state in which it would first have shown in full."""

    def __init__(self, context: VehicleContext) -> None:
        self._drivetrain, period_s = context.drivetrain, context.domain.period_s
        self._differences = _BY_COMMAND_KIND.get(context.domain.command_kind)
        self._lag_ns = nanoseconds(context.gate.actuation_delay + period_s / 2)
        self._waiting: deque[tuple[int, Setpoint, Motion]] = deque()
        self._values: dict[str, list[float]] = defaultdict(list)

    def note(self, now_ns: int, readings: Readings, command: Command, *, counts: bool) -> None:
        """`command` answers `readings`. A backup says that those cannot be trusted."""
        if self._drivetrain is None or self._differences is None or not command.setpoint:
            return
        motion, waiting = self._drivetrain.motion(command.setpoint, now_ns), self._waiting
        if command.source is Source.BACKUP:
            waiting.clear()
            return
        while waiting and waiting[0][0] <= now_ns:
            for name, value in self._differences(*waiting.popleft()[1:], readings).items():
                self._values[name].append(value)
        if counts:
            waiting.append((now_ns + self._lag_ns, command.setpoint, motion))

    def figures(self) -> Readings:
        return {name: np.array(values, np.float64) for name, values in self._values.items()}
