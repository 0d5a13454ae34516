"""All that the autopilot senses, as states for the gate and as reasons not to trust them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from twinpilot.runtime.standard_readings import BATTERY, POSE
from twinpilot.runtime.types import POSE_JUMPED, RANGER_SILENT, Readings, State, nanoseconds
from twinpilot.runtime.vehicle import Incident
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.mavlink import codec as ids
from twinpilot.vehicles.mavlink.codec import Codec, Frame, Incidents
from twinpilot.vehicles.mavlink.ranges import ABOVE, BELOW, Proximity, Rangers
from twinpilot.vehicles.mavlink.telemetry import (
    Estimator,
    SiteFrame,
    Telemetry,
    read_ardupilot,
    read_px4,
)
from twinpilot.vehicles.mavlink.tie import GpsTie
from twinpilot.vehicles.robot import BodySpec, SensorFusion

LONGEST_GAP_S = 0.1  # between two messages that counts as time for which the link is heard
RANGER_SILENT_S = 0.6
OPEN_SKY_AFTER_S = 1.6  # after which it flies on as a drone with no ranger upward does
BLIND_BELOW_M = 0.5  # under which a downward ranger may have nothing to say
_OF_THE_ESTIMATE = {"gps_lost", "bad_estimate", "estimate_reset"}


class Senses:
    """Routes the autopilot's sensor messages, and makes states and faults of them.

    `link_s` is the time for which the link has been heard, by which a sensor's silence counts.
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
        self.telemetry = Telemetry(
            flies=body.flies, oldest_s=context.oldest_s, with_rates=body.rates is not None
        )
        self.rangers = Rangers(fusion, proximity, context.oldest_s)
        self.estimator, self.battery, self.site = Estimator(), Battery(), SiteFrame(body)
        site = context.domain.settings
        self.tie = GpsTie(getattr(site, "origin", None), getattr(site, "places", {}).values())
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
            case ids.ESTIMATOR_STATUS | ids.EKF_STATUS:
                read = read_px4 if frame.id == ids.ESTIMATOR_STATUS else read_ardupilot
                self.estimator.on_verdict(read(message), self.link_s)
            case ids.GLOBAL_POSITION:
                local, shift_m = self.telemetry.position, self.site.offset_m
                self.tie.on_global_position(message, local, shift_m, self.link_s)
            case ids.ORIGIN:
                self.site.on_origin(message)
            case ids.SYSTEM_STATUS:
                self.battery.on_system_status(message, now_ns)
                self._proximity.on_system_status(message, now_ns)
            case ids.BATTERY:
                self.battery.on_battery_status(message, now_ns)

    def excuse(self, slip_s: float) -> None:
        """Allow for a slip of a simulator's clock, and so of any lidar that it plays."""
        self.uptime.excuse(slip_s)
        self._scan_time.excuse(slip_s)

    def on_reboot(self) -> None:
        self.uptime.forget()
        self._scan_time.forget()
        self.site.on_reboot()
        self.tie.forget()
        self.estimator, self.battery = Estimator(), Battery()

    def state(self, now_ns: int, *, grounded: bool) -> State | None:
        """Return a state if it is time for one. Call this once all that has come is read."""
        self.rangers.join_sectors(now_ns)
        self.battery.forget_stale(now_ns)
        odometry = self.telemetry.odometry(self.site.offset_m, now_ns, grounded=grounded)
        if odometry and odometry[POSE][2] < BLIND_BELOW_M and BELOW in self.rangers.heard_s:
            self.rangers.heard_s[BELOW] = self.link_s
        state = self._fusion.note_odometry(now_ns, odometry) if odometry else None
        if state is None:
            return None
        fault = POSE_JUMPED if self.was_reset else state.fault or self.tie.objection(self.link_s)
        readings = {**state.readings, **self.battery.readings, **self.tie.readings}
        self.was_reset = False
        return replace(state, readings=readings, fault=fault)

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
                return Incident("ranger_silent", f"{name} {RANGER_SILENT}")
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
        """Take a scan, whose stamp may be on any clock, and says nothing if it is 0."""
        if not message.time_usec or self._scan_time.is_news(0, message.time_usec // 1000, now_ns):
            self.rangers.on_obstacles(message, self.telemetry.yaw, now_ns, self.link_s)


REBOOT_S = 3.0  # no message is overtaken by this much
DRIFT = 0.02  # a simulator's clock may be this much slower than ours
GIVE_IN_S = 10.0
SUSPECT_S, ECHO_EVERY_S = 0.05, 0.1


class Uptime:
    """Tells from the autopilot's own stamps that a message is late, or that it has rebooted.

    A message is late by how much longer it took than the quickest one did. `late_s` is that of the
    newest.
    """

    def __init__(self, latest_s: float, incidents: Incidents) -> None:
        self._latest_s, self._incidents = latest_s, incidents
        self.forget()

    def forget(self) -> None:
        self._newest_s: dict[object, float] = {}
        self._quickest_s, self._noted_s, self._late_since_s = math.inf, 0.0, math.inf
        self.late_s = 0.0

    def excuse(self, slip_s: float) -> None:
        """Allow for a sender whose clock has fallen behind, as a busy simulator's does."""
        self._quickest_s += slip_s
        self.late_s = max(self.late_s - slip_s, 0.0)

    @property
    def newest_sent_ns(self) -> float:
        """When the newest message was sent, on our clock and less the link's least delay."""
        if not self._newest_s:
            return -math.inf
        return (max(self._newest_s.values()) + self._quickest_s) * 1e9

    def went_back(self, stream: object, stamp_ms: int) -> bool:
        return stamp_ms * 1e-3 < self._newest_s.get(stream, 0.0) - REBOOT_S

    def is_news(self, stream: object, stamp_ms: int, now_ns: int) -> bool:
        """Whether it is in time, and newer than the last of its `stream`."""
        stamp_s, now_s = stamp_ms * 1e-3, now_ns * 1e-9
        if now_s - self._late_since_s > GIVE_IN_S:  # it was the clock that changed, not the link
            self.forget()
        if stamp_s <= self._newest_s.get(stream, -1.0):
            self._late_since_s = min(self._late_since_s, now_s)
            return False
        self._newest_s[stream] = stamp_s
        drifted_s = self._quickest_s + DRIFT * (now_s - self._noted_s)
        self._quickest_s, self._noted_s = min(drifted_s, now_s - stamp_s), now_s
        self.late_s = now_s - max(self._newest_s.values()) - self._quickest_s
        if now_s - stamp_s - self._quickest_s <= self._latest_s:
            self._late_since_s = math.inf
            return True
        self._late_since_s = min(self._late_since_s, now_s)
        text = f"messages that came over {self._latest_s:g} s late were dropped"
        self._incidents.note("telemetry_late", text, now_ns)
        return False


class Echo:
    """Times a round trip, since stamps cannot tell a slow link from a clock that has slipped."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._sent_ns = codec, 0

    def tick(self, late_s: float, now_ns: int) -> None:
        if late_s > SUSPECT_S and now_ns - self._sent_ns >= nanoseconds(ECHO_EVERY_S):
            self._codec.write("timesync", now_ns, 0, now_ns)
            self._sent_ns = now_ns

    def slip_s(self, timesync: Any, late_s: float, now_ns: int) -> float:
        """Give as much of the lateness as the link cannot have caused, if this is our echo."""
        if not timesync.tc1 or timesync.ts1 != self._sent_ns:
            return 0.0
        return max(late_s - (now_ns - self._sent_ns) * 1e-9, 0.0)


LOW, CRITICAL, UNHEALTHY = 2, 3, 6  # of MAV_BATTERY_CHARGE_STATE, which rises with the danger
LOW_PERCENT = 20
UNKNOWN_MV = (0, 65535)
CHARGE_STALE_S = 5.0  # PX4 sends BATTERY_STATUS every 2 s until it is asked for more


class Battery:
    """Keeps the battery's state. The autopilot's verdict counts, since a percentage is a guess."""

    def __init__(self) -> None:
        self._percents: dict[int, tuple[int, int]] = {}  # with when it came, by message
        self._volts: float | None = None
        self._charge_states: dict[int, int] = {}  # by battery

    def __str__(self) -> str:
        figures = [] if self._percent is None else [f"{self._percent} %"]
        figures += [] if self._volts is None else [f"{self._volts:.1f} V"]
        return ", ".join(figures) or "not measured"

    def on_system_status(self, status: Any, now_ns: int) -> None:
        self._percents[ids.SYSTEM_STATUS] = status.battery_remaining, now_ns
        self._volts = None if status.voltage_battery in UNKNOWN_MV else status.voltage_battery / 1e3

    def on_battery_status(self, status: Any, now_ns: int) -> None:
        self._charge_states[status.id] = status.charge_state
        if status.id == min(self._charge_states):
            self._percents[ids.BATTERY] = status.battery_remaining, now_ns

    def forget_stale(self, now_ns: int) -> None:
        since_ns = now_ns - nanoseconds(CHARGE_STALE_S)
        self._percents = {n: each for n, each in self._percents.items() if each[1] >= since_ns}

    @property
    def readings(self) -> Readings:
        """The share that is left is a reading only while it is known."""
        percent = self._percent
        return {} if percent is None else {BATTERY: np.array([min(percent / 100, 1.0)])}

    @property
    def _percent(self) -> int | None:
        """The lower of the two messages counts, and each has -1 for what it does not know."""
        return min((each for each, _ in self._percents.values() if each >= 0), default=None)

    @property
    def is_low(self) -> bool:
        return any(LOW <= each <= UNHEALTHY for each in self._charge_states.values())

    @property
    def is_critical(self) -> bool:
        return any(CRITICAL <= each <= UNHEALTHY for each in self._charge_states.values())

    @property
    def trouble(self) -> Incident | None:
        if self.is_critical:
            return Incident("battery_critical", f"the battery is nearly empty or failing ({self})")
        if self.is_low or (self._percent is not None and self._percent <= LOW_PERCENT):
            return Incident("battery_low", f"the battery is low ({self})")
        return None
