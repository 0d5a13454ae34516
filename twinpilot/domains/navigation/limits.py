"""Brings the site's limits into the odometry's frame, where the gate and the policy work."""

from __future__ import annotations

import math

import numpy as np

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation.model.body import Body, Rules, gap_m
from twinpilot.domains.navigation.model.geometry import Site, rotated
from twinpilot.domains.navigation.sensors import KEEP_OUT, POSE, SITE
from twinpilot.runtime.site_frame import rows_in_odometry
from twinpilot.runtime.types import FloatArray, Readings

OUTWARD_STEP_M = 0.002


def limits_in_odometry(readings: Readings, site: Site) -> Site:
    """Move a site's fence, zones and surveyed area to where they are by these readings."""
    if SITE not in readings:
        return site
    return site._replace(
        corners=rows_in_odometry(readings, site.corners),
        surveyed=rows_in_odometry(readings, site.surveyed),
    )


def mask_as_obstacles(body: Body, rules: Rules, readings: Readings) -> FloatArray:
    """Return the edges of the keep-out mask as points, like those of the scan memory."""
    edges = np.array(readings.get(KEEP_OUT, ()), np.float64, order="C").reshape(-1, 2)
    return _round_the_body(body, rules, rows_in_odometry(readings, edges), readings[POSE])


@compiled
def _round_the_body(body: Body, rules: Rules, edges: FloatArray, pose: FloatArray) -> FloatArray:
    """Keep the points within reach, and let one on the outline stand for all that are under it.

    A correction can put an edge there. The pose may then move away from it, and not across it.
    """
    points, count = np.zeros((len(edges), 4)), 0
    cos, sin = math.cos(pose[3]), math.sin(pose[3])
    nearest_m, bearing = math.inf, 0.0
    for x, y in edges:
        ahead_m, left_m = rotated(x - pose[0], y - pose[1], cos, -sin)
        apart_m = math.hypot(ahead_m, left_m)
        if gap_m(body, ahead_m, left_m) <= 0:
            if apart_m < nearest_m:
                nearest_m, bearing = apart_m, math.atan2(left_m, ahead_m)
        elif apart_m <= rules.reach_m:
            points[count, 0], points[count, 1] = x, y
            count += 1
    if nearest_m == math.inf:
        return points[:count]
    ahead_m = left_m = 0.0
    while gap_m(body, ahead_m, left_m) <= 0:
        ahead_m += OUTWARD_STEP_M * math.cos(bearing)
        left_m += OUTWARD_STEP_M * math.sin(bearing)
    x, y = rotated(ahead_m, left_m, cos, sin)
    points[count, 0], points[count, 1] = pose[0] + x, pose[1] + y
    return points[: count + 1]
