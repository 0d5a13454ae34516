"""A robot's TF in a namespace, which the gate's node and the pilot's each read for themselves."""

import pytest
from support import at
from support.outsider import PATIENT, Rover, running
from system.test_navigation_nodes import goal_pose

pytestmark = pytest.mark.usefixtures("car_messages")


class Localiser:
    """It is silent until it has the odometry's origin at some `x_m` on the map."""

    def __init__(self, outsider, rover):
        from tf2_msgs.msg import TFMessage

        self._rover, self.x_m = rover, None
        self._topic = outsider.node.create_publisher(TFMessage, "tf", 10)
        outsider.node.create_timer(0.1, self._tick)

    def _tick(self):
        from geometry_msgs.msg import TransformStamped
        from tf2_msgs.msg import TFMessage

        from twinpilot.nodes.messages import header

        if self.x_m is not None:
            link = TransformStamped(header=header(at(self._rover.stamp_s + 0.1), "map"))
            link.child_frame_id, link.transform.translation.x = "wheels", self.x_m
            self._topic.publish(TFMessage(transforms=[link]))


@pytest.mark.slow
def test_a_localiser_starts_during_one_goal_corrects_the_next_and_dies_during_a_third(tmp_path):
    settings = {"vehicle.name": "ros", "vehicle.topics": {"scan": "front/scan", "tf": "tf"}}
    settings |= PATIENT | {
        "policy": "straight",
        "planner.proposer": "none",
        "mission.model": "null",
    }
    settings |= {"domain.places": {}, "domain.max_speed": 0.5, "vehicle.handover": 60}
    with running("rover", tmp_path, settings) as rviz:
        rover = Rover(rviz)
        rover.scanning, localiser = True, Localiser(rviz, rover)

        def drive(goal, origin_x_m):
            rviz.send_goals(goal)
            rviz.until(lambda: rover.speed() > 0, "it to set off")
            localiser.x_m = origin_x_m
            rviz.until(lambda: rover.speed() == 0, "it to stop")
            return rover.x

        rviz.until(lambda: rviz.call("engage").success, "engaging")
        assert drive(goal_pose(1, 0, frame="wheels"), 50.0) == pytest.approx(0.85, abs=0.25)
        assert drive(goal_pose(52, 0, frame="map"), 49.5) == pytest.approx(2.35, abs=0.25)
        assert drive(goal_pose(54, 0, frame="map"), None) < 4
        assert "TF's link map -> wheels is stale" in rviz.interrupt()


class TfOdometry:
    """Stands in for a base's publisher of odometry, and gives only TF's link while it `works`."""

    def __init__(self, outsider):
        from tf2_msgs.msg import TFMessage

        self._topic, self.works = outsider.node.create_publisher(TFMessage, "tf", 10), True

    def publish(self, odometry):
        from geometry_msgs.msg import TransformStamped

        if self.works:
            link = TransformStamped(header=odometry.header, child_frame_id="base_link")
            self._topic.publish(self._topic.msg_type(transforms=[link]))


@pytest.mark.slow
def test_a_state_timeout_names_the_link_that_gave_the_poses(tmp_path):
    from std_msgs.msg import String

    settings = {"vehicle.name": "ros", "vehicle.topics": {"scan": "front/scan", "tf": "tf"}}
    settings |= PATIENT | {"policy": "external", "vehicle.pose": "tf", "domain.places": {}}
    with running("rover", tmp_path, settings) as outsider:
        rover = Rover(outsider)
        rover.scanning, rover._odom = True, (odometry := TfOdometry(outsider))
        outsider.watch("engagement", String)
        outsider.until(lambda: outsider.call("engage").success, "engaging")
        stamp_s = rover.stamp_s
        outsider.until(lambda: rover.stamp_s > stamp_s + 0.5, "a few states")
        odometry.works = False
        told = "backup (fault: state_timeout TF's link wheels -> base_link gives no new pose)"
        outsider.until(lambda: String(data=told) in outsider.seen["engagement"], "the backup")
