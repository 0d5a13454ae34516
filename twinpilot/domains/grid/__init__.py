"""A frozen lake of square cells, some of them holes, to be crossed one cell a tick."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from twinpilot.domains.grid.drawing import GridDrawing
from twinpilot.domains.grid.envelope import GridEnvelope
from twinpilot.domains.grid.features import QUANTITIES, GridWording, Surroundings
from twinpilot.domains.grid.lake import ACTION_NAMES, PERIOD_S
from twinpilot.domains.grid.model import GridCourse, GridModel
from twinpilot.domains.grid.monitor import GridMonitor
from twinpilot.domains.grid.sensors import READINGS, GridMemory, GridSensors
from twinpilot.domains.grid.settings import GridSettings
from twinpilot.domains.grid.training_world import TERMS, GridTrainingWorld
from twinpilot.runtime.actions import Discrete
from twinpilot.runtime.domain import Domain, Monitor


def build(block: Mapping[str, Any]) -> Domain:
    settings = GridSettings.model_validate(block)
    return Domain(
        name="grid",
        settings=settings,
        period_s=PERIOD_S,
        actions=Discrete(ACTION_NAMES),
        sensors=GridSensors(),
        features={"surroundings": Surroundings(settings.slippery)},
        envelope=GridEnvelope(settings.slippery),
        readings=READINGS,
        course=GridCourse(),
        model=GridModel(),
        wording=GridWording(),
        drawing=GridDrawing(settings.slippery),
        memory=GridMemory,
        monitor=Monitor if settings.slippery else GridMonitor,
        quantities=QUANTITIES,
        training_world=partial(GridTrainingWorld, settings),
        reward_terms=TERMS,
        stopping="It cannot stop, since no move stands still: it goes left where that is safest.",
    )
