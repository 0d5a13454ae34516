"""The planner for navigation: a map, routes across it, and a rehearsal of each."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pydantic import Field

from twinpilot.domains.navigation.model.shortest_paths import Passage
from twinpilot.domains.navigation.routes.known_map import NO_LAYER, KnownMap, Layer, map_layer
from twinpilot.domains.navigation.routes.occupancy import SIDE_M, OccupancyMap
from twinpilot.domains.navigation.routes.planner import RoutePlanner
from twinpilot.domains.navigation.routes.rehearsal import Rehearsal
from twinpilot.domains.navigation.routes.ways import Chart, Effort
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import load_map
from twinpilot.planners.context import PlannerContext
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.settings import Number, Settings


class RouteOptions(Settings):
    """Holds the `planner.options` of the route planner."""

    map: str | None = Field(default=None, min_length=1)
    side: Number = Field(default=SIDE_M, ge=10, le=200)


def build(context: PlannerContext) -> RoutePlanner:
    domain, settings, planner = context.domain, context.domain.settings, context.settings
    if not isinstance(settings, NavigationSettings):
        raise SettingError("planner.name", "routes is for the navigation domain")
    if planner.proposer != "uniform":
        raise SettingError("planner.proposer", "routes are tried by cost; use uniform, or none")
    options = RouteOptions.model_validate(planner.options)
    known = KnownMap(settings, _walls_in(options.map, context), context.warn)
    _compile(settings, context)
    rehearsal = Rehearsal(domain, settings, context.load_policy(), context.timing)
    return RoutePlanner(
        domain, settings, known, options.side, rehearsal, planner.horizon, planner.rollouts
    )


def _walls_in(file: str | None, context: PlannerContext) -> Layer:
    if file is None:
        return NO_LAYER
    grid = load_map(Path(file), context.warn)
    try:
        return map_layer(grid)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _compile(settings: NavigationSettings, context: PlannerContext) -> None:
    """Run what a first plan may not: a drone on the ground maps nothing, and few ways are long."""
    OccupancyMap(settings, side_m=1.0).observe(context.domain.example().readings)
    pole = np.array([[1.0, 0.0]])
    Chart(pole, [], (0.0, 0.0), Passage(0.2, 0.5, 1.0, 1.0)).way((2.0, 0.0), 0.2, Effort())
