"""State, samples and providers, and the commands that show them."""

import json
import math
import os

import numpy as np
import onnxruntime
import pytest
from support import TESTS, write_linear

from twinpilot import InputError, Policy
from twinpilot.config.loading import SHIPPED
from twinpilot.policies import providers
from twinpilot.policies.description import Packed, Samples
from twinpilot.policies.network import Network

GPUS = [
    pytest.param(
        name,
        fp16,
        marks=pytest.mark.skipif(
            providers.ORT_NAMES[name] not in onnxruntime.get_available_providers(),
            reason=f"onnxruntime has no {name} provider here",
        ),
    )
    for name, fp16 in [("cuda", False), ("tensorrt", False), ("tensorrt", True)]
]


def adder(path, expected=(1, 3, 4)):
    """Sums its inputs since the last reset, and has samples that say so, or not."""
    samples = Samples(
        inputs={"obs": Packed.of([[1], [2], [4]])},
        outputs=Packed.of(np.array(expected)[:, None]),
        resets=(0, 2),
    )
    return write_linear(path, [[1]], remembering=True, samples=samples.model_dump(), period_s=0.02)


@pytest.mark.parametrize(("provider", "fp16"), [("cpu", False), ("auto", False), *GPUS])
def test_state_is_carried_and_reset_on_each_provider(tmp_path, provider, fp16):
    policy = Policy(adder(tmp_path / "p.onnx"), provider, fp16=fp16)
    actions = [policy.act([value]) for value in (1, 2)]
    policy.reset()
    assert [*actions, policy.act(np.float64(5))] == [[1], [3], [5]]
    assert actions[0].dtype == np.float32


@pytest.mark.parametrize("bad", [[math.nan], [1e300], [1, 2], ["1"], [1j], None])
def test_a_refused_observation_leaves_the_state_alone(tmp_path, bad):
    policy = Policy(adder(tmp_path / "p.onnx"))
    policy.act([1])
    with pytest.raises(InputError, match="input 'obs'"):
        policy.act(bad)
    assert policy.act([1]) == [2]


def test_groups_of_unequal_size_each_give_a_choice(tmp_path):
    action = {"kind": "multi_discrete", "output": "action", "groups": [1, 3, 2]}
    policy = Policy(write_linear(tmp_path / "p.onnx", np.eye(6), action=action))
    assert policy.act([-5, 1, 0, 2, 9, 8]).tolist() == [0, 2, 0]


def test_a_file_that_does_not_give_its_own_samples_is_refused(here, tmp_path):
    file = adder(tmp_path / "p.onnx", expected=(1, 3, 4.01))
    with pytest.raises(InputError, match="not the policy that was imported"):
        Policy(file)
    done = here("policy", "check", file, "--json")
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)


def test_check_and_inspect_show_the_file(here, tmp_path):
    file = adder(tmp_path / "p.onnx")
    checked = here.json("policy", "check", file)
    assert (checked["provider"], checked["parity"]["difference"]) == ("cpu", 0)
    assert 0 < checked["median_us"] <= checked["p99_us"]
    assert here.json("policy", "inspect", file)["samples"] == 3
    shown = here("policy", "inspect", file).stdout
    assert all(
        text in shown for text in ("50 Hz", "obs float32 [1]", "h_in from h_out", "unbounded")
    )


@pytest.mark.skipif(len(providers.candidates("auto")) > 1, reason="there is a GPU provider here")
class TestWithoutAGpu:
    @pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
    def test_a_provider_that_is_not_installed_is_an_error(self, tmp_path, provider):
        with pytest.raises(InputError, match=f"'{provider}' is not in this onnxruntime"):
            Policy(adder(tmp_path / "p.onnx"), provider)

    @pytest.mark.filterwarnings("ignore:Specified provider")
    def test_one_that_is_listed_but_does_not_work_is_too(self, tmp_path, monkeypatch, caplog):
        """As with a GPU build of onnxruntime on a machine whose driver is missing."""
        listed = list(providers.ORT_NAMES.values())
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        with pytest.raises(InputError, match="cannot run on cuda"):
            Policy(adder(tmp_path / "p.onnx"), "cuda")
        assert Network(tmp_path / "p.onnx", "auto").provider == "cpu"
        assert "passes over tensorrt" in caplog.text

    def test_both_packages_are_named_with_the_cure(self, tmp_path, monkeypatch, caplog):
        (folder := tmp_path / "onnxruntime_gpu-1.23.0.dist-info").mkdir()
        (folder / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.23.0\n")
        monkeypatch.syspath_prepend(tmp_path)
        cure = "pip uninstall -y onnxruntime onnxruntime-gpu"
        with pytest.raises(InputError, match=f"both installed.*{cure}"):
            Policy(adder(tmp_path / "p.onnx"), "cuda")
        Policy(tmp_path / "p.onnx", "auto")
        assert cure in caplog.text

    @pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
    def test_a_session_is_asked_for_without_tf32(self, tmp_path, monkeypatch, provider):
        def no_gpu(model, options, wanted, **_):
            raise LookupError(dict(wanted)["CUDAExecutionProvider"], os.environ[variable])

        monkeypatch.setattr(onnxruntime, "InferenceSession", no_gpu)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.delenv(variable := "NVIDIA_TF32_OVERRIDE", raising=False)
        with pytest.raises(LookupError) as asked:
            providers.open_session(b"", provider, False)
        assert asked.value.args == ({"use_tf32": "0"}, "0")

    def test_checking_all_says_what_was_not_there(self, here, tmp_path, monkeypatch):
        monkeypatch.setattr("twinpilot.policies.pace.LONGEST_TIMING_S", 0.05)
        flags = "--provider", "all", "--scenario", "highway", "--set", "planner.model=no.gguf"
        done = here("policy", "check", SHIPPED / "highway.onnx", *flags)
        shown = " ".join(done.stdout.split())
        assert done.returncode == 0
        assert "the policy ran on the CPU only language model NOT RUN" in shown
        assert "cuda NOT RUN: the provider 'cuda' is not in this onnxruntime" in shown


@pytest.mark.slow
@pytest.mark.usefixtures("gguf_file")
def test_checking_all_times_each_provider_beside_the_real_model(here, tmp_path):
    found = here.json("policy", "check", adder(tmp_path / "p.onnx"), "--provider", "all")
    assert [row["provider"] for row in found["providers"]] == ["cpu", "cuda", "tensorrt"]
    ran = [row for row in found["providers"] if not row["problem"]]
    assert found["ran_on_a_gpu"] == (len(ran) > 1)
    assert all(row["parity"]["difference"] == 0 < row["with_model"]["median_us"] for row in ran)


def test_fp16_is_for_tensorrt(tmp_path):
    with pytest.raises(InputError, match="fp16 needs"):
        Policy(adder(tmp_path / "p.onnx"), fp16=True)


def test_engines_are_kept_apart_by_model_and_precision():
    cases = [(b"a", False), (b"a", True), (b"b", False), (b"a", False)]
    assert len({providers.engine_folder(*case) for case in cases}) == 3


def test_format_version_1_with_state_and_samples_still_opens():
    policy = Policy(TESTS / "samples/v1/recurrent.onnx")
    assert [policy.act([2]), policy.act([3])] == [[2], [5]]
