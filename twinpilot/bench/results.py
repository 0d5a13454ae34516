"""A suite's results are written as JSON and CSV, printed as tables, and plotted."""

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

from rich.table import Table
from rich.text import Text

from twinpilot.bench import Rows
from twinpilot.bench.figures import COLUMNS, Estimate
from twinpilot.extras import require
from twinpilot.files import check_writable, replacing
from twinpilot.runtime.errors import InputError
from twinpilot.workers.ledger import owner_of

RESULTS, LEDGER = "results.json", "unfinished.jsonl"
_OTHER_FILES = re.compile(r"episodes\.csv|reliability\.png|[1-9]\d{0,2}(-\w+)*\.png")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # with the full-width forms
_HIDDEN_KEYS = ("table", "details")


def check_folder(folder: Path, source: str, *, force: bool) -> None:
    """Refuse a folder with others' results. A suite may replace or resume its own.

    `source` is a shipped suite's name, or the path from the folder to a suite's file.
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
    """Tell whether these are the suite's results. The first release gave only the suite's name."""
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
        csv.writer(stream).writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_json(file: Path, results: Mapping[str, Any]) -> None:
    with replacing(file) as scratch:
        scratch.write_text(json.dumps(results, indent=1) + "\n", "utf-8")


def json_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a row for JSON: an estimate becomes NAME, and NAME_interval with its two ends."""
    flat: dict[str, Any] = {}
    for name, cell in row.items():
        if isinstance(cell, Estimate):
            flat |= {name: cell.value, f"{name}_interval": [cell.low, cell.high]}
        else:
            flat[name] = json_row(cell) if isinstance(cell, dict) else cell
    return flat


def tables_in(rows: Rows, title: str) -> Iterator[tuple[str, Rows]]:
    """Group rows as they are shown. A row may name its `table`; its `details` are only for JSON."""
    for name, together in groupby(rows, key=lambda row: row.get("table", title)):
        yield name, [{key: row[key] for key in row if key not in _HIDDEN_KEYS} for row in together]


def keys_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def format_cell(cell: object) -> str:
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


GAP = 2  # between columns

Column = Sequence[str]  # its heading, then its cells


def tables_for(title: str, rows: Rows, width: int) -> Iterator[Table]:
    """Lay rows out for a terminal. A table that is too wide is transposed, or else split."""
    columns: list[Column] = [
        [key.replace("_", " "), *(format_cell(row.get(key, "")) for row in rows)]
        for key in keys_of(rows)
    ]
    turned: list[Column] = list(zip(*columns, strict=True))
    if _width(turned) <= width < _width(columns):
        columns = turned
    labels, part = columns[0], list[Column]()
    for column in columns[1:]:
        if part and _width([labels, *part, column]) > width:
            yield _table(title, [labels, *part])
            title, part = " ", []
        part.append(column)
    yield _table(title, [labels, *part])


def _width(columns: Sequence[Column]) -> int:
    return sum(max(map(len, column)) + GAP for column in columns) - GAP


def _table(title: str, columns: Sequence[Column]) -> Table:
    table = Table(title=Text(title), title_justify="left", box=None, pad_edge=False)
    headings, *lines = zip(*columns, strict=True)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if index else "left", overflow="fold")
    for line in lines:
        table.add_row(*map(Text, line))
    return table


PANEL_INCHES, ROW_INCHES, LETTER_INCHES = 1.9, 0.28, 0.08
LONGEST_LABEL = 60
COLOUR = "#1f66b3"
SHARES = {key for key in COLUMNS if key.endswith("_%")}


def plot_table(title: str, rows: Rows, file: Path) -> None:
    """Draw a table as a picture, with a panel for each figure and a line for each row."""
    keys = [key for key in keys_of(rows) if any(_is_figure(row.get(key)) for row in rows)]
    labels = [_label(row) for row in rows]
    width = PANEL_INCHES * len(keys) + LETTER_INCHES * max(map(len, labels)) + 0.3
    size = max(width, 4.0), ROW_INCHES * len(rows) + 1.2
    # Labels are the user's text, and a dollar sign in them is no formula.
    style = {"text.parse_math": False, "text.usetex": False, "font.size": 9}
    with require("matplotlib").rc_context(style):
        figure = require("matplotlib.figure").Figure(size, layout="constrained")
        figure.suptitle(title, fontweight="bold")
        panels = figure.subplots(1, max(len(keys), 1), sharey=True, squeeze=False)[0]
        panels[0].set_yticks(range(len(rows)), labels)
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        for axes, key in zip(panels, keys, strict=False):
            _draw(axes, key, [row.get(key) for row in rows])
        with replacing(file) as scratch:
            figure.savefig(scratch, format="png", dpi=100, bbox_inches="tight")


def _draw(axes: Any, key: str, cells: list[Any]) -> None:
    for place, cell in enumerate(cells):
        if isinstance(cell, Estimate):
            axes.hlines(place, *_interval(key, cell), color=COLOUR, linewidth=1.5)
        if _is_figure(cell):
            axes.plot(getattr(cell, "value", cell), place, "o", color=COLOUR, markersize=4.5)
    if key in SHARES and not any(getattr(cell, "high", cell) for cell in cells):
        axes.set_xlim(-0.05, 1)  # or zeros would get an axis round them
    if key.startswith("gain"):
        axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_title(key.replace("_", " "), fontsize=9)
    whole = all(isinstance(cell, int | None) for cell in cells)
    axes.locator_params(axis="x", nbins=4, integer=whole, min_n_ticks=1 if whole else 2)
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _interval(key: str, cell: Estimate) -> tuple[float, float]:
    """Clip a share's interval to its bounds, of which Student's t knows nothing."""
    return (max(cell.low, 0), min(cell.high, 100)) if key in SHARES else (cell.low, cell.high)


def _is_figure(cell: object) -> bool:
    return isinstance(cell, Estimate | int | float) and not isinstance(cell, bool)


def _label(row: dict[str, Any]) -> str:
    label = ", ".join(cell for cell in row.values() if isinstance(cell, str))
    return label if len(label) <= LONGEST_LABEL else f"…{label[1 - LONGEST_LABEL :]}"
