"""From `sim.world`, `sim.start` and `sim.goal` to each episode's world."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from pathlib import Path

from numpy.random import Generator

from twinpilot.domains.navigation.model.body import body_from, extent_m
from twinpilot.domains.navigation.settings import NavigationSettings, unused_height
from twinpilot.maps import load_map
from twinpilot.runtime.errors import InputError, SettingError, suggest
from twinpilot.runtime.types import Point
from twinpilot.sim.bullet.barn import load_barn
from twinpilot.sim.bullet.bounds import Bounds
from twinpilot.sim.bullet.generators import FOR_DRONES, GENERATORS, cleared, generate, in_arena
from twinpilot.sim.bullet.settings import BulletSettings, point_of
from twinpilot.sim.bullet.site import Site
from twinpilot.sim.bullet.world import Gate, World, wrapped

SPARE_ROOM_M = 0.1

Source = Callable[[int, Generator], World]


class Worlds:
    def __init__(self, sim: BulletSettings, domain: NavigationSettings) -> None:
        self._sim, self._domain = sim, domain
        self._start = point_of(sim.start, "sim.start", domain)
        self._goal = point_of(sim.goal, "sim.goal", domain)
        self._note_unused_heights()
        suffix = Path(sim.world).suffix.lower()
        if suffix == ".json":
            raise SettingError("sim.world", "BARN's worlds go in a .jsonl file, one to a line")
        if sim.task == "laps":
            self._check_laps(on_map=suffix not in ("", ".jsonl"))
        try:
            self._source = {"": self._generated, ".jsonl": self._barn}.get(suffix, self._site)()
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
            hint = f"{suggest(name, GENERATORS)} (or give a map's .yaml, or a BARN .jsonl file)"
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

    def _barn(self) -> Source:
        for key in ("start", "heading", "goal"):
            if getattr(self._sim, key) is not None:
                raise SettingError(f"sim.{key}", "BARN's rules fix this; leave it out")
        worlds = load_barn(Path(self._sim.world))
        return lambda episode, rng: worlds[episode % len(worlds)]

    def _site(self) -> Source:
        site_map = load_map(Path(self._sim.world), lambda note: print(note, file=sys.stderr))
        room_m = extent_m(body_from(self._domain)) + self._domain.margin + SPARE_ROOM_M
        # Room is judged at the middles of cells.
        room_m = math.hypot(room_m, site_map.resolution_m / 2)
        site = Site(site_map, room_m, Bounds(self._domain))
        if self._start and not site.is_free(self._start):
            raise SettingError("sim.start", "is not in the map's free space; move it")
        if self._sim.task == "laps":
            return lambda episode, rng: site.circuit(rng, self._start)
        return lambda episode, rng: site.trip(rng, self._start, self._goal)
