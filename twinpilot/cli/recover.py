"""`twinpilot recover`."""

from __future__ import annotations

from collections import deque

from twinpilot.cli.common import RecordPath


def recover(record: RecordPath) -> None:
    """Make a torn or damaged record a file that Foxglove and rosbags open. No byte is deleted."""
    from twinpilot.records.reader import Record
    from twinpilot.records.recovery import recover_part

    for file in (parts := Record(record).parts):
        print(recover_part(file))
    mended = Record(parts[0])
    deque(mended.entries(), maxlen=0)
    if losses := mended.losses():
        print("Mending brings back nothing that was lost, so replay and report will still say:")
        print(*(f"  {loss}" for loss in losses), sep="\n")
