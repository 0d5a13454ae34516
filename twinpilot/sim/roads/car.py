"""A simulated real car's drive and steering, which follow a setpoint as those of a vehicle do."""

from __future__ import annotations

import math

from twinpilot.domains.highway.lanes.network import Network
from twinpilot.domains.highway.road import SPEED_LAG_S
from twinpilot.domains.highway.settings import HighwaySettings
from twinpilot.domains.highway.tracker import Ego, steering_toward
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import Setpoint

STEERING_LAG_S = 0.15
FAILSAFE_BRAKING_MPS2 = 4.0


class Driveline:
    """Turns a setpoint into an acceleration and a steering angle, within the declared limits."""

    def __init__(self, settings: HighwaySettings, network: Network, wheelbase_m: float) -> None:
        acceleration, braking, grip = settings.acceleration, settings.braking, settings.grip
        if acceleration is None or braking is None or grip is None:
            problem = "a real car needs this, domain.acceleration and domain.grip; extend motorway"
            raise SettingError("domain.braking", problem)
        self._limits_mps2, self._grip_mps2 = (-braking, acceleration), grip
        self._network, self._wheelbase_m = network, wheelbase_m
        self.reset(0)
        self.controls((0.0, 0.0), Ego(0.0, 0.0, 0.0, 0.0), 0.0)  # compiled before the first tick

    def reset(self, lane: float) -> None:
        self._lane, self._steering = int(lane), 0.0

    def yaw_rate(self, speed_mps: float) -> float:
        return speed_mps * math.tan(self._steering) / self._wheelbase_m

    def controls(self, setpoint: Setpoint, ego: Ego, step_s: float) -> tuple[float, float]:
        """Give both for the next step. With no setpoint it keeps its lane, and brakes to a stop."""
        self._lane, target_mps = (int(setpoint[0]), setpoint[1]) if setpoint else (self._lane, 0.0)
        wanted = steering_toward(self._network, self._lane, ego, self._wheelbase_m, self._grip_mps2)
        self._steering += (wanted - self._steering) * (1 - math.exp(-step_s / STEERING_LAG_S))
        least_mps2, most_mps2 = self._limits_mps2
        least_mps2 = least_mps2 if setpoint else max(least_mps2, -FAILSAFE_BRAKING_MPS2)
        return min(
            max((target_mps - ego.speed_mps) / SPEED_LAG_S, least_mps2), most_mps2
        ), self._steering
