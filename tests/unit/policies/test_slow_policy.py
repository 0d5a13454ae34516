"""A slow or chunked policy beside the tick: which action each state gets, and lateness."""

import threading

import numpy as np
import onnx
import pytest
import yaml
from onnx import helper, numpy_helper
from support import at, write_linear

from twinpilot import Agent
from twinpilot.config.building import build_domain, build_pilot, build_policy
from twinpilot.config.hosts import build_pilot_host
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import PolicyCopies
from twinpilot.doctor.computer import policy_findings
from twinpilot.policies.driving import ScriptedPolicy
from twinpilot.policies.network import Network
from twinpilot.policies.pace import Latency, Pace
from twinpilot.runtime.pilot_host import PilotPorts
from twinpilot.runtime.types import Overdue, Proposal, Reset, State

BACKUP = -1
DOMAIN = {
    "name": "generic",
    "period": 0.1,
    "readings": {"tick": {"size": 1}},
    "command": {"names": ["a"], "low": -1e6, "high": 1e6, "backup": BACKUP},
}


def write_chunked(path, chunk, *, remembering=False):
    """Action i is 100 times the input, plus i. If it remembers, its runs add up."""
    action = {"kind": "continuous", "output": "actions", "shape": [1], "chunk": chunk}
    action |= {"low": [None], "high": [None]}
    write_linear(path, [[100] * chunk], np.arange(chunk), remembering=remembering, action=action)
    model, shape = onnx.load(path), [1, chunk, 1] if chunk > 1 else [1, 1]
    model.graph.initializer.append(numpy_helper.from_array(np.array(shape), "shape"))
    model.graph.node.append(helper.make_node("Reshape", ["action", "shape"], ["actions"]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("actions", 1, shape))
    onnx.save(model, path)
    return path


@pytest.fixture
def robot(tmp_path):
    def write(chunk=1, *, remembering=False, **policy):
        write_chunked(tmp_path / "p.onnx", chunk, remembering=remembering)
        policy = {"file": "p.onnx", "inputs": "tick", **policy}
        text = yaml.safe_dump({"domain": DOMAIN, "vehicle": "ros", "policy": policy})
        (tmp_path / "robot.yaml").write_text(text)
        return tmp_path / "robot.yaml"

    return write


@pytest.fixture
def may_run(monkeypatch):
    """Holds up each run beside the tick for as long as it is clear."""
    event, run = threading.Event(), Network.run

    def held_up(network):
        assert threading.current_thread() is threading.main_thread() or event.wait(30)
        run(network)

    event.set()
    monkeypatch.setattr(Network, "run", held_up)
    yield event
    event.set()


def actions(agent, ticks):
    return [agent.step({"tick": [tick]}).action.item() for tick in ticks]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"latency": 0.3}, [BACKUP] * 3 + [0] * 3 + [300] * 3),
        ({"latency": 0.11}, [BACKUP] * 2 + [0, 0, 200, 200, 400]),
        ({"latency": 0.1, "period": 0.3}, [BACKUP, 0, 0, 0, 300, 300, 300, 600]),
        ({"chunk": 3, "latency": 0}, [0, 1, 2, 300, 301, 302, 600]),
        ({"chunk": 5}, [BACKUP, 1, 2, 3, 301, 302, 303, 601]),
        ({"chunk": 4, "latency": 0.3}, [BACKUP] * 3 + [3, 3, 3, 303]),
        ({"chunk": 4, "period": 0.2}, [BACKUP, 0, 1, 1, 2, 400, 401, 401, 402, 800]),
    ],
)
def test_an_action_is_aligned_to_the_state_that_its_run_answered(robot, policy, expected):
    with Agent(robot(**policy)) as agent:
        assert actions(agent, range(len(expected))) == expected


def test_the_gate_checks_each_action_of_a_chunk(robot):
    with Agent(robot(5), {"domain.command.high": 2}) as agent:
        assert actions(agent, range(4)) == [BACKUP, 1, 2, 2]


def test_a_reset_or_a_swap_forgets_the_state_and_the_run_under_way(robot, tmp_path):
    with Agent(robot(remembering=True, latency=0.1)) as agent:
        for begin in (agent.reset, agent.reset, lambda: agent.swap_policy(tmp_path / "p.onnx")):
            begin()
            assert actions(agent, [1, 2, 3]) == [BACKUP, 100, 300]


def test_an_output_that_is_not_finite_is_a_fault_until_a_fresh_run_ends(robot, caplog):
    with Agent(robot(remembering=True, latency=0.2)) as agent:
        steps = [agent.step({"tick": [tick]}) for tick in (3e38, 0, 1, 0, 0)]
    assert [each.reason for each in steps[2:]] == ["invalid_proposal"] * 2 + ["passed"]
    assert steps[-1].action == [100]
    assert "output is not finite" in caplog.text


class Bench:
    """A pilot's host, as a transport drives it in real time."""

    def __init__(self, file):
        self.scenario, self.journal, self._sent = load_scenario(file), [], []
        ports = PilotPorts(self._sent.append, lambda _: True, print, self.journal.append)
        self.domain = build_domain(self.scenario)
        self.host = build_pilot_host(self.scenario, self.domain, 0, ports)
        self.host.from_gate(Reset(0), 0)

    def proposal(self, tick, *, in_time=True):
        if in_time:
            self.host.await_policy()
        state = State(0, at(tick / 10), self.domain.sensors.read({"tick": [tick]}))
        self.host.from_gate(state, state.stamp_ns)
        return self._sent[-1].fault or self._sent[-1].action[0]


def test_a_late_run_is_not_waited_for_and_replays_exactly(robot, may_run):
    bench = Bench(robot(5))
    assert [bench.proposal(tick) for tick in range(3)] == [BACKUP, 1, 2]
    may_run.clear()
    late = "the policy's run is late; raise policy.latency, which is 0.1 s"
    assert [bench.proposal(tick, in_time=False) for tick in (3, 4, 5)] == [3, 4, late]
    may_run.set()
    assert [bench.proposal(tick) for tick in (6, 7)] == [303, 601]

    events = [entry.event for entry in bench.journal]
    assert [each for each in events if isinstance(each, Overdue)] == [
        Overdue(0, at(0.4)),
        Overdue(0, at(0.5)),
    ]
    pilot = build_pilot(bench.scenario, bench.domain, 0)
    inputs = [entry for entry in bench.journal if not isinstance(entry.event, Proposal)]
    replayed = [each for entry in inputs for each in pilot.handle(entry.event, entry.now_ns)]
    assert replayed == [each for each in events if isinstance(each, Proposal)]


def test_a_reset_does_not_wait_for_a_run(robot, may_run):
    bench = Bench(robot(remembering=True, latency=0.1))
    may_run.clear()
    bench.proposal(1)
    bench.host.from_gate(Reset(0), at(0.1))
    assert bench.proposal(2, in_time=False) == BACKUP
    may_run.set()
    assert bench.proposal(3) == 200


def test_missing_states_use_up_a_chunk(robot):
    bench = Bench(robot(5))
    assert [bench.proposal(tick) for tick in (0, 2)] == [BACKUP, 2]
    assert "actions are too old" in bench.proposal(5)
    assert bench.proposal(6) == 501


def test_an_agent_that_is_told_the_time_never_waits(robot, may_run):
    with Agent(robot(latency=0.1)) as agent:
        may_run.clear()
        steps = [agent.step({"tick": [tick]}, now=tick / 10) for tick in range(2)]
    assert (steps[1].reason, steps[1].action) == ("invalid_proposal", [BACKUP])


def test_rollouts_use_a_whole_chunk_at_once(robot):
    scenario = load_scenario(robot(2))
    domain = build_domain(scenario)
    policy, example = build_policy(scenario, domain), domain.example()
    situations = [example._replace(readings={"tick": np.array([tick])}) for tick in range(4)]
    assert [policy.evaluate(each).values.item() for each in situations] == [0, 1, 200, 201]


def test_the_planner_rehearses_with_a_script_in_place_of_a_slow_policy():
    scenario = load_scenario("uav", {"policy.latency": 0.2})
    copy = PolicyCopies(scenario, print).load(build_domain(scenario))
    assert isinstance(copy.policies[""], ScriptedPolicy)


def test_a_policy_that_is_too_slow_for_the_tick_is_told_of(robot, caplog):
    with Agent(robot(), {"gate.proposal_timeout": 1e-9}) as agent:
        actions(agent, range(3))
    assert "set policy.latency to" in caplog.text


def test_the_doctor_holds_a_run_against_its_latency(robot, monkeypatch):
    monkeypatch.setattr("twinpilot.doctor.computer.time_runs", lambda _: Latency(2e5, 2.5e5))
    scenarios = [load_scenario(robot(latency=latency_s)) for latency_s in (0.2, 0.3)]
    fixes = [policy_findings(each, build_domain(each))[-1].fix for each in scenarios]
    assert fixes == ["set policy.latency to 0.4", ""]


def test_runs_that_keep_being_slow_name_the_setting_once(caplog):
    pace = Pace(allowed_s=0.1, period_s=0.1)
    for run_s in (0.5, 0.5, 0.1, 0.5, 0.5, 0.1):
        pace.note(run_s)
    assert not caplog.messages
    for run_s in (0.2, 0.23, 0.2, 9, 9, 9):
        pace.note(run_s)
    (message,) = caplog.messages
    assert "takes 230 ms for a run, and has 100 ms; set policy.latency to 0.4" in message
