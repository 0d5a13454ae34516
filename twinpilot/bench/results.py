"""What a suite leaves in its folder."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from twinpilot.bench import Rows
from twinpilot.bench.estimates import Estimate
from twinpilot.files import check_writable, replacing
from twinpilot.runtime.errors import InputError
from twinpilot.workers.ledger import owner_of

RESULTS, LEDGER = "results.json", "unfinished.jsonl"
_OTHER_FILES = re.compile(r"episodes\.csv|reliability\.png|[1-9]\d{0,2}(-\w+)*\.png")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # with the full-width forms
_UNSEEN = ("table", "details")


def check_folder(folder: Path, source: str, *, force: bool) -> None:
    """A suite may replace its own results, and go on from its own unfinished ones.

    `source` is a shipped suite's name, or the way from the folder to a suite's file.
    """
    results, ledger = folder / RESULTS, folder / LEDGER
    others = [file for file in folder.glob("*") if _OTHER_FILES.fullmatch(file.name)]
    for file in (results, ledger, *others):
        check_writable(file)
    finished, owner = _is_from(results, source), owner_of(ledger)
    own = {results: finished, ledger: owner in (source, "")}
    own |= dict.fromkeys(others, finished or owner == source)
    for file, is_own in own.items():
        if not (force or is_own) and file.exists() and file.stat().st_size:
            raise InputError(
                f"{file}: it exists, and is not from this suite; "
                "name another --out, or add --force to replace it"
            )


def _is_from(results: Path, source: str) -> bool:
    """The first release gave only the suite's name."""
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        earlier = json.loads(results.read_bytes())
        named = earlier["suite"] == Path(source).stem and "rows" in earlier
        return bool(named and earlier.get("source", source) == source)
    return False


def plot_file(folder: Path, number: int, title: str) -> Path:
    words = re.findall(r"\w+", title[:40])
    return folder / f"{'-'.join([str(number), *words])}.png"


def write_csv(file: Path, lines: Sequence[Mapping[str, Any]]) -> None:
    keys = keys_of(lines)
    rows = [keys, *([line.get(key, "") for key in keys] for line in lines)]
    with replacing(file) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """After an apostrophe a spreadsheet takes text for text, whatever it begins with."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_json(file: Path, results: Mapping[str, Any]) -> None:
    with replacing(file) as scratch:
        scratch.write_text(json.dumps(results, indent=1) + "\n", "utf-8")


def plain(row: Mapping[str, Any]) -> dict[str, Any]:
    """For JSON: an estimate becomes NAME, and NAME_interval with its two ends."""
    flat: dict[str, Any] = {}
    for name, cell in row.items():
        if isinstance(cell, Estimate):
            flat |= {name: cell.value, f"{name}_interval": [cell.low, cell.high]}
        else:
            flat[name] = plain(cell) if isinstance(cell, dict) else cell
    return flat


def tables_in(rows: Rows, title: str) -> Iterator[tuple[str, Rows]]:
    """As they are shown. A row may name its `table`, and its `details` are for JSON alone."""
    for name, together in groupby(rows, key=lambda row: row.get("table", title)):
        yield name, [{key: row[key] for key in row if key not in _UNSEEN} for row in together]


def keys_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def written(cell: object) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Estimate):
        value, low, high = cell
        if value == low == high == 0:
            return "0"
        if math.isclose(value - low, high - value, abs_tol=1e-9):
            return f"{value:,.2f} ± {high - value:,.2f}"
        return f"{value:.2f} ({low:.2f} to {high:.2f})"
    return f"{cell:,.2f}" if isinstance(cell, float) else str(cell)
