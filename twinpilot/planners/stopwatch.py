"""Tells a process that is slow or hung from one that a busy machine is keeping waiting."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

LONGEST_LOOK_S = 0.25  # a longer gap between two looks means that we were suspended ourselves
_KEPT_WAITING = {b"R", b"D", b"T", b"t"}  # for a core, for the disk, by a signal, by a debugger
_STATE, _USER_TICKS, _SYSTEM_TICKS = 0, 11, 12  # fields of proc_pid_stat(5), after the name


class Stopwatch:
    """Call `look` often, and it keeps two times for the process.

    `spent_s` is how long it has computed or slept, which is what it would have taken on an idle
    machine. `starved_s` is how long it has now been kept waiting without a break.
    """

    def __init__(self, pid: int) -> None:
        self._folder = Path("/proc", str(pid))
        self._looked_s, self._cpu_s = time.monotonic(), self._cpu_time_s()
        self.spent_s = self.starved_s = 0.0

    def look(self) -> None:
        now_s, cpu_s = time.monotonic(), self._cpu_time_s()
        passed_s, ran_s = min(now_s - self._looked_s, LONGEST_LOOK_S), cpu_s - self._cpu_s
        self._looked_s, self._cpu_s = now_s, cpu_s
        if ran_s <= 0 and self._is_kept_waiting():
            self.starved_s += passed_s
        else:
            self.spent_s += min(ran_s, passed_s) if ran_s > 0 else passed_s
            self.starved_s = 0.0

    def _cpu_time_s(self) -> float:
        with suppress(OSError):  # it has ended, which its pipe will tell
            fields = _status(self._folder)
            ticks = int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])
            return ticks / os.sysconf("SC_CLK_TCK")
        return 0.0

    def _is_kept_waiting(self) -> bool:
        with suppress(OSError):  # a thread has just ended
            threads = (self._folder / "task").iterdir()
            return any(_status(thread)[_STATE] in _KEPT_WAITING for thread in threads)
        return False


def _status(folder: Path) -> list[bytes]:
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()
