"""Turns the paths that a user names into whole records of one domain."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from twinpilot.records.container import is_finished, parts_around
from twinpilot.records.reader import Record
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

MOST_BYTES = 200_000_000

logger = logging.getLogger("twinpilot")


def records_of(domain: Domain, paths: Sequence[Path]) -> list[Record]:
    """A folder stands for every finished record in it. One that is named twice counts once."""
    firsts = first_parts(paths, logger.warning)
    files = [part for first in firsts for part in parts_around(first) if part.is_file()]
    if (size := sum(file.stat().st_size for file in files)) > MOST_BYTES:
        raise InputError(
            f"the records come to {size / 1e6:.0f} MB, and at most {MOST_BYTES / 1e6:.0f} MB "
            "are read; name fewer, or move some parts to a folder of their own"
        )
    records = [Record(file) for file in firsts]
    for record in records:
        _check_domain(record, domain)
    return records


def first_parts(paths: Sequence[Path], warn: Callable[[str], None]) -> list[Path]:
    """Where each of the records that `paths` stand for begins."""
    named = [f for path in paths for f in (_in_folder(path, warn) if path.is_dir() else [path])]
    return list(dict.fromkeys(parts_around(file.resolve())[0] for file in named))


def whole(record: Record) -> Iterator[Entry]:
    """For readers to whom the lost end matters, since that is where a crash would be."""
    yield from takewhile(lambda _: not record.damaged, record.entries())
    if record.damaged:
        raise InputError(f"{record.path}: the record is cut off or damaged; leave it out")


@contextmanager
def naming(record: Record) -> Iterator[None]:
    """Whatever is refused while the record is read says which record it was."""
    try:
        yield
    except InputError as error:
        if record.damaged:  # `whole` has named it
            raise
        raise InputError(f"{record.path}: {error}") from None


def _in_folder(folder: Path, warn: Callable[[str], None]) -> list[Path]:
    """A run may be recording to the folder that it reads, so an unfinished record is no error."""
    finished: list[Path] = []
    unfinished: list[Path] = []
    seen: set[Path] = set()
    for file in sorted(folder.glob("*.mcap")):
        if file not in seen:
            seen.update(parts := parts_around(file))
            (finished if all(map(_is_finished, parts)) else unfinished).append(parts[0])
    if not finished:
        hint = f"; {unfinished[0].name} is cut off, or still being written" if unfinished else ""
        raise InputError(f"{folder}: there is no finished .mcap record in this folder{hint}")
    for file in unfinished:
        warn(f"{file} is unfinished, and is left out")
    return finished


def _is_finished(file: Path) -> bool:
    try:
        return is_finished(file)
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
