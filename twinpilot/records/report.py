"""One self-contained HTML page that plays a record back."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib.resources import files
from itertools import pairwise
from pathlib import PurePath
from string import Template
from typing import Any

from twinpilot.records.reader import Record
from twinpilot.records.story import Story
from twinpilot.records.summary import Tally, summary_rows
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry

MOST_ENTRIES = 1_000_000
SCRIPTS = ("shared.js", "world.js", "timeline.js", "report.js")


def render_report(record: Record, domain: Domain, uncertainty_trigger: float | None) -> str:
    tally = Tally()

    def tallied() -> Iterator[Entry]:
        for count, entry in enumerate(record.entries(), start=1):
            if count > MOST_ENTRIES:
                raise InputError(f"{record.path}: a report takes at most {MOST_ENTRIES:,} entries")
            tally(entry)
            yield entry

    story = Story(domain, tallied())
    if record.damaged:
        story.notices.insert(0, "The record is cut off or damaged; this is all that came before.")
    data = {
        "run": {key: record.header.get(key) for key in ("name", "seed", "clock", "started")},
        "policy": PurePath(record.header["scenario"]["policy"]["file"]).name,
        "summary": summary_rows(tally.summary()),
        "notices": list(dict.fromkeys(story.notices)),
        "uncertainty_trigger": uncertainty_trigger,
        "episodes": [each | {"frames": _changes(each["frames"])} for each in story.episodes()],
    }
    page = files("twinpilot.records") / "page"
    return Template((page / "report.html").read_text("utf-8")).substitute(
        style=(page / "report.css").read_text("utf-8"),
        script="\n".join((page / name).read_text("utf-8") for name in SCRIPTS),
        # With no "<" in it, no text in a record can end the script element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _changes(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each frame without what is as in the one before it, and with null for what has gone."""
    return [
        {key: frame.get(key) for key in before | frame if frame.get(key) != before.get(key)}
        for before, frame in pairwise([{}, *frames])
    ]
