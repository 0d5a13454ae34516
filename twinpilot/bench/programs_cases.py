"""Generates the sites, programs and forests of the suite `programs`.

A case is feasible by the geometry here. Nothing in this file asks the verifier or the planner.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from twinpilot.missions.program import (
    HOME,
    Ban,
    Do,
    Go,
    If,
    Land,
    Program,
    Repeat,
    Resume,
    Steps,
    Wait,
    Whenever,
)
from twinpilot.runtime.types import Condition, FloatArray, Mission, Point
from twinpilot.sim.bullet.generators import SIDE_M, WEST_M, generate
from twinpilot.sim.bullet.world import TALL_M, World, keep_clear, regions

PLACES = ("barn", "well", "silo", "mill", "shed", "dock", "hut", "oak")
POND, YARD = "pond", "yard"
ZONE_M, POND_M, APART_M = 2.0, 1.2, 3.4  # two radii, and the least distance between places
YARD_WEST_M, YARD_EAST_M, YARD_SIDE_M = -1.6, 16.0, 6.6
PASSAGE_M, CELL_M = 1.1, 0.1  # the width of the way that a feasible leg has
BLOCK_RADII_M = (0.5, 0.9)
TROUBLED, EVENTFUL = 0.55, 0.6  # the shares with a failure in store, and that may heed events

SUCCEEDS, FAILS, HANGS = "photo", "sample", "probe"
SKILL_TIMEOUT_S = 2.0
GUST, DOOR, DONE, ALARM = EVENTS = ("gust", "door", "done", "alarm")

_T = TypeVar("_T")
Schedule = Mapping[str, tuple[float, float]]
"""The times, in seconds, from which and until which each event holds."""


class Site(NamedTuple):
    """The middles of the places, of home and of the pond, and the corners of the yard."""

    spots: Mapping[str, Point]
    yard: tuple[Point, ...]

    def inside_zone_m(self, name: str, xy: FloatArray) -> FloatArray:
        """Return how deep each point is in the zone that avoiding this name bars."""
        radius_m = POND_M if name == POND else ZONE_M
        return np.asarray(radius_m - np.linalg.norm(xy - self.spots[name], axis=-1))

    def inside_yard_m(self, xy: FloatArray) -> FloatArray:
        """Return how deep each point is in the yard, which is negative outside it."""
        away_m, inside = np.full(xy.shape[:-1], np.inf), np.zeros(xy.shape[:-1], bool)
        corners = np.array(self.yard)
        for start, side in zip(corners, np.roll(corners, 1, axis=0) - corners, strict=True):
            to = xy - start
            along = np.clip(to @ side / (side @ side), 0, 1)[..., None]
            away_m = np.minimum(away_m, np.linalg.norm(to - along * side, axis=-1))
            if side[1]:
                spans = (to[..., 1] < 0) != (to[..., 1] < side[1])
                inside ^= spans & (to[..., 0] < to[..., 1] * side[0] / side[1])
        return np.where(inside, away_m, -away_m)


class Case(NamedTuple):
    """A program, with all that will happen to it. The vehicle is told only the program."""

    program: Program
    site: Site
    world: World
    blocked: tuple[str, ...]
    schedule: Schedule


def site_of(number: int) -> Site:
    """Draw a yard with a notch in one side, so that a straight leg may leave it, and its spots."""
    rng = np.random.default_rng([number, 0])
    side, x = rng.choice([-1, 1]) * YARD_SIDE_M, rng.uniform(5, 11)
    notch = (x + 1, side), (x, side * rng.uniform(0.2, 0.5)), (x - 1, side)
    east = (YARD_EAST_M, -side), (YARD_EAST_M, side)
    corners = np.array([(YARD_WEST_M, -side), *east, *notch, (YARD_WEST_M, side)])
    yard = Site({}, tuple(map(tuple, corners.round(2).tolist())))
    while True:
        spots = [(0.0, 0.0)]
        drawn = rng.uniform((0, -SIDE_M), (YARD_EAST_M, SIDE_M), (300, 2)).round(1)
        for x, y in drawn[yard.inside_yard_m(drawn) > 1.2].tolist():
            spots += [(x, y)] * all(math.dist((x, y), each) >= APART_M for each in spots)
        if len(spots) >= len(names := (HOME, POND, *PLACES)):
            return yard._replace(spots=dict(zip(names, spots, strict=False)))


def case_of(seed: int, site: Site, *, flies: bool) -> Case:
    """Draw programs and forests until every leg that might be asked for has a way."""
    rng = np.random.default_rng([seed, 1])
    troubled, eventful = (rng.random(2) < (TROUBLED, EVENTFUL)).tolist()
    while True:
        writer = Writer(rng, site, flies=flies, eventful=eventful)
        try:
            program = writer.program(writer.phrases(troubled=troubled))
        except CrowdedError:
            continue
        world = forest(rng, site, writer.blocked)
        case = Case(program, site, world, writer.blocked, _schedule(rng))
        if is_feasible(case):
            return case


def forest(rng: Generator, site: Site, blocked: Sequence[str] = ()) -> World:
    """Draw a forest with a clearing at each place, and a pillar on each that is blocked."""
    world = generate("forest", rng, [site.spots[name] for name in PLACES])
    pillars = [(*site.spots[name], rng.uniform(*BLOCK_RADII_M), 0, TALL_M) for name in blocked]
    return world._replace(cylinders=np.array([*world.cylinders, *pillars]))


def is_feasible(case: Case) -> bool:
    """Say whether each open place can be reached from home with every other zone barred at once."""
    program, site = case.program, case.site
    legs = [step for step in program.all_steps() if isinstance(step, Go)]
    zones = {*program.limits.avoid, *(ban.place for ban in program.bans)}
    zones.update(*(leg.avoiding for leg in legs))
    columns, rows = np.meshgrid(np.arange(300), np.arange(round(2 * SIDE_M / CELL_M)))
    corner = np.array([WEST_M, -SIDE_M])
    cells = corner + CELL_M * (np.stack([columns, rows], axis=-1) + 0.5)
    room: NDArray[np.bool_] = np.ones(rows.shape, bool)
    cylinders, boxes = case.world.cylinders.copy(), case.world.boxes.copy()
    cylinders[:, :2] -= corner
    boxes[:, :2] -= corner
    keep_clear(room, CELL_M, cylinders, boxes, PASSAGE_M / 2)
    if program.limits.within:
        room &= site.inside_yard_m(cells) > PASSAGE_M / 2
    outside = {name: site.inside_zone_m(name, cells) < -PASSAGE_M / 2 for name in zones}

    def is_reached(place: str) -> bool:
        labels = regions(np.all([room, *(outside[name] for name in zones - {place})], axis=0))
        ends = (np.array([site.spots[HOME], site.spots[place]]) - corner) / CELL_M
        at_home, there = (labels[row, column] for column, row in ends.astype(int))
        return bool(at_home and at_home == there)

    visited = {place for leg in legs for place in leg.places}
    return all(map(is_reached, visited.difference(case.blocked)))


def _schedule(rng: Generator) -> Schedule:
    gust_s = rng.uniform(-10, 10)
    return {
        GUST: (gust_s, gust_s + rng.uniform(8, 20)),
        DOOR: (rng.uniform(4, 16), math.inf),
        DONE: (rng.uniform(8, 18), math.inf),
        ALARM: (rng.uniform(3, 25), math.inf),
    }


class CrowdedError(Exception):
    """The site has too few places for the phrases that were drawn."""


class Writer:
    """Writes one program, of phrases that each begin with a leg or hold one in every branch."""

    def __init__(self, rng: Generator, site: Site, *, flies: bool, eventful: bool = True) -> None:
        self._rng, self._spots, self._flies = rng, site.spots, flies
        self._free, self._eventful = list(PLACES), eventful
        self._at: tuple[str, ...] = (HOME,)  # where the vehicle may be by now
        self._named: set[str] = set()  # the places that the phrases so far may visit
        self._bans: tuple[Ban, ...] = ()
        self.blocked: tuple[str, ...] = ()
        # In the middle of the site, so that it is in the way.
        self._zone = self._reserved(self._pick(self._nearest([*site.spots], PLACES)[:2]))
        self._refuge = self._reserved(self._pick(self._free))
        self._limits = self._drawn_limits()

    def phrases(self, *, troubled: bool) -> list[Steps]:
        """Write phrases, and if `troubled` one more with a blocked place or a failing skill."""
        calm = (self._visit, self._tour, self._choice, self._counted, self._detour)
        banned = (self._barred_until, self._barred_after)
        eventful = (self._branch, self._until, self._waiting)
        kinds: list[Callable[[], Steps]] = [*calm, self._pick(banned)]
        kinds += 2 * eventful if self._eventful else ()
        chosen = [kinds[at] for at in self._rng.permutation(len(kinds))[:2]]
        if troubled:
            trouble = self._blocked_place if self._chance(0.65) else self._failing_skill
            chosen.insert(self._rng.integers(len(chosen) + 1), trouble)
        return [write() for write in chosen]

    def program(self, phrases: Sequence[Steps]) -> Program:
        last = Go((HOME if self._chance(0.6) else self._place(),))
        steps = (*chain(*phrases), last, *[Land()] * self._chance(0.7))
        return Program(steps, self._limits, self._bans, tuple(self._handlers()))

    def _drawn_limits(self) -> Mission:
        return Mission(
            avoid=self._pick([(), (), (self._zone,), (self._zone,), (POND,)]),
            within=(YARD,) * self._chance(0.35),
            max_speed_mps=self._pick([1.2, 1.5, 1.8]) if self._chance(0.3) else math.inf,
            max_height_m=self._pick([2.0, 2.5]) if self._flies and self._chance(0.4) else math.inf,
            min_height_m=self._pick([1.0, 1.5]) if self._flies and self._chance(0.3) else 0.0,
        )

    def _handlers(self) -> Iterator[Whenever]:
        refuge = Go((self._refuge,))
        bodies: list[Steps] = [
            (Go((HOME,)), Land()),
            (refuge, Do(SUCCEEDS)),
            (Wait(2.0), Do(SUCCEEDS), Resume()),
            (refuge, Resume()),
        ]
        if self._eventful and self._chance(0.6):
            yield Whenever(Condition(ALARM), self._pick(bodies))

    # Phrases.

    def _visit(self) -> Steps:
        heading_deg = float(45 * self._rng.integers(8))
        return (replace(self._leg(), heading_deg=heading_deg, at_each=self._work()),)

    def _tour(self) -> Steps:
        places = self._places(self._pick([2, 3]))
        return (Go(places, "any", self._height(), at_each=self._work()),)

    def _choice(self) -> Steps:
        return (Go(self._places(2), "either", at_each=self._work()),)

    def _counted(self) -> Steps:
        return (Repeat((self._leg(), Do(SUCCEEDS), Go((self._place(),))), times=2),)

    def _detour(self) -> Steps:
        return self._leg(), replace(self._leg(), avoiding=(self._pick([self._zone, POND]),))

    def _barred_until(self) -> Steps:
        barred, key = self._unnamed(), self._place()
        self._bans, self._at = (Ban(barred, "until", key),), (barred, key)
        either_way = Go((barred, key), "any")
        return (self._pick([either_way, Go((key, barred))]),)

    def _barred_after(self) -> Steps:
        barred = self._unnamed()
        key = self._unnamed() if self._chance(0.6) else barred
        self._bans = (Ban(barred, "after", key),)
        return (Go(tuple(dict.fromkeys((barred, key))), at_each=self._work()),)

    def _branch(self) -> Steps:
        first, second = self._places(2)
        then = (Go((first,), at_each=self._work()),)
        return (If(Condition(GUST, self._chance(0.7)), then, (Go((second,)),)),)

    def _until(self) -> Steps:
        before = self._at
        loop = Repeat((self._leg(), Go((self._place(),)), Do(SUCCEEDS)), until=Condition(DONE))
        self._at += before
        return (loop,)

    def _waiting(self) -> Steps:
        leg, within_s = self._leg(), self._pick([math.inf, 3.0])
        branch = [If(None, (Do(SUCCEEDS),))] * (within_s < math.inf and self._chance(0.5))
        return leg, Wait(within_s, Condition(DOOR)), *branch

    def _blocked_place(self) -> Steps:
        """Write a leg to a blocked place: with a second choice, with a branch, or with neither."""
        before, shut = self._at, self._unnamed()
        self.blocked, self._at = (shut,), before
        other = self._pick(self._nearest(before, self._open())[1:3] or self._open())
        self._named.add(other)
        self._at, leg = (*before, other), Go((shut,), at_each=self._work())
        ways: list[Steps] = [
            (replace(leg, places=(shut, other), order="either"),),
            (leg, If(None, (Go((other,)), Do(SUCCEEDS)))),
            (leg, If(None, (Go((other,)),), (Wait(2.0),))),
            (replace(leg, places=self._pick([(shut, other), (other, shut)])),),
        ]
        return self._pick(ways)

    def _failing_skill(self) -> Steps:
        leg, call, other = self._leg(), Do(self._pick([FAILS, HANGS])), Go((self._place(),))
        self._at += leg.places
        ways: list[Steps] = [
            (leg, call, If(None, (other,))),
            (leg, call, If(None, (Do(SUCCEEDS),), (other,))),
            (replace(leg, at_each=(call, Wait(2.0))), If(None, (other, Do(SUCCEEDS)))),
            (replace(leg, at_each=(call, Do(SUCCEEDS))),),
        ]
        return self._pick(ways)

    # Their parts.

    def _leg(self) -> Go:
        most_mps = self._pick([0.8, 1.0]) if self._chance(0.12) else math.inf
        return Go((self._place(),), height_m=self._height(), max_speed_mps=most_mps)

    def _work(self) -> Steps:
        photo = Do(SUCCEEDS)
        return self._pick([(), (photo,), (Wait(2.0),), (Wait(2.0), photo)])

    def _height(self) -> float | None:
        low_m, high_m = self._limits.min_height_m, self._limits.max_height_m
        allowed = [each for each in (0.8, 1.5, 2.0, 2.5) if low_m <= each <= high_m]
        return self._pick(allowed) if self._flies and self._chance(0.4) else None

    def _place(self) -> str:
        return self._places(1)[0]

    def _places(self, count: int) -> tuple[str, ...]:
        """Choose the next places among the nearest, which keeps the programs short."""
        near = self._nearest(self._at, self._open())[: count + 1]
        self._at = tuple(near[at] for at in self._rng.permutation(len(near))[:count])
        self._named.update(self._at)
        return self._at

    def _unnamed(self) -> str:
        """Choose the next place, which no other phrase will visit. It may be that none is left."""
        left = [name for name in self._free if name not in self._named]
        if not left or len(self._free) <= 3:
            raise CrowdedError
        self._at = (self._reserved(self._pick(self._nearest(self._at, left)[:2])),)
        return self._at[0]

    def _open(self) -> list[str]:
        elsewhere = [name for name in self._free if name not in self._at]
        return elsewhere if len(elsewhere) > 1 else self._free

    def _nearest(self, to: Sequence[str], among: Sequence[str]) -> list[str]:
        middle = np.mean([self._spots[name] for name in to], axis=0)
        return sorted(among, key=lambda name: math.dist(self._spots[name], middle))

    def _reserved(self, name: str) -> str:
        self._free.remove(name)
        return name

    def _chance(self, share: float) -> bool:
        return bool(self._rng.random() < share)

    def _pick(self, choices: Sequence[_T]) -> _T:
        return choices[int(self._rng.integers(len(choices)))]
