"""Places latitudes and longitudes of WGS 84 on a site, in metres east and north of its origin."""

from __future__ import annotations

import math
import re
from typing import Any

import pymap3d  # type: ignore[import-untyped]
from pydantic import Field, model_validator

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.settings import Number, Settings

WIDEST_SITE_M = 50_000.0  # from its origin, where a flat site's north is out by under a degree
SPELT = re.compile(
    r"(\d{1,3}(?:\.\d+)?) ?°? ?([NS]) +(\d{1,3}(?:\.\d+)?) ?°? ?([EW])", re.IGNORECASE | re.ASCII
)
"""A position as an instruction has it, like 47.3985N 8.5470E."""


class LatLon(Settings):
    """A position in degrees, with north and east positive."""

    lat: Number = Field(ge=-180, le=180)
    lon: Number = Field(ge=-180, le=180)

    @model_validator(mode="before")
    @classmethod
    def _named(cls, position: Any) -> Any:
        if isinstance(position, list | str):
            raise ValueError("should name its degrees, like {lat: 47.3985, lon: 8.5470}")
        return position

    @model_validator(mode="after")
    def _on_earth(self) -> LatLon:
        if abs(self.lat) > 90:
            raise ValueError(_no_latitude(self.lat))
        return self

    def __str__(self) -> str:
        return f"{{lat: {self.lat:.7f}, lon: {self.lon:.7f}}}"

    def east_north_m(self, lat: float, lon: float, what: str, origin: str) -> tuple[float, float]:
        """Return how far east and north of this origin a position is, or raise `InputError`.

        `what` and `origin` are what a refusal calls the two.
        """
        if not (abs(lat) <= 180 and abs(lon) <= 180):
            raise InputError(f"{what} is at {lat!s:.12}, {lon!s:.12}, which are no degrees")
        if abs(lat) > 90:
            raise InputError(f"{what}: {_no_latitude(lat)}")
        if math.hypot(*(way_m := self._way_m(lat, lon))) <= WIDEST_SITE_M:
            return way_m[:2]
        is_swapped = abs(lon) <= 90 and math.hypot(*self._way_m(lon, lat)) <= WIDEST_SITE_M
        why = (
            "latitude and longitude are swapped in one of the two"
            if is_swapped
            else f"a site reaches {WIDEST_SITE_M / 1000:g} km"
        )
        away_km = math.hypot(*way_m) / 1000
        raise InputError(f"{what} is {away_km:,.0f} km from {origin}, {self}; {why}")

    def _way_m(self, lat: float, lon: float) -> tuple[float, float, float]:
        east_m, north_m, up_m = pymap3d.geodetic2enu(lat, lon, 0.0, self.lat, self.lon, 0.0)
        return float(east_m), float(north_m), float(up_m)


def degrees_in(text: str) -> tuple[float, float] | None:
    """Return the latitude and longitude that a text spells, if that is all it does."""
    if (found := SPELT.fullmatch(text)) is None:
        return None
    lat, lon = float(found[1]), float(found[3])
    return -lat if found[2] in "Ss" else lat, -lon if found[4] in "Ww" else lon


def _no_latitude(lat: float) -> str:
    return f"a latitude of {lat:g} is past the pole, so latitude and longitude seem to be swapped"
