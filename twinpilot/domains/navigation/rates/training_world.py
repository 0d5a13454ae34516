"""The training world for thrust and body rates: navigation's scenes, and the quadrotor's model.

Each episode draws its own mass, lags, delay, drag and wind, and the limits that it is told of.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled
from twinpilot.domains.navigation import training_world as scenes
from twinpilot.domains.navigation.features import Features, fill_surroundings
from twinpilot.domains.navigation.model.body import Body, Rules
from twinpilot.domains.navigation.model.geometry import rotated
from twinpilot.domains.navigation.rates.coach import coached
from twinpilot.domains.navigation.rates.control import HOLDS, STILL, UNTIL, predicted
from twinpilot.domains.navigation.rates.envelope import RatesEnvelope
from twinpilot.domains.navigation.rates.features import SIZE, fill_flight, with_slack
from twinpilot.domains.navigation.rates.model import Quad, angles_of, flight_of, velocity_of
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.domains.navigation.training_episode import Episode, nearest_gap_m, sense
from twinpilot.domains.navigation.training_scenes import Worlds
from twinpilot.runtime.standard_readings import BODY_RATES, TILT
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2
from twinpilot.runtime.training_world import Flags
from twinpilot.runtime.types import MEASURED, FloatArray, Situation

# From what to what each is drawn. A lag is that many times the declared one.
DRAWN = {
    "gain": (0.8, 1.25),
    "rate_lag": (0.6, 2.8),
    "thrust_lag": (0.6, 4.0),
    "rate_change": (0.15, 1.3),
    "yaw_rate_change": (0.15, 1.3),
    "drag_per_s": (0.0, 1.0),
    "delay_periods": (0.5, 2.0),
    "push_x_mps2": (-1.0, 1.0),
    "push_y_mps2": (-1.0, 1.0),
}
SLOWER_SHARE, LOWEST_LIMITS = 0.4, (0.15, 0.3)  # of episodes; of the top speed and the braking
# `sent` has the last three commands, oldest first, as the legs of a schedule.
DRONE = np.dtype(
    [(name, np.float64) for name in (*DRAWN, "top_speed", "braking", "thrust")]
    + [("tilt", np.float64, (2,)), ("rates", np.float64, (3,))]
    + [("sent", np.float64, (3, UNTIL + 1))],
    align=True,
)
Drone = Any  # one record of that type

LONGER = 2  # episodes have more ticks, since those are short
FALLEN_M = 1.0  # off the height to fly at
GAIN_NOISE = 0.02
# Now and then a drone is knocked about, as it will be when the gate hands it back.
KNOCKED_SHARE, KNOCK_RAD, KNOCK_MPS = 0.01, 0.3, 0.4


@compiled
def _quad_of(quad: Quad, drone: Drone, gain: float) -> Quad:
    return Quad(
        *quad[:4],
        quad.rate_change_per_s * drone.rate_change,
        quad.yaw_rate_change_per_s * drone.yaw_rate_change,
        quad.rate_lag_s * drone.rate_lag,
        quad.thrust_lag_s * drone.thrust_lag,
        drone.drag_per_s,
        quad.acceleration_mps2,
        quad.braking_mps2 * drone.braking,
        quad.period_s,
        gain,
        drone.push_x_mps2,
        drone.push_y_mps2,
    )


@compiled
def _fly(quad: Quad, episode: Episode, drone: Drone, command: FloatArray) -> None:
    """Fly one tick, under the earlier commands until the delay has passed."""
    sent, motion = drone.sent, episode.motion
    for column in range(HOLDS):
        sent[0, column], sent[1, column] = sent[1, column], sent[2, column]
        sent[2, column] = episode.setpoint[column] = command[column]
    for leg in range(3):
        sent[leg, UNTIL] = quad.period_s * min(drone.delay_periods + leg - 1, 1.0)
    flight = flight_of(motion[:4], drone.tilt, motion[4:], drone.rates, drone.thrust)
    flight = predicted(_quad_of(quad, drone, drone.gain), flight, sent)
    drone.tilt[0], drone.tilt[1], yaw = angles_of(flight)
    drone.rates[0], drone.rates[1], drone.rates[2], drone.thrust = flight[10:]
    for i, value in enumerate((*flight[:3], yaw, *velocity_of(flight))):
        motion[i] = value


@compiled
def _step_all(
    quad: Quad,
    body: Body,
    rules: Rules,
    worlds: Worlds,
    state: tuple[NDArray[Any], NDArray[Any], FloatArray, FloatArray],
    commands: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Step every episode, and return the reward terms of each."""
    episodes, drones, views, points = state
    all_terms = np.zeros((len(episodes), scenes.TERM_COUNT))
    for i in range(len(episodes)):
        episode, drone, terms = episodes[i], drones[i], all_terms[i]
        before_m = scenes.way_left_m(worlds, episode)
        _fly(quad, episode, drone, commands[i])
        episode.steps += 1
        sense(body, rules, worlds, episode, views[i], points[i], rng)
        gained_m = before_m - scenes.way_left_m(worlds, episode)
        terms[scenes.PROGRESS] = gained_m / (body.max_speed_mps * quad.period_s)
        if not abs(terms[scenes.PROGRESS]) < scenes.MOST_PROGRESS:
            terms[scenes.PROGRESS] = 0.0
        terms[scenes.GOAL] = scenes.arrives(worlds, episode, rng)
        for axis in range(HOLDS):
            terms[scenes.JERK] += abs(drone.sent[2, axis] - drone.sent[1, axis]) / quad.max_rate
        gap_m = nearest_gap_m(body, episode, points[i, : episode.points])
        terms[scenes.CLOSENESS] = scenes.closeness(rules, gap_m)
        scenes.note_flying(body, episode.motion, episode.level_m, episode.motion[4:], terms)
        has_fallen = abs(episode.motion[2] - episode.level_m) > FALLEN_M
        if has_fallen or scenes.has_crashed(body, worlds, episode, gap_m < 0):
            terms[:], terms[scenes.CRASH] = 0.0, 1.0
    return all_terms


@compiled
def _fill_all(
    quad: Quad,
    body: Body,
    rules: Rules,
    state: tuple[NDArray[Any], NDArray[Any], FloatArray, FloatArray],
    which: Flags,
    rng: np.random.Generator,
    out: Features,
) -> None:
    (episodes, drones, views, points), unsurveyed = state, np.empty((0, 2))
    radius_m = body.radius_m + rules.margin_m
    for i in np.flatnonzero(which):
        episode, drone, row = episodes[i], drones[i], out[i]
        (x, y, z, yaw), velocity, near = episode.pose, episode.velocity, points[i, : episode.points]
        away = rotated(episode.aim[0] - x, episode.aim[1] - y, math.cos(yaw), -math.sin(yaw))
        aim = (*away, episode.level_m - z)
        fill_surroundings(body, rules, views[i], near, unsurveyed, aim, velocity, STILL, row)
        measured = _quad_of(quad, drone, rng.normal(drone.gain, GAIN_NOISE))
        now = flight_of(episode.pose, drone.tilt, velocity, drone.rates, drone.thrust)
        last = drone.sent[2:].copy()
        last[0, UNTIL] = drone.delay_periods * quad.period_s
        top_mps = body.max_speed_mps * drone.top_speed
        fill_flight(measured, predicted(measured, now, last), near, radius_m, top_mps, row)


class RatesTrainingWorld(scenes.NavigationTrainingWorld):
    """Flies many quadrotors at once, among what stands still. A gate is left to the trainer."""

    envelope: RatesEnvelope  # type: ignore[assignment]
    crowded_share = 0.0

    def __init__(
        self,
        envelope: RatesEnvelope,
        scan: ScanSettings,
        episodes: int,
        seed: int,
        starts: Sequence[Situation] = (),
    ) -> None:
        self.envelope, self._quad = envelope, envelope.quad
        self.tick_s, self._drones = envelope.quad.period_s, np.zeros(episodes, DRONE)
        untracked = envelope.rules._replace(obstacle_speed_mps=0.0)
        super().__init__(envelope.body, untracked, scan, episodes, seed, starts)
        self._features = np.zeros((episodes, SIZE), np.float32)

    def restart(self, which: Flags) -> None:
        super().restart(which)
        rng, drones = self._rng, np.zeros(which.sum(), DRONE)
        for name, span in DRAWN.items():
            drones[name] = rng.uniform(*span, len(drones))
        for name, lowest in zip(("top_speed", "braking"), LOWEST_LIMITS, strict=True):
            is_lower = rng.random(len(drones)) < SLOWER_SHARE
            drones[name] = np.where(is_lower, rng.uniform(lowest, 1.0, len(drones)), 1.0)
        drones["thrust"] = GRAVITY_MPS2 / drones["gain"]
        drones["sent"][:, :, 0] = drones["thrust"][:, None]
        self._drones[which], self._episodes["setpoint"][which] = (
            drones,
            drones["sent"][:, 2, :HOLDS],
        )
        self._episodes["most_steps"][which] *= LONGER

    def coached(self, features: Features) -> tuple[Flags, FloatArray]:
        return np.ones(len(features), np.bool_), coached(self._quad, features)

    def features(self) -> Features:
        model = self._quad, self._body, with_slack(self._rules)
        _fill_all(*model, self._state, self._stale, self._rng, self._features)
        self._stale[:] = False
        return self._features.copy()

    def situation(self, index: int) -> Situation:
        situation, drone = super().situation(index), self._drones[index]
        declared = drone["delay_periods"] * self.tick_s, self._quad.braking_mps2
        learnt = (drone[name] for name in ("gain", "push_x_mps2", "push_y_mps2", "thrust"))
        own = {TILT: drone["tilt"], BODY_RATES: drone["rates"]}
        measured = {MEASURED: np.array([*declared, *learnt])}
        return situation._replace(readings={**situation.readings, **own, **measured})

    @property
    def _state(self) -> tuple[NDArray[Any], NDArray[Any], FloatArray, FloatArray]:
        return self._episodes, self._drones, self._views, self._points

    def _advance(self, actions: FloatArray) -> FloatArray:
        self._knock_some()
        model = self._quad, self._body, self._rules, self._worlds
        return _step_all(*model, self._state, np.ascontiguousarray(actions, np.float64), self._rng)

    def _draw_vehicle(self, episode: Episode) -> None:
        super()._draw_vehicle(episode)
        episode["fov"] = self._scan.fov

    def _knock_some(self) -> None:
        knocked = np.flatnonzero(self._rng.random(len(self._drones)) < KNOCKED_SHARE)
        self._drones["tilt"][knocked] += self._rng.normal(0.0, KNOCK_RAD, (len(knocked), 2))
        self._episodes["motion"][knocked, 4:7] += self._rng.normal(0, KNOCK_MPS, (len(knocked), 3))
