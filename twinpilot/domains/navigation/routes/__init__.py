"""The planner for navigation: a map, routes across it, and a rehearsal of each."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from twinpilot.domains.navigation.routes.occupancy import SIDE_M, LayeredMap, OccupancyMap, walls_of
from twinpilot.domains.navigation.routes.planner import RoutePlanner
from twinpilot.domains.navigation.routes.rehearsal import Rehearsal
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import load_map
from twinpilot.planners.context import PlannerContext
from twinpilot.runtime.errors import SettingError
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
    options, walls = RouteOptions.model_validate(planner.options), np.empty((0, 2))
    if options.map is not None:
        walls = walls_of(load_map(Path(options.map), context.warn))
    # Compiled now, since a drone on the ground maps nothing.
    OccupancyMap(settings, side_m=1.0).observe(domain.example().readings)
    rehearsal = Rehearsal(domain, settings, context.load_policy(), context.timing)
    new_site_map = partial(LayeredMap, settings, options.side, walls)
    return RoutePlanner(
        domain, settings, new_site_map, rehearsal, planner.horizon, planner.rollouts
    )
