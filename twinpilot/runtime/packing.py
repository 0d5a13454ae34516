"""Journal entries as text between processes, with a state's arrays packed as they are.

Pilot and gate each send every state, and writing a long scan in decimals would cost more than the
gate's own check.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from twinpilot.runtime import wire
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import State

_BETWEEN = "\f"  # which JSON always escapes


def pack(entry: Entry) -> str:
    state = entry.event
    if not isinstance(state, State):
        return wire.encode_entry(entry)
    arrays = [
        (name, array.shape, b64encode(array.astype("<f8").tobytes()).decode())
        for name, array in state.readings.items()
    ]
    bare = replace(entry, event=replace(state, readings={}))
    return f"{wire.encode_entry(bare)}\n{json.dumps(arrays)}"


def unpack(text: str) -> Entry:
    line, _, arrays = text.partition("\n")
    entry = wire.decode_entry(line)
    if not isinstance(entry.event, State):
        return entry
    try:
        readings = {
            str(name): np.frombuffer(bytearray(b64decode(data)), "<f8").reshape(shape)
            for name, shape, data in json.loads(arrays)
        }
    except (TypeError, ValueError) as error:
        raise wire.WireError(f"not a state's arrays: {error}") from None
    return replace(entry, event=replace(entry.event, readings=readings))


def pack_all(entries: Iterable[Entry]) -> str:
    return _BETWEEN.join(map(pack, entries))


def unpack_all(text: str) -> Iterator[Entry]:
    return map(unpack, text.split(_BETWEEN))
