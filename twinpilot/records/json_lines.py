"""Journal entries as lines of JSON, which is how a record keeps its spare copies of them."""

from __future__ import annotations

import json
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, get_args

import numpy as np

from twinpilot.runtime import codec
from twinpilot.runtime.codec import CodecError
from twinpilot.runtime.journal import Entry, Event, Stream

_STREAMS: dict[str, Stream] = {name: name for name in get_args(Stream)}
_READINGS = ("readings", "figures", "parts")  # the fields that hold named arrays


def to_plain(value: Any) -> Any:
    """Turn an event into what JSON can hold."""
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return [
            {"name": name, "shape": list(array.shape), "values": array.ravel().tolist()}
            for name, array in value.items()
        ]
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return [to_plain(each) for each in value]
    return value.value if isinstance(value, Enum) else value


def from_plain(kind: str, plain: Any) -> Event:
    """Build an event from what `to_plain` gives, or raise `CodecError`."""
    try:
        arrays = {name: _readings(plain[name]) for name in _READINGS if name in plain}
        plain = {**plain, **arrays}
        codec.EVENT_TYPES[kind]
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise CodecError(f"not a valid '{kind}': {error}") from None
    event: Event = codec.from_plain(kind, plain)
    return event


def entry_from(stream: str, number: int, now_ns: int, event: Event) -> Entry:
    if stream not in _STREAMS:
        raise CodecError(f"there is no stream {stream!r:.60}")
    return Entry(_STREAMS[stream], number, now_ns, event)


def encode_entry(entry: Entry) -> str:
    event = json.dumps({codec.KINDS[type(entry.event)]: to_plain(entry.event)})
    return f"{entry.stream} {entry.number} {entry.now_ns} {event}"


def decode_entry(line: str) -> Entry:
    try:
        stream, number, now_ns, event = line.split(" ", 3)
        ((kind, plain),) = json.loads(event).items()
        return entry_from(stream, int(number), int(now_ns), from_plain(kind, plain))
    except (AttributeError, RecursionError, ValueError) as error:
        raise CodecError(f"not a journal entry: {error}") from None


def _readings(plain: Any) -> dict[str, Any]:
    return {
        str(each["name"]): np.array(each["values"], np.float64).reshape(each["shape"])
        for each in plain
    }
