"""What a suite leaves in its folder."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from twinpilot.bench import Rows
from twinpilot.bench.estimates import Estimate
from twinpilot.files import replacing

_UNSEEN = ("table", "details")


def write_csv(file: Path, lines: Sequence[Mapping[str, Any]]) -> None:
    with replacing(file) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, keys_of(lines))
        writer.writeheader()
        writer.writerows(lines)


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
