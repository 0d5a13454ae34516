"""A robot with all its drivers: TF, rangers and battery too, and any of the three bodies."""

from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from support.peers.ros import Peer, Robot
from twinpilot.domains.navigation.ros.messages import OdometryScan
from twinpilot.nodes.watchdog import Watchdog
from twinpilot.vehicles.settings import RosSettings

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class RobotWithDrivers(Robot):
    """`sent` has each message with its topic and time, as a recorder would get them."""

    def __init__(self, node, name, settings, **options):
        super().__init__(node, name, settings, **options)
        self._drivers, self.sent = OdometryScan(self._body), []
        self._publishers["tf_static"] = node.create_publisher(TFMessage, "tf_static", LATCHED)

    def drive_by_hand(self, setpoint):
        """One step under a person's command."""
        message, values = self._kind(), [float(each) for each in setpoint]
        if hasattr(message, "drive"):
            message.drive.speed, message.drive.steering_angle = values
        else:
            twist = getattr(message, "twist", message)
            twist.linear.x, *aside, twist.angular.z = values
            twist.linear.y, twist.linear.z = aside or (0.0, 0.0)
        self._note(self._form.topic, message)
        self._on_command(message)
        self.step()

    def setpoint_of(self, message):
        if self._body.body != "uav":
            return super().setpoint_of(message)
        twist = getattr(message, "twist", message)
        return twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.z

    def asks_for_motion(self, message):
        return self._form.moves(message)

    def _publish_pose(self, readings, stamp_ns):
        if self._steps == 1:
            self._publish("tf_static", TFMessage(transforms=self._drivers.mounts(stamp_ns)))
        self._publish("tf", TFMessage(transforms=self._drivers.transforms(readings, stamp_ns)))
        for topic, message in self._drivers.encode(readings, stamp_ns).items():
            if topic != "scan":
                self._publish(topic, message)

    def _publish(self, topic, message):
        self._note(topic, message)
        super()._publish(topic, message)

    def _note(self, topic, message):
        self.sent.append((self._node.resolve_topic_name(self._named(topic)), message, self.clock()))


class DescribedPeer(Peer):
    """The robot knows only its own scenario, and twinpilot only the one that describes it."""

    def drive_by(self, scenario):
        self.scenario, vehicle = scenario, RosSettings(**scenario.settings.vehicle.own)
        self.watchdog = Watchdog(self._nodes[2], vehicle) if vehicle.watchdog else None
