"""A suite's rows, laid out for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from twinpilot.bench import Rows
from twinpilot.bench.results import keys_of, written

GAP = 2  # between columns

Column = Sequence[str]  # its heading, then its cells


def tables_for(title: str, rows: Rows, width: int) -> Iterator[Table]:
    """What is too wide is turned on its side if it then fits, and else given in parts."""
    columns: list[Column] = [
        [key.replace("_", " "), *(written(row.get(key, "")) for row in rows)]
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
