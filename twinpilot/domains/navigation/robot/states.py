"""Navigation's states from a ROS robot's topics, live or in a bag."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from twinpilot.domains.navigation.given_tracks import notice_reading, track_notices
from twinpilot.domains.navigation.model.body import body_from, rules_from
from twinpilot.domains.navigation.robot.cameras import InStep
from twinpilot.domains.navigation.robot.ranges import RangeTopics
from twinpilot.domains.navigation.sensors import KEEP_OUT, POSE
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Readings, State
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.settings import shared_settings
from twinpilot.vehicles.topics.battery import BATTERY_TOPIC, BATTERY_TYPE, BatteryTopic
from twinpilot.vehicles.topics.fixes import FIX_TOPIC, FIX_TYPE, FixTopic
from twinpilot.vehicles.topics.keep_out import KEEP_OUT_TOPIC, KEEP_OUT_TYPE, KeepOutTopic
from twinpilot.vehicles.topics.messages import SITE_FRAME, WORLD_FRAME, stamp_ns_of
from twinpilot.vehicles.topics.poses import Fix, poses_for
from twinpilot.vehicles.topics.site import SiteChoice, SiteFrame, site_of
from twinpilot.vehicles.topics.transforms import TF_TOPICS, Transform, plain


def _site_choice(settings: NavigationSettings, context: VehicleContext) -> SiteChoice:
    """Choose the site's frame. Marks that name none are in the frame that the pose is asked in."""
    vehicle = shared_settings(context.block)
    has_limits = bool(settings.fence or settings.no_go or settings.surveyed)
    has_places = bool(settings.places or settings.areas or context.has_map)
    has_marks = has_limits or has_places
    needed = has_limits or (has_places and not context.gate_alone)
    if settings.frame or settings.origin:
        return SiteChoice(settings.frame and plain(settings.frame), True, needed)
    if vehicle.pose == "tf":
        return SiteChoice(plain(vehicle.frames[0]), has_marks, needed)
    return SiteChoice(None if has_marks else SITE_FRAME, has_marks)


class NavigationStates:
    """Makes states from a robot's pose, ranges, camera, TF, GPS, keep-out mask and battery."""

    def __init__(
        self, settings: NavigationSettings, context: VehicleContext, ranges: RangeTopics
    ) -> None:
        vehicle, self._ranges, self._clock = shared_settings(context.block), ranges, context.clock
        self._poses, self._battery = poses_for(vehicle, ranges.tree), BatteryTopic()
        self._mask = KeepOutTopic(rules_from(settings, body_from(settings)).reach_m)
        self._fixes = FixTopic(settings.origin) if settings.origin and not settings.frame else None
        self.site = SiteFrame(ranges.tree, _site_choice(settings, context), self._fixes)
        self.frame = WORLD_FRAME
        self._camera_topic = next(iter(settings.camera.shapes)) if settings.camera else None
        self._in_step = InStep()
        self._waiting: Fix | None = None
        self.topics = self._poses.types | ranges.types
        self.topics |= {BATTERY_TOPIC: BATTERY_TYPE, KEEP_OUT_TOPIC: KEEP_OUT_TYPE}
        if self._fixes is not None:
            self.topics[FIX_TOPIC] = FIX_TYPE

    def receive(self, topic: str, message: Any, now_ns: int) -> State | None:
        if topic in self._poses.types:
            fix = self._poses.receive(topic, message)
            return self._on_pose(fix, now_ns) if fix else None
        if topic in TF_TOPICS:
            self._ranges.tree.receive(topic, message)
        elif topic == BATTERY_TOPIC:
            self._battery.receive(message, now_ns)
        elif topic == KEEP_OUT_TOPIC:
            self._mask.receive(message)
        elif topic == FIX_TOPIC and self._fixes is not None:
            self._fixes.receive(message)
        else:
            self._ranges.receive(topic, message, stamp_ns_of(message))
        return self._on_image(stamp_ns_of(message), now_ns) if topic == self._camera_topic else None

    def _on_pose(self, fix: Fix, now_ns: int) -> State | None:
        """Take a pose now, or with its image. If that never comes, the next pose ends the wait."""
        overdue = self._release(now_ns)
        if self._in_step.awaits_image(fix.stamp_ns):
            self._waiting = fix
            return overdue
        return self._on_fix(fix, now_ns) or overdue

    def _on_image(self, stamp_ns: int, now_ns: int) -> State | None:
        self._in_step.note_image(stamp_ns)
        return self._release(now_ns)

    def _release(self, now_ns: int) -> State | None:
        fix, self._waiting = self._waiting, None
        return self._on_fix(fix, now_ns) if fix else None

    def _on_fix(self, fix: Fix, now_ns: int) -> State | None:
        self.frame, fusion = fix.frame, self._ranges.fusion
        self._ranges.note_frames(fix, self.site)
        self._clock.note(fix.stamp_ns, now_ns)
        if (state := fusion.note_odometry(fix.stamp_ns, fix.readings)) is None:
            return None
        if self._fixes is not None:
            self._fixes.note_pose(fix.stamp_ns, state.readings[POSE])
        self.site.note(fix, fusion.odometry.correction)
        readings, fault = {**state.readings, **self._battery.readings(now_ns)}, ""
        try:
            readings |= self.site.readings()
            readings |= self._keep_out(readings)
        except InputError as error:
            fault = str(error)
        if self._mask.problem:
            notice = f"a keep-out mask is ignored: {self._mask.problem}"
            readings |= notice_reading(*track_notices(readings), notice)
        return replace(state, readings=readings, fault=state.fault or fault)

    def _keep_out(self, readings: Readings) -> Readings:
        """Return the mask's edges in the site's frame, which need not be the mask's own."""
        if not self._mask.frame:
            return {}
        try:
            mask = self.site.among_states(self._mask.frame)
        except InputError as error:
            raise InputError(f"the keep-out mask cannot be placed: {error}") from None
        body = mask.inverse() @ Transform.level(*readings[POSE].tolist())
        if not (found := self._mask.readings(body.place)):
            return {}
        origin, axis = (site_of(readings) @ mask).planar
        edges = origin + axis * (found[KEEP_OUT] @ (1, 1j))
        return {KEEP_OUT: np.column_stack([edges.real, edges.imag])}
