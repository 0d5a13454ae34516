"""When to try again after an alarm that only driving on could disprove."""

from __future__ import annotations

LONGER = 4  # each wait, than the one before
LONGEST_WAIT_S = 30.0


class Retries:
    """A false alarm costs one short wait, and a lasting fault moves the body ever more seldom."""

    def __init__(self, first_wait_s: float) -> None:
        self._first_wait_s = self._wait_s = first_wait_s
        self._due_s: float | None = None

    def is_due(self, stamp_s: float) -> bool:
        """Ask on every tick of an alarm. The first asking starts the wait."""
        if self._due_s is None:
            self._due_s = stamp_s + self._wait_s
        if stamp_s < self._due_s:
            return False
        self._due_s, self._wait_s = None, min(LONGER * self._wait_s, LONGEST_WAIT_S)
        return True

    def forgive(self) -> None:
        """The readings have proved sound, so the next alarm is a first one."""
        self._due_s, self._wait_s = None, self._first_wait_s
