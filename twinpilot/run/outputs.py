"""Where a run's journal goes: into the summary and, if asked, into a record."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from twinpilot.config.building import build_domain
from twinpilot.logs import errors_only
from twinpilot.records.summary import Tally, summary_rows
from twinpilot.records.writer import RECORDER_LOG, Recorder
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.header import header_of
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.types import State


class Outputs:
    """A journal listener that sums a run up, and records it if given a folder.

    The record is opened at once, so that a bad folder is refused before anything moves.
    """

    def __init__(self, run: Run, record_folder: Path | None, fleet: int = 1) -> None:
        self._tally, self._scenario = Tally(), run.scenario
        self._endings = [Counter[str]() for _ in range(fleet)]
        self._recorder = None
        self._empty = True
        self._numbers = {"pilot": 0, "gate": 0}
        if record_folder is not None:
            name, settings = run.scenario.name, run.scenario.settings.record
            self._recorder = Recorder(
                record_folder, name, header_of(run), settings, patient=not run.realtime
            )

    @property
    def record(self) -> Path | None:
        return self._recorder.path if self._recorder else None

    @property
    def record_failed(self) -> bool:
        """Whether the record lacks entries. The recorder has logged why already."""
        return self._recorder is not None and self._recorder.failed

    def __call__(self, entry: Entry) -> None:
        self._empty &= not isinstance(entry.event, State)
        self._tally(entry)
        if isinstance(ending := entry.event, Ending):
            self._endings[ending.episode % len(self._endings)][ending.reason] += 1
        if self._recorder is not None:
            self._recorder(entry)
            if entry.stream in self._numbers:  # between processes, a long queue drops entries
                if entry.number > self._numbers[entry.stream] + 1:
                    self._recorder.note_loss(f"entries of the {entry.stream} did not reach it")
                self._numbers[entry.stream] = entry.number

    def summary(self) -> dict[str, Any]:
        recorder = self._recorder
        fleet = {"fleet": [*map(dict, self._endings)]} if len(self._endings) > 1 else {}
        domain = build_domain(self._scenario) if self._tally.preferences else None
        return self._tally.summary(domain) | {
            **fleet,
            "record": self.record and str(self.record),
            "record_incomplete": recorder.incomplete or None if recorder else None,
            "record_parts_deleted": recorder.deleted_parts if recorder else 0,
        }

    def close(self) -> None:
        """Finish the record. A run that was refused before its first state leaves no file."""
        if self._recorder is not None:
            self._recorder.close()
            if self._empty and self._recorder.path is not None:
                self._recorder.path.unlink(missing_ok=True)
                self._recorder = None


def record_whole(run: Run, folder: Path) -> Path:
    """Drive a run for the sake of its record, and fail if that is incomplete."""
    with errors_only(RECORDER_LOG), closing(Outputs(run, folder)) as outputs:
        run_in_process(run, outputs)
    if outputs.record_failed:
        why = outputs.summary()["record_incomplete"]
        raise RunError(f"cannot write the record in {folder}: {why}")
    return outputs.record or folder


def summary_table(name: str, summary: dict[str, Any]) -> Table:
    table = Table(title=Text(name), show_header=False)
    table.add_column()
    table.add_column(justify="right")
    for row in summary_rows(summary):
        table.add_row(*map(Text, row))
    for number, endings in enumerate(summary.get("fleet", ()), 1):
        counts = ", ".join(f"{count} {reason}" for reason, count in endings.items())
        table.add_row(f"vehicle {number}", Text(counts))
    if why := summary.get("record_incomplete"):
        table.add_row("the record is incomplete", Text(why))
    if deleted := summary.get("record_parts_deleted"):
        table.add_row("oldest parts of the record deleted", str(deleted))
    return table
