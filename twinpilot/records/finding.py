"""Turns the paths that a user names into records of one domain."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from twinpilot.records.container import is_being_written, is_finished, parts_around
from twinpilot.records.reader import GAP, Record
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

MOST_BYTES = 200_000_000

logger = logging.getLogger("twinpilot")


def records_of(domain: Domain, paths: Sequence[Path]) -> list[Record]:
    """Open each named record once. A folder stands for every finished record in it."""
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
    """Return the first part of each record that `paths` stand for."""
    named = [f for path in paths for f in (_in_folder(path, warn) if path.is_dir() else [path])]
    return list(dict.fromkeys(parts_around(file.resolve())[0] for file in named))


def readable(record: Record) -> Iterator[Entry]:
    """Yield entries to learn from. A lost end is a `GAP` too, since either may hide a crash."""
    yield from record.entries()
    if record.damaged or record.ends_early:
        yield Entry("planner", 0, 0, GAP)
    warn_of_losses(record)


def warn_of_losses(record: Record) -> None:
    if losses := record.losses():
        logger.warning("%s: %s", record.path, " ".join(losses))


@contextmanager
def naming(record: Record) -> Iterator[None]:
    """Put the record's path before any `InputError` that is raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{record.path}: {error}") from None


def _in_folder(folder: Path, warn: Callable[[str], None]) -> list[Path]:
    """List a folder's records. A growing one is left out, since this very run may be writing it."""
    usable: list[Path] = []
    left_out: list[str] = []
    seen: set[Path] = set()
    for file in sorted(folder.glob("*.mcap")):
        if file not in seen:
            seen.update(parts := parts_around(file))
            if why := _why_not(parts):
                left_out.append(f"{parts[0]} {why}")
            else:
                usable.append(parts[0])
    if not usable:
        problem = f"{folder}: there is no finished .mcap record in this folder"
        raise InputError("; ".join([problem, *left_out[:1]]))
    for each in left_out:
        warn(f"{each}, and is left out")
    return usable


def _why_not(parts: list[Path]) -> str:
    if any(map(is_being_written, parts)):
        return "is still being written"
    try:
        if not any(map(is_finished, parts)):
            Record(parts[0])
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    except InputError:
        return "is cut off before its header ends"
    return ""


def _check_domain(record: Record, domain: Domain) -> None:
    """Refuse another domain. Numbers may differ, but a word like the body defines the actions."""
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
    # A drone has four values in its command either way, so nothing later would notice.
    if (lacked := recorded.get("rates") is None) != (present.get("rates") is None):
        raise InputError(
            f"{record.path}: it was recorded {'without' if lacked else 'with'} domain.rates, "
            "unlike this scenario, so its commands mean something else"
        )
