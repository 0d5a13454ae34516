import math
import subprocess
import sys

import numpy as np
import psutil
import pytest
from support import highway_env, write_policy

import twinpilot

NO_PLANNER = {"planner.proposer": "none"}
ONE_SCENE = {**NO_PLANNER, "domain.stuck_after": None}  # which is shown again and again
CLEAR_ROAD = np.array([[1, 100, 4, 25, 0], [1, 250, 0, 22, 0], [0, 0, 0, 0, 0]], np.float32)


def drive(agent, env, seed):
    observation, _ = env.reset(seed=seed)
    agent.reset()
    decisions, total, done = [], 0.0, False
    while not done:
        decisions.append(agent.step(observation))
        observation, reward, crashed, out_of_time, _ = env.step(decisions[-1].action)
        total, done = total + reward, crashed or out_of_time
    return decisions, total, crashed


def test_an_agent_drives_as_the_command_does_and_leaves_no_process(here):
    before = psutil.Process().children()
    with twinpilot.Agent("highway-dense", {"planner.proposer": "policy"}) as agent:
        decisions, total, _ = drive(agent, highway_env(vehicles_density=1.5), seed=5)
    summary = here.json("run", "highway-dense", "--seed", 5, "--set", "planner.proposer=policy")
    assert total == pytest.approx(summary["mean_return"], abs=1e-3)
    assert sum(decision.source == "plan" for decision in decisions) == summary["planned_ticks"] > 0
    assert psutil.Process().children() == before
    with pytest.raises(twinpilot.InputError, match="closed"):
        agent.step(CLEAR_ROAD)


def test_it_drives_other_lanes_speeds_and_row_counts():
    speeds = [5, 10, 15, 20, 25, 30]
    action = {"type": "DiscreteMetaAction", "target_speeds": speeds}
    env = highway_env(rows=9, lanes_count=5, action=action)
    settings = {"domain.lanes": 5, "domain.speeds": speeds, "planner.proposer": "policy"}
    with twinpilot.Agent("highway", settings) as agent:
        decisions, _, crashed = drive(agent, env, seed=1)
    assert not crashed
    assert "backup" not in {decision.source for decision in decisions}


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_any_bad_number_in_a_state_gives_the_backup_and_then_driving_resumes(bad):
    with twinpilot.Agent("highway", ONE_SCENE) as agent:
        for cell in np.ndindex(2, 5):
            observation = CLEAR_ROAD.copy()
            observation[cell] = bad
            assert agent.step(observation) == twinpilot.Decision(4, "backup", "invalid_state")
            assert agent.step(CLEAR_ROAD).reason == "passed"


@pytest.mark.parametrize("outputs", [{"logits": [0, math.nan, 0, 0, 0]}, {"uncertainty": math.inf}])
def test_a_policy_that_gives_no_number_gives_the_backup(tmp_path, outputs):
    policy = write_policy(tmp_path / "p.onnx", **outputs)
    with twinpilot.Agent("highway", {**NO_PLANNER, "policy": policy}) as agent:
        assert agent.step(CLEAR_ROAD) == twinpilot.Decision(4, "backup", "invalid_proposal")


@pytest.mark.parametrize(
    "observation",
    [np.ones((15, 4)), np.ones(75), np.ones((300, 5)), None, (CLEAR_ROAD, {}), "text"],
)
def test_an_observation_of_the_wrong_form_is_refused(observation):
    agent = twinpilot.Agent("highway", NO_PLANNER)
    with pytest.raises(twinpilot.InputError, match="configure highway-env"):
        agent.step(observation)


def test_a_road_with_more_lanes_than_the_domain_is_pointed_out_once(caplog):
    with twinpilot.Agent("highway", NO_PLANNER) as agent:
        for time_s in range(3):
            rows = [[1, 100 + 25 * time_s, 4, 25, 0], [1, 130 + 22 * time_s, 12, 22, 0]]
            assert agent.step(rows).source == "policy"
    assert caplog.text.count("domain.lanes") == 1


def test_any_clock_will_do_for_now():
    with twinpilot.Agent("highway", ONE_SCENE) as agent:
        assert {agent.step(CLEAR_ROAD, now=now).reason for now in (-3, 5, 5, 2, 1.8e9)} == {
            "passed"
        }


def test_driving_imports_no_torch_simulator_or_ros():
    program = (
        "import sys, twinpilot\n"
        "twinpilot.Agent('highway', {'planner.proposer': 'none'}).step([[1, 50, 0, 25, 0]])\n"
        "print({'torch', 'gymnasium', 'highway_env', 'rclpy', 'llama_cpp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_an_observation_that_repeats_while_the_car_moves_is_a_stuck_sensor():
    with twinpilot.Agent("highway", NO_PLANNER) as agent:
        assert [agent.step(CLEAR_ROAD).reason for _ in range(2)] == ["passed", "invalid_state"]
