"""Reaching a goal, and following a plan's subgoals on the way to it.

Arriving, taking off, changing height and landing need no learning, so they are done here. A drone's
goal at a height of zero or less is a place to land. A fourth value is a yaw to turn to on arriving,
which a car cannot do, and so leaves out. A goal is given in the site's frame. It is steered for in
the odometry's, in which a plan's steps and the aim are too.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

from twinpilot.domains.navigation.arrival import AT_HEADING, FACING, Arrival, turn_rate, yaw_left
from twinpilot.domains.navigation.features import aim_of
from twinpilot.domains.navigation.looking import Looking
from twinpilot.domains.navigation.manoeuvres import ease_off, straight, toward
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    DIFFERENTIAL,
    MULTIROTOR,
    VERTICAL_MARGIN_M,
    Body,
    Rules,
    clip,
    drive_of,
)
from twinpilot.domains.navigation.model.geometry import Site, depth_m, leeway_m
from twinpilot.domains.navigation.monitors.response import BRAKING, DELAY
from twinpilot.domains.navigation.safety.heights import ABOVE, BELOW, TOUCHDOWN_M, VerticalRoom
from twinpilot.domains.navigation.sensors import POSE, SITE, VELOCITY
from twinpilot.domains.navigation.settings import FARTHEST_M, NavigationSettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.site_frame import goal_in_odometry, in_odometry, site_pose
from twinpilot.runtime.types import MEASURED, Action, Point, Situation, Step

AT_HEIGHT_M = 0.2
OFF_HEIGHT_M = 0.3  # from which a drone that is under way stops to regain its height
LANDED_M = 0.02
TOUCHDOWN_MPS = 0.25
LEAST_CLIMB_MPS = 0.12  # asked for even where there is no room, so that the gate says why not
HOVER_GAIN_PER_S = 1.0
HOVERING_MPS, CREEP_MPS, UNDER_WAY_MPS = 0.5, 0.15, 0.1
GENTLE_BRAKING = 0.6  # of the body's own
REACTION_S = 0.2  # the least that is allowed for
DAMPING = 1.5  # reaction times in which a small error in height or heading is made good
SWINGS_FROM_S, CALM_TURN = 0.3, 0.15  # a reaction time; a yaw rate that is never cut
ROOM_USED = 0.8  # of what the gate would allow, since its readings are noisy
CORRECTED_WITHIN_M = 1.5  # a route that ends so near its goal was made before a correction


class NavigationGoals:
    """Says whether a goal is allowed or reached, and flies the manoeuvres that it needs."""

    def __init__(
        self,
        settings: NavigationSettings,
        body: Body,
        rules: Rules,
        site: Site,
        vertical_room: VerticalRoom,
    ) -> None:
        self._settings, self._body, self._rules, self._site = settings, body, rules, site
        self._vertical_room, self._flies = vertical_room, body.kind == MULTIROTOR
        self._arrival = Arrival(body, rules.margin_m, settings.goal_tolerance)
        self._looking = Looking(body, rules, site.surveyed) if settings.sees_only_ahead else None
        self.needed = settings.needs_goal

    def allows(self, goal: Point) -> bool:
        if len(goal) not in (2, 3, 4) or max(map(abs, goal)) > FARTHEST_M:
            return False
        low_m, high_m = self._settings.height_band
        in_band = not self._flies or low_m <= self.level_m(goal) <= high_m
        x, y, blind = float(goal[0]), float(goal[1]), self._settings.scan.source == "none"
        known = not blind or depth_m(self._site.surveyed, x, y) > 0
        return in_band and known and leeway_m(self._site, x, y) > 0

    def level_m(self, goal: Point) -> float:
        """Return the height at which a drone travels to a goal."""
        return goal[2] if len(goal) > 2 and goal[2] > 0 else self._settings.cruise_height

    def position(self, situation: Situation) -> Point:
        return tuple(site_pose(situation.readings)[:3].tolist())

    def reached(self, situation: Situation) -> bool:
        local = self._local(situation)
        if not self._is_over_goal(local) or abs(yaw_left(local)) > AT_HEADING:
            return False
        z, goal = situation.readings[POSE][2], local.goal
        if self._lands(goal):
            return bool(z < LANDED_M)
        if not self._flies:
            return len(goal) < 4 or self._arrival.is_in_place(local)
        rise_m = (goal[2] if len(goal) > 2 else self.aim(situation, ())[2]) - z
        closing = situation.setpoint[2] * math.copysign(1, rise_m) > LEAST_CLIMB_MPS
        return bool(abs(rise_m) < (AT_HEIGHT_M / 2 if closing else AT_HEIGHT_M))

    def aim(self, situation: Situation, subgoal: Step) -> Point:
        goal = in_odometry(situation.readings, situation.goal)
        place = subgoal[:3] or goal
        if SITE in situation.readings and self._is_outdated_end(subgoal, goal):
            place = (*goal[:2], *subgoal[2:3])
        if not self._flies:
            return place[:2]
        z, level_m = float(situation.readings[POSE][2]), self.level_m(place)
        held = z >= self._rules.lowest_m and math.isnan(self._room_m(situation, level_m))
        return (*place[:2], z if held else level_m)

    def manoeuvre(self, situation: Situation, aim: Point, timing: Timing) -> Action | None:
        situation = self._local(situation)
        if self._flies and self._is_over_goal(situation):
            return self._settle(situation, timing)
        if not self._flies and len(situation.goal) > 3 and self._arrival.is_due(situation):
            return self._arrival.action(situation, self._settling_s(situation, timing))
        if self._flies and (climb := self._change_height(situation, aim[2], timing)):
            return climb
        if not self._flies and (curve := ease_off(self._body, self._rules.margin_m, situation)):
            return curve
        slower = self._slow_down(situation, aim, timing)
        return slower and self.trimmed(situation, aim, slower, timing)

    def trimmed(self, situation: Situation, aim: Point, action: Action, timing: Timing) -> Action:
        """Limit a moving drone's climb to what its scan covers, and damp its turn.

        One that sees only ahead first turns to look, if it has to.
        """
        if not self._flies or math.hypot(*action[:2]) < UNDER_WAY_MPS:
            return action
        if self._looking and (look := self._looking.turn_before(situation.readings, action)):
            return look
        forward, left, up_mps, turn = action
        side = ABOVE if up_mps > 0 else BELOW
        room = self._usable_m(situation, side, aim[2])
        if not self._vertical_room.is_surveyed(situation.readings):
            room = min(room, self._rules.play_m)
        up_mps = clip(up_mps, self._passing_mps(situation, side, room, timing))
        return forward, left, up_mps, self._calmed(situation._replace(goal=aim), turn, timing)

    def _calmed(self, aimed: Situation, turn: float, timing: Timing) -> float:
        """Limit the yaw rate, or a drone that obeys late would swing to and fro past its aim."""
        (ahead_m, left_m, _), reaction_s = aim_of(aimed), self._reaction_s(aimed, timing)
        if reaction_s < SWINGS_FROM_S or turn * left_m <= 0:
            return turn
        calm = abs(math.atan2(left_m, ahead_m)) / (DAMPING * reaction_s)
        return clip(turn, max(calm, CALM_TURN))

    def _local(self, situation: Situation) -> Situation:
        """Put the goal in the odometry's frame, and leave out a heading that is no use to a car."""
        if self._body.kind == ACKERMANN and len(situation.goal) > 3:
            situation = situation._replace(goal=situation.goal[:3])
        return goal_in_odometry(situation)

    def _is_outdated_end(self, subgoal: Step, goal: Point) -> bool:
        """Say whether a subgoal is a route's last, from which a correction has moved the goal."""
        if subgoal[3:] != (0.0,):
            return False
        return self._settings.goal_tolerance < math.dist(subgoal[:2], goal[:2]) < CORRECTED_WITHIN_M

    def _lands(self, goal: Point) -> bool:
        return self._flies and len(goal) > 2 and goal[2] <= 0

    def _is_over_goal(self, situation: Situation) -> bool:
        apart_m = math.dist(situation.goal[:2], situation.readings[POSE][:2])
        return apart_m <= self._settings.goal_tolerance

    def _settle(self, situation: Situation, timing: Timing) -> Action:
        """Hover or land on the goal.

        It steers by where it will be once a command takes effect, or it would swing to and fro.
        """
        (ahead_m, left_m, _), goal = aim_of(situation), situation.goal
        forward, left = situation.readings[VELOCITY][:2].tolist()
        reaction_s = self._reaction_s(situation, timing)
        if self._lands(goal):
            up_mps = -self._landing_mps(situation, timing)
        else:
            up_mps = self._climb_mps(situation, self.level_m(goal), timing)
        return (
            HOVER_GAIN_PER_S * (ahead_m - reaction_s * forward),
            HOVER_GAIN_PER_S * (left_m - reaction_s * left),
            up_mps,
            turn_rate(self._body, yaw_left(situation), self._settling_s(situation, timing)),
        )

    def _settling_s(self, situation: Situation, timing: Timing) -> float:
        return 2 * DAMPING * self._reaction_s(situation, timing)

    def _change_height(self, situation: Situation, level_m: float, timing: Timing) -> Action | None:
        """Climb or descend if there is room, on the spot, since the rangers cover only that."""
        z = float(situation.readings[POSE][2])
        airborne = z >= self._rules.lowest_m
        under_way = math.hypot(*situation.setpoint[:2]) >= UNDER_WAY_MPS
        there = abs(level_m - z) < (OFF_HEIGHT_M if under_way else AT_HEIGHT_M)
        if airborne and (there or not self._room_m(situation, level_m) > AT_HEIGHT_M):
            return None
        hovers = math.hypot(*situation.readings[VELOCITY][:2]) < HOVERING_MPS
        up_mps = self._climb_mps(situation, level_m, timing) if hovers or not airborne else 0.0
        return 0.0, 0.0, up_mps, 0.0

    def _climb_mps(self, situation: Situation, level_m: float, timing: Timing) -> float:
        """Return a rate that ends on the level, and that the gate has no need to break off."""
        rise_m = level_m - float(situation.readings[POSE][2])
        side = ABOVE if rise_m > 0 else BELOW
        passing_mps = self._passing_mps(
            situation, side, self._usable_m(situation, side, level_m), timing
        )
        approach_mps = self._approach_mps(abs(rise_m), self._reaction_s(situation, timing))
        return math.copysign(min(approach_mps, max(passing_mps, LEAST_CLIMB_MPS)), rise_m)

    def _landing_mps(self, situation: Situation, timing: Timing) -> float:
        z = float(situation.readings[POSE][2])
        approach_mps = self._approach_mps(max(z, 0.0), self._reaction_s(situation, timing))
        passing_mps = self._passing_mps(situation, BELOW, z + TOUCHDOWN_M, timing)
        wanted_mps = max(min(z, approach_mps), TOUCHDOWN_MPS)
        return min(wanted_mps, max(passing_mps, LEAST_CLIMB_MPS))

    def _approach_mps(self, way_m: float, reaction_s: float) -> float:
        gentle_mps2 = GENTLE_BRAKING * self._body.climb_mps2
        return min(
            _stoppable_mps(way_m, DAMPING * reaction_s, gentle_mps2), self._body.max_climb_mps
        )

    def _passing_mps(self, situation: Situation, side: int, room: float, timing: Timing) -> float:
        """Return the fastest climb or descent that may stand, and still end within the room."""
        rates = float(situation.readings[VELOCITY][2]), situation.setpoint[2], 0.0
        going_mps = max(rates) if side == ABOVE else -min(rates)
        way_m = ROOM_USED * room - going_mps * self._reaction_s(situation, timing)
        return _stoppable_mps(max(way_m, 0.0), timing.hold_s, self._body.climb_mps2)

    def _usable_m(self, situation: Situation, side: int, level_m: float) -> float:
        """Return the known room on one side, as far as the height band goes."""
        z, rules = float(situation.readings[POSE][2]), self._rules
        band_m = rules.highest_m - VERTICAL_MARGIN_M - z if side == ABOVE else z - rules.lowest_m
        room = self._vertical_room.room_m(situation.readings, side, level_m)
        return 0.0 if math.isnan(room) else min(room, band_m)

    def _room_m(self, situation: Situation, level_m: float) -> float:
        """Return the room toward a level, or NaN if it is unknown."""
        side = ABOVE if level_m > situation.readings[POSE][2] else BELOW
        return self._vertical_room.room_m(situation.readings, side, level_m)

    def _reaction_s(self, situation: Situation, timing: Timing) -> float:
        measured = situation.readings.get(MEASURED)
        delay_s = timing.delay_s if measured is None else float(measured[DELAY])
        return max(delay_s + self._body.response_s, REACTION_S)

    def _slow_down(self, situation: Situation, aim: Point, timing: Timing) -> Action | None:
        """Brake if that is needed to come to rest on the goal, rather than beyond it."""
        if math.dist(aim[:2], situation.goal[:2]) > self._settings.goal_tolerance:
            return None
        aimed, measured = situation._replace(goal=aim), situation.readings.get(MEASURED)
        (ahead_m, left_m, _), velocity = aim_of(aimed), situation.readings[VELOCITY]
        speed_mps, reaction_s = math.hypot(*velocity[:2]), self._reaction_s(situation, timing)
        left_over_m = max(math.hypot(ahead_m, left_m) - reaction_s * speed_mps, 0.05)
        braking_mps2 = self._body.braking_mps2 if measured is None else float(measured[BRAKING])
        most_mps = math.sqrt(2 * GENTLE_BRAKING * braking_mps2 * left_over_m)
        late = reaction_s > REACTION_S
        if late:  # its speed would show too late that the policy has sped it up
            speed_mps = max(speed_mps, math.hypot(*drive_of(situation.setpoint)[:2]))
        on_course = self._flies or abs(math.atan2(left_m, ahead_m)) < FACING
        if self._body.kind == DIFFERENTIAL and self._would_circle(ahead_m, left_m, speed_mps):
            return toward(self._body, aimed, min(most_mps, speed_mps))
        if not (on_course and speed_mps > most_mps):
            return None
        return self._leading(aimed, most_mps) if late else toward(self._body, aimed, most_mps)

    def _would_circle(self, ahead_m: float, left_m: float, speed_mps: float) -> bool:
        """Say whether the tightest turn at that speed goes round the goal without reaching it."""
        radius_m = speed_mps / self._body.max_turn
        inside_m = radius_m - math.hypot(ahead_m, abs(left_m) - radius_m)
        return inside_m > self._settings.goal_tolerance / 2

    def _leading(self, aimed: Situation, speed_mps: float) -> Action:
        """Steer a body that trails its commands.

        It is asked for less, by as much as it is too fast, and a drone leans against its drift to
        the side.
        """
        velocity, (ahead_m, left_m, _) = complex(*aimed.readings[VELOCITY][:2]), aim_of(aimed)
        told_mps = max(speed_mps - max(abs(velocity) - speed_mps, 0.0), CREEP_MPS)
        action = toward(self._body, aimed, told_mps)
        if not self._flies:
            return action
        course = cmath.rect(1, math.atan2(left_m, ahead_m))
        level = course * complex(told_mps, -(velocity / course).imag)
        return level.real, level.imag, *action[2:]


def _stoppable_mps(way_m: float, coasts_s: float, braking_mps2: float) -> float:
    """Return the speed from which a body that coasts so long, then brakes, covers `way_m`."""
    lost_mps = braking_mps2 * coasts_s
    return math.sqrt(lost_mps**2 + 2 * braking_mps2 * way_m) - lost_mps


# A plan is a row of subgoals. Each is x, y, z, and the distance from which it counts as spent.

STEP_SIZE = 4
OFF_ROUTE_M, FAR_AIM_M = 6.0, 15.0
PASSED_WITHIN_M = 2.0
STALLED_MPS, STALLED_TURN = 0.15, 0.4


class NavigationCourse:
    """Says which of a plan's subgoals comes next, and whether the body is still on the route."""

    def __init__(self, body: Body) -> None:
        self._body = body

    def spent(self, steps: Sequence[Step], situation: Situation, age_s: float) -> int:
        x, y = situation.readings[POSE][:2].tolist()
        for index, step in enumerate(steps):
            if len(step) != STEP_SIZE:
                return index
            dx, dy, after = x - step[0], y - step[1], steps[min(index + 1, len(steps) - 1)]
            passed = dx * (after[0] - step[0]) + dy * (after[1] - step[1]) > 0
            if math.hypot(dx, dy) >= max(step[3], PASSED_WITHIN_M if passed else 0.0):
                return index
        return len(steps)

    def action(self, situation: Situation, step: Step) -> Action | None:
        if len(step) != STEP_SIZE or not all(map(math.isfinite, step)):
            return None
        return straight(self._body, situation._replace(goal=step[:3]))

    def holds(self, situation: Situation, steps: Sequence[Step]) -> bool:
        """Say whether the route is near. Obstacles are left to policy, gate and next plan.

        Its end may be aimed at from afar.
        """
        reach_m = FAR_AIM_M if len(steps) == 1 else steps[0][3]
        return math.dist(steps[0][:2], situation.readings[POSE][:2]) <= OFF_ROUTE_M + reach_m

    def stalled(self, situation: Situation) -> bool:
        *linear, turn = situation.readings[VELOCITY].tolist()
        still = math.hypot(*linear) < STALLED_MPS and abs(turn) < STALLED_TURN
        return still and bool(situation.goal)
