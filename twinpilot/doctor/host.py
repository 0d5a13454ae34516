"""What this computer allows: real-time priority, and room for records."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from twinpilot.processes.realtime import PRIORITIES, REFUSED
from twinpilot.processes.supervisor import python_command
from twinpilot.runtime.vehicle import Finding

LEAST_FREE_BYTES = 1_000_000_000


def priority_finding() -> Finding:
    """Tried in a child that ends at once, so that this process stays as it is."""
    program = "from twinpilot.processes.realtime import ask_for_priority as ask; "
    command = python_command(program + "sys.exit(not ask('gate'))", "twinpilot-doctor")
    if subprocess.run(command, capture_output=True, check=False).returncode == 0:
        return Finding("priority", f"SCHED_FIFO {PRIORITIES['gate']} is granted to this user")
    found, _, fix = REFUSED.partition("; ")
    return Finding("priority", found, fix)


def disk_finding(records: Path) -> Finding:
    """The folder need not exist yet."""
    folder = Path(os.path.abspath(os.path.expanduser(records)))
    existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return Finding(
            "disk", f"nothing can be written in {existing}", "name another with --record"
        )
    free = shutil.disk_usage(existing).free
    fix = f"free {LEAST_FREE_BYTES / 1e9:g} GB, or name a folder on another disk with --record"
    return Finding(
        "disk", f"{free / 1e9:.1f} GB free for {folder}", fix * (free < LEAST_FREE_BYTES)
    )
