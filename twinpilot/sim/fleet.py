"""Defines what a simulator adds so that several vehicles can share its world."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from twinpilot.runtime.types import Point


@runtime_checkable
class FleetMember(Protocol):
    """One vehicle's simulator. Each vehicle has its own, and all are reset with the same seed."""

    @staticmethod
    def fleet_size(block: Mapping[str, Any]) -> int:
        """Return how many vehicles the scenario's `sim` block asks for."""

    def take_place(self, member: int) -> None:
        """Be this vehicle of the fleet, counted from 0, from the next reset on."""

    @property
    def truth(self) -> Point:
        """Where the vehicle is and how it moves. Only the other simulators may be told."""

    def meet(self, others: Sequence[Point]) -> None:
        """Take the other vehicles' `truth`, before any of them is stepped."""

    def coast(self) -> None:
        """Run for one period after the episode's end, in which the vehicle comes to rest."""
