"""The gate's node's side of goals: it takes them, and tells how each goal or mission stands."""

from __future__ import annotations

from typing import Any

from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Float32, String

from twinpilot.config.vehicles import vehicle_settings
from twinpilot.nodes.base import LATCHED, LATEST, TwinpilotNode, now_ns
from twinpilot.nodes.interface import serves_actions
from twinpilot.runtime.engagement import ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate_host import GateHost
from twinpilot.runtime.messages import FramedPose, Message
from twinpilot.runtime.progress import TaskFollower
from twinpilot.runtime.served_goals import ServedGoals, ServerPorts
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import Point, Readings
from twinpilot.vehicles.robot import RangingRobot
from twinpilot.vehicles.topics.goals import goal_in
from twinpilot.vehicles.topics.messages import SITE_FRAME, WORLD_FRAME, StateSource
from twinpilot.vehicles.topics.site import overhearing
from twinpilot.vehicles.topics.transforms import plain

DISTANCE_PERIOD_S = 0.2


class GoalInterface:
    """Takes goals from their topic and from the action server, and publishes the progress.

    `states` are those of a robot's own topics. A refusal goes to the publisher `answers`.
    """

    def __init__(
        self, node: TwinpilotNode, host: GateHost, states: StateSource | None, answers: Any
    ) -> None:
        self._node, self._host, self._states, self._answers = node, host, states, answers
        self._follower, self._overhear = TaskFollower(node.domain), overhearing(states)
        self._site_frame, self._shown = self._named_site_frame(), ("", "")
        self._words = node.create_publisher(String, "progress", LATCHED)
        self._codes = node.create_publisher(String, "outcome", LATCHED)
        self._distances = node.create_publisher(Float32, "distance_remaining", LATEST)
        node.listen_for_goals(self._on_goal)
        node.every(DISTANCE_PERIOD_S, self._show_distance)
        self._served = self._join_action_server() if serves_actions(node.domain) else None

    def from_gate(self, message: Message) -> None:
        self._overhear(message)
        self._follower.from_gate(message)

    def from_pilot(self, message: Message) -> None:
        self._follower.from_pilot(message)
        if self._follower.task.end:  # otherwise any end that it tells of is an earlier goal's
            self._overhear(message)
        self._show()  # or a step that is over within a tick would never be seen

    def note_mode(self, change: ModeChange) -> None:
        if self._served is not None:
            self._served.note_mode(change)

    def poll(self) -> None:
        if self._served is not None:
            self._served.poll(now_ns())
        self._show()

    def close(self, longest_s: float) -> None:
        self._show()
        if self._served is not None:
            self._node.deliver("goal_reports", longest_s=longest_s)

    def _join_action_server(self) -> ServedGoals:
        node = self._node
        assert node.domain.goals is not None
        ports = ServerPorts(
            lambda report: node.send("goal_reports", report),
            lambda pose: self._goal_in(_stamped(pose)),
            self._frame_of,
        )
        served = ServedGoals(node.domain.goals, self._host, self._follower, ports)
        node.offer("goal_reports")
        node.listen("goal_requests", lambda message: served.receive(message, now_ns()))
        return served

    def _on_goal(self, message: PoseStamped) -> None:
        try:
            refusal = self._host.head_for(self._goal_in(message), now_ns())
        except InputError as error:
            refusal = str(error)
        if refusal:
            self._answers.publish(String(data=f"Goal refused: {refusal}."))
            self._node.get_logger().warning(f"goal refused: {refusal}")

    def _goal_in(self, message: PoseStamped) -> Point:
        return goal_in(message, self._node.domain, self._states, self._host.readings)

    def _named_site_frame(self) -> str:
        robot = self._node.domain.robot
        if isinstance(robot, RangingRobot) and robot.body.site_frame:
            return plain(robot.body.site_frame)
        if self._states and (vehicle := vehicle_settings(self._node.scenario)).pose == "tf":
            return plain(vehicle.frames[0])
        return SITE_FRAME

    def _frame_of(self, readings: Readings) -> str:
        """Name the site's frame, as of a state with these readings."""
        if SITE in readings:
            return self._site_frame
        return self._states.frame if self._states else WORLD_FRAME

    def _show(self) -> None:
        """Publish any change. Orders that lift no stop come with a halt, so call it after both."""
        now = self._follower.text, str(self._follower.outcome)
        for topic, text, shown in zip((self._words, self._codes), now, self._shown, strict=True):
            if text != shown:
                topic.publish(String(data=text))
        self._shown = now

    def _show_distance(self) -> None:
        if self._distances.get_subscription_count():
            self._distances.publish(Float32(data=float(self._follower.left_m())))


def _stamped(pose: FramedPose) -> PoseStamped:
    message = PoseStamped()
    message.header.frame_id, at, turn = pose.frame, message.pose.position, message.pose.orientation
    (at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w) = pose.position, pose.orientation
    return message
