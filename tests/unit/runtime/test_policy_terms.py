"""A user's policy in a domain: its inputs from terms, and its output's order, scale and rate."""

import math

import numpy as np
import pytest
import yaml
from support import flags, highway_env, run_json, scene, twinpilot, write_linear

from twinpilot import Agent, InputError
from twinpilot.config.building import build_domain, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.types import Situation

HALF = math.sqrt(0.5)
READINGS = {
    "scan": [5, math.inf, 3, math.nan, -math.inf, 7],
    "orientation": [0, 0, HALF, HALF],  # facing +y
    "position": [1, 1, 0],
    "velocity": [0, 3, 4],
    "goal": [0, 1, 0],
}
ROBOT = {
    "domain": {
        "name": "generic",
        "period": 0.1,
        "readings": {
            name: {"size": len(v), "finite": name != "scan"} for name, v in READINGS.items()
        },
        "command": {"names": ["a", "b", "c"], "low": -100, "high": 100, "backup": 0},
    },
    "vehicle": "ros",
}
THREE_CHOICES = {"kind": "discrete", "output": "action", "names": ["0", "1", "2"]}


@pytest.fixture
def robot(tmp_path):
    """A scenario whose policy gives its three inputs back as they are."""
    write_linear(tmp_path / "echo.onnx", np.eye(3))
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump({**ROBOT, "policy": "echo.onnx"}))
    return tmp_path / "robot.yaml"


def own_term(situation):
    return situation.readings["position"] * 2


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("gravity", [0, 0, -1]),
        ("body_velocity", [3, 0, 4]),
        ("body_goal", [0, 1, 0]),
        (["speed", {"term": "position", "slice": [0, 2]}], [5, 1, 1]),
        ({"term": "scan", "limit": [0.5, 10], "pool": 3}, [5, 0.5, 0.5]),
        ({"term": "scan", "slice": [2, None, -1], "limit": [0, 10], "scale": 0.1}, [0.3, 1, 0.5]),
        (
            {"term": "velocity", "order": [2, 0, 1], "subtract": [1, 2, 0], "clip": [-1, 9]},
            [3, -1, 3],
        ),
        ("test_policy_terms:own_term", [2, 2, 0]),
    ],
)
def test_terms(robot, terms, expected):
    with Agent(robot, {"policy.inputs": terms if isinstance(terms, list) else [terms]}) as agent:
        assert agent.step(READINGS).action == pytest.approx(expected, abs=1e-6)


def test_the_output_is_reordered_scaled_and_given_back_in_the_policys_own_terms(robot):
    output = {"order": ["c", "a", "b"], "scale": [1, 2, 4], "offset": 10}
    scenario = load_scenario(robot, {"policy": {"inputs": "velocity", "output": output}})
    domain = build_domain(scenario)
    here = Situation(domain.sensors.read(READINGS), (16.0, 26.0, 10.0))
    assert build_policy(scenario, domain).evaluate(here).values.tolist() == [16, 26, 10]
    scenario = load_scenario(robot, {"policy": {"inputs": "last_action", "output": output}})
    policy = build_policy(scenario, domain)
    policy.evaluate(here)
    assert policy.network.inputs["obs"].tolist() == [0, 0, 0]
    policy.evaluate(here)
    assert policy.network.inputs["obs"].tolist() == [0, 3, 4]


def test_last_action_is_refused_when_the_file_hides_its_units(robot, tmp_path):
    write_linear(tmp_path / "echo.onnx", np.eye(3), origin={"flags": {"--scale": 0.25}})
    with pytest.raises(InputError, match="imported with --scale"):
        Agent(robot, {"policy.inputs": "last_action"})


def fussy_term(situation):
    return situation.readings["position"] * (1 / float(situation.readings["position"][0]))


def test_a_run_that_fails_leaves_no_old_output_to_hold(robot):
    with Agent(
        robot, {"policy.inputs": "test_policy_terms:fussy_term", "policy.period": 0.3}
    ) as agent:
        assert {agent.step(READINGS | {"position": [0, 0, 0]}).source for _ in range(4)} == {
            "backup"
        }
        assert agent.step(READINGS | {"orientation": [0, 0, 0, 0]}).reason == "invalid_state"


def test_a_slower_policy_holds_a_setpoint_but_does_not_repeat_a_move(robot, tmp_path):
    with Agent(robot, {"policy.inputs": "position", "policy.period": 0.2}) as agent:
        seen = [agent.step(READINGS | {"position": [tick, 0, 0]}).action[0] for tick in range(4)]
    assert seen == [0, 0, 2, 2]
    file = write_linear(tmp_path / "right.onnx", [[0, 0, 1]], action=THREE_CHOICES, period_s=2)
    policy = {"file": file, "inputs": "speed", "output": {"order": ["left", "keep", "right"]}}
    scenario = load_scenario("highway", {"policy": policy})
    driver = build_policy(scenario, build_domain(scenario))
    assert [driver.evaluate(scene()).values.argmax() for _ in range(3)] == [2, 1, 2]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({}, "say what fills it with policy.inputs"),
        ({"inputs": "gravty"}, "did you mean 'gravity'"),
        ({"inputs": ["speed", "goal"]}, "takes 3 values, but its terms give 4: speed 1, goal 3"),
        ({"inputs": {"input.1": "goal"}}, "no input 'input.1'"),
        ({"inputs": [{"term": "goal", "scale": [1, 2]}]}, "scale has 2 values and the term 3"),
        ({"inputs": [{"term": "goal", "order": [0, 1, 7]}]}, "the term 'goal' fails"),
        ({"inputs": [{"term": "goal", "scal": 2}]}, "did you mean 'scale'"),
        ({"inputs": "nowhere:term"}, "cannot be imported"),
        ({"inputs": "goal", "output": {"order": ["a", "a", "b"]}}, "3 different actions"),
        ({"inputs": "goal", "output": {"order": ["a", "b", "z"]}}, "no action 'z'"),
        ({"inputs": "goal", "output": {"scale": 0}}, "no scale of 0"),
        ({"inputs": "goal", "period": 0.25}, "no whole number"),
        ({"inputs": "goal", "provider": "gpu"}, "policy.provider"),
    ],
)
def test_what_does_not_fit_is_said_before_moving(robot, policy, message):
    with pytest.raises(InputError, match=message):
        Agent(robot, {"policy": policy})


def test_the_kinematics_features_are_highway_envs_default_observation(domain):
    full, default = highway_env(), highway_env(observation={"type": "Kinematics"})
    built = np.empty((5, 5), np.float32)
    for seed in range(3):
        steps = [env.reset(seed=seed) for env in (full, default)]
        for action in (3, 0, 1, 2, 4, 2, 3, 1):
            seen = Situation(domain.sensors.read(steps[0][0]), ())
            domain.features["kinematics"].fill(seen, built)
            assert built == pytest.approx(steps[1][0], abs=1e-5)
            steps = [env.step(action) for env in (full, default)]


@pytest.mark.slow
def test_a_policy_from_highway_envs_own_example_drives_as_it_is(tmp_path):
    from stable_baselines3 import DQN

    env = highway_env(observation={"type": "Kinematics"})
    trained = DQN("MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, buffer_size=10, seed=1)
    trained.save(tmp_path / "dqn.zip")
    run_json("policy", "import", tmp_path / "dqn.zip", "--out", tmp_path / "dqn.onnx")
    whole = (tmp_path / "dqn.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[: len(whole) * 2 // 3])
    cut = twinpilot("policy", "import", tmp_path / "cut.zip", "--out", tmp_path / "cut.onnx")
    assert (cut.returncode, "cut off" in cut.stderr) == (2, True)
    observation, expected, done = env.reset(seed=7)[0], 0.0, False
    while not done:
        action = trained.predict(observation, deterministic=True)[0]
        observation, reward, crashed, out_of_time, _ = env.step(action)
        expected, done = expected + reward, crashed or out_of_time

    run = ["run", "highway", "--seed", 7, "--set", f"policy={tmp_path / 'dqn.onnx'}"]
    bare = run_json(*run, *flags({"planner.proposer": "none", "gate.enabled": False}))
    assert bare["mean_return"] == pytest.approx(expected, abs=1e-3)
    assert run_json(*run, "--set", "planner.proposer=policy")["successes"] == 1


def test_a_trace_from_training_shows_which_term_is_wrong(here, robot, tmp_path):
    velocity = np.random.default_rng(0).normal(size=(20, 3))
    trained = np.column_stack([np.linalg.norm(velocity, axis=1), velocity[:, :2] / 4])
    np.savez(tmp_path / "trace.npz", **{"reading/velocity": velocity, "input/obs": trained})
    check = ["policy", "check", tmp_path / "echo.onnx", "--scenario", robot, "--trace"]

    def with_scale(scale, trace="trace.npz"):
        terms = f"policy.inputs=[speed, {{term: velocity, slice: [0, 2], scale: {scale}}}]"
        return here(*check, tmp_path / trace, "--set", terms)

    assert with_scale(0.25).returncode == 0
    wrong = with_scale(0.5)
    assert wrong.returncode == 1
    assert ["velocity" in line for line in wrong.stdout.splitlines() if "DIFFERS" in line] == [True]
    needing = here(*check, tmp_path / "trace.npz", "--set", "policy.inputs=last_action")
    assert (needing.returncode, "no array 'command'" in needing.stderr) == (2, True)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "trace.npz").read_bytes()[:300])
    assert with_scale(0.25, "cut.npz").returncode == 2
