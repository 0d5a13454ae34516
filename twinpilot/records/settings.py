"""The scenario's `record` block."""

from __future__ import annotations

from pydantic import Field, model_validator

from twinpilot.runtime.settings import Number, Settings


class RecordSettings(Settings):
    """The size of one file and of all that a run keeps, in megabytes. `null` keeps all."""

    part_mb: Number = Field(default=100.0, ge=0.05, le=10_000)
    keep_mb: Number | None = Field(default=10_000.0, gt=0, le=1e9)

    @model_validator(mode="after")
    def _room_for_two_parts(self) -> RecordSettings:
        # Or the moments before an incident could be deleted as it happens.
        if self.keep_mb is not None and self.keep_mb < 2 * self.part_mb:
            raise ValueError(f"keep_mb should be at least twice part_mb, so {2 * self.part_mb:g}")
        return self
