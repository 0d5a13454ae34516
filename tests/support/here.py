"""The `twinpilot` command in the test's own process, which saves seconds of imports each time.

Tests of signals, of what is imported, or of a newcomer's first run start the real one.
"""

import json
import logging
import signal
import subprocess
import sys

import pytest

from twinpilot.cli.main import main


class Here:
    """What the command's children print is captured too, and they inherit `environment`."""

    def __init__(self, capfd):
        self._capfd = capfd

    def __call__(self, *arguments, cwd=".", **environment):
        words, status = ["twinpilot", *map(str, arguments)], 0
        on_sigterm = signal.getsignal(signal.SIGTERM)
        self._capfd.readouterr()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", words)
            patch.setattr(logging.root, "handlers", [])  # pytest's would keep warnings off stderr
            patch.chdir(cwd)
            for name, value in environment.items():
                patch.setenv(name, value)
            try:
                main()
            except SystemExit as leaving:
                status = leaving.code or 0
            finally:
                signal.signal(signal.SIGTERM, on_sigterm)
        return subprocess.CompletedProcess(words, status, *self._capfd.readouterr())

    def json(self, *arguments, **environment):
        done = self(*arguments, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
