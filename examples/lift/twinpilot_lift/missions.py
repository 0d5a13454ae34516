"""Goals are heights in the shaft, and a mission is a list of floors with a speed limit."""

from twinpilot import plugin
from twinpilot.plugin import Action, Mission, Point, Readings, Situation, Step, Timing
from twinpilot_lift.shaft import ACTIONS, LiftSettings, height_of, is_at, speed_of

SLOWEST_MPS = 1.0


class Goals:
    needed = True  # with no goal, the car stays where it is

    def __init__(self, settings: LiftSettings) -> None:
        self._settings = settings

    def allows(self, goal: Point) -> bool:
        return len(goal) == 3 and goal[:2] == (0, 0) and self._settings.is_clear(goal[2])

    def position(self, situation: Situation) -> Point:
        return (0.0, 0.0, height_of(situation.readings))

    def reached(self, situation: Situation) -> bool:
        return is_at(situation.goal, height_of(situation.readings))

    def aim(self, situation: Situation, subgoal: Step) -> Point:
        return situation.goal

    def manoeuvre(self, situation: Situation, aim: Point, timing: Timing) -> Action | None:
        return None

    def trimmed(self, situation: Situation, aim: Point, action: Action, timing: Timing) -> Action:
        return action


class Missions:
    def __init__(self, settings: LiftSettings) -> None:
        self._settings, self.places = settings, tuple(settings.floors)

    def stops(self, mission: Mission, readings: Readings) -> tuple[Point, ...]:
        """Refuse whatever the lift cannot do, so that no part of a mission is dropped."""
        if mission.avoid or mission.lane:
            raise plugin.InputError("a lift has only one way to go")
        if mission.max_speed_mps < SLOWEST_MPS:
            raise plugin.InputError(f"the lift cannot go slower than {SLOWEST_MPS:g} m/s")
        if mission.finish == "stop" and not mission.visit:
            raise plugin.InputError("name the floor to park at")
        return tuple((0.0, 0.0, self._settings.floors[name]) for name in mission.visit)

    def obeying(self, situation: Situation, mission: Mission, action: Action) -> Action:
        allowed = [speed for speed in ACTIONS if abs(speed) <= mission.max_speed_mps]
        return ACTIONS[min(allowed, key=lambda speed: abs(speed - speed_of(action)))]

    def confined(self, readings: Readings, mission: Mission) -> Readings:
        return readings

    def marks(self, mission: Mission) -> list[plugin.Shape]:
        return []
