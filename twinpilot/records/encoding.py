"""How a record stores journal entries: as ROS 2 messages in CDR, made without ROS.

The few entries that others depend on are also copied into MCAP metadata, as packets of the codec.
Version 1 of the format kept those copies as JSON, and widened every reading to float64.
"""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from importlib.resources import files
from types import SimpleNamespace
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from twinpilot.records.container import LARGEST_RECORD_BYTES
from twinpilot.runtime import codec
from twinpilot.runtime.codec import CodecError
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Entry, Event, Injection, Scenery, Stream
from twinpilot.runtime.types import (
    LARGEST_STATE_BYTES,
    Briefing,
    Goal,
    Halt,
    Orders,
    Preferences,
    Progress,
    Reset,
    Signal,
    Swap,
)

FORMAT_VERSION = 2
METADATA_NAME = "twinpilot"
PACKAGE = "twinpilot_msgs/msg/"
ENTRY_FIELDS = "uint64 number\nint64 now_ns\n"
LONGEST_DEFINITION = 20_000
# With the rest of its chunk, or as a spare copy in Base64, it is still under LARGEST_RECORD_BYTES.
LARGEST_ENTRY_BYTES = LARGEST_STATE_BYTES + (8 << 20)
# ROS has no maps and no arrays of arrays, so a named array and a row are each a message.
_READING, _ROW = PACKAGE + "Reading", PACKAGE + "Step"
_NUMERIC_TYPE = re.compile(r"bool|u?int\d+|float\d+")
_NO_VALUES, _NO_DATA = np.empty(0), np.empty(0, np.uint8)
_NAMED_ARRAYS = ("readings", "figures", "parts")  # the fields that hold a list of `Reading`
_EVENT_NAMES = {PACKAGE + each.__name__ for each in codec.EVENT_TYPES.values()}
_STREAMS: dict[str, Stream] = {name: name for name in get_args(Stream)}

SPARE = "twinpilot_spare"  # the name of the metadata that holds a `Spare`
OF_AN_EPISODE = (Reset, Goal, Orders, Halt, Preferences, Progress, Signal, Scenery)
STANDING = (*OF_AN_EPISODE, Swap, ModeChange)  # in force until the next with their subject
SPARED = (*STANDING, Injection, Ending)
_CHECKSUM = "crc32"
_HAS_PREFERENCES = "has_preferences"

Convert = Callable[[Any], Any]


def topic_of(entry: Entry) -> str:
    return f"/{entry.stream}/{codec.KINDS[type(entry.event)]}"


def subject_of(entry: Entry) -> tuple[Stream, type, str | None]:
    """Name what a `STANDING` entry settles. Orders with only limits leave the steps as they are."""
    event, aspect = entry.event, None
    if isinstance(event, Signal):
        aspect = event.event
    elif isinstance(event, Orders):
        aspect = "steps" if event.has_steps else None
    elif isinstance(event, Halt):
        aspect = "steps" if event.cancels else None
    return entry.stream, type(event), aspect


def type_name_of(entry: Entry) -> str:
    return PACKAGE + type(entry.event).__name__


def definition_of(type_name: str) -> str:
    """Return a message's definition, followed by those that it uses, as MCAP wants it."""
    return _present_store().generate_msgdef(type_name, ros_version=2)[0]


def encode(entry: Entry) -> bytes:
    name, store, event = type_name_of(entry), _present_store(), _storable(entry.event)
    own = [pack(getattr(event, key)) for key, pack in _packers(name)]
    data = store.serialize_cdr(store.types[name](entry.number, entry.now_ns, *own), name)
    if len(data) > LARGEST_ENTRY_BYTES:
        raise ValueError(f"it has {len(data):,} bytes, and an entry holds {LARGEST_ENTRY_BYTES:,}")
    return bytes(data)


def reading_bytes(entry: Entry) -> int:
    """Return the size of an entry's readings, which are all that can be large in most entries."""
    readings = getattr(entry.event, "readings", {})
    return sum(getattr(each, "nbytes", 0) for each in readings.values())


@lru_cache(maxsize=256)
def decoder(topic: str, type_name: str, definition: str) -> Callable[[bytes], Entry]:
    """Make a topic's decoder from the file's own definition. Fields that it lacks take defaults."""
    if len(definition) > LONGEST_DEFINITION:
        raise ValueError("the definition is too long")
    stream, kind = topic.strip("/").split("/")
    store = _store([(type_name, definition)])
    layouts = [layout for _, layout in store.fielddefs.values()]
    if any(node == Nodetype.ARRAY for layout in layouts for _, (node, _) in layout):
        raise ValueError("no record has arrays of a fixed size, for which code would be unrolled")
    unpack = _unpacker(store, type_name)

    def decode(data: bytes) -> Entry:
        plain = unpack(store.deserialize_cdr(data, type_name))
        if not plain.pop(_HAS_PREFERENCES, True):
            plain["preferences"] = None
        return entry_from(stream, plain["number"], plain["now_ns"], kind, plain)

    return decode


def entry_from(stream: str, number: int, now_ns: int, kind: str, plain: Any) -> Entry:
    """Build an entry from its event's stored fields, or raise `CodecError`."""
    if stream not in _STREAMS or kind not in codec.EVENT_TYPES:
        raise CodecError(f"the journal has no {kind!r:.60} in a stream {stream!r:.60}")
    try:
        arrays = {name: _named_arrays(plain[name]) for name in _NAMED_ARRAYS if name in plain}
        plain = {**plain, **arrays}
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise CodecError(f"not a valid '{kind}': {error}") from None
    return Entry(_STREAMS[stream], number, now_ns, codec.from_plain(kind, plain))


@dataclass
class Spare:
    """Second copies of what the rest of a part depends on, so that damage stays local.

    They are the part's metadata, each new channel's id, topic, type and definition, and the entries
    that are `SPARED`. A chunk that brings any of them is followed by metadata with their copies.
    """

    metadata: dict[str, str] = field(default_factory=dict)
    channels: list[tuple[int, str, str, str]] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.metadata or self.channels or self.entries)

    def packed(self) -> dict[str, str]:
        packets = [codec.encode(entry) for entry in self.entries]
        return {"msgpack": _deflated((self.metadata, self.channels, packets))}

    @classmethod
    def unpacked(cls, packed: Mapping[str, str]) -> Spare:
        """Read a spare from its metadata. Damage may raise any error; zlib has a checksum."""
        if "zlib" in packed:  # version 1
            old = json.loads(_inflated(packed["zlib"]))
            return cls(dict(old["metadata"]), list(old["channels"]), _from_json(old["entries"]))
        metadata, channels, packets = msgspec.msgpack.decode(_inflated(packed["msgpack"]))
        return cls(dict(metadata), list(channels), _from_packets(packets))


def part_metadata(run_json: str, number: int, standing: Iterable[Entry]) -> dict[str, str]:
    """Make the metadata that a part begins with. `standing` are the entries still in force."""
    return {
        "format_version": str(FORMAT_VERSION),
        "run": run_json,
        "part": str(number),
        "standing": _deflated([codec.encode(entry) for entry in standing]),
    }


def standing_in(metadata: Mapping[str, str]) -> list[Entry]:
    """Return the entries that were in force as a part began, or none if they are damaged."""
    with suppress(Exception):  # the first release's metadata has no checksum
        if int(metadata["format_version"]) == 1:
            return _from_json(metadata["standing"].splitlines())
        return _from_packets(msgspec.msgpack.decode(_inflated(metadata["standing"])))
    return []


def with_checksum(metadata: Mapping[str, str]) -> dict[str, str]:
    """Add a checksum to metadata, since MCAP gives it none."""
    own = {key: value for key, value in metadata.items() if key != _CHECKSUM}
    checksum = zlib.crc32(json.dumps(own, sort_keys=True).encode())
    return {_CHECKSUM: f"{checksum:08x}", **own}  # first, so that no wrong length can swallow it


def is_intact(metadata: Mapping[str, str]) -> bool:
    """Tell whether metadata matches its checksum. The first release wrote none."""
    return _CHECKSUM not in metadata or with_checksum(metadata) == metadata


def _storable(event: Event) -> object:
    """Give a briefing a flag for whether it has preferences, since ROS has no optional fields."""
    if not isinstance(event, Briefing):
        return event
    own = {each.name: getattr(event, each.name) for each in fields(event)}
    own |= {"preferences": event.preferences or (), _HAS_PREFERENCES: event.preferences is not None}
    return SimpleNamespace(**own)


def _deflated(value: Any) -> str:
    """Pack a value as text, which is all that MCAP's metadata can hold."""
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(value))).decode()


def _inflated(text: str) -> bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(text), LARGEST_RECORD_BYTES)
    if not inflater.eof:
        raise ValueError("the copy is cut off, or too large")
    return data


def _from_packets(packets: Iterable[bytes]) -> list[Entry]:
    return [each for packet in packets for each in codec.decode(packet) if isinstance(each, Entry)]


def _from_json(lines: Iterable[str]) -> list[Entry]:
    """Read the copies of version 1, each a line of `stream number now_ns {"kind": fields}`."""
    entries = []
    for line in lines:
        stream, number, now_ns, event = line.split(" ", 3)
        ((kind, plain),) = json.loads(event).items()
        entries.append(entry_from(stream, int(number), int(now_ns), kind, plain))
    return entries


def _named_arrays(readings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {str(each["name"]): _array_of(each).reshape(each["shape"]) for each in readings}


def _array_of(reading: Mapping[str, Any]) -> NDArray[Any]:
    dtype = reading.get("dtype", "float64")  # version 1 has no other
    if dtype == "float64":
        return np.array(reading["values"], np.float64)
    if not _NUMERIC_TYPE.fullmatch(dtype):
        raise ValueError(f"{dtype!r:.20} is no type of numbers")
    return np.frombuffer(reading["data"], np.dtype(dtype).newbyteorder("<")).astype(dtype)


def _reading_fields(name: str, array: NDArray[Any]) -> tuple[Any, ...]:
    dtype, values, data = _type_name(array.dtype), _NO_VALUES, _NO_DATA
    if dtype == "float64":
        values = np.asarray(array, np.float64).ravel()
    else:
        data = np.asarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8)
    return _text(name), np.array(array.shape, np.uint32), values, dtype, data


@cache  # NumPy takes microseconds to work a name out
def _type_name(dtype: np.dtype[Any]) -> str:
    if not _NUMERIC_TYPE.fullmatch(dtype.name):
        raise ValueError(f"a reading holds {dtype.name}, which is no type of numbers")
    return dtype.name


def _store(definitions: Iterable[tuple[str, str]]) -> Typestore:
    store, types = get_typestore(Stores.EMPTY), {}
    for name, text in definitions:
        types.update(get_types_from_msg(text, name))
    store.register(types)
    return store


@cache
def _present_store() -> Typestore:
    text = files("twinpilot.records").joinpath("twinpilot.msgs").read_text("utf-8")
    blocks = [block.split("\n", 1) for block in text.split("\nMSG: ")[1:]]
    return _store(
        (PACKAGE + name, ENTRY_FIELDS + body if PACKAGE + name in _EVENT_NAMES else body)
        for name, body in blocks
    )


# The layouts are walked once, into functions: a tick has seven entries, and a record millions.
@cache
def _packers(type_name: str) -> list[tuple[str, Convert]]:
    layout = _present_store().fielddefs[type_name][1]
    own = layout[ENTRY_FIELDS.count("\n") :] if type_name in _EVENT_NAMES else layout
    return [(name, _packer(kind)) for name, kind in own]


def _packer(kind: Any) -> Convert:
    node, detail = kind
    if node == Nodetype.BASE:
        return _text if detail[0] == "string" else _same
    if node == Nodetype.NAME:
        return _message_packer(detail)
    item = detail[0]
    if item[0] == Nodetype.BASE and item[1][0] != "string":
        return lambda values: np.array(values, item[1][0])
    pack = _packer(item)
    if item[1] == _READING:
        return lambda readings: [pack(each) for each in readings.items()]
    return lambda values: [pack(each) for each in values]


def _message_packer(type_name: str) -> Convert:
    message, packers = _present_store().types[type_name], _packers(type_name)
    if type_name == _READING:
        return lambda named: message(*_reading_fields(*named))
    if type_name == _ROW:
        return lambda values: message(np.array(values, np.float64))
    return lambda value: message(*[pack(getattr(value, name)) for name, pack in packers])


def _unpacker(store: Typestore, type_name: str) -> Convert:
    """Make a function that turns a message into the fields that `entry_from` takes."""
    if type_name == _READING:
        return vars  # its values stay an array
    if type_name == _ROW:
        return lambda row: row.values.tolist()
    layout = store.fielddefs[type_name][1]
    unpackers = [(name, _field_unpacker(store, kind)) for name, kind in layout]
    return lambda message: {name: unpack(getattr(message, name)) for name, unpack in unpackers}


def _field_unpacker(store: Typestore, kind: Any) -> Convert:
    node, detail = kind
    if node == Nodetype.BASE:
        return _same
    if node == Nodetype.NAME:
        return _unpacker(store, detail)
    item = detail[0]
    if item[0] == Nodetype.BASE:
        return _same if item[1][0] == "string" else lambda array: array.tolist()
    unpack = _unpacker(store, item[1])
    return lambda messages: [unpack(each) for each in messages]


def _text(value: str) -> str:
    """Replace half a surrogate pair, which a command line may give and CDR cannot hold."""
    return value if value.isascii() else value.encode(errors="replace").decode()


def _same(value: Any) -> Any:
    return value
