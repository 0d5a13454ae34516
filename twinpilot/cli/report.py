"""`twinpilot report`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli.common import RecordPath
from twinpilot.files import replacing
from twinpilot.runtime.errors import InputError


def report(
    record: RecordPath,
    out: Annotated[Path | None, typer.Option(help="Beside the record, unless given.")] = None,
) -> None:
    """Make one HTML page that lists a record's incidents, and plays it back."""
    from twinpilot.assembly.building import build_domain
    from twinpilot.assembly.loading import recorded_scenario
    from twinpilot.records.reader import Record
    from twinpilot.records.report import render_report

    opened = Record(record)
    scenario = recorded_scenario(opened.header.get("scenario"), opened.path)
    page = out or opened.path.with_suffix(".html")
    if page.suffix == ".mcap" or page.resolve() == opened.path.resolve():
        raise InputError(f"--out {page}: that would overwrite a record; name an .html file")
    with replacing(page) as scratch:
        settings = scenario.settings
        limits = settings.pilot.triggers.uncertainty, settings.gate.proposal_timeout
        scratch.write_text(render_report(opened, build_domain(scenario), *limits), "utf-8")
    if opened.damaged:
        print(
            f"{opened.path} is cut off or damaged; the report has what came before.",
            file=sys.stderr,
        )
    print(f"Report: {page.resolve()}")
