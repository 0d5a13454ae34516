"""The keys of the `vehicle` block that every real vehicle has. Metres and seconds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from twinpilot.runtime.settings import Count, Number, Settings

MOST_SCANNERS = 8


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

    @field_validator("topics", mode="before", json_schema_input_type=dict[str, str | list[str]])
    @classmethod
    def _one_name_each(cls, given: Any) -> Any:
        """Spell a list of scanners out as `scan`, `scan_2` and so on, and `tf` as TF's two."""
        if not isinstance(given, dict):
            return given
        topics = dict(given)
        if isinstance(scans := topics.get("scan"), list | tuple):
            if not 0 < len(scans) == len(set(map(str, scans))) <= MOST_SCANNERS:
                raise ValueError(f"scan should list 1 to {MOST_SCANNERS} different topics")
            topics |= {_scanner(number): each for number, each in enumerate(scans)}
        if "tf" in topics:
            topics["/tf"] = topics.pop("tf")
            topics.setdefault("/tf_static", f"{topics['/tf']}_static")
        if "tf_static" in topics:
            topics["/tf_static"] = topics.pop("tf_static")
        return topics

    @property
    def scanners(self) -> dict[str, str]:
        """If there are several scanners, these are the robot's names for their topics, by ours."""
        ours = ["scan", *filter(self.topics.get, map(_scanner, range(1, MOST_SCANNERS)))]
        return {each: self.topics.get(each, each) for each in ours} if len(ours) > 1 else {}


def _scanner(number: int) -> str:
    return f"scan_{number + 1}" if number else "scan"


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
