"""`twinpilot init` on each simulated body's real messages, and what it wrote driving that body."""

import os
import re
from contextlib import closing

import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from support import in_the_background, wait_until
from support.rig import Rig

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.marks import marked_keys
from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.vehicles.settings import RosSettings
from twinpilot.vehicles.topics.bag import known_types

pytestmark = pytest.mark.usefixtures("car_messages")

COMMANDS = {"rover": "twist", "racecar": "ackermann", "uav": "twist_stamped"}
# A person's drive, as seconds and setpoints.
BY_HAND = {
    "rover": [(1, (0, 1.2)), (1, (0, -1.2)), (1.2, (0.8, 0)), (1, (0, 0))],
    "racecar": [(1.5, (0.8, 0.3)), (1, (0, 0)), (1.5, (-0.5, 0.3))],
    "uav": [(2, (0, 0, 0.6, 0)), (1.5, (0.8, 0, 0, 0.5)), (1, (0, 0, 0, 0))],
}


@pytest.fixture
def peer_of(monkeypatch):
    from support.peers.ros_drivers import DescribedPeer, RobotWithDrivers

    monkeypatch.setattr("support.peers.ros.Robot", RobotWithDrivers)

    def peer(body, seed=0):
        settings = {"vehicle": {"name": "ros", "command": COMMANDS[body]}, "sim.time_limit": 300}
        return DescribedPeer(body, settings, seed=seed, scan_steps=2)

    return peer


def bag_of(robot, drive, path):
    from rclpy.serialization import serialize_message

    for seconds, setpoint in drive:
        for _ in range(round(seconds * 40)):
            robot.drive_by_hand(setpoint)
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register({k: v for k, v in known_types().fielddefs.items() if "ackermann" in k})
    with Writer(path, version=8) as writer:
        connections = {}
        for topic, message, at_ns in robot.sent:
            if topic not in connections:
                kind = f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], at_ns, serialize_message(message))
    return path


def measure(file, body):
    """Put the body's real values on the marked lines, and touch no other line."""
    real = load_scenario(body)
    domain = build_domain(real).settings
    values = dict(domain) | {"actuation_delay": real.gate.actuation_delay, "command_timeout": 0.5}

    def measured(line):
        block = dict(domain.scan) if len(line[1]) == 4 else values
        return f"{line[1]}{line[2]}: {block[line[2]]}"

    file.write_text(re.sub(r"(?m)^( +)(\w+): .*# MEASURE.*", measured, file.read_text()))


def cases():
    yield "rover", True
    for case in [("racecar", True), ("uav", True), *((body, False) for body in COMMANDS)]:
        yield pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(("body", "is_measured"), list(cases()))
def test_what_is_written_from_a_bag_crosses_a_forest(body, is_measured, peer_of, here, tmp_path):
    file, peer = tmp_path / "robot.yaml", peer_of(body)
    done = here("init", file, "--bag", bag_of(peer.robot, BY_HAND[body], tmp_path / "bag"))
    peer.close()
    assert done.returncode == 0, done.stderr
    text = file.read_text()
    assert f"extends: {body}" in text
    assert not {"domain.body", "domain.scan.mount"} & set(marked_keys(load_scenario(file)))
    if is_measured:
        measure(file, body)
        assert marked_keys(load_scenario(file)) == []

    peer = peer_of(body, seed=1_000_000)
    peer.drive_by(load_scenario(file, {"mission.model": None}))
    with closing(Rig(peer)) as rig:
        robot = peer.robot
        rig.engage()
        rig.run(0.1)
        rig.head_for(*robot.simulator.goal)
        rig.until(lambda: robot.last.done, seconds=300)
    print(text, robot.last.figures)
    assert (robot.last.reason, robot.crashed) == ("goal_reached", False)
    assert [change.mode for change in rig.events(ModeChange)] == [Mode.ENGAGING, Mode.ENGAGED]


def test_a_running_robot_is_described_and_sent_nothing(here, tmp_path):
    import rclpy
    from geometry_msgs.msg import Twist
    from support.peers.ros import OPEN_SPACE
    from support.peers.ros_drivers import RobotWithDrivers

    context, namespace, file = rclpy.Context(), f"/init_{os.getpid()}", tmp_path / "robot.yaml"
    context.init()
    node = rclpy.create_node("base", context=context, namespace=namespace)
    settings = {"vehicle": {"name": "ros", "topics": {"cmd_vel": "base/cmd_vel"}}}
    robot = RobotWithDrivers(node, "rover", OPEN_SPACE | settings | {"sim.time_limit": 1e6})
    node.create_publisher(Twist, "cmd_vel_smoothed", 1)  # Nav2's, which is idle
    robot.step()
    try:
        with in_the_background(robot.step, 0.02):
            arguments = "init", file, "--seconds", 1.5, "--force"
            wait_until(lambda: here(*arguments, ROS_NAMESPACE=namespace).returncode == 0, "it")
        assert node.count_publishers(f"{namespace}/base/cmd_vel") == 0
    finally:
        robot.simulator.close()
        node.destroy_node()
        context.shutdown()
    print(file.read_text())
    scenario = load_scenario(file)
    vehicle = RosSettings(**scenario.settings.vehicle.own)
    assert (vehicle.command, vehicle.controller) == (
        "twist_stamped",
        f"{namespace}/cmd_vel_smoothed",
    )
    assert vehicle.topics["cmd_vel"] == f"{namespace}/base/cmd_vel"
    assert vehicle.topics["/tf_static"] == f"{namespace}/tf_static"
    assert "domain.scan.mount" not in scenario.origins
    assert "domain.body" in marked_keys(scenario)
