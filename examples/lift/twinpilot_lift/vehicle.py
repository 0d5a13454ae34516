"""One lift car, as a simulator and as a real vehicle."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from twinpilot import plugin
from twinpilot_lift.shaft import PERIOD_S, LiftSettings, is_at

EPISODE_TICKS = 300
BRAKE_AFTER_S = 0.5  # with no command for this long, the real lift's brake closes


class Car:
    """The physics. A real lift has a motor and an encoder in its place."""

    def __init__(self, height_m: float) -> None:
        self.height_m, self.speed_mps = height_m, 0.0

    def move(self, seconds: float) -> None:
        self.height_m += self.speed_mps * seconds

    def readings(self) -> plugin.Readings:
        return {"car": np.array([self.height_m, self.speed_mps])}


def settings_of(domain: plugin.Domain) -> LiftSettings:
    if not isinstance(domain.settings, LiftSettings):
        raise plugin.InputError("a lift needs the domain 'lift'")
    return domain.settings


class LiftSimulator:
    """An episode succeeds at the top floor, or once a mission's floors have all been visited."""

    def __init__(self, domain: plugin.Domain, block: Mapping[str, Any], *, render: bool) -> None:
        plugin.Settings.model_validate(block)  # it has no settings, so any key is a mistake
        self._settings = settings_of(domain)
        self.goal: plugin.Point = (0.0, 0.0, max(self._settings.floors.values()))
        self.scenery: plugin.Readings = {}

    def reset(self, seed: int) -> plugin.Readings:
        self._car = Car(np.random.default_rng(seed).uniform(0.5, 2))
        self._stops, self._ticks, self._given_up = [self.goal], 0, ""
        return self._car.readings()

    def assign(self, orders: plugin.Orders) -> None:
        self._stops = list(orders.stops) or self._stops

    def give_up(self, reason: str) -> None:
        self._given_up = reason

    def step(self, setpoint: plugin.Setpoint) -> plugin.Transition:
        car = self._car
        car.speed_mps = setpoint[0] if setpoint else 0.0  # with no command, the brake closes
        car.move(PERIOD_S)
        self._ticks += 1
        if is_at(self._stops[0], car.height_m):
            self._stops.pop(0)
        crashed = not 0 < car.height_m < self._settings.shaft
        arrived = not (self._stops or crashed)
        ended = crashed or arrived or bool(self._given_up)
        return plugin.Transition(
            car.readings(),
            reward=float(arrived),
            speed_mps=abs(car.speed_mps),
            done=ended or self._ticks == EPISODE_TICKS,
            crashed=crashed,
            success=arrived,
            reason=self._given_up,
            truncated=self._ticks == EPISODE_TICKS and not ended,
        )

    def close(self) -> None:
        pass


class RealLift:
    """The link to a lift that moves by the wall clock. Engagement is done for it."""

    senses, period_s = True, PERIOD_S

    def __init__(self, context: plugin.VehicleContext) -> None:
        plugin.VehicleSettings.model_validate(context.block)
        if context.gate.command_timeout < BRAKE_AFTER_S:
            raise plugin.InputError(f"set vehicle.command_timeout to {BRAKE_AFTER_S} or more")
        self._car = Car(min(settings_of(context.domain).floors.values()))
        self._in_control = False
        self._polled_s = self._state_due_s = 0.0
        self._brake_at_s = -math.inf

    def open(self) -> None:
        """Connect to the lift's controller here."""

    def poll(self, now_ns: int) -> plugin.Status:
        now_s, state = now_ns * 1e-9, None
        self._car.move(max(min(now_s, self._brake_at_s) - self._polled_s, 0))
        self._polled_s = now_s
        if now_s >= self._brake_at_s:
            self._car.speed_mps = 0.0
        if now_s >= self._state_due_s:
            self._state_due_s = (now_s // PERIOD_S + 1) * PERIOD_S
            state = plugin.State(0, now_ns, self._car.readings())
        return plugin.Status(in_control=self._in_control, state=state)

    def engage(self, now_ns: int) -> None:
        self._in_control = True

    def send(self, setpoint: plugin.Setpoint, now_ns: int) -> None:
        self._car.speed_mps, self._brake_at_s = setpoint[0], now_ns * 1e-9 + BRAKE_AFTER_S

    def release(self, stop: plugin.Setpoint, now_ns: int) -> None:
        self._car.speed_mps, self._in_control = 0.0, False

    def close(self) -> None:
        pass
