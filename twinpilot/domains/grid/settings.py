"""The scenario's `domain` block for the grid."""

from __future__ import annotations

from pydantic import Field

from twinpilot.domains.grid.lake import LONGEST_SIDE, SHORTEST_SIDE
from twinpilot.runtime.settings import Count, Settings


class GridSettings(Settings):
    """Says whether the ice is slippery, and how large the lakes are in training."""

    slippery: bool = False
    practice_size: Count = Field(default=6, ge=SHORTEST_SIDE, le=LONGEST_SIDE)
