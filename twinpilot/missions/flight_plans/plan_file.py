"""Reads the text of a .plan file: its home, its numbered items and its geofence."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from twinpilot.runtime.errors import InputError

MOST_ITEMS = 5000
ARDUPILOT = 3  # of MAV_AUTOPILOT
WAYPOINT_LISTS = "QGC WPL"

T = TypeVar("T")
Position = Annotated[tuple[float, ...], msgspec.Meta(min_length=2, max_length=3)]


class Item(NamedTuple):
    """One MAVLink command, with the number that QGroundControl shows. What it leaves unset is NaN.

    A `pattern`, such as a structure scan, is an item whose commands the file does not hold.
    """

    number: int
    command: int = 0
    frame: int = 0
    params: tuple[float, ...] = ()
    jump_id: int | None = None
    continues: bool = True
    pattern: str = ""


class Zone(NamedTuple):
    """A part of the geofence: a polygon's corners or, with a radius, a circle's centre."""

    includes: bool
    points: tuple[Position, ...]
    radius_m: float | None = None


class FlightPlan(NamedTuple):
    """`home` is a latitude, a longitude and an altitude above the sea."""

    vehicle_type: int
    is_for_ardupilot: bool
    home: tuple[float, float, float]
    hover_mps: float
    cruise_mps: float
    items: tuple[Item, ...]
    zones: tuple[Zone, ...]


def parse_plan(text: str) -> FlightPlan:
    """Parse a plan, or raise `InputError` if it is none. Whether it can be flown is not asked."""
    if text.startswith(WAYPOINT_LISTS):
        raise InputError("it is a list of waypoints; open it in QGroundControl, and save a .plan")
    try:
        tree = json.loads(text)  # which takes the NaN that scripts write for QGroundControl's null
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not the JSON of a QGroundControl plan: {error}") from None
    plan = _checked(tree, _File, "it is no QGroundControl plan")
    if (plan.file_type, plan.version) != ("Plan", 1):
        raise InputError('its fileType should be "Plan", and its version 1')
    mission, items = plan.mission, list[Item]()
    for entry in _flattened(mission.items):
        if len(items) == MOST_ITEMS:
            raise InputError(f"it has more than {MOST_ITEMS:,} items; split it up")
        items.append(_item(len(items) + 1, entry))
    return FlightPlan(
        mission.vehicle_type,
        mission.firmware_type == ARDUPILOT,
        mission.planned_home_position,
        mission.hover_speed,
        mission.cruise_speed,
        tuple(items),
        tuple(_zones(plan.geo_fence)),
    )


class _SimpleItem(msgspec.Struct, rename="camel"):
    command: int
    frame: int
    params: tuple[float | None, ...]
    coordinate: tuple[float | None, ...] = ()  # the last three params, in older files
    do_jump_id: int | None = None
    auto_continue: bool = True


class _Mission(msgspec.Struct, rename="camel"):
    items: list[dict[str, Any]]
    planned_home_position: tuple[float, float, float]
    vehicle_type: int = 0
    firmware_type: int = 0
    hover_speed: float = 0.0
    cruise_speed: float = 0.0


class _Disc(msgspec.Struct):
    center: Position
    radius: float


class _Circle(msgspec.Struct):
    circle: _Disc
    inclusion: bool


class _Polygon(msgspec.Struct):
    polygon: tuple[Position, ...]
    inclusion: bool


class _GeoFence(msgspec.Struct):
    circles: tuple[_Circle, ...] = ()
    polygons: tuple[_Polygon, ...] = ()
    polygon: tuple[Position, ...] = ()  # the only one, in older files


class _File(msgspec.Struct, rename="camel"):
    file_type: str
    mission: _Mission
    geo_fence: _GeoFence = msgspec.field(default_factory=_GeoFence)
    version: int = 1


def _checked(tree: Any, kind: type[T], refusal: str) -> T:
    try:
        return msgspec.convert(tree, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{refusal}: {error}") from None


def _flattened(entries: list[dict[str, Any]]) -> Iterator[Any]:
    """Put the items of each survey and corridor scan in its place, as an autopilot gets them."""
    for entry in entries:
        transects = entry.get("TransectStyleComplexItem")
        inner = transects.get("Items") if isinstance(transects, dict) else None
        yield from inner if inner and isinstance(inner, list) else [entry]


def _item(number: int, entry: Any) -> Item:
    if isinstance(entry, dict) and entry.get("type") == "ComplexItem":
        return Item(number, pattern=f"{entry.get('complexItemType') or 'pattern'!s:.40}")
    item = _checked(entry, _SimpleItem, f"item {number}")
    given = item.params if len(item.params) == 7 else item.params + item.coordinate
    params = tuple(math.nan if each is None else each for each in given)
    if len(params) != 7 or any(map(math.isinf, params)):
        raise InputError(f"item {number}: it should have 7 params, each a finite number or null")
    return Item(number, item.command, item.frame, params, item.do_jump_id, item.auto_continue)


def _zones(fence: _GeoFence) -> Iterator[Zone]:
    if fence.polygon:
        yield Zone(True, fence.polygon)
    yield from (Zone(each.inclusion, each.polygon) for each in fence.polygons)
    for each in fence.circles:
        yield Zone(each.inclusion, (each.circle.center,), each.circle.radius)
