"""A straight road with several lanes, driven by lane and speed setpoints."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from twinpilot.domains.highway.drawing import HighwayDrawing
from twinpilot.domains.highway.escape.envelope import HighwayEnvelope
from twinpilot.domains.highway.escape.features import (
    KINEMATICS_SHAPE,
    HighwayWording,
    Neighbours,
    default_kinematics,
    quantities,
)
from twinpilot.domains.highway.escape.hazards import HighwayHazards
from twinpilot.domains.highway.escape.model import HighwayCourse, HighwayModel
from twinpilot.domains.highway.escape.monitor import HighwayMonitor, HighwaySensorMonitor
from twinpilot.domains.highway.escape.training_world import TERMS, HighwayTrainingWorld
from twinpilot.domains.highway.missions import HighwayMissions
from twinpilot.domains.highway.road import ACTION_NAMES, KEEP, Road, road_from
from twinpilot.domains.highway.robot import HighwayRobot
from twinpilot.domains.highway.sensors import READINGS, HighwaySensors, ego_speed
from twinpilot.domains.highway.settings import BEGIN_AT_REST, HighwaySettings
from twinpilot.missions.replies import STOPPING
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Computed, Domain, Monitor, NoSensorMonitor
from twinpilot.runtime.errors import SettingError


def build(block: Mapping[str, Any]) -> Domain:
    settings = HighwaySettings.model_validate(block)
    road = road_from(settings)
    return Domain(
        name="highway",
        settings=settings,
        period_s=settings.period,
        actions=Discrete(ACTION_NAMES, idle=KEEP),
        sensors=HighwaySensors(road),
        features={
            "neighbours": Neighbours(road),
            "kinematics": Computed(KINEMATICS_SHAPE, partial(default_kinematics, road)),
            "speed": Computed((1,), ego_speed),
            "body_velocity": Computed((3,), lambda readings: (ego_speed(readings), 0.0, 0.0)),
        },
        envelope=HighwayEnvelope(road),
        readings=READINGS,
        course=HighwayCourse(road),
        model=HighwayModel(road),
        wording=HighwayWording(road),
        drawing=HighwayDrawing(road),
        sensor_monitor=partial(HighwaySensorMonitor, settings.stuck_after)
        if settings.stuck_after
        else NoSensorMonitor,
        monitor=partial(HighwayMonitor, road) if settings.stuck_after else Monitor,
        missions=HighwayMissions(road),
        quantities=quantities(road),
        hazards=HighwayHazards(road),
        training_world=partial(HighwayTrainingWorld, road, settings.practice_density),
        reward_terms=TERMS,
        halted=lambda setpoint: (setpoint[0], 0.0) if setpoint else (),
        stopping=_stopping(road.min_speed_mps),
        flaw=_flaw(road),
        robot=HighwayRobot(settings),
        ros_messages=f"{__name__}.ros:messages",
    )


def _stopping(slowest_mps: float) -> str:
    if slowest_mps == 0:
        return STOPPING
    speed = f"{slowest_mps:g} m/s ({3.6 * slowest_mps:g} km/h)"
    return f"This car cannot stop: it slows to its lowest speed, {speed}, and drives on."


def _flaw(road: Road) -> SettingError | None:
    """Object to one lane with a car that cannot stop, which would run into whatever stands."""
    if road.lanes > 1 or road.min_speed_mps == 0:
        return None
    return SettingError(
        "domain.lanes",
        f"on one lane a car that cannot go below {road.min_speed_mps:g} m/s runs into whatever "
        f"queues or stands; {BEGIN_AT_REST}, or give it a lane to pass in",
    )
