"""`twinpilot recover`."""

from __future__ import annotations

from twinpilot.cli.common import RecordPath


def recover(record: RecordPath) -> None:
    """Give a record that a power cut has torn the ending that Foxglove and rosbags need."""
    from twinpilot.records.reader import Record
    from twinpilot.records.recovery import recover_part

    print("\n".join(recover_part(file) for file in Record(record).parts))
