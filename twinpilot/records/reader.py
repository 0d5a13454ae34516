"""Reads a record from front to back, past whatever is damaged or missing, and says what was."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from twinpilot.records.container import Damage, is_finished, part_path, parts_around, place_of
from twinpilot.records.part_reader import Copies, Opening, PartReader, Timed, opening_of
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Event, Notice

BEGINS_LATE = "The record's first parts are gone; it begins in the middle of the run."
ENDS_EARLY = "The record's last parts are not here; the run went on."
DAMAGED = "The record is cut off or damaged; this is all that can be read."
GAP = Notice("warning", "Some of the record is damaged or missing here; it goes on after that.")
MOST_FLAWS = 3  # that are named

_LATE = Notice("warning", BEGINS_LATE)


class Record:
    """A run's `parts`, found from any one of them. `path` is the first that opens.

    Entries are lost with the first parts, if it `begins_late`, with a missing part, and with a
    damaged chunk. A notice then says so, followed by what came into force meanwhile: the episode,
    its goal, a swapped policy. If later parts were moved away, it `ends_early`, with a notice too.
    """

    def __init__(self, path: Path) -> None:
        named = _newest_in(path) if path.is_dir() else path
        if not named.is_file():
            raise InputError(f"{path}: there is no such record")
        self.parts = parts_around(named)
        self.path, self._first = _first_that_opens(self.parts)
        self.header, self.begins_late = self._first.header, self.number_of(self.parts[0]) > 1
        self.ends_early = False
        self._flaws: dict[Path, str] = {}

    @property
    def damaged(self) -> bool:
        """Whether it is, as far as it has been read."""
        return bool(self._flaws)

    def flaws(self) -> list[str]:
        """A sentence for each part that was found damaged or missing."""
        flaws = [f"{file.name} {flaw}." for file, flaw in self._flaws.items()]
        if (more := len(flaws) - MOST_FLAWS) > 1:
            flaws[MOST_FLAWS:] = [f"So are {more} more parts."]
        return flaws

    def losses(self) -> list[str]:
        """All that it lacks, in sentences, once it has been read."""
        losses = [BEGINS_LATE] if self.begins_late else []
        losses += [DAMAGED, *self.flaws()] if self.damaged else []
        return [*losses, ENDS_EARLY] if self.ends_early else losses

    def number_of(self, part: Path) -> int:
        """A part that was given another name still knows its number."""
        return self._first.number + place_of(part)[1] - place_of(self.path)[1]

    def entries(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.timed_entries())

    def timed_entries(self) -> Iterator[Timed]:
        loss = _LATE if self.begins_late else None
        numbers: dict[str, int] = {}  # of each stream's latest entry
        restored: list[Entry] = []
        logged_ns = 0
        for found in self._contents():
            if isinstance(found, Damage):
                loss = loss or GAP
            elif isinstance(found, Copies):
                if loss is not None:
                    restored += _unseen(found.entries(), numbers)
            else:
                entry, logged_ns = found
                if loss is not None:
                    yield from (Timed(each, logged_ns) for each in (_entry_of(loss), *restored))
                    loss, restored = None, []
                numbers[entry.stream] = entry.number
                yield found
        if loss is not None and restored:
            yield from (Timed(each, logged_ns) for each in (_entry_of(loss), *restored))
        if self.ends_early:
            yield Timed(_entry_of(Notice("warning", ENDS_EARLY)), logged_ns)

    def _contents(self) -> Iterator[Timed | Copies | Damage]:
        """Of all parts, with only such damage as may have cost entries."""
        first, next_number = place_of(self.parts[0])
        continued, closed = False, False
        for file in self.parts:
            copies = self._standing_in(file)
            if copies is None and closed and not continued:
                break  # what follows has only the name of a part
            if (number := place_of(file)[1]) > next_number:
                yield self._lose(part_path(first, next_number), _missing(number - next_number))
            next_number = number + 1
            if copies is None:
                yield self._lose(file, "is not this record's part of that number")
                continue
            yield copies
            part = PartReader(file)
            try:
                closed = is_finished(file)  # before it is read, since it may still be growing
                yield from self._noting_damage(file, part)
            except OSError as error:
                yield self._lose(file, f"cannot be read: {error.strerror}")
            if not closed:
                yield self._lose(file, "was never closed, or is cut off")
            continued = part.continued
        self.ends_early = continued

    def _standing_in(self, file: Path) -> Copies | None:
        """What was in force as it began. None if its header says that it does not belong here."""
        try:
            metadata, _, number = opening_of(file)
        except InputError:
            self._flaws.setdefault(file, "has no header that can be read")
            return Copies(())
        if (metadata.get("run"), number) != (self._first.metadata.get("run"), self.number_of(file)):
            return None
        return Copies(metadata.get("standing", "").splitlines())

    def _noting_damage(self, file: Path, part: PartReader) -> Iterator[Timed | Copies | Damage]:
        for found in part.read():
            if isinstance(found, Damage):
                where = "" if found.at is None else f" from byte {found.at:,}"
                self._flaws.setdefault(file, f"is damaged{where}")
                if not found.costly:
                    continue
            yield found

    def _lose(self, file: Path, flaw: str) -> Damage:
        self._flaws.setdefault(file, flaw)
        return Damage(None, costly=True)


def is_loss(event: Event) -> bool:
    """Whether entries are missing before this one."""
    return event is GAP or event is _LATE


def _missing(count: int) -> str:
    return "is missing" if count == 1 else f"and the next {count - 1} are missing"


def _unseen(copies: list[Entry], numbers: dict[str, int]) -> Iterator[Entry]:
    seen = dict(numbers)
    for entry in copies:
        if entry.number > seen.get(entry.stream, -1):
            numbers[entry.stream] = entry.number
            yield entry


def _entry_of(notice: Notice) -> Entry:
    return Entry("planner", 0, 0, notice)


def _first_that_opens(parts: list[Path]) -> tuple[Path, Opening]:
    """With none, the error is about the first."""
    for file in parts:
        with suppress(InputError):
            return file, opening_of(file)
    return parts[0], opening_of(parts[0])


def _newest_in(folder: Path) -> Path:
    records = [file for file in folder.glob("*.mcap") if file.is_file()]
    if not records:
        raise InputError(f"{folder}: there is no .mcap record in this folder")
    return max(records, key=lambda file: (file.stat().st_mtime_ns, file.name))
