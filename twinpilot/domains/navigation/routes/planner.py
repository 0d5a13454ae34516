"""Proposes routes over the map, cheapest first, until one can really be driven."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from twinpilot.domains.navigation.goals import FAR_AIM_M
from twinpilot.domains.navigation.model.body import body_from, rules_from
from twinpilot.domains.navigation.model.geometry import keep_outs, site_from
from twinpilot.domains.navigation.model.shortest_paths import Passage, passage_of
from twinpilot.domains.navigation.perception.movers import MOVERS
from twinpilot.domains.navigation.routes.costmap import (
    Costmap,
    Toll,
    middle_of,
    turning_back,
)
from twinpilot.domains.navigation.routes.guide import Guide
from twinpilot.domains.navigation.routes.known_map import KnownMap
from twinpilot.domains.navigation.routes.legs import LegSurvey
from twinpilot.domains.navigation.routes.occupancy import LayeredMap, OccupancyMap
from twinpilot.domains.navigation.routes.overlay import Overlay
from twinpilot.domains.navigation.routes.rehearsal import Outcome, Rehearsal
from twinpilot.domains.navigation.routes.search import Choice, RouteSearch
from twinpilot.domains.navigation.routes.ways import Effort
from twinpilot.domains.navigation.safety.heights import room_m
from twinpilot.domains.navigation.sensors import POSE, VERTICAL
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.planners.protocols import IsStale, StaleRequestError
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.messages import GivenMap
from twinpilot.runtime.types import (
    NO_EPISODE,
    POSE_JUMPED,
    FloatArray,
    GoalFate,
    Instruction,
    Plan,
    Point,
    Readings,
    Request,
    State,
    Step,
    Trigger,
)

DETOUR = Toll(0.0, 0.0, 0.6, 15.0)
TOLL_TO_LOOK_BACK = 2.5
ESCAPE_M, ESCAPE_REACH_M = 1.2, 0.4
ESCAPE_BEARINGS = (math.pi, 0.0, 2.1, -2.1, 1.05, -1.05)
TRAIL_EVERY = 5
MAPPED_AFTER_S = 6.0  # a bystander that has stood for so long is mapped
SMEARED_FROM_M = 0.2  # of drift, which can shut a door that was sensed at two times


class _Tried(NamedTuple):
    steps: tuple[Step, ...]
    outcome: Outcome


class RoutePlanner:
    """Maps the site from the states that it is shown, and plans routes that pass a rehearsal."""

    def __init__(
        self,
        domain: Domain,
        settings: NavigationSettings,
        known: KnownMap,
        side_m: float,
        rehearsal: Rehearsal,
        horizon: int,
        budget: int,
    ) -> None:
        self._domain, self._settings, self._known, self._side_m = domain, settings, known, side_m
        self._limits = site_from(settings), keep_outs(settings)
        self._rehearsal, self._horizon, self._budget = rehearsal, horizon, budget
        self._body = body_from(settings)
        self._rules = rules_from(settings, self._body)
        self._passage = passage_of(self._body, settings.margin)
        self._begin(NO_EPISODE)

    def _begin(self, episode: int) -> None:
        self._episode, self._memory = episode, self._rehearsal.new_memory()
        self._begin_map()

    def _begin_map(self) -> None:
        self._stamp_ns = self._shown_ns = -1
        self._forget_sensed(())
        self._goal: Point = ()
        self._forgot_for: Point = ()

    def _forget_sensed(self, goal: Point) -> None:
        self._site_map, self._guide = self._new_site_map(), Guide()
        self._first_goal = goal  # of those that this map was made on the way to

    def _new_site_map(self) -> LayeredMap:
        site_map = LayeredMap(self._settings, self._side_m)
        site_map.keep_levels(self._settings.cruise_height)
        return site_map

    def take_map(self, given: GivenMap) -> None:
        self._known.take(given)
        self._guide.drop_way()

    def observe(self, state: State) -> None:
        """Add a state to the map. States come in order, so an older stamp means a new clock."""
        if state.stamp_ns < self._shown_ns:
            self._stamp_ns = -1
            self._memory.forget()
        self._take(state)
        self._shown_ns = state.stamp_ns

    def _take(self, state: State) -> None:
        if state.episode != self._episode:
            self._begin(state.episode)
        elif state.fault == POSE_JUMPED:
            self._memory.forget()
            self._begin_map()
        usable = not (state.fault or self._domain.sensors.fault(state.readings))
        if usable and state.stamp_ns > self._stamp_ns:
            self._stamp_ns = state.stamp_ns
            readings = self._memory.recall(state.readings, state.stamp_ns * 1e-9)
            self._site_map.observe(self._for_map(readings))

    def _for_map(self, readings: Readings) -> Readings:
        return {**readings, MOVERS: self._memory.passers_by(MAPPED_AFTER_S)}

    def plan(self, request: Request, is_stale: IsStale) -> Plan:
        if not request.goal:
            return Plan(request.episode, request.stamp_ns, (), False, False, False)
        self._take(State(request.episode, request.stamp_ns, request.readings))
        choice = self._choose(request)
        if isinstance(choice, GoalFate):
            # What shuts the way on a known map may be glass, from which the gate keeps nobody.
            safe = not len(self._known.walls(request.readings).edges)
            return Plan(
                request.episode, request.stamp_ns, (), safe, False, False, hopeless=choice.value
            )
        return self._answer(request, self._try_routes(request, choice, is_stale))

    def survey(self, instruction: Instruction) -> LegSurvey:
        """Return what is known of the site, to verify a mission's legs against."""
        if instruction.episode != self._episode:
            self._begin(instruction.episode)
        # A door that was shut when it was mapped may be open by now, so the newest scan counts.
        present, readings = self._new_site_map(), instruction.readings
        present.observe(self._for_map(self._memory.cleaned(readings, self._stamp_ns * 1e-9)))
        maps = (self._site_map, present) if self._stamp_ns >= 0 else (present,)  # not an empty one
        level_m = readings[POSE][2] if self._settings.body == "uav" else 0.0
        overlay = self._overlay(readings, present.obstacles(level_m))
        return LegSurvey(self._settings, maps, overlay, self._rehearsal, instruction)

    def sketch(self, middle: Point, side_m: float) -> RouteSketch:
        return RouteSketch(self._settings, middle, side_m)

    def _overlay(self, readings: Readings, sensed: FloatArray) -> Overlay:
        return Overlay(self._known, *self._limits, readings, sensed)

    def _choose(self, request: Request) -> Choice | GoalFate:
        goal, is_smeared = request.goal, self._site_map.drift_m(request.readings) > SMEARED_FROM_M
        if goal != self._goal:
            self._goal, self._guide, self._first_goal = goal, Guide(), self._first_goal or goal
            if is_smeared:
                self._forget_sensed(goal)
        choice = self._search(request, effort := Effort())
        may_be_outdated = self._first_goal != goal or is_smeared
        if isinstance(choice, GoalFate) and may_be_outdated and self._forgot_for != goal:
            # A door that was shut on the way to an earlier goal, or by drift, may be open by now.
            self._forget_sensed(goal)
            self._forgot_for, choice = goal, self._search(request, effort)
        return choice

    def _search(self, request: Request, effort: Effort) -> Choice | GoalFate:
        assert self._domain.goals is not None
        readings = request.readings
        known = request.situation._replace(readings=self._memory.with_views(readings))
        aim = self._domain.goals.aim(known, ())
        levels = self._site_map.keep_levels(aim[2] if len(aim) > 2 else 0.0)
        cleaned = self._memory.cleaned(readings, request.stamp_ns * 1e-9)
        self._site_map.catch_up(request.stamp_ns, self._for_map(cleaned))
        present_m = min(levels, key=lambda level_m: abs(level_m - readings[POSE][2]))
        return RouteSearch(
            request,
            start=middle_of(self._body, readings),
            toll=self._turning_back(readings),
            tolerance_m=self._settings.goal_tolerance,
            passage=self._passage_now,
            levels=[
                levels[0],
                *(top for top in levels[1:] if self._may_use(request, top, present_m)),
            ],
            present_m=present_m,
            sensed=self._site_map,
            overlay=self._overlay(readings, self._site_map.obstacles(present_m)),
            guide=self._guide,
            effort=effort,
        ).choice()

    def _turning_back(self, readings: Readings) -> Toll:
        """Charge a drone that has to turn to look, or each glimpse would change its mind."""
        toll = turning_back(self._body, readings)
        if self._settings.sees_only_ahead:
            return toll._replace(extra=toll.extra + TOLL_TO_LOOK_BACK)
        return toll

    @property
    def _among_movers(self) -> bool:
        return len(self._memory.movers) > 0

    @property
    def _passage_now(self) -> Passage:
        """Among movers the aim is far off, or it would pull the body back from every swerve."""
        if not self._among_movers:
            return self._passage
        return self._passage._replace(farthest_aim_m=max(self._passage.farthest_aim_m, FAR_AIM_M))

    def _may_use(self, request: Request, top_m: float, present_m: float) -> bool:
        room = room_m(self._body, self._rules, request.readings[VERTICAL][1])
        is_in_reach = top_m == present_m or request.readings[POSE][2] + room >= top_m
        return bool(is_in_reach and top_m <= request.mission.max_height_m)

    def _try_routes(self, request: Request, choice: Choice, is_stale: IsStale) -> list[_Tried]:
        tried: list[_Tried] = []
        obstacles, ticks_left = choice.solid, self._budget
        for steps in self._candidates(request, choice, tried):
            if is_stale():
                raise StaleRequestError
            outcome = self._rehearsal.drive(request, steps, obstacles, self._memory, self._horizon)
            tried.append(_Tried(steps, outcome))
            ticks_left -= len(outcome.trail)
            if (outcome.safe and not outcome.stuck) or ticks_left < self._horizon:
                break
        return tried

    def _candidates(
        self, request: Request, choice: Choice, tried: list[_Tried]
    ) -> Iterator[tuple[Step, ...]]:
        """Yield the cheapest route, then one round where that failed, then ways to back off."""
        yield choice.route.steps
        # A change of mind costs it a turn each way, and only a stand-in has failed the rehearsal.
        if self._settings.sees_only_ahead and request.trigger is not Trigger.NO_PROGRESS:
            return
        (x, y), yaw = middle_of(self._body, request.readings), request.readings[POSE][3]
        steps, failed = tried[0]
        if failed.ends_by_a_mover:  # they will have gone before a way round them is taken
            return
        trouble = steps[min(failed.spent, len(steps) - 1)]
        shunned = DETOUR._replace(x=trouble[0], y=trouble[1])
        tolls = [self._turning_back(request.readings), shunned]
        if detour := choice.route_from((x, y), tolls):
            yield detour.steps
        # Among people a rehearsal is often held up for a second, and backing off would not help.
        for bearing in (
            ()
            if self._among_movers and request.trigger is not Trigger.NO_PROGRESS
            else ESCAPE_BEARINGS
        ):
            place = x + ESCAPE_M * math.cos(yaw + bearing), y + ESCAPE_M * math.sin(yaw + bearing)
            if choice.costmap.clearance_m(place) > self._passage.needed_m and (
                onward := choice.route_from(place, [])
            ):
                yield ((*place, choice.target[2], ESCAPE_REACH_M), *onward.steps)

    def _answer(self, request: Request, tried: list[_Tried]) -> Plan:
        """Make a plan of the best route that was tried.

        A route is complete if it is driven to the horizon, or at least past its first aim.
        """
        best = tried[-1]
        if best.outcome.stuck or not best.outcome.safe:
            best = max(tried, key=lambda each: (each.outcome.safe, _covered_m(each.outcome)))
        outcome = best.outcome
        feasible = not outcome.stuck or _covered_m(outcome) > self._passage.nearest_aim_m
        return Plan(
            request.episode,
            request.stamp_ns,
            best.steps,
            safe=outcome.safe,
            feasible=feasible,
            complete=feasible,
            rollouts=sum(len(each.outcome.trail) for each in tried),
            discarded=tuple(_trace(each.outcome) for each in tried if each is not best),
        )


def _covered_m(outcome: Outcome) -> float:
    return math.dist(outcome.trail[0, :3], outcome.trail[-1, :3])


def _trace(outcome: Outcome) -> Step:
    return tuple(outcome.trail[::TRAIL_EVERY, :2].round(3).ravel().tolist())


class RouteSketch:
    """Gives the planner's first choice of route, with no rehearsal, to lead a training episode.

    It keeps to one height, and has no fence, zone or given map: those belong to the real site.
    """

    def __init__(self, settings: NavigationSettings, middle: Point, side_m: float) -> None:
        self._body, self._tolerance_m = body_from(settings), settings.goal_tolerance
        self._passage = passage_of(self._body, settings.margin)
        self._map = OccupancyMap(settings, side_m, fixed_at=middle)

    def observe(self, readings: Readings) -> None:
        self._map.observe(readings)

    def subgoals(self, readings: Readings, goal: Point) -> tuple[Step, ...]:
        start, tolls = middle_of(self._body, readings), [turning_back(self._body, readings)]
        ends = np.array([start, goal[:2]])
        costmap = Costmap(self._map.obstacles(), ends, self._map.bounds, self._passage)
        route = costmap.route(start, (*goal, 0.0)[:3], self._tolerance_m, tolls)
        return route.steps if route else ()
