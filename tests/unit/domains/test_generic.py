"""The generic domain, in Gymnasium and on a robot's own topics."""

import json
import math
import os
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from support import ROOT, TWINPILOT, events, flags, run_json, twinpilot, wait_until, write_linear

from twinpilot import Agent, InputError
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.vehicles import vehicle_context
from twinpilot.records.reader import Record
from twinpilot.runtime.state_validator import fault_in
from twinpilot.runtime.types import Command, Proposal, State, Swap

PENDULUM, LEGGED = ROOT / "examples/pendulum.yaml", ROOT / "examples/legged.yaml"
STANDING = np.array([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2)


def test_the_gate_holds_a_command_to_its_rate_and_bounds(tmp_path):
    policy = write_linear(tmp_path / "p.onnx", np.zeros((3, 1)), bias=50)
    with Agent(PENDULUM, {"policy": policy, "domain.command.max_rate": 15}) as agent:
        decisions = [agent.step([1, 0, 0]) for _ in range(4)]
        backup = agent.step([1, math.nan, 0])
    assert [decision.action[0] for decision in decisions] == [0.75, 1.5, 2, 2]
    assert {decision.source for decision in decisions} == {"gate"}
    assert (backup.action[0], backup.reason) == (0, "invalid_state")


@pytest.mark.filterwarnings("ignore:overflow")
def test_only_the_gates_own_backup_is_exempt_from_the_rate(tmp_path):
    policy = write_linear(tmp_path / "p.onnx", [[1], [0], [0]])
    with Agent(PENDULUM, {"policy": policy, "domain.command.max_rate": 10}) as agent:
        sent = [agent.step([wanted, 0, 0]).action[0] for wanted in (2, 2, 2, 0, 1e300)]
    assert sent == [0.5, 1, 1.5, 1, 0]


def test_a_nan_does_not_live_on_in_a_recurrent_policy(tmp_path):
    policy = write_linear(tmp_path / "p.onnx", [[1], [0], [0]], remembering=True)
    with Agent(PENDULUM, {"policy": policy, "domain.readings.observation.finite": False}) as agent:
        assert [agent.step([x, 0, 0]).source for x in (math.nan, 1)] == ["backup", "policy"]


def test_a_float32_action_on_its_bound_is_no_override(tmp_path):
    policy = write_linear(tmp_path / "p.onnx", np.zeros((3, 1)), bias=0.3)
    with Agent(PENDULUM, {"policy": policy, "domain.command.high": 0.3}) as agent:
        assert agent.step([1, 0, 0]).reason == "passed"


def test_readings_that_no_state_could_hold_are_refused_at_load():
    def built(images):
        sizes = {f"domain.readings.image{n}.size": 1_000_000 for n in range(images)}
        return build_domain(load_scenario(PENDULUM, sizes))

    declared = built(4).readings
    assert (declared["image3"].shape, declared["ages"].shape) == ((1_000_000,), (5,))
    with pytest.raises(InputError, match=r"come to 40,000,072 bytes.* holds 33,554,432"):
        built(5)


@pytest.mark.parametrize("name", ["highway", "rover", "uav", "frozenlake", PENDULUM])
def test_a_shipped_domain_declares_each_reading_that_it_has(name):
    domain = build_domain(load_scenario(name))
    readings = domain.sensors.example()
    assert readings.keys() <= domain.readings.keys()
    assert fault_in(domain, readings) == ""


def test_a_linear_policy_balances_cartpole(here, tmp_path):
    action = {"kind": "discrete", "output": "action", "names": ["0", "1"]}
    write_linear(tmp_path / "p.onnx", [[0, 0.1], [0, 0.5], [0, 10], [0, 2]], action=action)
    (tmp_path / "s.yaml").write_text(
        "domain: {name: generic, period: 0.02, readings: {pole: {size: 4}},\n"
        "         command: {choices: 2, backup: 0}}\n"
        "vehicle: gymnasium\nsim: {env: CartPole-v1}\npolicy: p.onnx\n"
    )
    summary = here.json("run", tmp_path / "s.yaml", "--episodes", 2, "--record", tmp_path)
    assert (summary["successes"], summary["mean_return"]) == (2, 500)
    assert here("report", tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domain.readings.observation.size": 4}, "size is 3, but domain.readings has"),
        ({"domain.command.size": 2}, "the environment's actions are"),
        ({"domain.command.backup": 3}, "backup should lie between"),
        ({"domain.command.low": "[1, 2]"}, "low should be one number"),
        ({"domain.command.start_from": "joints"}, "should name a reading"),
        ({"sim.env": "Pendulm-v1"}, "Gymnasium cannot make it"),
        ({"planner.proposer": "policy"}, "no motion model"),
    ],
)
def test_mistakes_get_one_message(here, settings, message):
    done = here("run", PENDULUM, *flags(settings))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr


def test_the_gate_cannot_be_switched_off_on_a_robot():
    with pytest.raises(InputError, match="simulation only"):
        Agent(LEGGED, {"policy": "random", "gate.enabled": False})


@pytest.mark.slow
@pytest.mark.required
def test_a_gymnasium_scenario_also_runs_as_nodes(ros):
    summary = run_json("run", PENDULUM, "--ros", "--set", "sim.config.max_episode_steps=20")
    assert (summary["episodes"], summary["ticks"]) == (1, 20)


def mapped(**settings):
    from twinpilot.nodes.interface import robot_commands, robot_states

    scenario = load_scenario(LEGGED, settings)
    context = vehicle_context(scenario, build_domain(scenario))
    return robot_states(scenario, context), robot_commands(scenario, context)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("readings.gyro.field", "angular_velocty", "did you mean 'angular_velocity'"),
        ("readings.gyro.field", "header", "not numbers"),
        ("readings.gyro.type", "sensor_msgs/Gyro", "is not installed"),
        ("readings.gyro.topic", "my imu", "not a valid topic name"),
        ("readings.gyro.topic", "odom", "another type"),
        ("readings.gyro.topic", None, "needs a topic"),
        ("command", {"type": "geometry_msgs/Twist", "field": "linear"}, "fewer than 12"),
    ],
)
def test_mistakes_in_the_topic_map_are_named(ros, key, value, message):
    with pytest.raises(InputError, match=message):
        mapped(**{f"domain.{key}": value})


def test_a_command_that_could_overflow_its_field_is_refused_at_the_start(ros):
    with pytest.raises(InputError, match="does not fit in uint16"):
        mapped(**{"domain.command": {"type": "std_msgs/UInt16MultiArray", "field": "data"}})


def test_a_command_fills_the_fields_that_it_is_wired_to(ros):
    from twinpilot.nodes.topic_map import MappedCommand
    from twinpilot.runtime.topic_map import TopicFields

    fields = ["twist.linear.x", "twist.angular"]
    sink = MappedCommand(
        TopicFields(topic="cmd_vel", type="geometry_msgs/msg/TwistStamped", field=fields, size=4),
        [],
    )
    message = sink.encode((1, 2, 3, np.float32(4)), 5)
    assert (message.twist.linear.x, message.twist.angular.z, message.header.stamp.nanosec) == (
        1,
        4,
        5,
    )


@pytest.mark.parametrize(("gap_ms", "states"), [(2, 20), (16, 160), (19, 200), (21, 200)])
def test_a_fast_topic_is_thinned_to_the_period_and_a_jittery_one_is_not(ros, gap_ms, states):
    from sensor_msgs.msg import JointState

    from twinpilot.nodes.messages import header

    source, _ = mapped()
    names = load_scenario(LEGGED).settings.domain.own["command"]["names"]
    messages = [
        JointState(header=header(10**9 + i * gap_ms * 10**6), name=names, position=[0.0] * 12)
        for i in range(200)
    ]
    assert sum(
        source.receive("joint_states", each, 0) is not None for each in messages
    ) == pytest.approx(states, abs=2)


class Robot:
    """Publishes a quadruped's sensors, joints listed backward, and keeps what it is sent."""

    def __init__(self, process, namespace):
        import rclpy
        from nav_msgs.msg import Odometry
        from sensor_msgs.msg import Imu, JointState

        self.process, self.targets, self.silent = process, [], {"odom"}
        self.stamp_ns = 0
        self.node = rclpy.create_node("robot", namespace=namespace)
        names = load_scenario(LEGGED).settings.domain.own["command"]["names"]
        joints = JointState(name=names[::-1], position=STANDING[::-1].tolist(), velocity=[0.0] * 12)
        self.messages = {"imu": Imu(), "odom": Odometry(), "joint_states": joints}
        self.publishers = {
            t: self.node.create_publisher(type(m), t, 1) for t, m in self.messages.items()
        }
        self.node.create_subscription(JointState, "joint_targets", self.targets.append, 100)
        self.node.create_timer(0.02, self.publish)

    def publish(self):
        from twinpilot.nodes.messages import header

        self.stamp_ns += 20_000_000  # the robot's own clock, however busy this machine is
        for topic, message in self.messages.items():
            message.header = header(self.stamp_ns)
            if topic not in self.silent:
                self.publishers[topic].publish(message)

    def until(self, condition, what):
        import rclpy

        def spun():
            for _ in range(10):
                rclpy.spin_once(self.node, timeout_sec=0)
            return condition()

        return wait_until(spun, what)

    def until_target(self, offset):
        self.targets.clear()
        expected = pytest.approx(STANDING + offset, abs=1e-5)
        self.until(lambda: any(list(t.position) == expected for t in self.targets), f"{offset}")

    def call(self, service, kind, **request):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready, service)
        answer = client.call_async(kind.Request(**request))
        self.until(answer.done, service)
        return answer.result()

    def set_policy(self, file):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        parameters = [Parameter("policy", value=str(file)).to_parameter_msg()]
        return self.call("pilot/set_parameters", SetParameters, parameters=parameters).results[0]

    def policy(self):
        from rcl_interfaces.srv import GetParameters

        return (
            self.call("pilot/get_parameters", GetParameters, names=["policy"])
            .values[0]
            .string_value
        )


@contextmanager
def legged_robot(policy, folder):
    import rclpy

    namespace = f"robot_{os.getpid()}"
    # Patient timeouts, so that a busy test machine does not pass for a fault.
    settings = {"policy": policy, "gate.proposal_timeout": 2, "gate.state_timeout": 2}
    settings |= {
        f"domain.readings.{name}.max_age": 1 for name in ("orientation", "gyro", "body_velocity")
    }
    command = [TWINPILOT, "run", LEGGED, "--json", "--record", folder, *flags(settings)]
    process = psutil.Popen(
        command, env=os.environ | {"ROS_NAMESPACE": namespace}, stdout=subprocess.PIPE
    )
    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    try:
        yield Robot(process, namespace)
    finally:
        rclpy.shutdown()
        if process.poll() is None:
            process.terminate()
            process.wait()


@pytest.mark.slow
@pytest.mark.required
def test_a_legged_robot_is_engaged_swapped_and_let_go(ros, tmp_path):
    from std_srvs.srv import Trigger

    weights = np.zeros((48, 12))
    weights[8] = -0.2  # gravity's z
    weights[9:21] = 5 * np.eye(
        12
    )  # joint errors, which are zero only if joints are matched by name
    first = write_linear(tmp_path / "first.onnx", weights)
    second = write_linear(tmp_path / "second.onnx", -weights)
    misfit = write_linear(tmp_path / "misfit.onnx", np.zeros((45, 12)))
    with legged_robot(first, tmp_path) as robot:
        robot.until(lambda: robot.publishers["odom"].get_subscription_count() == 2, "the nodes")
        assert robot.policy() == str(first)
        refusal = "body_velocity has not come yet"
        robot.until(lambda: robot.call("engage", Trigger).message == refusal, "a refusal")
        assert robot.targets == []
        robot.silent.clear()
        robot.until(lambda: robot.call("engage", Trigger).success, "engaging")
        robot.until_target(0.1)

        assert robot.set_policy(second).successful
        robot.until_target(-0.1)
        assert not robot.set_policy(tmp_path / "gone.onnx").successful
        assert robot.set_policy(misfit).successful
        robot.until(lambda: robot.policy() == str(second), "the old value")
        robot.until_target(-0.1)

        robot.silent.add("imu")
        robot.until_target(0)
        robot.silent.clear()
        robot.until_target(-0.1)
        assert robot.call("disengage", Trigger).success
        robot.process.send_signal(signal.SIGINT)
        assert json.loads(robot.process.communicate()[0])["ticks"] > 0

    entries = list(Record(tmp_path).entries())
    commands = events(entries, "gate", Command)
    assert (commands[-1].reason, commands[-1].setpoint) == ("shutdown", tuple(STANDING))
    assert any(command.detail.startswith("orientation is") for command in commands)
    assert [swap.file for swap in events(entries, "pilot", Swap)] == [str(second)]
    engaged = [state.stamp_ns for state in events(entries, "pilot", State) if state.episode == 0]
    assert [proposal.stamp_ns for proposal in events(entries, "pilot", Proposal)] == engaged
    assert twinpilot("report", tmp_path).returncode == 0
