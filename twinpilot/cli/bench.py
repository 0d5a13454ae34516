"""`twinpilot bench`."""

from __future__ import annotations

import importlib
import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer
from rich.table import Table
from rich.text import Text

from twinpilot.bench import SUITES, Options, Rows
from twinpilot.cli.common import AsJson, Overrides, Seed, out, progress_bar
from twinpilot.runtime.errors import InputError, suggest


def bench(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help=", ".join(SUITES))],
    episodes: Annotated[int, typer.Option(min=1, help="For each arm.")] = 200,
    seed: Seed = 1_000_000,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well, and how fast, the shipped parts work on this machine."""
    from twinpilot.assembly.loading import parse_overrides

    if suite not in SUITES:
        raise InputError(f"there is no suite '{suite}'; {suggest(suite, SUITES)}")
    module, function = SUITES[suite].split(":")
    measure = getattr(importlib.import_module(f"twinpilot.bench.{module}"), function)
    with redirect_stdout(sys.stderr), progress_bar() as progress:
        rows = measure(Options(episodes, seed, parse_overrides(overrides or []), progress))
    if as_json:
        print(json.dumps({"suite": suite, "seed": seed, "rows": rows}))
    else:
        out.print(_table(suite, rows))


def _table(title: str, rows: Rows) -> Table:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    table = Table(title=title, box=None, pad_edge=False)
    for index, column in enumerate(columns):
        justify = "right" if index else "left"
        table.add_column(column.replace("_", " "), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        cells = (row.get(column, "") for column in columns)
        table.add_row(*(Text(f"{c:,.2f}" if isinstance(c, float) else str(c)) for c in cells))
    return table
