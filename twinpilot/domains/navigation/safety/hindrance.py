"""Says what keeps a vehicle at rest, and the cure.

The words hold no figures, so that one cause gives one message however the readings waver.
"""

from __future__ import annotations

import cmath
import math

import numpy as np

from twinpilot.domains.navigation.arrival import AT_HEADING, yaw_left
from twinpilot.domains.navigation.limits import mask_as_obstacles
from twinpilot.domains.navigation.manoeuvres import toward
from twinpilot.domains.navigation.model.body import (
    ACKERMANN,
    VERTICAL_MARGIN_M,
    Body,
    Drive,
    Motion,
    Rules,
    drive_of,
    gaps_m,
)
from twinpilot.domains.navigation.model.geometry import KeepOuts, Site, leeway_m, outline
from twinpilot.domains.navigation.perception.memory import POINTS, VIEWS
from twinpilot.domains.navigation.perception.views import MOVING, SEEN, STAMP
from twinpilot.domains.navigation.safety import sweep as paths
from twinpilot.domains.navigation.safety.alternatives import CRAWL_MPS
from twinpilot.domains.navigation.safety.heights import ABOVE, BELOW, UNKNOWN, VerticalRoom, room_m
from twinpilot.domains.navigation.safety.risk import harm_of
from twinpilot.domains.navigation.sensors import GEOMETRY, POSE, SCAN, VERTICAL
from twinpilot.domains.navigation.settings import FARTHEST_M, Area, NavigationSettings
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.site_frame import goal_in_odometry, on_site, rows_in_odometry, site_pose
from twinpilot.runtime.types import Action, FloatArray, Readings, Situation

FEEBLE_MPS, FEEBLE_TURN = 0.15, 0.3  # a policy that asks for less may be holding back by itself
PROBE_S = 0.5  # beyond the time for which a command may stand
NO_ROOM_M = 0.3  # with less, a slow drone's climb may be refused
NEARBY_M, ON_A_LINE_M, TOUCHING_M = 1.0, 1e-3, 0.006
_EVERYWHERE = outline(Area(box=((-FARTHEST_M, -FARTHEST_M), (FARTHEST_M, FARTHEST_M))))
_SIDES = ("ahead", "to the left", "behind", "to the right")

UNKNOWN_ABOVE = (
    "the room above it is unknown. Fit or mend a ranger upward and set domain.vertical_range; or "
    "declare domain.headroom, and climb over the place of take-off; or declare the area clear as "
    "domain.surveyed"
)
UNKNOWN_BELOW = (
    "the room below it is unknown, so it can neither descend nor land. Take over to land it. Fit "
    "or mend a ranger downward and set domain.vertical_range, or declare the area clear as "
    "domain.surveyed"
)
NO_HEADROOM = "the ranger shows no room {} it. Move it into the open, or check that ranger"
BAND = "it is at the end of domain.height_band. Widen that, or give a goal inside it"
TRESPASS = (
    "it is outside domain.fence or inside a zone, and may only come straight back. Give it a goal "
    "that way, or correct domain.fence and domain.no_go"
)
LIMIT = (
    "the fence or a zone is in its way. Give it another goal, or correct domain.fence and "
    "domain.no_go"
)
MASKED = "the keep-out mask is in its way. Give it another goal, or correct the mask"
NO_ROOM_TO_TURN = (
    "it is at its goal, and has no room to turn to the goal's heading. Clear the space round it, "
    "or give a goal with more room"
)
AVOIDED = "a place that the mission avoids is in its way. Give it another goal or mission"
TOUCHING = (
    "the scan has a return inside the outline, or too close to measure, {}. Take that thing away; "
    "if it is a part of the vehicle, filter it out of the scan, or correct domain.scan.mount"
)
MOVER = "something {} seems to be moving. Wait for it to leave"
OBSTACLE = (
    "an obstacle {} would come inside its margin. Clear the way, move the vehicle off by hand, or "
    "lower domain.margin"
)
REMEMBERED = (
    "it remembers an obstacle {} where the scan no longer sees. Move the vehicle off by hand, or "
    "limit domain.memory"
)
BLANK = (
    "the scan's beams {} are unknown (0, NaN or error codes). Check that the sensor runs and is "
    "not covered, and that something is within its range; if its driver writes that for no "
    "return, set domain.scan.blank to no_return"
)
BLANK_PIXELS = (
    "the sensor gives no range {}, where something may be too near, too far or too dark. Move the "
    "vehicle off by hand, or declare the area clear as domain.surveyed"
)
UNSEEN = (
    "no scan has seen the space {}. Move the vehicle off by hand, or declare that space clear as "
    "domain.surveyed"
)


class Hindrance:
    """Explains why the gate holds a vehicle at rest, by probing the way that it wants to go."""

    def __init__(
        self,
        body: Body,
        rules: Rules,
        site: Site,
        keep_outs: KeepOuts,
        vertical_room: VerticalRoom,
        settings: NavigationSettings,
    ) -> None:
        self._body, self._rules, self._site, self._keep_outs = body, rules, site, keep_outs
        self._vertical_room, self._tolerance_m = vertical_room, settings.goal_tolerance
        source = settings.scan.source
        self._blank = BLANK if source == "scan" else BLANK_PIXELS if source != "none" else UNSEEN

    def __call__(self, situation: Situation, wanted: Action, timing: Timing) -> str:
        """Give an empty string if nothing that the gate knows of is in the way."""
        drive, probe_s = drive_of(wanted), timing.delay_s + timing.hold_s + PROBE_S
        situation, climbs = goal_in_odometry(situation), abs(drive[2]) >= CRAWL_MPS
        cause = self._height(situation, drive[2]) if climbs else ""
        cause = cause or self._level(situation, drive, probe_s)
        feeble = math.hypot(*drive[:2]) < FEEBLE_MPS and abs(drive[3]) < FEEBLE_TURN
        if feeble and not (cause or climbs):
            cause = self._level(situation, drive_of(toward(self._body, situation, 1.0)), probe_s)
        return cause and f"the vehicle is held: {cause}"

    def _height(self, situation: Situation, up_mps: float) -> str:
        readings, side = situation.readings, ABOVE if up_mps > 0 else BELOW
        z, ranged_m = readings[POSE][2], room_m(self._body, self._rules, readings[VERTICAL][side])
        if ranged_m < NO_ROOM_M:
            return NO_HEADROOM.format("above" if side == ABOVE else "below")
        unknown = math.isnan(ranged_m) and not self._vertical_room.is_surveyed(readings)
        if unknown and not self._vertical_room.unranged_m(situation)[side] > NO_ROOM_M:
            return UNKNOWN_ABOVE if side == ABOVE else UNKNOWN_BELOW
        left_m = self._rules.highest_m - z if side == ABOVE else z - self._rules.lowest_m
        return BAND if left_m < 2 * VERTICAL_MARGIN_M else ""

    def _level(self, situation: Situation, drive: Drive, probe_s: float) -> str:
        """Name what is in the way of a crawl, and what keeps the body from backing out."""
        readings, drive = situation.readings, self._crawl(drive)
        path = self._path(readings, drive, probe_s)
        x, y = site_pose(readings)[:2].tolist()
        zones = self._keep_outs(situation.mission)
        if min(leeway_m(self._site, x, y), leeway_m(zones, x, y)) < 0:
            return TRESPASS
        if not (obstacle := self._obstacle(readings, path, zones)):
            return self._unseen(readings, drive, path)
        if self._turns_at_its_goal(situation, drive):
            return NO_ROOM_TO_TURN
        back = -drive[0], -drive[1], 0.0, 0.0
        unseen = self._unseen(readings, back, self._path(readings, back, probe_s))
        return f"{obstacle}. It cannot back away, since {unseen}" if unseen else obstacle

    def _turns_at_its_goal(self, situation: Situation, drive: Drive) -> bool:
        if drive[0] != 0 or abs(yaw_left(situation)) <= AT_HEADING:
            return False
        return math.dist(situation.goal[:2], situation.readings[POSE][:2]) <= self._tolerance_m

    def _crawl(self, drive: Drive) -> Drive:
        share = CRAWL_MPS / max(math.hypot(*drive[:2]), CRAWL_MPS)
        turn = drive[3] if self._body.kind == ACKERMANN else drive[3] * share
        return drive[0] * share, drive[1] * share, 0.0, turn

    def _path(self, readings: Readings, drive: Drive, probe_s: float) -> FloatArray:
        x, y, z, yaw = readings[POSE].tolist()
        at_rest = Motion(x, y, z, yaw, 0.0, 0.0, 0.0, 0.0)
        return paths.sweep(self._body, at_rest, np.array([(*drive, probe_s)]))

    def _harms(
        self, readings: Readings, path: FloatArray, points: FloatArray, surveyed: FloatArray
    ) -> bool:
        sensed = readings[VIEWS], points, readings[VERTICAL], UNKNOWN, surveyed
        return harm_of(self._body, self._rules, path, *sensed, False) > 0

    def _obstacle(self, readings: Readings, path: FloatArray, zones: Site) -> str:
        """Name the nearest point that is in the way by itself."""
        points = readings[POINTS]
        places, apart_m = self._from_the_body(readings[POSE], points)
        nearby = np.argsort(apart_m)[: np.count_nonzero(apart_m < NEARBY_M)]
        if not self._harms(readings, path, points[nearby], _EVERYWHERE):
            return ""
        fewest, most = 0, len(nearby)  # of the nearest points, that are and are not harmless
        while most - fewest > 1:
            middle = (fewest + most) // 2
            harms = self._harms(readings, path, points[nearby[:middle]], _EVERYWHERE)
            fewest, most = (fewest, middle) if harms else (middle, most)
        row = nearby[fewest]
        return self._cause(readings, points[row], apart_m[row], zones).format(_side(places[row]))

    def _cause(self, readings: Readings, point: FloatArray, gap_m: float, zones: Site) -> str:
        x, y = on_site(readings, tuple(point[:2].tolist()))
        masked = mask_as_obstacles(self._body, self._rules, readings)
        causes = {
            LIMIT: abs(leeway_m(self._site, x, y)) < ON_A_LINE_M,
            AVOIDED: abs(leeway_m(zones, x, y)) < ON_A_LINE_M,
            MASKED: (masked == point).all(axis=1).any(),
            REMEMBERED: point[SEEN] < readings[VIEWS][0, STAMP],
            TOUCHING: gap_m < TOUCHING_M,
            MOVER: point[MOVING] > 0,
        }
        return next((cause for cause, holds in causes.items() if holds), OBSTACLE)

    def _from_the_body(
        self, pose: FloatArray, points: FloatArray
    ) -> tuple[list[complex], FloatArray]:
        """Return where each point is from the outline, ahead and to the left, and how far."""
        body = self._body
        places = (points[:, 0] - pose[0] + 1j * (points[:, 1] - pose[1])) * cmath.rect(1, -pose[3])
        if body.is_round or body.corner_count:
            return (places - body.centre_m).tolist(), gaps_m(body, places)
        places -= body.centre_m
        # A little inside, so that a point on the outline still lies to one side.
        along_m, across_m = (
            max(half_m - TOUCHING_M, 0.0) for half_m in (body.half_length_m, body.half_width_m)
        )
        places -= places.real.clip(-along_m, along_m) + 1j * places.imag.clip(-across_m, across_m)
        return places.tolist(), np.abs(places) - (body.radius_m or TOUCHING_M)

    def _unseen(self, readings: Readings, drive: Drive, path: FloatArray) -> str:
        surveyed = rows_in_odometry(readings, self._site.surveyed)
        if not self._harms(readings, path, np.empty((0, 4)), surveyed):
            return ""
        way = complex(drive[0], drive[1])
        first, step = readings[GEOMETRY][:2].tolist()
        angles = self._rules.spin * (first + step * np.arange(len(readings[SCAN])))
        that_way = np.cos(self._rules.mount_yaw + angles - cmath.phase(way)) > 0.75 if way else True
        blank = (np.isnan(readings[SCAN]) & that_way).any()
        return (self._blank if blank else UNSEEN).format(_side(way) if way else "round it")


def _side(way: complex) -> str:
    return _SIDES[round(cmath.phase(way) / (math.pi / 2)) % 4]
