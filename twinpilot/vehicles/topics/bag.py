"""Reads a ROS 2 bag, sqlite3 or MCAP, split or compressed, with no ROS."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from twinpilot.extras import require
from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.topics.bag_files import METADATA, parts_of, staged, unpacked

# Humble's bags hold no definitions, and this is the one that rosbags does not know.
_ACKERMANN = {
    "AckermannDrive": "float32 steering_angle\nfloat32 steering_angle_velocity\nfloat32 speed\n"
    "float32 acceleration\nfloat32 jerk",
    "AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}


class Bag:
    """`types` has each topic's message type, named like `nav_msgs/Odometry`."""

    def __init__(self, path: Path) -> None:
        path = path.expanduser()
        self.path = path.parent if path.name == METADATA else path
        if not self.path.exists():
            raise InputError(f"{path}: there is no such bag")
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        for name, text in _ACKERMANN.items():
            self._store.register(get_types_from_msg(text, f"ackermann_msgs/msg/{name}"))
        with self._opened() as reader:
            used = [each for each in reader.connections if each.msgcount]
            self.types = {each.topic: each.msgtype.replace("/msg/", "/") for each in used}

    def topic_for(self, name: str) -> str | None:
        """A relative name is also found under a namespace, if only one has it."""
        if (absolute := "/" + name.lstrip("/")) in self.types:
            return absolute
        within = [topic for topic in self.types if topic.endswith(f"/{name}")]
        return within[0] if len(within) == 1 else None

    def messages(self, topics: Mapping[str, type | str]) -> Iterator[tuple[str, Any, int]]:
        """Topic, message, and when it was recorded. A class, as the type, is read by rclpy."""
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
        try:
            with TemporaryDirectory(prefix="twinpilot-bag-") as folder:
                parts = enumerate(parts_of(self.path))
                files = [staged(part, Path(folder, str(number))) for number, part in parts]
                with AnyReader(files, default_typestore=self._store) as reader:
                    yield reader
        except Exception as error:  # sqlite's, MCAP's and zstd's errors share no base
            cause = " ".join(str(error).split())
            raise InputError(
                f"{self.path}: it cannot be read as a ROS 2 bag: {cause:.300}"
            ) from None


def _stored(reader: AnyReader, topics: Container[str]) -> Iterator[tuple[Connection, int, bytes]]:
    """One part after another, as they were recorded, even if the clock was set back between."""
    for part in reader.readers:
        if wanted := [each for each in part.connections if each.topic in topics]:
            yield from part.messages(wanted)
