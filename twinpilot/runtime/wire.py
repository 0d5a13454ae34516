"""Events as plain data and as JSON lines, for pipes, internal topics and records.

Decoding checks every field against its type and builds nothing else, so a confused peer can do no
more than be refused.
"""

from __future__ import annotations

import json
import re
import sys
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import SimpleNamespace
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import Field, TypeAdapter

from twinpilot.runtime.journal import Entry, Event, Stream
from twinpilot.runtime.types import Command, Proposal, Readings


class WireError(ValueError):
    """The data is not the event that it claims to be."""


# `PlanChange` is of the kind `plan_change`.
KINDS: dict[type, str] = {
    each: re.sub(r"(?<!^)(?=[A-Z])", "_", each.__name__).lower() for each in get_args(Event)
}
EVENT_TYPES = {kind: event_type for event_type, kind in KINDS.items()}
# These are on the way to every command, and JSON takes their fields as they are.
_FLAT_FIELDS: dict[type, list[str]] = {
    each: [field.name for field in fields(each)] for each in (Proposal, Command)
}
_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]  # what a record can hold
_STREAMS: dict[str, Stream] = {name: name for name in get_args(Stream)}


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):  # readings
        return [
            {"name": name, "shape": list(array.shape), "values": array.ravel().tolist()}
            for name, array in value.items()
        ]
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return [to_plain(each) for each in value]
    return value.value if isinstance(value, Enum) else value


def from_plain(kind: str, plain: Any) -> Event:
    try:
        event: Event = _reader(EVENT_TYPES[kind])(plain)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise WireError(f"not a valid '{kind}': {error}") from None
    return event


@cache
def _reader(hint: Any) -> Any:
    if hint == Readings:
        return _read_readings
    if get_origin(hint) is None and is_dataclass(hint) and isinstance(hint, type):
        readers = {name: _reader(each) for name, each in _field_types(hint).items()}
        return lambda plain: hint(
            **{name: read(plain[name]) for name, read in readers.items() if name in plain}
        )
    return TypeAdapter(_Integer if hint is int else hint).validate_python


def _field_types(data_class: type) -> dict[str, Any]:
    """Of the fields alone, since Python 3.10 cannot evaluate the annotation `KW_ONLY`."""
    own = SimpleNamespace(__annotations__={each.name: each.type for each in fields(data_class)})
    return get_type_hints(own, vars(sys.modules[data_class.__module__]))


def _read_readings(plain: Any) -> Readings:
    return {
        str(each["name"]): np.array(each["values"], np.float64).reshape(each["shape"])
        for each in plain
    }


def encode(event: Event) -> str:
    names = _FLAT_FIELDS.get(type(event))
    plain = {name: getattr(event, name) for name in names} if names else to_plain(event)
    return json.dumps({KINDS[type(event)]: plain})


def decode(line: str | bytes) -> Event:
    if line[:11] == '{"proposal"' and (proposal := _sound_proposal(line)):
        return proposal
    try:
        ((kind, plain),) = json.loads(line).items()
    except (AttributeError, ValueError, RecursionError) as error:
        raise WireError(f"not an event: {error}") from None
    return from_plain(kind, plain)


def _sound_proposal(line: str | bytes) -> Proposal | None:
    """In half the time, since every command waits for this. The usual way says what is wrong."""
    try:
        proposal: Proposal = _proposal_reader()(line)["proposal"]
    except ValueError:
        return None
    return proposal if max(abs(proposal.episode), abs(proposal.stamp_ns)) < 2**63 else None


@cache
def _proposal_reader() -> Any:
    return TypeAdapter(dict[Literal["proposal"], Proposal]).validator.validate_json


def entry_from(stream: str, number: int, now_ns: int, event: Event) -> Entry:
    if stream not in _STREAMS:
        raise WireError(f"there is no stream {stream!r:.60}")
    return Entry(_STREAMS[stream], number, now_ns, event)


def encode_entry(entry: Entry) -> str:
    return f"{entry.stream} {entry.number} {entry.now_ns} {encode(entry.event)}"


def decode_entry(line: str) -> Entry:
    try:
        stream, number, now_ns, event = line.split(" ", 3)
        return entry_from(stream, int(number), int(now_ns), decode(event))
    except ValueError as error:
        raise WireError(f"not a journal entry: {error}") from None


def prepare() -> None:
    """Build every reader now, so that no tick pays for it."""
    _proposal_reader()
    for event_type in EVENT_TYPES.values():
        _reader(event_type)
