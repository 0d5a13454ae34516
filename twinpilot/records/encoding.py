"""Journal entries as ROS 2 messages in CDR, made without ROS."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from twinpilot.runtime import wire
from twinpilot.runtime.journal import Entry

FORMAT_VERSION = 1
METADATA_NAME = "twinpilot"
PACKAGE = "twinpilot_msgs/msg/"
ENTRY_FIELDS = "uint64 number\nint64 now_ns\n"


def topic_of(entry: Entry) -> str:
    return f"/{entry.stream}/{wire.KINDS[type(entry.event)]}"


def type_name_of(entry: Entry) -> str:
    return PACKAGE + type(entry.event).__name__


def present_definitions() -> list[tuple[str, str]]:
    events = {each.__name__ for each in wire.EVENT_TYPES.values()}
    text = files("twinpilot.records").joinpath("twinpilot.msgs").read_text("utf-8")
    blocks = [block.split("\n", 1) for block in text.split("\nMSG: ")[1:]]
    return [(PACKAGE + name, ENTRY_FIELDS * (name in events) + body) for name, body in blocks]


class Codec:
    """A reader gives it the definitions in the file, so fields added since then take defaults."""

    def __init__(self, definitions: Iterable[tuple[str, str]]) -> None:
        self._store = get_typestore(Stores.EMPTY)
        types = {}
        for name, text in definitions:
            types.update(get_types_from_msg(text, name))
        self._store.register(types)

    def definition(self, type_name: str) -> str:
        """With the definitions that it uses, as MCAP wants it."""
        return self._store.generate_msgdef(type_name, ros_version=2)[0]

    def encode(self, entry: Entry) -> bytes:
        plain = {"number": entry.number, "now_ns": entry.now_ns, **wire.to_plain(entry.event)}
        name = type_name_of(entry)
        return bytes(self._store.serialize_cdr(self._message(name, plain), name))

    def decode(self, topic: str, type_name: str, data: bytes) -> Entry:
        stream, kind = topic.strip("/").split("/")
        plain = _plain(self._store.deserialize_cdr(data, type_name))
        return wire.entry_from(
            stream, plain["number"], plain["now_ns"], wire.from_plain(kind, plain)
        )

    def _message(self, type_name: str, plain: Any) -> Any:
        if not isinstance(plain, dict):
            plain = {"values": plain}  # ROS has no arrays of arrays, so each row is wrapped
        layout = self._store.fielddefs[type_name][1]
        return self._store.types[type_name](
            *(self._field(kind, plain[name]) for name, kind in layout)
        )

    def _field(self, kind: Any, value: Any) -> Any:
        if kind[0] == Nodetype.NAME:
            return self._message(kind[1], value)
        if kind[0] != Nodetype.SEQUENCE:
            # CDR cannot hold half a surrogate pair, which text from a command line may have.
            if isinstance(value, str) and not value.isascii():
                return value.encode(errors="replace").decode()
            return value
        item_node, item_type = kind[1][0]
        if item_node == Nodetype.NAME:
            return [self._message(item_type, item) for item in value]
        return list(value) if item_type[0] == "string" else np.array(value, item_type[0])


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        names = [field.name for field in fields(value) if not field.name.startswith("_")]
        plain = {name: _plain(getattr(value, name)) for name in names}
        return plain["values"] if names == ["values"] else plain
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
