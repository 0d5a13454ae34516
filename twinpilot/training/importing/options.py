"""The flags of `twinpilot policy import`, parsed."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Options:
    period: float | None = None
    vec_normalize: Path | None = None
    channels_first: bool = False
    shape: dict[str, tuple[int, ...]] = field(default_factory=dict)  # "" for the only input
    output: str | None = None
    state: dict[str, str] | None = None  # None: find the pairs
    history: int = 1
    history_axis: int | None = None
    history_terms: tuple[int, ...] = ()
    newest_first: bool = False
    repeat_first: bool = False
    scale: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    clip: tuple[float, ...] = ()
    discrete: bool = False
    groups: tuple[int, ...] = ()
    observations: Path | None = None

    @property
    def maps_action(self) -> bool:
        return bool(self.scale or self.offset or self.clip)

    def given(self) -> dict[str, Any]:
        """Those that differ from the default, by flag. A file's folder is nobody's business."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        default = Options()
        return {
            "--" + name.replace("_", "-"): value.name if isinstance(value, Path) else value
            for name, value in values.items()
            if value != getattr(default, name)
        }
