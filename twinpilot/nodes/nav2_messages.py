"""Reads and fills the messages of Nav2's two actions, whose fields differ between releases.

Humble's result is empty. Jazzy's has `error_code` and `error_msg`. From Kilted, `poses` is a
`nav_msgs/Goals`, and feedback and result have `waypoint_statuses`.
"""

from __future__ import annotations

import math
from typing import Any

from builtin_interfaces.msg import Duration

from twinpilot.nodes.messages import header, set_pose
from twinpilot.runtime.messages import FramedPose, GoalReport
from twinpilot.runtime.progress import TaskOutcome
from twinpilot.runtime.types import GoalFate, nanoseconds
from twinpilot.vehicles.topics.messages import xyz, xyzw

NOT_HONOURED = "not_honoured"  # the outcome of a goal that names a behaviour tree
SLOWEST_MPS, NEAREST_M = 0.01, 0.1  # under either, Nav2 estimates no time

# Nav2's codes for `NavigateToPose`. Each is 100 more for `NavigateThroughPoses`.
UNKNOWN, FAILED_TO_LOAD_BEHAVIOR_TREE, TF_ERROR = 9000, 9001, 9002
GOAL_OCCUPIED, NO_VALID_PATH = 206, 208
THROUGH_POSES_MORE = 100
_NO_ERROR = (GoalFate.REACHED, TaskOutcome.CANCELLED, TaskOutcome.REPLACED)
_ERROR_CODES: dict[str, int] = {
    NOT_HONOURED: FAILED_TO_LOAD_BEHAVIOR_TREE,
    TaskOutcome.UNPLACED: TF_ERROR,
    GoalFate.FORBIDDEN: GOAL_OCCUPIED,
    GoalFate.BLOCKED: GOAL_OCCUPIED,
    GoalFate.UNREACHABLE: NO_VALID_PATH,
}


def poses_in(goal: Any) -> list[Any]:
    return [goal.pose] if hasattr(goal, "pose") else list(getattr(goal.poses, "goals", goal.poses))


def framed(stamped: Any) -> FramedPose:
    (x_m, y_m, z_m), (x, y, z, w) = xyz(stamped.pose.position), xyzw(stamped.pose.orientation)
    return FramedPose(stamped.header.frame_id, (x_m, y_m, z_m), (x, y, z, w))


def fill_feedback(feedback: Any, goal: Any, report: GoalReport, elapsed_ns: int) -> Any:
    feedback.current_pose.header = header(report.stamp_ns, report.frame)
    set_pose(feedback.current_pose.pose, *report.pose)
    feedback.distance_remaining, feedback.navigation_time = report.left_m, _duration(elapsed_ns)
    if report.speed_mps > SLOWEST_MPS and NEAREST_M < report.left_m < math.inf:
        left_ns = nanoseconds(report.left_m / report.speed_mps)
        feedback.estimated_time_remaining = _duration(left_ns)
    if hasattr(feedback, "number_of_poses_remaining"):
        feedback.number_of_poses_remaining = len(poses_in(goal)) - report.visited
    return _with_statuses(feedback, goal, report)


def fill_result(result: Any, goal: Any, report: GoalReport) -> Any:
    if hasattr(result, "error_code") and report.outcome not in _NO_ERROR:
        more = 0 if hasattr(goal, "pose") else THROUGH_POSES_MORE
        result.error_code = _ERROR_CODES.get(report.outcome, UNKNOWN) + more
    if hasattr(result, "error_msg") and report.outcome != GoalFate.REACHED:
        result.error_msg = report.reason
    return _with_statuses(result, goal, report)


def _with_statuses(message: Any, goal: Any, report: GoalReport) -> Any:
    if hasattr(message, "waypoint_statuses"):
        from nav2_msgs.msg import WaypointStatus

        done = WaypointStatus.COMPLETED
        ends: dict[str, int] = {"": WaypointStatus.PENDING, GoalFate.REACHED: done}
        rest = ends.get(report.outcome, WaypointStatus.FAILED)
        message.waypoint_statuses = [
            WaypointStatus(
                waypoint_status=done if index < report.visited else rest,
                waypoint_index=index,
                waypoint_pose=pose,
            )
            for index, pose in enumerate(poses_in(goal))
        ]
    return message


def _duration(span_ns: int) -> Duration:
    seconds, rest_ns = divmod(max(span_ns, 0), 1_000_000_000)
    return Duration(sec=min(seconds, 2**31 - 1), nanosec=rest_ns)
