"""Something fails at top speed, and twinpilot has to name it and to stop."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from twinpilot.acceptance.results import Verdict
from twinpilot.acceptance.rig import PATIENCE_S, Rig
from twinpilot.acceptance.takeovers import WATCHED_S, overriding
from twinpilot.runtime.engagement import Mode

NAMED_WITHIN_S = 5.0


@contextmanager
def _silent_lidar(rig: Rig) -> Iterator[None]:
    rig.lidar_works = False
    yield
    rig.lidar_works = True


@contextmanager
def _silent_rangers(rig: Rig) -> Iterator[None]:
    rig.rangers_work = False
    yield
    rig.rangers_work = True


@contextmanager
def _lost_gps(rig: Rig) -> Iterator[None]:
    rig.simulator.command(*rig.firmware.gps_off)
    try:
        yield
    finally:
        rig.simulator.command(*rig.firmware.gps_on)


_FAULTS: dict[str, tuple[Callable[[Rig], AbstractContextManager[None]], tuple[str, ...]]] = {
    "a silent lidar": (_silent_lidar, ("ranger_silent",)),
    "a silent vertical ranger": (_silent_rangers, ("ranger_silent",)),
    "lost GPS": (_lost_gps, ("gps_lost", "bad_estimate")),
}


def fault(rig: Rig, number: int, seed: int) -> Verdict:
    """The fault ends as the pilot takes over, and twinpilot must not then come back."""
    fitting = [name for name in _FAULTS if rig.domain.vertical_range or "vertical" not in name]
    rig.note(what := fitting[number % len(fitting)])
    failing, incidents = _FAULTS[what]
    console, holding = rig.console, rig.firmware.manual[0]
    rig.cruise()
    rig.expect(PATIENCE_S, lambda: console.mode is Mode.ENGAGED, "it was in a backup beforehand")
    console.lines.clear()
    rig.note("the fault begins")
    with failing(rig):
        began_s = time.monotonic()
        stopping = rig.wait(NAMED_WITHIN_S, lambda: console.said(Mode.BACKUP))
        taken_s = time.monotonic() - began_s
        named = rig.wait(NAMED_WITHIN_S - taken_s, lambda: console.said(*incidents))
        rig.switch_to(holding)
    modes: list[int] = []
    rig.wait(WATCHED_S, lambda: modes.append(rig.simulator.mode))
    if not stopping:
        return Verdict(what, None, rig.with_last_words("there was no backup"))
    if not named:
        return Verdict(what, taken_s, f"there was no incident {' or '.join(incidents)}")
    return Verdict(what, taken_s, overriding(holding, modes, rig.relay.answers))
