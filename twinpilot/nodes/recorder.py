"""Gathers the other nodes' journals, which keeps the disk out of their processes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from twinpilot.assembly.outputs import Outputs, summary_table
from twinpilot.nodes.base import TwinpilotNode
from twinpilot.runtime import wire
from twinpilot.runtime.journal import Listener


class JournalNode(TwinpilotNode):
    name = "recorder"
    linger_s = 0.5  # for the other nodes' last words

    def __init__(self, listener: Listener, **options: Any) -> None:
        super().__init__(**options)
        self.listen("journal", lambda line: listener(wire.decode_entry(line)))
        self.follow_episodes(lambda _: None)


class RecorderNode(JournalNode):
    """On its own, it writes the record and prints the summary as it leaves."""

    def __init__(self) -> None:
        super().__init__(lambda entry: self._outputs(entry))
        record = self.options.record
        self._outputs = Outputs(self.run, Path(record).expanduser() if record else None)

    def close(self) -> None:
        from rich.console import Console

        self._outputs.close()
        Console().print(summary_table(self.run.scenario.name, self._outputs.summary()))
        if self._outputs.record is not None:
            print(f"Record: {self._outputs.record}", flush=True)
