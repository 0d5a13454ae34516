"""The arguments and the terminal that the commands share."""

from __future__ import annotations

from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from twinpilot.runtime.vehicle import LARGEST_SEED

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A shipped name or the path of a YAML file.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any scenario key; the value is YAML."),
]
Seed = Annotated[int, typer.Option(min=0, max=LARGEST_SEED, help="The same seed, the same result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

# Markup is off because paths and messages hold the user's text, brackets and all.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def progress_bar(shown: bool = True) -> Progress:
    return Progress(
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=err,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (shown and err.is_terminal),
    )
