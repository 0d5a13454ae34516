"""Two readings that a scan has only where TF, and not the scenario, places its sensors.

scan_origin  the x and y on the body from which the scan is taken, in place of those of `scan.mount`
scan_clear   only if several scanners were merged, and so are cleaned: how far the way is clear on
             each beam. Unlike a return, that may end where the beam goes out of every one's sight
"""

from __future__ import annotations

from twinpilot.domains.navigation.model.body import Rules
from twinpilot.runtime.types import Readings

SCAN_ORIGIN, SCAN_CLEAR = "scan_origin", "scan_clear"


def rules_at(rules: Rules, readings: Readings) -> Rules:
    """Return the rules with the sensor where these readings have it."""
    if SCAN_ORIGIN not in readings:
        return rules
    x_m, y_m = readings[SCAN_ORIGIN].tolist()
    return rules._replace(mount_x_m=x_m, mount_y_m=y_m)
