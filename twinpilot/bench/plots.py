"""A table as a picture: a panel for each figure, with each row's value and interval."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from twinpilot.bench import Rows
from twinpilot.bench.columns import COLUMNS
from twinpilot.bench.estimates import Estimate
from twinpilot.bench.results import keys_of
from twinpilot.extras import require
from twinpilot.files import replacing

PANEL_INCHES, ROW_INCHES, LETTER_INCHES = 1.9, 0.28, 0.08
LONGEST_LABEL = 60
COLOUR = "#1f66b3"
SHARES = {key for key in COLUMNS if key.endswith("_%")}


def plot_table(title: str, rows: Rows, file: Path) -> None:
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
    """Student's t knows nothing of a share's bounds."""
    return (max(cell.low, 0), min(cell.high, 100)) if key in SHARES else (cell.low, cell.high)


def _is_figure(cell: object) -> bool:
    return isinstance(cell, Estimate | int | float) and not isinstance(cell, bool)


def _label(row: dict[str, Any]) -> str:
    label = ", ".join(cell for cell in row.values() if isinstance(cell, str))
    return label if len(label) <= LONGEST_LABEL else f"…{label[1 - LONGEST_LABEL :]}"
