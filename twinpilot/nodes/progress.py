"""The gate's node's side of goals and missions: their progress, and the action server's goals."""

from __future__ import annotations

from collections.abc import Callable

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from std_msgs.msg import Float32, String

from twinpilot.config.scenario import Scenario
from twinpilot.config.vehicles import vehicle_settings
from twinpilot.nodes.base import LATCHED, LATEST
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.messages import FramedPose
from twinpilot.runtime.progress import TaskFollower
from twinpilot.runtime.standard_readings import SITE
from twinpilot.runtime.types import Readings
from twinpilot.vehicles.robot import RangingRobot
from twinpilot.vehicles.topics.messages import SITE_FRAME, WORLD_FRAME, StateSource
from twinpilot.vehicles.topics.transforms import plain

DISTANCE_PERIOD_S = 0.2


class ProgressTopics:
    """Says how the goal or mission in force stands: in words, as a code, and in metres."""

    def __init__(self, node: Node, follower: TaskFollower) -> None:
        self._follower, self._shown = follower, ("", "")
        self._words = node.create_publisher(String, "progress", LATCHED)
        self._codes = node.create_publisher(String, "outcome", LATCHED)
        self._distances = node.create_publisher(Float32, "distance_remaining", LATEST)

    def show(self) -> None:
        """Publish any change. Orders that lift no stop come with a halt, so call it after both."""
        now = self._follower.text, str(self._follower.outcome)
        for topic, text, shown in zip((self._words, self._codes), now, self._shown, strict=True):
            if text != shown:
                topic.publish(String(data=text))
        self._shown = now

    def show_distance(self) -> None:
        if self._distances.get_subscription_count():
            self._distances.publish(Float32(data=float(self._follower.left_m())))


def pose_stamped(pose: FramedPose) -> PoseStamped:
    message = PoseStamped()
    message.header.frame_id, at, turn = pose.frame, message.pose.position, message.pose.orientation
    (at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w) = pose.position, pose.orientation
    return message


def site_frame_of(
    scenario: Scenario, domain: Domain, states: StateSource | None
) -> Callable[[Readings], str]:
    """Return a function that names the site's frame, as of a state with these readings."""
    named = domain.robot.body.site_frame if isinstance(domain.robot, RangingRobot) else None
    if not named and states is not None and (vehicle := vehicle_settings(scenario)).pose == "tf":
        named = vehicle.frames[0]

    def frame(readings: Readings) -> str:
        if SITE in readings:
            return plain(named or SITE_FRAME)
        return states.frame if states else WORLD_FRAME

    return frame
