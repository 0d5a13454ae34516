"""Where a robot's odometry lies on its site, as the reading `site`, and where other frames lie.

Three frames are told apart. The robot gives its poses in the *odometry's*. The *states'* is the
same, unless those poses are corrected for a wrong wheelbase. The *site's* has the goals and marks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from twinpilot.runtime.errors import InputError
from twinpilot.runtime.standard_readings import POSE, SITE
from twinpilot.runtime.types import (
    Goal,
    GoalChange,
    GoalFate,
    Halt,
    Orders,
    Readings,
    Reset,
    nanoseconds,
)
from twinpilot.runtime.vehicle import Finding
from twinpilot.vehicles.topics.fixes import FixTopic
from twinpilot.vehicles.topics.messages import SITE_FRAME
from twinpilot.vehicles.topics.poses import Fix
from twinpilot.vehicles.topics.transforms import Link, Transform, TransformTree
from twinpilot.vehicles.track import PoseTrack

TRACK_NS = nanoseconds(0.5)
ALIKE_M, ALIKE_RAD = 0.01, 0.01  # what interpolation may leave between two reports of one pose


class SiteChoice(NamedTuple):
    """Names the site's frame, or with None leaves it the odometry's.

    One that is not `fixed` is gone by once TF has it. One that is `needed` has marks in it.
    """

    frame: str | None
    fixed: bool = True
    needed: bool = False


class _TfOdometry:
    """Finds where TF's odometry lies in that of the poses, though the two have one name.

    TF's is often a filter's, and drifts away from the wheels'. A localiser corrects TF's.
    """

    def __init__(self, tree: TransformTree) -> None:
        self._tree, self._track = tree, PoseTrack()
        self._waiting: tuple[int, Transform] | None = None  # for a pose of its stamp
        self.origin = Transform()

    def note(self, fix: Fix) -> None:
        if not math.isfinite(fix.readings[POSE].sum()):
            return
        self._track.extend(fix.stamp_ns, fix.readings[POSE], TRACK_NS)
        if self._waiting is None or not 0 <= self._waiting[0] - fix.stamp_ns < TRACK_NS:
            self._compare()
            self._waiting = None
            with suppress(InputError):
                if link := self._tree.nearest_moving(fix.body):
                    self._waiting = link.stamp_ns, self._tree.lookup(fix.body, fix.frame)

    def _compare(self) -> None:
        if self._waiting is None or not self._track.covers(self._waiting[0]):
            return
        ours, theirs = _flat(*self._track.at(self._waiting[0])), _flat(*self._waiting[1].pose)
        x_m, y_m, _, yaw = (ours.inverse() @ self.origin @ theirs).pose
        if math.hypot(x_m, y_m) > ALIKE_M or abs(yaw) > ALIKE_RAD:
            self.origin = ours @ theirs.inverse()


class SiteFrame:
    """Ties the odometry to the site by TF, or else by GPS `fixes`.

    While the tie cannot be renewed the last one stands, and that is a fault only if it is needed.
    """

    def __init__(self, tree: TransformTree, choice: SiteChoice, fixes: FixTopic | None) -> None:
        self._tree, self._choice, self._fixes = tree, choice, fixes
        self._tf_odometry = _TfOdometry(tree)
        self._fix: Fix | None = None
        self._correction = Transform()
        self._tie: Transform | None = None  # the odometry's frame in the site's
        self._trouble = ""  # why that could not be renewed
        self._has_goal = self._may_go_on = self._keeps_to_odometry = self._has_told = False

    def note(self, fix: Fix, correction: Transform) -> None:
        """Take a state's pose as the robot gave it, and the odometry's frame in the states'."""
        self._fix, self._correction = fix, correction
        self._tf_odometry.note(fix)
        self._renew()

    def overhear(self, message: object) -> None:
        """Follow gate and pilot, so that a goal keeps the frame that it got until it has ended."""
        if isinstance(message, Reset):
            self._has_goal = self._keeps_to_odometry = False
        elif isinstance(message, Goal) or (isinstance(message, Orders) and message.has_steps):
            self._renew()  # the gate may have had the frame for one state more than the pilot
            self._has_goal = self._choice.fixed or not self._trouble
            self._keeps_to_odometry = self._tie is None and not self._choice.fixed
            stages = message.automaton.stages if isinstance(message, Orders) else ()
            self._may_go_on = any(each.interrupts for each in stages)  # for a `whenever`
        elif isinstance(message, Halt) and message.cancels:
            self._has_goal = False
        elif isinstance(message, GoalChange) and message.fate is not GoalFate.VISITED:
            self._has_goal &= self._may_go_on

    def odometry_link(self) -> Link | None:
        """Return the link of TF's that moves the body."""
        return self._tree.nearest_moving(self._fix.body) if self._fix else None

    def readings(self) -> Readings:
        """Return `site` if the frames differ. Raise `InputError` if a tie that is needed fails."""
        if self._trouble and (self._choice.needed or self._has_goal):
            raise InputError(self._trouble)
        if self._tie is None or self._keeps_to_odometry:
            return {}
        x_m, y_m, _, yaw = (self._tie @ self._correction.inverse()).pose
        return {SITE: np.array([x_m, y_m, yaw])}

    def among_states(self, frame: str) -> Transform:
        """Place a frame in the states', or raise `InputError` with the link that fails."""
        return self._correction @ self._in_odometry(frame)

    def on_site(self, frame: str) -> Transform:
        """Place a frame in the one that a goal would get now, or raise `InputError`."""
        self._renew()
        origin = self._in_odometry(frame)
        if self._trouble and self._choice.fixed:
            raise InputError(self._trouble)
        if self._tie is None:
            return self._correction @ origin
        return Transform() if self.is_site(frame) else self._tie @ origin

    def is_site(self, frame: str) -> bool:
        if self._fixes is not None:  # a `map` in TF has an origin of its own
            return frame == SITE_FRAME and frame not in self._tree
        return frame == self._choice.frame

    def tied_frame(self) -> str | None:
        """Name the site's frame, if a goal could be given in it now."""
        frame = self._choice.frame or SITE_FRAME
        return frame if self._tie and not self._trouble and self.is_site(frame) else None

    def is_news_that_goals_stay(self) -> bool:
        """Say, once only, that marks in the odometry's frame keep goals from being corrected."""
        if self._choice.frame or self._fixes or (self._fix and self._fix.frame == SITE_FRAME):
            return False
        is_news, self._has_told = not self._has_told, True
        return is_news

    def finding(self) -> Finding:
        """Say for the doctor which frame the site has."""
        check, name = "site frame", self._choice.frame or "GPS"
        if self._trouble and self._choice.fixed:
            fix = "start the localiser and give it a first pose, or correct domain.frame"
            return Finding(check, self._trouble, "mend that" if self._fixes else fix)
        if self._tie is None:
            why = f", since {self._trouble}" if self._trouble else ""
            return Finding(check, f"goals and marks are in the odometry's frame{why}")
        return Finding(check, self._trouble or f"goals and marks go by {name}")

    def _renew(self) -> None:
        try:
            self._tie, self._trouble = self._found_tie(self._fix) if self._fix else None, ""
        except InputError as error:
            self._trouble = str(error)

    def _found_tie(self, fix: Fix) -> Transform | None:
        if self._fixes is not None:
            return site_of(self._fixes.readings(fix.stamp_ns)) @ self._correction
        if self._choice.frame is None or self._choice.frame == fix.frame:
            return None
        return _flat(*self._by_tf(self._choice.frame, fix).inverse().pose)

    def _in_odometry(self, frame: str) -> Transform:
        if (fix := self._fix) is None:
            raise InputError("no pose has come")
        if frame == fix.frame:
            return Transform()
        if self.is_site(frame):
            if self._trouble or self._tie is None:
                raise InputError(self._trouble)
            return self._tie.inverse()
        if self._tree.carries(fix.body, frame):
            body = Transform.level(*fix.readings[POSE].tolist())
            return body @ self._tree.lookup(frame, fix.body, fix.stamp_ns)
        return self._by_tf(frame, fix)

    def _by_tf(self, frame: str, fix: Fix) -> Transform:
        odometry = self._tree.lookup(fix.frame, frame, fix.stamp_ns)
        return self._tf_odometry.origin @ odometry.inverse()


@runtime_checkable
class HasSite(Protocol):
    """What a source of states adds if it knows a robot's frames."""

    site: SiteFrame


def overhearing(states: object) -> Callable[[object], None]:
    """Return what a node calls with each message between gate and pilot, for its `states`."""
    return states.site.overhear if isinstance(states, HasSite) else lambda _: None


def site_of(readings: Readings) -> Transform:
    """Return the states' frame in the site's."""
    x_m, y_m, yaw = readings[SITE].tolist() if SITE in readings else (0.0, 0.0, 0.0)
    return Transform.level(x_m, y_m, 0.0, yaw)


def _flat(x_m: float, y_m: float, _: float, yaw: float) -> Transform:
    """Leave a pose's height out, since that is the same in the site's frame."""
    return Transform.level(x_m, y_m, 0.0, yaw)
