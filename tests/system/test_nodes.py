"""The nodes as separate processes on real rclpy, watched from outside by a node of our own."""

import json
import os
import signal
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
import pytest
from support import (
    TWINPILOT,
    environment,
    events,
    flags,
    is_alive,
    readings,
    run_json,
    twinpilot,
    wait_until,
)

from twinpilot.records.reader import Record
from twinpilot.runtime import codec
from twinpilot.runtime.journal import Result
from twinpilot.runtime.types import Command
from twinpilot.vehicles.frames import in_world
from twinpilot.vehicles.topics.messages import cloud_rows
from twinpilot.vehicles.topics.poses import read_odometry

pytestmark = pytest.mark.usefixtures("ros")

SENT = "_twinpilot/simulated/from_gate"
ENDLESS_EMPTY_ROAD = {
    "policy": "random",
    "domain.period": 0.2,
    "sim.config.vehicles_count": 0,
    "sim.config.duration": 300,
    "planner.proposer": "uniform",
    "planner.timeout": 2,
}


class Watcher:
    def __init__(self, process, namespace):
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
        from nav_msgs.msg import Odometry
        from rclpy.qos import qos_profile_sensor_data
        from rosgraph_msgs.msg import Clock
        from sensor_msgs.msg import JointState, PointCloud2
        from std_msgs.msg import UInt8MultiArray

        self.process, self.seen = process, defaultdict(list)
        self.node = rclpy.create_node("watcher", namespace=namespace)
        self._spin = partial(rclpy.spin_once, self.node, timeout_sec=0)
        topics = {"odom": Odometry, "tracks": PointCloud2, "command": JointState, "clock": Clock}
        topics |= {"/diagnostics": DiagnosticArray, SENT: UInt8MultiArray}
        for topic, kind in topics.items():
            self.node.create_subscription(
                kind, topic, self.seen[topic].append, qos_profile_sensor_data
            )

    def until(self, condition, what):
        def spun():
            for _ in range(20):
                self._spin()
            assert self.process.poll() is None, self.process.stderr.read()
            return condition()

        return wait_until(spun, what)

    def until_reason(self, reason):
        sent = self.seen[SENT]
        sent.clear()

        def reasons():
            messages = [each for packet in sent for each in codec.decode(memoryview(packet.data))]
            return [each.reason for each in messages if isinstance(each, Command)]

        self.until(lambda: reason in reasons(), reason)

    def child(self, label):
        children = self.process.children(recursive=True)
        return next((c for c in children if is_alive(c) and label in c.cmdline()), None)

    def speed(self):
        return self.seen["odom"][-1].twist.twist.linear.x

    def health(self):
        return {s.name: s for array in self.seen["/diagnostics"] for s in array.status}

    def interrupt(self, number=signal.SIGINT):
        """As a terminal does it: to the whole foreground group."""
        family = self.process.children(recursive=True)
        os.killpg(self.process.pid, number)
        out, err = self.process.communicate(timeout=120)
        wait_until(lambda: not any(map(is_alive, family)), "every process to end")
        assert "Traceback" not in err
        return out


@contextmanager
def running(*arguments, **settings):
    import rclpy

    namespace = f"test_{os.getpid()}"
    command = [TWINPILOT, "run", "highway", "--ros", "--json", *map(str, arguments)]
    process = psutil.Popen(
        command + flags(ENDLESS_EMPTY_ROAD | settings),
        env=environment(ROS_NAMESPACE=namespace),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    try:
        watcher = Watcher(process, namespace)
        watcher.until_reason("passed")
        yield watcher
    finally:
        rclpy.shutdown()
        if process.poll() is None:
            process.terminate()
            process.communicate()


def test_the_whole_loop_runs_as_nodes(here, gguf_file, tmp_path):
    settings = {"sim.config.duration": 6, "pilot.triggers.uncertainty": 0}
    summary = run_json(
        "run", "highway", "--ros", "--episodes", 2, "--record", tmp_path, *flags(settings)
    )
    assert (summary["episodes"], summary["ticks"], summary["proposer"]) == (2, 12, "lm")
    assert summary["plans_committed"] > 0
    assert here("report", tmp_path).returncode == 0


@pytest.mark.slow
@pytest.mark.required
def test_the_public_interface_and_ctrl_c(tmp_path):
    with running("--record", tmp_path) as watcher:
        names = {f"/test_{os.getpid()}/{name}" for name in ("vehicle", "pilot", "planner", "gate")}
        watcher.until(lambda: names <= watcher.health().keys(), "diagnostics")
        watcher.until(lambda: all(watcher.seen.values()), "every topic")
        commands, odom = watcher.seen["command"], watcher.seen["odom"][-1]
        assert commands[-1].name == ["lane", "speed"]
        watcher.until(lambda: commands[-1].position[1] in (20, 25, 30), "one of the speeds")
        assert (odom.header.frame_id, odom.child_frame_id) == ("odom", "base_link")
        assert odom.header.stamp.sec < 1000  # simulated time
        find = partial(watcher.node.get_publishers_info_by_topic, f"/test_{os.getpid()}/command")
        watcher.until(lambda: [each.node_name for each in find()] == ["gate"], "the gate alone")
        for name in ("pilot", "gate"):
            node = watcher.child(f"twinpilot-{name}-node")
            assert not any("torch" in mapped.path for mapped in node.memory_maps())
            assert node.memory_info().rss < 300e6
        assert json.loads(watcher.interrupt())["ticks"] > 0
    assert watcher.process.returncode == 130
    assert events(Record(tmp_path).entries(), "gate", Command)[-1].reason == "shutdown"


@pytest.mark.slow
@pytest.mark.required
def test_each_node_can_fail_in_turn(tmp_path):
    with running("--record", tmp_path) as watcher:
        for label, fault in [
            ("twinpilot-planner", signal.SIGKILL),
            ("twinpilot-planner-node", signal.SIGSTOP),
        ]:
            victim = watcher.until(partial(watcher.child, label), label)
            victim.send_signal(fault)
            watcher.until(
                lambda v=victim, name=label: watcher.child(name) not in (None, v), "another"
            )
            watcher.until_reason("passed")

        vehicle = watcher.child("twinpilot-vehicle-node")
        vehicle.suspend()
        watcher.until_reason("state_timeout")
        vehicle.resume()
        watcher.until_reason("passed")

        watcher.child("twinpilot-pilot-node").kill()
        watcher.until_reason("proposal_timeout")
        watcher.until(lambda: abs(watcher.speed() - 20) < 0.5, "the backup's speed")

        watcher.child("twinpilot-gate-node").kill()
        watcher.until(lambda: watcher.speed() < 15, "the car to brake by itself")
        watcher.interrupt()
    assert not events(Record(tmp_path).entries(), "vehicle", Result)[-1].commanded


@pytest.mark.slow
@pytest.mark.required
def test_killing_the_command_outright_leaves_no_node():
    with running() as watcher:
        watcher.interrupt(signal.SIGKILL)
    assert watcher.process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    "key", ["policy", pytest.param("planner.proposer", marks=pytest.mark.slow), "sim.env"]
)
def test_bad_input_gets_one_message_from_the_nodes_too(key):
    done = twinpilot("run", "highway", "--ros", "--set", f"{key}=wrong")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_states_and_commands_survive_their_messages():
    from rclpy.serialization import deserialize_message, serialize_message

    from twinpilot.domains.highway.ros import messages
    from twinpilot.nodes.messages import Arrays

    def sent(message):
        return deserialize_message(serialize_message(message), type(message))

    traffic, commands = messages(None)
    for others in [(), [(30, 0.5, 21, -2.0), (-8, 2, 24)]]:
        seen = readings(*others)
        (cars := seen["cars"])[0, 3] = 1.5
        odom, tracks = map(sent, traffic.encode(seen, 5).values())
        own = read_odometry(odom)
        over_road = in_world(own["velocity"], own["pose"][3])
        assert [*own["pose"][:2], *over_road[:2]] == pytest.approx(cars[0])
        assert cloud_rows(tracks, ("x", "y", "vx", "vy")) == pytest.approx(cars[1:])
        more = {"a:b": np.array(2.0), "image": np.array([[1, 2], [3, 4]], np.uint8).T}
        state = sent(Arrays().encode(seen | more, 5)["state"])
        assert list(state.name) == [f"cars:{len(cars)}x4", "a:b:", "image:2x2"]
        assert list(state.position) == [*cars.flat, 2, 1, 3, 2, 4]
    assert commands.decode(sent(commands.encode((np.float32(2), 25), 5))) == (2, 25)
