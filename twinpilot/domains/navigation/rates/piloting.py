"""Lets what steers by velocities fly a quadrotor, by handing those to the tracking controller."""

from __future__ import annotations

import math

from twinpilot.domains.navigation.goals import NavigationCourse
from twinpilot.domains.navigation.manoeuvres import hostile, straight
from twinpilot.domains.navigation.missions import NavigationMissions
from twinpilot.domains.navigation.model.body import Body, drive_of, limited
from twinpilot.domains.navigation.monitors.response import DELAY
from twinpilot.domains.navigation.rates.control import predicted, schedule_of, track_drive
from twinpilot.domains.navigation.rates.model import Quad, as_measured, flight_in
from twinpilot.runtime.domain import Goals, Timing
from twinpilot.runtime.standard_readings import POSE, VELOCITY
from twinpilot.runtime.types import MEASURED, Action, Mission, Point, Situation, Step

ATTACKS_PER_M = 4.0  # how often the hostile script changes its attack, as it gets about


def by_velocity(situation: Situation) -> Situation:
    """Put the drone's velocity in place of its setpoint, for the parts that expect one there."""
    return situation._replace(setpoint=tuple(situation.readings[VELOCITY].tolist()))


class Tracker:
    """Turns a velocity into thrust and rates, for the moment at which those will take effect."""

    def __init__(self, quad: Quad, body: Body, missions: NavigationMissions) -> None:
        self._quad, self._body, self._missions = quad, body, missions

    def __call__(self, situation: Situation, velocity: Action) -> Action:
        readings, setpoint, _, mission = situation
        if mission is not None:
            velocity = self._missions.obeying(situation, mission, velocity)
        quad, now = as_measured(self._quad, readings), flight_in(readings)
        delay_s = float(readings[MEASURED][DELAY]) if MEASURED in readings else 0.0
        then = predicted(quad, now, schedule_of(setpoint, Timing(delay_s, 0.0)))
        return track_drive(quad, now, then, limited(self._body, drive_of(velocity), 0.0, 0.0))

    def straight(self, situation: Situation) -> Action:
        """Head for the goal at full speed."""
        return self(situation, straight(self._body, situation))

    def hostile(self, situation: Situation) -> Action:
        """Ram the nearest obstacle, flip, cut the thrust or climb, by where the drone is."""
        quad, (x, y, z, yaw) = self._quad, situation.readings[POSE].tolist()
        ram = self(situation._replace(mission=None), hostile(self._body, situation))
        flip = quad.max_thrust_mps2, quad.max_rate, -quad.max_rate, quad.max_yaw_rate
        cut, climb = (0.0, *ram[1:]), (quad.max_thrust_mps2, *ram[1:])
        attacks = ram, flip, ram, cut, ram, climb
        return attacks[math.floor(ATTACKS_PER_M * (x + y + z + yaw)) % len(attacks)]


class RatesGoals:
    """Flies navigation's manoeuvres by the tracking controller."""

    def __init__(self, goals: Goals, tracker: Tracker) -> None:
        self._goals, self._tracker = goals, tracker
        self.needed = goals.needed

    def allows(self, goal: Point) -> bool:
        return self._goals.allows(goal)

    def position(self, situation: Situation) -> Point:
        return self._goals.position(situation)

    def reached(self, situation: Situation) -> bool:
        return self._goals.reached(by_velocity(situation))

    def aim(self, situation: Situation, subgoal: Step) -> Point:
        return self._goals.aim(situation, subgoal)

    def manoeuvre(self, situation: Situation, aim: Point, timing: Timing) -> Action | None:
        velocity = self._goals.manoeuvre(by_velocity(situation), aim, timing)
        return velocity and self._tracker(situation, velocity)

    def trimmed(self, situation: Situation, aim: Point, action: Action, timing: Timing) -> Action:
        return action


class RatesCourse(NavigationCourse):
    """Heads for a plan's subgoal by the tracking controller."""

    def __init__(self, body: Body, tracker: Tracker) -> None:
        super().__init__(body)
        self._tracker = tracker

    def action(self, situation: Situation, step: Step) -> Action | None:
        velocity = super().action(situation, step)
        return velocity and self._tracker(situation, velocity)


class RatesMissions(NavigationMissions):
    """Leaves a mission's limits to the envelope, since no one command keeps or breaks them."""

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        return action
