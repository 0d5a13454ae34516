"""`twinpilot replay`."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import typer
from rich.table import Table

from twinpilot.cli.common import AsJson, Overrides, RecordPath, Trust, out


def replay(
    record: RecordPath,
    overrides: Overrides = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Run pilot and gate again on a record's inputs, and fail at the first command that differs.

    With --set, say what those settings would have done in the same states.
    """
    from twinpilot.config.loading import parse_overrides
    from twinpilot.records.reader import Record
    from twinpilot.run.replay import Replay, verify, what_if

    settings = parse_overrides(overrides or [])
    with redirect_stdout(sys.stderr):  # whatever a plug-in prints must not end up in the JSON
        again = Replay(Record(record), settings, trusted=trust)
        outcome = what_if(again, settings) if settings else verify(again)
    if as_json:
        print(json.dumps(outcome))
    else:
        (_show_differences if settings else _show_verdict)(outcome)
        for note in outcome["notes"]:
            print(note)
    if outcome.get("difference"):
        raise typer.Exit(1)


def _is_partial(outcome: dict[str, Any]) -> bool:
    from twinpilot.records.reader import BEGINS_LATE

    return bool(outcome["cut_off"] or outcome["inputs_skipped"] or BEGINS_LATE in outcome["notes"])


def _show_verdict(outcome: dict[str, Any]) -> None:
    counts = "{commands:,} commands and {proposals:,} proposals".format(**outcome)
    if not (difference := outcome["difference"]):
        if _is_partial(outcome):
            print(
                f"The record is incomplete or damaged; what can be replayed is the same: {counts}"
            )
        else:
            print(f"The same: all {counts} in {outcome['record']}")
        return
    where = "The {part} differs in episode {episode} at {time_s:g} s, on input {number} ({input})"
    print(f"{where.format(**difference)}, after {counts} that were the same.")
    for side in ("recorded", "replayed"):
        output = difference[side] or {"kind": "nothing"}
        values = [f"{name} {output[name]}" for name in difference["fields"] or list(output)[1:]]
        details = f": {', '.join(values)}" if values else ""
        print(f"  {side} {output['kind']}{details}")


def _show_differences(outcome: dict[str, Any]) -> None:
    states = "the states that can be replayed" if _is_partial(outcome) else "the recorded states"
    print(
        f"In {states},",
        "{commands_differing:,} of {commands:,} commands and "
        "{proposals_differing:,} of {proposals:,} proposals would differ.".format(**outcome),
    )
    before, after = outcome["reasons_before"], outcome["reasons_after"]
    reasons = [(each, before.get(each, 0), after.get(each, 0)) for each in before | after]
    _show_table(("reason", "before", "after"), reasons)
    _show_table(("before", "after", "differing"), [each.values() for each in outcome["changes"]])
    moments = [
        (each["episode"], each["time_s"], _command(each["before"]), _command(each["after"]))
        for each in outcome["first_differences"]
    ]
    _show_table(("episode", "time (s)", "before", "after"), moments)


def _show_table(headings: tuple[str, ...], rows: list[Any]) -> None:
    if rows:
        table = Table(*headings, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(str, row))
        out.print("", table)


def _command(command: dict[str, Any] | None) -> str:
    if command is None:
        return "none"
    setpoint = ", ".join(f"{float(value):.3g}" for value in command["setpoint"])
    return f"{command['reason']} ({setpoint})"
