"""Navigation's training world: the motion model, with the real memory, features and envelope."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinpilot.domains.compiled import compiled, inlined
from twinpilot.domains.navigation import training_crowds as crowds
from twinpilot.domains.navigation.crowd_features import SIZE, coached, fill_crowd
from twinpilot.domains.navigation.features import Features
from twinpilot.domains.navigation.model.body import (
    MULTIROTOR,
    Body,
    Rules,
    action_of,
    limited,
)
from twinpilot.domains.navigation.model.geometry import NO_SITE, Site, rotated
from twinpilot.domains.navigation.model.shortest_paths import (
    CELL_M,
    Cell,
    Grid,
    Passage,
    downhill,
    may_aim,
    passage_of,
)
from twinpilot.domains.navigation.perception.cleaning import ECHOES, OWN_PARTS
from twinpilot.domains.navigation.perception.memory import (
    MOST_BLIND_POINTS,
    POINTS,
    VIEWS,
    blank_views,
)
from twinpilot.domains.navigation.perception.movers import MOVERS
from twinpilot.domains.navigation.perception.tracking import movers_among
from twinpilot.domains.navigation.perception.views import BINS
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, TILT, VELOCITY, VERTICAL
from twinpilot.domains.navigation.settings import ScanSettings
from twinpilot.domains.navigation.training_episode import (
    EPISODE,
    MOST_BEAMS,
    NEAREST_M,
    Episode,
    gap_to_people_m,
    gated,
    move,
    nearest_gap_m,
    sense,
)
from twinpilot.domains.navigation.training_scenes import (
    GOALS,
    PLAZA_EVERY,
    STEP_S,
    Moment,
    Worlds,
    make_worlds,
    worlds_at,
)
from twinpilot.runtime.training_world import OVERRIDE, Flags, RewardTerm, TrainingStep
from twinpilot.runtime.types import FloatArray, Point, Situation

TERMS = (
    RewardTerm("progress", "each tick at top speed along the way to the goal", 1.0),
    RewardTerm("goal", "each goal that is reached", 0.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -0.5),
    RewardTerm("jerk", "each change of command, as a share of the body's limits", -0.08),
    RewardTerm("closeness", "each tick within a hand's breadth of an obstacle", -0.3),
    RewardTerm("crash", "hitting an obstacle, or being hit", -5.0),
    RewardTerm("crowding", "each tick within half a metre of a person", -1.0),
    RewardTerm("overspeed", "each tick of asking for more than top speed", -0.3),
    RewardTerm("askew", "each tick of flying sideways or backward, by the radian", -0.15),
    RewardTerm("height", "each tick away from the height to fly at, by the metre", -1.5),
)
PROGRESS, GOAL, OVERRIDDEN, JERK, CLOSENESS, CRASH, CROWDING = range(7)
OVERSPEED, ASKEW, HEIGHT = range(7, 10)
TERM_COUNT = len(TERMS)
CLOSE_M = 0.12  # beyond the margin
PERSONAL_M = 0.5


def terms_of(body: Body) -> tuple[RewardTerm, ...]:
    return TERMS if body.kind == MULTIROTOR else TERMS[:OVERSPEED]


@inlined
def closeness(rules: Rules, gap_m: float) -> float:
    return max(1 - gap_m / (rules.margin_m + CLOSE_M), 0.0)


@inlined
def jerk(body: Body, before: FloatArray, asked: FloatArray) -> float:
    level = (abs(asked[0] - before[0]) + abs(asked[1] - before[1])) / body.max_speed_mps
    return float(level + abs(asked[2] - before[2]) + abs(asked[3] - before[3]) / body.max_turn)


@inlined
def note_flying(
    body: Body, motion: FloatArray, level_m: float, asked: FloatArray, terms: FloatArray
) -> None:
    """Write a drone's own reward terms. `motion` is a `Motion`, as an array."""
    terms[OVERSPEED] = max(math.hypot(asked[0], asked[1]) / body.max_speed_mps - 1, 0.0)
    terms[ASKEW] = abs(math.atan2(motion[5], motion[4] + 0.5))
    terms[HEIGHT] = min(abs(motion[2] - level_m), 0.5)


# One tick of all episodes: what each is paid, where it is led, and what it then sees.

# How an episode is led. One that awaits a plan is told the goal meanwhile.
UNLED, BY_FIELD, AWAITING_PLAN, BY_PLAN = range(4)
CHANGE_OF_GOAL, GOAL_WITHIN_M = 0.01, 0.35
MOST_PROGRESS = 10.0  # more is a step off the way's field


@compiled
def _cell_of(field: Grid, x: float, y: float) -> Cell:
    last = len(field) - 2
    return min(max(round(y / CELL_M), 1), last), min(max(round(x / CELL_M), 1), last)


@compiled
def _cost_to_go_m(field: Grid, x: float, y: float) -> float:
    row, column = min(max(y / CELL_M, 0), len(field) - 2), min(max(x / CELL_M, 0), len(field) - 2)
    r, c = int(row), int(column)
    below = field[r, c] + (column - c) * (field[r, c + 1] - field[r, c])
    above = field[r + 1, c] + (column - c) * (field[r + 1, c + 1] - field[r + 1, c])
    return float(below + (row - r) * (above - below))


@compiled
def _lead(
    field: Grid, clearance: Grid, passage: Passage, x: float, y: float
) -> tuple[float, float]:
    start = aim = _cell_of(field, x, y)
    while True:
        after = downhill(field, downhill(field, aim))
        if after == aim or not may_aim(clearance, passage, start, after):
            return aim[1] * CELL_M, aim[0] * CELL_M
        aim = after


@compiled
def _place(worlds: Worlds, episode: Episode, pose: FloatArray) -> tuple[float, float]:
    """Return a pose's x and y from the corner of the scene's grids."""
    return pose[0] - worlds.corners[episode.world, 0], pose[1] - worlds.corners[episode.world, 1]


@compiled
def way_left_m(worlds: Worlds, episode: Episode) -> float:
    """Return the way left to the goal.

    Under a plan it is the way to the subgoal: if that leads into a dead end, the policy is not to
    blame.
    """
    if episode.led == BY_PLAN:
        return math.hypot(episode.aim[0] - episode.motion[0], episode.aim[1] - episode.motion[1])
    x, y = _place(worlds, episode, episode.motion)
    return _cost_to_go_m(worlds.fields[episode.world, episode.goal], x, y)


@compiled
def has_crashed(body: Body, worlds: Worlds, episode: Episode, off_field: bool) -> bool:
    """Say whether the body has hit something.

    Only a crash leads off the field, unless a record or a plan has chosen a tighter way.
    """
    clearance, (x, y) = worlds.clearances[episode.world], _place(worlds, episode, episode.motion)
    if clearance[_cell_of(clearance, x, y)] < body.half_width_m + body.radius_m - CELL_M:
        return True
    return off_field and not episode.recorded and episode.led <= BY_FIELD


@compiled
def arrives(worlds: Worlds, episode: Episode, rng: np.random.Generator) -> bool:
    """Say whether the goal is reached. If so, and now and then on the way, draw another."""
    goal, motion = worlds.goals[episode.world, episode.goal], episode.motion
    is_there = math.hypot(goal[0] - motion[0], goal[1] - motion[1]) < GOAL_WITHIN_M
    if is_there or (not episode.recorded and rng.random() < CHANGE_OF_GOAL):
        episode.goal = (episode.goal + rng.integers(1, GOALS)) % GOALS
    episode.reached += is_there
    return is_there


@compiled
def step_all(
    body: Body,
    rules: Rules,
    site: Site,
    worlds: Worlds,
    episodes: NDArray[Any],
    views: FloatArray,
    points: FloatArray,
    actions: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Step every episode, and return the reward terms of each."""
    all_terms = np.zeros((len(episodes), TERM_COUNT))
    for i in range(len(episodes)):
        episode, action, terms = episodes[i], actions[i], all_terms[i]
        asked = (action[0], action[1], action[2], action[3])
        wanted = limited(body, asked, episode.velocity[0], episode.setpoint[3])
        drive = gated(body, rules, site, episode, views[i], points[i, : episode.points], wanted)
        before_m = way_left_m(worlds, episode)
        move(body, episode, drive)
        people, clearance = episode.people[: episode.crowd], worlds.clearances[episode.world]
        crowds.move_people(people, clearance, episode.changes_per_s, STEP_S, rng)
        episode.steps += 1
        sense(body, rules, worlds, episode, views[i], points[i], rng)

        progress = (before_m - way_left_m(worlds, episode)) / (body.max_speed_mps * STEP_S)
        off_field = not abs(progress) < MOST_PROGRESS
        altered = abs(drive[0] - wanted[0]) + abs(drive[1] - wanted[1]) + abs(drive[3] - wanted[3])
        gap = nearest_gap_m(body, episode, points[i, : episode.points])
        terms[PROGRESS] = 0.0 if off_field else progress
        terms[GOAL] = arrives(worlds, episode, rng)
        terms[OVERRIDDEN] = altered > 1e-6
        terms[JERK] = jerk(body, episode.wanted, action)
        terms[CLOSENESS] = closeness(rules, gap)
        personal_m = gap_to_people_m(body, episode)
        terms[CROWDING] = max(1 - personal_m / PERSONAL_M, 0.0) ** 2
        if body.kind == MULTIROTOR:
            note_flying(body, episode.motion, episode.level_m, action, terms)
        if personal_m <= 0 or has_crashed(body, worlds, episode, off_field):
            terms[:], terms[CRASH] = 0.0, 1.0
        for axis in range(4):
            episode.wanted[axis] = action[axis]
    return all_terms


@compiled
def aim_all(passage: Passage, worlds: Worlds, episodes: NDArray[Any], which: Flags) -> None:
    for i in np.flatnonzero(which):
        episode, world = episodes[i], episodes[i].world
        if episode.led == BY_FIELD:
            x, y = _place(worlds, episode, episode.pose)
            x, y = _lead(
                worlds.fields[world, episode.goal], worlds.clearances[world], passage, x, y
            )
            episode.aim[0] = x + worlds.corners[world, 0]
            episode.aim[1] = y + worlds.corners[world, 1]
        elif episode.led != BY_PLAN:
            episode.aim[0], episode.aim[1] = worlds.goals[world, episode.goal]


@compiled
def fill_all(
    body: Body,
    rules: Rules,
    episodes: NDArray[Any],
    views: FloatArray,
    points: FloatArray,
    which: Flags,
    out: Features,
) -> None:
    unsurveyed = np.empty((0, 2))
    for i in np.flatnonzero(which):
        episode = episodes[i]
        x, y, z, yaw = episode.pose
        ahead_m, left_m = rotated(
            episode.aim[0] - x, episode.aim[1] - y, math.cos(yaw), -math.sin(yaw)
        )
        aim = (ahead_m, left_m, episode.level_m - z if body.kind == MULTIROTOR else 0.0)
        sent, near = episode.setpoint, points[i, : episode.points]
        setpoint = (sent[0], sent[1], sent[2], sent[3])
        sensed, state = (views[i], near, movers_among(episode.tracks, math.inf)), episode.pose
        fill_crowd(body, rules, sensed, unsurveyed, aim, state, episode.velocity, setpoint, out[i])


FEWEST_STEPS, MORE_STEPS = 100, 200
RESTARTED_STEPS = 40  # before long it would be on ground that was never seen
MOST_MOMENTS, MOMENTS_PER_EPISODE = 512, 4  # each takes up to half a megabyte
LED_SHARE, LEVEL_M = 0.75, 1.5


class NavigationTrainingWorld:
    """Steps many episodes at once, in random clutter and crowds, or from recorded `starts`."""

    envelope = None
    tick_s = STEP_S
    crowded_share = 0.6

    def __init__(
        self,
        body: Body,
        rules: Rules,
        scan: ScanSettings,
        episodes: int,
        seed: int,
        starts: Sequence[Situation] = (),
    ) -> None:
        self._rng, self._scan = np.random.default_rng(seed), scan
        self._flies = body.kind == MULTIROTOR
        # The training lidar is the right way up and round.
        self._body, self._real_rules = body._replace(period_s=STEP_S), rules
        self._rules = rules._replace(mount_yaw=0.0, spin=1.0)
        self._passage = passage_of(body, rules.margin_m)
        self._moments: list[Moment] = []
        self._curriculum = crowds.Curriculum()
        if starts:
            most = min(MOMENTS_PER_EPISODE * episodes, MOST_MOMENTS)
            sample = [starts[index] for index in self._rng.permutation(len(starts))[:most]]
            self._worlds, self._moments = worlds_at(sample, body, self._passage, self._rng)
        else:
            self._worlds = make_worlds(episodes, self._passage, self._rng)
        self._episodes = np.zeros(episodes, EPISODE)
        self._views = np.stack([blank_views()] * episodes)
        self._points = np.zeros((episodes, MOST_BEAMS + MOST_BLIND_POINTS, 4))
        self._features = np.zeros((episodes, SIZE), np.float32)
        self._stale = np.ones(episodes, np.bool_)
        self.restart(self._stale)

    def restart(self, which: Flags) -> None:
        for index in np.flatnonzero(which):
            self._episodes[index], self._views[index] = np.zeros((), EPISODE), blank_views()
            episode, memory = self._episodes[index], (self._views[index], self._points[index])
            self._draw_vehicle(episode)
            if self._moments:
                self._draw_moment(episode, *memory)
            else:
                self._draw_start(episode)
            sense(self._body, self._rules, self._worlds, episode, *memory, self._rng)
        aim_all(self._passage, self._worlds, self._episodes, np.ascontiguousarray(which))
        self._stale |= which

    def step(self, actions: FloatArray) -> TrainingStep:
        terms, episodes = self._advance(actions), self._episodes
        self._stale[:] = True
        aim_all(self._passage, self._worlds, episodes, self._stale)
        crashed = terms[:, CRASH] > 0
        ends = crashed | (episodes["steps"] >= episodes["most_steps"])
        for index in np.flatnonzero(ends & (episodes["crowd"] > 0)):
            self._curriculum.note(episodes["drawn"][index], failed=bool(crashed[index]))
        return TrainingStep(
            terms[:, : len(terms_of(self._body))],
            succeeded=(episodes["reached"] > 0) & ~crashed,
            crashed=crashed,
            terminated=crashed,
            truncated=ends & ~crashed,
        )

    def coached(self, features: Features) -> tuple[Flags, FloatArray]:
        return coached(self._body, features)

    def adapt(self) -> None:
        self._curriculum.adapt()

    def features(self) -> Features:
        state = self._episodes, self._views, self._points
        fill_all(self._body, self._rules, *state, self._stale, self._features)
        self._stale[:] = False
        return self._features.copy()

    def situation(self, index: int) -> Situation:
        episode = self._episodes[index]
        readings = {
            POSE: episode["pose"],
            TILT: np.zeros(2),
            VELOCITY: episode["velocity"],
            SCAN: episode["scan"][: episode["beams"]],
            ECHOES: episode["scan"][: episode["beams"]],
            OWN_PARTS: np.zeros(BINS),
            GEOMETRY: self._geometry(episode),
            VERTICAL: np.array([math.inf if self._flies else math.nan] * 2),
            VIEWS: self._views[index],
            POINTS: self._points[index, : episode["points"]],
            MOVERS: movers_among(episode["tracks"], math.inf),
        }
        setpoint = action_of(self._body, tuple(episode["setpoint"].tolist()))
        return Situation(readings, setpoint, self._point(episode, episode["aim"]))

    def square(self, index: int) -> tuple[Point, float]:
        side_m = self._worlds.clearances.shape[1] * CELL_M
        corner = self._worlds.corners[self._episodes["world"][index]]
        return tuple((corner + side_m / 2).tolist()), side_m

    def destination(self, index: int) -> Point:
        episode = self._episodes[index]
        return () if episode["led"] == UNLED else self._point(episode, self._goal(episode))

    def lead(self, index: int, subgoal: Point) -> None:
        episode = self._episodes[index]
        episode["led"] = BY_PLAN if subgoal else AWAITING_PLAN
        episode["aim"] = subgoal[:2] or self._goal(episode)
        self._stale[index] = True

    def _advance(self, actions: FloatArray) -> FloatArray:
        """Move every episode on by one tick, and return the reward terms of each."""
        drives = np.zeros((len(actions), 4))
        drives[:, [0, 3] if actions.shape[1] == 2 else [0, 1, 2, 3]] = actions
        state = self._episodes, self._views, self._points
        return step_all(self._body, self._rules, NO_SITE, self._worlds, *state, drives, self._rng)

    def _goal(self, episode: Episode) -> FloatArray:
        return np.asarray(self._worlds.goals[episode["world"], episode["goal"]])

    def _point(self, episode: Episode, place: FloatArray) -> Point:
        return (*place.tolist(), float(episode["level_m"]))[: 3 if self._flies else 2]

    def _geometry(self, episode: Episode) -> FloatArray:
        """Return the scan's geometry as the scenario's own lidar would, however mounted."""
        real, fov = self._real_rules, float(episode["fov"])
        first = math.remainder(real.spin * (-fov / 2 - real.mount_yaw), math.tau)
        return np.array([first, real.spin * fov / int(episode["beams"]), NEAREST_M, real.reach_m])

    def _draw_vehicle(self, episode: Episode) -> None:
        rng, scan = self._rng, self._scan
        episode["delay_s"] = rng.uniform(0.06, 0.16) if self._flies else rng.uniform(0.02, 0.09)
        episode["noise_m"], episode["agility"] = rng.uniform(0.003, 0.015), rng.uniform(0.9, 1.2)
        episode["fov"] = rng.choice(
            [scan.fov, math.tau, rng.uniform(1.5, 4.5)], p=[0.8, 0.08, 0.12]
        )
        episode["beams"] = min(scan.beams * rng.choice([1, 1, 2]), MOST_BEAMS)
        episode["led"] = BY_FIELD if rng.random() < LED_SHARE else UNLED

    def _draw_start(self, episode: Episode) -> None:
        rng, worlds = self._rng, self._worlds
        drawn = episode["drawn"] = self._curriculum.draw(rng)
        kind, crowded = crowds.kind_of(drawn), rng.random() < self.crowded_share
        world = rng.integers(len(worlds.goals))
        world -= world % PLAZA_EVERY if crowded and not kind.in_clutter else 0
        episode["world"], episode["changes_per_s"] = world, kind.changes_per_s
        goal = episode["goal"] = rng.integers(GOALS)
        roomy = worlds.clearances[world] > self._passage.needed_m + 2 * CELL_M
        cells = np.flatnonzero(roomy & np.isfinite(worlds.fields[world, goal]))
        row, column = divmod(cells[rng.integers(len(cells))], len(roomy))
        x, y, yaw = column * CELL_M, row * CELL_M, rng.uniform(-math.pi, math.pi)
        z = LEVEL_M + rng.uniform(-0.2, 0.2) if self._flies else 0.0
        back_m = self._body.centre_m
        episode["motion"][:4] = x - back_m * math.cos(yaw), y - back_m * math.sin(yaw), z, yaw
        # Episodes differ in length, so that they do not all begin on the same step.
        episode["level_m"], episode["most_steps"] = LEVEL_M, FEWEST_STEPS + world % MORE_STEPS
        if crowded:
            clearance, people = worlds.clearances[world], episode["people"]
            episode["crowd"] = crowds.place_people(kind, clearance, x, y, rng, people)

    def _draw_moment(self, episode: Episode, views: FloatArray, points: FloatArray) -> None:
        world = episode["world"] = self._rng.integers(len(self._moments))
        moment = self._moments[world]
        episode["motion"], episode["level_m"] = moment.motion, moment.level_m
        episode["setpoint"] = episode["wanted"] = moment.setpoint
        episode["fov"], episode["points"] = moment.fov, len(moment.points)
        views[:], points[: len(moment.points)] = moment.views, moment.points
        # A goal that is farther than any subgoal had no plan behind it.
        near = math.dist(moment.goal, moment.motion[:2]) < 1.5 * self._passage.farthest_aim_m
        episode["led"], episode["recorded"] = BY_FIELD if near else UNLED, True
        episode["most_steps"] = RESTARTED_STEPS + self._rng.integers(RESTARTED_STEPS // 2)
