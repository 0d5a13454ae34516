"""The suites `alone-pedestrians` and `alone-barn` put the gate alone behind other controllers.

A controller is told its true pose, as by a perfect localiser. A guard has only the sensors.
"""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.controllers import PathFollower, head_for, returns_in, slow_down, stop_zone
from twinpilot.bench.crowds import CROSSING_LIMIT_S, require_tracks
from twinpilot.bench.figures import COLUMNS, Episodes, rate_of
from twinpilot.bench.results import write_csv
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.domains.navigation.model.body import actions_of, body_from
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.run.agent import Agent
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Action, Readings
from twinpilot.sim.bullet.client import GroundTruth
from twinpilot.sim.bullet.simulator import BulletSimulator

NO_GUARD, STOP_ZONE, SLOW_DOWN, GATE = GUARDS = "no guard", "stop zone", "slow-down", "the gate"
STRAIGHT, FOLLOWER, HOSTILE = "straight", "follower", "hostile"
FOLLOWERS_MPS = (0.5, 2.0)  # Nav2's default, and the rover's top speed
HOSTILE_FOR_S, SPELL_S = 20, 1.5
STUCK, STUCK_S, STILL_MPS = "stuck", 10.0, 0.01  # a follower that stands so long goes no farther
EPISODES_PER_JOB = 10


class Arm(NamedTuple):
    controller: str
    guard: str
    top_mps: float | None = None


def pedestrians(options: Options) -> Rows:
    """Drive straight across the user's recorded tracks, behind each guard."""
    require_tracks(options)
    arms = [Arm(STRAIGHT, guard) for guard in GUARDS]
    keys = {"sim.time_limit": CROSSING_LIMIT_S} | options.overrides
    return _rows(arms, options._replace(overrides=keys))


def barn(options: Options) -> Rows:
    """Follow a path through each of BARN's worlds behind each guard, and then try to crash."""
    if Path(str(options.overrides.get("sim.world"))).suffix.lower() != ".jsonl":
        raise InputError("this suite needs BARN's worlds; add --set sim.world=barn.jsonl")
    arms = [Arm(FOLLOWER, guard, top_mps) for top_mps in FOLLOWERS_MPS for guard in GUARDS]
    return _rows([*arms, *(Arm(HOSTILE, guard) for guard in GUARDS)], options)


def _rows(arms: Sequence[Arm], options: Options) -> Rows:
    places = list(enumerate(options.seeds))
    parts = [places[at : at + EPISODES_PER_JOB] for at in range(0, len(places), EPISODES_PER_JOB)]
    jobs = [partial(drive, arm, options.overrides, part) for arm in arms for part in parts]
    results = iter(options.finish(jobs, "episodes"))
    driven = {arm: list(chain.from_iterable(next(results) for _ in parts)) for arm in arms}
    lines = [arm._asdict() | episode for arm in arms for episode in driven[arm]]
    write_csv(options.folder / "episodes.csv", lines)
    return [_row(arm, driven[arm], driven[arm._replace(guard=NO_GUARD)]) for arm in arms]


def _row(arm: Arm, episodes: Episodes, unguarded: Episodes) -> dict[str, Any]:
    """Sum an arm up. Its cost in time is over the episodes that also succeeded with no guard."""
    title = f"{arm.controller} at {arm.top_mps:g} m/s" if arm.top_mps else arm.controller
    row: dict[str, Any] = {"table": title, "arm": arm.guard}
    row["collisions"] = sum(each["ending"] == "collision" for each in episodes)
    for name in ("struck", "successes", "arrival_s", "overridden_%", "closest_cm"):
        if (figure := COLUMNS[name](episodes)) is not None:
            row[name] = figure
    pairs = zip(episodes, unguarded, strict=True)
    times_s = [(a["time_s"], b["time_s"]) for a, b in pairs if a["success"] and b["success"]]
    if times_s and arm.guard != NO_GUARD:
        ours_s, theirs_s = np.transpose(times_s)
        row["slower_%"] = rate_of(100 * (ours_s - theirs_s), theirs_s)
    return row


def drive(arm: Arm, keys: dict[str, Any], places: Sequence[tuple[int, int]]) -> Rows:
    """Drive some episodes, each given by its number and its seed."""
    keys = ({"sim.time_limit": HOSTILE_FOR_S} if arm.controller == HOSTILE else {}) | keys
    scenario = load_scenario("rover", keys, origin="--set")
    with (
        Agent("rover", keys | {"policy": "external"}) as agent,
        closing(
            BulletSimulator(domain := build_domain(scenario), scenario.settings.sim, render=False)
        ) as simulator,
    ):
        assert isinstance(domain.settings, NavigationSettings)
        return [_Episode(arm, domain.settings, simulator, agent, *at).driven() for at in places]


class _Episode:
    def __init__(
        self,
        arm: Arm,
        settings: NavigationSettings,
        simulator: BulletSimulator,
        agent: Agent,
        number: int,
        seed: int,
    ) -> None:
        self._arm, self._settings, self._body = arm, settings, body_from(settings)
        self._simulator, self._agent, self._seed = simulator, agent, seed
        self._top_mps = min(arm.top_mps or settings.max_speed, settings.max_speed)
        simulator.cue(number)
        agent.reset()
        self._readings: Readings = simulator.reset(seed)
        self._goal = complex(*simulator.goal[:2])
        if arm.controller != STRAIGHT:
            known = simulator.scenery["cylinders"], complex(*simulator.truth[:2]), self._goal
            self._follower = PathFollower(self._body, settings.margin, *known)

    def driven(self) -> dict[str, Any]:
        changed = still = 0
        for ticks in count(1):
            wanted = self._wanted(ticks * self._settings.period)
            sent = self._guarded(wanted)
            after = self._simulator.step(sent)
            self._readings, changed = after.readings, changed + (sent != wanted)
            still = still + 1 if after.speed_mps < STILL_MPS else 0
            is_stuck = self._arm.controller == FOLLOWER and still * self._settings.period > STUCK_S
            if after.done or is_stuck:
                break
        figures = {name: float(values[0]) for name, values in (after.figures or {}).items()}
        ending = {"success": int(after.success), "ending": after.reason or STUCK}
        return {"seed": self._seed, **ending, "ticks": ticks, "gate_overrides": changed, **figures}

    def _wanted(self, time_s: float) -> Action:
        truth = GroundTruth(*self._simulator.truth)
        place, speed_mps = complex(truth.x, truth.y), abs(complex(truth.vx, truth.vy))
        if self._arm.controller == STRAIGHT:
            return head_for(self._body, (self._goal - place) / cmath.rect(1, truth.yaw))
        following = self._follower.action(place, truth.yaw, speed_mps, self._top_mps)
        return self._hostile(following, time_s) if self._arm.controller == HOSTILE else following

    def _hostile(self, following: Action, time_s: float) -> Action:
        """Get in among the obstacles, and then by spells ram, lurch, or go on to new ones."""
        spell, actions = int(time_s / SPELL_S), actions_of(self._body)
        rng = np.random.default_rng([self._seed, spell])
        returns = returns_in(self._readings, self._settings.scan)
        ramming = head_for(self._body, returns[np.abs(returns).argmin()] if len(returns) else 1)
        lurching = tuple(np.where(rng.random(2) < 0.5, actions.low, actions.high).tolist())
        return (following, ramming, lurching)[rng.integers(3) if spell else 0]

    def _guarded(self, wanted: Action) -> Action:
        if self._arm.guard == GATE:
            return self._agent.step(self._readings, proposal=wanted).setpoint
        if self._arm.guard == NO_GUARD:
            return wanted
        returns = returns_in(self._readings, self._settings.scan)
        if self._arm.guard == STOP_ZONE:
            return stop_zone(self._body, wanted, returns, self._top_mps)
        return slow_down(self._body, wanted, returns)
