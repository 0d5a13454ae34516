"""Journal entries as ROS 2 messages in CDR, made without ROS."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from twinpilot.records import json_lines
from twinpilot.runtime import codec
from twinpilot.runtime.journal import Entry

FORMAT_VERSION = 1
METADATA_NAME = "twinpilot"
PACKAGE = "twinpilot_msgs/msg/"
ENTRY_FIELDS = "uint64 number\nint64 now_ns\n"
LONGEST_DEFINITION = 20_000
# ROS has no maps and no arrays of arrays, so a named array and a row are each a message.
_READING, _ROW = PACKAGE + "Reading", PACKAGE + "Step"

Convert = Callable[[Any], Any]


def topic_of(entry: Entry) -> str:
    return f"/{entry.stream}/{codec.KINDS[type(entry.event)]}"


def type_name_of(entry: Entry) -> str:
    return PACKAGE + type(entry.event).__name__


def definition_of(type_name: str) -> str:
    """With the definitions that it uses, as MCAP wants it."""
    return _present_store().generate_msgdef(type_name, ros_version=2)[0]


def encode(entry: Entry) -> bytes:
    name, store, event = type_name_of(entry), _present_store(), entry.event
    own = [pack(getattr(event, field)) for field, pack in _packers(name)]
    return bytes(store.serialize_cdr(store.types[name](entry.number, entry.now_ns, *own), name))


@lru_cache(maxsize=256)
def decoder(topic: str, type_name: str, definition: str) -> Callable[[bytes], Entry]:
    """It goes by the definition in the file, so fields that were added since take defaults."""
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
        event = json_lines.from_plain(kind, plain)
        return json_lines.entry_from(stream, plain["number"], plain["now_ns"], event)

    return decode


def _store(definitions: Iterable[tuple[str, str]]) -> Typestore:
    store, types = get_typestore(Stores.EMPTY), {}
    for name, text in definitions:
        types.update(get_types_from_msg(text, name))
    store.register(types)
    return store


@cache
def _present_store() -> Typestore:
    events = {each.__name__ for each in codec.EVENT_TYPES.values()}
    text = files("twinpilot.records").joinpath("twinpilot.msgs").read_text("utf-8")
    blocks = [block.split("\n", 1) for block in text.split("\nMSG: ")[1:]]
    return _store((PACKAGE + name, ENTRY_FIELDS * (name in events) + body) for name, body in blocks)


# The layouts are walked once, into functions: a tick has seven entries, and a record millions.
@cache
def _packers(type_name: str) -> list[tuple[str, Convert]]:
    layout = _present_store().fielddefs[type_name][1]
    return [(name, _packer(kind)) for name, kind in layout if name not in ("number", "now_ns")]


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

    def reading(named: tuple[str, Any]) -> Any:
        name, array = named
        values = np.asarray(array, np.float64).ravel()
        return message(_text(name), np.array(array.shape, np.uint32), values)

    if type_name == _READING:
        return reading
    if type_name == _ROW:
        return lambda values: message(np.array(values, np.float64))
    return lambda value: message(*[pack(getattr(value, name)) for name, pack in packers])


def _unpacker(store: Typestore, type_name: str) -> Convert:
    """To what `json_lines.from_plain` takes."""
    if type_name == _READING:
        return vars  # its values stay an array
    if type_name == _ROW:
        return lambda row: row.values.tolist()
    layout = store.fielddefs[type_name][1]
    fields = [(name, _field_unpacker(store, kind)) for name, kind in layout]
    return lambda message: {name: unpack(getattr(message, name)) for name, unpack in fields}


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
    """CDR cannot hold half a surrogate pair, which text from a command line may have."""
    return value if value.isascii() else value.encode(errors="replace").decode()


def _same(value: Any) -> Any:
    return value
