"""The one codec for messages between processes: typed, binary and checksummed.

A packet is a CRC-32 and then MessagePack: a list of messages, each with its kind. A reading keeps
its name, shape and type, and its values travel as they lie in memory. Decoding checks every field
against its type and builds nothing else. Records store packets too, so the layout and the events'
fields are part of their format.

Neither direction raises or drops anything. What cannot be encoded or decoded arrives as `Damage`,
which the gate's host answers with a named fault and the backup manoeuvre.
"""

from __future__ import annotations

import re
from dataclasses import fields
from typing import Any, get_args
from zlib import crc32

import msgspec
import numpy as np

from twinpilot.runtime.journal import Entry, Event, Stream
from twinpilot.runtime.messages import Damage, Message
from twinpilot.runtime.types import LARGEST_STATE_BYTES, NUMERIC_KINDS

LARGEST_PACKET_BYTES = 2 * LARGEST_STATE_BYTES
_CHECKSUM_BYTES = 4

# `PlanChange` is of the kind `plan_change`.
KINDS: dict[type, str] = {
    each: re.sub(r"(?<!^)(?=[A-Z])", "_", each.__name__).lower() for each in get_args(Message)
}
EVENT_TYPES: dict[str, type] = {KINDS[each]: each for each in get_args(Event)}
_TYPES = {kind: each for each, kind in KINDS.items()}
_INTEGER_FIELDS = {
    each: [field.name for field in fields(each) if field.type == "int"] for each in KINDS
}


class CodecError(ValueError):
    """The data is not the message that it claims to be."""


def encode(*messages: Message) -> bytes:
    """Put messages into one packet."""
    try:
        body = _serialize([_row(each) for each in messages])
        if len(body) > LARGEST_PACKET_BYTES:
            raise CodecError(f"it has {len(body):,} bytes, past {LARGEST_PACKET_BYTES:,}")
    except (msgspec.EncodeError, OverflowError, TypeError, ValueError) as error:
        return encode(Damage(f"a message could not be sent: {error!s:.200}"))
    return crc32(body).to_bytes(_CHECKSUM_BYTES, "little") + body


def decode(packet: bytes | bytearray | memoryview) -> list[Message]:
    """Take the messages out of a packet."""
    checksum, body = packet[:_CHECKSUM_BYTES], memoryview(packet)[_CHECKSUM_BYTES:]
    try:
        if crc32(body) != int.from_bytes(checksum, "little"):
            raise CodecError("its checksum is wrong")
        return [_message(*row) for row in _DECODER.decode(body)]
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        return [Damage(f"a message between processes is damaged: {error!s:.200}")]


def from_plain(kind: str, plain: Any) -> Any:
    """Build a message of this kind from its fields, or raise `CodecError`."""
    try:
        # Not strictly, since a plug-in may give 1 for true, or 3.0 for a count.
        message: Any = msgspec.convert(plain, _TYPES[kind], strict=False, dec_hook=_array_from)
    except (KeyError, OverflowError, msgspec.ValidationError) as error:
        raise CodecError(f"not a valid '{kind:.60}': {error}") from None
    for name in _INTEGER_FIELDS[type(message)]:
        if abs(getattr(message, name)) >= 2**63:
            raise CodecError(f"not a valid '{kind}': {name} is more than a record can hold")
    return message


def _row(message: Message) -> tuple[Any, ...]:
    if isinstance(message, Entry):
        place = message.stream, message.number, message.now_ns
        return KINDS[type(message.event)], message.event, place
    return KINDS[type(message)], message, None


def _message(kind: str, plain: Any, place: tuple[Stream, int, int] | None) -> Any:
    if place is None:
        return from_plain(kind, plain)
    if kind not in EVENT_TYPES:
        raise CodecError(f"a '{kind:.60}' has no place in the journal")
    return Entry(*place, from_plain(kind, plain))


def _serialize(rows: list[tuple[Any, ...]]) -> bytes:
    try:
        return _ENCODER.encode(rows)
    except UnicodeEncodeError:  # words from a command line may hold half a surrogate pair
        plain = msgspec.to_builtins(rows, enc_hook=_plain_from, builtin_types=[memoryview])
        return _ENCODER.encode(_with_valid_text(plain))


def _with_valid_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {_with_valid_text(name): _with_valid_text(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_valid_text(each) for each in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _plain_from(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC_KINDS:
        return value.dtype.str, value.shape, value.ravel().view(np.uint8).data
    raise TypeError(f"{value!r:.60} is neither plain data nor an array of numbers")


def _array_from(_: type, plain: Any) -> Any:
    if isinstance(plain, np.ndarray):
        return plain
    dtype, shape, data = msgspec.convert(plain, tuple[str, tuple[int, ...], bytearray])
    if not re.fullmatch(rf"[<>|][{NUMERIC_KINDS}]\d+", dtype):
        raise ValueError(f"{dtype!r:.20} is no type of numbers")
    return np.frombuffer(data, dtype).reshape(shape)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_plain_from)
_DECODER = msgspec.msgpack.Decoder(list[tuple[str, Any, tuple[Stream, int, int] | None]])
