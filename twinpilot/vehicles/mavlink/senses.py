"""All that the autopilot senses, as states for the gate and as reasons not to trust them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from twinpilot.runtime.standard_readings import POSE
from twinpilot.runtime.types import POSE_JUMPED, State
from twinpilot.runtime.vehicle import Incident
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.battery import Battery
from twinpilot.vehicles.mavlink.codec import Frame
from twinpilot.vehicles.mavlink.estimator import Estimator, read_ardupilot, read_px4
from twinpilot.vehicles.mavlink.incidents import Incidents
from twinpilot.vehicles.mavlink.proximity import Proximity
from twinpilot.vehicles.mavlink.ranges import ABOVE, BELOW, Rangers
from twinpilot.vehicles.mavlink.site_frame import SiteFrame
from twinpilot.vehicles.mavlink.telemetry import Telemetry
from twinpilot.vehicles.mavlink.uptime import Uptime
from twinpilot.vehicles.robot import BodySpec, SensorFusion

LONGEST_GAP_S = 0.1  # between two messages that counts as time for which the link is heard
RANGER_SILENT_S = 0.6
OPEN_SKY_AFTER_S = 1.6  # after which it flies on as a drone with no ranger upward does
BLIND_BELOW_M = 0.5  # under which a downward ranger may have nothing to say
_OF_THE_ESTIMATE = {"gps_lost", "bad_estimate", "estimate_reset"}


class Senses:
    """`link_s` is the time for which the link has been heard, by which a sensor's silence counts.

    `was_reset` holds from a reset of the estimate until the next state.
    """

    def __init__(
        self,
        context: VehicleContext,
        body: BodySpec,
        fusion: SensorFusion,
        proximity: Proximity,
        incidents: Incidents,
    ) -> None:
        self._body, self._fusion, self._incidents = body, fusion, incidents
        self._proximity = proximity
        self.telemetry = Telemetry(flies=body.flies, oldest_s=context.oldest_s)
        self.rangers = Rangers(fusion, proximity, context.oldest_s)
        self.estimator, self.battery, self.site = Estimator(), Battery(), SiteFrame(body)
        self.uptime = Uptime(context.gate.state_timeout, incidents)
        self._scan_time = Uptime(context.gate.state_timeout, incidents)
        self.link_s, self.was_reset = 0.0, False
        self._told: set[str] = set()  # the codes of the troubles that last

    def on_gap(self, gap_s: float) -> None:
        self.link_s += min(gap_s, LONGEST_GAP_S)

    def receive(self, frame: Frame, now_ns: int) -> None:
        message = frame.message
        match frame.id:
            case ids.POSITION | ids.ATTITUDE:
                if self.uptime.is_news(frame.id, message.time_boot_ms, now_ns):
                    self._on_odometry(frame, now_ns)
            case ids.DISTANCE_SENSOR:
                self._on_distance(message, now_ns)
            case ids.OBSTACLE_DISTANCE:
                self._on_obstacles(message, now_ns)
            case ids.LANDED_STATE:
                self.telemetry.on_landed_state(message, now_ns)
            case ids.GPS:
                self.estimator.on_gps(message, self.link_s)
            case ids.ESTIMATOR_STATUS:
                self.estimator.on_verdict(read_px4(message), self.link_s)
            case ids.EKF_STATUS:
                self.estimator.on_verdict(read_ardupilot(message), self.link_s)
            case ids.ORIGIN:
                self.site.on_origin(message)
            case ids.SYSTEM_STATUS:
                self.battery.on_system_status(message)
                self._proximity.on_system_status(message, now_ns)
            case ids.BATTERY:
                self.battery.on_battery_status(message)

    def excuse(self, slip_s: float) -> None:
        """A simulator's clock has slipped, and with it that of any lidar that it plays."""
        self.uptime.excuse(slip_s)
        self._scan_time.excuse(slip_s)

    def on_reboot(self) -> None:
        self.uptime.forget()
        self._scan_time.forget()
        self.site.on_reboot()
        self.estimator, self.battery = Estimator(), Battery()

    def state(self, now_ns: int, *, grounded: bool) -> State | None:
        """Give one if it is time for it. Call this once all that has come is read."""
        self.rangers.join_sectors(now_ns)
        odometry = self.telemetry.odometry(self.site.offset_m, now_ns, grounded=grounded)
        if odometry and odometry[POSE][2] < BLIND_BELOW_M and BELOW in self.rangers.heard_s:
            self.rangers.heard_s[BELOW] = self.link_s
        state = self._fusion.note_odometry(now_ns, odometry) if odometry else None
        if state is not None and self.was_reset:
            self.was_reset = False
            return replace(state, fault=POSE_JUMPED)
        return state

    def fault(self, now_ns: int) -> str:
        """Tell each trouble as it begins, and give the first that calls for the backup."""
        battery = self.battery.trouble
        grave = [each for each in (self.estimator.trouble(self.link_s), self.silence()) if each]
        troubles = [*grave, battery] if battery else grave
        for each in troubles:
            if each.code not in self._told:
                self._incidents.note(each.code, each.text, now_ns)
        told, self._told = self._told, {each.code for each in troubles}
        mended = told & _OF_THE_ESTIMATE and not self._told & _OF_THE_ESTIMATE
        if mended and self.estimator.verdict:
            self._incidents.note("estimate_good", "the autopilot has a sound position", now_ns)
        return troubles[0].text if grave or self.battery.is_critical else ""

    def silence(self) -> Incident | None:
        """Name a ranger that the scenario counts on, if it has spoken and no longer does."""
        for name, heard_s in self.rangers.heard_s.items():
            vertical = name in (ABOVE, BELOW)
            counted = self._body.has_vertical_rangers if vertical else self._body.has_scan
            longest_s = OPEN_SKY_AFTER_S if name == ABOVE else math.inf
            if counted and RANGER_SILENT_S < self.link_s - heard_s < longest_s:
                return Incident("ranger_silent", f"{name} has fallen silent")
        return None

    def _on_odometry(self, frame: Frame, now_ns: int) -> None:
        message, telemetry, estimator = frame.message, self.telemetry, self.estimator
        note = telemetry.on_position if frame.id == ids.POSITION else telemetry.on_attitude
        if not note(message, now_ns):
            self._incidents.note("bad_telemetry", f"{ids.NAMES[frame.id]} makes no sense", now_ns)
        elif frame.id == ids.ATTITUDE:
            heading = message.time_boot_ms, telemetry.yaw, telemetry.yaw_rate
            self.was_reset |= estimator.on_heading(*heading, self.link_s)
        elif (jump_m := estimator.on_position(message, self.link_s)) is not None:
            self.site.on_jump(jump_m, undoes_drift=estimator.has_coasted(self.link_s))
            self.was_reset = True

    def _on_distance(self, message: Any, now_ns: int) -> None:
        if self.uptime.is_news((message.id, message.orientation), message.time_boot_ms, now_ns):
            self.rangers.on_distance(message, now_ns, self.link_s)

    def _on_obstacles(self, message: Any, now_ns: int) -> None:
        """Its stamp may be on any clock, and one that is 0 says nothing."""
        if not message.time_usec or self._scan_time.is_news(0, message.time_usec // 1000, now_ns):
            self.rangers.on_obstacles(message, self.telemetry.yaw, now_ns, self.link_s)
