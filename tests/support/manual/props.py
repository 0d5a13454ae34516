"""The files that the manual takes its reader to have. Each is real, and as small as can be."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from support import ROOT, bags, plans, write_linear, write_policy
from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import load_scenario


def bring(text):
    """Make those that `text` names in the working folder, unless the page has made them."""
    for name, make in PROPS.items():
        named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text)
        if named and not Path(name).exists():
            make(Path(name).absolute())


def _checkpoint(path):
    """Untrained, with highway-env's default observation."""
    import gymnasium
    import highway_env  # noqa: F401
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("highway-fast-v0")]))
    PPO("MlpPolicy", env, seed=0, device="cpu").save(path)
    env.save(path.with_name("stats.pkl"))


def _weights(path):
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Linear(17, 64), torch.nn.Tanh(), torch.nn.Linear(64, 6)
    torch.save(torch.nn.Sequential(*layers).state_dict(), path)


def _linear(inputs, outputs):
    return lambda path: write_linear(path, np.full((inputs, outputs), 0.01))


def _exported(path):
    model = onnx.load(_linear(45, 12)(path))
    del model.metadata_props[:]
    onnx.save(model, path)


def _office(path):
    Image.new("L", (110, 60), 254).save(path.with_suffix(".pgm"))
    about = {"image": "office.pgm", "resolution": 0.1, "origin": [0, 0, 0], "negate": 0}
    path.write_text(json.dumps(about | {"occupied_thresh": 0.65, "free_thresh": 0.196}))


def _barn(path):
    path.write_text(json.dumps({"radius": 0.075, "path_length": 11, "centres": [[-2, 8]]}))


def _bag(path):
    """Two seconds of the race car, driven straight ahead."""
    scenario, messages = load_scenario("racecar", {"sim.world": "empty"}), []
    with closing(build_simulator(scenario, build_domain(scenario))) as simulator:
        simulator.reset(0)
        for time_s in np.arange(0, 2, 0.05):
            seen = simulator.step((1.0, 0.0)).readings
            odometry = bags.odometry(time_s, *seen["pose"][[0, 1, 3]], seen["velocity"][0])
            messages += [("/scan", bags.scan(time_s, seen)), ("/odom", odometry)]
    bags.write(path, messages)


def _plan(path):
    take_off, return_to_launch = plans.waypoint(0, 0, 5, command=22), plans.item(20)
    path.write_text(json.dumps(plans.plan(take_off, plans.waypoint(8, 3, 5), return_to_launch)))


PROPS = {
    "examples": lambda path: shutil.copytree(ROOT / "examples", path),
    "ppo.zip": _checkpoint,
    "actor.pt": _weights,
    "exported.onnx": _exported,
    "walker.onnx": _linear(9, 12),
    "racer.onnx": _linear(111, 2),
    "base.onnx": _linear(26, 2),
    "driver.onnx": write_policy,
    "new.onnx": lambda path: write_policy(path, uncertainty=0.1),
    "office.yaml": _office,
    "barn.jsonl": _barn,
    "drive": _bag,
    "site.plan": _plan,
    "car.dbc": lambda path: shutil.copy(ROOT / "examples/can/car.dbc", path),
    "mavlink.key": lambda path: path.write_text("ab" * 32),
}
