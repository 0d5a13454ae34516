"""The roads that ship: a straight one, and highway-env's, with y turned to point left."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from twinpilot.domains.highway.road import LANE_WIDTH_M, lane_centre
from twinpilot.domains.highway.settings import FARTHEST_M, Lane

ARMS = ("south", "east", "north", "west")  # each is the last one turned left by a right angle


class Layout(NamedTuple):
    """Holds a road's lanes, and the names of those that the route passes, in order."""

    lanes: tuple[Lane, ...]
    route: tuple[str, ...]

    def as_settings(self) -> dict[str, Any]:
        road = [lane.model_dump(mode="json", exclude_defaults=True) for lane in self.lanes]
        return {"road": road, "route": list(self.route)}


def _lane(name: str, points: Iterable[complex], **keys: Any) -> Lane:
    return Lane(name=name, points=tuple((each.real, each.imag) for each in points), **keys)


def _abreast(name: str, lines: list[list[complex]], then: str = "", **keys: Any) -> list[Lane]:
    """Make lanes from left to right, each of which leads to its like in the stretch `then`."""
    return [
        _lane(
            f"{name} {index}",
            line,
            left=f"{name} {index - 1}" if index else None,
            right=f"{name} {index + 1}" if index + 1 < len(lines) else None,
            next=(f"{then} {index}",) if then else (),
            **keys,
        )
        for index, line in enumerate(lines)
    ]


def _along_x(from_m: float, to_m: float, lanes: int) -> list[list[complex]]:
    return [[complex(x_m, lane_centre(lane)) for x_m in (from_m, to_m)] for lane in range(lanes)]


def _arc(centre: complex, radius_m: float, from_deg: float, to_deg: float) -> list[complex]:
    count = math.ceil(math.radians(abs(to_deg - from_deg)) * radius_m / 1.5) + 1
    return [
        centre + cmath.rect(radius_m, each)
        for each in np.radians(np.linspace(from_deg, to_deg, count))
    ]


def _turned(points: Iterable[complex], arm: int) -> list[complex]:
    return [each * 1j**arm for each in points]


def straight(lanes: int) -> Layout:
    return Layout(tuple(_abreast("road", _along_x(-FARTHEST_M, FARTHEST_M, lanes))), ("road 0",))


def merge() -> Layout:
    """Lay out two lanes, and a ramp on the right that runs beside them for 80 m and ends."""
    bend = [
        complex(x_m, -11.25 - 3.25 * math.cos(math.pi * (x_m - 150) / 80))
        for x_m in range(150, 231, 5)
    ]
    lanes = (
        *_abreast("before", _along_x(0, 230, 2), "beside"),
        *_abreast("beside", _along_x(230, 310, 2), "after"),
        *_abreast("after", _along_x(310, 700, 2)),
        _lane("ramp", [-14.5j, *bend], next=("slip road",)),
        _lane("slip road", [230 - 8j, 310 - 8j], left="beside 1"),
    )
    return Layout(lanes, ("before 1", "after 1"))


RING_RADII_M = (20.0, 24.0)
ROUNDABOUT_LIMIT_MPS = 20.0


def roundabout() -> Layout:
    """Lay out a ring of two lanes with four arms, and a route from the south to the north."""
    lanes = (lane for arm in range(4) for lane in _roundabout_arm(arm))
    return Layout(tuple(lanes), ("south in", "north out"))


def _roundabout_arm(arm: int) -> list[Lane]:
    name, onward, limit = ARMS[arm], ARMS[(arm + 1) % 4], {"speed_limit": ROUNDABOUT_LIMIT_MPS}
    flare = [complex(7 - 5 * math.cos(math.tau * t / 85), t - 42.5) for t in np.linspace(0, 17, 7)]
    past, on = ([_arc(0, r, *ends) for r in RING_RADII_M] for ends in ((-114, -66), (-66, -24)))
    leaving = [-each.conjugate() for each in reversed(flare)]
    lanes = [
        _lane(f"{name} in", _turned([2 - 170j, flare[0]], arm), next=(f"{name} entry",), **limit),
        _lane(
            f"{name} entry",
            _turned([*flare, on[1][0]], arm),
            next=(f"after {name} 1",),
            gives_way_to=(f"past {name} 1",),
            **limit,
        ),
        _lane(f"{name} out", _turned([*leaving, -2 - 170j], arm), **limit),
        *_abreast(f"past {name}", [_turned(each, arm) for each in past], f"after {name}", **limit),
    ]
    ring = _abreast(f"after {name}", [_turned(each, arm) for each in on], f"past {onward}", **limit)
    for index, lane in enumerate(ring):  # either lane may be left for the exit
        way_out = _turned([past[index][0], leaving[0]], arm + 1)
        lanes.append(_lane(f"{onward} exit {index}", way_out, next=(f"{onward} out",), **limit))
        lanes.append(lane.model_copy(update={"next": (*lane.next, lanes[-1].name)}))
    return lanes


JUNCTION_M, APPROACH_M = 11.0, 100.0  # from its middle to its edge, and from there on
INTERSECTION_LIMIT_MPS = 10.0
TURNS = {"right": 1, "straight": 2, "left": 3}  # arms on from where it comes


def intersection() -> Layout:
    """Lay out a crossroads whose major road runs from east to west, and a left turn onto that."""
    lanes = (lane for arm in range(4) for lane in _intersection_arm(arm))
    return Layout(tuple(lanes), ("south in", "west out"))


def _intersection_arm(arm: int) -> list[Lane]:
    name, side_m, far_m = ARMS[arm], LANE_WIDTH_M / 2, JUNCTION_M + APPROACH_M
    stop_line, limit = complex(side_m, -JUNCTION_M), {"speed_limit": INTERSECTION_LIMIT_MPS}
    ways = {
        "right": _arc(JUNCTION_M * (1 - 1j), JUNCTION_M - side_m, 180, 90),
        "straight": [stop_line, stop_line.conjugate()],
        "left": _arc(JUNCTION_M * (-1 - 1j), JUNCTION_M + side_m, 0, 90),
    }
    approach = _turned([complex(side_m, -far_m), stop_line], arm)
    leaving = _turned([complex(-side_m, -JUNCTION_M), complex(-side_m, -far_m)], arm)
    across = [
        _lane(
            f"{name} {turn}",
            _turned(points, arm),
            next=(f"{ARMS[(arm + TURNS[turn]) % 4]} out",),
            gives_way_to=_outranking(arm, turn),
            **limit,
        )
        for turn, points in ways.items()
    ]
    return [
        _lane(f"{name} in", approach, next=tuple(each.name for each in across), **limit),
        _lane(f"{name} out", leaving, **limit),
        *across,
    ]


def _outranking(arm: int, turn: str) -> tuple[str, ...]:
    """Name the ways across that go first: the major road's, and then any but a left turn."""
    return tuple(
        f"{ARMS[other]} {theirs}"
        for other in range(4)
        for theirs in TURNS
        if other != arm and (other % 2, theirs != "left") > (arm % 2, turn != "left")
    )


def mixed() -> Layout:
    """Lay out a road to train on: a motorway, an exit, a slip road and a crossroads."""

    def northward(from_m: float, to_m: float, lanes: int) -> list[list[complex]]:
        return [[each * 1j + 2 for each in line] for line in _along_x(from_m, to_m, lanes)]

    motorway = _abreast("motorway", northward(-4500, -1500, 3), "through")
    narrowing = _abreast("narrowing", northward(-1100, -600, 2), speed_limit=25.0)
    lanes = (
        *motorway[:2],
        motorway[2].model_copy(update={"next": ("exit",)}),
        _lane("exit", northward(-1500, -1300, 3)[2], next=("slip road",), speed_limit=20.0),
        _lane("slip road", northward(-1300, -1100, 3)[2], left="beside 1"),
        *_abreast("through", northward(-1500, -1300, 2), "beside"),
        *_abreast("beside", northward(-1300, -1100, 2), "narrowing"),
        narrowing[0].model_copy(update={"next": ("street",)}),
        narrowing[1],
        _lane("street", northward(-600, -111, 1)[0], next=("south in",), speed_limit=14.0),
        *intersection().lanes,
    )
    return Layout(lanes, ("motorway 0", "exit", "west out"))


LAYOUTS: dict[str, Callable[[], Layout]] = {
    "merge": merge,
    "roundabout": roundabout,
    "intersection": intersection,
    "mixed": mixed,
}
