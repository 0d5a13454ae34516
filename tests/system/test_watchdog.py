"""The watchdog, beside bases that keep their last command for ever."""

from contextlib import closing, contextmanager

import pytest
from support import ROOT, wait_until
from support.rig import Rig
from system.test_cars import NODES
from system.test_navigation_nodes import goal_pose, running

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("car_messages")

PLAIN = {"policy": "straight", "planner.proposer": "none", "domain.scan.beams": 90}


@contextmanager
def under_way(name="turtlebot", goal=(20, 0), **settings):
    from support.peers.ros import OPEN_SPACE, Peer

    with closing(Rig(Peer(name, OPEN_SPACE | PLAIN | settings))) as rig:
        rig.engage()
        rig.head_for(*goal)
        rig.until(lambda: rig.peer.robot.last.speed_mps > 0.2)
        yield rig


def teleop(rig):
    """Gives a function that sends a speed straight to the base."""
    from geometry_msgs.msg import TwistStamped

    publisher = rig.peer.outsider().create_publisher(TwistStamped, "cmd_vel", 10)

    def send(speed):
        message = TwistStamped()
        message.twist.linear.x = speed
        publisher.publish(message)

    return send


def test_with_no_watchdog_a_turtlebot_drives_on():
    with under_way(**{"vehicle.watchdog": False}) as rig:
        rig.gate_dies(seconds=2)
        assert rig.peer.robot.last.speed_mps > 0.2


@pytest.mark.parametrize(
    ("name", "command"),
    [("turtlebot", "twist_stamped"), ("turtlebot", "twist"), ("f1tenth-gym", "ackermann")],
)
def test_one_stop_comes_within_the_timeout_that_the_gate_counts_on(name, command):
    with under_way(name, **{"vehicle.command": command}) as rig:
        robot, heard = rig.peer.robot, rig.peer.heard
        rig.run(1)
        assert all(heard[-15:])
        rig.gate_dies(seconds=rig.scenario.gate.command_timeout)
        assert heard[-2:] == [True, False]
        count = len(heard)
        rig.gate_dies(seconds=2)
        assert (len(heard), robot.last.speed_mps) == (count, pytest.approx(0, abs=0.01))


def test_a_car_is_stopped_on_its_arc():
    with under_way("f1tenth-gym", goal=(5, 8)) as rig:
        rig.gate_dies(seconds=1)
        last, stop = (each.drive for each in rig.peer.robot.commands[-2:])
        assert (stop.speed, stop.steering_angle) == (0, last.steering_angle)
        assert last.steering_angle > 0


@pytest.mark.parametrize("how", ["disengaged", "dead"])
def test_a_person_who_drives_after_the_gate_is_left_alone(how):
    with under_way() as rig:
        send = teleop(rig)
        if how == "disengaged":
            rig.press("disengage")
        rig.gate_dies(seconds=0.1)
        rig.peer.heard.clear()
        for pause_s in [0.1] * 8 + [1, 1]:  # a joystick, and then single keys
            send(0.1)
            rig.gate_dies(pause_s)
        assert rig.peer.heard == [True] * 10


def test_a_command_of_the_gates_that_comes_late_and_alone_is_stopped_too():
    with under_way() as rig:
        rig.gate_dies(seconds=1)
        rig.vehicle._publisher.publish(rig.peer.robot.commands[-2])
        rig.gate_dies(seconds=1)
        assert rig.peer.heard[-3:] == [False, True, False]


def test_leaving_it_stops_what_it_was_guarding():
    with under_way() as rig:
        rig.gate_dies(seconds=0.05)
        rig.peer.watchdog.close()
        rig.gate_dies(seconds=0.05)
        assert rig.peer.heard[-2:] == [True, False]


def test_the_gate_does_not_drive_without_it():
    with under_way() as rig:
        rig.peer.watchdog = None
        rig.until(lambda: rig.host.mode is Mode.BACKUP, seconds=1.2)
        assert "no watchdog is heard" in rig.events(ModeChange)[-1].detail
        rig.press("disengage")
        rig.step()
        assert "no watchdog is heard" in rig.press("engage")
        rig.run(1.5)
        assert rig.press("shadow") == ""


@pytest.mark.parametrize(
    ("name", "settings", "problem"),
    [
        ("turtlebot", {"vehicle.command_timeout": 0}, r"command_timeout: .*give it 0.125 s"),
        (ROOT / "examples/legged.yaml", {"vehicle.watchdog": True}, "it stops bases and cars"),
    ],
)
def test_a_watchdog_that_could_not_work_is_refused(name, settings, problem):
    from twinpilot.nodes.interface import check_robot

    scenario = load_scenario(name, settings)
    with pytest.raises(InputError, match=problem):
        check_robot(scenario, build_domain(scenario))


@pytest.mark.slow
@pytest.mark.required
@pytest.mark.parametrize("with_launcher", [False, True])
def test_its_node_stops_a_turtlebot_after_kill_9(with_launcher, tmp_path):
    import rclpy
    from support.peers.ros import OPEN_SPACE, STEP_S, Robot

    settings = {key: value for key, value in NODES.items() if "deadman" not in key}
    with running("turtlebot", tmp_path, settings | PLAIN) as outsider:
        base = Robot(outsider.node, "turtlebot", OPEN_SPACE | PLAIN)
        outsider.node.create_timer(STEP_S, base.step)
        outsider.until(lambda: outsider.call("engage").success, "engaging")
        outsider.until(lambda: len(base.commands) > 5, "the first ticks")
        outsider.send_goals(goal_pose(20, 0))
        outsider.until(lambda: base.last.speed_mps > 0.2, "it to set off")
        children = outsider.process.children()
        next(each for each in children if "twinpilot-gate-node" in each.cmdline()).kill()
        if with_launcher:
            outsider.process.kill()

        def at_rest():
            for _ in range(10):
                rclpy.spin_once(outsider.node, timeout_sec=0)
            return base.speeds[-1] == 0 and base.last.speed_mps < 0.01

        wait_until(at_rest, "the stop")
        assert base.commands[-1].header.stamp.sec == 0  # so it is the watchdog's
