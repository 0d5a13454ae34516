"""Makes one self-contained HTML page that lists a record's incidents and plays it back."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib.resources import files
from itertools import pairwise
from pathlib import PurePath
from string import Template
from typing import Any

from twinpilot.files import Kind
from twinpilot.records.episodes import Latencies
from twinpilot.records.frames import clipped
from twinpilot.records.playback import KINDS, Playback
from twinpilot.records.reader import Record, count_in
from twinpilot.records.summary import Tally, summary_rows
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Notice

REPORT = Kind("a report", rb"<!doctype html>.*<title>twinpilot report</title>")
MOST_ENTRIES = 1_000_000
MOST_NOTICES = 10
SCRIPTS = ("shared", "world", "timeline", "incidents", "progress", "player", "report")
_LISTED = ("index", "outcome", "success", "reason", "return", "shadow")


def render_report(
    record: Record,
    domain: Domain,
    uncertainty_trigger: float | None,
    proposal_timeout_s: float | None = None,
) -> str:
    _check_length(record)
    realtime = record.header.get("clock") == "realtime"
    tally, latencies = Tally(), Latencies(realtime=realtime)
    warnings: list[str] = []

    def tallied() -> Iterator[Entry]:
        for count, (entry, logged_ns) in enumerate(record.timed_entries(), start=1):
            if count > MOST_ENTRIES:
                warnings.insert(0, f"Only the record's first {MOST_ENTRIES:,} entries are shown.")
                return
            tally(entry)
            latencies.note(entry, logged_ns)
            if isinstance(entry.event, Notice) and entry.event.code in ("warning", "refused"):
                warnings.append(entry.event.text)
            yield entry

    story = Playback(domain, tallied(), latencies)
    data = {
        "run": _run(record.header),
        "summary": summary_rows(tally.summary(domain)) + latencies.summary_rows(),
        "notices": _notices(record, story, warnings),
        "realtime": realtime,
        "deadline_ms": proposal_timeout_s * 1e3 if realtime and proposal_timeout_s else None,
        "uncertainty_trigger": uncertainty_trigger,
        "kinds": KINDS,
        "incidents": story.incidents(),
        "episodes": [{key: each[key] for key in _LISTED} for each in story.episodes()],
    }
    # The browser parses an episode only when it is shown.
    episodes = (each | {"frames": _changes(each["frames"])} for each in story.episodes())
    page = files("twinpilot.records") / "page"
    return Template((page / "report.html").read_text("utf-8")).substitute(
        style=(page / "report.css").read_text("utf-8"),
        script="\n".join((page / f"{name}.js").read_text("utf-8") for name in SCRIPTS),
        data="\n".join(map(_element, [data, *episodes])),
    )


def _check_length(record: Record) -> None:
    """Refuse too long a record, by its parts' indexes. One file alone is shown up to the limit."""
    count = sum(map(count_in, record.parts)) if len(record.parts) > 1 else 0
    if count > MOST_ENTRIES:
        raise InputError(
            f"{record.path}: its {len(record.parts)} parts hold {count:,} entries, and a report "
            f"takes {MOST_ENTRIES:,}; copy the parts that you want to a folder, and name that"
        )


def _element(data: dict[str, Any]) -> str:
    # With no "<" in it, no text in a record can end the script element that holds it.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>'


def _run(header: dict[str, Any]) -> dict[str, Any]:
    policy, seed = header["scenario"].get("policy"), header.get("seed")
    policy = policy.get("file") if isinstance(policy, dict) else policy
    texts = {key: header.get(key, "unknown") for key in ("name", "clock", "started")}
    texts["policy"] = PurePath(str(policy)).name
    run: dict[str, Any] = {key: clipped(str(text)) for key, text in texts.items()}
    return run | {"seed": seed if isinstance(seed, int) else 0}


def _notices(record: Record, story: Playback, warnings: list[str]) -> list[str]:
    notices = record.losses()
    if not story.episodes():
        notices.append("No tick was recorded.")
    if story.pictures.trouble:
        notices.append(f"Some of the record could not be drawn: {story.pictures.trouble}")
    notices = list(dict.fromkeys(notices + warnings))
    if (more := len(notices) - MOST_NOTICES) > 0:
        notices[MOST_NOTICES:] = [f"The record has {more} more warnings."]
    return [*map(clipped, notices)]


def _changes(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep of each frame only what differs from the one before, with null for what has gone."""
    return [
        {key: frame.get(key) for key in before | frame if frame.get(key) != before.get(key)}
        for before, frame in pairwise([{}, *frames])
    ]
