"""The nodes' own executor and quick readers, on real rclpy within one process."""

import math
import os
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from support import wait_until

from twinpilot.runtime import wire
from twinpilot.runtime.types import Phase, Proposal, Source

pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture
def node():
    import rclpy

    context = rclpy.Context()
    context.init()
    node = rclpy.create_node("spun", context=context, namespace=f"spinner_{os.getpid()}")
    yield node
    node.destroy_node()
    context.shutdown()


@pytest.fixture(params=[None, "WaitSet", "Timer"], ids=["as it is", "other set", "other timer"])
def spin_until(node, request, monkeypatch):
    """Also on an rclpy in which one of the private classes is not what it was."""
    from twinpilot.nodes import spinner as module

    if request.param:
        changed = SimpleNamespace(**vars(module._bindings()) | {request.param: object})
        monkeypatch.setattr(module, "_bindings", lambda: changed)
    with closing(module.Spinner(node)) as spinner:
        assert spinner._quick == (request.param is None)
        yield lambda done: wait_until(lambda: spinner.spin_once(0.01) or done(), "callbacks")


def publisher_for(node, kind, topic):
    publisher = node.create_publisher(kind, topic, 10)
    wait_until(publisher.get_subscription_count, "discovery")
    return publisher


def test_a_flood_of_messages_starves_neither_timer_nor_service(node, spin_until):
    from std_msgs.msg import Empty
    from std_srvs.srv import Trigger

    served = set()
    node.create_subscription(Empty, "flood", lambda message: flood.publish(message), 10)
    node.create_timer(0.001, lambda: served.add("timer"))
    node.create_service(Trigger, "stop", lambda _, response: served.add("stop") or response)
    flood, client = publisher_for(node, Empty, "flood"), node.create_client(Trigger, "stop")
    wait_until(client.service_is_ready, "the service")
    flood.publish(Empty())
    client.call_async(Trigger.Request())
    spin_until(lambda: len(served) == 2)
    assert served == {"timer", "stop"}


def test_subscriptions_may_come_and_go(node, spin_until):
    from std_msgs.msg import String

    heard = []

    def once(message):
        heard.append(message.data)
        node.destroy_subscription(first)
        node.create_subscription(String, "second", lambda message: heard.append(message.data), 1)

    first = node.create_subscription(String, "first", once, 1)
    for count, topic in enumerate(("first", "second"), 1):
        publisher_for(node, String, topic).publish(String(data=topic))
        spin_until(lambda count=count: len(heard) == count)
    assert heard == ["first", "second"]


def test_a_clash_of_qos_is_still_told(node, spin_until):
    from rclpy.event_handler import SubscriptionEventCallbacks
    from rclpy.qos import qos_profile_sensor_data
    from std_msgs.msg import Empty

    clashes = []
    events = SubscriptionEventCallbacks(incompatible_qos=clashes.append)
    node.create_subscription(Empty, "clash", print, 1, event_callbacks=events)
    node.create_publisher(Empty, "clash", qos_profile_sensor_data)
    spin_until(lambda: clashes)
    assert clashes[0].total_count == 1


def test_a_scan_is_read_from_its_bytes_and_a_broken_one_is_ignored(node, spin_until):
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import LaserScan

    from twinpilot.nodes.messages import header
    from twinpilot.nodes.sensors import sensor_qos, subscribe
    from twinpilot.vehicles.topics.fields import stamp_ns_of

    scans = []
    subscribe(node, "sensor_msgs/LaserScan", "scan", sensor_qos("scan"), scans.append)
    scan = LaserScan(header=header(5_000_000_007, "laser"), ranges=[1.5, float("inf"), 2.0])
    publisher = publisher_for(node, LaserScan, "scan")
    publisher.publish(serialize_message(scan)[:-12])
    publisher.publish(b"\0\0" + serialize_message(scan)[2:])  # it claims to be big-endian
    publisher.publish(scan)
    spin_until(lambda: scans)
    assert (stamp_ns_of(scans[0]), list(scans[0].ranges)) == (5_000_000_007, list(scan.ranges))


@pytest.mark.parametrize("letters", range(9))
def test_odometry_and_scans_read_as_rclpy_reads_them_wherever_their_frames_end(letters):
    from rclpy.serialization import serialize_message

    from twinpilot.domains.navigation.robot.poses import read_odometry
    from twinpilot.domains.navigation.robot.ranges import read_laser_scan
    from twinpilot.domains.navigation.ros.messages import laser_scan_of, odometry_of
    from twinpilot.nodes.cdr import READERS

    sizes = {"pose": 4, "tilt": 2, "velocity": 4, "scan": 9, "scan_geometry": 4}
    rng = np.random.default_rng(letters)
    readings = {name: rng.integers(1, 64, size) / 64 for name, size in sizes.items()}
    odometry, scan = odometry_of(readings, 7), laser_scan_of(readings, 7)
    odometry.child_frame_id, scan.intensities = "c" * (2 * letters), [3.0] * letters
    for name, message, read in [
        ("nav_msgs/Odometry", odometry, read_odometry),
        ("sensor_msgs/LaserScan", scan, read_laser_scan),
    ]:
        message.header.frame_id = "f" * letters
        quick = READERS[name](serialize_message(message))
        assert (quick.header.frame_id, quick.header.stamp.nanosec) == ("f" * letters, 7)
        np.testing.assert_equal(read(quick), read(message))


@pytest.mark.parametrize("change", [("7", str(2**63)), ("policy", "luck"), ("}}", '}, "x": 1}')])
def test_a_proposal_is_checked_like_any_event(change):
    proposal = Proposal(0, 7, (math.inf, 0.1), Source.POLICY, Phase.NORMAL, 0.5)
    assert wire.decode(wire.encode(proposal)) == proposal
    with pytest.raises(wire.WireError):
        wire.decode(wire.encode(proposal).replace(*change))
