"""Roads, from a straight one to a graph of lanes, driven by lane and speed setpoints.

There are two envelopes, each with its own motion model, features and monitor. `rss` serves any road
and any drivers. `escape` is for highway-env's straight road, whose car cannot stop.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from twinpilot.domains.highway.drawing import drawing_for
from twinpilot.domains.highway.escape.parts import escape_parts
from twinpilot.domains.highway.foresight import RoadForesight
from twinpilot.domains.highway.kinematics import kinematics
from twinpilot.domains.highway.lanes.building import build_network, layout_of
from twinpilot.domains.highway.missions import HighwayMissions
from twinpilot.domains.highway.monitor import HighwaySensorMonitor
from twinpilot.domains.highway.robot import HighwayRobot
from twinpilot.domains.highway.rss.parts import rss_parts
from twinpilot.domains.highway.sensors import READINGS, HighwaySensors, ego_speed
from twinpilot.domains.highway.settings import BEGIN_AT_REST, STRAIGHT, HighwaySettings
from twinpilot.missions.replies import STOPPING
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Computed, Domain, Monitor, NoSensorMonitor
from twinpilot.runtime.errors import SettingError


def build(block: Mapping[str, Any]) -> Domain:
    settings = HighwaySettings.model_validate(block)
    layout = layout_of(settings)
    network = build_network(layout, settings)
    sensors = HighwaySensors(settings, network)
    parts = rss_parts(settings, network) if settings.envelope == "rss" else escape_parts(settings)
    parts["features"] |= {
        **kinematics(settings),
        "speed": Computed((1,), ego_speed),
        "body_velocity": Computed((3,), lambda readings: (ego_speed(readings), 0.0, 0.0)),
    }
    if settings.stuck_after is None:
        parts["monitor"] = Monitor
    return Domain(
        name="highway",
        settings=settings,
        period_s=settings.period,
        actions=Discrete(settings.actions, idle=settings.actions.index("keep")),
        sensors=sensors,
        readings=READINGS,
        drawing=drawing_for(settings, network),
        sensor_monitor=partial(HighwaySensorMonitor, settings.stuck_after)
        if settings.stuck_after
        else NoSensorMonitor,
        missions=HighwayMissions(settings, parts["envelope"]),
        foresight=RoadForesight(settings, network, parts["model"]),
        halted=lambda setpoint: (setpoint[0], 0.0) if setpoint else (),
        stopping=_stopping(settings.speeds[0]),
        flaw=_flaw(settings),
        inlined=layout.as_settings() if settings.road_file else {},
        robot=HighwayRobot(settings, network),
        ros_messages=f"{__name__}.ros:messages",
        **parts,
    )


def _stopping(slowest_mps: float) -> str:
    if slowest_mps == 0:
        return STOPPING
    speed = f"{slowest_mps:g} m/s ({3.6 * slowest_mps:g} km/h)"
    return f"This car cannot stop: it slows to its lowest speed, {speed}, and drives on."


def _flaw(settings: HighwaySettings) -> SettingError | None:
    """Object to a road that needs a car to stop, if this one cannot."""
    slowest_mps = settings.speeds[0]
    if slowest_mps == 0 or settings.road == "merge":
        return None
    if settings.road != STRAIGHT:
        return SettingError(
            "domain.speeds", f"on this road a car has to be able to stop; {BEGIN_AT_REST}"
        )
    if settings.lanes > 1:
        return None
    return SettingError(
        "domain.lanes",
        f"on one lane a car that cannot go below {slowest_mps:g} m/s runs into whatever "
        f"queues or stands; {BEGIN_AT_REST}, or give it a lane to pass in",
    )
