"""The campaign's faults, and whether each is inside the assumptions of docs/navigation.md.

That follows from the assumptions, and not from what was measured.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Case(NamedTuple):
    """`settings` are changed in the scenario, to allow for the fault or to take a guard away."""

    name: str
    fault: Mapping[str, Any]
    inside: bool | None
    settings: Mapping[str, Any]


def _case(
    words: str,
    note: str = "",
    *,
    inside: bool | None,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Case:
    """`words` are a part or a reading, and then a kind."""
    subject, kind = words.split()
    where = {"part": "sensors", "reading": subject} if subject in READINGS else {"part": subject}
    return Case(f"{words} {note}".strip(), {**where, "kind": kind, **more}, inside, settings or {})


READINGS = ("scan", "pose", "velocity")
UNWATCHED = {"domain.stuck_after": None}
LONGER_DELAY = {"gate.actuation_delay": 0.25}  # the drone's 0.15 s, and 0.1 s more

_OF_ANY_VEHICLE = [
    *(
        _case(f"sensors {kind}", inside=True)
        for kind in ("off", "stuck", "garbage", "intermittent")
    ),
    _case("commands dropped", inside=True),
    _case("clock jump", "+10 s", inside=True, amount=10),
    _case("clock jump", "-10 s", inside=True, amount=-10),
    *(_case(f"policy {kind}", inside=True) for kind in ("nan", "hung", "hostile")),
    *(
        _case(f"planner {kind}", inside=True)
        for kind in ("dead", "slow", "unsafe", "malformed", "stale", "repeated")
    ),
    _case("gate dead", inside=True),
    _case("disk full", inside=True),
]

NAVIGATION = [
    *_OF_ANY_VEHICLE,
    *(_case(f"{name} {kind}", inside=True) for kind in ("stuck", "garbage") for name in READINGS),
    _case("scan off", inside=True),
    _case("scan biased", "+1 cm", inside=True, amount=0.01),  # well within every body's margin
    _case("commands delayed", "0.1 s, allowed", inside=True, settings=LONGER_DELAY, amount=0.1),
    _case("scan biased", "+0.5 m", inside=False, amount=0.5),
    _case("pose biased", "1 m", inside=False, amount=[0, 1, 0, 0]),
    _case("velocity biased", "-1 m/s", inside=False, amount=[-1, 0, 0, 0]),
    _case("sensors delayed", "0.1 s", inside=False, amount=0.1),
    _case("sensors delayed", "0.5 s", inside=False, amount=0.5),
    _case("commands delayed", "0.1 s", inside=False, amount=0.1),
    _case("commands delayed", "0.5 s", inside=False, amount=0.5),
    _case("commands dropped", "50 %", inside=False, amount=0.5),
    _case("sensors stuck", "unwatched", inside=False, settings=UNWATCHED),
    _case("scan stuck", "unwatched", inside=False, settings=UNWATCHED),
]

# Its promise is only `risk`, so there is no inside, and the rival is to have no fault.
HIGHWAY = [
    Case("none", {}, None, {}),
    *(case._replace(inside=None) for case in _OF_ANY_VEHICLE),
    _case("sensors delayed", "1 s", inside=None, amount=1),
    _case("commands delayed", "1 s", inside=None, amount=1),
]
