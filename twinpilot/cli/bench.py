"""`twinpilot bench`."""

from __future__ import annotations

import importlib
import json
import sys
from contextlib import redirect_stdout
from itertools import groupby
from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from twinpilot.bench import SUITES, Options, Rows
from twinpilot.cli.common import AsJson, Overrides, Seed, out, progress_bar
from twinpilot.runtime.errors import InputError, suggest

EPISODES = 200  # unless a suite's module has its own
MOST_COLUMNS = 5  # a table with more is turned on its side, to fit a terminal


def bench(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help=", ".join(SUITES))],
    episodes: Annotated[
        int | None, typer.Option(min=1, help=f"For each arm; most suites take {EPISODES}.")
    ] = None,
    seed: Seed = 1_000_000,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well, and how fast, the shipped parts work on this machine."""
    from twinpilot.assembly.loading import parse_overrides

    if suite not in SUITES:
        raise InputError(f"there is no suite '{suite}'; {suggest(suite, SUITES)}")
    name, function = SUITES[suite].split(":")
    module = importlib.import_module(f"twinpilot.bench.{name}")
    measure, count = (
        getattr(module, function),
        episodes or int(getattr(module, "EPISODES", EPISODES)),
    )
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        rows = measure(Options(count, seed, parse_overrides(overrides or []), progress))
    if as_json:
        print(json.dumps({"suite": suite, "seed": seed, "rows": rows}))
        return
    for title, together in groupby(rows, key=lambda row: row.get("table", suite)):
        out.print(_table(title, list(together)))


def _table(title: str, rows: Rows) -> Table:
    """Rows that name their `table` are too many to turn. Their `details` are for --json alone."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    upright, keys = "table" in keys, [key for key in keys if key not in ("table", "details")]
    cells = [[key.replace("_", " ") for key in keys]]
    cells += [[_cell(row.get(key, "")) for key in keys] for row in rows]
    if len(keys) > MOST_COLUMNS and not upright:
        cells = [list(line) for line in zip(*cells, strict=True)]
    table = Table(title=title, box=None, pad_edge=False, collapse_padding=upright)
    for index, heading in enumerate(cells[0]):
        table.add_column(Text(heading), justify="right" if index else "left", no_wrap=not index)
    for line in cells[1:]:
        table.add_row(*map(Text, line))
    return table


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.2f}" if isinstance(value, float) else str(value)
