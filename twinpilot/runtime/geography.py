"""Turns the points that a scenario gives as `{lat: ..., lon: ...}` into metres on its site."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from twinpilot.runtime.earth import LatLon
from twinpilot.runtime.errors import InputError, SettingError

KEYS_WITH_POINTS = ("places", "areas", "fence", "no_go", "surveyed")
DEEPEST_POINT = 4  # under its key, as in no_go: name, polygon, corner
HAIR = 0.1  # as metres no two places are this near, and as degrees it is 11 km
LEAST_LONE_DEGREES = 15.0  # from 0, 0, as nearly all land is
MOST_TYPED_DECIMALS = 9  # with more, a program has worked the number out


def with_origin(block: dict[str, Any]) -> dict[str, Any]:
    """Make the first point in degrees the origin, unless the block has one."""
    points = [each for key in KEYS_WITH_POINTS for each in _points(block.get(key), key)]
    in_degrees = [(key, point) for key, point in points if isinstance(point, dict)]
    if block.get("origin") is not None or not in_degrees:
        return block
    key, first = in_degrees[0]
    for other in keys_in_metres(block):
        raise InputError(
            f"{key} is in degrees and {other} in metres; give both in degrees, or say where the "
            "metres count from, like origin: {lat: 47.3977, lon: 8.5456}"
        )
    lat, lon = _degrees(first, key)
    if abs(lat) > 90 or abs(lon) > 180:  # which is refused under the point's own key
        lat = lon = 0.0
    return block | {"origin": {"lat": lat, "lon": lon}}


def in_metres(value: Any, origin: LatLon, name: str = "it", depth: int = 0) -> Any:
    """Return a key's value with each point in degrees replaced. A refusal calls it `name`."""
    if _is_in_degrees(value):
        level = origin.east_north_m(*_degrees(value, name), name, "the site's origin")
        return [*level, value["height"]] if "height" in value else level
    if depth > DEEPEST_POINT:
        return value
    if isinstance(value, dict):
        return {
            key: in_metres(each, origin, name if depth else f"'{key}'", depth + 1)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [in_metres(each, origin, name, depth + 1) for each in value]
    return value


def keys_in_metres(block: Mapping[str, Any]) -> list[str]:
    points = (each for key in KEYS_WITH_POINTS for each in _points(block.get(key), key))
    return [key for key, point in points if not isinstance(point, dict)]


def refuse_bare_degrees(block: Mapping[str, Any]) -> None:
    """Raise `SettingError` if a key's points are written as metres, and plainly are degrees."""
    refuse_degrees_near(block.get("origin"), block)
    for key in KEYS_WITH_POINTS:
        found = _points(block.get(key), f"domain.{key}")
        pairs = {tuple(at[:2]): name for name, at in reversed([*found]) if _is_a_pair(at)}
        if pairs and are_degrees([*pairs], outdoors=block.get("body") == "uav"):
            (lat, lon), name = pairs.popitem()
            lat, lon = (lat, lon) if abs(lat) <= 90 else (lon, lat)
            raise SettingError(
                name,
                f"two bare numbers are metres, and these look like degrees; write {{lat: {lat}, "
                f"lon: {lon}}} if that is their order, or round metres to centimetres",
            )


def refuse_degrees_near(origin: Any, block: Mapping[str, Any]) -> None:
    """Raise `SettingError` for two bare numbers that are all but the origin's, in either order.

    With no `origin`, the block's first point in degrees stands for it.
    """
    points = [each for key in KEYS_WITH_POINTS for each in _points(block.get(key), f"domain.{key}")]
    origin = origin or next((at for _, at in points if isinstance(at, dict)), None)
    centre = [origin.get("lat"), origin.get("lon")] if isinstance(origin, dict) else None
    if not (centre and _is_a_pair(centre)):
        return
    for name, at in points:
        for lat, lon in (at[:2], at[1::-1]) if _is_a_pair(at) else ():
            if abs(lat - centre[0]) < HAIR and abs(lon - centre[1]) < HAIR:
                raise SettingError(
                    name,
                    "two bare numbers are metres, and these are degrees near the site's origin; "
                    f"write {{lat: {lat}, lon: {lon}}}, or move a point in metres by {2 * HAIR} m",
                )


def _is_a_pair(point: Any) -> bool:
    """Say whether a point begins with two numbers, other than the origin's."""
    is_list = isinstance(point, list | tuple) and len(point) >= 2
    return is_list and {*map(type, point[:2])} <= {int, float} and any(point[:2])


def are_degrees(pairs: Sequence[tuple[float, ...]], *, outdoors: bool) -> bool:
    """Several points show it by how near each other they are, and a lone one by its decimals."""
    if not all(abs(a) <= 180 and abs(b) <= 180 and min(abs(a), abs(b)) <= 90 for a, b in pairs):
        return False
    decimals = [-int(Decimal(str(each)).as_tuple().exponent) for pair in pairs for each in pair]
    first = pairs[0]
    if pairs[1:]:
        is_a_speck = all(math.dist(each, first) < HAIR for each in pairs)
        return is_a_speck and max(decimals) >= 3 and math.hypot(*first) > 1
    is_typed = outdoors or max(decimals) <= MOST_TYPED_DECIMALS
    is_fine = max(decimals) >= 4 or (outdoors and min(decimals) >= 3)
    return is_typed and is_fine and math.hypot(*first) >= LEAST_LONE_DEGREES


def _points(value: Any, key: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each point in a value, in degrees or in metres, with its dotted key."""
    is_list = isinstance(value, list | tuple)
    if _is_in_degrees(value) or (is_list and value and isinstance(value[0], int | float)):
        yield key, value
    elif isinstance(value, dict) and depth <= DEEPEST_POINT:
        for name, each in value.items():
            yield from _points(each, f"{key}.{name}", depth + 1)
    elif is_list and depth <= DEEPEST_POINT:
        for each in value:
            yield from _points(each, key, depth + 1)


def _is_in_degrees(value: Any) -> bool:
    """Tell a point from a block of places, which may have one that is called "lat"."""
    return isinstance(value, dict) and any(
        isinstance(value.get(key), int | float | str) for key in ("lat", "lon", "latitude")
    )


def _degrees(point: Mapping[str, Any], name: str) -> tuple[float, float]:
    lat, lon = point.get("lat"), point.get("lon")
    if {type(lat), type(lon)} <= {int, float} and point.keys() <= {"lat", "lon", "height"}:
        return point["lat"], point["lon"]
    raise InputError(
        f"{name} should be in decimal degrees, like {{lat: 47.3985, lon: 8.5470}}; "
        "a place may add its height over the place of take-off, as `height`"
    )
