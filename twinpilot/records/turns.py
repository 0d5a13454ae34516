"""The pilot's and the gate's streams as turns: an input, with the outputs that it caused."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from twinpilot.records.reader import is_loss
from twinpilot.runtime.gate import GateEvent
from twinpilot.runtime.journal import Entry, Event
from twinpilot.runtime.pilot import PilotEvent
from twinpilot.runtime.types import Reset, State

_INPUTS = {"pilot": PilotEvent, "gate": GateEvent}


@dataclass(slots=True)
class Turn:
    """It is `sound` if no input has gone missing since its episode began.

    It is `closed` if the next input is there too, and so presumably all of its outputs. Beside
    a loss it is `torn`: it has only those outputs that came before the loss, and is never closed.
    """

    cause: Entry
    sound: bool
    outputs: list[Event] = field(default_factory=list)
    closed: bool = False
    torn: bool = False


def turns(entries: Iterable[Entry]) -> Iterator[Turn]:
    """Each stream's are in order. Entries go missing with damage or lost parts, or under ROS."""
    latest: dict[str, Turn] = {}
    restoring: set[str] = set()  # after a loss come copies of some inputs, with no outputs
    for entry in entries:
        if is_loss(entry.event):
            restoring = set(_INPUTS)
            for turn in latest.values():
                turn.torn = True
        if entry.stream not in _INPUTS:
            continue
        last = latest.get(entry.stream)
        if last is not None and entry.number == last.cause.number:
            if not last.torn:
                last.outputs.append(entry.event)
            continue
        if not isinstance(entry.event, _INPUTS[entry.stream]):
            continue  # an output whose input is missing
        follows = entry.number == (last.cause.number if last else 0) + 1
        if last is not None:
            last.closed = follows and not last.torn
            yield last
        sound = isinstance(entry.event, Reset) or (follows and (last is None or last.sound))
        if isinstance(entry.event, State):
            restoring.discard(entry.stream)
        latest[entry.stream] = Turn(entry, sound, torn=entry.stream in restoring)
    yield from sorted(latest.values(), key=lambda turn: turn.cause.stream != "pilot")
