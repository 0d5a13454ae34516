"""`twinpilot report`."""

from __future__ import annotations

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli.common import Force, RecordPath
from twinpilot.files import check_output, replacing
from twinpilot.runtime.errors import InputError


def report(
    record: RecordPath,
    out: Annotated[Path | None, typer.Option(help="Beside the record, unless given.")] = None,
    gif: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also animate the episode with the gravest incident."),
    ] = None,
    force: Force = False,
) -> None:
    """Make one HTML page that lists a record's incidents, and plays it back."""
    from twinpilot.config.building import build_domain
    from twinpilot.config.loading import recorded_scenario
    from twinpilot.records.animation import ANIMATION, write_animation
    from twinpilot.records.playback import Playback
    from twinpilot.records.reader import Record
    from twinpilot.records.report import MOST_ENTRIES, REPORT, render_report

    opened = Record(record)
    scenario = recorded_scenario(opened.header.get("scenario"), opened.path)
    page = out or opened.path.with_suffix(".html")
    if page.suffix == ".mcap" or page.resolve() == opened.path.resolve():
        raise InputError(f"--out {page}: that would overwrite a record; name an .html file")
    if gif and (gif.suffix.lower() != ".gif" or gif.resolve() == page.resolve()):
        raise InputError(f"--gif {gif}: name a .gif file of its own")
    check_output(page, REPORT, force=force)
    if gif:
        check_output(gif, ANIMATION, force=force)
    domain = build_domain(scenario)
    with replacing(page) as scratch:
        settings = scenario.settings
        limits = settings.pilot.triggers.uncertainty, settings.gate.proposal_timeout
        scratch.write_text(render_report(opened, domain, *limits), "utf-8")
    if losses := opened.losses():
        print(f"{opened.path}: {' '.join(losses)}", file=sys.stderr)
    print(f"Report: {page.resolve()}")
    if gif:
        with replacing(gif) as scratch:
            story = Playback(domain, islice(opened.entries(), MOST_ENTRIES))
            episode = write_animation(story, scratch)
        print(f"Animation of episode {episode}: {gif.resolve()}")
