"""Where a run's journal goes: into the summary and, if asked, into a record."""

from __future__ import annotations

import platform
from datetime import datetime, timezone
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from twinpilot.assembly.episodes import Run
from twinpilot.files import sha256_of
from twinpilot.records.summary import Tally, summary_rows
from twinpilot.records.writer import Recorder
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import State

_PACKAGES = (
    "twinpilot",
    "numpy",
    "numba",
    "onnxruntime",
    "highway-env",
    "pybullet",
    "llama-cpp-python",
)


class Outputs:
    """A journal listener. The record is opened at once, so a bad folder is refused in time."""

    def __init__(self, run: Run, record_folder: Path | None) -> None:
        self._tally = Tally()
        self._recorder = None
        self._empty = True
        if record_folder is not None:
            self._recorder = Recorder(record_folder, run.scenario.name, _header(run))

    @property
    def record(self) -> Path | None:
        return self._recorder.path if self._recorder else None

    def __call__(self, entry: Entry) -> None:
        self._empty &= not isinstance(entry.event, State)
        self._tally(entry)
        if self._recorder is not None:
            self._recorder(entry)

    def summary(self) -> dict[str, Any]:
        return {**self._tally.summary(), "record": self.record and str(self.record)}

    def close(self) -> None:
        """A run that was refused before its first state leaves no file."""
        if self._recorder is not None:
            self._recorder.close()
            if self._empty:
                self._recorder.path.unlink(missing_ok=True)
                self._recorder = None


def summary_table(name: str, summary: dict[str, Any]) -> Table:
    table = Table(title=Text(name), show_header=False)
    table.add_column()
    table.add_column(justify="right")
    for row in summary_rows(summary):
        table.add_row(*map(Text, row))
    return table


def _header(run: Run) -> dict[str, Any]:
    settings = run.scenario.settings
    trained = [Path(name) for name in (settings.policy.file, settings.planner.adapter) if name]
    return {
        "name": run.scenario.name,
        "scenario": settings.model_dump(mode="json"),
        "episodes": run.episodes,
        "seed": run.seed,
        "clock": "realtime" if run.realtime else "stepped",
        "started": datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC"),
        "versions": {"python": platform.python_version()} | {n: _version(n) for n in _PACKAGES},
        "sha256": {file.name: sha256_of(file) for file in trained},
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
