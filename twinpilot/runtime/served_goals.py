"""The gate's side of an action server: it takes the server's goals, and reports on each.

The server is in another process. A goal ends in exactly one report with its outcome, and is dropped
if the pilot or the server falls silent, since then nobody would end it or could cancel it.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from twinpilot.runtime.domain import Goals
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate_host import NO_PILOT, GateHost
from twinpilot.runtime.messages import (
    FramedPose,
    GoalCancel,
    GoalReport,
    GoalRequest,
    Heartbeat,
    Message,
)
from twinpilot.runtime.progress import Task, TaskFollower, TaskOutcome
from twinpilot.runtime.site_frame import site_pose
from twinpilot.runtime.standard_readings import ground_speed_mps
from twinpilot.runtime.types import NO_EPISODE, GoalFate, Point, Readings, nanoseconds

SILENT_NS = nanoseconds(4.0)  # as long as Nav2 waits for one of its own nodes
REPORT_PERIOD_NS = nanoseconds(0.2)
POSES_A_POLL = 5  # so that a long row of them holds up no command
OUT_OF_BOUNDS = "is outside the fence or the height band, or in a no-go zone"
NO_SERVER = "the action server has fallen silent"
_WHY = {
    TaskOutcome.CANCELLED: "it was cancelled",
    TaskOutcome.REPLACED: "another goal or a mission has replaced it",
    TaskOutcome.INTERRUPTED: "the episode has ended",
}


class ServerPorts(NamedTuple):
    """`place` gives a pose's goal or raises `InputError`, and `frame` names the site's frame."""

    to_server: Callable[[GoalReport], None]
    place: Callable[[FramedPose], Point]
    frame: Callable[[Readings], str]


class _Served(NamedTuple):
    ticket: str
    task: Task


class ServedGoals:
    """Call `poll` every few milliseconds. A goal that is refused leaves the one in force alone."""

    def __init__(
        self, goals: Goals, host: GateHost, follower: TaskFollower, ports: ServerPorts
    ) -> None:
        self._goals, self._host, self._follower, self._ports = goals, host, follower, ports
        self._inbox: deque[GoalRequest | GoalCancel] = deque()
        self._placed: list[Point] = []  # of the first request in the inbox
        self._served: _Served | None = None
        self._mode = str(host.mode)  # with its cause, once it has changed
        self._server_heard_ns = self._pilot_ready_ns = self._report_due_ns = -math.inf

    def receive(self, message: Message, now_ns: int) -> None:
        if isinstance(message, GoalRequest | GoalCancel):
            self._inbox.append(message)
        if isinstance(message, GoalRequest | Heartbeat):
            self._server_heard_ns = now_ns

    def note_mode(self, change: ModeChange) -> None:
        """Hear of a change of mode, which is the reason if the episode has just ended."""
        self._mode = str(change)
        if self._served and self._served.task.end is TaskOutcome.INTERRUPTED:
            self._finish(self._served, f"the mode is {change}")

    def poll(self, now_ns: int) -> None:
        if self._served is not None:
            self._watch(self._served, now_ns)
        if not self._inbox:
            return
        if isinstance(first := self._inbox[0], GoalRequest):
            self._take_some_of(first, now_ns)
            return
        self._inbox.popleft()
        if self._served and self._served.ticket == first.ticket:
            self._host.drop_goals(now_ns)

    def _take_some_of(self, request: GoalRequest, now_ns: int) -> None:
        placed, poses = self._placed, request.poses
        outcome, refusal = TaskOutcome.REFUSED.value, self._objection(now_ns)
        if not refusal:
            outcome, refusal = self._place(poses[len(placed) :][:POSES_A_POLL], len(poses))
        if not refusal and len(placed) < len(poses):
            return
        self._inbox.popleft()
        self._placed = []
        if refusal:
            self._ports.to_server(GoalReport(request.ticket, outcome, refusal))
            return
        # As in Nav2, only the last heading counts.
        self._host.go_through((*(each[:3] for each in placed[:-1]), placed[-1]), now_ns)
        if self._served is not None:
            self._finish(self._served)
        self._served = _Served(request.ticket, self._follower.task)
        self._pilot_ready_ns = self._report_due_ns = now_ns

    def _objection(self, now_ns: int) -> str:
        if self._host.pilot_objection(now_ns) == NO_PILOT:
            return NO_PILOT
        objection = self._host.intake.objection_to_goals
        if self._host.episode == NO_EPISODE:
            return f"{objection}; the mode is {self._mode}"
        return objection

    def _place(self, poses: tuple[FramedPose, ...], count: int) -> tuple[str, str]:
        """Add these to the goals that are placed, or give the outcome and reason of a refusal."""
        for pose in poses:
            name = f"pose {len(self._placed) + 1} of {count}" if count > 1 else "the goal"
            try:
                goal = self._ports.place(pose)
            except InputError as error:
                return TaskOutcome.UNPLACED, f"{name} cannot be placed: {error}"
            if not self._goals.allows(goal):
                return GoalFate.FORBIDDEN, f"{name} {OUT_OF_BOUNDS}"
            self._placed.append(goal)
        return "", ""

    def _watch(self, served: _Served, now_ns: int) -> None:
        if self._host.pilot_objection(now_ns) != NO_PILOT:
            self._pilot_ready_ns = now_ns
        if served.task.end is not None:
            self._finish(served)
        elif now_ns - min(self._pilot_ready_ns, self._server_heard_ns) > SILENT_NS:
            self._host.drop_goals(now_ns)
            served.task.end = TaskOutcome.INTERRUPTED
            self._finish(served, NO_SERVER if self._pilot_ready_ns == now_ns else NO_PILOT)
        elif now_ns >= self._report_due_ns:
            self._report_due_ns = now_ns + REPORT_PERIOD_NS
            self._ports.to_server(self._report_on(served))

    def _report_on(self, served: _Served) -> GoalReport:
        follower = self._follower
        report = GoalReport(served.ticket, visited=served.task.visited)
        if (state := follower.sound_state()) is None:
            return report
        return replace(
            report,
            stamp_ns=state.stamp_ns,
            frame=self._ports.frame(state.readings),
            pose=tuple(site_pose(state.readings).tolist()),
            speed_mps=ground_speed_mps(state.readings),
            left_m=follower.left_m(),
        )

    def _finish(self, served: _Served, why: str = "") -> None:
        self._served, task = None, served.task
        why = why or (_WHY[task.end] if isinstance(task.end, TaskOutcome) else str(task))
        self._ports.to_server(GoalReport(served.ticket, str(task.end), why, task.visited))
