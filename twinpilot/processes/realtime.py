"""What the pilot's and the gate's processes do to keep time."""

from __future__ import annotations

import ctypes
import gc
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Under the kernel's interrupt threads, which have 50.
PRIORITIES = {"watchdog": 42, "gate": 41, "pilot": 40}
REFUSED = (
    "real-time priority was refused, so other programs can delay a tick; "
    "set LimitRTPRIO=50 in the systemd unit, or rtprio 50 in /etc/security/limits.conf"
)
COLLECT_S, OVERDUE_S = 1.0, 5.0
_MADV_COLLAPSE = 25


def ask_for_priority(part: str) -> bool:
    """Ask for real-time priority for every thread so far. Later ones and children get none."""
    if not hasattr(os, "SCHED_RESET_ON_FORK"):
        return False
    policy, priority = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITIES[part])
    try:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setscheduler(int(thread), policy, priority)
    except OSError:
        return False
    return True


def use_huge_pages() -> None:
    """Put the heap on huge pages, since each tick starts cold and would miss in the TLB.

    Linux refuses before 6.1, or where it has none to spare, and then nothing changes.
    """
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, access, _, _, _, *name = line.split()
            if access == b"rw-p" and name in ([], [b"[heap]"]):
                start, end = (int(each, 16) for each in span.split(b"-"))
                size = ctypes.c_size_t(end - start)
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), size, _MADV_COLLAPSE)


class Collector:
    """Collects garbage between ticks alone. What was built before is never looked at again."""

    def __init__(self) -> None:
        gc.collect()
        gc.freeze()
        gc.disable()
        self._collected_s = time.monotonic()

    def rest(self, *, tick_over: bool) -> None:
        """Collect if it is time. Call it often, so that it also collects with no ticks."""
        if time.monotonic() - self._collected_s > (COLLECT_S if tick_over else OVERDUE_S):
            gc.collect()
            self._collected_s = time.monotonic()


def start_keeping_time(part: str, warn: Callable[[str], None]) -> Collector:
    """Make a real vehicle's pilot or gate fit for real time, once it is built."""
    collector = Collector()
    use_huge_pages()
    if not ask_for_priority(part):
        warn(REFUSED)
    return collector
