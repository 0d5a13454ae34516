"""Whether the robot's messages are in the frames that the scenario takes them to be in."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.standard_readings import POSE, TILT
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.frames import wrapped
from twinpilot.vehicles.robot import BodySpec, RangingRobot
from twinpilot.vehicles.settings import VehicleSettings
from twinpilot.vehicles.topics.poses import Fix, poses_for

PLAY_M, PLAY_RAD = 0.03, 0.03


class Frames:
    def __init__(self, domain: Domain, settings: VehicleSettings) -> None:
        self._spec = domain.robot.body if isinstance(domain.robot, RangingRobot) else None
        self._body = settings.frames[1]
        self._links: dict[str, Any] = {}

    def note_links(self, message: Any, now_ns: int) -> None:
        """Some drivers repeat a fixed mount on /tf, so those links count as static ones do."""
        for transform in map(copy.deepcopy, message.transforms):
            transform.header.stamp.sec = transform.header.stamp.nanosec = 0
            self._links[transform.child_frame_id] = transform

    def findings(self, last: Mapping[str, Any]) -> list[Finding]:
        """`last` has each sensor's last message, or None."""
        findings, body = [], self._body
        if (child := getattr(last.get("odom"), "child_frame_id", None)) is not None:
            findings.append(_odometry(last["odom"].header.frame_id, child))
            body = child or body
        if self._spec is not None and last.get("scan") is not None:
            findings.append(self._mount(self._spec, body, last["scan"].header.frame_id))
        return findings

    def _mount(self, spec: BodySpec, body: str, lidar: str) -> Finding:
        stated = ", ".join(f"{each:g}" for each in spec.scan_mount)
        if (fix := self._placed(body, lidar)) is None:
            found = f"[{stated}], not compared: TF does not place '{lidar}' in '{body}'"
            return Finding("lidar mount", found)
        (x_m, y_m, _, yaw), (roll, _) = fix.readings[POSE], fix.readings[TILT]
        upside_down = bool(abs(roll) > math.pi / 2)
        shifted = math.dist((x_m, y_m), spec.scan_mount[:2]) > PLAY_M
        turned = abs(wrapped(yaw - spec.scan_mount[2])) > PLAY_RAD
        placed = ", ".join(f"{round(each, 3) + 0:g}" for each in (x_m, y_m, yaw))
        found = f"'{lidar}' is at [{placed}] in '{body}'" + ", upside down" * upside_down
        fixes = [f"domain.scan.mount to [{placed}]"] if shifted or turned else []
        if upside_down != spec.scan_upside_down:
            fixes.append(f"domain.scan.upside_down to {str(upside_down).lower()}")
        return Finding("lidar mount", found, f"set {', and '.join(fixes)}" if fixes else "")

    def _placed(self, body: str, lidar: str) -> Fix | None:
        """With all stamps alike, the reader of moving links can join them."""
        links = SimpleNamespace(transforms=list(self._links.values()))
        return poses_for(VehicleSettings(pose="tf", frames=(body, lidar))).receive("/tf", links)


def _odometry(world: str, body: str) -> Finding:
    found = f"the pose is in '{world}', and the twist in '{body}'"
    fix = "publish the twist in the body's frame, or use vehicle.pose: pose or tf"
    return Finding("odometry frames", found, fix * bool(body and body == world))
