"""The way from a command to the motors: a delay, and a stop when commands cease."""

from __future__ import annotations

from collections import deque

from twinpilot.domains.navigation.model.body import Body, Drive, actions_of, drive_of
from twinpilot.domains.navigation.model.motion import standing
from twinpilot.runtime.types import Setpoint
from twinpilot.sim.bullet.chassis import STOP


class Radio:
    """Time is counted in steps of the physics."""

    def __init__(self, body: Body, delay_steps: int, timeout_steps: int) -> None:
        self._body, self._actions = body, actions_of(body)
        self._delay_steps, self._timeout_steps = delay_steps, timeout_steps
        self._on_the_way: deque[tuple[int, Drive, float]] = deque()
        self._drive, self._yaw, self._expires, self._now = STOP, 0.0, 0, 0

    def send(self, setpoint: Setpoint, yaw: float) -> None:
        """One that is empty or not finite is as if none came."""
        if self._actions.contains(setpoint):
            within = map(min, map(max, setpoint, self._actions.low), self._actions.high)
            self._on_the_way.append((self._now + self._delay_steps, drive_of(tuple(within)), yaw))

    def step(self, yaw: float) -> Drive:
        if self._on_the_way and self._on_the_way[0][0] <= self._now:
            _, self._drive, self._yaw = self._on_the_way.popleft()
            self._expires = self._now + self._timeout_steps
        self._now += 1
        stands = self._now <= self._expires
        return standing(self._body, self._drive, yaw - self._yaw) if stands else STOP
