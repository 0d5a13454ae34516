"""Finds the values that a scenario's file marks as guessed, by a comment on their line."""

from __future__ import annotations

import re
from pathlib import Path

from twinpilot.config.scenario import Scenario
from twinpilot.files import read_text
from twinpilot.yaml_text import LARGEST_FILE_BYTES

MARK = "MEASURE"
_MARKED = re.compile(rf"^ *(?:[\w.]+\.)?(\w+):.*\s# {MARK}\b", re.MULTILINE)


def marked_keys(scenario: Scenario) -> list[str]:
    """List the keys whose value is still a marked one, and that no later layer has set."""
    marked = {origin: _marked_in(Path(origin)) for origin in set(scenario.origins.values())}
    return [key for key, by in scenario.origins.items() if key.rpartition(".")[2] in marked[by]]


def _marked_in(file: Path) -> list[str]:
    if file.suffix not in (".yaml", ".yml") or not file.is_file():  # as for a flag or a record
        return []
    return _MARKED.findall(read_text(file, LARGEST_FILE_BYTES, "it has grown too large"))
