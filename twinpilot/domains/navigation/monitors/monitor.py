"""Navigation's monitor compares commands, odometry and scans, and measures what the gate assumes.

A contradiction shows only while the body moves, and the backup manoeuvre ends that. So its alarm
holds for a while, and then the body may try again. One that strays shows that under the backup too,
and keeps its alarm for as long as it does.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from twinpilot.domains.navigation.given_tracks import track_notices
from twinpilot.domains.navigation.model.body import Body
from twinpilot.domains.navigation.monitors.contradictions import (
    STRAYS,
    OdometryCheck,
    ScanCheck,
    StrayCheck,
)
from twinpilot.domains.navigation.monitors.response import ResponseEstimator
from twinpilot.domains.navigation.monitors.scan_match import ScanMatcher
from twinpilot.domains.navigation.monitors.scan_monitor import Sample
from twinpilot.domains.navigation.monitors.sensor_monitor import Retries
from twinpilot.domains.navigation.perception.cleaning import own_parts_notice
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.runtime.domain import Monitor, Sent
from twinpilot.runtime.types import Readings

DELAY_PLAY_S = 0.03  # and the body's response, which is hard to tell from a delay
HEEDED_WITHIN_S = 1.0  # past the delay, by when the body has to have followed a command
STANDS_WITHIN_S = 0.2  # past the delay, for which an old command may still be in force
FIRST_WAIT_S = 1.0
SETTLES_S = 0.5
SOUND_AFTER_M = 3.0  # of driving with no alarm, after which the next is a first one again

UNASKED = (
    "the vehicle brakes or speeds up unasked: commands are lost or late, or it is pushed. "
    "Check the link to its motors"
)
_SOUND_READINGS = ("", UNASKED, STRAYS)  # the alarms that blame the vehicle, and not its sensors


class NavigationMonitor(Monitor):
    """Raises an alarm on a contradiction, and measures the delay (s) and braking (m/s²)."""

    def __init__(
        self, body: Body, scan: ScanSettings, delay_s: float, measured: tuple[float, ...]
    ) -> None:
        super().__init__(delay_s, measured)
        self._body, self._declared_s = body, delay_s
        self.delay_s, braking_mps2 = measured or (delay_s, body.braking_mps2)
        self._response = ResponseEstimator(body, delay_s, self.delay_s, braking_mps2)
        self._odometry, self._scans = OdometryCheck(body), ScanCheck(ScanMatcher(body, scan))
        self._strays = StrayCheck(body)
        self._alarm, self._retries, self._sound_m = "", Retries(FIRST_WAIT_S), 0.0
        self._rounded, self._changed_s = _rounded(measured), -math.inf

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        now = Sample.of(readings, stamp_s)
        found = self._odometry.contradiction(now) or self._scans.contradiction(now)
        if sent:
            self._response.delay.note_commands(sent)
            drives = self._response.delay.commands_since(now_s - self.delay_s - HEEDED_WITHIN_S)
            found = found or self._odometry.against(drives)
            self._response.weigh(now, now_s, trusted=not found and self._alarm in _SOUND_READINGS)
            drives = self._response.delay.commands_since(now_s - self.delay_s - STANDS_WITHIN_S)
            strays = self._strays.contradiction(now, drives, now_s)
            found = found or strays or (UNASKED if self._response.is_unasked else "")
        self._response.delay.face(now.pose[3])
        self._raise_or_clear(found, now, now_s)
        self._go_by_the_worse(now_s)
        self.findings = (*self._worse_than_declared(now_s), own_parts_notice(readings))
        self.findings += tuple(track_notices(readings))
        return self._alarm

    def _raise_or_clear(self, found: str, now: Sample, now_s: float) -> None:
        if self._alarm and self._retries.is_due(now_s):
            # After such an alarm the stop has shown how the body obeys, so no try is blind.
            if self._alarm in _SOUND_READINGS:
                self._retries.forgive()
            self._alarm = ""
        if found and self._alarm in _SOUND_READINGS:  # which any other cause explains better
            self._alarm, self._sound_m = found, 0.0
        elif not self._alarm:
            self._sound_m += math.hypot(*now.velocity[:2]) * self._body.period_s
            if self._sound_m > SOUND_AFTER_M:
                self._retries.forgive()

    def _go_by_the_worse(self, now_s: float) -> None:
        body, delay_s = self._body, self._response.delay.delay_s
        late = delay_s > self._declared_s + DELAY_PLAY_S + body.response_s
        self.delay_s = delay_s if late else self._declared_s
        figures = self.delay_s, self._response.braking.share * body.braking_mps2
        self.measured = () if figures == (self._declared_s, body.braking_mps2) else figures
        # What was measured from readings that contradict each other is not worth saying.
        rounded = _rounded(self.measured)
        if rounded != self._rounded or self._alarm not in _SOUND_READINGS:
            self._rounded, self._changed_s = rounded, now_s

    def _worse_than_declared(self, now_s: float) -> Iterator[str]:
        """Word what is worse than declared. A figure is said once, so it settles first."""
        if not self.measured or now_s - self._changed_s < SETTLES_S:
            return
        (delay_s, braking_mps2), declared_mps2 = self.measured, self._body.braking_mps2
        if delay_s > self._declared_s:
            yield (
                f"the loop's delay measures {delay_s:.2f} s, where gate.actuation_delay declares "
                f"{self._declared_s:g}. The gate goes by the longer; find what holds up readings "
                "or commands, or declare it"
            )
        if braking_mps2 < declared_mps2:
            presumed = self._response.braking.presumed
            basis = (
                "it speeds up so slowly that braking is put at" if presumed else "braking measures"
            )
            yield (
                f"{basis} {braking_mps2:.2f} m/s², where domain.braking declares "
                f"{declared_mps2:g}. The gate goes by the weaker; `twinpilot doctor --from` a "
                "record gives the figure to declare"
            )


def _rounded(figures: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(round(each, 1) for each in figures)
