"""Makes navigation's domain one whose actions are thrust and body rates."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from twinpilot.domains.navigation.drawing import NavigationDrawing
from twinpilot.domains.navigation.features import quantities
from twinpilot.domains.navigation.manoeuvres import straight
from twinpilot.domains.navigation.missions import NavigationMissions
from twinpilot.domains.navigation.model.body import body_from, rules_from
from twinpilot.domains.navigation.model.geometry import site_from
from twinpilot.domains.navigation.rates.attitude_monitor import AttitudeMonitor
from twinpilot.domains.navigation.rates.envelope import RatesEnvelope
from twinpilot.domains.navigation.rates.features import FlightFeatures
from twinpilot.domains.navigation.rates.model import actions_of, quad_from
from twinpilot.domains.navigation.rates.monitor import RatesMonitor
from twinpilot.domains.navigation.rates.piloting import (
    RatesCourse,
    RatesGoals,
    RatesMissions,
    Tracker,
    by_velocity,
)
from twinpilot.domains.navigation.rates.resting import AnchoredMemory
from twinpilot.domains.navigation.rates.training_world import RatesTrainingWorld
from twinpilot.domains.navigation.safety.envelope import NavigationEnvelope
from twinpilot.domains.navigation.sensors import NavigationSensors
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Domain, Quantities, Timing
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.site_frame import goal_in_odometry
from twinpilot.runtime.standard_readings import BODY_RATES, TILT, VELOCITY
from twinpilot.runtime.thrust_and_rates import HOLD
from twinpilot.runtime.types import Action, FloatArray, Readings, Setpoint, Situation

FOR_VELOCITIES = ("crowd", "surroundings")  # feature sets that take the setpoint for a velocity
FASTEST_RAD_PER_S = 40.0
OF_FLIGHT = ("left_speed", "climb", "roll", "pitch", "roll_rate", "pitch_rate")


def with_rates(domain: Domain, settings: NavigationSettings) -> Domain:
    """Wrap the drone's domain. Its parts that predict or word velocities are left out."""
    goals, envelope = domain.goals, domain.envelope
    assert goals is not None
    assert isinstance(envelope, NavigationEnvelope)
    quad, body = quad_from(settings), body_from(settings)
    rules, actions = rules_from(settings, body), actions_of(quad)
    tracker = Tracker(quad, body, NavigationMissions(settings, body, rules, goals))
    recoverable = RatesEnvelope(quad, body, rules, envelope)

    def hindrance(situation: Situation, wanted: Action, timing: Timing) -> str:
        if not (situation.goal and domain.hindrance):
            return ""
        heading_there = straight(body, goal_in_odometry(situation))
        return domain.hindrance(by_velocity(situation), heading_there, timing)

    return replace(
        domain,
        actions=actions,
        sensors=RatesSensors(settings),
        features={
            "flight": FlightFeatures(quad, body, rules, site_from(settings).surveyed),
            **{k: each for k, each in domain.features.items() if k not in FOR_VELOCITIES},
        },
        envelope=recoverable,
        course=RatesCourse(body, tracker),
        drawing=RatesDrawing(settings),
        memory=partial(AnchoredMemory, body, rules, site_from(settings), settings.scan),
        sensor_monitor=lambda: AttitudeMonitor(domain.sensor_monitor()),
        monitor=lambda delay_s, before: RatesMonitor(
            quad, domain.monitor(delay_s, ()), delay_s, before
        ),
        hindrance=hindrance,
        goals=RatesGoals(goals, tracker),
        missions=RatesMissions(settings, body, rules, goals),
        quantities=_with_attitude(quantities(settings.scan)),
        scripts={"straight": tracker.straight, "hostile": tracker.hostile},
        wording=None,
        foresight=None,
        hazards=None,
        other_hazards=(),
        training_world=partial(RatesTrainingWorld, recoverable, settings.scan),
    )


def _with_attitude(usual: Quantities) -> Quantities:
    """Add what guidance has to know, since the same rates level one drone and upset another."""

    def measure(situation: Situation) -> FloatArray:
        readings = situation.readings
        flight = readings[VELOCITY][1:3], readings[TILT], readings[BODY_RATES][:2]
        return np.concatenate([usual.measure(situation), *flight])

    return Quantities((*usual.names, *OF_FLIGHT), measure)


class RatesSensors(NavigationSensors):
    """Also needs the tilt and the body rates, without which nothing could level the drone."""

    def read(self, observation: Any) -> Readings:
        readings = super().read(observation)
        if not (TILT in observation and readings.get(BODY_RATES, np.empty(0)).shape == (3,)):
            raise InputError("with domain.rates, an observation needs tilt, and 3 body_rates")
        return readings

    def fault(self, readings: Readings) -> str:
        if problem := super().fault(readings):
            return problem
        if BODY_RATES not in readings or readings[BODY_RATES].shape != (3,):
            return "body_rates should have 3 values"
        if not all(abs(each) <= FASTEST_RAD_PER_S for each in readings[BODY_RATES].tolist()):
            return "body_rates is not finite, or not plausible"
        return ""

    def example(self) -> Readings:
        return {**super().example(), BODY_RATES: np.zeros(3)}


class RatesDrawing(NavigationDrawing):
    def describe(self, setpoint: Setpoint) -> str:
        if setpoint in ((), HOLD):
            return "the autopilot's hold" if setpoint else "no target"
        return "thrust {:.1f} m/s², rates {:.2f}, {:.2f} and {:.2f} rad/s".format(*setpoint)
