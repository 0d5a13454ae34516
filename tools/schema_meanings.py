"""Describes the keys of a schema from the manual's tables, so that each is explained once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from schema_shapes import Shape, children

DOCS = Path(__file__).resolve().parent.parent / "docs"
_LAST_HEADINGS = ("meaning", "step")


def describe(shape: Shape, block: str, pages: Iterable[str]) -> None:
    """`block` is the dotted key of `shape`. A key in two tables takes the better-fitting one."""
    keys = list(_keys(shape, block))
    paths = {path for path, _ in keys}
    placed = [_placed(table, paths) for page in pages for table in _tables(page)]
    meanings = {path: text for table in sorted(placed, key=len) for path, text in table.items()}
    for path, each in keys:
        if path in meanings:
            each["description"] = meanings[path]


def _keys(shape: Shape, above: str) -> Iterator[tuple[str, Shape]]:
    for name, child, _ in children(shape):
        path = f"{above}.{name}".lstrip(".")
        yield path, child
        yield from _keys(child, path)


def _placed(table: dict[str, str], paths: set[str]) -> dict[str, str]:
    """A table may leave out the block that its keys are in. That is the one with most of them."""
    blocks = Counter(
        path.removesuffix(key) for key in table for path in paths if path.endswith(f".{key}")
    )
    most = max(len(table) / 2, *blocks.values(), 1)
    prefixes = [block for block, count in blocks.items() if count >= most]
    whole = {key: text for key, text in table.items() if "." in key}
    whole |= {prefix + key: text for prefix in prefixes for key, text in table.items()}
    return {path: text for path, text in whole.items() if path in paths}


def _tables(page: str) -> Iterator[dict[str, str]]:
    text = re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", (DOCS / page).read_text(encoding="utf-8"))
    for table in re.findall(r"(?:^\|.*\|\n)+", text, re.MULTILINE):
        headings, _, *rows = map(_cells, table.splitlines())
        if headings[-1] in _LAST_HEADINGS:
            yield {key: _row(row, page) for row in rows for key in re.findall(r"`([\w.]+)", row[0])}


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.split("|")[1:-1]]


def _row(cells: list[str], page: str) -> str:
    keys, *default, meaning = cells
    heading = f"{keys} (default: {default[0]})" if any(default) else keys
    return f"{heading}: {meaning}".removesuffix(": ").replace("`", "") + f"\n\nSee docs/{page}."
