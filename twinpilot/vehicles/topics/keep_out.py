"""Nav2's keep-out mask as the reading `keep_out`: points along its edges near the vehicle.

As in Nav2, only a cell of 100 is barred. The lower values there make a cell dear, and bar nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from twinpilot.maps import NO_MAP, OCCUPIED, map_in
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import KEEP_OUT, MOST_KEEP_OUT_POINTS
from twinpilot.runtime.types import FloatArray, Readings
from twinpilot.vehicles.topics.transforms import plain

KEEP_OUT_TOPIC, KEEP_OUT_TYPE = "keepout_filter_mask", "nav_msgs/OccupancyGrid"
SPACING_M = 0.05
REACH_M = 8.0
RENEWED_AFTER_M = 1.0


class KeepOutTopic:
    """Keeps the last good mask, with its `frame`. `problem` says why the latest was not taken.

    The edges are given as far as `reach_m`, which should be as far as the gate looks.
    """

    def __init__(self, reach_m: float = REACH_M) -> None:
        self._mask, self._reach_m = NO_MAP, reach_m + RENEWED_AFTER_M
        self._found_at, self._edges = (math.inf, math.inf), np.empty((0, 2))
        self.frame = self.problem = ""

    def receive(self, message: Any) -> None:
        try:
            self._mask = map_in(message)
        except InputError as error:
            self.problem = str(error)
        else:
            self.frame, self.problem = plain(message.header.frame_id), ""
            self._found_at = math.inf, math.inf

    def readings(self, site_pose: Sequence[float] | FloatArray) -> Readings:
        """Give the nearby edges, but none to a vehicle that is inside, since it has to get out."""
        x, y = float(site_pose[0]), float(site_pose[1])
        if not (self._mask.cells.size and math.isfinite(x + y)) or self._mask.is_occupied(x, y):
            return {}
        if math.dist((x, y), self._found_at) > RENEWED_AFTER_M:
            self._found_at, self._edges = (x, y), self._edges_round(x, y)
        return {KEEP_OUT: self._edges} if len(self._edges) else {}

    def _edges_round(self, x: float, y: float) -> FloatArray:
        mask, reach = self._mask, math.ceil(self._reach_m / self._mask.resolution_m) + 1
        rows, columns = (
            slice(max(middle - reach, 0), max(middle + reach + 1, 0))
            for middle in mask.cell_of(x, y)
        )
        # With a free border, since a zone may run up to the mask's own.
        barred = np.pad(mask.cells[rows, columns] == OCCUPIED, 1)
        ((corner_x, corner_y),) = mask.placed(columns.start - 1, rows.start - 1).tolist()
        window = mask._replace(origin=(corner_x, corner_y, mask.origin[2]))
        edges = window.edges(barred, SPACING_M)
        apart_m = np.hypot(edges[:, 0] - x, edges[:, 1] - y)
        nearest = np.flatnonzero(apart_m <= self._reach_m)
        if len(nearest) > MOST_KEEP_OUT_POINTS:
            nearest = np.argpartition(apart_m, MOST_KEEP_OUT_POINTS)[:MOST_KEEP_OUT_POINTS]
        return edges[nearest]
