"""Finds a bag's storage files, unpacks them, and tells whether one is cut off.

All that a reader needs is in those files. The metadata only lists them, since its other keys are
empty after `ros2 bag reindex`, and it is not written at all if the recorder is killed.
"""

from __future__ import annotations

import re
import struct
from pathlib import Path, PurePath

import yaml
import zstandard
from mcap.writer import MCAP0_MAGIC

from twinpilot.runtime.errors import InputError

METADATA = "metadata.yaml"
_PART = re.compile(r"(?P<recording>.*?)(_(?P<number>\d+))?\.(db3|mcap)(\.zstd?)?")
_SQLITE_MAGIC = b"SQLite format 3\0"
_SQLITE_HEADER = struct.Struct(">16xH10xI")  # the size of a page, and the count of pages
_SUFFIXES = {MCAP0_MAGIC: ".mcap", _SQLITE_MAGIC: ".db3"}
_BLOCK_BYTES = 1 << 16


def parts_of(path: Path) -> list[Path]:
    """A folder's storage files in the order of recording, or else the one file that is named."""
    if not path.is_dir():
        return [path]
    parts = [_held(path, name) for name in _listed(path / METADATA)] or _found(path)
    return sorted(parts, key=_number)


def staged(part: Path, place: Path) -> Path:
    """The part, whole and unpacked, at `place` with the suffix by which rosbags knows its kind."""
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
    """No serialised message begins as zstd does."""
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
    """The part may have been packed or unpacked since it was listed."""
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
