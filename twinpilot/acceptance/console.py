"""A `twinpilot` command as a child process, with what is typed to it and what it prints."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from twinpilot.processes.channel import LineReader
from twinpilot.processes.supervisor import python_command
from twinpilot.runtime.engagement import Mode

_MAIN = "from twinpilot.cli.main import main; main()"
_MODES = {str(mode): mode for mode in Mode}


class Console:
    """`lines` are those since the last that was typed. `mode` is None until twinpilot is ready."""

    def __init__(self, arguments: Sequence[str], log: TextIO) -> None:
        self._log = log
        command, *rest = arguments
        self.process = subprocess.Popen(
            [*python_command(_MAIN, label=command), *rest],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,  # Ctrl-C comes to us alone, and we end it
        )
        assert self.process.stdout is not None
        self._reader = LineReader(self.process.stdout.fileno())
        self.lines: list[str] = []
        self.mode: Mode | None = None
        self.has_raised = False

    @property
    def ended(self) -> bool:
        return self._reader.closed

    def type(self, text: str) -> None:
        assert self.process.stdin is not None
        self.read()
        self.lines = []
        note(self._log, f"> {text}")
        with suppress(BrokenPipeError):  # it has ended, and its last lines say why
            self.process.stdin.write(f"{text}\n".encode())

    def read(self) -> None:
        for raw in self._reader.lines():
            line = raw.decode(errors="replace")
            self.lines.append(line)
            note(self._log, line)
            self.has_raised |= line.startswith("Traceback")
            self.mode = _MODES.get(line.partition(" ")[0].rstrip(".,"), self.mode)

    def said(self, *openings: str) -> str:
        """The first line that begins with any of these, or an empty string."""
        return next((each for each in self.lines if each.startswith(openings)), "")

    def close(self) -> None:
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            pipe.close()


def note(log: TextIO, text: str) -> None:
    """The time is that of the telemetry log."""
    print(f"{time.time():.2f} {text}", file=log, flush=True)
