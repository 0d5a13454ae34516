"""`twinpilot doctor`."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from twinpilot.cli.common import AsJson, Overrides, ScenarioName, check_seconds, out, printable
from twinpilot.runtime.errors import RunError

if TYPE_CHECKING:
    from twinpilot.runtime.vehicle import Finding


def doctor(
    scenario: ScenarioName,
    overrides: Overrides = None,
    drive: Annotated[
        Path | None,
        typer.Option("--from", metavar="PATH", help="A bag or record: estimate braking and delay."),
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to listen to a real vehicle.")] = 5.0,
    record: Annotated[
        Path, typer.Option(metavar="DIR", help="Where records will go; nothing is written.")
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Check this computer and the vehicle, and say how to fix what fails. Nothing moves."""
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_unused
    from twinpilot.doctor.examination import examine

    check_seconds(seconds)
    loaded = load_scenario(scenario, parse_overrides(overrides or []), origin="--set")
    refuse_unused(loaded, unread=["training"], exempt=["vehicle"] if drive else [])
    with redirect_stdout(sys.stderr):  # whatever a driver prints must not end up in the JSON
        findings = examine(loaded, drive, seconds, record)
    failed = sum(bool(each.fix) for each in findings)
    if as_json:
        checks = [each._asdict() | {"passed": not each.fix} for each in findings]
        print(json.dumps({"scenario": loaded.name, "passed": not failed, "checks": checks}))
    else:
        out.print(_table(loaded.name, findings))
    if failed:
        raise RunError(f"{failed} of {len(findings)} checks failed")


def _table(name: str, findings: list[Finding]) -> Table:
    table = Table(title=Text(name), show_header=False)
    for narrowest in (4, None, None):
        table.add_column(overflow="fold", min_width=narrowest)
    for check, found, fix in findings:
        told = Text(printable(found))
        if fix:
            told += Text(f"\nFix: {printable(fix)}", "bold")
        verdict = Text("FAIL", "red") if fix else Text("ok", "green")
        table.add_row(verdict, Text(printable(check)), told)
    return table
