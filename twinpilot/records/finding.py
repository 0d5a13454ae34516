"""Turns the paths that a user names into whole records of one domain."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcap.writer import MCAP0_MAGIC

from twinpilot.records.reader import Record
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

MOST_BYTES = 200_000_000


def records_of(domain: Domain, paths: Sequence[Path]) -> list[Record]:
    """A folder stands for every finished record in it. One that is named twice counts once."""
    named = [file for path in paths for file in (_in_folder(path) if path.is_dir() else [path])]
    files = list(dict.fromkeys(file.resolve() for file in named))
    if (size := sum(file.stat().st_size for file in files if file.is_file())) > MOST_BYTES:
        raise InputError(
            f"the records come to {size / 1e6:.0f} MB, and at most {MOST_BYTES / 1e6:.0f} MB "
            "are read; name fewer"
        )
    records = [Record(file) for file in files]
    for record in records:
        _check_domain(record, domain)
    return records


def whole(record: Record) -> Iterator[Entry]:
    """For readers to whom the lost end matters, since that is where a crash would be."""
    yield from record.entries()
    if record.damaged:
        raise InputError(f"{record.path}: the record is cut off or damaged; leave it out")


def _in_folder(folder: Path) -> list[Path]:
    """A run may be recording to the folder that it reads, so an unfinished record is no error."""
    files = sorted(folder.glob("*.mcap"))
    finished = [file for file in files if _is_finished(file)]
    if not finished:
        raise InputError(f"{folder}: there is no finished .mcap record in this folder")
    for file in sorted({*files} - {*finished}):
        logging.getLogger("twinpilot").warning("%s is unfinished, and is left out", file)
    return finished


def _is_finished(file: Path) -> bool:
    if not file.is_file() or file.stat().st_size <= len(MCAP0_MAGIC):
        return False
    try:
        with file.open("rb") as stream:
            stream.seek(-len(MCAP0_MAGIC), os.SEEK_END)
            return bool(stream.read() == MCAP0_MAGIC)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def _check_domain(record: Record, domain: Domain) -> None:
    """Numbers may differ, but a setting that is a word, like the body, says what actions mean."""
    try:
        recorded = dict(record.header["scenario"]["domain"])
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{record.path}: the record does not say what its domain is") from None
    present = dict(domain.settings)
    if ":" not in str(recorded.get("name")):  # `module:name` does not tell which domain it builds
        present["name"] = domain.name
    for key, value in recorded.items():
        if isinstance(present.get(key), str) and present[key] != value:
            raise InputError(
                f"{record.path}: it was recorded with domain.{key} {value!r:.60}, "
                f"and this scenario has '{present[key]}'"
            )
