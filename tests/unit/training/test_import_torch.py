"""Importing torch modules, through a function or as TorchScript."""

import copy
import sys

import numpy as np
import pytest

from twinpilot import Policy
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.importing.importer import import_policy
from twinpilot.training.importing.source import Options

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")

FOUR = Options(shape={"": (4,)})
OBSERVATIONS = np.random.default_rng(1).normal(size=(6, 4)).astype("f4")


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ELU(), nn.Dropout(), nn.Linear(8, 2))

    def forward(self, x):
        return self.layers(x)


class BufferedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(4, 8, num_layers=2), nn.Linear(8, 2)
        self.norm = nn.BatchNorm1d(4)
        self.norm(3 * torch.randn(9, 4) + 1)
        self.register_buffer("h", torch.zeros(2, 1, 8))
        self.register_buffer("c", torch.zeros(2, 1, 8))

    def forward(self, x):
        y, (h, c) = self.lstm(self.norm(x).unsqueeze(0), (self.h, self.c))
        self.h[:] = h
        self.c.copy_(c)
        return self.head(y.squeeze(0))


class AssignedGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 2)
        self.register_buffer("h", torch.full((1, 1, 2), 0.7))

    def forward(self, x):
        y, self.h = self.gru(x.unsqueeze(0), self.h)
        return y[0]


class Smoothed(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.ones(1, 4)

    def forward(self, x):
        self.last = 0.5 * (self.last + x)
        return self.last


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(3, 4))

    def forward(self, x):
        self.rows[:-1] = self.rows[1:].clone()
        self.rows[-1] = x[0]
        return self.rows.flatten().unsqueeze(0)


class Passing(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(4, 3)

    def forward(self, x, state=None):
        h, c = self.cell(x, state)
        return h.tanh(), (h, c)


class Spreading(Passing):
    def forward(self, x, h, c):
        action, (h, c) = super().forward(x, (h, c))
        return action, h, c


class Keyed(nn.Module):
    def forward(self, observation):
        return observation["a"] - 2 * observation["b"]


class Named(nn.Module):
    def forward(self, b, a):
        return a - 2 * b


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Unexportable(nn.Module):
    def forward(self, x):
        return x.lgamma()


class Sampling(nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def bring_in(tmp_path, monkeypatch):
    def run(result, options=None, script=False):
        name = str(tmp_path / "policy.pt") if script else f"{__name__}:make"
        if script:
            torch.jit.script(result).save(name)
        monkeypatch.setitem(globals(), "make", lambda: result)
        import_policy(name, tmp_path / "out.onnx", options or Options(), print)
        return Policy(tmp_path / "out.onnx")

    return run


@pytest.mark.parametrize("script", [False, True])
@pytest.mark.parametrize("kind", [Plain, BufferedLstm, AssignedGru, Smoothed, Remembering])
def test_it_acts_as_the_module_does_after_every_reset(bring_in, kind, script):
    module = nn.Sequential(kind())
    twin = copy.deepcopy(module).eval()
    with torch.no_grad():
        expected = [twin(torch.tensor(row[None]))[0].numpy().copy() for row in OBSERVATIONS]
    policy = bring_in(module, FOUR, script)
    for _ in range(2):
        np.testing.assert_allclose([policy.act(row) for row in OBSERVATIONS], expected, atol=1e-5)
        policy.reset()


@pytest.mark.parametrize("kind", [Passing, Spreading])
def test_state_that_is_passed_along_starts_from_its_initial_value(bring_in, kind):
    module, state = kind(), (torch.ones(1, 3), -torch.ones(1, 3))
    policy = bring_in((module, np.zeros(4), state))
    for row in OBSERVATIONS:
        state = module.cell(torch.tensor(row[None]), state)
        np.testing.assert_allclose(policy.act(row), state[0].tanh()[0].detach(), atol=1e-5)


@pytest.mark.parametrize("kind", [Keyed, Named])
def test_dict_observations_are_not_mixed_up(bring_in, kind):
    policy = bring_in((kind(), {"a": np.zeros(2), "b": torch.zeros(1, 2)}))
    assert policy.act({"b": [1, 1], "a": [5, 6]}).tolist() == [3, 4]


def test_a_function_in_a_file(tmp_path):
    (tmp_path / "mine.py").write_text("import torch\ndef build(): return torch.nn.Tanh()\n")
    warnings = []
    imported = import_policy(f"{tmp_path}/mine.py:build", tmp_path / "o", FOUR, warnings.append)
    assert imported.description.origin["source"] == "mine.py"
    assert "pickles" in warnings[0]
    with pytest.raises(InputError, match="no function 'other'"):
        import_policy(f"{tmp_path}/mine.py:other", tmp_path / "o", FOUR, print)


def test_a_branch_that_the_export_loses_is_caught(bring_in):
    with pytest.raises(RunError, match="differs from its source"):
        bring_in(Branching(), FOUR)


def test_torchscript_keeps_its_branches(bring_in):
    assert bring_in(Branching(), FOUR, script=True).act([-1] * 4).tolist() == [1] * 4


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Plain, Options(), "--shape"),
        (Plain, Options(shape={"": (5,)}), r"fails on .* \(1, 5\)"),
        (Passing, FOUR, "--output NAME.*initial state"),
        (Sampling, FOUR, "samples its action"),
        (dict, FOUR, "should return a torch.nn.Module"),
    ],
)
def test_bad_modules(bring_in, kind, options, message):
    with pytest.raises(InputError, match=message):
        bring_in(kind(), options)


def test_an_unknown_operator_gives_one_message(bring_in, capfd):
    with pytest.raises(InputError, match="lgamma"):
        bring_in(Unexportable(), FOUR)
    assert "graph" not in "".join(capfd.readouterr())


def test_bare_weights_and_cut_off_files_are_explained(tmp_path):
    file = tmp_path / "weights.pt"
    torch.save(Plain().state_dict(), file)
    with pytest.raises(InputError, match="write a function"):
        import_policy(str(file), tmp_path / "o", FOUR, print)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="cut off"):
        import_policy(str(file), tmp_path / "o", FOUR, print)


SAVED = """
from typing import NamedTuple
import torch

class Result(NamedTuple):
    motor_choice: torch.Tensor

class Chooser(torch.nn.Module):
    def forward(self, x):
        return Result(x.softmax(1).argmax(1))
"""


def test_a_saved_module_finds_its_class_and_keeps_its_choice_and_its_name(tmp_path, monkeypatch):
    (tmp_path / "own_chooser.py").write_text(SAVED)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        torch.save(__import__("own_chooser").Chooser(), tmp_path / "whole.pt")
    del sys.modules["own_chooser"]
    imported = import_policy(str(tmp_path / "whole.pt"), tmp_path / "out.onnx", FOUR, print)
    del sys.modules["own_chooser"]
    assert imported.description.action.output == "motor_choice"
    assert Policy(tmp_path / "out.onnx").act([0, 1, 3, 2]) == 2


class Learned(nn.Module):
    """It was saved in mid-episode, and begins one from a state that it learned."""

    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.arange(4.0)[None])
        self.register_buffer("h", torch.full((1, 4), 9.0))

    def forward(self, x):
        self.h += x
        return self.h.clone()


class ResetsMemory(Learned):
    @torch.jit.export
    def reset_memory(self):
        self.h[:] = self.start.detach()


class ResetsTheDone(Learned):
    def reset(self, dones):
        self.h[dones] = self.start.detach()


class ResetsAtRandom(Learned):
    def reset(self):
        self.h = torch.rand(1, 4)


@pytest.mark.parametrize(
    ("kind", "script"), [(ResetsMemory, False), (ResetsMemory, True), (ResetsTheDone, False)]
)
def test_an_episode_begins_as_the_module_s_own_reset_has_it(bring_in, kind, script):
    policy = bring_in(kind(), FOUR, script)
    for _ in range(2):
        assert [policy.act(np.ones(4)).tolist() for _ in range(2)] == [[1, 2, 3, 4], [2, 3, 4, 5]]
        policy.reset()


def test_a_reset_that_is_not_always_alike_fails(bring_in):
    with pytest.raises(RunError, match="even on the first step after a reset"):
        bring_in(ResetsAtRandom(), FOUR)


def test_state_that_is_not_zero_and_has_no_reset_is_pointed_out(tmp_path):
    torch.jit.script(Learned()).save(tmp_path / "policy.pt")
    notes = import_policy(str(tmp_path / "policy.pt"), tmp_path / "out.onnx", FOUR, print).notes
    assert "start as they were saved, and not at zero: h" in notes[1]


def test_optional_state_is_not_forgotten_on_every_step(bring_in):
    with pytest.raises(InputError, match="takes the state 'state', which it would forget"):
        bring_in((Passing(), np.zeros(4)), Options(output="0"))


def test_an_initial_state_may_be_arrays(bring_in):
    module, start = Passing(), np.full((1, 3), 0.5)
    policy = bring_in((module, np.zeros(4), (start, -start)))
    state = torch.tensor(start).float(), torch.tensor(-start).float()
    expected = module(torch.tensor(OBSERVATIONS[:1]), state)[0].detach()
    np.testing.assert_allclose(policy.act(OBSERVATIONS[0]), expected[0], atol=1e-6)


def test_a_convolution_takes_the_camera_s_depth(bring_in):
    module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(48, 2))
    flags = {"camera": (16, 12), "resize": "area", "depth_range": (0.5, 5)}
    policy = bring_in((module, np.zeros((1, 1, 6, 8))), Options(depth="observation", **flags))
    depth = torch.rand(1, 1, 12, 16) * 8
    depth[..., :3, :] = torch.inf
    expected = module(nn.functional.avg_pool2d(depth.clamp(0.5, 5), 2)).detach()
    np.testing.assert_allclose(policy.act(depth[0, 0].numpy()), expected[0], atol=1e-5)
