"""What the simulator asks of a body in pybullet."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from twinpilot.domains.navigation.model.body import Drive
from twinpilot.domains.navigation.model.motion import Motion

AT_REST = Motion(*[0.0] * 8)
STOP: Drive = (0.0, 0.0, 0.0, 0.0)
COLOUR = (0.95, 0.45, 0.1, 1.0)


class Truth(NamedTuple):
    """The point that odometry follows, free of noise. Velocities are in the world's frame."""

    x: float
    y: float
    z: float
    roll: float
    pitch: float
    yaw: float
    vx: float
    vy: float
    vz: float
    yaw_rate: float


class Chassis(Protocol):
    @property
    def id(self) -> int:
        """pybullet's number for it. The base link has the body's outline."""

    def actuate(self, drive: Drive) -> None:
        """Run the body's own controller for one step of the physics."""

    def truth(self) -> Truth: ...
