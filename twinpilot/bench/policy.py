"""`Policy.act` beside the trainer's own `predict` and a bare onnxruntime call, on one network."""

from __future__ import annotations

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from twinpilot.bench import Options, Rows
from twinpilot.bench.speed import seconds_for
from twinpilot.extras import require
from twinpilot.policies.policy import Policy
from twinpilot.processes.supervisor import python_command

ROUNDS = 30
CALLS_PER_ROUND = 200


def policy(options: Options) -> Rows:
    """PPO with two layers of 256, for a discrete and for a continuous action."""
    require("torch").set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        return [_time(env, Path(folder), options) for env in ("CartPole-v1", "Pendulum-v1")]


def _time(env: str, folder: Path, options: Options) -> dict[str, object]:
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
    for _ in options.progress.track(range(ROUNDS), description=env):
        for name, call in calls.items():
            seconds[name] += [seconds_for(call) for _ in range(CALLS_PER_ROUND)]
    us = {name: float(np.median(each)) * 1e6 for name, each in seconds.items()}
    return {
        "env": env,
        **{f"{name}_us": value for name, value in us.items()},
        "predict_over_act": us["predict"] / us["act"],
        "act_over_bare": us["act"] / us["bare"],
    }
