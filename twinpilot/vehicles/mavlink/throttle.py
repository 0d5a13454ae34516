"""Turns a thrust for each kilogram into the autopilot's throttle, by the throttle that hovers.

Both firmwares take a throttle from 0 to 1, and straighten the motors' curve by a parameter of
theirs. So thrust is in proportion to throttle, and the one figure that is needed can be measured.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2
from twinpilot.runtime.types import nanoseconds
from twinpilot.vehicles.mavlink.telemetry import IN_AIR, ON_GROUND, Telemetry
from twinpilot.vehicles.robot import BodySpec

ANGLE_BOOST = "ATC_ANGLE_BOOST"  # with which ArduCopter divides any throttle by the tilt's cosine
LEAST_COSINE = 0.1  # beyond which it boosts no further
SPELL_S, THROTTLE_STANDS_S = 1.0, 0.25
LEVEL_M, LEVEL_MPS = 0.15, 0.5  # by which a spell may end higher or faster, as drag is not known
NEW_SHARE = 0.25  # of each later spell in the figure
LEAST_HOVER = 0.05


class Rates(NamedTuple):
    """Holds a thrust, and the rates about the body's forward, leftward and upward axes."""

    thrust_mps2: float
    roll: float
    pitch: float
    yaw: float


@dataclass
class _Spell:
    """Sums the upward part of the throttle over time, from one LOCAL_POSITION_NED to another."""

    first: Any
    last: Any
    lift_s: float = 0.0

    @property
    def lasted_s(self) -> float:
        return float(self.last.time_boot_ms - self.first.time_boot_ms) * 1e-3

    def extend(self, position: Any, lift: float) -> None:
        self.lift_s += lift * (position.time_boot_ms - self.last.time_boot_ms) * 1e-3
        self.last = position

    def hover(self) -> float | None:
        """Return the throttle that would have hovered, if the drone has kept its height."""
        gained_mps = self.first.vz - self.last.vz
        if abs(self.last.z - self.first.z) > LEVEL_M or abs(gained_mps) > LEVEL_MPS:
            return None
        hover = float(self.lift_s / (self.lasted_s + gained_mps / GRAVITY_MPS2))
        return hover if hover >= LEAST_HOVER else None


class Throttle:
    """Measures `hover` in each second of level flight, whoever flies, and forgets it on landing.

    So it is known from the autopilot's own hover before any rates are sent, and then follows the
    battery. `parameters` are the autopilot's, as far as they have been read.
    """

    def __init__(
        self, body: BodySpec, telemetry: Telemetry, parameters: Mapping[str, float]
    ) -> None:
        self._body, self._telemetry, self._parameters = body, telemetry, parameters
        self._throttle, self._throttle_ns, self._reported_ms = 0.0, -math.inf, 0
        self._spell: _Spell | None = None
        self.hover: float | None = None

    @property
    def objection(self) -> str:
        """Why no rates can be sent yet to a body that is flown by them."""
        if (limits := self._body.rates) is None:
            return ""
        if self.hover is None or not self._is_aloft:
            return (
                f"take off first, and hover above {self._body.lowest_flight_m:g} m for a few "
                "seconds, in which the hover thrust is measured"
            )
        if (most_mps2 := GRAVITY_MPS2 / self.hover) < limits.thrust_mps2:
            return (
                f"it hovers at {self.hover:.0%} throttle, so it has a thrust of {most_mps2:.1f} "
                "m/s² at most; lower domain.rates.max_thrust, or the load"
            )
        return ""

    def on_report(self, target: Any, now_ns: int) -> None:
        """Take an ATTITUDE_TARGET. While PX4 follows rates, it only repeats its last one."""
        if target.time_boot_ms != self._reported_ms and math.isfinite(target.thrust):
            self._throttle, self._throttle_ns = target.thrust, now_ns
        self._reported_ms = target.time_boot_ms

    def command(self, thrust_mps2: float, hover: float, now_ns: int) -> float:
        """Return the throttle to send for a thrust, and take it to be the one in force."""
        throttle = hover * thrust_mps2 / GRAVITY_MPS2 / self._boost
        self._throttle, self._throttle_ns = min(max(throttle, 0.0), 1.0), now_ns
        return self._throttle

    def measure(self, now_ns: int) -> None:
        """Take the telemetry's newest position."""
        position, spell = self._telemetry.position, self._spell
        if self._telemetry.landed_state == ON_GROUND:
            self.hover = None  # the load or the battery may be changed
        if not self._is_aloft or now_ns - self._throttle_ns > nanoseconds(THROTTLE_STANDS_S):
            self._spell = None
        elif spell is None or not _follows(position, spell.last):
            self._spell = _Spell(position, position)
        else:
            spell.extend(position, self._throttle * self._boost * self._telemetry.uprightness)
            if spell.lasted_s >= SPELL_S:
                self._spell = _Spell(position, position)
                self._learn(spell.hover())

    @property
    def _is_aloft(self) -> bool:
        """PX4 says that it is in the air while its motors are still gathering speed."""
        telemetry = self._telemetry
        return telemetry.landed_state == IN_AIR and telemetry.height_m > self._body.lowest_flight_m

    @property
    def _boost(self) -> float:
        if not self._parameters.get(ANGLE_BOOST):
            return 1.0
        return 1 / max(self._telemetry.uprightness, LEAST_COSINE)

    def _learn(self, hover: float | None) -> None:
        if hover is not None:
            before = hover if self.hover is None else self.hover
            self.hover = before + NEW_SHARE * (hover - before)


def _follows(position: Any, last: Any) -> bool:
    """Whether so little time lies between two positions that the throttle between is known."""
    return bool(0 <= position.time_boot_ms - last.time_boot_ms <= 1000 * THROTTLE_STANDS_S)
