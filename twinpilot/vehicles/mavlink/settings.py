"""The `vehicle` block of an autopilot."""

from __future__ import annotations

import re
from typing import NamedTuple

from pydantic import Field, field_validator

from twinpilot.runtime.settings import Count
from twinpilot.vehicles.settings import VehicleSettings

_NETWORK = re.compile(r"(udpin|udpout|tcp):(?://)?([A-Za-z0-9.-]{1,253}):([0-9]{1,5})")
_SERIAL = re.compile(r"(serial):(?://)?(/[^\0]+):([0-9]{4,7})")


class Url(NamedTuple):
    """Holds a host and its port, or a device and its baud rate."""

    scheme: str
    place: str
    number: int


def parse_url(text: str) -> Url:
    if not (parts := _NETWORK.fullmatch(text) or _SERIAL.fullmatch(text)):
        raise ValueError(
            "should be like udpin://127.0.0.1:14540, udpout://HOST:PORT, tcp://HOST:PORT "
            "or serial:///dev/ttyTHS1:921600"
        )
    url = Url(parts[1], parts[2], int(parts[3]))
    lowest, highest = (9600, 4_000_000) if url.scheme == "serial" else (1, 65535)
    if not lowest <= url.number <= highest:
        raise ValueError(f"should end in a number from {lowest} to {highest}")
    return url


class MavlinkSettings(VehicleSettings):
    """Holds the keys of a vehicle with a PX4 or ArduPilot autopilot."""

    url: str = "udpin://127.0.0.1:14540"
    system: Count | None = Field(default=None, ge=1, le=255)
    component: Count = Field(default=191, ge=2, le=255)
    ranger: Count = Field(default=196, ge=1, le=255)
    camera: Count = Field(default=1, ge=1, le=255)
    signing: bool = False
    key_file: str | None = Field(default=None, min_length=1)

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: str) -> str:
        parse_url(url)
        return url
