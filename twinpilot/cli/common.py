"""The commands share these arguments, consoles and checks."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from twinpilot.files import Kind, check_output
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.vehicle import LARGEST_SEED

if TYPE_CHECKING:
    from twinpilot.workers.jobs import Workers

LONGEST_LISTENING_S = 600

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A shipped name or the path of a YAML file.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any scenario key; the value is YAML."),
]
PlanFile = Annotated[
    Path | None,
    typer.Option("--plan", metavar="FILE", help="A QGroundControl plan as the mission."),
]
Seed = Annotated[int, typer.Option(min=0, max=LARGEST_SEED, help="The same seed, the same result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
RecordPath = Annotated[
    Path, typer.Argument(metavar="RECORD", help="An .mcap file, or a folder for its newest.")
]
# An option takes one value, so those after the first of `--from A B` arrive as arguments.
MoreRecords = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="RECORD")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Run the module:name plug-ins that a record names.")
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Processes at once; else one for each core.")
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
]
OutFile = Annotated[Path, typer.Option("--out", help="Written only if training succeeds.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is in the output's place.")]

# Markup is off because paths and messages hold the user's text, brackets and all.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def repeated(flag: str, values: list[str] | None) -> list[str]:
    """Spell a repeated flag as it would be typed, for the command that a trained file keeps."""
    return [word for value in values or () for word in (flag, value)]


def printable(text: str) -> str:
    """Blank what is unprintable, so that a vehicle's or a file's text cannot move the cursor."""
    return "".join(each if each.isprintable() else " " for each in text)


def check_seconds(seconds: float) -> None:
    if not 0 < seconds <= LONGEST_LISTENING_S:
        raise InputError(f"--seconds should be above 0, and at most {LONGEST_LISTENING_S}")


def check_scenario_out(file: Path, command: str, *, force: bool) -> None:
    """Check where a command writes a scenario. It may replace its own, but no hand-written one."""
    if file.suffix not in (".yaml", ".yml"):
        raise InputError(f"--out {file}: it will be a scenario, so name a .yaml file")
    check_output(file, Kind(f"from `{command}`", f"# From `{command}".encode()), force=force)


def open_workers(jobs: int | None, ray: str | None) -> Workers:
    from twinpilot.workers.cluster import Cluster
    from twinpilot.workers.jobs import Inline, Processes, cores

    if ray is None:
        return Inline() if (jobs or cores()) == 1 else Processes(jobs or cores())
    if jobs:
        raise InputError("--jobs is for this machine; with --ray, the cluster's CPUs decide")
    return Cluster(ray)


def progress_bar(shown: bool = True) -> Progress:
    return Progress(
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=err,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (shown and err.is_terminal),
    )
