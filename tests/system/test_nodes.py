"""The nodes as separate processes on real rclpy, watched from outside by a node of our own."""

import json
import os
import signal
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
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
from twinpilot.runtime import wire
from twinpilot.runtime.journal import Entry, Notice, Result
from twinpilot.runtime.packing import pack, pack_all, unpack, unpack_all
from twinpilot.runtime.types import Briefing, Command, Halt, Instruction, Orders, State

pytestmark = pytest.mark.usefixtures("ros")

SENT = "_twinpilot/simulated/sent"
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
        from std_msgs.msg import String

        self.process, self.seen = process, defaultdict(list)
        self.node = rclpy.create_node("watcher", namespace=namespace)
        self._spin = partial(rclpy.spin_once, self.node, timeout_sec=0)
        topics = {"odom": Odometry, "tracks": PointCloud2, "command": JointState, "clock": Clock}
        topics |= {"/diagnostics": DiagnosticArray, SENT: String}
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
        self.until(lambda: any(f'"reason": "{reason}"' in each.data for each in sent), reason)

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


@contextmanager
def operator_topics():
    """Gives the topics, what they put out, and a way to speak on `instruction` and wait."""
    from rclpy.parameter import Parameter
    from std_msgs.msg import String

    from twinpilot.nodes.base import TwinpilotNode
    from twinpilot.nodes.main import ros_context, spin
    from twinpilot.nodes.operator import OperatorTopics

    class Gate(TwinpilotNode):
        name = "gate"

    def read(instruction):
        out["asked"].append(instruction.text)
        stops = ((5.0, 5.0),) if "pad" in instruction.text else ()
        node.send("briefing", wire.encode(replace(Briefing.of(instruction), stops=stops)))

    def say(*texts, until):
        for text in texts:
            words.publish(String(data=text))
        spin(node, until=until)

    with ros_context(["--ros-args", "-r", f"__ns:=/early_{os.getpid()}"]):
        node, out = (
            Gate(parameter_overrides=[Parameter("scenario", value="rover")]),
            defaultdict(list),
        )
        node.offer("journal", "briefing")
        operator = OperatorTopics(node, out["orders"].append)
        node.listen_for("instruction", Instruction, read)
        node.create_subscription(String, "mission", lambda told: out["told"].append(told.data), 10)
        words = node.create_publisher(String, "instruction", 10)
        yield operator, out, say, node.domain.sensors.example()
        node.destroy_node()


def test_words_that_come_before_a_simulation_begins_are_read_in_turn():
    texts = ["avoid the crane", "go to pad A and stop there"]
    with operator_topics() as (operator, out, say, example):
        say(*texts, until=lambda: out["orders"])
        operator.begin(0)
        operator.readings = example
        say(until=lambda: sum(isinstance(each, Orders) for each in out["orders"]) == 2)
    assert out["asked"] == texts
    *before, last = out["orders"]
    assert (type(before[0]), before[-1], last.stops) == (Halt, Halt(0), ((5.0, 5.0),))


def test_an_emergency_stop_on_the_topic_drops_early_words_and_latches():
    with operator_topics() as (operator, out, say, example):
        say("go to pad B", "e-stop", until=lambda: len(out["told"]) == 2)
        operator.begin(0)
        operator.readings = example
        say("resume", until=lambda: len(out["told"]) == 4)
        assert out["told"][0] == "Dropped for the stop that followed: go to pad B"
        assert "the emergency stop is latched" in out["told"][-1]
        assert (out["asked"], out["orders"][-1]) == ([], Halt(0))
        say("clear", "resume", until=lambda: isinstance(out["orders"][-1], Orders))


def test_a_packed_state_comes_back_exactly():
    odd = {"scan": np.array([np.nan, -np.inf, 0.1]), "one": np.array(2.0), "no": np.empty((0, 4))}
    entry = Entry("gate", 3, 4, State(0, 5, odd | {"turned": np.eye(2, 3).T}))
    assert wire.encode_entry(unpack(pack(entry))) == wire.encode_entry(entry)
    with pytest.raises(wire.WireError):
        unpack(pack(entry)[:-9])


def test_entries_and_text_come_through_whatever_they_hold():
    from rclpy.serialization import deserialize_message, serialize_message
    from std_msgs.msg import String

    from twinpilot.nodes.cdr import serialized_string, string_in

    text = "a page\fa line\nand Zürich"
    entries = [Entry("planner", number, 4, Notice("warning", text)) for number in (1, 2)]
    assert list(unpack_all(pack_all(entries))) == entries
    for each in (text, ""):
        assert deserialize_message(serialized_string(each), String).data == each
        assert string_in(serialize_message(String(data=each))) == each


def test_states_and_commands_survive_their_messages():
    from rclpy.serialization import deserialize_message, serialize_message

    from twinpilot.nodes.interface import COMMAND_MESSAGES
    from twinpilot.nodes.messages import Arrays, Traffic

    def sent(message):
        return deserialize_message(serialize_message(message), type(message))

    for others in [(), [(30, 0.5, 21, -2.0), (-8, 2, 24)]]:
        seen = readings(*others)
        seen["cars"][0, 3] = 1.5
        messages = {topic: sent(each) for topic, each in Traffic().encode(seen, 5).items()}
        assert Traffic().decode(messages)["cars"] == pytest.approx(seen["cars"])
        both = seen | {"a:b": np.array(2.0)}
        back = Arrays().decode({"state": sent(Arrays().encode(both, 5)["state"])})
        assert {k: v.tolist() for k, v in back.items()} == {k: v.tolist() for k, v in both.items()}
    commands = COMMAND_MESSAGES["lane_speed"](None)
    assert commands.decode(sent(commands.encode((np.float32(2), 25), 5))) == (2, 25)
