"""The envelope for thrust and body rates: after a command, the drone can still level and stop.

The risk is 0 if the recovery controller would then keep clear of everything. Up to `WALL_RISK` it
would only come too near to something that moves.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple

from twinpilot.domains.navigation.model.body import VERTICAL_MARGIN_M, Body, Rules, drive_of
from twinpilot.domains.navigation.rates.braking import braking_blind, has_lost_only_ranges, unaided
from twinpilot.domains.navigation.rates.control import STILL, predicted, schedule_of, track
from twinpilot.domains.navigation.rates.model import (
    Quad,
    Rates,
    actions_of,
    as_measured,
    flight_in,
    limited,
)
from twinpilot.domains.navigation.rates.recovery import Outset, harms_after, harms_of, sweep
from twinpilot.domains.navigation.rates.resting import ANCHOR, resting_velocity
from twinpilot.domains.navigation.safety.envelope import NavigationEnvelope
from twinpilot.domains.navigation.safety.risk import NOISE_M2, WALL_RISK
from twinpilot.runtime.domain import Recovering, Timing
from twinpilot.runtime.standard_readings import POSE
from twinpilot.runtime.thrust_and_rates import HOLD, HOVER, NAMES
from twinpilot.runtime.types import Action, Mission, Readings, Setpoint, Situation

LATE_PERIODS = 3  # for which a command may stand while the gate lives
GRAZE_M2 = 2e-3  # of the margin, which a fresh scan's noise can give a path at speed
SIDESTEPS = (2.0, 0.0), (0.0, 2.0), (-2.0, 0.0), (0.0, -2.0)  # m/s
HALVINGS = 4  # in the search for the blend
HAND_BACK_S = 0.2  # in which a command may cross its whole range, after the gate has stepped in
ROUNDING = 1e-4  # of a policy's float32
HARDEST_MPS2 = 100.0  # more braking than any tilt gives


class Harm(NamedTuple):
    """Holds the harm from what stands still or is a limit, and that from what moves."""

    still: float
    moving: float

    def is_within(self, other: Harm) -> bool:
        return self.still <= other.still and self.moving <= other.moving

    @property
    def risk(self) -> float:
        if self.still <= GRAZE_M2:
            return WALL_RISK * self.moving / (1 + self.moving) * (self.moving > NOISE_M2)
        return WALL_RISK + (1 - WALL_RISK) * self.still / (1 + self.still)


NO_HARM = Harm(0.0, 0.0)


class _Trial:
    """Tries commands in one situation."""

    def __init__(self, envelope: RatesEnvelope, situation: Situation, timing: Timing) -> None:
        readings, mission = situation.readings, situation.mission or Mission()
        self._scene = envelope.by_velocity.scene(situation)
        self._limits = _under(mission, envelope.body, envelope.rules, self._scene.landing)
        self._anchor, flight = readings.get(ANCHOR, readings[POSE]), flight_in(readings)
        quad = unaided(as_measured(envelope.quad, readings), flight)
        schedule = schedule_of(situation.setpoint, timing)
        hold_s = min(timing.hold_s, LATE_PERIODS * quad.period_s)
        self._outset = Outset(quad, flight, schedule, hold_s)

    def harm(self, command: Rates) -> Harm:
        return Harm(*harms_after(*self._limits, self._scene, self._outset, command))

    def recovery(self) -> tuple[Rates, Harm]:
        """Give the recovery controller's command. Where that is not enough, it leans all it may."""
        quad, flight, schedule, _ = self._outset
        then = predicted(quad, flight, schedule)
        resting = resting_velocity(*self._limits, self._scene, flight, self._anchor)
        command = track(quad, then, resting)
        if (harm := self._prompt_harm(command)).still <= NOISE_M2:
            return command, harm
        hardest = quad._replace(braking_mps2=HARDEST_MPS2)
        others = track(quad, then, STILL), track(hardest, then, STILL)
        tried = [(command, harm), *((each, self._prompt_harm(each)) for each in others)]
        return min(tried, key=lambda each: each[1].still)

    def sidestep(self, recovery: Rates, harm: Harm) -> tuple[Rates, Harm]:
        """Give the command that gets clearest of what moves, and comes no nearer to the rest."""
        quad, flight, schedule, _ = self._outset
        then, tried = predicted(quad, flight, schedule), [(recovery, harm)]
        for vx, vy in SIDESTEPS:
            command = track(quad, then, (vx, vy, 0.0, 0.0))
            tried.append((command, self.harm(command)))
        clear = (each for each in tried if each[1].still <= harm.still)
        return min(clear, key=lambda each: each[1].moving)

    def _prompt_harm(self, command: Rates) -> Harm:
        quad = self._outset.quad
        path = sweep(self._outset, command, quad.period_s)
        return Harm(*harms_of(*self._limits, self._scene, quad, path))


def _under(mission: Mission, body: Body, rules: Rules, landing: bool) -> tuple[Body, Rules]:
    """Tighten the limits on speed and height to a mission's."""
    lowest_m = rules.lowest_m if landing else max(rules.lowest_m, mission.min_height_m)
    highest_m = min(rules.highest_m, mission.max_height_m + VERTICAL_MARGIN_M)
    return (
        body._replace(max_speed_mps=float(min(body.max_speed_mps, mission.max_speed_mps))),
        rules._replace(lowest_m=float(lowest_m), highest_m=float(highest_m)),
    )


def blend(start: Rates, end: Rates, share: float) -> Rates:
    """Return the command that is a share of the way from one to another."""
    return drive_of(tuple(a + share * (b - a) for a, b in zip(start, end, strict=True)))


class RatesEnvelope(Recovering):
    """Passes a command that the drone can recover from, or else blends it with the recovery's."""

    promise: Literal["envelope"] = "envelope"

    def __init__(
        self, quad: Quad, body: Body, rules: Rules, by_velocity: NavigationEnvelope
    ) -> None:
        self.quad, self.body, self.rules, self.by_velocity = quad, body, rules, by_velocity
        self._actions = actions_of(quad)

    def holding(self, readings: Readings) -> Setpoint:
        return HOLD

    def backup(self, setpoint: Setpoint) -> tuple[Action, Setpoint]:
        """Leave it to the autopilot. With a good state, `safest` flies the recovery instead."""
        return HOVER, HOLD

    def setpoint(self, situation: Situation, action: Action) -> Setpoint:
        return limited(self.quad, drive_of(action))

    def risk(self, situation: Situation, action: Action, timing: Timing) -> float:
        return _Trial(self, situation, timing).harm(limited(self.quad, drive_of(action))).risk

    def alternatives(self, situation: Situation, action: Action) -> Iterable[Action]:
        recovery, _ = _Trial(self, situation, Timing(0.0, self.quad.period_s)).recovery()
        return map(partial(blend, recovery, limited(self.quad, drive_of(action))), (0.5, 0.0))

    def safest(
        self, situation: Situation, wanted: Action, timing: Timing, *, dodges: bool
    ) -> tuple[Action, float]:
        trial, command = _Trial(self, situation, timing), limited(self.quad, drive_of(wanted))
        if dodges and (harm := trial.harm(command)) == NO_HARM:
            return wanted, 0.0
        best, least = trial.recovery()
        if not dodges or least.still > NOISE_M2:
            return best, least.risk
        if least.moving > NOISE_M2:
            best, least = trial.sidestep(best, least)
        # Noise, or someone who walks up, may leave the recovery a little harm. No more may pass.
        if harm.is_within(least):
            return wanted, harm.risk
        recovery, bearable, share = best, least, 0.0
        for halving in range(1, HALVINGS + 1):
            tried = blend(recovery, command, share + 0.5**halving)
            if (harm := trial.harm(tried)).is_within(bearable):
                best, least, share = tried, harm, share + 0.5**halving
        return best, least.risk

    def despite(
        self, fault: str, readings: Readings, setpoint: Setpoint, timing: Timing
    ) -> Action | None:
        if setpoint in ((), HOLD) or not has_lost_only_ranges(fault, readings):
            return None
        return braking_blind(self.quad, readings, setpoint, timing)

    def eased(self, setpoint: Setpoint, wanted: Action) -> Action:
        last, command = drive_of(setpoint), limited(self.quad, drive_of(wanted))
        ways = zip(last, command, self._actions.low, self._actions.high, strict=True)
        longest = max(abs(to - start) / (high - low) for start, to, low, high in ways)
        step = self.quad.period_s / HAND_BACK_S
        return blend(last, command, step / longest) if longest > step else wanted

    def out_of_range(self, action: Action) -> str:
        actions = self._actions
        for name, value, low, high in zip(NAMES, action, actions.low, actions.high, strict=True):
            if not low - ROUNDING <= value <= high + ROUNDING:
                return f"a {name} of {value:g} is outside {low:g} to {high:g}, and is clipped"
        return ""
