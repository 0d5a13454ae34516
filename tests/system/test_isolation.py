"""A simulation is seen by ROS tools on their own settings, and kept from real vehicles."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support import TWINPILOT, environment, flags, wait_until

from twinpilot.nodes.isolation import RivalCheck, confine
from twinpilot.runtime.errors import InputError

OWN_NETWORK = ["unshare", "--map-root-user", "--net"]
SET_FLAGS, UP_WITH_MULTICAST = 0x8914, 0x1001
TALKER = """
import rclpy
from std_msgs.msg import Empty
rclpy.init()
node = rclpy.create_node("talker")
publisher = node.create_publisher(Empty, "talk", 1)
node.create_timer(0.05, lambda: publisher.publish(Empty()))
rclpy.spin(node)
"""


def confined(**variables):
    confine(variables)
    return variables


@pytest.mark.parametrize("distribution", ["humble", "jazzy"])
@pytest.mark.parametrize("middleware", ["", "rmw_cyclonedds_cpp", "rmw_zenoh_cpp"])
def test_no_setting_of_the_shell_names_a_peer_elsewhere(distribution, middleware):
    names = ["ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTRTPS_DEFAULT_PROFILES_FILE"]
    shell = dict.fromkeys([*names, "CYCLONEDDS_URI", "ZENOH_CONFIG_OVERRIDE"], "robot")
    shell |= {"ROS_DISTRO": distribution, "RMW_IMPLEMENTATION": middleware}
    shell |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    variables = confined(**shell)
    assert "robot" not in variables.values()
    if distribution == "jazzy":
        assert variables["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    elif middleware:
        assert variables["ROS_LOCALHOST_ONLY"] == "1"
    else:
        assert variables["FASTRTPS_DEFAULT_PROFILES_FILE"].endswith("localhost.xml")
    assert confined(**shell, TWINPILOT_NETWORK="1").items() >= shell.items()


@pytest.mark.parametrize("topic", ["odom", "cmd_vel", "drive", "engagement"])
def test_a_real_vehicle_in_the_simulators_namespace_is_found(ros, topic):
    import rclpy
    from std_msgs.msg import Empty

    context, namespace = rclpy.Context(), f"rivals_{os.getpid()}_{topic}"
    context.init()
    node = rclpy.create_node("vehicle", context=context, namespace=namespace)
    try:
        rivals = RivalCheck(node, [node.create_publisher(Empty, "odom", 1)])
        node.create_subscription(Empty, topic, print, 1)  # as a tool would
        node.create_publisher(Empty, f"other/{topic}", 1)
        rivals.check()
        node.create_publisher(Empty, topic, 1)
        with pytest.raises(InputError, match=f"publishes /{namespace}/{topic}; give"):
            wait_until(rivals.check, "discovery")
    finally:
        node.destroy_node()
        context.shutdown()


def in_a_network_of_its_own(check):
    """Only there may a peer keep ROS's default, which announces it to the whole subnet."""
    if subprocess.run([*OWN_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    variables = environment()
    del variables["ROS_AUTOMATIC_DISCOVERY_RANGE"]
    command = [*OWN_NETWORK, sys.executable, __file__, check.__name__]
    done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def default_peer():
    import rclpy

    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_WITH_MULTICAST))
    rclpy.init()
    try:
        yield rclpy.create_node("peer")
    finally:
        rclpy.shutdown()


def hears_confined_nodes():
    import rclpy
    from std_msgs.msg import Empty

    with default_peer() as node:
        for distribution in ("jazzy", "humble"):
            heard, variables = [], confined(**os.environ | {"ROS_DISTRO": distribution})
            node.create_subscription(Empty, f"{distribution}/talk", heard.append, 1)
            command = [sys.executable, "-c", TALKER, "--ros-args", "-r", f"__ns:=/{distribution}"]
            with subprocess.Popen(command, env=variables) as talker:
                try:
                    wait_until(lambda h=heard: rclpy.spin_once(node, timeout_sec=0) or h, "talk")
                finally:
                    talker.terminate()


def watches_a_simulation_beside_a_base():
    import rclpy
    from geometry_msgs.msg import TwistStamped
    from nav_msgs.msg import Odometry
    from rclpy.qos import qos_profile_sensor_data
    from rosgraph_msgs.msg import Clock

    settings = {"vehicle": "pybullet", "planner.proposer": "none", "sim.time_limit": 3}
    command = [TWINPILOT, "run", "turtlebot", "--ros", "--json", *flags(settings)]
    with default_peer() as node, subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        seen, strays, qos = [], [], qos_profile_sensor_data
        node.create_subscription(TwistStamped, f"/twinpilot_{run.pid}/command", seen.append, qos)
        for topic, kind in {"/cmd_vel": TwistStamped, "/clock": Clock}.items():
            node.create_subscription(kind, topic, strays.append, qos)
        odometry = node.create_publisher(Odometry, "/odom", 10)
        while run.poll() is None:
            rclpy.spin_once(node, timeout_sec=0.05)
            assert (odometry.get_subscription_count(), strays) == (0, [])
        assert json.loads(run.stdout.read())["ticks"] > 0
        assert seen
        beside = environment(ROS_NAMESPACE="/")
        refused = subprocess.run(command, capture_output=True, text=True, env=beside)
        assert (refused.returncode, "publishes /odom" in refused.stderr) == (2, True)


def test_a_peer_on_default_settings_hears_confined_nodes(ros):
    in_a_network_of_its_own(hears_confined_nodes)


@pytest.mark.slow
def test_a_peer_on_default_settings_sees_a_simulation_which_a_base_does_not(ros):
    in_a_network_of_its_own(watches_a_simulation_beside_a_base)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
