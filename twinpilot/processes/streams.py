"""Standard output and error, which may be a file on a full disk or a pipe that was closed."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from twinpilot.files import unwritten
from twinpilot.runtime.errors import AlreadyReportedError, InputError, RunError, exit_status


@contextmanager
def leaving_with_one_message() -> Iterator[None]:
    """Turn a foreseen error of the whole process into one line and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error is, in any locale
    with guarded_streams():
        try:
            yield
        except (InputError, RunError, OSError) as error:  # such as a temporary file on a full disk
            if not isinstance(error, AlreadyReportedError):
                print(f"error: {error}", file=sys.stderr)
            sys.exit(exit_status(error))


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Fail a command whose result cannot be printed, but stop no vehicle for a lost remark."""
    with (
        redirect_stdout(sys.stdout and cast(TextIO, _Results(sys.stdout))),
        redirect_stderr(sys.stderr and cast(TextIO, _Remarks(sys.stderr))),
    ):
        yield


class _Remarks:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:  # or Python would try again as it leaves
                os.dup2(nowhere.fileno(), self._stream.fileno())
            self._error = error
        if self._error:  # each time, since a library may have swallowed the first
            self._fail(self._error)
        return len(text)

    def _fail(self, error: OSError) -> None:
        """There is nowhere left to say it."""


class _Results(_Remarks):
    def _fail(self, error: OSError) -> None:
        raise unwritten("to standard output", error) from None
