"""This makes `twinpilot run` note in the compile log when the vehicle is first driven."""

from __future__ import annotations

import os
import time

from twinpilot.machine_code import LOG_VARIABLE
from twinpilot.run import outputs
from twinpilot.runtime.journal import Entry, Result

FIRST_COMMAND = "first command at "


class _Noting(outputs.Outputs):
    _noted = False

    def __call__(self, entry: Entry) -> None:
        if not self._noted and isinstance(entry.event, Result) and entry.event.commanded:
            self._noted = True
            with open(os.environ[LOG_VARIABLE], "a") as log:
                print(f"{FIRST_COMMAND}{time.monotonic()}", file=log)
        super().__call__(entry)


def install() -> None:
    outputs.Outputs = _Noting  # type: ignore[misc]
