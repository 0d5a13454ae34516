"""Gives the keys that `mission.plan` adds to a scenario: a site, a program, and room to fly it.

A limit is widened only where the user has not set it. What vouches for clear air round a real
vehicle is never assumed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from twinpilot.config.scenario import ScenarioSettings
from twinpilot.files import read_text
from twinpilot.missions.flight_plans.plan_file import FlightPlan, Item, Zone, parse_plan
from twinpilot.missions.flight_plans.translation import (
    CAPTURE,
    PHOTO,
    ItemError,
    Locate,
    Translation,
)
from twinpilot.missions.program import Program
from twinpilot.missions.settings import PLAN, SkillSettings, with_program
from twinpilot.missions.wording import spelt
from twinpilot.runtime.earth import LatLon
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.geography import keys_in_metres, refuse_degrees_near
from twinpilot.runtime.types import Mission, Point
from twinpilot.vehicles.mavlink.payload import PAYLOAD_COMMANDS

LARGEST_PLAN_BYTES = 20 << 20
MOST_ZONES, MOST_CORNERS, WIDEST_CIRCLE_M = 32, 256, 9000.0
CIRCLE_SPARE = 1.0013  # since a circle is kept as the polygon inside it
SURROUNDINGS_M = 500.0  # within which a plan with no geofence keeps the vehicle
SURROUNDINGS = f"the {SURROUNDINGS_M:g} m round the plan"
LOWEST_M, USUAL_TOP_M, OVERHEAD_M, LEAST_OVERHEAD_M = 0.4, 3.0, 2.0, 0.5
PAD_M = 10.0
SPARE_S, LONGEST_S, USUAL_ENDURANCE_S = 300.0, 1e6, 1800.0

# Of MAV_TYPE. A generic vehicle is whichever the scenario has.
GENERIC, MULTIROTORS, ROVER = 0, (2, 3, 4, 13, 14, 15, 29, 35, 43), 10
_OTHER_VEHICLES = {1: "a fixed wing", 11: "a boat", 12: "a submarine"}
_OTHER_VEHICLES |= dict.fromkeys(range(19, 26), "a VTOL")

Keys = dict[str, Any]


def read_plan(file: Path) -> FlightPlan:
    text = read_text(file, LARGEST_PLAN_BYTES, "it has more than 20 MiB; split it up")
    try:
        return parse_plan(text)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def plan_keys(
    plan: FlightPlan, settings: ScenarioSettings, is_own: Callable[[str], bool], *, simulated: bool
) -> Keys:
    """Return the dotted keys for a plan. `is_own` says whether the user has set a key."""
    domain: Keys = settings.domain.own | ({} if is_own("domain.places") else {"places": {}})
    flies = _check_vehicle(plan, domain.get("body"))
    origin = _origin(plan, domain, simulated=simulated)
    called = "the plan's home" if domain.get("origin") is None else "domain.origin"

    def locate(lat: float, lon: float, what: str) -> Point:
        return tuple(round(each, 2) for each in origin.east_north_m(lat, lon, what, called))

    route = Translation(plan, locate, partial(_skill_for, settings.mission.skills), flies=flies)
    inside, outside = _geofence(plan, locate, route)
    keys: Keys = {"domain.origin": origin.model_dump()}
    keys |= {} if is_own("domain.places") else {"domain.places": {}}
    places = {name: list(at if flies else at[:2]) for name, at in route.places.items()}
    for block, named in {"places": places, "areas": inside, "no_go": outside}.items():
        keys |= _named_keys(domain, block, named)
    if domain.get("fence") is None and SURROUNDINGS not in inside:
        keys["domain.fence"] = next(iter(inside.values()))  # which outlasts the mission
    limits = Mission(avoid=tuple(outside), within=tuple(inside))
    keys["mission.program"] = spelt(Program(route.steps, limits))
    keys["mission.say"] = _opening(settings.mission.say if is_own("mission.say") else None)
    usual = _simulation(route) if settings.vehicle.name == "pybullet" else {}
    if flies:
        usual |= _room_above(
            route, domain, is_own, origin=LatLon(**_home(plan)), real=not simulated
        )
    return keys | {key: value for key, value in usual.items() if not is_own(key)}


def _check_vehicle(plan: FlightPlan, body: object) -> bool:
    """Say whether the vehicle flies, unless the plan is for another kind."""
    kind = plan.vehicle_type
    if body not in ("uav", "rover", "racecar"):
        raise InputError("a plan needs the navigation domain; take a scenario like uav or px4")
    if kind == GENERIC or kind in (MULTIROTORS if body == "uav" else (ROVER,)):
        return body == "uav"
    if kind == ROVER or kind in MULTIROTORS:
        what, why = "a rover" if kind == ROVER else "a multirotor", f"domain.body is {body}"
    else:
        what, why = _OTHER_VEHICLES.get(kind, "another vehicle"), "only multirotors and rovers fit"
    raise InputError(f"it is a plan for {what} (its vehicleType is {kind}), and {why}")


def _home(plan: FlightPlan) -> dict[str, float]:
    lat, lon, _ = plan.home
    if not (abs(lat) <= 90 and abs(lon) <= 180) or lat == lon == 0:
        why = "; latitude and longitude seem to be swapped" * (90 < abs(lat) <= 180)
        raise InputError(f"its plannedHomePosition, {lat:g}, {lon:g}, is no place to fly from{why}")
    return {"lat": lat, "lon": lon}


def _origin(plan: FlightPlan, domain: Keys, *, simulated: bool) -> LatLon:
    """A simulator sets off from the plan's home, but a real vehicle's metres count from its own."""
    home = LatLon(**_home(plan))
    if domain.get("origin") is not None:
        return LatLon.model_validate(domain["origin"])
    refuse_degrees_near(_home(plan), domain)
    for key in () if simulated else keys_in_metres(domain):
        raise InputError(
            f"domain.{key} is in metres; give it in degrees, or say where the metres count from. "
            f"For the plan's home, set domain.origin to {home}"
        )
    return home


def _named_keys(domain: Keys, block: str, named: Mapping[str, Any]) -> Keys:
    taken = domain.get(block)
    for name in named.keys() & taken.keys() if isinstance(taken, dict) else ():
        raise InputError(f"domain.{block} has a '{name}', and so has the plan; rename it")
    return {f"domain.{block}.{name}": value for name, value in named.items()}


def _opening(said: str | None) -> str:
    if said is not None and with_program(said, "") is None:
        raise InputError(f"mission.say leaves it out; for both, write '{PLAN}; max 1 m/s'")
    return said or PLAN


def _skill_for(skills: Mapping[str, SkillSettings], item: Item) -> str:
    """Name the skill for an item. A file cannot work a payload unless the scenario agrees."""
    if item.command == CAPTURE:
        if PHOTO not in skills:
            raise InputError(f"it takes a photo, and mission.skills has no '{PHOTO}'")
        return PHOTO
    commands = (name for name, kind in PAYLOAD_COMMANDS.items() if kind.number == item.command)
    if (command := next(commands, None)) is None:
        return ""
    params = _stated(item.params)
    for name, skill in skills.items():
        is_the_command = (skill.mavlink or "").upper().removeprefix("MAV_CMD_") == command
        if is_the_command and _stated(skill.params) == params:
            return name
    needed = f"{{mavlink: {command}, params: {params}, simulated: success}}"
    raise InputError(f"no skill does it; declare one under mission.skills, as {needed}")


def _stated(params: tuple[float, ...]) -> list[float]:
    """Return a command's numbers without the zeros at the end. One that is unset is 0."""
    numbers = [0.0 if math.isnan(each) else each for each in params]
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers


def _geofence(plan: FlightPlan, locate: Locate, route: Translation) -> tuple[Keys, Keys]:
    """Return the areas to stay in and those to stay out of, by name."""
    if len(plan.zones) > MOST_ZONES:
        raise InputError(f"its geofence has more than {MOST_ZONES} polygons and circles")
    inside: Keys = {}
    outside: Keys = {}
    for zone in plan.zones:
        areas, kind = (inside, "inclusion") if zone.includes else (outside, "exclusion")
        name = f"{kind} zone {len(areas) + 1}"
        areas[name] = _area(zone, name, locate)
    east_m, north_m = zip(route.home, *(leg.end for leg in route.legs), strict=True)
    box = [
        [round(most(east_m) + side_m, 2), round(most(north_m) + side_m, 2)]
        for most, side_m in ((min, -SURROUNDINGS_M), (max, SURROUNDINGS_M))
    ]
    return inside or {SURROUNDINGS: {"box": box}}, outside


def _area(zone: Zone, name: str, locate: Locate) -> Keys:
    if zone.radius_m is None and not 3 <= len(zone.points) <= MOST_CORNERS:
        raise InputError(f"{name} should have from 3 to {MOST_CORNERS} corners")
    points = [list(locate(lat, lon, name)) for lat, lon, *_ in zone.points]
    if zone.radius_m is None:
        return {"polygon": points}
    if not 0 < zone.radius_m <= WIDEST_CIRCLE_M:
        raise InputError(f"{name} should have a radius of up to {WIDEST_CIRCLE_M:g} m")
    return {"centre": points[0], "radius": zone.radius_m * (1 if zone.includes else CIRCLE_SPARE)}


def _room_above(
    route: Translation, domain: Keys, is_own: Callable[[str], bool], origin: LatLon, *, real: bool
) -> Keys:
    """Return the band that the plan needs, and refuse a climb that the gate would not allow."""
    highest = max(route.legs, key=lambda leg: leg.height_m)
    top_m = max(highest.height_m + OVERHEAD_M, USUAL_TOP_M)
    match domain.get("height_band"):
        case [int() | float() as low_m, int() | float() as high_m] if is_own("domain.height_band"):
            for leg in route.legs:
                if leg.height_m and not low_m <= leg.height_m <= high_m:
                    band = f"domain.height_band is [{low_m}, {high_m}]; widen that, or move it"
                    raise ItemError(leg.item, f"it is at {leg.height_m:g} m, and {band}")
    keys: Keys = {"domain.height_band": [LOWEST_M, top_m]}
    headroom_m = domain.get("headroom")
    if not isinstance(headroom_m, int | float) or domain.get("surveyed") is not None:
        return keys
    if not real:
        return keys | {"domain.headroom": top_m}
    for item, problem in _blind_climbs(route, headroom_m):
        raise ItemError(
            item,
            f"{problem}. Declare where the air is clear, wherever the plan climbs or descends, "
            f"like domain.surveyed: {{centre: {origin}, radius: {PAD_M:g}}}. "
            "With a ranger upward, set domain.headroom to null",
        )
    return keys


def _blind_climbs(route: Translation, headroom_m: float) -> Iterator[tuple[Item, str]]:
    """Yield the climbs that need a ranger upward, which a drone with a headroom may lack."""
    first = route.legs[0]
    if first.height_m + LEAST_OVERHEAD_M > headroom_m:
        yield first.item, f"it is at {first.height_m:g} m, and domain.headroom is {headroom_m}"
    for before, leg in pairwise(route.legs):
        if leg.height_m > before.height_m:
            yield leg.item, "it climbs away from the place of take-off, beyond domain.headroom"


def _simulation(route: Translation) -> Keys:
    """Give an open field, time and charge enough, and an estimate that GPS keeps from drifting."""
    longest_s = min(round(route.longest_s + SPARE_S), LONGEST_S)
    keys = {
        "sim.world": "field",
        "sim.time_limit": longest_s,
        "sim.endurance": max(longest_s, USUAL_ENDURANCE_S),
        "sim.noise.distance_drift": 0,
        "sim.noise.heading_drift": 0,
    }
    return keys | ({"sim.start": list(route.home)} if any(route.home) else {})
