"""Gathers the other nodes' journals, which keeps the disk and RViz out of their processes."""

from __future__ import annotations

import pkgutil
import sys
from pathlib import Path
from typing import Any

from twinpilot.nodes.base import TwinpilotNode
from twinpilot.run.outputs import Outputs, summary_table
from twinpilot.runtime.errors import FAILED
from twinpilot.runtime.journal import Entry, Listener
from twinpilot.runtime.messages import Damage, Message


class JournalNode(TwinpilotNode):
    name = "recorder"
    linger_s = 0.5  # for the other nodes' last words

    def __init__(self, listener: Listener, **options: Any) -> None:
        super().__init__(**options)
        self._listeners = [listener]
        if self.domain.ros_displays is not None:
            self._listeners.append(pkgutil.resolve_name(self.domain.ros_displays)(self))
        self.listen("journal", self._on_message)
        if self.scenario.simulated:
            self.say_when_ready(lambda: True)

    def _on_message(self, message: Message) -> None:
        if isinstance(message, Entry):
            for listener in self._listeners:
                listener(message)
        elif isinstance(message, Damage):  # the gap in the entries' numbers marks the record
            self.get_logger().warning(message.text, throttle_duration_sec=5)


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
        if self._outputs.record_failed:
            sys.exit(FAILED)
