"""Second copies of what the rest of a part leans on, so that damage to one place costs no other.

A chunk that brings anything of the kind is followed by a metadata record with its copies.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from twinpilot.records.container import LARGEST_RECORD_BYTES
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.journal import Ending, Injection, Scenery
from twinpilot.runtime.types import Goal, Halt, Orders, Reset, Swap

SPARE = "twinpilot_spare"  # the metadata's name
OF_AN_EPISODE = (Reset, Goal, Orders, Halt, Scenery)
STANDING = (*OF_AN_EPISODE, Swap, ModeChange)  # in force until the next of their kind
SPARED = (*STANDING, Injection, Ending)
_CHECKSUM = "crc32"


@dataclass
class Spare:
    """The part's own metadata, each new channel's id, topic, type and definition, and entries."""

    metadata: dict[str, str] = field(default_factory=dict)
    channels: list[tuple[int, str, str, str]] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.metadata or self.channels or self.entries)

    def packed(self) -> dict[str, str]:
        return {"zlib": base64.b64encode(zlib.compress(json.dumps(asdict(self)).encode())).decode()}

    @classmethod
    def unpacked(cls, packed: Mapping[str, str]) -> Spare:
        """Damage raises any error at all, since zlib has a checksum."""
        inflater = zlib.decompressobj()
        text = inflater.decompress(base64.b64decode(packed["zlib"]), LARGEST_RECORD_BYTES)
        if not inflater.eof:
            raise ValueError("the copy is cut off, or too large")
        fields = json.loads(text)
        return cls(dict(fields["metadata"]), list(fields["channels"]), list(fields["entries"]))


def sealed(metadata: Mapping[str, str]) -> dict[str, str]:
    """With a checksum, which MCAP does not give to metadata."""
    own = {key: value for key, value in metadata.items() if key != _CHECKSUM}
    checksum = zlib.crc32(json.dumps(own, sort_keys=True).encode())
    return {_CHECKSUM: f"{checksum:08x}", **own}  # first, so that no wrong length can swallow it


def is_sound(metadata: Mapping[str, str]) -> bool:
    """The first release wrote no checksum."""
    return _CHECKSUM not in metadata or sealed(metadata) == metadata
