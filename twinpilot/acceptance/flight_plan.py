"""The user's own QGroundControl plan, judged by the true latitude, longitude and height."""

from __future__ import annotations

import math
import time
from functools import partial

import numpy as np

from twinpilot.acceptance.flights import Flight
from twinpilot.acceptance.results import Measure, Verdict
from twinpilot.acceptance.rig import PATIENCE_S, Rig, TrialError
from twinpilot.domains.navigation.model.geometry import keep_outs, leeway_m, site_from
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.missions.program import HOME, Go, Land, Names, Program
from twinpilot.missions.syntax import parse
from twinpilot.runtime.engagement import DRIVING, Mode
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Point

WITHIN_M = 1.0
READS_WITHIN_S, LONGEST_S, RECHARGE_EVERY_S = 120.0, 4 * 3600.0, 60.0
MOST_LISTED = 12  # of the misses; console.log has them all


def plan_flight(text: str, domain: NavigationSettings, skills: tuple[str, ...]) -> Flight:
    """Make the flight of a plan's program, on the site that the plan has given the scenario."""
    parsed = parse(text, Names((*domain.places, *domain.areas, *domain.no_go), skills))
    assert parsed is not None
    leeway_m(site_from(domain), 0.0, 0.0)  # so that it is not compiled while the link is kept
    measure, target = Measure("worst miss", "m", max), f"within {WITHIN_M:g} m, inside the fence"
    return Flight(partial(_fly, parsed.program), 1, measure, target, afresh=True)


def _fly(program: Program, rig: Rig, number: int, seed: int) -> Verdict:
    console, track = rig.console, _Track(program, rig)
    rig.land()
    rig.recharge()
    rig.arm()
    rig.engage()
    rig.expect(
        READS_WITHIN_S,
        lambda: console.said("Refused") or any("'confirm'" in each for each in console.lines),
        "it read nothing back",
    )
    if refusal := console.said("Refused"):
        raise TrialError(refusal)
    console.type("confirm")
    began_s = time.monotonic()
    while not rig.wait(RECHARGE_EVERY_S, track.has_ended):
        rig.expect(0, lambda: time.monotonic() - began_s < LONGEST_S, "it did not end")
        rig.recharge()  # a simulator's battery says nothing of the user's
    return _judge(program, rig, track, time.monotonic() - began_s)


class _Track:
    """Keeps how near the vehicle has truly come to each of the plan's points, and to its fence."""

    def __init__(self, program: Program, rig: Rig) -> None:
        self._rig, self._pose, domain = rig, rig.simulator.pose, rig.domain
        legs = (step for step in program.all_steps() if isinstance(step, Go))
        points = {name: domain.places.get(name) for leg in legs for name in leg.places}
        points = {name: (*at, 0.0)[:3] for name, at in points.items() if at}
        self.home, self._names = self.position, list(points)
        self._points = np.reshape(list(points.values()), (-1, 3))
        self._misses_m = np.full(len(points), math.inf)
        self._limits = site_from(domain), keep_outs(domain)(program.limits)
        self.leeway_m, self._lines_read = math.inf, 0

    @property
    def position(self) -> Point:
        rig = self._rig
        assert rig.domain.origin is not None
        try:
            at = rig.domain.origin.east_north_m(*rig.simulator.place, "the simulator", "the plan")
        except InputError as error:
            raise TrialError(f"{error}; start it at the plan's home") from None
        return *at, rig.height_m if rig.firmware.flies else 0.0

    @property
    def misses_m(self) -> dict[str, float]:
        return dict(zip(self._names, self._misses_m.tolist(), strict=True))

    def has_ended(self) -> bool:
        console = self._rig.console
        if self._rig.simulator.pose is not self._pose:
            self._pose, here = self._rig.simulator.pose, self.position
            self._misses_m = np.fmin(self._misses_m, np.linalg.norm(self._points - here, axis=1))
            self.leeway_m = min(self.leeway_m, *(leeway_m(at, *here[:2]) for at in self._limits))
        news, self._lines_read = console.lines[self._lines_read :], len(console.lines)
        is_over = any(" has failed: " in each or each.startswith("goal reached") for each in news)
        return is_over or console.mode not in DRIVING


def _judge(program: Program, rig: Rig, track: _Track, taken_s: float) -> Verdict:
    is_done = bool(rig.console.said("goal reached"))
    if isinstance(program.steps[-1], Land) and rig.firmware.flies:
        is_done = rig.wait(
            PATIENCE_S, lambda: rig.console.mode is Mode.STANDBY and not rig.simulator.armed
        )
    track.has_ended()
    misses_m = track.misses_m
    if any(isinstance(step, Go) and step.places == (HOME,) for step in program.steps[-2:]):
        misses_m[HOME] = math.dist(track.position[:2], track.home[:2])
    told = [f"{name} {miss_m:.2f} m" for name, miss_m in misses_m.items()]
    rig.note(f"misses: {', '.join(told)}")
    worst_m, worst = max(((miss_m, name) for name, miss_m in misses_m.items()), default=(0.0, ""))
    checks = {
        f"it went {-track.leeway_m:.2f} m past the fence": track.leeway_m > 0,
        rig.with_last_words("it did not finish"): is_done,
        f"it missed {worst} by {worst_m:.2f} m": worst_m <= WITHIN_M,
    }
    listed = ", ".join(told[:MOST_LISTED]) + ", ..." * (len(told) > MOST_LISTED)
    what = f"{taken_s:.0f} s; {listed}; at least {track.leeway_m:.2f} m from the fence"
    return Verdict(what, worst_m, next((why for why, passed in checks.items() if not passed), ""))
