"""Verifies a route by a rollout, which is called its rehearsal.

The real policy and gate drive the motion model, on scans that are cast against the map and against
the movers, which keep their velocities.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.model.body import (
    Motion,
    advance,
    body_from,
    drive_of,
    measured,
    rules_from,
    standing,
)
from twinpilot.domains.navigation.model.geometry import site_from
from twinpilot.domains.navigation.perception.memory import ScanMemory
from twinpilot.domains.navigation.perception.movers import as_tracks, touches
from twinpilot.domains.navigation.perception.ray_casting import poles_at, sensed_among
from twinpilot.domains.navigation.rates.rollout import FlightRollout
from twinpilot.domains.navigation.safety.risk import WALL_RISK
from twinpilot.domains.navigation.sensors import POSE, VELOCITY
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.domain import Domain, Timing
from twinpilot.runtime.gate import safest
from twinpilot.runtime.pilot import PilotPolicy
from twinpilot.runtime.types import Action, FloatArray, Request, Situation, Step

IN_THE_WAY_M = 1.0
STUCK_S, STUCK_WITHIN_M = 1.0, 0.15
MAP_NOISE_RISK = 0.005  # the step from the real scan to the map's can give this much


class Outcome(NamedTuple):
    """Says how a rehearsal went.

    `safe` means that the body could always stop, and met no mover. `trail` has a row for each
    tick. It ends at the first contact with a mover.
    """

    safe: bool
    stuck: bool
    spent: int
    trail: FloatArray
    ends_by_a_mover: bool


class Rehearsal:
    """Drives a route in simulation, from the state and memory of the real drive."""

    def __init__(
        self, domain: Domain, settings: NavigationSettings, policy: PilotPolicy, timing: Timing
    ) -> None:
        assert domain.goals is not None
        assert domain.course is not None
        self._domain, self._goals, self._course = domain, domain.goals, domain.course
        self._settings, self._policy, self._timing = settings, policy, timing
        self._lag_ticks = math.floor(timing.delay_s / domain.period_s)
        self._body, self._site = body_from(settings), site_from(settings)
        self._rules, self._scan = rules_from(settings, self._body), settings.scan

    def new_memory(self) -> ScanMemory:
        return ScanMemory(self._body, self._rules, self._site, self._scan)

    def drive(
        self,
        request: Request,
        steps: Sequence[Step],
        obstacles: FloatArray,
        memory: ScanMemory,
        ticks: int,
    ) -> Outcome:
        """Follow `steps` for up to `ticks`. `memory` is the real drive's, up to the request."""
        envelope, period_s, left = self._domain.envelope, self._domain.period_s, steps
        readings, mission = request.readings, request.situation.mission
        movers, memory = memory.movers, memory.for_rollout()
        sent = deque([request.setpoint] * self._lag_ticks, maxlen=self._lag_ticks + 1)
        sent.append(envelope.setpoint(request.situation, request.lead))
        motion = measured(self._body, readings[POSE], readings[VELOCITY], sent[0][-1])
        spots = self._spots(obstacles, motion, ticks)
        flight = FlightRollout(self._settings, readings) if self._settings.by_rates else None
        self._policy.reset(0)
        trail, safe, stuck, tracks = [motion[:4]], True, False, as_tracks(movers, 0.0)
        for tick in range(1, ticks + 1):
            if flight is not None:
                motion, readings = flight.advance(sent[0])
            else:
                turned = motion.yaw - trail[max(len(trail) - len(sent), 0)][3]
                acting = standing(self._body, drive_of(sent[0]), turned)
                motion = advance(self._body, motion, acting, period_s)
            trail.append(motion[:4])
            stamp_s = request.stamp_ns * 1e-9 + tick * period_s
            tracks = as_tracks(movers, tick * period_s)
            simulated = sensed_among(self._body, self._rules, readings, motion, spots, tracks)
            sensed = memory.recall_clean(simulated, stamp_s)
            situation = self._domain.confined(Situation(sensed, sent[-1], request.goal, mission))
            left = left[min(self._course.spent(left, situation, 0.0), len(left) - 1) :]
            if self._goals.reached(situation) or (stuck := _is_stuck(trail, period_s)):
                break
            in_flight = tuple(((i - 1) * period_s, each) for i, each in enumerate(sent))
            timing = self._timing._replace(in_flight=in_flight)
            action, risk = safest(envelope, situation, self._action(situation, left[0]), timing)
            sent.append(envelope.setpoint(situation, action))
            safe &= risk <= WALL_RISK + MAP_NOISE_RISK
            if touches(self._body, motion, tracks, 0.0):
                safe = False
                break
        by_a_mover = touches(self._body, motion, tracks, IN_THE_WAY_M)
        return Outcome(safe, stuck, len(steps) - len(left), np.array(trail), by_a_mover)

    def _action(self, situation: Situation, subgoal: Step) -> Action:
        aim = self._goals.aim(situation, subgoal)
        output = self._policy.evaluate(situation._replace(goal=aim)).values
        manoeuvre = self._goals.manoeuvre(situation, aim, self._timing)
        action = manoeuvre or self._domain.actions.pick(output)
        if not self._domain.actions.contains(action):
            return self._domain.envelope.backup(situation.setpoint)[0]
        action = manoeuvre or self._goals.trimmed(situation, aim, action, self._timing)
        return self._domain.obeying(situation, action)

    def _spots(self, obstacles: FloatArray, motion: Motion, ticks: int) -> FloatArray:
        """Return the obstacles that could come within range, as poles."""
        reach_m = self._rules.reach_m + self._body.max_speed_mps * ticks * self._domain.period_s
        return poles_at(obstacles[np.hypot(*(obstacles - motion[:2]).T) < reach_m])


def _is_stuck(trail: Sequence[tuple[float, ...]], period_s: float) -> bool:
    ticks = math.ceil(STUCK_S / period_s)
    if len(trail) <= ticks:
        return False
    # A turn on the spot counts as getting somewhere, at about the pace of the body's corners.
    places = ((*each[:3], each[3] / 4) for each in trail[-ticks :: max(ticks // 4, 1)])
    x, y, z, yaw = trail[-1]
    return all(math.dist(place, (x, y, z, yaw / 4)) < STUCK_WITHIN_M for place in places)
