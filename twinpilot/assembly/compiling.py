"""Tells the user why a first start is slow."""

from __future__ import annotations

import logging
import time
from functools import cache
from typing import Any

from numba.core import event

PATIENCE_S = 10.0


class _Notice(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._began_s: float | None = None
        self._said = False

    def on_start(self, _: Any) -> None:
        self._began_s = self._began_s or time.process_time()
        if not self._said and time.process_time() - self._began_s > PATIENCE_S:
            self._said = True
            logging.getLogger("twinpilot").warning(
                "Compiling for this machine. It takes about a minute, on the first start only."
            )

    def on_end(self, _: Any) -> None:
        pass


@cache
def announce_compiling() -> None:
    event.register("numba:compile", _Notice())
