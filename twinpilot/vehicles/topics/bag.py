"""Reads a ROS 2 bag with no ROS, whether it is sqlite3 or MCAP, split or compressed.

All that a reader needs is in the storage files. The metadata is used only to list them, since its
other keys are empty after `ros2 bag reindex`, and it is not written at all if the recorder is
killed.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import yaml
import zstandard
from mcap.writer import MCAP0_MAGIC
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import State
from twinpilot.vehicles.topics.battery import BATTERY_TOPIC
from twinpilot.vehicles.topics.images import IMAGE_TYPES, INFO_TYPE
from twinpilot.vehicles.topics.keep_out import KEEP_OUT_TOPIC
from twinpilot.vehicles.topics.messages import StateSource, type_name
from twinpilot.vehicles.topics.transforms import TF_TOPICS

# Humble's bags hold no definitions, and this is the one that rosbags does not know.
_ACKERMANN = {
    "AckermannDrive": "float32 steering_angle\nfloat32 steering_angle_velocity\nfloat32 speed\n"
    "float32 acceleration\nfloat32 jerk",
    "AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}


@cache
def known_types() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, text in _ACKERMANN.items():
        store.register(get_types_from_msg(text, f"ackermann_msgs/msg/{name}"))
    return store


class Bag:
    """A bag on disk. `types` has each topic's message type, named like `nav_msgs/Odometry`."""

    def __init__(self, path: Path) -> None:
        self.path = _located(path)
        with self._opened() as reader:
            used = [each for each in reader.connections if each.msgcount]
            self.types = {each.topic: each.msgtype.replace("/msg/", "/") for each in used}

    def topic_for(self, name: str) -> str | None:
        """Find a topic. A relative name is also found under a namespace, if only one has it."""
        if (absolute := "/" + name.lstrip("/")) in self.types:
            return absolute
        within = [topic for topic in self.types if topic.endswith(f"/{name}")]
        return within[0] if len(within) == 1 else None

    def messages(self, topics: Mapping[str, type | str]) -> Iterator[tuple[str, Any, int]]:
        """Yield each message with its topic and time. One whose type is a class needs rclpy."""
        with self._opened() as reader:
            for connection, recorded_ns, stored in _stored(reader, topics):
                data = unpacked(bytes(stored))
                if isinstance(kind := topics[connection.topic], str):
                    message = reader.deserialize(data, connection.msgtype)
                else:
                    message = require("rclpy.serialization").deserialize_message(data, kind)
                yield connection.topic, message, recorded_ns

    @contextmanager
    def _opened(self) -> Iterator[AnyReader]:
        with _reading(self.path), TemporaryDirectory(prefix="twinpilot-bag-") as folder:
            parts = enumerate(parts_of(self.path))
            files = [staged(part, Path(folder, str(number))) for number, part in parts]
            with AnyReader(files, default_typestore=known_types()) as reader:
                yield reader


def parts_as_bags(path: Path) -> Iterator[Bag]:
    """Open a bag's files in turn, so that one is unpacked only if the reader gets that far."""
    path = _located(path)
    with _reading(path):
        parts = parts_of(path)
    return map(Bag, parts)


def _located(path: Path) -> Path:
    path = path.expanduser()
    if not (found := path.parent if path.name == METADATA else path).exists():
        raise InputError(f"{path}: there is no such bag")
    return found


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # sqlite's, MCAP's and zstd's errors share no base
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: it cannot be read as a ROS 2 bag: {cause:.300}") from None


def _stored(reader: AnyReader, topics: Container[str]) -> Iterator[tuple[Connection, int, bytes]]:
    """Read the parts in the order of recording, even if the clock was set back between them."""
    for part in reader.readers:
        if wanted := [each for each in part.connections if each.topic in topics]:
            yield from part.messages(wanted)


OPTIONAL_TOPICS = ("range_down", "range_up", "goal_pose", BATTERY_TOPIC, KEEP_OUT_TOPIC, *TF_TOPICS)


def states_in(bag: Bag, source: StateSource, renamed: Mapping[str, str]) -> Iterator[State]:
    """Yield the states that a scenario would have had, in the order of recording."""
    if not bag.types:
        raise InputError(f"{bag.path}: the bag holds no messages")
    ours = {}
    for number, (name, kind) in enumerate(source.topics.items()):
        theirs = renamed.get(name, name)
        # Nav2 moves TF into a robot's namespace too.
        if topic := bag.topic_for(theirs.lstrip("/") if theirs in TF_TOPICS else theirs):
            _check_type(bag, topic, kind)
            ours[topic] = name
        elif number == 0 or not (name in OPTIONAL_TOPICS or kind == INFO_TYPE):  # 0 sets the pace
            raise InputError(f"{bag.path}: it has no topic '{theirs}'; {_advice(bag, name, kind)}")
    for topic, message, at_ns in bag.messages({t: source.topics[n] for t, n in ours.items()}):
        if state := source.receive(ours[topic], message, at_ns):
            yield state


def _advice(bag: Bag, name: str, kind: type | str) -> str:
    if alike := [topic for topic, held in bag.types.items() if _fits(held, kind)]:
        return f"set vehicle.topics.{name} to {' or '.join(alike)}"
    return f"none of its topics holds {type_name(kind)}"


def _check_type(bag: Bag, topic: str, kind: type | str) -> None:
    if not _fits(held := bag.types[topic], kind):
        raise InputError(f"{bag.path}: {topic} holds {held}, and should hold {type_name(kind)}")


def _fits(held: str, kind: type | str) -> bool:
    """Tell whether a topic can be read as `kind`. An image may be raw or compressed."""
    return held == type_name(kind) or (held in IMAGE_TYPES and kind in IMAGE_TYPES)


METADATA = "metadata.yaml"
_PART = re.compile(r"(?P<recording>.*?)(_(?P<number>\d+))?\.(db3|mcap)(\.zstd?)?")
_SQLITE_MAGIC = b"SQLite format 3\0"
_SQLITE_HEADER = struct.Struct(">16xH10xI")  # the size of a page, and the count of pages
_SUFFIXES = {MCAP0_MAGIC: ".mcap", _SQLITE_MAGIC: ".db3"}
_BLOCK_BYTES = 1 << 16


def parts_of(path: Path) -> list[Path]:
    """List a folder's storage files in the order of recording, or else the one file named."""
    if not path.is_dir():
        return [path]
    parts = [_held(path, name) for name in _listed(path / METADATA)] or _found(path)
    return sorted(parts, key=_number)


def staged(part: Path, place: Path) -> Path:
    """Put a part at `place`, whole and unpacked, with the suffix that rosbags knows it by."""
    if _head(part).startswith(zstandard.FRAME_HEADER):
        _unpack(part, place)
    else:
        place.symlink_to(part.resolve())  # rosbags puts the name in a URI, where # and ? end it
    head = _head(place)
    known = (suffix for magic, suffix in _SUFFIXES.items() if head.startswith(magic))
    if (suffix := next(known, part.suffix)) not in (".bag", *_SUFFIXES.values()):
        raise InputError(f"{part.name} is neither sqlite3 nor MCAP")
    if cure := _cure_if_cut_off(place):
        raise InputError(f"{part.name} was cut off; {cure}")
    return place.rename(place.with_suffix(suffix))


def unpacked(message: bytes) -> bytes:
    """Decompress a message if it is compressed. No serialised message begins as zstd does."""
    if message[: len(zstandard.FRAME_HEADER)] != zstandard.FRAME_HEADER:
        return message
    return zstandard.ZstdDecompressor().decompressobj().decompress(message)


def _listed(metadata: Path) -> list[str]:
    try:
        information = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        return [PurePath(each).name for each in information["relative_file_paths"]]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []


def _held(folder: Path, name: str) -> Path:
    """Find a part, which may have been packed or unpacked since it was listed."""
    for each in (name, name.removesuffix(".zstd"), f"{name}.zstd"):
        if (folder / each).is_file():
            return folder / each
    raise InputError(f"{name} is missing; copy it too, or name one of the files that are there")


def _found(folder: Path) -> list[Path]:
    matches = [match for file in folder.iterdir() if (match := _PART.fullmatch(file.name))]
    if not matches:
        raise InputError("it holds no .db3 or .mcap file; name the folder that does")
    if len({match["recording"] for match in matches}) > 1:
        raise InputError("it holds files of several recordings; name one of them")
    # A recorder that is killed while it packs a part leaves both, and only the plain one is whole.
    names = {match[0] for match in matches}
    return [folder / name for name in sorted(names) if PurePath(name).stem not in names]


def _number(part: Path) -> int:
    match = _PART.fullmatch(part.name)
    return int(match["number"] or 0) if match else 0


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_SQLITE_HEADER.size)


def _unpack(part: Path, place: Path) -> None:
    unpacker = zstandard.ZstdDecompressor().decompressobj()
    with part.open("rb") as packed, place.open("wb") as plain:
        while not unpacker.eof and (block := packed.read(_BLOCK_BYTES)):
            plain.write(unpacker.decompress(block))
    if not unpacker.eof:
        raise InputError(f"{part.name} was cut off; copy it again")


def _cure_if_cut_off(file: Path) -> str | None:
    head, size = _head(file), file.stat().st_size
    if len(head) < _SQLITE_HEADER.size:
        return "copy it again"
    if head.startswith(MCAP0_MAGIC):
        with file.open("rb") as stream:
            stream.seek(size - len(MCAP0_MAGIC))
            if stream.read() != MCAP0_MAGIC:
                return "copy it again, or save what is there with `mcap recover`"
    if head.startswith(_SQLITE_MAGIC):
        page_bytes, pages = _SQLITE_HEADER.unpack(head)
        if size < page_bytes * pages:
            return "copy it again, or save what is there with sqlite3's `.recover`"
    return None
