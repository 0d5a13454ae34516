"""Makes each episode's world from `sim.world`, `sim.start` and `sim.goal`.

A world is generated, read from a BARN file, built from a ROS map, or replayed from recorded tracks.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from twinpilot.domains.navigation.model.body import body_from, extent_m
from twinpilot.domains.navigation.model.geometry import Fan, cast
from twinpilot.domains.navigation.settings import NavigationSettings, unused_height
from twinpilot.maps import FREE, NO_MAP, SiteMap, load_map
from twinpilot.runtime.errors import InputError, SettingError, suggest
from twinpilot.runtime.types import FloatArray, Point
from twinpilot.sim.bullet import people
from twinpilot.sim.bullet.barn import load_barn
from twinpilot.sim.bullet.generators import (
    CIRCLE,
    FOR_DRONES,
    GENERATORS,
    GOAL_X_M,
    circle,
    cleared,
    generate,
    in_arena,
)
from twinpilot.sim.bullet.settings import BulletSettings, point_of
from twinpilot.sim.bullet.world import (
    TALL_M,
    Bounds,
    Gate,
    Mask,
    World,
    keep_clear,
    largest,
    rectangles,
    regions,
    wrapped,
)

SPARE_ROOM_M = 0.1
FIELD = "field"

Source = Callable[[int, Generator], World]


class Worlds:
    """Checks the settings once, and then makes a world for each episode, as `member` of a fleet.

    `site_map` is the ROS map that the worlds are built from, if they are.
    """

    def __init__(self, sim: BulletSettings, domain: NavigationSettings) -> None:
        self._sim, self._domain, self.member = sim, domain, 0
        self.site_map = NO_MAP
        self._start = point_of(sim.start, "sim.start", domain)
        self._goal = point_of(sim.goal, "sim.goal", domain)
        self._note_unused_heights()
        suffix = Path(sim.world).suffix.lower()
        if suffix == ".json":
            raise SettingError("sim.world", "BARN's worlds go in a .jsonl file, one to a line")
        if sim.fleet > 1 and sim.world != CIRCLE:
            raise SettingError(
                "sim.fleet", f"only one world has a fleet; set sim.world to {CIRCLE}"
            )
        sources = {"": {CIRCLE: self._circle, FIELD: self._field}.get(sim.world, self._generated)}
        sources |= {".jsonl": self._barn} | dict.fromkeys(people.SUFFIXES, self._recorded)
        if sim.task == "laps":
            self._check_laps(on_map=suffix not in sources)
        if sim.task == "operator" and self._goal is not None:
            raise SettingError("sim.goal", "the operator gives this task's goals; leave it out")
        try:
            self._source = sources.get(suffix, self._site)()
        except SettingError:
            raise
        except InputError as error:
            raise SettingError("sim.world", str(error)) from None

    def make(self, episode: int, rng: Generator) -> World:
        world = self._source(episode, rng)
        x, y, yaw = world.start
        yaw = yaw if self._sim.heading is None else self._sim.heading
        # A window's height is for the body's middle, which is above the pose.
        sink_m = self._domain.height / 2 if world.gates else 0.0
        gates = [Gate(gate.through_x, self._for_body(gate.goal, sink_m)) for gate in world.gates]
        goal = self._for_body(world.goal, sink_m) if world.goal else ()
        return world._replace(start=(x, y, wrapped(yaw)), goal=goal, gates=tuple(gates))

    def _note_unused_heights(self) -> None:
        level = {"sim.start": self._sim.start}
        if self._domain.body != "uav":
            level["sim.goal"] = self._sim.goal
        for key, place in level.items():
            if isinstance(place, tuple) and any(place[2:]):
                print(unused_height(key, place), file=sys.stderr)

    def _for_body(self, goal: Point, sink_m: float) -> Point:
        if self._domain.body != "uav":
            return goal[:2]
        return (*goal[:2], goal[2] - sink_m if len(goal) == 3 else self._domain.cruise_height)

    def _check_laps(self, *, on_map: bool) -> None:
        if self._domain.body == "uav":
            raise SettingError("sim.task", "laps are for the racecar and the rover")
        if not on_map:
            raise SettingError("sim.task", "laps need the ROS map of a race track as sim.world")
        if self._goal is not None:
            raise SettingError("sim.goal", "laps have no goal; leave it out")
        if self._domain.needs_goal:
            raise SettingError("sim.task", "laps have no goal; set domain.needs_goal to false")

    def _generated(self) -> Source:
        name, start, goal = self._sim.world, self._start, self._goal
        if name not in GENERATORS:
            files = "a map's .yaml, a BARN .jsonl file, or a .csv of recorded tracks"
            hint = f"{suggest(name, [*GENERATORS, CIRCLE, FIELD])} (or give {files})"
            raise SettingError("sim.world", f"there is no world '{name}'; {hint}")
        if name in FOR_DRONES and self._domain.body != "uav":
            raise SettingError("sim.world", f"only the uav can cross '{name}'; try forest or traps")
        if start and not in_arena(*start[:2]):
            raise SettingError("sim.start", "should be in the arena: x from -2 to 28, y within ±7")

        def source(episode: int, rng: Generator) -> World:
            world = generate(name, rng, tuple(self._domain.places.values()))
            if start:
                world = cleared(world, start)._replace(start=(start[0], start[1], 0.0))
            return cleared(world, goal)._replace(goal=goal, gates=()) if goal else world

        return source

    def _refuse_own_trip(self, why: str) -> None:
        for key in ("start", "heading", "goal"):
            if getattr(self._sim, key) is not None:
                raise SettingError(f"sim.{key}", f"{why}; leave it out")

    def _circle(self) -> Source:
        self._refuse_own_trip("the circle fixes this")
        return lambda episode, rng: circle(rng, self._sim.fleet, self.member)

    def _field(self) -> Source:
        """Give flat ground with nothing on it, and no end."""
        x, y = (self._start or (0.0, 0.0))[:2]
        goal = self._goal or (x + GOAL_X_M, y)
        return lambda episode, rng: World(_NO_CYLINDERS, np.empty((0, 7)), (x, y, 0.0), goal)

    def _recorded(self) -> Source:
        tracks = people.load_tracks(Path(self._sim.world), self._sim.frame_rate)
        recording = people.Recording(tracks, self._sim.person_radius)
        return lambda episode, rng: recording.crossing(rng, self._start, self._goal)

    def _barn(self) -> Source:
        self._refuse_own_trip("BARN's rules fix this")
        worlds = load_barn(Path(self._sim.world))
        return lambda episode, rng: worlds[episode % len(worlds)]

    def _site(self) -> Source:
        site_map = load_map(Path(self._sim.world), lambda note: print(note, file=sys.stderr))
        self.site_map = site_map
        room_m = extent_m(body_from(self._domain)) + self._domain.margin + SPARE_ROOM_M
        # Room is judged at the middles of cells.
        room_m = math.hypot(room_m, site_map.resolution_m / 2)
        site = MapWorlds(site_map, room_m, Bounds(self._domain))
        if self._start and not site.is_free(self._start):
            raise SettingError("sim.start", "is not in the map's free space; move it")
        if self._sim.task == "laps":
            return lambda episode, rng: site.circuit(rng, self._start)
        return lambda episode, rng: site.trip(rng, self._start, self._goal)


MOST_BOXES = 100_000
MOST_SPOTS = 4000
BEARINGS = 360
LOOK_M = 30.0

_NO_CYLINDERS = np.empty((0, 5))


class MapWorlds:
    """Makes worlds from a ROS map, in which all that is not free, or is off the image, is solid.

    Starts and goals are drawn among spots, which are places with `room_m` free all round.
    """

    def __init__(self, site_map: SiteMap, room_m: float, bounds: Bounds) -> None:
        self._free = np.pad(site_map.explored == FREE, 1)
        self._cell_m, self._room_m, self._bounds = site_map.resolution_m, room_m, bounds
        x, y, yaw = site_map.origin
        self._axes = np.array([(math.cos(yaw), math.sin(yaw)), (-math.sin(yaw), math.cos(yaw))])
        self._corner = np.array([x, y]) - self._cell_m * self._axes.sum(axis=0)  # of the padding
        self._boxes = _boxes(_shell(self._free), self._cell_m)
        room = self._free.copy()
        keep_clear(room, self._cell_m, _NO_CYLINDERS, self._boxes, room_m)
        self._regions = regions(room)
        self._main = largest(self._regions)
        self._boxes[:, :2], self._boxes[:, 2] = self._corner + self._boxes[:, :2] @ self._axes, yaw
        self._spots_by_region: dict[int, FloatArray] = {}

    def is_free(self, place: Point) -> bool:
        return bool(self._free[self._cell(place)])

    def trip(self, rng: Generator, start: Point | None, goal: Point | None) -> World:
        """Make a world with a goal. A missing end is drawn far from the other, in its region."""
        start = start or self._draw(rng, goal)
        goal = goal or self._draw(rng, start)
        # Toward the most open side, since a car may not back into what it has not seen.
        ranges_m = self._look(start)
        widths = [np.roll(ranges_m, shift) for shift in range(-BEARINGS // 24, BEARINGS // 24 + 1)]
        yaw = np.min(widths, axis=0).argmax() * math.tau / BEARINGS
        return World(_NO_CYLINDERS, self._boxes, (start[0], start[1], float(yaw)), goal)

    def circuit(self, rng: Generator, start: Point | None) -> World:
        """Make a world for laps, starting by default mid-track with the infield on the left."""
        hub, spots = self._hub, self._spots(self._main)
        lap_m = math.tau * float(np.hypot(*(spots - hub).T).mean())
        for spot in [start] if start else map(tuple, rng.permutation(spots)):
            if found := self._line_up(spot):
                x, y, yaw = (*start[:2], found[2]) if start else found
                return World(_NO_CYLINDERS, self._boxes, (x, y, yaw), (), infield=hub, lap_m=lap_m)
        raise SettingError("sim.start", "should be on the track, between infield and outer wall")

    def _line_up(self, spot: Point) -> tuple[float, float, float] | None:
        """Return the pose in the middle of the shortest chord from infield to outer wall."""
        ranges_m, half = self._look(spot), BEARINGS // 2
        chords_m = ranges_m + np.roll(ranges_m, half)
        # Walls are made of cells, so a single chord's direction is rough.
        smooth_m = np.sum([np.roll(chords_m, shift) for shift in range(-20, 21)], axis=0)
        shortest = int(smooth_m[:half].argmin())
        for beam in (shortest, shortest + half):
            bearing = beam * math.tau / BEARINGS
            way = np.array([math.cos(bearing), math.sin(bearing)])
            left, right = spot[:2] + ranges_m[beam] * way, spot[:2] - ranges_m[beam - half] * way
            if self._infield[self._cell(left)] and not self._infield[self._cell(right)]:
                x, y = ((left + right) / 2).tolist()
                return x, y, bearing - math.pi / 2
        return None

    @cached_property
    def _infield(self) -> Mask:
        """The largest island in the main free region, with the strip round it that has no room."""
        islands = regions(self._regions != self._main)
        islands[(islands == islands[0, 0]) | (self._main == 0)] = 0
        infield: Mask = (islands == largest(islands)) & (islands > 0)
        if not (infield & ~self._free).any():
            raise SettingError("sim.world", "laps need a map whose free space is a closed ring")
        return infield

    @cached_property
    def _hub(self) -> Point:
        solid = self._places(self._infield & ~self._free)
        return tuple(solid[np.hypot(*(solid - solid.mean(axis=0)).T).argmin()].tolist())

    def _draw(self, rng: Generator, far_from: Point | None) -> Point:
        spots = self._spots(self._main if far_from is None else self._region_near(far_from))
        if far_from is not None:
            away_m = np.hypot(*(spots - far_from[:2]).T)
            spots = spots[away_m >= away_m.max() / 2]
        return tuple(rng.choice(spots).tolist())

    def _region_near(self, place: Point) -> int:
        """Return the nearest region in sight, since a place beside a wall has no room itself."""
        ranges_m, bearings = self._look(place), np.arange(BEARINGS) * math.tau / BEARINGS
        for out_m in np.arange(0, 2 * self._room_m, self._cell_m) if self.is_free(place) else ():
            for bearing in bearings[ranges_m > out_m]:
                near = (place[0] + out_m * math.cos(bearing), place[1] + out_m * math.sin(bearing))
                if region := self._regions[self._cell(near)]:
                    return int(region)
        return self._main

    def _spots(self, region: int) -> FloatArray:
        if region not in self._spots_by_region:
            places = self._places((self._regions == region) & (region > 0))
            allowed = [self._bounds.has_room(x, y, self._room_m) for x, y in places.tolist()]
            if not any(allowed):
                raise SettingError(
                    "sim.world",
                    f"the map has no free place {2 * self._room_m:.2f} m across that is inside the "
                    "fence and outside the no-go zones; give sim.start and sim.goal",
                )
            self._spots_by_region[region] = places[allowed]
        return self._spots_by_region[region]

    def _places(self, mask: Mask) -> FloatArray:
        """Return the middles of the set cells, thinned out evenly."""
        cells = np.flatnonzero(mask)
        rows, columns = np.divmod(cells[:: len(cells) // MOST_SPOTS + 1], mask.shape[1])
        on_grid_m = (np.column_stack([columns, rows]) + 0.5) * self._cell_m
        places: FloatArray = self._corner + on_grid_m @ self._axes
        return places

    def _cell(self, place: Point | FloatArray) -> tuple[int, int]:
        """Return a place's row and column. Places off the map fall on its solid rim."""
        column, row = self._axes @ (place[:2] - self._corner) // self._cell_m
        rows, columns = self._free.shape
        return int(min(max(row, 0), rows - 1)), int(min(max(column, 0), columns - 1))

    def _look(self, place: Point) -> FloatArray:
        ranges_m, fan = (
            np.empty(BEARINGS),
            Fan(place[0], place[1], 0.0, math.tau / BEARINGS, LOOK_M),
        )
        cast(_NO_CYLINDERS, self._boxes, fan, 0.0, TALL_M, ranges_m)
        return np.minimum(ranges_m, LOOK_M)


def _shell(free: Mask) -> Mask:
    """Return the solid cells that touch a free one. Nothing can reach or see the others."""
    padded = np.pad(free, 1)
    tall = padded[:-2] | padded[1:-1] | padded[2:]
    return (tall[:, :-2] | tall[:, 1:-1] | tall[:, 2:]) & ~free


def _boxes(solid: Mask, cell_m: float) -> FloatArray:
    found: NDArray[np.int64] = rectangles(solid, MOST_BOXES + 1)
    if len(found) > MOST_BOXES:
        raise SettingError(
            "sim.world", f"the map's walls make over {MOST_BOXES:,} boxes; crop it, or clean it up"
        )
    boxes = np.zeros((len(found), 7))
    boxes[:, :2] = (found[:, :2] + found[:, 2:] / 2) * cell_m
    boxes[:, 3:5], boxes[:, 6] = found[:, 2:] * cell_m, TALL_M
    return boxes
