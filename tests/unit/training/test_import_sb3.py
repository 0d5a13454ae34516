"""Importing Stable-Baselines3 checkpoints, against the trainer's own `predict`."""

import base64
import io
import json
import pickle
import runpy
import sys
import zipfile

import numpy as np
import pytest

from twinpilot import Policy
from twinpilot.policies.network import Network
from twinpilot.runtime.errors import InputError
from twinpilot.training.importing.importer import import_policy
from twinpilot.training.importing.source import Options

cloudpickle = pytest.importorskip("cloudpickle")
torch = pytest.importorskip("torch")
gym = pytest.importorskip("gymnasium")
sb3 = pytest.importorskip("stable_baselines3")
contrib = pytest.importorskip("sb3_contrib")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
spaces = gym.spaces

CLIP = 2.0
VECTOR, TABLE = spaces.Box(-30, 30, (4,)), spaces.Box(-30, 30, (3, 2), np.float64)
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
MIXED = spaces.Dict(speed=VECTOR, raw=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(3))
STEERING = spaces.Box(np.float32([-0.2, 0]), np.float32([0.1, 3]))
CHOICE = spaces.Discrete(3)
SQUASHED = {"use_sde": True, "policy_kwargs": {"squash_output": True}}
UNSHARED = {"policy_kwargs": {"share_features_extractor": False}}


class Still(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space


def normalised(env):
    is_dict = isinstance(env.observation_space, spaces.Dict)
    env = vec_env.VecNormalize(env, clip_obs=CLIP, norm_obs_keys=["speed"] if is_dict else None)
    statistics = env.obs_rms["speed"] if is_dict else env.obs_rms
    random = np.random.default_rng(0)
    statistics.mean = random.uniform(-5, 5, statistics.mean.shape)
    statistics.var = random.uniform(20, 100, statistics.var.shape)
    return env


def make_env(observations, actions):
    return vec_env.DummyVecEnv([lambda: Still(observations, actions)])


def save(algorithm, env, folder, policy_kwargs=(), **settings):
    torch.set_num_threads(1)
    space = env.observation_space
    kind = (
        "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if space.dtype == "u1" else "Mlp"
    )
    network = {"net_arch": [8], **dict(policy_kwargs)}
    if algorithm == "RecurrentPPO":
        kind, network = kind + "Lstm", network | {"lstm_hidden_size": 6, "n_lstm_layers": 2}
    if algorithm in ("DQN", "SAC", "TD3"):
        settings["buffer_size"] = 1
    trainer = getattr(sb3, algorithm, None) or getattr(contrib, algorithm)
    model = trainer(kind + "Policy", env, policy_kwargs=network, seed=0, device="cpu", **settings)
    # A new network's actions are all near zero, where clipping and tanh do nothing.
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=1.5 / np.sqrt(weights[0].numel()))
    model.save(folder / "model.zip")
    return model


def bring_in(folder, wrapper=None, **flags):
    if wrapper is not None:
        wrapper.save(folder / "stats.pkl")
        flags["vec_normalize"] = folder / "stats.pkl"
    return import_policy(str(folder / "model.zip"), folder / "out.onnx", Options(**flags), print)


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "settings"),
    [
        ("PPO", VECTOR, STEERING, {}),
        ("PPO", VECTOR, STEERING, SQUASHED),
        ("PPO", TABLE, spaces.MultiDiscrete([2, 3]), UNSHARED),
        ("PPO", MIXED, spaces.MultiBinary(3), {}),
        ("PPO", IMAGE, CHOICE, {}),
        ("A2C", spaces.Discrete(5), CHOICE, {}),
        ("A2C", spaces.MultiDiscrete([2, 3]), STEERING, {}),
        ("A2C", MIXED, STEERING, {}),
        ("DQN", TABLE, CHOICE, {}),
        ("DQN", MIXED, CHOICE, {}),
        ("SAC", MIXED, STEERING, {}),
        ("SAC", VECTOR, STEERING, {"use_sde": True}),
        ("TD3", VECTOR, STEERING, {}),
        ("TD3", spaces.Dict(speed=VECTOR, camera=IMAGE), STEERING, {}),
        ("RecurrentPPO", VECTOR, STEERING, UNSHARED),
        ("RecurrentPPO", MIXED, CHOICE, {}),
    ],
)
def test_round_trip(tmp_path, algorithm, observations, actions, settings):
    env = make_env(observations, actions)
    has_floats = observations in (VECTOR, TABLE) or isinstance(observations, spaces.Dict)
    wrapper = normalised(env) if has_floats else None
    model = save(algorithm, wrapper or env, tmp_path, **settings)
    assert bring_in(tmp_path, wrapper).description.origin["algorithm"] == algorithm

    policy, state, clipped = Policy(tmp_path / "out.onnx"), None, False
    observations.seed(0)
    for index in range(40):
        if first := index % 20 == 0:
            policy.reset()
        raw = observations.sample()
        seen = wrapper.normalize_obs(raw) if wrapper else raw
        clipped |= (np.abs(seen["speed"] if isinstance(seen, dict) else seen) == CLIP).any()
        expected, state = model.predict(seen, state, np.array([first]), deterministic=True)
        np.testing.assert_allclose(policy.act(raw), expected, atol=1e-4)
    assert clipped or not has_floats


@pytest.mark.parametrize("stacked_first", [False, True])
def test_frames_are_stacked_before_or_after_normalising_as_in_training(tmp_path, stacked_first):
    space = spaces.Box(-30, 30, (4,), seed=0)

    class Moving(Still):
        def reset(self, **_):
            return space.sample(), {}

        def step(self, _):
            return space.sample(), 0, False, False, {}

    base = vec_env.DummyVecEnv([lambda: Moving(space, STEERING)])
    wrapper = normalised(vec_env.VecFrameStack(base, 3) if stacked_first else base)
    wrapper.training = False
    env = wrapper if stacked_first else vec_env.VecFrameStack(wrapper, 3)
    model = save("SAC", env, tmp_path)
    bring_in(tmp_path, wrapper, history=3)
    policy, seen = Policy(tmp_path / "out.onnx"), env.reset()
    for _ in range(5):
        expected, _ = model.predict(seen, deterministic=True)
        np.testing.assert_allclose(policy.act(base.buf_obs[None][0]), expected[0], atol=1e-4)
        seen = env.step(expected)[0]


def test_uncertainty_comes_from_the_statistics_even_of_a_value_that_hardly_varies(tmp_path):
    wrapper = normalised(make_env(VECTOR, STEERING))
    wrapper.obs_rms.mean[0], wrapper.obs_rms.var[0] = 9.81, 1e-8
    save("SAC", wrapper, tmp_path)
    bring_in(tmp_path, wrapper)
    network = Network(tmp_path / "out.onnx")
    for deviations, familiar in ((1, True), (6, False)):
        network.inputs["observation"][:] = wrapper.unnormalize_obs(np.full(4, deviations))
        network.run()
        assert (network.uncertainty[0] < 1) == familiar


def test_bad_checkpoints_and_statistics(tmp_path):
    save("PPO", make_env(VECTOR, CHOICE), tmp_path)
    with pytest.raises(InputError, match=r"shape \(3, 2\), but the policy takes"):
        bring_in(tmp_path, normalised(make_env(TABLE, CHOICE)))
    (tmp_path / "stats.pkl").write_bytes((tmp_path / "stats.pkl").read_bytes()[:100])
    with pytest.raises(InputError, match="--vec-normalize: cannot load"):
        bring_in(tmp_path, vec_normalize=tmp_path / "stats.pkl")
    (tmp_path / "model.zip").write_bytes((tmp_path / "model.zip").read_bytes()[:2000])
    with pytest.raises(InputError, match="cut off"):
        bring_in(tmp_path)
    save("TQC", make_env(VECTOR, STEERING), tmp_path)
    with pytest.raises(InputError, match="its algorithm is not"):
        bring_in(tmp_path)


def acts_as(model, folder, wrapper=None):
    policy, space = Policy(folder / "out.onnx"), model.observation_space
    for raw in (space.sample() for _ in range(20)):
        seen = wrapper.normalize_obs(raw) if wrapper else raw
        expected, _ = model.predict(seen, deterministic=True)
        np.testing.assert_allclose(policy.act(raw), expected, atol=1e-4)


def of_gym(value):
    """Protocol 2 names classes as text."""
    pickled = pickle.dumps(value, protocol=2).replace(b"cgymnasium.spaces.", b"cgym.spaces.")
    pickled = pickled.replace(b"cnumpy.random._pickle\n", b"cgym.utils.seeding\n")
    return pickled.replace(b"cnumpy._core.", b"cnumpy.core.")


def age(file, weights=None, **pickles):
    """Rewrite a checkpoint as Python 3.8 left it, with schedules that no longer load."""
    with zipfile.ZipFile(file) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    data = json.loads(entries["data"])
    for key, pickled in (pickles | {"lr_schedule": b"gone", "clip_range": b"gone"}).items():
        data[key] = {":serialized:": base64.b64encode(pickled).decode()}
    entries |= {"data": json.dumps(data), "system_info.txt": "Python: 3.8.10"}
    if weights is not None:
        torch.save(weights, stream := io.BytesIO())
        entries["policy.pth"] = stream.getvalue()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def test_a_checkpoint_of_version_1_with_shared_layers_needs_no_gym(tmp_path):
    actions = spaces.MultiDiscrete([2, 3], seed=0)
    wrapper = normalised(make_env(VECTOR, actions))
    model = save("PPO", wrapper, tmp_path, {"net_arch": {"pi": [8, 6], "vf": [8]}})
    weights = {
        name.replace("policy_net.0", "shared_net.0").replace("policy_net.2", "policy_net.0"): each
        for name, each in model.policy.state_dict().items()
        if not name.startswith("mlp_extractor.value_net")
    }
    old_actions = spaces.MultiDiscrete([2, 3], seed=0)
    state = vars(old_actions)
    state["shape"] = state.pop("_shape")
    del state["start"]
    age(
        tmp_path / "model.zip",
        weights,
        observation_space=of_gym(VECTOR),
        action_space=of_gym(old_actions),
        policy_kwargs=of_gym({"net_arch": [8, {"pi": [6]}], "sde_net_arch": None}),
    )
    (tmp_path / "stats.pkl").write_bytes(of_gym(wrapper))
    bring_in(tmp_path, vec_normalize=tmp_path / "stats.pkl")
    acts_as(model, tmp_path, wrapper)
    assert "gym" not in sys.modules


EXTRACTOR = """
import gym
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

WIDTH = 5

class Mine(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box):
        super().__init__(space, WIDTH)
        self.layer = nn.Linear(4, WIDTH)

    def forward(self, x):
        return self.layer(x).sin()
"""


def with_extractor(folder, monkeypatch, module):
    (folder / "own_layers.py").write_text(EXTRACTOR)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "gym", gym)
        patch.syspath_prepend(folder)
        if module == "__main__":
            names = runpy.run_path(folder / "own_layers.py", run_name=module)
        else:
            names = vars(__import__(module))
        arguments = {"features_extractor_class": names["Mine"]}
        model = save("PPO", make_env(VECTOR, STEERING), folder, arguments)
    sys.modules.pop("own_layers", None)
    (folder / "own_layers.py").unlink()
    return model


def test_a_class_is_found_in_the_working_folder(tmp_path, monkeypatch):
    model = with_extractor(tmp_path, monkeypatch, "own_layers")
    with pytest.raises(InputError, match=r"own_layers\.Mine.*put own_layers\.py beside the check"):
        bring_in(tmp_path)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "work/own_layers.py").write_text(EXTRACTOR)
    bring_in(tmp_path)
    del sys.modules["own_layers"]
    acts_as(model, tmp_path)


def test_a_class_of_another_pythons_script_is_read_from_it_without_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = with_extractor(tmp_path, monkeypatch, "__main__")
    age(tmp_path / "model.zip")
    with pytest.raises(InputError, match="class Mine of the script that trained it; put that"):
        bring_in(tmp_path)
    script = f"import some_simulator{EXTRACTOR}\nmodel = exit('it trains')"
    (tmp_path / "train.py").write_text(script)
    bring_in(tmp_path)
    acts_as(model, tmp_path)

    (tmp_path / "train.py").write_text(script.replace("WIDTH = 5", "WIDTH = 6"))
    with pytest.raises(InputError, match="its weights do not fit"):
        bring_in(tmp_path)
    (tmp_path / "train_2.py").write_text(script.replace("sin", "cos"))
    with pytest.raises(InputError, match="differs between"):
        bring_in(tmp_path)
    arguments = cloudpickle.dumps({"activation_fn": lambda: torch.nn.ELU()})
    age(tmp_path / "model.zip", policy_kwargs=arguments)
    with pytest.raises(InputError, match=r"\['activation_fn'\] is a function that only the Python"):
        bring_in(tmp_path)


@pytest.mark.parametrize("beside_a_vector", [False, True])
def test_a_camera_s_frames_reach_a_cnn_as_through_the_trainer_s_wrappers(tmp_path, beside_a_vector):
    random = np.random.default_rng(0)
    cameras = random.integers(256, size=(4, 72, 80, 1), dtype=np.uint8)
    speeds = random.normal(size=(4, 4)).astype("f4")

    def observed(image, speed):
        return {"camera": image, "speed": speed} if beside_a_vector else image

    class Filmed(Still):
        def reset(self, **_):
            self.seen = (
                observed(each[::2, ::2], speed) for each, speed in zip(cameras, speeds, strict=True)
            )
            return next(self.seen), {}

        def step(self, action):
            return next(self.seen), 0.0, False, False, {}

    grey = spaces.Box(0, 255, (36, 40, 1), np.uint8)
    space = spaces.Dict(camera=grey, speed=VECTOR) if beside_a_vector else grey
    env = vec_env.DummyVecEnv([lambda: Filmed(space, spaces.Box(-99, 99, (2,)))])
    env = vec_env.VecTransposeImage(vec_env.VecFrameStack(env, 3))
    model = save("PPO", env, tmp_path)
    flags = (
        {"image": "camera", "history": 3}
        if beside_a_vector
        else {"image": "observation", "frames": 3}
    )
    imported = bring_in(tmp_path, camera=(80, 72), resize="nearest", **flags)
    assert not any("--channels-first" in note for note in imported.notes)
    policy, observation = Policy(tmp_path / "out.onnx"), env.reset()
    for camera, speed in zip(cameras[:3], speeds, strict=False):
        action = model.predict(observation, deterministic=True)[0]
        np.testing.assert_allclose(policy.act(observed(camera, speed)), action[0], atol=1e-4)
        observation = env.step(action)[0]
