"""The suites `rollouts`, `tick`, `scan` and `policy` time the hot paths.

Each is timed in turns with its baseline, so that both see the same machine.
"""

from __future__ import annotations

import copy
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.config.building import build_domain, build_gate
from twinpilot.config.loading import load_scenario
from twinpilot.config.scenario import Scenario
from twinpilot.domains.highway.road import ACTION_NAMES, HYPOTHESES, LEFT, RIGHT
from twinpilot.domains.highway.sensors import OBSERVATION
from twinpilot.domains.navigation.sensors import SCAN
from twinpilot.extras import require
from twinpilot.policies.policy import Policy
from twinpilot.processes.supervisor import python_command
from twinpilot.run.agent import Agent
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.runtime.domain import Futures, MotionModel
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import FloatArray, Proposal, Reset, Situation, State

OTHER_CARS = 14
SECONDS_AHEAD = 5
PLANS_AT_ONCE = 150  # as in one depth of the shipped search
BATCHES_PER_ROUND = 20  # so that the model runs about as long as the simulator does
ROUNDS = 20
TIMED_EPISODES = 60


def seconds_for(
    work: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    start = clock()
    work()
    return clock() - start


def baseline_for(env: Any) -> Any:
    """Build the Stable-Baselines3 model whose `predict` a tick is timed against."""
    require("torch").set_num_threads(1)
    return require("stable_baselines3").PPO(
        "MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, device="cpu"
    )


def _highway_env(**config: Any) -> Any:
    require("highway_env")
    observation = {**OBSERVATION, "vehicles_count": OTHER_CARS + 1}
    return require("gymnasium").make(
        "highway-fast-v0", config={"observation": observation, **config}
    )


def rollouts(options: Options) -> Rows:
    """Time a rollout in the motion model against one in a copy of highway-env.

    A rollout is one plan of random actions, lane changes included, under one hypothesis.
    """
    domain = build_domain(load_scenario("highway", options.overrides, origin="--set"))
    assert domain.model is not None
    env, rng = _highway_env(vehicles_count=OTHER_CARS), np.random.default_rng(options.seed)
    simulator_s, model_s = [], []
    for index in options.progress.track(range(ROUNDS), description="rounds"):
        env.reset(seed=options.seed + index)
        # Every car, however far, so that both sides move the same number.
        cars = [[1, *car.position, *car.velocity] for car in env.unwrapped.road.vehicles]
        readings = domain.sensors.read(cars)
        situation = Situation(readings, domain.envelope.holding(readings))
        plans = _surviving_plans(domain.model, situation, rng)
        simulator_s.append(seconds_for(partial(_copy_and_step, env.unwrapped, plans[:, 0])))
        batch = partial(_roll_out, domain.model, situation, plans)
        batch_s = np.mean([seconds_for(batch) for _ in range(BATCHES_PER_ROUND)])
        model_s.append(batch_s / (PLANS_AT_ONCE * HYPOTHESES))
    simulator, model = float(np.median(simulator_s)), float(np.median(model_s))
    return [{"deepcopy_ms": simulator * 1e3, "model_us": model * 1e6, "ratio": simulator / model}]


def _copy_and_step(env: Any, actions: Any) -> None:
    twin = copy.deepcopy(env)
    for action in actions:
        twin.step(action)


def _surviving_plans(model: MotionModel, situation: Situation, rng: np.random.Generator) -> Any:
    """Draw plans that change lane and never crash, since a crash would cut the work short."""
    plans = rng.integers(len(ACTION_NAMES), size=(SECONDS_AHEAD, 40 * PLANS_AT_ONCE))
    whole = ~_roll_out(model, situation, plans)["wrecked"].any(axis=(1, 2))
    candidates = np.flatnonzero(whole & np.isin(plans, (LEFT, RIGHT)).any(axis=0))
    return np.ascontiguousarray(plans[:, rng.choice(candidates, PLANS_AT_ONCE)])


def _roll_out(model: MotionModel, situation: Situation, plans: Any) -> Futures:
    futures = model.imagine(situation).take(np.zeros(plans.shape[1], np.int64), axis=0)
    for actions in plans:
        futures = model.advance(futures, actions).futures
    return futures


def tick(options: Options) -> Rows:
    """Time `Agent.step` with no planner, replaying the observations of its own drives."""
    env = _highway_env()
    baseline = baseline_for(env)
    predict_s, tick_s, passed = [], [], []
    with Agent("highway", {**options.overrides, "planner.proposer": "none"}) as agent:
        episodes = range(min(options.episodes, TIMED_EPISODES))
        for index in options.progress.track(episodes, description="episodes"):
            observations = _observations(agent, env, options.seed + index)
            agent.reset()
            for observation in observations:
                start = time.perf_counter()
                decision = agent.step(observation)
                tick_s.append(time.perf_counter() - start)
                passed.append(decision.reason == "passed")
            predict = partial(baseline.predict, deterministic=True)
            predict_s += [
                seconds_for(partial(predict, observation)) for observation in observations
            ]
    predict_us, ticks_us = float(np.median(predict_s)) * 1e6, np.array(tick_s) * 1e6
    timings_us = {
        "Stable-Baselines3 predict, median": predict_us,
        "ticks that pass the gate, median": float(np.median(ticks_us[passed])),
        "all ticks, p99": float(np.percentile(ticks_us, 99)),
    }
    return [{"what": what, "us": us, "ratio": us / predict_us} for what, us in timings_us.items()]


def _observations(agent: Agent, env: Any, seed: int) -> list[FloatArray]:
    observations, done = [env.reset(seed=seed)[0]], False
    agent.reset()
    while not done:
        observation, _, terminated, truncated, _ = env.step(agent.step(observations[-1]).action)
        observations.append(observation)
        done = terminated or truncated
    return observations[:-1]


JOURNALED_EPISODES = 10


def scan(options: Options) -> Rows:
    """Time the gate alone on a tick's state and proposal, replaying the race car's drives."""
    scenario = load_scenario("racecar", options.overrides, origin="--set")
    gate = build_gate(scenario, build_domain(scenario))
    ticks = _recorded_ticks(scenario, options)
    beams = len(ticks[0][0].readings[SCAN])
    predict = partial(scan_baseline(beams).predict, np.ones(beams, np.float32), deterministic=True)
    gate_s, predict_s = [], []
    for start in options.progress.track(range(0, len(ticks), 100), description="rounds"):
        gate_s += [_time_gate(gate, *tick) for tick in ticks[start : start + 100]]
        predict_s += [seconds_for(predict) for _ in range(100)]
    timings_s = {
        "Stable-Baselines3 predict, median": np.median(predict_s),
        f"gate on {beams} beams, median": np.median(gate_s),
        f"gate on {beams} beams, p99": np.percentile(gate_s, 99),
    }
    return [
        {"what": what, "us": float(1e6 * each_s), "ratio": float(each_s / np.median(predict_s))}
        for what, each_s in timings_s.items()
    ]


def _time_gate(gate: Gate, state: State, proposal: Proposal, first: bool) -> float:
    if first:
        gate.handle(Reset(state.episode), state.stamp_ns)
    return seconds_for(lambda: [gate.handle(each, state.stamp_ns) for each in (state, proposal)])


def journal_of(scenario: Scenario, options: Options) -> list[Entry]:
    """Drive a few episodes, and give every entry of their journal."""
    entries: list[Entry] = []
    episodes = min(options.episodes, JOURNALED_EPISODES)
    run_in_process(Run(scenario, episodes, options.seed), entries.append)
    return entries


def _recorded_ticks(scenario: Scenario, options: Options) -> list[tuple[State, Proposal, bool]]:
    events = [entry.event for entry in journal_of(scenario, options) if entry.stream == "gate"]
    states = [event for event in events if isinstance(event, State)]
    proposals = [event for event in events if isinstance(event, Proposal)]
    firsts = np.diff([state.episode for state in states], prepend=-1) > 0
    return list(zip(states, proposals, firsts.tolist(), strict=True))


def scan_baseline(beams: int) -> Any:
    gymnasium = require("gymnasium")
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(0, 10, (beams,))
    env.action_space = gymnasium.spaces.Box(-1, 1, (2,))
    return baseline_for(env)


POLICY_ROUNDS = 30
CALLS_PER_ROUND = 200


def policy(options: Options) -> Rows:
    """Time `Policy.act` beside the trainer's own `predict` and a bare onnxruntime call.

    All three run one network: PPO with two layers of 256, for a discrete or a continuous action.
    """
    require("torch").set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        return [_time_policy(env, Path(folder), options) for env in ("CartPole-v1", "Pendulum-v1")]


def _time_policy(env: str, folder: Path, options: Options) -> dict[str, object]:
    trained = require("stable_baselines3").PPO(
        "MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, seed=options.seed, device="cpu"
    )
    checkpoint, file = folder / "policy.zip", folder / f"{env}.onnx"
    trained.save(checkpoint)
    command = python_command("from twinpilot.cli.main import main; main()", "policy")
    subprocess.run([*command, "import", checkpoint, "--out", file], check=True, capture_output=True)

    runtime = require("onnxruntime")
    one_thread = runtime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    session = runtime.InferenceSession(file, one_thread, ["CPUExecutionProvider"])
    observation = trained.get_env().reset()[0]
    calls = {
        "predict": partial(trained.predict, observation, deterministic=True),
        "bare": partial(session.run, None, {session.get_inputs()[0].name: observation[None]}),
        "act": partial(Policy(file).act, observation),
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in options.progress.track(range(POLICY_ROUNDS), description=env):
        for name, call in calls.items():
            seconds[name] += [seconds_for(call) for _ in range(CALLS_PER_ROUND)]
    us = {name: float(np.median(each)) * 1e6 for name, each in seconds.items()}
    return {
        "env": env,
        **{f"{name}_us": value for name, value in us.items()},
        "predict_over_act": us["predict"] / us["act"],
        "act_over_bare": us["act"] / us["bare"],
    }
