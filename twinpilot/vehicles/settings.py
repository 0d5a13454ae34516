"""The keys of the `vehicle` block that every real vehicle has. Metres and seconds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from twinpilot.runtime.settings import Count, Number, Settings


class DeadmanSettings(Settings):
    """Names the dead man's switch: a `std_msgs/Bool`, or with `button` a `sensor_msgs/Joy`."""

    topic: str = Field(min_length=1)
    button: Count | None = Field(default=None, ge=0, le=255)
    timeout: Number = Field(default=0.5, gt=0, le=5)


class VehicleSettings(Settings):
    """Holds the keys that every real vehicle has. A vehicle's own settings extend these."""

    real: Literal[True] = True
    command_timeout: Number = Field(default=0.0, ge=0, le=5)
    handover: Number = Field(default=2.0, gt=0, le=600)
    deadman: DeadmanSettings | None = None

    topics: dict[str, str] = Field(default_factory=dict)
    pose: Literal["odom", "pose", "tf"] = "odom"
    frames: tuple[str, str] = ("map", "base_link")
    jump: Number = Field(default=0.3, gt=0, le=100)
    ranges: Literal["vehicle", "ros"] = "vehicle"

    wheelbase: Number = Field(default=2.7, gt=0.05, le=10)
    odometry_wheelbase: Number | None = Field(default=None, gt=0.05, le=3)


class RosSettings(VehicleSettings):
    """Holds the keys of a robot that takes its commands from a ROS topic."""

    command: Literal["twist_stamped", "twist", "ackermann"] = "twist_stamped"
    takeover: str | None = Field(default=None, min_length=1)
    hand_back: Number | None = Field(default=None, ge=0.5, le=60)
    short_takeover: Number = Field(default=10.0, gt=0, le=600)
    watchdog: bool = False

    controller: str = Field(default="cmd_vel_smoothed", min_length=1)  # as Nav2 calls it
    auto_engage: bool = True


def shared_settings(block: Mapping[str, Any]) -> VehicleSettings:
    return VehicleSettings(**{k: v for k, v in block.items() if k in VehicleSettings.model_fields})
