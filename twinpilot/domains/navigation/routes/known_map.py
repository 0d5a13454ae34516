"""Holds the map and the keep-out mask that the planner is given on topics, or a map's file."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.model.shortest_paths import CELL_M
from twinpilot.domains.navigation.routes.occupancy import edges_in, walls_of
from twinpilot.domains.navigation.sensors import SITE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.maps import NO_MAP, OCCUPIED, SiteMap
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.messages import GivenMap
from twinpilot.runtime.types import FloatArray, Readings

LOCALISED_FRAME = "map"  # the site's, while there is a localiser and the scenario names no other
ODOMETRY_FRAME = "odom"
SOLID_FROM = 65  # on a topic; map_saver's own threshold


class Layer(NamedTuple):
    """Holds a grid and the points along its edges. One from a file has no `frame`."""

    grid: SiteMap
    edges: FloatArray
    frame: str | None = None


NO_LAYER = Layer(NO_MAP, np.empty((0, 2)))


def map_layer(grid: SiteMap) -> Layer:
    return Layer(grid, walls_of(grid))


def _live_layer(grid: SiteMap) -> Layer:
    """Outline the walls alone. What is unknown may be planned through, since SLAM fills it in."""
    return Layer(grid, edges_in(grid, grid.cells >= SOLID_FROM))


def _mask_layer(grid: SiteMap) -> Layer:
    """Outline the barred cells, also where they run up to the mask's border."""
    ((x, y),) = grid.placed(-1, -1).tolist()
    bordered = grid._replace(origin=(x, y, grid.origin[2]))
    return Layer(grid, bordered.edges(np.pad(grid.cells == OCCUPIED, 1), CELL_M))


class KnownMap:
    """Gives the layers that are in the site's frame. A file is never replaced by a topic."""

    def __init__(
        self, settings: NavigationSettings, walls: Layer, warn: Callable[[str], None]
    ) -> None:
        self._settings, self._layers = settings, {False: walls, True: NO_LAYER}
        self._warn, self._said = warn, set[str]()

    def take(self, given: GivenMap) -> None:
        held = self._layers[given.is_mask]
        if held is not NO_LAYER and held.frame is None:
            return
        grid = SiteMap(given.cells, given.resolution_m, given.origin)
        try:
            layer = _mask_layer(grid) if given.is_mask else _live_layer(grid)
        except InputError as error:
            self._say_unused(given.is_mask, str(error))
        else:
            self._layers[given.is_mask] = layer._replace(frame=given.frame)

    def walls(self, readings: Readings) -> Layer:
        return self._placed(readings, is_mask=False)

    def mask(self, readings: Readings) -> Layer:
        return self._placed(readings, is_mask=True)

    def _placed(self, readings: Readings, *, is_mask: bool) -> Layer:
        layer = self._layers[is_mask]
        is_localised = SITE in readings and self._settings.origin is None  # and not tied to GPS
        frame = self._settings.frame or (LOCALISED_FRAME if is_localised else None)
        is_odometrys = layer.frame == ODOMETRY_FRAME and SITE not in readings
        if layer.frame in (None, frame) or is_odometrys:
            return layer
        ours = f"the site's is '{frame}'" if frame else "domain.frame does not name the site's"
        self._say_unused(is_mask, f"it is in the frame '{layer.frame:.80}', and {ours}")
        return NO_LAYER

    def _say_unused(self, is_mask: bool, why: str) -> None:
        text = f"routes do not heed the {'keep-out mask' if is_mask else 'map'} on its topic: {why}"
        if text not in self._said:
            self._said.add(text)
            self._warn(text)
