"""Any robot, described in the scenario alone: named readings in, one bounded command out."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from twinpilot.domains.generic.envelope import GenericEnvelope
from twinpilot.domains.generic.features import feature_sets
from twinpilot.domains.generic.monitor import GenericSensorMonitor
from twinpilot.domains.generic.sensors import GenericSensors
from twinpilot.domains.generic.settings import CommandSettings, GenericSettings
from twinpilot.runtime.actions import ActionSpace, Continuous, Discrete
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.topic_map import TopicMap


def build(block: Mapping[str, Any]) -> Domain:
    settings = GenericSettings.model_validate(block)
    return Domain(
        name="generic",
        settings=settings,
        period_s=settings.period,
        actions=_actions(settings.command),
        sensors=GenericSensors(settings),
        features=feature_sets(settings),
        envelope=GenericEnvelope(settings),
        readings=settings.declared,
        sensor_monitor=partial(GenericSensorMonitor, settings),
        topic_map=TopicMap(settings.readings, settings.command),
    )


def _actions(command: CommandSettings) -> ActionSpace:
    if command.choices is not None:
        return Discrete(tuple(map(str, range(command.choices))))
    names = command.names or (command.field if len(command.field) == command.count > 1 else None)
    return Continuous(
        names or tuple(map(str, range(command.count))), command.each("low"), command.each("high")
    )
