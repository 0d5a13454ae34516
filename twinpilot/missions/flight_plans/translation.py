"""Turns a plan's items into a program's steps, and the places that those go to.

The place of item 7 is "item 7", so whatever refuses a step later names its item too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from twinpilot.missions.compiler import LONGEST_WAIT_S, MOST_STAGES
from twinpilot.missions.flight_plans.plan_file import FlightPlan, Item
from twinpilot.missions.program import HOME, Do, Go, Land, Repeat, Step, Steps, Wait
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Point

PHOTO = "photo"
HIGHEST_M = 195.0  # a little under the highest band that a scenario may have
CLOSEST_PHOTOS_M = 1.0
FOREVER, UNCHANGED, USUAL = -1, -1, -2  # a jump's count, and two speeds
REQUIRED = 2  # of PRECISION_LAND_MODE

# Of MAV_CMD and MAV_FRAME.
WAYPOINT, LOITER_FOREVER, LOITER, RETURN, LAND, TAKEOFF = 16, 17, 19, 20, 21, 22
LOITER_TO_HEIGHT, DELAY, CONDITION_DELAY, YAW, JUMP, SPEED = 31, 93, 112, 115, 177, 178
LAND_START, DIGICAM, PHOTOS_BY_DISTANCE = 189, 203, 206
CAPTURE, STOP_CAPTURE, GATE = 2000, 2001, 4501
ABOVE_THE_SEA, ABOVE_HOME, ABOVE_TERRAIN = (0, 5), (3, 6), (10, 11)

_REASONS = {
    (18, 34): "it flies circles; use waypoints",
    (82,): "it follows a spline; use plain waypoints",
    (84, 85, 3000): "it is for a VTOL",
    (195, 196, 197, 201): "a region of interest turns the vehicle; give waypoints a heading",
    (205,): "DO_MOUNT_CONTROL can turn the vehicle; use DO_GIMBAL_MANAGER_PITCHYAW",
}

Locate = Callable[[float, float, str], Point]
"""Gives a latitude and longitude in the site's metres. The text is what a refusal calls them."""
SkillFor = Callable[[Item], str]
"""Names the skill that does a payload's item, or none. It may raise `InputError` with a cure."""


class ItemError(InputError):
    """An item cannot be done, and the message gives its number."""

    def __init__(self, item: Item, problem: str) -> None:
        super().__init__(f"item {item.number} cannot be done: {problem}")


class Leg(NamedTuple):
    """The way to an item, at a height that is 0 on the ground."""

    item: Item
    end: Point
    height_m: float


class Translation:
    """Walks through a plan's items as an autopilot would. Building it raises `InputError`.

    `longest_s` is a generous bound on how long it takes, with an endless loop done twice.
    """

    def __init__(
        self, plan: FlightPlan, locate: Locate, skill_for: SkillFor, *, flies: bool
    ) -> None:
        self._plan, self._locate, self._skill_for, self._flies = plan, locate, skill_for, flies
        self._usual_mps = _limit_mps(plan.hover_mps if flies else plan.cruise_mps)
        self._speed_mps, self._height_m = self._usual_mps, 0.0
        self.home = self._at = locate(*plan.home[:2], "its home")
        self._is_home = True  # which is where the vehicle sets off, and may not be the plan's
        self._photo_every_m = self._next_photo_m = math.inf
        self._photos: dict[int, int] = {}  # how many each item has on its way
        self._steps: list[Step] = []
        self._stages, self._ending = 0, ""
        self.places: dict[str, Point] = {}
        self.legs: list[Leg] = []
        self.longest_s = 0.0
        for item in plan.items:
            self._take(item)
        if not self.legs:
            raise InputError("it has no item that leads anywhere")

    @property
    def steps(self) -> Steps:
        return tuple(self._steps)

    def _take(self, item: Item) -> None:
        if item.pattern:
            problem = f"the file does not hold the waypoints of this '{item.pattern}'"
            raise ItemError(item, f"{problem}; use a survey, a corridor scan or waypoints")
        if not item.continues:
            raise ItemError(item, "it waits to be told to go on; turn autoContinue on")
        _HANDLERS.get(item.command, Translation._payload)(self, item)

    def _add(self, item: Item, step: Step, stages: int = 1) -> None:
        if self._ending:
            raise ItemError(item, f"it comes after {self._ending}, which ends a mission")
        self._stages += stages
        self._check_room(item)
        self._steps.append(step)
        self.longest_s += 10.0 * stages

    def _check_room(self, item: Item, more: float = 0) -> None:
        if self._stages + more >= MOST_STAGES:
            problem = f"it brings the plan past {MOST_STAGES:,} legs, waits and photos; split it up"
            raise ItemError(item, problem)

    # Going somewhere.

    def _waypoint(self, item: Item) -> None:
        keeps_height = item.command == GATE and item.params[1] == 0 and self.legs
        height_m = self._height_m if keeps_height else self._height(item)
        self._go(item, self._position(item), height_m, self._heading(item))
        if item.command in (WAYPOINT, LOITER):
            self._wait(item, item.params[0])
        elif item.command == LOITER_FOREVER:
            self._ending = f"the endless loiter of item {item.number}"

    def _land(self, item: Item) -> None:
        """Get there at the present height, and only then come down."""
        if item.command == LAND and item.params[1] == REQUIRED:
            raise ItemError(item, "it requires a precision landing; turn that off")
        position = None if item.command == RETURN else self._position(item)
        if item.command == RETURN or position:
            self._go(item, position, self._height_m, self._heading(item))
        if position:
            self.places[f"item {item.number}"] = (*position, 0.0)
        self._add(item, Land())
        self._ending = f"the landing of item {item.number}"

    def _turn(self, item: Item) -> None:
        heading_deg, _, _, is_relative = item.params[:4]
        if math.isnan(heading_deg) or is_relative > 0:
            raise ItemError(item, "it gives no compass heading; make it an absolute one")
        self._go(item, None, self._height_m, heading_deg % 360)

    def _go(
        self, item: Item, position: Point | None, height_m: float, heading_deg: float | None
    ) -> None:
        """Go to a position. With none, stay at the last, or else go where the vehicle set off."""
        self._is_home = item.command == RETURN or (self._is_home and not position)
        end = self.home if self._is_home else position or self._at
        level_m = max(height_m, self._height_m)
        if on_the_way := self._photo_places(item, end, level_m):
            photos = (self._photo(item),)
            leg = Go(on_the_way, "listed", level_m or None, None, self._speed_mps, at_each=photos)
            self._add(item, leg, 2 * len(on_the_way))
        if height_m < level_m and end != self._at:
            # A leg changes its height first, which here would take it under the plan's slope.
            over = self._named(f"over item {item.number}", (*end, level_m))
            self._add(item, Go((over,), "listed", level_m, None, self._speed_mps))
        name = HOME if self._is_home else self._named(f"item {item.number}", (*end, height_m))
        self._add(item, Go((name,), "listed", height_m or None, heading_deg, self._speed_mps))
        way_m = math.dist(self._at, end) + 3 * abs(height_m - self._height_m)
        self.longest_s += 2 * way_m / min(self._speed_mps, 1.0)
        self.legs.append(Leg(item, end, height_m))
        self._at, self._height_m = end, height_m

    def _named(self, name: str, place: Point) -> str:
        """Note a place. In a loop, an item with no position may be done at a second one."""
        if self.places.setdefault(name, place) == place:
            return name
        return self._named(f"{name} again", place)

    def _position(self, item: Item) -> Point | None:
        lat, lon = item.params[4:6]
        if lat == lon == 0 or (math.isnan(lat) and math.isnan(lon)):
            return None
        if item.frame not in ABOVE_THE_SEA + ABOVE_HOME + ABOVE_TERRAIN:
            raise ItemError(item, f"its frame ({item.frame}) is not of latitude and longitude")
        return self._locate(lat, lon, f"item {item.number}")

    def _height(self, item: Item) -> float:
        if not self._flies:
            return 0.0
        if item.frame in ABOVE_TERRAIN:
            raise ItemError(item, "it follows the terrain; make its altitude relative to launch")
        is_absolute, home_m = item.frame in ABOVE_THE_SEA, self._plan.home[2]
        height_m = round(item.params[6] - (home_m if is_absolute else 0.0), 2)
        if not 0 < height_m <= HIGHEST_M:
            home = f"a home at {home_m:g} m above the sea" if is_absolute else "home"
            problem = (
                f"it is {height_m:g} m above {home}, and may be over 0 and up to {HIGHEST_M:g}"
            )
            raise ItemError(item, problem)
        return height_m

    def _heading(self, item: Item) -> float | None:
        """ArduPilot has no headings in these items, so its plans have 0 for none."""
        yaw_deg, has_one = item.params[3], item.command not in (RETURN, LOITER_TO_HEIGHT, GATE)
        is_unset = math.isnan(yaw_deg) or (self._plan.is_for_ardupilot and yaw_deg == 0)
        return yaw_deg % 360 if self._flies and has_one and not is_unset else None

    # Time, speed and order.

    def _delay(self, item: Item) -> None:
        if item.params[0] < 0:
            raise ItemError(item, "it waits for a time of day; give it seconds")
        self._wait(item, item.params[0])

    def _wait(self, item: Item, seconds: float) -> None:
        if seconds > LONGEST_WAIT_S:
            raise ItemError(item, f"a wait lasts at most {LONGEST_WAIT_S:g} s")
        if seconds >= 0.001:
            self._add(item, Wait(seconds))
            self.longest_s += seconds

    def _change_speed(self, item: Item) -> None:
        kind, speed_mps = item.params[:2]
        if kind > 1:
            raise ItemError(item, "it sets a rate of climb or descent; set domain.max_climb")
        if speed_mps == USUAL:
            self._speed_mps = self._usual_mps
        elif speed_mps > 0:
            self._speed_mps = _limit_mps(speed_mps)
        elif speed_mps != UNCHANGED:
            raise ItemError(item, "it gives no speed")

    def _jump(self, item: Item) -> None:
        """Do the items from the target on again, at the speed and from the place that now hold."""
        target, times = item.params[:2]
        before = self._plan.items[: item.number - 1]
        first = next((at for at, each in enumerate(before) if each.jump_id == target), None)
        if first is None or not (times >= FOREVER and times.is_integer()):
            raise ItemError(item, "a jump has to lead back to an item, a whole number of times")
        if any(each.command == JUMP for each in before[first:]):
            raise ItemError(item, "it has another jump inside its loop")
        if times == 0:
            return
        if self._ending:
            raise ItemError(item, f"it comes after {self._ending}, which ends a mission")
        done, stages, seconds = len(self._steps), self._stages, self.longest_s
        for each in before[first:]:
            self._take(each)
        again, self._steps, more = self.steps[done:], self._steps[:done], max(times - 1, 0)
        if not again:
            raise ItemError(item, "its loop has nothing to do")
        self._check_room(item, more * (self._stages - stages))
        self._stages += int(more) * (self._stages - stages)
        self.longest_s += more * (self.longest_s - seconds)
        self._steps.append(Repeat(again, None if times == FOREVER else int(times)))
        self._ending = f"the endless loop of item {item.number}" * (times == FOREVER)

    def _mark(self, item: Item) -> None:
        """Do nothing, since the item only tells an autopilot's failsafe where a landing begins."""

    # The camera, and other payloads.

    def _capture(self, item: Item) -> None:
        if item.command == CAPTURE and item.params[2] != 1:
            raise ItemError(item, "it takes photos by time; take one, or take them by distance")
        sets_the_lens = any(abs(each) > 0 for each in item.params[1:4])
        is_a_photo = item.command == CAPTURE or (item.params[4] == 1 and not sets_the_lens)
        self._add(item, self._photo(item) if is_a_photo else self._skill(item))

    def _trigger_by_distance(self, item: Item) -> None:
        every_m, _, at_once = item.params[:3] if item.command == PHOTOS_BY_DISTANCE else (0, 0, 0)
        if 0 < every_m < CLOSEST_PHOTOS_M:
            raise ItemError(item, f"photos should be at least {CLOSEST_PHOTOS_M:g} m apart")
        if every_m >= 0:
            self._photo_every_m = self._next_photo_m = every_m or math.inf
        if at_once == 1:
            self._add(item, self._photo(item))

    def _photo_places(self, item: Item, end: Point, height_m: float) -> tuple[str, ...]:
        """Name the places on the way to `end` at which a photo is due."""
        (x, y), way_m, names = self._at, math.dist(self._at, end), []
        self._check_room(item, 2 * way_m / self._photo_every_m)
        while self._next_photo_m < way_m:
            count = self._photos[item.number] = self._photos.get(item.number, 0) + 1
            share, name = self._next_photo_m / way_m, f"item {item.number} photo {count}"
            east_m, north_m = x + share * (end[0] - x), y + share * (end[1] - y)
            self.places[name] = round(east_m, 2), round(north_m, 2), height_m
            names.append(name)
            self._next_photo_m += self._photo_every_m
        self._next_photo_m -= way_m
        return tuple(names)

    def _photo(self, item: Item) -> Do:
        return self._skill(item._replace(command=CAPTURE))

    def _payload(self, item: Item) -> None:
        self._add(item, self._skill(item))

    def _skill(self, item: Item) -> Do:
        try:
            name = self._skill_for(item)
        except InputError as error:
            raise ItemError(item, str(error)) from None
        if not name:
            reasons = (why for commands, why in _REASONS.items() if item.command in commands)
            raise ItemError(item, next(reasons, f"there is no step for MAV_CMD {item.command}"))
        return Do(name)


def _limit_mps(speed_mps: float) -> float:
    """Return a limit that the strict syntax can spell. No body is as fast as 100 m/s."""
    return max(round(speed_mps, 2), 0.01) if 0 < speed_mps < 100 else math.inf


_HANDLERS: Mapping[int, Callable[[Translation, Item], None]] = {
    **dict.fromkeys(
        (WAYPOINT, TAKEOFF, LOITER, LOITER_FOREVER, LOITER_TO_HEIGHT, GATE), Translation._waypoint
    ),
    **dict.fromkeys((LAND, RETURN), Translation._land),
    **dict.fromkeys((DELAY, CONDITION_DELAY), Translation._delay),
    **dict.fromkeys((CAPTURE, DIGICAM), Translation._capture),
    **dict.fromkeys((PHOTOS_BY_DISTANCE, STOP_CAPTURE), Translation._trigger_by_distance),
    YAW: Translation._turn,
    SPEED: Translation._change_speed,
    JUMP: Translation._jump,
    LAND_START: Translation._mark,
}
