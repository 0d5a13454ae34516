"""Puts together the parts of the domain that go with the `escape` envelope."""

from __future__ import annotations

from functools import partial
from typing import Any

from twinpilot.domains.highway.escape.envelope import HighwayEnvelope
from twinpilot.domains.highway.escape.features import HighwayWording, Neighbours, quantities
from twinpilot.domains.highway.escape.hazards import HighwayHazards
from twinpilot.domains.highway.escape.model import HighwayCourse, HighwayModel
from twinpilot.domains.highway.escape.monitor import HighwayMonitor
from twinpilot.domains.highway.escape.training_world import TERMS, HighwayTrainingWorld
from twinpilot.domains.highway.road import ACTION_NAMES, road_from
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.runtime.errors import SettingError

REAL_CAR = "this gate counts on highway-env's drivers; for a real car, extend motorway instead"


def escape_parts(settings: HighwaySettings) -> dict[str, Any]:
    """Give them by their names in `Domain`."""
    for key, is_other in (
        ("road", settings.road != STRAIGHT),
        ("actions", settings.actions != ACTION_NAMES),
    ):
        if is_other:
            problem = "it cannot be changed under the envelope 'escape'; extend motorway instead"
            raise SettingError(f"domain.{key}", problem)
    road = road_from(settings)
    return {
        "envelope": HighwayEnvelope(road),
        "features": {"neighbours": Neighbours(road)},
        "course": HighwayCourse(road),
        "model": HighwayModel(road),
        "wording": HighwayWording(road),
        "monitor": partial(HighwayMonitor, road),
        "quantities": quantities(road),
        "hazards": HighwayHazards(road),
        "training_world": partial(HighwayTrainingWorld, road, settings.practice_density),
        "reward_terms": TERMS,
        "cautions": (REAL_CAR,) if settings.grip else (),
    }
