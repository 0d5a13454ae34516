"""A rover, a car or a drone that finds its way by odometry and a range sensor."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from twinpilot.domains.navigation.crowd_features import CrowdFeatures
from twinpilot.domains.navigation.drawing import NavigationDrawing
from twinpilot.domains.navigation.features import NavigationWording, Surroundings, quantities, terms
from twinpilot.domains.navigation.flight_terms import FLIGHT_TERMS
from twinpilot.domains.navigation.foresight import NavigationForesight
from twinpilot.domains.navigation.goals import NavigationCourse, NavigationGoals
from twinpilot.domains.navigation.manoeuvres import hostile, straight
from twinpilot.domains.navigation.missions import NavigationMissions
from twinpilot.domains.navigation.model.body import actions_of, body_from, rules_from
from twinpilot.domains.navigation.model.geometry import keep_outs, site_from
from twinpilot.domains.navigation.monitors.monitor import NavigationMonitor
from twinpilot.domains.navigation.monitors.sensor_monitor import NavigationSensorMonitor
from twinpilot.domains.navigation.perception.memory import ScanMemory
from twinpilot.domains.navigation.rates.domain import with_rates
from twinpilot.domains.navigation.robot import NavigationRobot
from twinpilot.domains.navigation.safety.envelope import NavigationEnvelope
from twinpilot.domains.navigation.safety.hazards import GapHazards, NavigationHazards
from twinpilot.domains.navigation.safety.heights import VerticalRoom
from twinpilot.domains.navigation.safety.hindrance import Hindrance
from twinpilot.domains.navigation.sensors import READINGS, NavigationSensors
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.domains.navigation.training_camera import CameraTrainingWorld
from twinpilot.domains.navigation.training_world import NavigationTrainingWorld, terms_of
from twinpilot.runtime.domain import Domain, Monitor, NoSensorMonitor


def build(block: Mapping[str, Any]) -> Domain:
    settings = NavigationSettings.model_validate(block)
    body, site = body_from(settings), site_from(settings)
    rules = rules_from(settings, body)
    vertical_room = VerticalRoom(settings, body, rules, site.surveyed)
    goals = NavigationGoals(settings, body, rules, site, vertical_room)
    patience_s = settings.stuck_after
    domain = Domain(
        name="navigation",
        settings=settings,
        period_s=settings.period,
        actions=actions_of(body),
        sensors=NavigationSensors(settings),
        features={
            "crowd": CrowdFeatures(body, rules, site.surveyed),
            "surroundings": Surroundings(body, rules, site.surveyed),
            **terms(settings.scan),
            **FLIGHT_TERMS,
        },
        envelope=NavigationEnvelope(
            body, rules, site, keep_outs(settings), vertical_room, settings.goal_tolerance
        ),
        readings=READINGS,
        course=NavigationCourse(body),
        wording=NavigationWording(body, settings.scan),
        drawing=NavigationDrawing(settings),
        memory=partial(ScanMemory, body, rules, site, settings.scan),
        sensor_monitor=partial(NavigationSensorMonitor, body, settings.scan, patience_s)
        if patience_s
        else NoSensorMonitor,
        monitor=partial(NavigationMonitor, body, settings.scan) if patience_s else Monitor,
        hindrance=Hindrance(body, rules, site, keep_outs(settings), vertical_room, settings),
        goals=goals,
        missions=NavigationMissions(settings, body, rules, goals),
        quantities=quantities(settings.scan),
        foresight=NavigationForesight(settings, body, rules),
        hazards=NavigationHazards(body, rules),
        other_hazards=(GapHazards(body, rules),),
        scripts={
            "straight": partial(straight, body),
            "hostile": partial(hostile, body),
        },
        training_world=partial(NavigationTrainingWorld, body, rules, settings.scan),
        camera_world=partial(CameraTrainingWorld, settings, body, rules),
        reward_terms=terms_of(body),
        counts_in_flight=True,
        cautions=settings.cautions,
        robot=NavigationRobot(settings),
        ros_messages=f"{__name__}.ros.messages:messages",
        ros_displays=f"{__name__}.ros.displays:Displays",
    )
    return with_rates(domain, settings) if settings.by_rates else domain
