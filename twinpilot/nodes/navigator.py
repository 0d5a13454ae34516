"""Serves Nav2's two navigating actions, in the planner's node and so off the path of commands.

As Nav2 does, it accepts every goal and aborts one that it refuses, since only a result has room
for the reason. The gate decides what becomes of each.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from nav2_msgs.action import NavigateThroughPoses, NavigateToPose
from rclpy.action import ActionServer, CancelResponse
from rclpy.task import Future

from twinpilot.nodes.base import TwinpilotNode, now_ns
from twinpilot.nodes.isolation import ACTIONS, NAVIGATOR_SERVICES
from twinpilot.nodes.lifecycle import offer_lifecycle
from twinpilot.nodes.nav2_messages import NOT_HONOURED, fill_feedback, fill_result, framed, poses_in
from twinpilot.runtime.messages import GoalCancel, GoalReport, GoalRequest, Heartbeat, Message
from twinpilot.runtime.pilot_host import HEARTBEAT_S
from twinpilot.runtime.progress import TaskOutcome
from twinpilot.runtime.served_goals import SILENT_NS
from twinpilot.runtime.types import NO_EPISODE, GoalFate, nanoseconds

MOST_POSES = 1000
SURVEY_PERIOD_S = 1.0  # the first comes when discovery has had time to find Nav2
LAST_WORDS_NS = nanoseconds(0.5)  # for a client to fetch its result
NO_GATE = "the gate is still starting, or has ended"


@dataclass
class _OpenGoal:
    """A goal that has no result yet. `last_report` is done once it has ended."""

    action: Any
    handle: Any
    last_report: Future
    began_ns: int | None = None  # by the vehicle's clock


class Navigator:
    """Serves the actions while nobody else does."""

    def __init__(self, node: TwinpilotNode) -> None:
        self._node = node
        # Resolved here, since not every release of ROS remaps an action's name.
        names = map(node.resolve_topic_name, ACTIONS)
        self._actions = dict(zip(names, (NavigateToPose, NavigateThroughPoses), strict=True))
        self._servers: list[Any] = []
        self._services: list[Any] = []
        self._open: dict[str, _OpenGoal] = {}
        self._gate_heard_ns = self._engaged_ns = self._ended_ns = -math.inf
        self._closed = ""  # why it takes no goals
        node.offer("goal_requests")
        node.listen("goal_reports", self._on_report)
        node.listen("from_pilot", self._from_pilot)
        node.every(SURVEY_PERIOD_S, self._survey)
        node.every(HEARTBEAT_S, self._keep_in_touch)

    def wind_up(self, reason: str = "twinpilot is shutting down") -> bool:
        """Abort every goal, and say whether the clients have had time to hear of that."""
        self._closed = reason
        self._abort_all(reason)
        return now_ns() - self._ended_ns > LAST_WORDS_NS

    # Whether to serve.

    def _survey(self) -> None:
        node, ours = self._node, int(bool(self._servers))
        taken = [n for n in self._actions if node.count_publishers(f"{n}/_action/status") > ours]
        if not taken:
            if not self._servers:
                self._offer()
            return
        reason = f"another navigator, such as Nav2's bt_navigator, serves {taken[0]}"
        if not self._closed:
            node.get_logger().warning(f"{reason}, so twinpilot serves no actions until it ends")
        if self.wind_up(reason):
            self._withdraw()

    def _offer(self) -> None:
        self._closed = ""
        for name, action in self._actions.items():
            execute = partial(self._execute, action)
            self._servers.append(
                ActionServer(self._node, action, name, execute, cancel_callback=self._on_cancel)
            )
        self._services = offer_lifecycle(self._node, *NAVIGATOR_SERVICES, self._is_ready)
        self._node.get_logger().info(f"serving {' and '.join(self._actions)}")

    def _withdraw(self) -> None:
        while self._servers:
            self._servers.pop().destroy()
        while self._services:
            self._node.destroy_service(self._services.pop())

    def _from_pilot(self, message: Message) -> None:
        if isinstance(message, Heartbeat):
            self._engaged_ns = -math.inf if message.episode == NO_EPISODE else now_ns()

    def _is_ready(self) -> bool:
        return now_ns() - self._engaged_ns < SILENT_NS and self._node.heard("goal_requests")

    # A goal's life.

    async def _execute(self, action: Any, handle: Any) -> Any:
        ticket = _ticket_of(handle)
        if (report := self._refusal(action, handle)) is None:
            if not self._open:
                self._gate_heard_ns = now_ns()
            goal = self._open[ticket] = _OpenGoal(
                action, handle, Future(executor=self._node.executor)
            )
            poses = tuple(map(framed, poses_in(handle.request)))
            self._node.send("goal_requests", GoalRequest(ticket, poses))
            report = await goal.last_report
        if report.outcome == GoalFate.REACHED:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
            self._node.get_logger().warning(f"goal aborted: {report.reason}")
        self._ended_ns = now_ns()
        return fill_result(action.Result(), handle.request, report)

    def _refusal(self, action: Any, handle: Any) -> GoalReport | None:
        """Refuse what the gate need not be asked about."""
        ticket, count = _ticket_of(handle), len(poses_in(handle.request))
        others = [each.handle for each in self._open.values() if each.action is not action]
        if handle.is_cancel_requested:
            return GoalReport(ticket, TaskOutcome.CANCELLED, "it was cancelled")
        if handle.request.behavior_tree:
            reason = "twinpilot runs no behaviour trees; leave behavior_tree empty"
            return GoalReport(ticket, NOT_HONOURED, reason)
        if not 0 < count <= MOST_POSES:
            reason = f"it has {count:,} poses, and should have 1 to {MOST_POSES:,}"
        elif not all(each.is_cancel_requested for each in others):
            reason = "a goal of the other action is under way; cancel that first"
        else:
            reason = self._closed or ("" if self._node.heard("goal_requests") else NO_GATE)
        return GoalReport(ticket, TaskOutcome.REFUSED, reason) if reason else None

    def _on_cancel(self, handle: Any) -> Any:
        self._node.send("goal_requests", GoalCancel(_ticket_of(handle)))
        return CancelResponse.ACCEPT

    def _on_report(self, report: Message) -> None:
        self._gate_heard_ns = now_ns()
        if not isinstance(report, GoalReport) or (goal := self._open.get(report.ticket)) is None:
            return
        if report.outcome:
            self._end(report)
        elif report.pose:
            goal.began_ns = report.stamp_ns if goal.began_ns is None else goal.began_ns
            elapsed_ns = report.stamp_ns - goal.began_ns
            feedback = fill_feedback(
                goal.action.Feedback(), goal.handle.request, report, elapsed_ns
            )
            goal.handle.publish_feedback(feedback)

    def _keep_in_touch(self) -> None:
        if now_ns() - self._gate_heard_ns > SILENT_NS:
            self._abort_all(NO_GATE)
        elif self._open:
            self._node.send("goal_requests", Heartbeat(self._node.name, NO_EPISODE))

    def _abort_all(self, reason: str) -> None:
        for ticket in list(self._open):
            self._node.send("goal_requests", GoalCancel(ticket))
            self._end(GoalReport(ticket, TaskOutcome.INTERRUPTED, reason))

    def _end(self, report: GoalReport) -> None:
        self._ended_ns = now_ns()
        self._open.pop(report.ticket).last_report.set_result(report)


def _ticket_of(handle: Any) -> str:
    return bytes(handle.goal_id.uuid).hex()
