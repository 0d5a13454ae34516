"""What the gate's and the pilot's processes share."""

from __future__ import annotations

import json
import os
import select
from abc import ABC, abstractmethod
from typing import ClassVar

from twinpilot.config.scenario import Scenario
from twinpilot.run.channel import Channel
from twinpilot.run.realtime import catching_stop_signals, start_keeping_time
from twinpilot.run.streams import leaving_with_one_message
from twinpilot.runtime import wire
from twinpilot.runtime.journal import Entry, Event

READY = "ready"
RUN_VARIABLE = "TWINPILOT_RUN"


class Child(ABC):
    """`console` takes its journal and its words for the operator, and `peer` is the other child."""

    name: ClassVar[str]
    pulse_s: ClassVar[float]

    def __init__(self, scenario: Scenario, seed: int, console: Channel, peer: Channel) -> None:
        self.scenario, self.seed, self.console, self.peer = scenario, seed, console, peer
        self.tick_over = False

    @abstractmethod
    def on_event(self, event: Event) -> None: ...

    @abstractmethod
    def on_text(self, text: str, sender: Channel) -> None: ...

    @abstractmethod
    def pulse(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @classmethod
    def main(cls) -> None:
        scenario, seed, *descriptors = json.loads(os.environ.pop(RUN_VARIABLE))
        with leaving_with_one_message():
            child = cls(Scenario.model_validate(scenario), seed, *map(Channel, descriptors))
            try:
                child._serve()
            finally:
                child.close()
                child.console.flush()

    def _serve(self) -> None:
        """Until a signal, or until the console has gone and nobody could stop the vehicle."""
        wire.prepare()
        collector = start_keeping_time(self.name, self._warn)
        with catching_stop_signals() as stopping:
            while not (stopping() or self.console.closed):
                channels = [each for each in (self.peer, self.console) if not each.closed]
                for channel in select.select(channels, [], [], self.pulse_s)[0]:
                    self._read(channel)
                self.pulse()
                self.peer.flush()
                self.console.flush()
                collector.rest(tick_over=self.tick_over)
                self.tick_over = False

    def _warn(self, text: str) -> None:
        self.console.post(f"{self.name}: {text}")

    def _read(self, channel: Channel) -> None:
        for message in channel.receive():
            if isinstance(message, Entry):
                self.on_event(message.event)
            else:
                self.on_text(message, channel)
