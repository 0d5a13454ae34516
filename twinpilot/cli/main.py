"""Entry point. Exit status: 0 done, 1 the run failed, 2 bad input, 130 interrupted."""

from __future__ import annotations

import signal
import sys

import typer

from twinpilot.cli import bench, policy, report, run, train
from twinpilot.runtime.errors import AlreadyReportedError, InputError, RunError, exit_status

app = typer.Typer(
    help="Put a learned policy on a car or a drone, with a planner and a gate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(report.report)
app.command()(bench.bench)
app.add_typer(train.app, name="train")
app.add_typer(policy.app, name="policy")


def main() -> None:
    # Being told to stop is handled like Ctrl-C: children are ended and the record is closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (InputError, RunError) as error:
        if not isinstance(error, AlreadyReportedError):
            print(f"error: {error}", file=sys.stderr)
        sys.exit(exit_status(error))
