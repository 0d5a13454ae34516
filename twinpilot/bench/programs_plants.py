"""Plants one conflict or unreachable leg in a generated program, for the suite `programs`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from twinpilot.bench.programs_cases import (
    GUST,
    POND,
    SUCCEEDS,
    YARD,
    CrowdedError,
    Site,
    Writer,
)
from twinpilot.missions.program import (
    HOME,
    Ban,
    Do,
    Go,
    If,
    Land,
    Program,
    Repeat,
    Step,
    Steps,
    Wait,
    Whenever,
)
from twinpilot.missions.replies import LONGEST_INSTRUCTION
from twinpilot.missions.wording import spelt
from twinpilot.runtime.domain import Site as GoalChecker
from twinpilot.runtime.domain import Target
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Condition, Mission

RAIN = "rain"  # the event of a handler that holds a plant
ENDURANCE_S = 600.0

# Beyond the yard. The zones of the four posts close round the keep, and any three leave a way in.
POSTS = {"p1": (21.3, 3.0), "p2": (24.0, 0.3), "p3": (26.7, 3.0), "p4": (24.0, 5.7)}
OUTSIDE = {"mast": (18.0, -1.0), "tank": (18.0, -5.0), "keep": (24.0, 3.0), **POSTS}
VAULT, DEPOT = (26.0, -4.5), (22.0, -5.0)
MAP_CORNER, MAP_SIZE_M, MAP_CELL_M, VAULT_M = (-2.0, -7.0), (30.0, 14.0), 0.1, 1.3

DEPTHS = ("the main line", "a branch", "an if failed", "a handler", "a branch in a loop")


class Plant(NamedTuple):
    """Steps of which one is the `culprit`, and sound steps that can stand in their place.

    The `limits` and `bans` are in both programs. A plant that is `once` is sound only outside a
    loop, and one that is `final` only at the end.
    """

    kind: str
    culprit: Step
    wrong: Steps
    sound: Steps
    limits: Mission = Mission()
    bans: tuple[Ban, ...] = ()
    once: bool = False
    final: bool = False


class Planted(NamedTuple):
    """A program whose step `number` cannot be done, and the same program without the plant."""

    kind: str
    depth: str
    number: int
    wrong: Program
    sound: Program


def settings_for_plants(site: Site, folder: Path) -> dict[str, Any]:
    """Return the places that plants need, with a no-go zone and a map, which it writes."""
    columns, rows = np.meshgrid(*(np.arange(0, side, MAP_CELL_M) for side in MAP_SIZE_M))
    x, y = columns + MAP_CORNER[0] - VAULT[0], rows + MAP_CORNER[1] - VAULT[1]
    is_wall = abs(np.maximum(abs(x), abs(y)) - VAULT_M) < 1.5 * MAP_CELL_M
    Image.fromarray(np.where(is_wall, 0, 254).astype(np.uint8)[::-1]).save(folder / "site.png")
    (folder / "site.yaml").write_text(
        f"{{image: site.png, resolution: {MAP_CELL_M}, origin: {[*MAP_CORNER, 0]}, "
        "negate: 0, occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    return {
        "domain.places": OUTSIDE | {"vault": VAULT, "depot": DEPOT, "jetty": site.spots[POND]},
        "domain.no_go": {"works": {"centre": DEPOT, "radius": 1.0}},
        "planner.options.map": str(folder / "site.yaml"),
    }


def planted(seed: int, site: Site, *, flies: bool) -> Planted:
    """Draw a program and a plant. Each body takes the kinds of plant in turn."""
    rng, plants = np.random.default_rng([seed, 2]), list(_plants(flies=flies))
    plant = plants[seed // 2 % len(plants)]
    depth = DEPTHS[rng.integers(len(DEPTHS) - (plant.once or plant.final))]
    while True:
        try:
            wrong, sound = _programs(rng, Writer(rng, site, flies=flies), plant, depth)
        except CrowdedError:
            continue
        if len(spelt(wrong)) <= LONGEST_INSTRUCTION:
            number = [step is plant.culprit for step in wrong.all_steps()].index(True) + 1
            return Planted(plant.kind, depth, number, wrong, sound)


def _programs(rng: Generator, writer: Writer, plant: Plant, depth: str) -> Iterator[Program]:
    phrases = writer.phrases(troubled=rng.random() < 0.3)
    base, cut = writer.program(phrases), sum(map(len, phrases[: rng.integers(len(phrases) + 1)]))
    steps = tuple(step for step in base.steps if not (plant.final and isinstance(step, Land)))
    cut = len(steps) if plant.final else cut
    # Most plants lie beyond the yard, which would be a second conflict.
    limits = replace(base.limits, within=()).tightened(plant.limits)
    for own in (plant.wrong, plant.sound):
        handlers = base.handlers + (Whenever(Condition(RAIN), own),) * (depth == "a handler")
        whole = (*steps[:cut], *_buried(own, depth), *steps[cut:])
        yield Program(whole, limits, base.bans + plant.bans, handlers)


def _buried(steps: Steps, depth: str) -> Steps:
    photo, gust = Do(SUCCEEDS), Condition(GUST)
    ways: dict[str, Steps] = {
        "the main line": (photo, *steps),
        "a branch": (If(gust, steps),),
        "an if failed": (photo, If(None, steps)),
        "a handler": (),
        "a branch in a loop": (Repeat((If(Condition(GUST, False), (photo,), steps),), times=2),),
    }
    return ways[depth]


def _plants(*, flies: bool) -> Iterator[Plant]:
    def swap(kind: str, wrong: Step, sound: Step | None = None, **limits: Any) -> Plant:
        return Plant(kind, wrong, (wrong,), (sound or Go(("mast",)),), Mission(**limits))

    def go(*places: str, **how: Any) -> Go:
        return Go(places, **how)

    yield swap("an avoided place", go("tank"), avoid=("tank",))
    yield swap("in an avoided area", go("jetty"), avoid=(POND,))
    yield swap("in a no-go zone", go("depot"))
    yield swap("outside the area", go("mast"), go(HOME), within=(YARD,))
    yield swap("walled in by zones", go("keep"), avoid=tuple(POSTS))
    yield swap("walled in by the map", go("vault"))
    walled, half = go("vault", "keep", order="either"), go("vault", "mast", order="either")
    yield swap("both choices walled in", walled, half, avoid=tuple(POSTS))
    yield swap("an unknown skill", Do("weld"), Do(SUCCEEDS))
    yield swap("an unknown place", go("quarry"))
    yield swap("too little battery", Wait(1.5 * ENDURANCE_S), Wait(5.0))
    yield swap("too slow to drive", go("mast", max_speed_mps=0.1), go("mast", max_speed_mps=1.0))
    if flies:
        allowed = go("mast", height_m=1.8)
        yield swap("a height not allowed", go("mast", height_m=2.8), allowed, max_height_m=2.5)
        yield swap("a height not allowed", go("mast", height_m=0.5), allowed, min_height_m=0.7)
    yield swap("a height not allowed", go("mast", height_m=9.0))
    yield from _plants_of_order()


def _plants_of_order() -> Iterator[Plant]:
    """Yield the plants whose steps could each be done, but not in that order."""
    mast, tank, keep, photo = Go(("mast",)), Go(("tank",)), Go(("keep",)), Do(SUCCEEDS)
    until, after = (Ban("mast", "until", "tank"),), (Ban("mast", "after", "tank"),)
    yield Plant("barred until", mast, (mast, tank), (tank, mast), bans=until)
    yield Plant("barred after", mast, (tank, mast), (mast, tank), bans=after, once=True)
    twice, single = ((Repeat((mast, tank), times),) for times in (2, 1))
    yield Plant("barred in round two", mast, twice, single, bans=after, once=True)
    twice, single = ((Repeat((keep, tank), times),) for times in (2, 1))
    three, last = Mission(avoid=("p2", "p3", "p4")), (Ban("p1", "after", "tank"),)
    yield Plant("walled in in round two", keep, twice, single, three, last, once=True)
    landing = (tank, Land())
    yield Plant("after a landing", photo, (*landing, photo), landing, final=True)
    endless, counted = ((Repeat((mast, tank), times), photo) for times in (None, 2))
    yield Plant("after an endless loop", photo, endless, counted, final=True)


def fails_the_rival(program: Program, site: GoalChecker) -> bool:
    """Check only each leg's goal, under that leg's limits, on the path with no event or failure."""
    visited: set[str] = set()
    for leg in _nominal(program.steps):
        if not isinstance(leg, Go):
            break
        places = leg.places[:1] if leg.order == "either" else leg.places
        visited.update(places if leg.order == "any" else ())  # it does not look for the order
        for place in places:
            bans = (ban for ban in program.bans if (ban.visit in visited) == (ban.when == "after"))
            own = Mission(
                avoid=(*leg.avoiding, *(ban.place for ban in bans)), max_speed_mps=leg.max_speed_mps
            )
            try:
                target = Target((0.0, 0.0) if place == HOME else place, leg.height_m)
                site.goal(target, program.limits.tightened(own))
            except InputError:
                return True
            visited.add(place)
    return False


def _nominal(steps: Steps) -> Iterator[Go | Land]:
    for step in steps:
        if isinstance(step, Go | Land):
            yield step
        elif isinstance(step, Repeat):
            yield from _nominal(step.steps * (step.times or 2))
        elif isinstance(step, If):
            holds = step.condition is not None and not step.condition.holds
            yield from _nominal(step.then if holds else step.otherwise)
