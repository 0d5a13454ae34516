"""Puts together the parts of the domain that go with the `rss` envelope."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from twinpilot.domains.highway.lanes.geometry import pose_toward
from twinpilot.domains.highway.lanes.network import Network, locate
from twinpilot.domains.highway.road import QUANTITY_NAMES
from twinpilot.domains.highway.rss.envelope import RssEnvelope
from twinpilot.domains.highway.rss.features import Lanes, measure_quantities
from twinpilot.domains.highway.rss.hazards import RssHazards
from twinpilot.domains.highway.rss.model import RssCourse, RssModel
from twinpilot.domains.highway.rss.monitor import RssMonitor
from twinpilot.domains.highway.rss.rule_driver import rule_action
from twinpilot.domains.highway.rss.training_world import TERMS, RssTrainingWorld
from twinpilot.domains.highway.settings import TOP_SPEED_MPS, HighwaySettings
from twinpilot.runtime.domain import Quantities
from twinpilot.runtime.errors import SettingError

CROSSING_S = 5.0  # whoever can reach a junction in this time has to be in sight


def rss_parts(settings: HighwaySettings, network: Network) -> dict[str, Any]:
    """Give them by their names in `Domain`."""
    limits_mps = np.minimum(network.lanes["limit_mps"][network.conflicts["lane"]], TOP_SPEED_MPS)
    if settings.sight < (needed_m := CROSSING_S * limits_mps.max(initial=0.0)):
        problem = f"to give way on this road, the car has to see {needed_m:.0f} m"
        raise SettingError("domain.sight", problem)
    envelope = RssEnvelope(settings, network)
    locate(network, pose_toward(0.0, 0.0, 0.0, 0.0), 0)  # or the monitor would compile it in a tick
    return {
        "envelope": envelope,
        "counts_in_flight": True,
        "features": {"lanes": Lanes(envelope)},
        "course": RssCourse(envelope),
        "model": RssModel(envelope),
        "monitor": partial(RssMonitor, envelope),
        "quantities": Quantities(QUANTITY_NAMES, partial(measure_quantities, envelope)),
        "hazards": RssHazards(envelope),
        "scripts": {"rules": partial(rule_action, envelope)},
        "training_world": partial(RssTrainingWorld, envelope, settings.practice_density),
        "reward_terms": TERMS,
    }
