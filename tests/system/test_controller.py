"""The gate alone between two topics, and a short takeover, on real rclpy."""

import math
from contextlib import closing, contextmanager

import pytest
from support import at, events, wait_until
from support.outsider import PATIENT, Rover, running
from support.rig import Rig

from twinpilot.config.building import build_domain
from twinpilot.config.hosts import build_gate_host
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.nodes.table import Parameters, nodes_for, preflight
from twinpilot.records.reader import Record
from twinpilot.run.replay import Replay, verify
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate_host import GatePorts
from twinpilot.runtime.types import Command, GoalChange, Progress
from twinpilot.vehicles.topics.messages import COMMAND_FORMS

pytestmark = pytest.mark.usefixtures("car_messages")

ALONE = {"policy": "external", "domain.scan.beams": 90}


class GateRig(Rig):
    """The rig with no pilot, and with a controller whose messages are of the form `command`."""

    def __init__(self, peer, monkeypatch, command, qos):
        import rclpy

        from twinpilot.nodes import controller
        from twinpilot.nodes.messages import message_class

        self.peer, self.entries, self.now_ns = peer, [], at(1000)
        monkeypatch.setattr(controller, "now_ns", lambda: self.now_ns)
        monkeypatch.setattr("support.peers.ros.RosRobot", controller.ControlledRobot)
        scenario, domain = peer.scenario, build_domain(peer.scenario)
        self.vehicle = peer.vehicle(vehicle_context(scenario, domain))
        ports = GatePorts(lambda _: None, lambda _: None, self.entries.append)
        self.host = build_gate_host(scenario, domain, self.vehicle, ports, "")
        self.vehicle.open()
        self.vehicle.join(self.host)
        self._kind = message_class(COMMAND_FORMS[command].message_type, "")
        # Apart from the gate's, since within one context a topic has one type.
        self._context = rclpy.Context()
        self._context.init()
        namespace = peer.outsider().get_namespace()
        self._node = rclpy.create_node("stick", context=self._context, namespace=namespace)
        self._publisher = self._node.create_publisher(self._kind, "cmd_vel_smoothed", qos)
        wait_until(lambda: self.vehicle.survey() or self._publisher.get_subscription_count(), "DDS")

    def close(self):
        self._node.destroy_node()
        self._context.shutdown()
        super().close()

    def step(self):
        self.now_ns += at(0.025)
        self.vehicle.survey()
        if (state := self.peer.advance(self.now_ns)) is not None:
            self.host.receive(state, self.now_ns)
        self.host.poll(self.now_ns)

    def run(self, seconds):
        """Gives what the base got meanwhile."""
        before = len(self.peer.robot.commands)
        for _ in range(round(seconds / 0.025)):
            self.step()
        return self.peer.robot.commands[before:]

    def command(self, speed, turn, left=0.0, frame="base_footprint"):
        message = self._kind()
        if hasattr(message, "drive"):
            message.drive.speed, message.drive.steering_angle = speed, turn
        else:
            twist = getattr(message, "twist", message)
            twist.linear.x, twist.linear.y, twist.angular.z = speed, left, turn
        if hasattr(message, "header"):
            message.header.frame_id, message.header.stamp.sec = frame, 2000
        self._publisher.publish(message)
        return message


@pytest.fixture
def guarded(monkeypatch):
    from support.peers.ros import OPEN_SPACE, Peer

    @contextmanager
    def start(name, given, taken, qos=10, **settings):
        peer = Peer(name, OPEN_SPACE | ALONE | settings | {"vehicle.command": taken})
        with closing(GateRig(peer, monkeypatch, given, qos)) as rig:
            rig.until(lambda: rig.host.mode is Mode.ENGAGED)
            assert rig.run(0.1) == peer.robot.commands == []
            yield rig

    return start


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("turtlebot", "twist"),
        ("turtlebot", "twist_stamped"),
        ("f1tenth", "ackermann"),
        ("steering-controller", "twist_stamped"),
    ],
)
def test_each_safe_message_of_a_burst_goes_on_as_it_came_and_no_other(guarded, name, form):
    with guarded(name, form, form) as rig:
        burst = [rig.command(0.25 - number / 64, 1 / 64) for number in range(5)]
        assert rig.run(0.1) == burst


def test_a_turn_on_the_spot_goes_on_as_it_came(guarded):
    with guarded("turtlebot", "twist_stamped", "twist_stamped") as rig:
        turn = rig.command(0.0, 0.5)
        assert rig.run(0.1) == [turn]


def test_a_drone_gets_its_twist_in_the_frame_that_the_gate_checked(guarded):
    with guarded("uav", "twist_stamped", "twist_stamped", vehicle="ros") as rig:
        rig.peer.robot.setpoint_of = lambda _: (0.0, 0.0, 0.0, 0.0)
        rig.peer.robot.asks_for_motion = bool
        rig.command(0.0, 0.0)
        assert {each.header.frame_id for each in rig.run(0.1)} == {"base_link"}
        rig.command(0.0, 0.5, frame="map")
        assert {each.twist.angular.z for each in rig.run(0.1)} == {0.0}


@pytest.mark.parametrize(
    ("name", "given", "taken", "setpoint"),
    [
        ("turtlebot", "twist", "twist_stamped", (0.2, 0.03)),
        ("turtlebot", "twist_stamped", "twist", (0.2, 0.03)),
        ("f1tenth", "twist", "ackermann", pytest.approx((0.2, math.atan(0.03 * 0.33 / 0.2)), 0.02)),
    ],
)
def test_the_controllers_type_and_qos_are_found(guarded, name, given, taken, setpoint):
    from rclpy.qos import qos_profile_sensor_data

    with guarded(name, given, taken, qos_profile_sensor_data) as rig:
        rig.command(0.2, 0.03)
        assert [*map(rig.peer.robot.setpoint_of, rig.run(0.1))] == [setpoint]


def test_silence_stops_the_base_and_then_leaves_its_topic_to_others(guarded):
    with guarded("turtlebot", "twist", "twist") as rig:
        for _ in range(2):
            rig.command(0.2, 0.0)
            speeds = [each.linear.x for each in rig.run(1)]
            assert speeds[0] == 0.2 and speeds[-2:] == [0, 0]
            assert rig.run(3) == []
        silence = "the controller on cmd_vel_smoothed has been silent for 0.2 s"
        assert f"backup (fault: proposal_timeout {silence})" in map(str, rig.events(ModeChange))


def test_goals_that_nothing_reads_are_warned_of_once(guarded, capfd):
    from geometry_msgs.msg import PoseStamped

    with guarded("turtlebot", "twist", "twist") as rig:
        rviz = rig.peer.outsider()
        rviz.create_publisher(PoseStamped, "goal_pose", 1)
        rig.run(4)
    assert capfd.readouterr().err.count("the gate alone takes no goals") == 1


def test_what_the_gate_has_not_checked_does_not_go_out(guarded):
    with guarded("turtlebot", "twist", "twist") as rig:
        rig.command(0.2, 0.0, left=0.1)
        assert [(each.linear.x, each.linear.y) for each in rig.run(0.1)] == [(0.2, 0)]
        rig.command(0.2, 0.0, left=math.nan)
        assert [(each.linear.x, each.linear.y) for each in rig.run(0.1)] == [(0, 0)]
        last = rig.events(Command, "gate")[-1]
        assert last.detail.endswith("/cmd_vel_smoothed sent nan as linear.y")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"vehicle.controller": "/cmd_vel"}, "/cmd_vel is also vehicle.topics.cmd_vel"),
        ({"vehicle.takeover": "cmd_vel_smoothed"}, "is also vehicle.takeover"),
        ({"vehicle.controller": "cmd vel"}, "not a valid topic name"),
    ],
)
def test_a_controller_needs_a_topic_of_its_own(settings, words):
    run = Parameters("turtlebot").with_settings({"policy": "external"} | settings).run()
    with pytest.raises(InputError, match=f"vehicle.controller: .*{words}"):
        preflight(run)


def test_it_needs_neither_pilot_nor_planner():
    rows = nodes_for(load_scenario("turtlebot", {"policy": "external"}))
    assert [row.name for row in rows] == ["gate", "watchdog", "recorder"]


@pytest.mark.slow
@pytest.mark.required
def test_under_real_nodes_it_keeps_a_base_off_a_wall_and_replays(tmp_path):
    from geometry_msgs.msg import Twist, Vector3

    settings = PATIENT | {
        "vehicle": "ros",
        "policy": "external",
        "vehicle.topics.scan": "front/scan",
    }
    with running("rover", tmp_path, settings) as outsider:
        rover = Rover(outsider)
        rover.x, rover.scanning = 3.5, True
        stick = outsider.node.create_publisher(Twist, "cmd_vel_smoothed", 1)
        outsider.until(lambda: outsider.call("engage").success, "the gate")
        outsider.node.create_timer(0.02, lambda: stick.publish(Twist(linear=Vector3(x=0.3))))
        outsider.until(lambda: rover.speed() == 0.3, "the command")
        outsider.until(lambda: rover.x > 4.3 and rover.speed() == 0, "the stop")
        outsider.interrupt()
    assert rover.x < 4.65
    reasons = {each.reason for each in events(Record(tmp_path).entries(), "gate", Command)}
    assert reasons >= {"passed", "unsafe"}
    assert verify(Replay(Record(tmp_path)))["same"]


def test_a_mission_waits_out_a_short_takeover_and_carries_on():
    from support.peers.ros import OPEN_SPACE, Peer

    settings = {"policy": "straight", "planner.proposer": "none", "domain.scan.beams": 90}
    settings |= {"vehicle.takeover": "teleop", "vehicle.hand_back": 1, "pilot.stuck": 5}
    settings |= {"domain.places": {"door": [1.2, 0]}}
    with closing(Rig(Peer("turtlebot", OPEN_SPACE | settings))) as rig:
        rig.engage()
        rig.say("wait 1 s; go door")
        for seconds in (0.5, 1.5):  # during the wait, and on the way
            rig.run(seconds)
            rig.peer.take_over()
            rig.until(lambda: rig.host.mode is Mode.YIELDING)
            rig.run(0.05)
            before = len(rig.peer.heard), rig.events(Progress, "pilot")
            rig.run(5)
            rig.peer.hand_back()
            rig.run(0.9)
            assert (len(rig.peer.heard), rig.events(Progress, "pilot")) == before
            rig.until(lambda: rig.host.mode is Mode.ENGAGED, seconds=0.2)
        rig.until(lambda: rig.events(GoalChange, "pilot"))
        assert [each.fate for each in rig.events(GoalChange, "pilot")] == ["goal_reached"]
        assert Mode.BACKUP not in {each.mode for each in rig.events(ModeChange)}
