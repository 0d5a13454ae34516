"""The monitor that goes with the envelope of escapes.

It compares positions with velocities, the car with its commands, and traffic with its declared
speeds. It measures the three figures of `road.as_measured`, and that of `road.lateness_s`.
"""

from __future__ import annotations

import math
from collections import deque
from statistics import median

import numpy as np

from twinpilot.domains.highway.escape.measurements import (
    Stretch,
    dawdling_mps,
    lost_and_found,
)
from twinpilot.domains.highway.monitor import (
    LANE,
    LONGEST_S,
    LOST_CARS,
    ODOMETRY,
    PATIENCE_S,
    RELATIVE,
    SHORTEST_S,
    SPEED,
    TRACKS,
    Snapshot,
    looks_relative,
)
from twinpilot.domains.highway.road import Road
from twinpilot.domains.highway.sensors import CARS
from twinpilot.runtime.domain import Monitor, Sent
from twinpilot.runtime.types import Readings, Setpoint

KEPT_S = 15.0  # for which a late command, or a car that stayed slow, is remembered
DAWDLER_MARGIN_MPS = 0.5
SLUGGISH = 1.5  # times the modelled lag
SAMPLES = 3  # a figure is their median, so that one lost command neither sets nor clears it

BESIDE = "traffic drives beside the lanes; if that is a lane too, set domain.lanes"
HELD_BACK = "the car is slower than it is told; check domain.speeds, and that commands reach it"
LATE = "the car obeyed {:.1f} s late, and the gate allows for that; set gate.actuation_delay"
BRAKES = "the car slows down with a lag of {:.1f} s, and the gate goes by that; check its brakes"
STEERING = "the car changes lane at {:.1f} m/s², and the gate goes by that; set domain.grip"


class HighwayMonitor(Monitor):
    """Judges each short stretch of the drive, and measures what is worse than declared."""

    def __init__(self, road: Road, delay_s: float, measured: tuple[float, ...]) -> None:
        super().__init__(delay_s, measured)
        self._road = road
        self._declared = (road.crawl_mps, road.speed_lag_s, road.grip_mps2, 0.0)
        _, lag_s, grip_mps2, _ = measured or self._declared
        self._lags_s = deque([lag_s] * SAMPLES, SAMPLES)
        self._grips_mps2 = deque([grip_mps2 or math.inf] * SAMPLES, SAMPLES)
        self._dawdlers: deque[tuple[float, float]] = deque()  # when, and how fast
        self._late_at_s = -math.inf
        self._unanswered: Setpoint = ()
        self._ignored_s = {LANE: 0.0, SPEED: 0.0}
        self._lost = 0
        self._snapshots: list[Snapshot] = []
        self._contradiction = ""
        self._found: dict[str, str] = {}
        cars = np.zeros((2, 4))
        self._judge(Stretch(cars, cars, 0.0, [0.0], []), 0.0)  # compiled before the first tick

    def check(self, readings: Readings, sent: Sent, stamp_s: float, now_s: float) -> str:
        snapshots, period_s = self._snapshots, self._road.period_s
        snapshots.append(Snapshot(readings[CARS].copy(), stamp_s, now_s))
        if (len(snapshots) - 1) * period_s >= SHORTEST_S:
            self._snapshots = snapshots[-1:]
            if 0 < stamp_s - snapshots[0].stamp_s < LONGEST_S:
                self._contradiction = self._judge(Stretch.of(snapshots, period_s, sent), now_s)
        return self._contradiction

    def _judge(self, stretch: Stretch, now_s: float) -> str:
        if contradiction := self._contradicted(stretch):
            return contradiction
        delay_s = self.delay_s + (self.measured or self._declared)[-1]
        self._note_dawdlers(stretch, now_s)
        if stretch.has_traffic_beside(self._road.lanes):
            self._tell(BESIDE, BESIDE)
        if stretch.setpoints:
            self._note_answers(stretch, now_s)
        if len(set(stretch.setpoints)) == 1 and stretch.elapsed_s > 2 * delay_s:
            self._measure(stretch, stretch.setpoints[0], stretch.elapsed_s - delay_s)
        self._sum_up(now_s)
        patience_s = self._road.period_s + PATIENCE_S
        cause = next((cause for cause, s in self._ignored_s.items() if s >= patience_s), "")
        if cause and any(map(stretch.holds_back, stretch.setpoints)):
            # It slows already, and a blind command could land it in traffic once it obeys again.
            self._tell(HELD_BACK, HELD_BACK)
            return ""
        return cause

    def _contradicted(self, stretch: Stretch) -> str:
        lost, found = lost_and_found(stretch.earlier, stretch.later, stretch.elapsed_s)
        self._lost = self._lost + lost if lost > found else 0
        if stretch.strays():
            return ODOMETRY
        if self._lost >= LOST_CARS:
            return TRACKS
        return RELATIVE if looks_relative(stretch.later) else ""

    def _note_dawdlers(self, stretch: Stretch, now_s: float) -> None:
        speed_mps = dawdling_mps(self._road, stretch.earlier, stretch.later, stretch.elapsed_s)
        self._dawdlers.append((now_s, speed_mps))
        while now_s - self._dawdlers[0][0] > KEPT_S:
            self._dawdlers.popleft()

    def _note_answers(self, stretch: Stretch, now_s: float) -> None:
        """Count how long commands are ignored. One that is obeyed a stretch later came late."""
        earlier, setpoint = self._unanswered, stretch.setpoints[-1]
        if earlier and not (stretch.ignores_lane(earlier) or stretch.ignores_speed(earlier)):
            self._late_at_s = now_s
        # Only a target that stood throughout can show whether the car heads for it.
        lanes, speeds = map(set, zip(*stretch.setpoints, strict=True))
        self._unanswered = ()
        for cause, targets, ignored in (
            (LANE, lanes, stretch.ignores_lane(setpoint)),
            (SPEED, speeds, stretch.ignores_speed(setpoint)),
        ):
            if not ignored:
                self._ignored_s[cause] = 0.0
            elif len(targets) == 1:
                self._ignored_s[cause] += stretch.elapsed_s
                self._unanswered = () if stretch.holds_back(setpoint) else setpoint

    def _measure(self, stretch: Stretch, setpoint: Setpoint, obeyed_s: float) -> None:
        if (lag_s := stretch.speed_lag_s(setpoint, obeyed_s)) is not None:
            self._lags_s.append(lag_s)
        if (grip_mps2 := stretch.grip_mps2(setpoint, obeyed_s)) is not None:
            self._grips_mps2.append(grip_mps2)

    def _sum_up(self, now_s: float) -> None:
        crawl_mps, lag_s, grip_mps2, late_s = self._declared
        crawl_mps = max(crawl_mps, max(mps for _, mps in self._dawdlers) + DAWDLER_MARGIN_MPS)
        if median(self._lags_s) > SLUGGISH * lag_s:
            lag_s = self._find(BRAKES, median(self._lags_s))
        if not grip_mps2 and median(self._grips_mps2) < math.inf:
            grip_mps2 = self._find(STEERING, median(self._grips_mps2))
        # The envelope can count with a delay of one period at most.
        if now_s - self._late_at_s <= KEPT_S and self.delay_s < self._road.period_s:
            late_s = self._find(LATE, self._road.period_s) - self.delay_s
        figures = (crawl_mps, lag_s, grip_mps2, late_s)
        self.measured = () if figures == self._declared else figures

    def _find(self, wording: str, figure: float) -> float:
        """Give `figure` back, and make a finding of it if it is the first of its kind."""
        self._tell(wording, wording.format(figure))
        return figure

    def _tell(self, kind: str, finding: str) -> None:
        self._found.setdefault(kind, finding)
        self.findings = tuple(self._found.values())
