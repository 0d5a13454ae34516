"""Builds the `twinpilot` command from its subcommands."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from twinpilot import __version__
from twinpilot.cli import (
    acceptance,
    bench,
    doctor,
    init,
    mission,
    policy,
    recover,
    replay,
    report,
    run,
    schema,
    train,
)

app = typer.Typer(
    help="Put a learned policy on a car or a drone, with a planner and a gate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(init.init)
app.command()(doctor.doctor)
app.command()(acceptance.acceptance)
app.command()(mission.mission)
app.command()(report.report)
app.command()(replay.replay)
app.command()(recover.recover)
app.command()(bench.bench)
app.command()(schema.schema)
app.add_typer(train.app, name="train")
app.add_typer(policy.app, name="policy")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"twinpilot {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def _at_home(value: Any) -> Any:
    if isinstance(value, list):
        return [_at_home(each) for each in value]
    return Path(os.path.expanduser(value)) if isinstance(value, Path) else value


def _expanding_paths(command: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command to expand `~` in its paths, which a shell leaves in `--out=~/file`."""

    @wraps(command)
    def expanding(**arguments: Any) -> Any:
        return command(**{name: _at_home(value) for name, value in arguments.items()})

    return expanding


for _group in (app, train.app, policy.app):
    for _each in _group.registered_commands:
        _each.callback = _each.callback and _expanding_paths(_each.callback)
